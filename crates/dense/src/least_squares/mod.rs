//! Least squares: the x that minimises ‖b − A·x‖² + λ·‖x‖², and the shortest such x if there are many.
//!
//! Everything works on a *tall* matrix T, which is A, or Aᴴ if A is wide. The ridge λ counts as further rows √λ·I, and
//! the diagonal S brings each column to a norm near one. Both shapes then lead to the same *Gram matrix*:
//!
//! ```text
//! G = S·(Tᴴ·T + λ·I)·S        tall A:  G·y = S·Aᴴ·b,  x = S·y        wide A:  G·y = S·b,  x = Aᴴ·S·y
//! ```
//!
//! Factors of G only precondition: every residual comes from A itself. They are tried in this order.
//!
//! | Factors | Files | Good for a condition number up to about |
//! |---|---|---|
//! | Cholesky's, of G from narrow products | `gram`, `cholesky` | 10⁴ |
//! | Cholesky's, of G from `f64` products | the same | 10⁷ |
//! | The triangle R of Householder's QR, with Rᴴ·R = G | `householder`, `triangle` | The limit of full rank |
//! | The singular values and vectors of R | `svd`, `rank` | Any |

mod attempts;
mod cholesky;
mod column;
mod descent;
mod gram;
mod householder;
mod inverse;
mod measures;
mod rank;
mod scan;
mod sides;
mod svd;
mod sweep;
mod tall;
mod triangle;

pub(crate) use attempts::{Fit, Problem};
pub(crate) use tall::Rows;
