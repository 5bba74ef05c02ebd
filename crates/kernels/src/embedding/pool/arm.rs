//! Generates the pooled look-up for NEON, with a bag's sums in registers as on x86.

use std::mem::offset_of;
use std::ops::Range;

use super::{Arguments, Pool};
use crate::embedding::arm::{END, ENTRY, LANES, OpenLoop, ROW, VALUES};
use crate::jit::arm::ops::{self, scalar};
use crate::jit::arm::{Assembler, V, X};

const OUT: X = X(11);

const LOADED: V = V(0);
const SPARE: V = V(1);
const FACTOR: V = V(2);
const FIRST_SUM: usize = 3;

pub(super) fn generate(pool: Pool) -> Option<Vec<u8>> {
    let (mut asm, vectors) = (Assembler::new(pool.isa)?, pool.columns.div_ceil(LANES));
    let width = vectors.div_ceil(vectors.div_ceil(32 - FIRST_SUM)) * LANES;
    asm.argument(OUT, offset_of!(Arguments, out));
    let bags = asm.begin_bags(pool.layout, offset_of!(Arguments, table));
    (0..pool.columns)
        .step_by(width)
        .for_each(|first| pass(&mut asm, pool, first..pool.columns.min(first + width)));
    asm.end_bags(bags, OUT, offset_of!(Arguments, out_stride_bytes));
    Some(asm.finish())
}

fn pass(asm: &mut Assembler, Pool { layout, columns: all, weighted, mean, .. }: Pool, columns: Range<usize>) {
    let sums = (FIRST_SUM..)
        .map(V)
        .zip(columns.clone().step_by(LANES).map(|first| (first, LANES.min(columns.end - first))));
    sums.clone().for_each(|(sum, _)| asm.zero(sum));
    let entries = OpenLoop(asm.begin_entries(), asm.here());
    if columns.start == 0 && layout.distance > 0 {
        asm.locate(layout.distance);
        asm.prefetch_row(layout, VALUES, all * layout.format.bytes(), layout.straddles);
    }
    asm.locate(0);
    if weighted {
        asm.broadcast_of_entry(FACTOR, offset_of!(Arguments, weights));
    }
    for (sum, columns) in sums.clone() {
        asm.load_values(layout.format, LOADED, columns, SPARE);
        if weighted {
            asm.binary(ops::FMA_F32, sum, LOADED, FACTOR)
        } else {
            asm.binary(ops::ADD_F32, sum, sum, LOADED)
        }
    }
    asm.end_entries(entries);

    if mean {
        asm.constant(SPARE, 1f32.to_bits());
        asm.rewind();
        asm.subtract(ROW, END, ENTRY);
        asm.convert(FACTOR, ROW);
        asm.binary(scalar::MAX, FACTOR, FACTOR, SPARE);
        asm.binary(scalar::DIVIDE, FACTOR, SPARE, FACTOR);
        sums.clone().for_each(|(sum, _)| asm.by_lane(ops::MULTIPLY_F32_BY_LANE, sum, sum, (FACTOR, 0)));
    }
    sums.for_each(|(sum, (first, count))| asm.store_some(sum, (count, 4), (OUT, 4 * first)));
}
