//! Shares a product among threads, in blocks of rows.

use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{Machine, MatRef, Packing, ProductKernel, Real};

use super::formula::REGISTER_BYTES;

/// Multiply-adds that pay for a second thread. An entry of A that is only read costs as much as this many.
const PARALLEL_WORK: (usize, usize) = (1 << 20, 16);
/// A multiple of every tile's height.
const TILE_ROWS: usize = 12;

/// What one thread needs for itself.
#[derive(Default)]
pub(crate) struct Scratch {
    packing: Packing,
    registers: Buffer<u8>,
}

impl Scratch {
    pub(crate) fn for_team(machine: &Machine) -> Vec<Self> {
        let mut all: Vec<Self> = (0..machine.team.size()).map(|_| Self::default()).collect();
        for own in &mut all {
            own.registers();
        }
        all
    }

    pub(super) fn registers(&mut self) -> &mut [u8] {
        self.at_least(REGISTER_BYTES)
    }

    pub(super) fn at_least(&mut self, bytes: usize) -> &mut [u8] {
        self.registers.at_least(bytes)
    }
}

/// Sets `c` to A·B. `finish` gets each block while it is still in the cache, after the number of its first value.
pub(crate) fn multiply<T: Real>(
    machine: &Machine,
    scratch: &mut [Scratch],
    (kernel, most_rows): (ProductKernel, usize),
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    c: &mut [T],
    finish: impl Fn(usize, &mut [T], &mut Scratch) + Sync,
) {
    let work = (a.rows() * a.columns()).saturating_mul(b.columns().max(PARALLEL_WORK.1));
    let threads = (2 * work.min(usize::MAX / 2) / PARALLEL_WORK.0).clamp(1, scratch.len());
    let blocks = a.rows().div_ceil(most_rows).next_multiple_of(threads);
    let rows = a.rows().div_ceil(blocks).next_multiple_of(TILE_ROWS);
    if let ProductKernel::Tiles { depth } = kernel {
        // For all, so that a thread which first joins in a later run allocates nothing then.
        scratch[..threads]
            .iter_mut()
            .for_each(|own| own.packing.reserve::<T>(machine.cpu, rows, depth.min(a.columns()), b.columns()));
    }
    let blocks = (0..).step_by(rows).zip(c.chunks_mut(rows * b.columns()));
    machine.team.for_each_with(&mut scratch[..threads], blocks, |scratch, (top, c)| {
        kernel.multiply(
            machine.cpu,
            a.part(top..top + c.len() / b.columns(), ..),
            b,
            c,
            &mut scratch.packing,
        );
        finish(top * b.columns(), c, scratch);
    });
}
