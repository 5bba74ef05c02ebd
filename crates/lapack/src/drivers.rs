//! The work of LAPACK's mixed-precision drivers, on checked views in either order.

use std::ffi::c_int;

use halfstep_dense::compat::lapack::{PlainFactors, solve_narrow};
use halfstep_dense::{Assume, Error, Method, Outcome};
use halfstep_kernels::{Machine, MatMut, MatRef, Order, Wide, copy, memory, vector};

/// The values of `ITER` that tell why narrow factors did not serve.
const OTHER_REASON: c_int = -1;
const NOT_FINITE: c_int = -2;
const BROKE_DOWN: c_int = -3;
const NOT_CONVERGED: c_int = -31;

/// `ITER` and `INFO`.
#[derive(Clone, Copy)]
pub(crate) struct Status {
    pub(crate) iter: c_int,
    pub(crate) info: c_int,
}

/// The half of a Hermitian matrix that is given.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Triangle {
    Lower,
    Upper,
}

impl Triangle {
    /// Where the same entries lie in the transpose.
    pub(crate) fn transposed(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
        }
    }
}

/// `dsgesv` and `zcgesv`.
pub(crate) fn general<W: Wide>(
    a: MatMut<'_, W>,
    b: MatRef<'_, W>,
    x: MatMut<'_, W>,
    ipiv: &mut [c_int],
) -> Result<Status, Error> {
    let machine = Machine::new(None, None)?;
    let solved = solve(&machine, Method::Lu, a.view(), b, x)?;
    for (to, &pivot) in ipiv.iter_mut().zip(&solved.pivots) {
        *to = pivot as c_int + 1;
    }
    if let Some(factors) = &solved.factors {
        factors.write_lu(&machine, a);
    }
    Ok(solved.status)
}

/// `dsposv` and `zcposv`.
pub(crate) fn definite<W: Wide>(
    mut a: MatMut<'_, W>,
    b: MatRef<'_, W>,
    x: MatMut<'_, W>,
    triangle: Triangle,
) -> Result<Status, Error> {
    let n = a.rows();
    let machine = Machine::new(None, None)?;
    // The rows of a matrix are the columns of its transpose, which is Hermitian too.
    let whole = match a.order() {
        Order::ColumnMajor => mirrored(&machine, a.view(), triangle)?,
        Order::RowMajor => mirrored(&machine, a.view().transposed(), triangle.transposed())?,
    };
    let solved = solve(&machine, Method::Cholesky, MatRef::new(&whole, n, n, a.order()), b, x)?;
    let Some(factors) = &solved.factors else { return Ok(solved.status) };
    for column in 0..factors.first_bad_pivot().unwrap_or(n) {
        for row in column..n {
            match triangle {
                Triangle::Lower => a[(row, column)] = factors.lower(row, column),
                Triangle::Upper => a[(column, row)] = factors.lower(row, column).conjugate(),
            }
        }
    }
    Ok(solved.status)
}

struct Solved<W> {
    status: Status,
    pivots: Vec<usize>,
    /// The `f64` factors, if there was need of them.
    factors: Option<PlainFactors<W>>,
}

/// Writes `x`, unless it takes `f64` factors and they have a bad pivot.
fn solve<W: Wide>(
    machine: &Machine,
    method: Method,
    a: MatRef<'_, W>,
    b: MatRef<'_, W>,
    x: MatMut<'_, W>,
) -> Result<Solved<W>, Error> {
    let assume = if method == Method::Cholesky { Assume::PositiveDefinite } else { Assume::General };
    let mut values = memory::zeros(b.rows(), b.columns())?;
    let solved = match solve_narrow(machine, assume, [a, b], &mut values) {
        Ok((steps, pivots)) => {
            Solved { status: Status { iter: steps as c_int, info: 0 }, pivots, factors: None }
        }
        Err(error) => solve_in_f64(machine, method, [a, b], &mut values, reason_for(&error))?,
    };
    if solved.status.info == 0 {
        copy(machine.cpu, MatRef::new(&values, b.rows(), b.columns(), Order::ColumnMajor), x);
    }
    Ok(solved)
}

/// Writes the column-major `x` unless there is a bad pivot. `reason` is why narrow factors did not serve.
fn solve_in_f64<W: Wide>(
    machine: &Machine,
    method: Method,
    [a, b]: [MatRef<'_, W>; 2],
    x: &mut [W],
    reason: c_int,
) -> Result<Solved<W>, Error> {
    let factors = PlainFactors::new(machine, method, a)?;
    let status = if let Some(column) = factors.first_bad_pivot() {
        // Rounding hides a zero pivot from narrow factors, which then only seem not to converge.
        let iter = if reason == NOT_FINITE { NOT_FINITE } else { BROKE_DOWN };
        Status { iter, info: column as c_int + 1 }
    } else {
        copy(machine.cpu, b, MatMut::new(x, b.rows(), b.columns(), Order::ColumnMajor));
        factors.solve(machine, x)?;
        Status { iter: reason, info: 0 }
    };
    Ok(Solved { status, pivots: factors.pivots().to_vec(), factors: Some(factors) })
}

/// The `ITER` for an error of the narrow factors.
fn reason_for(error: &Error) -> c_int {
    match error {
        Error::NotFinite { .. } => NOT_FINITE,
        Error::Singular { .. } | Error::NotPositiveDefinite { .. } => BROKE_DOWN,
        Error::NotConverged { attempts } => match attempts.last().map(|attempt| attempt.outcome) {
            Some(Outcome::NotPositiveDefinite | Outcome::Singular) => BROKE_DOWN,
            Some(Outcome::NotConverged) => NOT_CONVERGED,
            _ => OTHER_REASON,
        },
        _ => OTHER_REASON,
    }
}

/// The whole column-major matrix of which the column-major `a` holds one `triangle`. The other, and the imaginary
/// parts of the diagonal, may hold anything.
fn mirrored<W: Wide>(machine: &Machine, a: MatRef<'_, W>, triangle: Triangle) -> Result<Vec<W>, Error> {
    const BAND: usize = 64;
    let n = a.rows();
    let is_upper = triangle == Triangle::Upper;
    let mut whole = memory::zeros(n, n)?;
    machine.team.for_each(
        MatMut::new(&mut whole, n, n, Order::ColumnMajor).column_chunks(BAND),
        |(columns, mut to)| {
            let across = if is_upper { columns.end..n } else { 0..columns.start };
            copy(
                machine.cpu,
                a.part(columns.clone(), across.clone()).transposed(),
                to.reborrow().part(across.clone(), ..),
            );
            for (index, column) in columns.clone().enumerate() {
                let (stored, near) = if is_upper {
                    (0..column, column + 1..columns.end)
                } else {
                    (column + 1..n, columns.start..column)
                };
                let to = to.line(index);
                vector::conjugate(&mut to[across.clone()]);
                to[stored.clone()].copy_from_slice(a.part(stored, ..).line(column));
                near.for_each(|row| to[row] = a[(column, row)].conjugate());
                to[column] = W::from_f64(a[(column, column)].to_f64());
            }
        },
    );
    Ok(whole)
}
