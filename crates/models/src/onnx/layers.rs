//! The layers of `network::layers` as nodes of ONNX.

use halfstep_graph::DType;

use super::builder::{Builder, Value};
use super::encoding::Encoded;
use super::proto::{Attribute, DataType};
use crate::data::Target;
use crate::data::pairs::{HASH_BITS, Pair};
use crate::network::{BLEND, HIDDEN, MOST_VECTORS, PAIR_BIAS, PAIR_TABLE, TABLE};
use crate::{Architecture, Error, Model};

/// Returns the scores.
pub(super) fn add(builder: &mut Builder, model: &Model, encoded: &Encoded) -> Result<Value, Error> {
    let sizes = model.encoder.sizes;
    let places = if sizes.slots > 0 { Some(builder.concatenate(&encoded.slots, 1)) } else { None };
    let mut layers =
        Layers { builder, model, encoded, dim: model.recipe.dim, count: sizes.slots + sizes.bags };
    let (vectors, squares) = layers.embed(places.as_ref())?;
    let mut logits = match model.recipe.arch {
        Architecture::Fm => layers.factorization_machine(&vectors, &squares)?,
        Architecture::DeepFm => layers.deep_fm(&vectors, &squares)?,
        Architecture::Dlrm => layers.dlrm(&vectors)?,
    };
    if let Some(places) = places.filter(|_| sizes.pair_bits > 0) {
        let of_pairs = layers.pairs(&places)?;
        let blend = model.values(BLEND, 0..2)?;
        let of_embeddings = builder.op_by("Mul", &logits, blend[0]);
        let of_pairs = builder.op_by("Mul", &of_pairs, blend[1]);
        logits = builder.op("Add", &[&of_embeddings, &of_pairs]);
    }
    Ok(match model.encoder.target {
        Target::Classes(_) => builder.op("Sigmoid", &[&logits]),
        Target::Number { mean, .. } => {
            let scaled = builder.op_by("Mul", &logits, model.encoder.target.unit() as f32);
            builder.op_by("Add", &scaled, mean as f32)
        }
    })
}

/// The values that a layer takes of each row, and their number.
type Input = (Value, usize);

/// `vectors` is (rows, count, dim), and each architecture gives (rows,).
struct Layers<'a> {
    builder: &'a mut Builder,
    model: &'a Model,
    encoded: &'a Encoded,
    dim: usize,
    count: usize,
}

impl Layers<'_> {
    /// The vectors, and for each row the sum of the squares of its embeddings' values.
    fn embed(&mut self, places: Option<&Value>) -> Result<(Value, Value), Error> {
        let encoder = &self.model.encoder;
        let table = self.weight(TABLE, &[encoder.sizes.table_rows, self.dim])?;
        let mut vectors = Vec::new();
        let mut squares = Vec::new();
        if let Some(places) = places {
            let slots = encoder.fields.iter().filter(|field| !field.is_bag);
            let first_rows =
                self.builder.list(&slots.map(|field| i64::from(field.first_row)).collect::<Vec<_>>());
            let rows = self.builder.op("Add", &[places, &first_rows]);
            let own = self.rows_of(&table, &rows);
            squares.push(self.sum_of_squares(&own));
            vectors.push(own);
        }
        for bag in &self.encoded.bags {
            let each = self.rows_of(&table, &bag.rows);
            let factors = self.builder.op_along("Unsqueeze", &bag.factors, &[2]);
            let each = self.builder.op("Mul", &[&each, &factors]);
            squares.push(self.sum_of_squares(&each));
            vectors.push(self.builder.op_along("ReduceSum", &each, &[1]));
        }
        Ok((self.builder.concatenate(&vectors, 1), self.builder.op("Sum", &Vec::from_iter(&squares))))
    }

    /// The logits of the pairs, whose rows are found as in `Pairs::hash`.
    fn pairs(&mut self, places: &Value) -> Result<Value, Error> {
        let pairs = &self.model.encoder.pairs;
        let of_each =
            |own: &dyn Fn(&Pair) -> u64| pairs.list.iter().map(|pair| own(pair) as i64).collect::<Vec<_>>();
        let mut sums = self.builder.list(&of_each(&|pair| pair.factors[2]));
        for side in 0..2 {
            let of_side = self.builder.select(places, &of_each(&|pair| pair.slots[side] as u64));
            let terms = self.builder.op_along("Mul", &of_side, &of_each(&|pair| pair.factors[side]));
            sums = self.builder.op("Add", &[&terms, &sums]);
        }
        let hashes = self.builder.op_by("Mod", &sums, 1i64 << HASH_BITS);
        let rows = self.builder.op_by("Div", &hashes, 1i64 << (HASH_BITS - pairs.bits));
        let table = self.weight(PAIR_TABLE, &[1 << pairs.bits])?;
        let weights = self.rows_of(&table, &rows);
        let sums = self.builder.sum(&weights, 1);
        let bias = self.weight(PAIR_BIAS, &[])?;
        Ok(self.builder.op("Add", &[&sums, &bias]))
    }

    fn factorization_machine(&mut self, vectors: &Value, squares: &Value) -> Result<Value, Error> {
        let sum = self.builder.sum(vectors, 1);
        let linear = self.linear(&sum)?;
        let square_of_sum = self.builder.op("Mul", &[&sum, &sum]);
        let square_of_sum = self.builder.sum(&square_of_sum, 1);
        let doubled = self.builder.op("Sub", &[&square_of_sum, squares]);
        let pairs = self.builder.op_by("Mul", &doubled, 0.5f32);
        Ok(self.builder.op("Add", &[&linear, &pairs]))
    }

    fn deep_fm(&mut self, vectors: &Value, squares: &Value) -> Result<Value, Error> {
        let shallow = self.factorization_machine(vectors, squares)?;
        let (grouped, groups) = self.grouped(vectors);
        let mut inputs = vec![(self.builder.op("Flatten", &[&grouped]), groups * self.dim)];
        inputs.extend(self.ranks());
        let deep = self.head(inputs)?;
        Ok(self.builder.op("Add", &[&shallow, &deep]))
    }

    fn dlrm(&mut self, vectors: &Value) -> Result<Value, Error> {
        let sum = self.builder.sum(vectors, 1);
        let linear = self.linear(&sum)?;
        let (grouped, groups) = self.grouped(vectors);
        let bottom_input = self.ranks().unwrap_or((sum, self.dim));
        let bottom = self.layer("bottom", &[bottom_input], self.dim)?;
        let as_vector = self.builder.op_along("Unsqueeze", &bottom, &[1]);
        let all = self.builder.concatenate(&[as_vector, grouped], 1);

        let transposed = self.builder.op_with("Transpose", &[&all], [Attribute::ints("perm", vec![0, 2, 1])]);
        let products = self.builder.op("MatMul", &[&all, &transposed]);
        let products = self.builder.op("Flatten", &[&products]);
        let side = groups as i64 + 1;
        let below_diagonal: Vec<_> = (1..side).flat_map(|row| row * side..row * side + row).collect();
        let pairs = self.builder.select(&products, &below_diagonal);
        let top = self.head(vec![(pairs, below_diagonal.len()), (bottom, self.dim)])?;
        Ok(self.builder.op("Add", &[&linear, &top]))
    }

    fn linear(&mut self, sum: &Value) -> Result<Value, Error> {
        let direction = self.weight("direction", &[self.dim])?;
        let bias = self.weight("bias", &[])?;
        let linear = self.builder.op("MatMul", &[sum, &direction]);
        Ok(self.builder.op("Add", &[&linear, &bias]))
    }

    fn head(&mut self, mut inputs: Vec<Input>) -> Result<Value, Error> {
        for (index, width) in HIDDEN.into_iter().enumerate() {
            inputs = vec![(self.layer(&format!("hidden{index}"), &inputs, width)?, width)];
        }
        let weights = self.weight("output", &HIDDEN[1..])?;
        Ok(self.builder.op("MatMul", &[&inputs[0].0, &weights]))
    }

    /// With its activation.
    fn layer(&mut self, name: &str, inputs: &[Input], width: usize) -> Result<Value, Error> {
        let mut sums = self.weight(&format!("{name}_bias"), &[width])?;
        for (index, (input, len)) in inputs.iter().enumerate() {
            let weights = self.weight(&format!("{name}_weights{index}"), &[*len, width])?;
            sums = self.builder.op("Gemm", &[input, &weights, &sums]);
        }
        Ok(self.builder.op("Relu", &[&sums]))
    }

    /// The sums of neighbouring vectors, and their number.
    fn grouped(&mut self, vectors: &Value) -> (Value, usize) {
        let size = self.count.div_ceil(MOST_VECTORS);
        let groups = self.count.div_ceil(size);
        if size == 1 {
            return (vectors.clone(), groups);
        }
        let mut membership = vec![0f32; groups * self.count];
        for vector in 0..self.count {
            membership[vector / size * self.count + vector] = 1.0;
        }
        let membership = self.builder.constant(&[groups, self.count], &membership);
        (self.builder.op("MatMul", &[&membership, vectors]), groups)
    }

    fn ranks(&mut self) -> Option<Input> {
        let ranks = &self.encoded.ranks;
        if ranks.is_empty() { None } else { Some((self.builder.concatenate(ranks, 1), ranks.len())) }
    }

    fn rows_of(&mut self, table: &Value, rows: &Value) -> Value {
        let narrow = self.builder.op("Gather", &[table, rows]);
        self.builder.cast(&narrow, DataType::Float)
    }

    fn sum_of_squares(&mut self, vectors: &Value) -> Value {
        let squares = self.builder.op("Mul", &[vectors, vectors]);
        let squares = self.builder.op("Flatten", &[&squares]);
        self.builder.sum(&squares, 1)
    }

    fn weight(&mut self, name: &str, shape: &[usize]) -> Result<Value, Error> {
        let (dtype, bytes) = self.model.bytes(name, 0..shape.iter().product())?;
        let data_type = match dtype {
            DType::F16 => DataType::Float16,
            DType::Bf16 => DataType::Bfloat16,
            _ => DataType::Float,
        };
        Ok(self.builder.constant_of_bytes(data_type, shape, bytes))
    }
}
