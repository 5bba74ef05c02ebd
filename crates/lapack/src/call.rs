//! One call of a driver, from Fortran or through LAPACKE: its arguments, their checks, and its result.

use std::ffi::{CStr, c_char, c_int};
use std::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use halfstep_dense::Error;
use halfstep_kernels::{DefaultFloatMode, MatRef, Order, Wide};

use crate::arrays::{Array, Flaw};
use crate::drivers::{self, Status, Triangle};

/// The `INFO` that LAPACKE gives when it has no memory.
const NO_MEMORY: c_int = -1010;
/// The `INFO` for any other failure that LAPACK has no word for.
const FAILED: c_int = -1020;

/// The positions, from 1, of the arguments that stand at the same place wherever a Fortran driver has them.
const UPLO_POSITION: c_int = 1;
const IPIV_POSITION: c_int = 5;
const B_POSITION: c_int = 6;
const X_POSITION: c_int = 8;

/// The kind of driver, with the argument that only it has.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    General { ipiv: *mut c_int },
    Definite { uplo: c_char },
}

/// The arguments, under LAPACK's names. The work arrays are not used.
pub(crate) struct Call<W> {
    pub(crate) kind: Kind,
    pub(crate) order: Order,
    pub(crate) n: c_int,
    pub(crate) nrhs: c_int,
    pub(crate) a: *mut W,
    pub(crate) lda: c_int,
    pub(crate) b: *const W,
    pub(crate) ldb: c_int,
    pub(crate) x: *mut W,
    pub(crate) ldx: c_int,
    /// Whether to refuse an A or a B with a NaN.
    pub(crate) checks_for_nan: bool,
}

/// Why a call wrote to none of its arrays. Positions are those of the Fortran driver.
#[derive(Clone, Copy)]
pub(crate) enum Refusal {
    Illegal {
        position: c_int,
    },
    HoldsNan {
        position: c_int,
    },
    /// The reason has been printed.
    Failed {
        info: c_int,
    },
}

impl<W: Wide> Call<W> {
    /// Does the work of the routine `name`, and never unwinds.
    ///
    /// # Safety
    /// The arrays are as LAPACK asks.
    pub(crate) unsafe fn run(&self, name: &CStr) -> Result<Status, Refusal> {
        // SAFETY: passed on from the caller.
        let result = catch_unwind(AssertUnwindSafe(|| unsafe { self.check_and_solve(name) }));
        result.unwrap_or_else(|_| {
            complain(name, "an internal error ended the call");
            Err(Refusal::Failed { info: FAILED })
        })
    }

    /// All arithmetic of every driver happens within this function.
    ///
    /// # Safety
    /// The arrays are as LAPACK asks.
    unsafe fn check_and_solve(&self, name: &CStr) -> Result<Status, Refusal> {
        let _mode = DefaultFloatMode::enter();
        let Checked { a, b, x, triangle } = self.check().map_err(|position| Refusal::Illegal { position })?;
        if self.n == 0 {
            return Ok(Status { iter: 0, info: 0 });
        }
        // SAFETY: the array was checked as far as it can be, and in LAPACK a written one overlaps no other.
        let a = unsafe { a.view_mut() };
        // SAFETY: as for A.
        let b = unsafe { b.view() };
        // SAFETY: as for A.
        let x = unsafe { x.view_mut() };
        if self.checks_for_nan && holds_nan(a.view(), triangle) {
            return Err(Refusal::HoldsNan { position: self.n_position() + 2 });
        }
        if self.checks_for_nan && holds_nan(b, None) {
            return Err(Refusal::HoldsNan { position: B_POSITION });
        }
        let result = match self.kind {
            Kind::General { ipiv } => {
                // SAFETY: `IPIV` has N entries, and was checked like the others.
                drivers::general(a, b, x, unsafe { std::slice::from_raw_parts_mut(ipiv, b.rows()) })
            }
            Kind::Definite { .. } => drivers::definite(a, b, x, triangle.expect("UPLO was checked")),
        };
        result.map_err(|error| {
            complain(name, &error);
            Refusal::Failed { info: if matches!(error, Error::Memory(_)) { NO_MEMORY } else { FAILED } }
        })
    }

    /// Fails with the position of the first illegal argument.
    fn check(&self) -> Result<Checked<W>, c_int> {
        let triangle = match self.kind {
            Kind::General { .. } => None,
            Kind::Definite { uplo } => match uplo.to_ne_bytes() {
                [b'L' | b'l'] => Some(Triangle::Lower),
                [b'U' | b'u'] => Some(Triangle::Upper),
                _ => return Err(UPLO_POSITION),
            },
        };
        let n = usize::try_from(self.n).map_err(|_| self.n_position())?;
        let nrhs = usize::try_from(self.nrhs).map_err(|_| self.n_position() + 1)?;
        // Each array is followed by its leading dimension.
        let array = |first, columns, stride: c_int, position| {
            Array::new(first, n, columns, stride.into(), self.order).map_err(|flaw| match flaw {
                Flaw::Pointer => position,
                Flaw::Stride => position + 1,
            })
        };
        let a = array(self.a.cast_const(), n, self.lda, self.n_position() + 2)?;
        if let Kind::General { ipiv } = self.kind
            && n > 0
            && (ipiv.is_null() || !ipiv.is_aligned())
        {
            return Err(IPIV_POSITION);
        }
        let b = array(self.b, nrhs, self.ldb, B_POSITION)?;
        let x = array(self.x.cast_const(), nrhs, self.ldx, X_POSITION)?;
        Ok(Checked { a, b, x, triangle })
    }

    /// The position of `N`, which `NRHS` and `A` follow.
    fn n_position(&self) -> c_int {
        match self.kind {
            Kind::General { .. } => 1,
            Kind::Definite { .. } => 2,
        }
    }
}

struct Checked<W> {
    a: Array<W>,
    b: Array<W>,
    x: Array<W>,
    /// The part of A that is given, unless all of it is.
    triangle: Option<Triangle>,
}

/// Whether there is a NaN in `matrix`, or in its `triangle` and diagonal.
fn holds_nan<W: Wide>(matrix: MatRef<'_, W>, triangle: Option<Triangle>) -> bool {
    if matrix.order() == Order::RowMajor {
        return holds_nan(matrix.transposed(), triangle.map(Triangle::transposed));
    }
    (0..matrix.columns()).any(|column| {
        let rows = match triangle {
            None => 0..matrix.rows(),
            Some(Triangle::Lower) => column..matrix.rows(),
            Some(Triangle::Upper) => 0..column + 1,
        };
        matrix.part(rows, ..).line(column).iter().flat_map(|entry| entry.parts()).any(f64::is_nan)
    })
}

/// Prints a line about the routine `name`. Many callers never look at a negative `INFO`.
pub(crate) fn complain(name: &CStr, reason: impl Display) {
    let _ = writeln!(std::io::stderr(), "halfstep: {}: {reason}", name.to_string_lossy());
}
