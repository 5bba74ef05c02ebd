//! LAPACK's mixed-precision drivers. They do not use the work arrays that callers pass.

use std::ffi::{c_char, c_int, c_void};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use halfstep_dense::lapack::{PlainFactors, solve_narrow};
use halfstep_dense::lu::Form;
use halfstep_dense::{Assume, Error, Outcome};
use halfstep_kernels::{Complex64, Machine, MatMut, MatRef, Order, Wide, copy, memory, vector};

use crate::arrays::Array;
use crate::threads_from_environment;

/// The `INFO` that LAPACKE gives when it has no memory.
const NO_MEMORY: c_int = -1010;
/// The `INFO` for any other failure that LAPACK has no word for.
const FAILED: c_int = -1020;

macro_rules! drivers {
    ($general:ident, $definite:ident, $type:ty, $($work:ident)*) => {
        /// # Safety
        /// The arguments are as LAPACK asks.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $general(
            n: &c_int, nrhs: &c_int, a: *mut $type, lda: &c_int, ipiv: *mut c_int, b: *const $type, ldb: &c_int,
            x: *mut $type, ldx: &c_int, $($work: *mut c_void,)* iter: &mut c_int, info: &mut c_int,
        ) {
            let call = Call { sizes: [*n, *nrhs], arrays: [(a, *lda), (b, *ldb), (x, *ldx)], kind: Kind::General(ipiv) };
            // SAFETY: passed on from the caller.
            (*iter, *info) = unsafe { call.run(stringify!($general)) };
        }

        /// # Safety
        /// The arguments are as LAPACK asks.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $definite(
            uplo: &c_char, n: &c_int, nrhs: &c_int, a: *mut $type, lda: &c_int, b: *const $type, ldb: &c_int,
            x: *mut $type, ldx: &c_int, $($work: *mut c_void,)* iter: &mut c_int, info: &mut c_int,
        ) {
            let kind = Kind::Definite(uplo.to_ne_bytes()[0].to_ascii_uppercase());
            let call = Call { sizes: [*n, *nrhs], arrays: [(a, *lda), (b, *ldb), (x, *ldx)], kind };
            // SAFETY: passed on from the caller.
            (*iter, *info) = unsafe { call.run(stringify!($definite)) };
        }
    };
}

drivers!(dsgesv_, dsposv_, f64, _work _swork);
drivers!(zcgesv_, zcposv_, Complex64, _work _swork _rwork);

#[derive(Clone, Copy)]
enum Kind {
    /// With `IPIV`.
    General(*mut c_int),
    /// With `UPLO`.
    Definite(u8),
}

struct Call<W> {
    /// `N` and `NRHS`.
    sizes: [c_int; 2],
    /// A, B and X, each with its leading dimension.
    arrays: [(*const W, c_int); 3],
    kind: Kind,
}

impl<W: Wide> Call<W> {
    /// Returns `ITER` and `INFO`.
    ///
    /// # Safety
    /// The arrays are as LAPACK asks.
    unsafe fn run(&self, name: &str) -> (c_int, c_int) {
        // LAPACK's XERBLA would stop the program, so callers may never look at a negative INFO.
        let complain = |info: c_int, reason: &dyn std::fmt::Display| {
            let _ = writeln!(std::io::stderr(), "halfstep: {name}: {reason}");
            (0, info)
        };
        let [a, b, x] = match self.check() {
            Ok(_) if self.sizes[0] == 0 => return (0, 0),
            Ok(arrays) => arrays,
            Err(position) => {
                return complain(-position, &format_args!("argument {position} has an illegal value"));
            }
        };
        // SAFETY: the arrays were checked as far as they can be, and in Fortran a written one overlaps no other.
        let (a, b, x) = unsafe { (a.view_mut(), b.view(), x.view_mut()) };
        let result = catch_unwind(AssertUnwindSafe(|| match self.kind {
            Kind::General(ipiv) => {
                // SAFETY: `IPIV` has N entries, and was checked like the others.
                general(a, b, x, unsafe { std::slice::from_raw_parts_mut(ipiv, b.rows()) })
            }
            Kind::Definite(uplo) => definite(a, b, x, uplo == b'U'),
        }));
        match result {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) => {
                complain(if matches!(error, Error::Memory(_)) { NO_MEMORY } else { FAILED }, &error)
            }
            Err(_) => complain(FAILED, &"an internal error ended the call"),
        }
    }

    /// The arrays, or the position of the first illegal argument.
    fn check(&self) -> Result<[Array<W>; 3], c_int> {
        // The positions of N and of A. B is the sixth argument of both kinds.
        let first = match self.kind {
            Kind::General(_) => 1,
            Kind::Definite(b'L' | b'U') => 2,
            Kind::Definite(_) => return Err(1),
        };
        let n = usize::try_from(self.sizes[0]).map_err(|_| first)?;
        let count = usize::try_from(self.sizes[1]).map_err(|_| first + 1)?;
        let array = |index: usize, columns, position| {
            let (values, stride) = self.arrays[index];
            Array::new(values, n, columns, stride.into())
                .ok_or(position + c_int::from(stride < self.sizes[0].max(1)))
        };
        let a = array(0, n, first + 2)?;
        if matches!(self.kind, Kind::General(ipiv) if n > 0 && (ipiv.is_null() || !ipiv.is_aligned())) {
            return Err(5);
        }
        Ok([a, array(1, count, 6)?, array(2, count, 8)?])
    }
}

fn general<W: Wide>(
    a: MatMut<'_, W>,
    b: MatRef<'_, W>,
    x: MatMut<'_, W>,
    ipiv: &mut [c_int],
) -> Result<(c_int, c_int), Error> {
    let machine = Machine::new(None, threads_from_environment())?;
    let (iter, pivots, factors) = solve(&machine, (Assume::General, Form::Pivoted), [a.view(), b], x)?;
    ipiv.iter_mut().zip(pivots).for_each(|(to, pivot)| *to = pivot as c_int + 1);
    let Some(factors) = factors else { return Ok((iter, 0)) };
    factors.write_lu(&machine, a);
    Ok((iter, info(&factors)))
}

fn definite<W: Wide>(
    mut a: MatMut<'_, W>,
    b: MatRef<'_, W>,
    x: MatMut<'_, W>,
    is_upper: bool,
) -> Result<(c_int, c_int), Error> {
    let (n, machine) = (a.rows(), Machine::new(None, threads_from_environment())?);
    let whole = mirrored(&machine, a.view(), is_upper)?;
    let whole = MatRef::new(&whole, n, n, Order::ColumnMajor);
    let (iter, _, factors) = solve(&machine, (Assume::PositiveDefinite, Form::Cholesky), [whole, b], x)?;
    let Some(factors) = factors else { return Ok((iter, 0)) };
    for column in 0..factors.first_bad_pivot().unwrap_or(n) {
        for (row, value) in (column..n).map(|row| (row, factors.lower(row, column))) {
            if is_upper { a[(column, row)] = value.conjugate() } else { a[(row, column)] = value }
        }
    }
    Ok((iter, info(&factors)))
}

/// `ITER`, the pivots, and the `f64` factors if there was need of them.
type Solved<W> = (c_int, Vec<usize>, Option<PlainFactors<W>>);

/// Writes `x` unless those factors have a bad pivot.
fn solve<W: Wide>(
    machine: &Machine,
    (assume, form): (Assume, Form),
    [a, b]: [MatRef<'_, W>; 2],
    x: MatMut<'_, W>,
) -> Result<Solved<W>, Error> {
    let mut values = memory::zeros(b.rows(), b.columns())?;
    let solved = match solve_narrow(machine, assume, [a, b], &mut values) {
        Ok((steps, pivots)) => (steps as c_int, pivots, None),
        Err(error) => {
            let (iter, factors) = (reason_for(&error), PlainFactors::new(machine, form, a)?);
            if factors.first_bad_pivot().is_some() {
                return Ok((iter, factors.pivots().to_vec(), Some(factors)));
            }
            copy(machine.cpu, b, MatMut::new(&mut values, b.rows(), b.columns(), Order::ColumnMajor));
            factors.solve(machine, &mut values)?;
            (iter, factors.pivots().to_vec(), Some(factors))
        }
    };
    copy(machine.cpu, MatRef::new(&values, b.rows(), b.columns(), Order::ColumnMajor), x);
    Ok(solved)
}

/// The `ITER` that tells why narrow factors did not serve.
fn reason_for(error: &Error) -> c_int {
    match error {
        Error::NotFinite { .. } => -2,
        Error::Singular { .. } | Error::NotPositiveDefinite { .. } => -3,
        Error::NotConverged { attempts } => match attempts.last().map(|attempt| attempt.outcome) {
            Some(Outcome::NotPositiveDefinite | Outcome::Singular) => -3,
            Some(Outcome::NotConverged) => -31,
            _ => -1,
        },
        _ => -1,
    }
}

fn info<W: Wide>(factors: &PlainFactors<W>) -> c_int {
    factors.first_bad_pivot().map_or(0, |column| column as c_int + 1)
}

/// The whole column-major matrix of which `a` holds one triangle. The other, and the imaginary parts of the diagonal,
/// may hold anything.
fn mirrored<W: Wide>(machine: &Machine, a: MatRef<'_, W>, is_upper: bool) -> Result<Vec<W>, Error> {
    const BAND: usize = 64;
    let n = a.rows();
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
                to[stored.clone()].copy_from_slice(&a.line(column)[stored]);
                near.for_each(|row| to[row] = a[(column, row)].conjugate());
                to[column] = W::from_f64(a[(column, column)].to_f64());
            }
        },
    );
    Ok(whole)
}
