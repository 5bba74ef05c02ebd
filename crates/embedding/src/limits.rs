//! Thresholds that several parts of the crate share.

/// Bytes of rows below which a call is over before another thread has woken.
pub(crate) const PARALLEL_BYTES: usize = 1 << 20;

/// The largest gradient allowed. Larger ones overflow the optimizer's sums of squares, and a row would then stop
/// learning without a sign.
pub(crate) const LARGEST_GRADIENT: f32 = 1e15;
