//! Matrix products. The kernels are all of the form C ← C − A·B.

#[cfg(target_arch = "aarch64")]
mod arm;
mod complex;
mod general;
mod pack;
mod packed;
mod portable;
mod serial;
mod thin;
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use general::subtract_product;
pub use packed::PackedProduct;
pub use serial::{Packing, ProductKernel};
