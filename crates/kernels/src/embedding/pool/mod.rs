//! Pooled look-up: the sum of each bag's rows, in batch order and in `f32`.

#[cfg(target_arch = "aarch64")]
mod arm;
mod descriptor;
mod pooler;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use pooler::Pooler;
