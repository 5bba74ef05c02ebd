//! `libhalfstep_lapack.so`. `include/halfstep.h` states the contract of each function.

mod arrays;
mod drivers;
mod plain;

/// The number in `HALFSTEP_NUM_THREADS`, or in the variable that callers set for other numerical libraries.
fn threads_from_environment() -> Option<usize> {
    ["HALFSTEP_NUM_THREADS", "OMP_NUM_THREADS"].into_iter().find_map(|name| {
        std::env::var(name).ok()?.split(',').next()?.trim().parse().ok().filter(|&count| count > 0)
    })
}
