//! Matrix products. The kernels are all of the form C ← C − A·B.

#[cfg(target_arch = "x86_64")]
mod amx;
#[cfg(target_arch = "aarch64")]
mod arm;
mod compensated;
mod complex;
mod complex_thin;
mod general;
mod in_place;
mod kernel;
mod pack;
mod packed;
mod parallel;
mod portable;
mod scales;
mod serial;
mod thin;
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use compensated::{SplitSums, add_compensated_product};
pub use general::subtract_product;
pub use packed::PackedProduct;
pub use parallel::ProductSplit;
pub use serial::{Packing, ProductKernel};
