//! The solver with its own guarantees, for new code in C.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use halfstep_dense::{Assume, Error, ErrorKind, Method, Solution, Solver};
use halfstep_kernels::{Complex64, Cpu, DefaultFloatMode, MatRef, Matrix, Order, Precision, Wide, copy};

use crate::arrays::Array;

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
pub(crate) struct Options {
    precision: c_int,
    assume: c_int,
    no_fallback: c_int,
    threads: c_int,
}

#[repr(C)]
pub(crate) struct Report {
    backward_error: f64,
    rcond: f64,
    precision: c_int,
    is_cholesky: c_int,
    iterations: c_int,
    has_warning: c_int,
}

impl Report {
    pub(crate) fn new<M>(report: &halfstep_dense::Report<M>, is_cholesky: bool) -> Self {
        Self {
            backward_error: report.backward_error,
            rcond: report.rcond,
            precision: PRECISIONS.iter().position(|&known| known == Some(report.precision)).unwrap_or(0)
                as c_int,
            is_cholesky: is_cholesky.into(),
            iterations: report.iterations as c_int,
            has_warning: (!report.warnings.is_empty()).into(),
        }
    }
}

pub(crate) struct Failure(ErrorKind, String);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error.kind(), error.to_string())
    }
}

pub(crate) fn illegal(argument: &str) -> Failure {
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
pub(crate) fn guarded(work: impl FnOnce() -> Result<String, Failure>) -> c_int {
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
    let _mode = DefaultFloatMode::enter();
    let n = size(n, "n")?;
    let count = size(count, "nrhs")?;
    let a = array(a, n, n, "a or lda")?;
    let b = array(b, n, count, "b or ldb")?;
    let x = array(x, n, count, "x or ldx")?;
    let solver = solver(options)?;
    if n == 0 {
        return Ok(String::new());
    }
    // SAFETY: X, which may be B, is written only after these views are gone.
    let Solution { x: solution, report: own, .. } =
        unsafe { solver.solve(&matrix(a.view())?, &matrix(b.view())?)? };
    // SAFETY: as above.
    copy(Cpu::PORTABLE, solution.view(), unsafe { x.view_mut() });
    if let Some(report) = report {
        *report = Report::new(&own, own.factorization == Method::Cholesky);
    }
    Ok(own.warnings.join("; "))
}

pub(crate) fn size(given: i64, name: &str) -> Result<usize, Failure> {
    usize::try_from(given).map_err(|_| illegal(name))
}

/// The column-major array with this first entry and leading dimension.
pub(crate) fn array<W: Wide>(
    (first, stride): (*const W, i64),
    rows: usize,
    columns: usize,
    name: &str,
) -> Result<Array<W>, Failure> {
    Array::new(first, rows, columns, stride, Order::ColumnMajor).map_err(|_| illegal(name))
}

pub(crate) fn solver(options: Option<&Options>) -> Result<Solver, Failure> {
    let Options { precision, assume, no_fallback, threads } = options.copied().unwrap_or_default();
    let precision = PRECISIONS.get(precision as usize).ok_or_else(|| illegal("precision"))?;
    let assume = ASSUMPTIONS.get(assume as usize).ok_or_else(|| illegal("assume"))?;
    let threads = usize::try_from(threads).map_err(|_| illegal("threads"))?;
    let threads = Some(threads).filter(|&count| count > 0);
    Ok(Solver::new().precision(*precision).assume(*assume).fallback(no_fallback == 0).threads(threads))
}

/// Borrowed, or copied if it has gaps.
pub(crate) fn matrix<W: Wide>(view: MatRef<'_, W>) -> Result<Matrix<'_>, Error> {
    let (is_complex, shape) = (W::PARTS == 2, (view.rows(), view.columns()));
    if let Some(values) = view.without_gaps() {
        return Ok(Matrix::from_parts(bytemuck::cast_slice(values), is_complex, shape, Order::ColumnMajor)
            .expect("its own shape"));
    }
    let mut own = Matrix::zeros(is_complex, shape, Order::ColumnMajor)?;
    copy(Cpu::PORTABLE, view, own.view_mut());
    Ok(own)
}
