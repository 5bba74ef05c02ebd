//! The scale that brings each lane of an operand into the range of a 16-bit format.

use super::tile::BAND;
use crate::cpu::Multiply;
use crate::{Cpu, MatRef, Order, Precision, Scalar};

/// Two vectors with 2-norms below this have an inner product, and partial sums, that fit an `i32`.
const I16_NORM: f64 = 46_340.0;
/// Winograd's inner product adds an entry of A to one of B, and two entries up to this have a sum that fits an `i16`.
const I16_ENTRY: f64 = 16_383.0;
/// Lanes with nothing larger are packed as zeros, since their scale would overflow.
const NEGLIGIBLE: f32 = 1e-30;

/// The scaling of each lane of a band.
pub(super) struct Scales {
    /// What the entries are multiplied by before they are narrowed.
    pub(super) factors: [f32; BAND],
    /// What the kernel multiplies the sums by.
    pub(super) reciprocals: [f32; BAND],
}

impl Scales {
    /// `source` has one row for each value along the depth.
    pub(super) fn new(cpu: Cpu, multiply: Multiply, source: MatRef<'_, f32>) -> Self {
        assert!(source.order() == Order::RowMajor, "narrowing needs contiguous lanes");
        let (sizes, squares) = measure_lanes(cpu, source);
        let mut scales = Self { factors: [0.0; BAND], reciprocals: [0.0; BAND] };
        for lane in 0..source.columns() {
            let largest = f32::from_size(sizes[lane]);
            if !largest.is_finite() {
                // A NaN spoils the lane's products, instead of hiding the entry.
                scales.reciprocals[lane] = f32::NAN;
            } else if largest > NEGLIGIBLE {
                scales.factors[lane] = match multiply {
                    Multiply::SummedF16 => scale_for_f16_sums(squares[lane]),
                    _ if multiply.precision() == Precision::I16 => {
                        integer_scale(largest, squares[lane], source.rows())
                    }
                    _ => float_scale(largest),
                };
                scales.reciprocals[lane] = 1.0 / scales.factors[lane];
            }
        }
        scales
    }
}

/// The size of the largest entry of each lane, and the sum of its squares.
fn measure_lanes(cpu: Cpu, source: MatRef<'_, f32>) -> ([i32; BAND], [f64; BAND]) {
    /// Rows that are read side by side, which saves loads and stores of the results.
    const ROWS: usize = 4;
    let lanes = source.columns();
    cpu.vectorized(
        #[inline(always)]
        move || {
            let zeros = [0.0; BAND];
            let mut sizes = [0; BAND];
            let mut squares = [0.0; BAND];
            assert!(lanes <= BAND);
            for top in (0..source.rows()).step_by(ROWS) {
                source.prefetch_short_lines(top + 2 * ROWS..top + 3 * ROWS);
                let mut lines = [&zeros[..lanes]; ROWS];
                for (line, row) in lines.iter_mut().zip(top..source.rows()) {
                    *line = &source.line(row)[..lanes];
                }
                for lane in 0..lanes {
                    for line in lines {
                        sizes[lane] = line[lane].size().max(sizes[lane]);
                        squares[lane] += f64::from(line[lane]) * f64::from(line[lane]);
                    }
                }
            }
            (sizes, squares)
        },
    )
}

/// The power of two that takes `largest` into [2¹⁴, 2¹⁵), as far from fp16's subnormals as is safe.
fn float_scale(largest: f32) -> f32 {
    f32::from_bits((2 * 127 + 14 - (largest.to_bits() >> 23)) << 23)
}

/// The power of two that takes the 2-norm into [2⁶, 2⁷). Exact sums then stay below a quarter of fp16's largest value.
fn scale_for_f16_sums(squares: f64) -> f32 {
    libm::ldexpf(1.0, 6 - libm::ilogb(squares.sqrt()))
}

/// The largest factor that keeps every entry within [`I16_ENTRY`], and the 2-norm after rounding below [`I16_NORM`].
fn integer_scale(largest: f32, squares: f64, depth: usize) -> f32 {
    // Rounding moves each entry by at most a half. The further 1 covers the `f32` arithmetic.
    let norm = I16_NORM - 0.5 * (depth as f64).sqrt() - 1.0;
    (norm / squares.sqrt()).min(I16_ENTRY / f64::from(largest)) as f32
}
