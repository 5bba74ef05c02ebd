//! The solver with its own guarantees, for new code in C.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use halfstep_dense::{Assume, Error, ErrorKind, Method, Solution, Solver};
use halfstep_kernels::{Complex64, Cpu, MatRef, Matrix, Order, Precision, Wide, copy};

use crate::arrays::Array;
use crate::threads_from_environment;

/// In the order of the header's constants.
const PRECISIONS: [Option<Precision>; 6] = [
    None,
    Some(Precision::I16),
    Some(Precision::Bf16),
    Some(Precision::F16),
    Some(Precision::F32),
    Some(Precision::F64),
];
const ASSUMPTIONS: [Assume; 3] = [Assume::Auto, Assume::General, Assume::PositiveDefinite];

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Options {
    precision: c_int,
    assume: c_int,
    no_fallback: c_int,
    threads: c_int,
}

#[repr(C)]
struct Report {
    backward_error: f64,
    rcond: f64,
    precision: c_int,
    is_cholesky: c_int,
    iterations: c_int,
    has_warning: c_int,
}

struct Failure(ErrorKind, String);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error.kind(), error.to_string())
    }
}

fn illegal(argument: &str) -> Failure {
    Failure(ErrorKind::BadInput, format!("{argument} has an illegal value"))
}

macro_rules! solver {
    ($name:ident, $type:ty) => {
        /// # Safety
        /// The arguments are as the header asks.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            n: i64,
            nrhs: i64,
            a: *const $type,
            lda: i64,
            b: *const $type,
            ldb: i64,
            x: *mut $type,
            ldx: i64,
            options: Option<&Options>,
            report: Option<&mut Report>,
        ) -> c_int {
            // SAFETY: passed on from the caller.
            guarded(|| unsafe { solve([n, nrhs], [(a, lda), (b, ldb), (x, ldx)], options, report) })
        }
    };
}

solver!(halfstep_dsolve, f64);
solver!(halfstep_zsolve, Complex64);

#[unsafe(no_mangle)]
extern "C" fn halfstep_message() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Keeps the warning or the error of `work` as this thread's message, and returns the status.
fn guarded(work: impl FnOnce() -> Result<String, Failure>) -> c_int {
    let (status, text) = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(warning)) => (0, warning),
        Ok(Err(Failure(kind, text))) => (kind.exit_code(), text),
        Err(_) => (ErrorKind::Other.exit_code(), "an internal error ended the call".to_owned()),
    };
    let _ = MESSAGE.try_with(|message| message.replace(CString::new(text).unwrap_or_default()));
    status.into()
}

/// Returns the warnings.
///
/// # Safety
/// A, B and X are as their sizes and leading dimensions describe them, and X is writable.
unsafe fn solve<W: Wide>(
    [n, count]: [i64; 2],
    [a, b, x]: [(*const W, i64); 3],
    options: Option<&Options>,
    report: Option<&mut Report>,
) -> Result<String, Failure> {
    let n = usize::try_from(n).map_err(|_| illegal("n"))?;
    let count = usize::try_from(count).map_err(|_| illegal("nrhs"))?;
    let array =
        |(first, stride), columns, name| Array::new(first, n, columns, stride).ok_or_else(|| illegal(name));
    let (a, b, x) = (array(a, n, "a or lda")?, array(b, count, "b or ldb")?, array(x, count, "x or ldx")?);
    let solver = solver(options.copied().unwrap_or_default())?;
    if n == 0 {
        return Ok(String::new());
    }
    // SAFETY: X, which may be B, is written only after these views are gone.
    let Solution { x: solution, report: own, .. } =
        unsafe { solver.solve(&matrix(a.view())?, &matrix(b.view())?)? };
    // SAFETY: as above.
    copy(Cpu::PORTABLE, solution.view(), unsafe { x.view_mut() });
    if let Some(report) = report {
        *report = Report {
            backward_error: own.backward_error,
            rcond: own.rcond,
            precision: PRECISIONS.iter().position(|&known| known == Some(own.precision)).unwrap_or(0)
                as c_int,
            is_cholesky: (own.factorization == Method::Cholesky).into(),
            iterations: own.iterations as c_int,
            has_warning: (!own.warnings.is_empty()).into(),
        };
    }
    Ok(own.warnings.join("; "))
}

fn solver(Options { precision, assume, no_fallback, threads }: Options) -> Result<Solver, Failure> {
    let precision = PRECISIONS.get(precision as usize).ok_or_else(|| illegal("precision"))?;
    let assume = ASSUMPTIONS.get(assume as usize).ok_or_else(|| illegal("assume"))?;
    let threads = usize::try_from(threads).map_err(|_| illegal("threads"))?;
    let threads = Some(threads).filter(|&count| count > 0).or_else(threads_from_environment);
    Ok(Solver::new().precision(*precision).assume(*assume).fallback(no_fallback == 0).threads(threads))
}

/// Borrowed, or copied if it has gaps.
fn matrix<W: Wide>(view: MatRef<'_, W>) -> Result<Matrix<'_>, Error> {
    let (is_complex, shape) = (W::PARTS == 2, (view.rows(), view.columns()));
    if let Some(values) = view.without_gaps() {
        return Ok(Matrix::from_parts(bytemuck::cast_slice(values), is_complex, shape, Order::ColumnMajor)
            .expect("its own shape"));
    }
    let mut own = Matrix::zeros(is_complex, shape, Order::ColumnMajor)?;
    copy(Cpu::PORTABLE, view, own.view_mut());
    Ok(own)
}
