//! The drivers under the names of LAPACKE, LAPACK's interface for C. Both layouts are read where they lie.

use std::ffi::{CStr, c_char, c_int, c_void};

use halfstep_kernels::{Complex64, Order, Wide};

use crate::call::{Call, Kind, Refusal};
use crate::host;

const ROW_MAJOR: c_int = 101;
const COLUMN_MAJOR: c_int = 102;

/// The name of a function, as C spells it.
macro_rules! name_of {
    ($function:ident) => {
        CStr::from_bytes_with_nul(concat!(stringify!($function), "\0").as_bytes())
            .expect("one zero, at its end")
    };
}

macro_rules! drivers {
    ($type:ty, $general:ident, $definite:ident, checks_for_nan: $checks:expr, work: [$($work:ident)*]) => {
        /// # Safety
        /// The arguments are as LAPACKE asks.
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $general(
            layout: c_int, n: c_int, nrhs: c_int, a: *mut $type, lda: c_int, ipiv: *mut c_int, b: *const $type,
            ldb: c_int, x: *mut $type, ldx: c_int, $($work: *mut c_void,)* iter: *mut c_int,
        ) -> c_int {
            let kind = Kind::General { ipiv };
            let call = |order| Call { kind, order, n, nrhs, a, lda, b, ldb, x, ldx, checks_for_nan: $checks };
            // SAFETY: passed on from the caller.
            unsafe { run(name_of!($general), layout, call, iter) }
        }

        /// # Safety
        /// The arguments are as LAPACKE asks.
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $definite(
            layout: c_int, uplo: c_char, n: c_int, nrhs: c_int, a: *mut $type, lda: c_int, b: *const $type,
            ldb: c_int, x: *mut $type, ldx: c_int, $($work: *mut c_void,)* iter: *mut c_int,
        ) -> c_int {
            let kind = Kind::Definite { uplo };
            let call = |order| Call { kind, order, n, nrhs, a, lda, b, ldb, x, ldx, checks_for_nan: $checks };
            // SAFETY: passed on from the caller.
            unsafe { run(name_of!($definite), layout, call, iter) }
        }
    };
}

drivers!(f64, LAPACKE_dsgesv, LAPACKE_dsposv, checks_for_nan: host::checks_for_nan(), work: []);
drivers!(Complex64, LAPACKE_zcgesv, LAPACKE_zcposv, checks_for_nan: host::checks_for_nan(), work: []);
drivers!(f64, LAPACKE_dsgesv_work, LAPACKE_dsposv_work, checks_for_nan: false, work: [_work _swork]);
drivers!(Complex64, LAPACKE_zcgesv_work, LAPACKE_zcposv_work, checks_for_nan: false, work: [_work _swork _rwork]);

/// Runs the `call` for the order that `layout` names, and returns `info`.
///
/// # Safety
/// The arrays are as LAPACKE asks, and `iter` is writable.
unsafe fn run<W: Wide>(
    name: &CStr,
    layout: c_int,
    call: impl FnOnce(Order) -> Call<W>,
    iter: *mut c_int,
) -> c_int {
    let order = match layout {
        ROW_MAJOR => Order::RowMajor,
        COLUMN_MAJOR => Order::ColumnMajor,
        _ => return illegal(name, 1),
    };
    // SAFETY: passed on from the caller.
    let result = unsafe { call(order).run(name) };
    // SAFETY: passed on from the caller.
    unsafe { iter.write(result.map_or(0, |status| status.iter)) };
    // The layout comes first, so each argument stands one place later than in Fortran.
    match result {
        Ok(status) => status.info,
        Err(Refusal::Illegal { position }) => illegal(name, position + 1),
        Err(Refusal::HoldsNan { position }) => -(position + 1),
        Err(Refusal::Failed { info }) => info,
    }
}

/// Reports an illegal argument, and returns its `info`.
fn illegal(name: &CStr, position: c_int) -> c_int {
    host::report_to_lapacke(name, position);
    -position
}
