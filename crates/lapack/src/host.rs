//! The routines of LAPACK and LAPACKE by which a program chooses how bad arguments are treated.
//!
//! A program may have none of them, so the references are weak, and each has a default here. Unlike a look-up at run
//! time, a weak reference also makes the linker export a handler that the program itself defines.

use std::ffi::{CStr, c_char, c_int};

use crate::call::complain;

/// Fortran passes the length of the name after the other arguments. Some handlers throw a C++ exception.
type Xerbla = unsafe extern "C-unwind" fn(name: *const c_char, position: *const c_int, name_length: usize);
type LapackeXerbla = unsafe extern "C-unwind" fn(name: *const c_char, info: c_int);
type GetNancheck = unsafe extern "C" fn() -> c_int;

/// Declares a static that holds the address of the function `$symbol`, or `None` if the program has none.
/// Stable Rust has no attribute for weak references, so the assembler makes them.
macro_rules! weak_reference {
    ($name:ident: $type:ty = $symbol:literal) => {
        #[cfg(target_os = "linux")]
        std::arch::global_asm!(
            concat!(".weak ", $symbol),
            ".pushsection .data.rel.ro,\"aw\"",
            ".balign 8",
            concat!(".globl ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(stringify!($name), ": .dc.a ", $symbol),
            ".popsection",
        );

        // SAFETY: the static is the one address above, which the loader sets before any call, or leaves null.
        #[cfg(target_os = "linux")]
        unsafe extern "C" {
            safe static $name: Option<$type>;
        }

        #[cfg(not(target_os = "linux"))]
        static $name: Option<$type> = None;
    };
}

weak_reference!(HALFSTEP_XERBLA: Xerbla = "xerbla_");
weak_reference!(HALFSTEP_LAPACKE_XERBLA: LapackeXerbla = "LAPACKE_xerbla");
weak_reference!(HALFSTEP_GET_NANCHECK: GetNancheck = "LAPACKE_get_nancheck");

/// Tells `XERBLA` of an illegal argument of the Fortran routine `name`. It may stop the program or jump out of the
/// call, so callers hold nothing that must be dropped.
pub(crate) fn report_to_lapack(name: &CStr, position: c_int) {
    match HALFSTEP_XERBLA {
        // SAFETY: this is LAPACK's signature, and the name has this length.
        Some(xerbla) => unsafe { xerbla(name.as_ptr(), &position, name.count_bytes()) },
        None => print_illegal(name, position),
    }
}

/// As [`report_to_lapack`], for `LAPACKE_xerbla`.
pub(crate) fn report_to_lapacke(name: &CStr, position: c_int) {
    match HALFSTEP_LAPACKE_XERBLA {
        // SAFETY: this is LAPACKE's signature, and the name ends in a zero.
        Some(xerbla) => unsafe { xerbla(name.as_ptr(), -position) },
        None => print_illegal(name, position),
    }
}

/// Whether LAPACKE's routines are to refuse NaN, as `LAPACKE_set_nancheck` or `LAPACKE_NANCHECK` has it.
pub(crate) fn checks_for_nan() -> bool {
    match HALFSTEP_GET_NANCHECK {
        // SAFETY: this is LAPACKE's signature.
        Some(get_nancheck) => unsafe { get_nancheck() != 0 },
        None => std::env::var_os("LAPACKE_NANCHECK").is_none_or(|value| value != "0"),
    }
}

fn print_illegal(name: &CStr, position: c_int) {
    complain(name, format_args!("argument {position} has an illegal value"));
}
