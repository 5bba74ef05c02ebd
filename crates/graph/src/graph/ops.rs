//! The primitive operations, each with its checks of types and shapes.

use std::ops::Range;

use halfstep_embedding::TableSpec;
use halfstep_hpl::{Benchmark, Outcome};
use halfstep_kernels::Reduction;
use halfstep_kernels::elementwise::{Binary, Unary};
use halfstep_kernels::embedding::Format;

use super::{Factors, Graph, Op, Operand, Pooling, Tensor};
use crate::view::checked_len;
use crate::{DType, Error};

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident $function:ident)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, x: Tensor) -> Result<Tensor, Error> {
            self.unary(Unary::$function, x)
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident $function:ident)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, x: impl Into<Operand>, y: impl Into<Operand>) -> Result<Tensor, Error> {
            self.binary(Binary::$function, x.into(), y.into())
        }
    )*};
}

/// Element-wise operations, on `f32` or `f64`. Two tensors must have one type, and broadcast as in NumPy.
impl Graph {
    unary! {
        /// −x.
        negate Negate
        /// |x|.
        abs Abs
        /// x².
        square Square
        /// √x.
        sqrt Sqrt
        /// eˣ.
        exp Exp
        /// The natural logarithm.
        log Log
        /// The hyperbolic tangent.
        tanh Tanh
        /// 1 / (1 + e⁻ˣ).
        sigmoid Sigmoid
        /// max(x, 0).
        relu Relu
        /// ln(1 + eˣ).
        softplus Softplus
    }

    binary! {
        /// x + y.
        add Add
        /// x − y.
        subtract Subtract
        /// x · y.
        multiply Multiply
        /// x / y.
        divide Divide
        /// The larger, or NaN if either is.
        maximum Maximum
        /// The smaller, or NaN if either is.
        minimum Minimum
        /// One where x > y, and elsewhere zero.
        greater Greater
        /// One where x = y, and elsewhere zero.
        equal Equal
        /// x where y is positive, and elsewhere zero even if x is not finite.
        gate Gate
    }

    #[doc(hidden)]
    pub fn unary(&mut self, function: Unary, x: Tensor) -> Result<Tensor, Error> {
        self.arithmetic(function.name(), &[x])?;
        self.like(Op::Unary(function), &[x])
    }

    #[doc(hidden)]
    pub fn binary(&mut self, function: Binary, x: Operand, y: Operand) -> Result<Tensor, Error> {
        let tensors: Vec<_> = [x, y]
            .into_iter()
            .filter_map(|own| if let Operand::Tensor(own) = own { Some(own) } else { None })
            .collect();
        let (dtype, mut shape) = (self.arithmetic(function.name(), &tensors)?, Vec::new());
        for &tensor in &tensors {
            let own = self.shape(tensor)?;
            shape.splice(..0, own[..own.len().saturating_sub(shape.len())].iter().copied());
            for (len, &own) in shape.iter_mut().rev().zip(own.iter().rev()) {
                self.require(
                    *len == own || *len == 1 || own == 1,
                    function.name(),
                    &tensors,
                    "the shapes do not broadcast",
                )?;
                *len = own.max(*len);
            }
        }
        // Comparing with the infinity that such a number becomes still gives the right answer, but computing does not.
        let computes = matches!(function, Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Divide);
        for operand in [x, y] {
            if let Operand::Number(number) = operand
                && computes
                && number.is_finite()
                && !dtype.holds(number)
            {
                return Err(self.refusal(
                    function.name(),
                    &tensors,
                    format_args!("{number:?} does not fit {dtype}"),
                ));
            }
        }
        let [x, y] = [x, y].map(|operand| match operand {
            Operand::Tensor(tensor) => self.broadcast(tensor, &shape),
            Operand::Number(number) => self.push(Op::Fill(number), &[], dtype, shape.clone()),
        });
        self.like(Op::Binary(function), &[x?, y?])
    }
}

/// Operations that change a type or a shape.
impl Graph {
    /// The values in another type. Floats round to the nearest, and integers truncate and saturate.
    pub fn cast(&mut self, x: Tensor, dtype: DType) -> Result<Tensor, Error> {
        if self.dtype(x)? == dtype {
            return Ok(x);
        }
        self.require(self.dtype(x)? != DType::C128, "cast", &[x], "the imaginary parts would be lost")?;
        self.push(Op::Cast, &[x], dtype, self.shape(x)?.into())
    }

    /// The same values in the same row-major order.
    pub fn reshape(&mut self, x: Tensor, shape: &[usize]) -> Result<Tensor, Error> {
        self.require(
            checked_len(shape) == Some(self.node(x)?.len()),
            "reshape",
            &[x],
            format_args!("{shape:?} has another size"),
        )?;
        self.reshaped(Op::Reshape, x, shape)
    }

    /// Repeats `x` along new leading axes, and along those of length one.
    pub fn broadcast(&mut self, x: Tensor, shape: &[usize]) -> Result<Tensor, Error> {
        let own = self.shape(x)?;
        let fits = own.len() <= shape.len()
            && own.iter().rev().zip(shape.iter().rev()).all(|(own, len)| own == len || *own == 1);
        self.require(fits, "broadcast", &[x], format_args!("it does not broadcast to {shape:?}"))?;
        self.reshaped(Op::Broadcast, x, shape)
    }

    /// Reorders the axes: axis `i` of the result is `axes[i]` of `x`.
    pub fn permute(&mut self, x: Tensor, axes: &[usize]) -> Result<Tensor, Error> {
        let own = self.shape(x)?;
        let is_order = axes.len() == own.len() && (0..own.len()).all(|axis| axes.contains(&axis));
        self.require(is_order, "permute", &[x], format_args!("{axes:?} is no order of its axes"))?;
        self.push(
            Op::Permute(axes.into()),
            &[x],
            self.dtype(x)?,
            axes.iter().map(|&axis| own[axis]).collect(),
        )
    }

    /// Reverses the order of the axes.
    pub fn transpose(&mut self, x: Tensor) -> Result<Tensor, Error> {
        self.permute(x, &(0..self.shape(x)?.len()).rev().collect::<Vec<_>>())
    }

    /// A part along one axis. A slice of a variable can be assigned to.
    pub fn slice(&mut self, x: Tensor, axis: usize, range: Range<usize>) -> Result<Tensor, Error> {
        let mut shape = self.shape_with_axis("slice", x, axis)?;
        self.require(
            range.start < range.end && range.end <= shape[axis],
            "slice",
            &[x],
            format_args!("{range:?} is empty or outside axis {axis}"),
        )?;
        shape[axis] = range.len();
        self.reshaped(Op::Slice(axis, range), x, &shape)
    }

    /// Joins tensors that differ only along `axis`.
    pub fn concatenate(&mut self, parts: &[Tensor], axis: usize) -> Result<Tensor, Error> {
        self.require(!parts.is_empty(), "concatenate", parts, "it needs a tensor")?;
        let dtype = self.dtype(parts[0])?;
        let mut shape = self.shape_with_axis("concatenate", parts[0], axis)?;
        let mut starts = Vec::new();
        let mut total = 0usize;
        for &part in parts {
            let own = self.node(part)?;
            shape[axis] = own.shape.get(axis).copied().unwrap_or(0);
            self.require(
                (own.dtype, &own.shape) == (dtype, &shape),
                "concatenate",
                parts,
                format_args!("they may differ only along axis {axis}"),
            )?;
            starts.push(total);
            total = total.saturating_add(shape[axis]);
        }
        shape[axis] = total;
        self.push(Op::Concatenate { axis, starts }, parts, dtype, shape)
    }

    /// `x`, with no gradient flowing back through it.
    pub fn stop_gradient(&mut self, x: Tensor) -> Result<Tensor, Error> {
        self.like(Op::StopGradient, &[x])
    }
}

/// Operations that combine many values.
impl Graph {
    /// The product of (…, k) and (k, n), which is (…, n), or of (…, k) and (k), which is (…).
    pub fn matmul(&mut self, a: Tensor, b: Tensor) -> Result<Tensor, Error> {
        let dtype = self.arithmetic("matmul", &[a, b])?;
        let (left, right) = (self.shape(a)?.to_vec(), self.shape(b)?.to_vec());
        let fits = (1..=2).contains(&right.len()) && left.last() == right.first();
        self.require(
            fits,
            "matmul",
            &[a, b],
            "the second must have 1 or 2 axes, and begin with the last of the first",
        )?;
        let (rows, columns) = (self.node(a)?.len() / right[0], self.node(b)?.len() / right[0]);
        let inputs = [self.reshape(a, &[rows, right[0]])?, self.reshape(b, &[right[0], columns])?];
        let product = self.push(Op::Product, &inputs, dtype, vec![rows, columns])?;
        self.reshape(product, &[&left[..left.len() - 1], &right[1..]].concat())
    }

    /// The inner products of all pairs among the vectors of each set: (sets, count, dim) gives
    /// (sets, count·(count − 1)/2), in the order (1, 0), (2, 0), (2, 1), (3, 0), and so on.
    pub fn pair_products(&mut self, x: Tensor) -> Result<Tensor, Error> {
        let (dtype, shape) = (self.arithmetic("pair_products", &[x])?, self.shape(x)?);
        self.require(
            shape.len() == 3 && shape[1] > 1,
            "pair_products",
            &[x],
            "it needs (sets, count, dim) with a count of 2 or more",
        )?;
        self.push(Op::Pairs, &[x], dtype, vec![shape[0], shape[1].saturating_mul(shape[1] - 1) / 2])
    }

    /// Rows of `table` as `f32`. Indices (…, length) give (…, dim), or (…, length, dim) without pooling.
    ///
    /// `weights` has an `f32` factor for each index, and excludes the mean. The `padding` row is left out of every
    /// bag, which is how bags get different lengths.
    pub fn look_up(
        &mut self,
        table: Tensor,
        indices: Tensor,
        weights: Option<Tensor>,
        pooling: Pooling,
        padding: Option<usize>,
    ) -> Result<Tensor, Error> {
        let inputs: Vec<_> = [table, indices].into_iter().chain(weights).collect();
        let require = |holds, reason: &str| self.require(holds, "look_up", &inputs, reason);
        let (table, indices) = (self.node(table)?, self.node(indices)?);
        let format = table.dtype.table_format().filter(|_| table.shape.len() == 2);
        require(format.is_some(), "a table is (rows, dim) in f32, f16 or bf16")?;
        require(
            indices.dtype.is_integer() && !indices.shape.is_empty(),
            "indices are integers with at least one axis",
        )?;
        if let Some(weights) = weights.map(|weights| self.node(weights)).transpose()? {
            require(
                (weights.dtype, &weights.shape) == (DType::F32, &indices.shape),
                "weights are f32 in the shape of the indices",
            )?;
            require(pooling != Pooling::Mean, "weights and the mean exclude each other")?;
        }
        format.into_iter().try_for_each(|format| {
            TableSpec::new(table.shape[0], table.shape[1], format).with_padding(padding).check(0)
        })?;
        let bags = &indices.shape[..indices.shape.len() - usize::from(pooling != Pooling::None)];
        self.push(Op::LookUp(pooling, padding), &inputs, DType::F32, [bags, &table.shape[1..]].concat())
    }

    /// Adds each row of `values` (count, dim) to the row of a result (rows, dim) that its index names. It pools bags
    /// of any lengths, at the cost of their values alone.
    pub fn sum_by_index(&mut self, values: Tensor, indices: Tensor, rows: usize) -> Result<Tensor, Error> {
        let inputs = [values, indices];
        let (own, places) = (self.node(values)?, self.node(indices)?);
        let fits = own.dtype == DType::F32 && own.shape.len() == 2 && places.shape == own.shape[..1];
        let reason = "the values are f32[count, dim], and the indices are count integers";
        self.require(fits && places.dtype.is_integer(), "sum_by_index", &inputs, reason)?;
        let dim = own.shape[1];
        TableSpec::new(rows, dim, Format::F32).check(0)?;
        self.push(Op::Scatter(Pooling::None, None), &inputs, DType::F32, vec![rows, dim])
    }

    /// The verified solution of A·X = B from the factors of A. `b` is (n) or (n, count). It is `f64` or `c128`, and
    /// must be `c128` if A is.
    pub fn solve(&mut self, factors: Factors, b: Tensor) -> Result<Tensor, Error> {
        let (n, own) = (self.slot(factors)?.n, self.node(b)?);
        let fits = own.dtype.suits_solver() && own.shape.len() <= 2 && own.shape.first() == Some(&n);
        self.require(
            fits,
            "solve",
            &[b],
            format_args!("the factors need f64[{n}] or f64[{n}, count], or the same in c128"),
        )?;
        self.like(Op::Solve(factors.index), &[b])
    }

    /// One run of HPL-MxP on the first replicas: x, and then the numbers of its outcome.
    #[doc(hidden)]
    pub fn benchmark(&mut self, benchmark: Benchmark) -> Result<Tensor, Error> {
        benchmark.check()?;
        self.push(Op::Benchmark(benchmark), &[], DType::F64, vec![benchmark.n + Outcome::LEN])
    }

    /// The sum of `x` over all replicas, with the same bits on each.
    pub fn all_reduce(&mut self, x: Tensor) -> Result<Tensor, Error> {
        self.arithmetic("all_reduce", &[x])?;
        self.like(Op::AllReduce, &[x])
    }

    /// The number of replicas, as a scalar.
    pub fn replicas(&mut self, dtype: DType) -> Result<Tensor, Error> {
        let count = self.push(Op::Replicas, &[], DType::F64, Vec::new())?;
        self.cast(count, dtype)
    }

    /// Reduces `axis` to length one.
    pub(super) fn reduce(&mut self, reduction: Reduction, x: Tensor, axis: usize) -> Result<Tensor, Error> {
        let op = Op::Reduce(reduction, axis);
        self.arithmetic(op.name(), &[x])?;
        let mut shape = self.shape_with_axis(op.name(), x, axis)?;
        shape[axis] = 1;
        self.reshaped(op, x, &shape)
    }

    /// The one type of `operands`, which must have arithmetic.
    pub(super) fn arithmetic(&self, operation: &'static str, operands: &[Tensor]) -> Result<DType, Error> {
        let types = operands.iter().map(|&tensor| self.dtype(tensor)).collect::<Result<Vec<_>, _>>()?;
        self.require(!types.is_empty(), operation, operands, "it needs a tensor")?;
        let agree = types.iter().all(|&dtype| dtype == types[0] && dtype.has_arithmetic());
        self.require(agree, operation, operands, "arithmetic is all in f32 or all in f64; cast first")
            .map(|()| types[0])
    }

    fn shape_with_axis(&self, operation: &'static str, x: Tensor, axis: usize) -> Result<Vec<usize>, Error> {
        let shape = self.shape(x)?;
        self.require(axis < shape.len(), operation, &[x], format_args!("it has no axis {axis}"))
            .map(|()| shape.into())
    }

    /// An operation that does nothing if the shape stays.
    fn reshaped(&mut self, op: Op, x: Tensor, shape: &[usize]) -> Result<Tensor, Error> {
        if self.shape(x)? == shape { Ok(x) } else { self.push(op, &[x], self.dtype(x)?, shape.into()) }
    }

    /// An operation whose result has the type and shape of its first input.
    fn like(&mut self, op: Op, inputs: &[Tensor]) -> Result<Tensor, Error> {
        self.push(op, inputs, self.dtype(inputs[0])?, self.shape(inputs[0])?.into())
    }
}
