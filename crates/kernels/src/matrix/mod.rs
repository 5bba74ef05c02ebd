//! Matrices: borrowed views, the matrix that users hold, and copies between them.

mod copy;
mod owned;
mod part;
mod shared;
mod view;

pub use copy::copy;
pub use owned::{Matrix, ShapeError};
pub use part::Part;
pub use shared::{Loan, SharedMatrix};
pub use view::{MatMut, MatRef, Order};
