//! Shares a product among threads, in blocks of rows.

use halfstep_kernels::memory::{Buffer, MemoryError};
use halfstep_kernels::{Machine, MatRef, Packing, ProductKernel, ProductSplit, Real};

use super::formula::REGISTER_BYTES;

/// What one thread needs for itself.
#[derive(Default)]
pub(crate) struct Scratch {
    packing: Packing,
    registers: Buffer<u8>,
}

impl Scratch {
    pub(crate) fn for_team(machine: &Machine) -> Result<Vec<Self>, MemoryError> {
        let new = |_| Ok(Self { packing: Packing::default(), registers: Buffer::zeros(REGISTER_BYTES, 1)? });
        (0..machine.team.size()).map(new).collect()
    }

    pub(super) fn registers(&mut self) -> &mut [u8] {
        self.bytes(REGISTER_BYTES)
    }

    /// Makes room for [`bytes`](Self::bytes) of this length.
    pub(super) fn reserve(&mut self, len: usize) -> Result<(), MemoryError> {
        self.registers.reserve(len)
    }

    pub(super) fn bytes(&mut self, len: usize) -> &mut [u8] {
        &mut self.registers[..len]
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
    // Packing B would cost a single row several times its arithmetic.
    if a.rows() == 1 && b.columns() > 1 && a.transposed().without_gaps().is_some() {
        ProductKernel::Column.multiply(
            machine.cpu,
            b.transposed(),
            a.transposed(),
            c,
            &mut scratch[0].packing,
        );
        return finish(0, c, &mut scratch[0]);
    }
    let split = ProductSplit::new(a, b, scratch.len());
    let threads = split.threads;
    let rows = split.lines_in_a_task(a.rows(), most_rows, machine.cpu.tile_rows());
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
