//! Turns an operand into strips. For the 16-bit formats that scales, narrows and packs in one sweep.
//!
//! The loops are plain Rust compiled once for each instruction set, so all sets give the same bits.

use bytemuck::{Pod, cast_slice_mut};

use super::tile::{Family, Multiply};
use crate::precision::{to_bf16, to_f16, to_i16};
use crate::vector::prefetch;
use crate::{Cpu, MatMut, MatRef, Order, Scalar, copy};

/// Lanes handled together: a multiple of every strip's width, and few enough to stay in cache between the pass
/// that measures them and the pass that narrows them.
pub(super) const BAND: usize = 192;

/// How many steps before its turn a line of the source is fetched.
const AHEAD: usize = 2;

/// Two vectors with 2-norms below this have an inner product, and partial sums, that fit an `i32`.
const I16_NORM: f64 = 46_340.0;
/// Lanes with nothing larger are packed as zeros, since their scale would overflow.
const NEGLIGIBLE: f32 = 1e-30;

/// Packs `source`, which has one row for each step of the depth and one column for each lane, into strips of
/// `width` lanes.
pub(super) fn pack<T: Scalar>(
    cpu: Cpu,
    family: Family,
    width: usize,
    source: MatRef<'_, T>,
    strips: &mut [u8],
) {
    let strip_bytes = family.strip_bytes(width, source.rows());
    assert_eq!(strips.len(), source.columns().div_ceil(width) * strip_bytes);
    for (band, strips) in strips.chunks_mut(BAND / width * strip_bytes).enumerate() {
        let source = source.part(.., band * BAND..source.columns().min((band + 1) * BAND));
        let band = Band { cpu, source, strips, strip_bytes };
        // A width known to the compiler turns each copy into a few moves.
        match width {
            4 => band.pack::<4>(family.multiply),
            6 => band.pack::<6>(family.multiply),
            8 => band.pack::<8>(family.multiply),
            16 => band.pack::<16>(family.multiply),
            32 => band.pack::<32>(family.multiply),
            64 => band.pack::<64>(family.multiply),
            _ => unreachable!("no family has strips of {width} lanes"),
        }
    }
}

struct Band<'a, T> {
    cpu: Cpu,
    source: MatRef<'a, T>,
    strips: &'a mut [u8],
    strip_bytes: usize,
}

impl<T: Scalar> Band<'_, T> {
    fn pack<const WIDTH: usize>(self, multiply: Multiply) {
        let pair =
            |narrow: fn(f32) -> u16, [a, b]: [f32; 2]| bytemuck::cast::<_, u32>([narrow(a), narrow(b)]);
        match multiply {
            Multiply::F64 | Multiply::F32 => self.plain::<WIDTH>(),
            // These conditions keep code out of the builds that can never reach it.
            _ if size_of::<T>() != size_of::<f32>() => unreachable!("16-bit products are stored in f32"),
            Multiply::WidenedF16 | Multiply::LongF16 => {
                self.narrow::<WIDTH, 1, _>(float_scale, |[a]| to_f16(a))
            }
            Multiply::WidenedBf16 => self.narrow::<WIDTH, 1, _>(float_scale, |[a]| to_bf16(a)),
            Multiply::DotBf16 => self.narrow::<WIDTH, 2, _>(float_scale, |values| pair(to_bf16, values)),
            Multiply::PairedI16 | Multiply::DotI16 => {
                self.narrow::<WIDTH, 2, _>(integer_scale, |values| pair(to_i16, values))
            }
            _ if !cfg!(target_arch = "aarch64") => unreachable!("only NEON has the others"),
            Multiply::LongI16 => self.narrow::<WIDTH, 1, _>(integer_scale, |[a]| to_i16(a)),
            Multiply::MatrixBf16 => self.narrow::<WIDTH, 4, _>(float_scale, |values| values.map(to_bf16)),
        }
    }

    fn plain<const WIDTH: usize>(self) {
        let Self { cpu, source, strips, strip_bytes } = self;
        // Whole strips of a row-major source are filled side by side, so that it is read in long runs.
        let side_by_side = if source.order() == Order::RowMajor { source.columns() / WIDTH } else { 0 };
        cpu.vectorized(
            #[inline(always)]
            || {
                for step in (0..source.rows()).take_while(|_| side_by_side > 0) {
                    if step + AHEAD < source.rows() {
                        prefetch(source.line(step + AHEAD));
                    }
                    spread::<WIDTH, T>(source.line(step), strips, strip_bytes, step * WIDTH * size_of::<T>());
                }
            },
        );
        for (index, strip) in strips.chunks_mut(strip_bytes).enumerate().skip(side_by_side) {
            let source = source.part(.., index * WIDTH..source.columns().min((index + 1) * WIDTH));
            let words = &mut cast_slice_mut::<_, T>(strip)[..source.rows() * WIDTH];
            if source.columns() == WIDTH && WIDTH < 8 {
                let lanes: [&[T]; WIDTH] = std::array::from_fn(|lane| source.line(lane));
                for (step, words) in words.as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
                    *words = std::array::from_fn(|lane| lanes[lane][step]);
                }
            } else {
                if source.columns() < WIDTH {
                    words.fill(T::ZERO);
                }
                let strip = MatMut::new(words, source.rows(), WIDTH, Order::RowMajor);
                copy(cpu, source, strip.part(.., ..source.columns()));
            }
        }
    }

    /// `word` narrows the next `GROUP` scaled values of a lane.
    fn narrow<const WIDTH: usize, const GROUP: usize, Word: Pod>(
        self,
        scale: impl Fn(f32, f64, usize) -> f32,
        word: impl Fn([f32; GROUP]) -> Word,
    ) {
        let (source, depth, lanes) = (self.source, self.source.rows(), self.source.columns());
        assert!(source.order() == Order::RowMajor, "narrowing needs contiguous lanes");
        let single = |value: T| value.to_f64() as f32;
        self.cpu.vectorized(
            #[inline(always)]
            move || {
                let (mut sizes, mut squares) = ([0; BAND], [0.0; BAND]);
                for step in 0..depth {
                    for ((size, square), &value) in sizes.iter_mut().zip(&mut squares).zip(source.line(step))
                    {
                        *size = single(value).size().max(*size);
                        *square += value.to_f64() * value.to_f64();
                    }
                }

                // A lane that is not finite gets a NaN scale, which spoils its products instead of hiding it.
                let (mut factors, mut scales) = ([0.0; BAND], [0.0; BAND]);
                for lane in 0..lanes {
                    let largest = f32::from_size(sizes[lane]);
                    if !largest.is_finite() {
                        scales[lane] = f32::NAN;
                    } else if largest > NEGLIGIBLE {
                        factors[lane] = scale(largest, squares[lane], depth);
                        scales[lane] = 1.0 / factors[lane];
                    }
                }

                let zeros = [T::ZERO; BAND];
                let mut words = [Word::zeroed(); BAND];
                assert!(lanes <= BAND);
                for step in 0..depth.div_ceil(GROUP) {
                    let mut lines = [&zeros[..lanes]; GROUP];
                    for (line, row) in lines.iter_mut().zip(step * GROUP..depth) {
                        *line = &source.line(row)[..lanes];
                    }
                    for lane in 0..lanes {
                        let mut values = [factors[lane]; GROUP];
                        for (value, line) in values.iter_mut().zip(lines) {
                            *value *= single(line[lane]);
                        }
                        words[lane] = word(values);
                    }
                    spread::<WIDTH, _>(
                        &words,
                        self.strips,
                        self.strip_bytes,
                        step * WIDTH * size_of::<Word>(),
                    );
                }
                spread::<WIDTH, f32>(
                    &scales,
                    self.strips,
                    self.strip_bytes,
                    depth.div_ceil(GROUP) * WIDTH * size_of::<Word>(),
                );
            },
        );
    }
}

/// Writes the words of each whole strip's lanes at `offset` in that strip.
#[inline(always)]
fn spread<const WIDTH: usize, Word: Pod>(
    words: &[Word],
    strips: &mut [u8],
    strip_bytes: usize,
    offset: usize,
) {
    let mut start = offset;
    for words in words.as_chunks::<WIDTH>().0 {
        let Some(target) = strips.get_mut(start..start + WIDTH * size_of::<Word>()) else { break };
        target.copy_from_slice(bytemuck::cast_slice(words));
        start += strip_bytes;
    }
}

/// The power of two that takes `largest` into [2¹⁴, 2¹⁵), as far from fp16's subnormals as is safe.
fn float_scale(largest: f32, _squares: f64, _depth: usize) -> f32 {
    f32::from_bits((2 * 127 + 14 - (largest.to_bits() >> 23)) << 23)
}

/// The largest factor that keeps every entry in an `i16`, and the 2-norm after rounding below [`I16_NORM`].
fn integer_scale(largest: f32, squares: f64, depth: usize) -> f32 {
    // Rounding moves each entry by at most a half. The further 1 covers the `f32` arithmetic.
    let norm = I16_NORM - 0.5 * (depth as f64).sqrt() - 1.0;
    (norm / squares.sqrt()).min(f64::from(i16::MAX) / f64::from(largest)) as f32
}
