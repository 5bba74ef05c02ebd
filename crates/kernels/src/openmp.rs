//! The threads of an OpenMP runtime that the process already has.
//!
//! After each of PyTorch's operations its threads spin for up to 200 ms. Threads of our own would have to take
//! their cores from them, so in a PyTorch program the work goes to those threads instead.

use std::any::Any;
use std::ffi::{c_uint, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::Mutex;

use crate::fork::generation;
use crate::pool::{Piece, lock};
use crate::system;

/// `GOMP_parallel`, which the runtimes of GCC, LLVM and Intel all have: body, its argument, threads, flags.
type Parallel = unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint);

/// An OpenMP runtime, for [`Team::with_openmp`](crate::Team::with_openmp).
#[derive(Clone, Copy, Debug)]
pub struct OpenMp {
    parallel: Parallel,
    generation: u32,
}

struct Region<'a> {
    piece: Piece<'a>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl OpenMp {
    /// The runtime that `library` uses, if that is loaded and has one.
    pub fn of(library: &Path) -> Option<Self> {
        let address = system::loaded_symbol(library, c"GOMP_parallel")?;
        // SAFETY: this is the signature that the name has in OpenMP's ABI, and the library now stays loaded.
        let parallel = unsafe { std::mem::transmute::<*mut c_void, Parallel>(address.as_ptr()) };
        Some(Self { parallel, generation: generation() })
    }

    /// After a fork, GCC's runtime would wait forever for its parent's threads.
    pub(crate) fn is_usable(self) -> bool {
        self.generation == generation()
    }

    /// Calls `piece` on up to `threads` until none is left.
    pub(crate) fn share(self, threads: usize, piece: Piece<'_>) {
        extern "C" fn body(region: *mut c_void) {
            // SAFETY: this is the argument given below, which outlives the call and is `Sync`.
            let region = unsafe { &*region.cast::<Region<'_>>() };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| while (region.piece)() {})) {
                *lock(&region.panic) = Some(panic);
            }
        }

        let region = Region { piece, panic: Mutex::new(None) };
        // SAFETY: the call returns only when every thread has left `body`, which does not unwind.
        unsafe { (self.parallel)(body, std::ptr::from_ref(&region).cast_mut().cast(), threads as c_uint, 0) };
        if let Some(panic) = lock(&region.panic).take() {
            resume_unwind(panic);
        }
    }
}
