//! The drivers under their Fortran names.

use std::ffi::{CStr, c_char, c_int, c_void};

use halfstep_kernels::{Complex64, Order, Wide};

use crate::call::{Call, Kind, Refusal};
use crate::drivers::Status;
use crate::host;

macro_rules! drivers {
    ($type:ty, $general:ident as $general_name:literal, $definite:ident as $definite_name:literal, $($work:ident)*) => {
        /// # Safety
        /// The arguments are as LAPACK asks.
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $general(
            &n: &c_int, &nrhs: &c_int, a: *mut $type, &lda: &c_int, ipiv: *mut c_int, b: *const $type, &ldb: &c_int,
            x: *mut $type, &ldx: &c_int, $($work: *mut c_void,)* iter: *mut c_int, info: *mut c_int,
        ) {
            let kind = Kind::General { ipiv };
            let call = Call { kind, order: Order::ColumnMajor, n, nrhs, a, lda, b, ldb, x, ldx, checks_for_nan: false };
            // SAFETY: passed on from the caller.
            unsafe { run($general_name, &call, iter, info) }
        }

        /// # Safety
        /// The arguments are as LAPACK asks.
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $definite(
            &uplo: &c_char, &n: &c_int, &nrhs: &c_int, a: *mut $type, &lda: &c_int, b: *const $type, &ldb: &c_int,
            x: *mut $type, &ldx: &c_int, $($work: *mut c_void,)* iter: *mut c_int, info: *mut c_int,
        ) {
            let kind = Kind::Definite { uplo };
            let call = Call { kind, order: Order::ColumnMajor, n, nrhs, a, lda, b, ldb, x, ldx, checks_for_nan: false };
            // SAFETY: passed on from the caller.
            unsafe { run($definite_name, &call, iter, info) }
        }
    };
}

drivers!(f64, dsgesv_ as c"DSGESV", dsposv_ as c"DSPOSV", _work _swork);
drivers!(Complex64, zcgesv_ as c"ZCGESV", zcposv_ as c"ZCPOSV", _work _swork _rwork);

/// # Safety
/// The arrays are as LAPACK asks, and `iter` and `info` are writable.
unsafe fn run<W: Wide>(name: &CStr, call: &Call<W>, iter: *mut c_int, info: *mut c_int) {
    // SAFETY: passed on from the caller.
    let result = unsafe { call.run(name) };
    let status = match result {
        Ok(status) => status,
        Err(Refusal::Illegal { position } | Refusal::HoldsNan { position }) => {
            Status { iter: 0, info: -position }
        }
        Err(Refusal::Failed { info }) => Status { iter: 0, info },
    };
    // SAFETY: passed on from the caller.
    unsafe {
        iter.write(status.iter);
        info.write(status.info);
    }
    // This comes last, since the handler may not return.
    if let Err(Refusal::Illegal { position }) = result {
        host::report_to_lapack(name, position);
    }
}
