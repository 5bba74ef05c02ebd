//! The threads of an OpenMP runtime that the process already has.
//!
//! After each of PyTorch's operations its threads spin for up to 200 ms. Threads of our own would have to take
//! their cores from them, so in a PyTorch program the work goes to those threads instead.

use std::ffi::{c_int, c_uint, c_void};
use std::path::Path;

use super::slot::{Job, Work};
use crate::os::fork::generation;
use crate::{DefaultFloatMode, os};

/// `GOMP_parallel`, which the runtimes of GCC, LLVM and Intel all have: body, its argument, threads, flags.
type Parallel = unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint);

/// An OpenMP runtime, for [`Team::with_openmp`](crate::Team::with_openmp).
#[derive(Clone, Copy, Debug)]
pub struct OpenMp {
    parallel: Parallel,
    generation: u32,
}

impl OpenMp {
    /// The runtime that `library` uses, if that is loaded and has one. A forked process gets none, since
    /// the runtime's threads may have stayed with its parent.
    pub fn of(library: &Path) -> Option<Self> {
        if os::is_forked_copy() {
            return None;
        }
        let address = os::loaded_symbol(library, c"GOMP_parallel")?;
        // SAFETY: this is the signature that the name has in OpenMP's ABI, and the library now stays loaded.
        let parallel = unsafe { std::mem::transmute::<*mut c_void, Parallel>(address.as_ptr()) };
        Some(Self { parallel, generation: generation() })
    }

    /// After a fork, GCC's runtime would wait forever for its parent's threads.
    pub(crate) fn is_usable(self) -> bool {
        self.generation == generation()
    }

    /// Calls `work` on up to `threads` at once, of which the caller is one.
    pub(super) fn run(self, threads: usize, work: Work<'_>) {
        extern "C" fn body(job: *mut c_void) {
            // SAFETY: this is the argument given below, which outlives the call and is `Sync`.
            let job = unsafe { &*job.cast::<Job<'_>>() };
            let _mode = DefaultFloatMode::enter();
            job.help(0);
        }

        let job = Job::new(work);
        // SAFETY: the call returns only when every thread has left `body`, which does not unwind.
        unsafe { (self.parallel)(body, std::ptr::from_ref(&job).cast_mut().cast(), threads as c_uint, 0) };
        job.resume_panic();
    }
}

/// The cores in the places of every OpenMP runtime that the process has loaded, if threads are bound to places.
pub(crate) fn cores_of_all_places() -> Vec<usize> {
    const BINDING_VARIABLES: [&str; 4] = ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"];
    // Python's wheels add a hash to these names.
    const RUNTIME_NAMES: [&str; 3] = ["libgomp", "libomp", "libiomp"];

    let mut cores = Vec::new();
    if BINDING_VARIABLES.iter().all(|name| std::env::var_os(name).is_none()) {
        return cores;
    }
    for library in os::loaded_libraries() {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        if RUNTIME_NAMES.iter().any(|runtime| name.starts_with(runtime)) {
            cores.extend(cores_of_places(&library).unwrap_or_default());
        }
    }
    cores
}

fn cores_of_places(runtime: &Path) -> Option<Vec<usize>> {
    type CountPlaces = extern "C" fn() -> c_int;
    type CountCores = extern "C" fn(c_int) -> c_int;
    type ListCores = unsafe extern "C" fn(c_int, *mut c_int);

    let count_places = os::loaded_symbol(runtime, c"omp_get_num_places")?.as_ptr();
    let count_cores = os::loaded_symbol(runtime, c"omp_get_place_num_procs")?.as_ptr();
    let list_cores = os::loaded_symbol(runtime, c"omp_get_place_proc_ids")?.as_ptr();
    // SAFETY: OpenMP 4.5 gives this name this signature, and the library now stays loaded.
    let count_places = unsafe { std::mem::transmute::<*mut c_void, CountPlaces>(count_places) };
    // SAFETY: as above.
    let count_cores = unsafe { std::mem::transmute::<*mut c_void, CountCores>(count_cores) };
    // SAFETY: as above.
    let list_cores = unsafe { std::mem::transmute::<*mut c_void, ListCores>(list_cores) };

    let mut cores = Vec::new();
    for place in 0..count_places() {
        let mut numbers: Vec<c_int> = vec![0; usize::try_from(count_cores(place)).ok()?];
        // SAFETY: the runtime writes one number for each core of the place.
        unsafe { list_cores(place, numbers.as_mut_ptr()) };
        cores.extend(numbers.into_iter().filter_map(|number| usize::try_from(number).ok()));
    }
    Some(cores)
}
