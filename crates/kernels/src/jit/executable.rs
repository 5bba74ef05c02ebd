//! Generated code that is ready to be called.

use std::io;
use std::sync::{Once, OnceLock};

use crate::os::fork::without_fork;

/// Generated code, which stays mapped until the process ends.
#[derive(Clone, Copy)]
pub(crate) struct Code(&'static [u8]);

impl Code {
    /// Makes `bytes` executable. If the system refuses, says so once and returns `None`.
    pub(super) fn load(bytes: &[u8]) -> Option<Self> {
        static WARNING: Once = Once::new();
        let warn = |error: &io::Error| {
            WARNING.call_once(|| {
                crate::os::warn(format_args!(
                    "no executable memory ({error}); using the slower portable kernels"
                ));
            });
        };
        crate::os::executable_copy(bytes).inspect_err(warn).ok().map(Self)
    }

    /// Calls code whose one argument is the address of `arguments`.
    ///
    /// # Safety
    /// The code was generated for this CPU and this type, and `arguments` holds what that generator demands.
    pub(crate) unsafe fn call<A>(self, arguments: &A) {
        #[cfg(target_arch = "x86_64")]
        type Entry<A> = unsafe extern "sysv64" fn(*const A);
        #[cfg(not(target_arch = "x86_64"))]
        type Entry<A> = unsafe extern "C" fn(*const A);
        // SAFETY: left to the caller.
        unsafe { std::mem::transmute::<*const u8, Entry<A>>(self.entry())(arguments) }
    }

    /// The address of the first instruction.
    pub(crate) fn entry(self) -> *const u8 {
        self.0.as_ptr()
    }
}

/// Whether the system allows generated code at all.
pub(crate) fn can_execute() -> bool {
    static ALLOWED: OnceLock<bool> = OnceLock::new();
    *ALLOWED.get().unwrap_or_else(|| without_fork(|| ALLOWED.get_or_init(|| Code::load(&[0]).is_some())))
}
