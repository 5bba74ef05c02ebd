//! Least squares, determinants and inverses, for new code in C.

use std::ffi::c_int;

use halfstep_dense::{Checked, FitMethod, FitOptions};
use halfstep_kernels::{Complex64, Cpu, DefaultFloatMode, Wide, copy};

use crate::plain::{Failure, Options, Report, array, guarded, illegal, matrix, size, solver};

/// What a least-squares problem has beside its matrices. All zeros are the defaults.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Fit {
    ridge: f64,
    rcond: f64,
}

#[repr(C)]
struct FitReport {
    solve: Report,
    residual_norm: f64,
    rank: i64,
}

macro_rules! entry_points {
    ($lstsq:ident, $slogdet:ident, $inv:ident, $type:ty) => {
        /// # Safety
        /// The arguments are as the header asks.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $lstsq(
            m: i64,
            n: i64,
            nrhs: i64,
            a: *const $type,
            lda: i64,
            b: *const $type,
            ldb: i64,
            x: *mut $type,
            ldx: i64,
            fit: Option<&Fit>,
            options: Option<&Options>,
            report: Option<&mut FitReport>,
        ) -> c_int {
            // SAFETY: passed on from the caller.
            guarded(|| unsafe { lstsq([m, n, nrhs], [(a, lda), (b, ldb), (x, ldx)], fit, options, report) })
        }

        /// # Safety
        /// The arguments are as the header asks.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $slogdet(
            n: i64,
            a: *const $type,
            lda: i64,
            sign: Option<&mut $type>,
            log_abs: Option<&mut f64>,
            options: Option<&Options>,
        ) -> c_int {
            // SAFETY: passed on from the caller.
            guarded(|| unsafe { slogdet(n, (a, lda), sign, log_abs, options) })
        }

        /// # Safety
        /// The arguments are as the header asks.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $inv(
            n: i64,
            a: *const $type,
            lda: i64,
            x: *mut $type,
            ldx: i64,
            options: Option<&Options>,
        ) -> c_int {
            // SAFETY: passed on from the caller.
            guarded(|| unsafe { inv(n, [(a, lda), (x, ldx)], options) })
        }
    };
}

entry_points!(halfstep_dlstsq, halfstep_dslogdet, halfstep_dinv, f64);
entry_points!(halfstep_zlstsq, halfstep_zslogdet, halfstep_zinv, Complex64);

/// Returns the warnings.
///
/// # Safety
/// A, B and X are as their sizes and leading dimensions describe them, and X is writable.
unsafe fn lstsq<W: Wide>(
    [m, n, count]: [i64; 3],
    [a, b, x]: [(*const W, i64); 3],
    fit: Option<&Fit>,
    options: Option<&Options>,
    report: Option<&mut FitReport>,
) -> Result<String, Failure> {
    let _mode = DefaultFloatMode::enter();
    let m = size(m, "m")?;
    let n = size(n, "n")?;
    let count = size(count, "nrhs")?;
    let a = array(a, m, n, "a or lda")?;
    let b = array(b, m, count, "b or ldb")?;
    let x = array(x, n, count, "x or ldx")?;
    let Fit { ridge, rcond } = fit.copied().unwrap_or_default();
    let fit = FitOptions::new().ridge(ridge).rcond(if rcond == 0.0 { None } else { Some(rcond) });
    let solver = solver(options)?;
    // SAFETY: X, which may be B, is written only after these views are gone.
    let found = unsafe { solver.lstsq_observed(&matrix(a.view())?, &matrix(b.view())?, fit, &())? };
    // SAFETY: as above.
    copy(Cpu::PORTABLE, found.x.view(), unsafe { x.view_mut() });
    if let Some(report) = report {
        let solve = Report::new(&found.report, found.report.factorization == FitMethod::Cholesky);
        *report = FitReport { solve, residual_norm: found.residual_norm, rank: found.rank as i64 };
    }
    Ok(found.report.warnings.join("; "))
}

/// Returns the warnings.
///
/// # Safety
/// A is as its size and leading dimension describe it.
unsafe fn slogdet<W: Wide>(
    n: i64,
    a: (*const W, i64),
    sign: Option<&mut W>,
    log_abs: Option<&mut f64>,
    options: Option<&Options>,
) -> Result<String, Failure> {
    let n = size(n, "n")?;
    let a = array(a, n, n, "a or lda")?;
    let sign = sign.ok_or_else(|| illegal("sign"))?;
    let log_abs = log_abs.ok_or_else(|| illegal("log_abs"))?;
    let solver = solver(options)?;
    if n == 0 {
        *sign = W::ONE;
        *log_abs = 0.0;
        return Ok(String::new());
    }
    // SAFETY: passed on from the caller.
    let Checked { value, warnings, .. } = solver.slogdet(&matrix(unsafe { a.view() })?)?;
    *sign = W::from_parts([value.sign.re, value.sign.im]);
    *log_abs = value.log_abs;
    Ok(warnings.join("; "))
}

/// Returns the warnings.
///
/// # Safety
/// A and X are as their size and leading dimensions describe them, and X is writable.
unsafe fn inv<W: Wide>(
    n: i64,
    [a, x]: [(*const W, i64); 2],
    options: Option<&Options>,
) -> Result<String, Failure> {
    let n = size(n, "n")?;
    let a = array(a, n, n, "a or lda")?;
    let x = array(x, n, n, "x or ldx")?;
    let solver = solver(options)?;
    if n == 0 {
        return Ok(String::new());
    }
    // SAFETY: X, which may be A, is written only after this view is gone.
    let Checked { value, warnings, .. } = solver.inv(&matrix(unsafe { a.view() })?)?;
    // SAFETY: as above.
    copy(Cpu::PORTABLE, value.view(), unsafe { x.view_mut() });
    Ok(warnings.join("; "))
}
