//! What a run found.

use halfstep_kernels::Precision;

/// The phases of a run, in the order of [`Outcome::phases`].
pub const PHASES: [&str; 6] = ["scaling", "panels", "rows", "updates", "waiting", "refinement"];

/// What a run found, as plain numbers that a tensor can hold.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Outcome {
    /// The place in [`Precision::ALL`] of the precision of the updates.
    pub(crate) precision_index: f64,
    /// GMRES steps.
    pub iterations: f64,
    /// ‖Ax − b‖∞ / ((‖A‖∞‖x‖∞ + ‖b‖∞)·n·2⁻⁵³), from a fresh residual. Infinite after a zero pivot.
    pub scaled_residual: f64,
    /// The time of the slowest rank.
    pub seconds: f64,
    /// For each phase, the least, the mean and the most seconds across the ranks.
    pub phases: [[f64; 3]; 6],
}

impl Outcome {
    /// How many numbers it has.
    pub const LEN: usize = size_of::<Self>() / size_of::<f64>();

    /// The precision of the updates.
    pub fn precision(&self) -> Precision {
        Precision::ALL[self.precision_index as usize]
    }
}
