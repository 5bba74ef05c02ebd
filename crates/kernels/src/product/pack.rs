//! Turns an operand into strips. For the 16-bit formats that scales, narrows and packs in one sweep.
//!
//! The loops are plain Rust compiled once for each instruction set, so all sets give the same bits.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::scales::Scales;
use super::tile::{BAND, Family, Operand};
use crate::cpu::Multiply;
use crate::number::precision::{to_bf16, to_f16, to_i16};
use crate::vector::prefetch;
use crate::{Cpu, MatMut, MatRef, Order, Precision, Scalar, copy};

/// How many steps before its turn a line of the source is fetched.
const AHEAD: usize = 2;

/// Packs the real `source`, which has one row for each step of the depth and one column for each lane, into the
/// strips of `operand`.
pub(super) fn pack<T: Scalar>(
    cpu: Cpu,
    family: Family,
    operand: Operand,
    source: MatRef<'_, T>,
    strips: &mut [u8],
) {
    if T::PRECISION == Precision::F64 {
        pack_f64(cpu, family, operand, source.with_type(), strips);
    } else {
        pack_f32(cpu, family, operand, source.with_type(), strips);
    }
}

#[inline(never)]
fn pack_f64(cpu: Cpu, family: Family, operand: Operand, source: MatRef<'_, f64>, strips: &mut [u8]) {
    pack_bands(cpu, family, operand, source, strips);
}

#[inline(never)]
fn pack_f32(cpu: Cpu, family: Family, operand: Operand, source: MatRef<'_, f32>, strips: &mut [u8]) {
    pack_bands(cpu, family, operand, source, strips);
}

fn pack_bands<T: Scalar>(
    cpu: Cpu,
    family: Family,
    operand: Operand,
    source: MatRef<'_, T>,
    strips: &mut [u8],
) {
    let width = family.lanes(operand);
    let strip_bytes = family.strip_bytes(width, source.rows());
    assert_eq!(strips.len(), source.columns().div_ceil(width) * strip_bytes);
    for (band, strips) in strips.chunks_mut(BAND / width * strip_bytes).enumerate() {
        let source = source.part(.., band * BAND..source.columns().min((band + 1) * BAND));
        #[cfg(target_arch = "x86_64")]
        if family.isa == crate::Isa::Amx {
            super::amx::pack_band(cpu, family, operand, source.with_type(), strips);
            continue;
        }
        let band = Band { cpu, multiply: family.multiply, source, strips, strip_bytes };
        // A width known to the compiler turns each copy into a few moves.
        match width {
            4 => band.pack::<4>(),
            6 => band.pack::<6>(),
            8 => band.pack::<8>(),
            #[cfg(target_arch = "aarch64")]
            12 => band.pack::<12>(),
            16 => band.pack::<16>(),
            32 => band.pack::<32>(),
            64 => band.pack::<64>(),
            _ => unreachable!("no family has strips of {width} lanes"),
        }
    }
}

struct Band<'a, T> {
    cpu: Cpu,
    multiply: Multiply,
    source: MatRef<'a, T>,
    strips: &'a mut [u8],
    strip_bytes: usize,
}

impl<T: Scalar> Band<'_, T> {
    fn pack<const WIDTH: usize>(self) {
        let pair =
            |narrow: fn(f32) -> u16, [a, b]: [f32; 2]| u32::from(narrow(a)) | u32::from(narrow(b)) << 16;
        match self.multiply {
            Multiply::F64 | Multiply::F32 => self.plain::<WIDTH>(),
            // These conditions keep code out of the builds that can never reach it.
            _ if size_of::<T>() != size_of::<f32>() => unreachable!("16-bit products are stored in f32"),
            Multiply::WidenedF16 | Multiply::LongF16 | Multiply::SummedF16 => {
                self.narrow::<WIDTH, 1, false, _>(|[a]| to_f16(a))
            }
            Multiply::WidenedBf16 => self.narrow::<WIDTH, 1, false, _>(|[a]| to_bf16(a)),
            Multiply::DotBf16 => self.narrow::<WIDTH, 2, false, _>(|values| pair(to_bf16, values)),
            Multiply::PairedI16 | Multiply::DotI16 => {
                self.narrow::<WIDTH, 2, true, _>(|values| pair(to_i16, values))
            }
            Multiply::AmxBf16 | Multiply::AmxI16 => unreachable!("AMX has its own packing"),
            _ if !cfg!(target_arch = "aarch64") => unreachable!("only Arm has the others"),
            Multiply::WideDotI16 => self.narrow::<WIDTH, 4, false, _>(|values| values.map(to_i16)),
            Multiply::LongI16 => self.narrow::<WIDTH, 1, false, _>(|[a]| to_i16(a)),
            Multiply::MatrixBf16 => self.narrow::<WIDTH, 4, false, _>(|values| values.map(to_bf16)),
        }
    }

    fn plain<const WIDTH: usize>(self) {
        let Self { cpu, source, strips, strip_bytes, .. } = self;
        // Whole strips of a row-major source are filled side by side, so that it is read in long runs.
        let side_by_side = if source.order() == Order::RowMajor { source.columns() / WIDTH } else { 0 };
        cpu.vectorized(
            #[inline(always)]
            || {
                if side_by_side == 0 {
                    return;
                }
                for step in 0..source.rows() {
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

    /// `word` narrows the next `GROUP` scaled values of a lane. With `CORRECTS`, words are pairs of `i16`, and each lane
    /// gets its correction for Winograd's inner product.
    fn narrow<const WIDTH: usize, const GROUP: usize, const CORRECTS: bool, Word: Pod>(
        self,
        word: impl Fn([f32; GROUP]) -> Word,
    ) {
        let Self { cpu, multiply, source, strips, strip_bytes } = self;
        let source: MatRef<'_, f32> = source.with_type();
        let depth = source.rows();
        let lanes = source.columns();
        let steps = depth.div_ceil(GROUP);
        let step_bytes = WIDTH * size_of::<Word>();
        let Scales { factors, reciprocals } = Scales::new(cpu, multiply, source);
        cpu.vectorized(
            #[inline(always)]
            move || {
                let zeros = [0.0; BAND];
                let mut pair_of_steps = [[Word::zeroed(); BAND]; 2];
                let mut corrections = [0i32; BAND];
                assert!(lanes <= BAND);
                for step in 0..steps {
                    let mut lines = [&zeros[..lanes]; GROUP];
                    for (line, row) in lines.iter_mut().zip(step * GROUP..depth) {
                        *line = &source.line(row)[..lanes];
                    }
                    let words = &mut pair_of_steps[step % 2];
                    for lane in 0..lanes {
                        let mut values = [factors[lane]; GROUP];
                        for (value, line) in values.iter_mut().zip(lines) {
                            *value *= line[lane];
                        }
                        words[lane] = word(values);
                    }
                    spread::<WIDTH, _>(words, strips, strip_bytes, step * step_bytes);
                    if CORRECTS && step % 2 == 1 {
                        add_corrections(
                            cast_slice(&pair_of_steps[0]),
                            cast_slice(&pair_of_steps[1]),
                            &mut corrections,
                        );
                    }
                }
                let end_of_steps = steps * step_bytes;
                spread::<WIDTH, f32>(&reciprocals, strips, strip_bytes, end_of_steps);
                if CORRECTS {
                    spread::<WIDTH, i32>(
                        &corrections,
                        strips,
                        strip_bytes,
                        end_of_steps + WIDTH * size_of::<f32>(),
                    );
                }
            },
        );
    }
}

/// Adds the inner product of each lane's words in two steps to its correction.
#[inline(always)]
fn add_corrections(first: &[i32], second: &[i32], corrections: &mut [i32; BAND]) {
    for ((correction, &first), &second) in corrections.iter_mut().zip(first).zip(second) {
        let low_halves = i32::from(first as i16) * i32::from(second as i16);
        let high_halves = (first >> 16) * (second >> 16);
        *correction = correction.wrapping_add(low_halves).wrapping_add(high_halves);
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
