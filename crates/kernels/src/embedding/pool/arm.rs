//! Generates the pooled look-up for NEON and SVE, with a bag's sums in registers as on x86.

use std::mem::offset_of;
use std::ops::Range;

use super::descriptor::{Arguments, Pool};
use crate::embedding::arm::{Columns, END, ENTRY, ROW, VALUES};
use crate::embedding::bags::RawBags;
use crate::jit::arm::ops::{self, scalar};
use crate::jit::arm::{Assembler, Condition, SCRATCH, V, X};

/// Points at the start of the current bag, which its end follows.
const BOUND: X = X(2);
const LAST_BOUND: X = X(3);
const OUT: X = X(11);

const LOADED: V = V(0);
const SPARE: V = V(1);
const FACTOR: V = V(2);
const FIRST_SUM: usize = 3;

pub(super) fn generate(pool: Pool) -> Option<Vec<u8>> {
    let mut asm = Assembler::new(pool.isa)?;
    let lanes = asm.lanes();
    let vectors = pool.columns.div_ceil(lanes);
    let width = vectors.div_ceil(vectors.div_ceil(32 - FIRST_SUM)) * lanes;
    asm.prepare_tail(pool.columns);
    asm.argument(OUT, offset_of!(Arguments, out));
    asm.load_entries(pool.layout, offset_of!(Arguments, table));
    asm.argument(BOUND, offset_of!(RawBags, first_bound));
    asm.argument(LAST_BOUND, offset_of!(RawBags, last_bound));
    asm.compare(BOUND, LAST_BOUND);
    let if_no_bags = asm.jump_forward(Condition::AtLeast);

    let next_bag = asm.here();
    asm.load_integer(END, 4, BOUND, 4);
    for first in (0..pool.columns).step_by(width) {
        pass(&mut asm, pool, first..pool.columns.min(first + width));
    }
    asm.argument(SCRATCH, offset_of!(Arguments, out_stride_bytes));
    asm.add(OUT, OUT, SCRATCH, 0);
    asm.advance(BOUND, 4);
    asm.compare(BOUND, LAST_BOUND);
    asm.jump_back(Condition::Below, next_bag);
    asm.land(if_no_bags);
    Some(asm.finish())
}

fn pass(asm: &mut Assembler, Pool { layout, columns: all, weighted, mean, .. }: Pool, columns: Range<usize>) {
    let lanes = asm.lanes();
    let sums = (FIRST_SUM..).map(V).zip(
        columns.clone().step_by(lanes).map(|first| Columns { first, count: lanes.min(columns.end - first) }),
    );
    sums.clone().for_each(|(sum, _)| asm.zero(sum));
    asm.load_integer(ENTRY, 4, BOUND, 0);
    asm.compare(ENTRY, END);
    let if_empty = asm.jump_forward(Condition::AtLeast);
    let top = asm.here();
    if columns.start == 0 && layout.distance > 0 {
        asm.locate(layout.distance);
        asm.prefetch_row(layout, VALUES, all * layout.format.bytes(), layout.straddles);
    }
    asm.locate(0);
    if weighted {
        asm.argument(SCRATCH, offset_of!(Arguments, weights));
        asm.add(SCRATCH, SCRATCH, ENTRY, 2);
        asm.broadcast(FACTOR, SCRATCH);
    }
    for (sum, columns) in sums.clone() {
        asm.load_values(layout.format, LOADED, columns, SPARE);
        if weighted {
            asm.binary(ops::FMA_F32, sum, LOADED, FACTOR)
        } else {
            asm.binary(ops::ADD_F32, sum, sum, LOADED)
        }
    }
    asm.next_entry(top);
    asm.land(if_empty);

    if mean {
        asm.constant(SPARE, 1f32.to_bits());
        asm.load_integer(ENTRY, 4, BOUND, 0);
        asm.subtract(ROW, END, ENTRY);
        asm.convert(FACTOR, ROW);
        asm.binary(scalar::MAX, FACTOR, FACTOR, SPARE);
        asm.binary(scalar::DIVIDE, FACTOR, SPARE, FACTOR);
        asm.unary(ops::BROADCAST_LOWEST, FACTOR, FACTOR);
        sums.clone().for_each(|(sum, _)| asm.binary(ops::MULTIPLY_F32, sum, sum, FACTOR));
    }
    sums.for_each(|(sum, Columns { first, count })| asm.store_some(sum, (count, 4), (OUT, 4 * first)));
}
