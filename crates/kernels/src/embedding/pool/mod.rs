//! Pooled look-up: the sum of each bag's rows, in batch order and in `f32`.

#[cfg(target_arch = "aarch64")]
mod arm;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::fmt;

use super::bags::RawBags;
use super::layout::Layout;
use super::{BagSlice, Rows};
use crate::jit::{Cache, Code, Descriptor};
use crate::{Cpu, Isa, MatMut, Order};

/// Columns that one kernel sums. Longer rows take several calls, which keeps the code small.
const PANEL: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Pool {
    isa: Isa,
    layout: Layout,
    columns: usize,
    weighted: bool,
    mean: bool,
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (weighted, pooling) =
            (if self.weighted { "weighted-" } else { "" }, if self.mean { "mean" } else { "sum" });
        write!(f, "pool-{}-{}-{weighted}{pooling}-{}", self.isa, self.layout, self.columns)
    }
}

impl Descriptor for Pool {
    fn generate(&self) -> Option<Vec<u8>> {
        #[cfg(target_arch = "x86_64")]
        return x86::generate(*self);
        #[cfg(target_arch = "aarch64")]
        return arm::generate(*self);
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        return None;
    }
}

#[repr(C)]
struct Arguments {
    bags: RawBags,
    /// The first column of the panel, in the table's first row and in the first bag's output.
    table: *const u8,
    out: *mut f32,
    out_stride_bytes: usize,
    weights: *const f32,
}

/// Looks up bags in one table.
pub struct Pooler<'a> {
    cpu: Cpu,
    table: Rows<'a>,
    weights: Option<&'a [f32]>,
    mean: bool,
    /// For the last panel and for those before it, or `None` for the portable twin.
    kernels: Option<(Code, Code)>,
}

impl<'a> Pooler<'a> {
    /// `weights` has a factor for each entry. With `mean`, a sum is multiplied by the reciprocal of its bag's
    /// length. `prefetch` is in entries, and follows the row's size by default.
    pub fn new(
        cpu: Cpu,
        table: Rows<'a>,
        weights: Option<&'a [f32]>,
        mean: bool,
        prefetch: Option<u8>,
    ) -> Self {
        static CACHE: Cache<Pool> = Cache::new();
        let (isa, layout, weighted) = (cpu.isa(), Layout::of(cpu, table, prefetch), weights.is_some());
        let kernel = |columns| CACHE.get(Pool { isa, layout, columns, weighted, mean });
        let last = kernel((table.dim() - 1) % PANEL + 1);
        Self {
            cpu,
            table,
            weights,
            mean,
            kernels: last.zip(if table.dim() > PANEL { kernel(PANEL) } else { last }),
        }
    }

    /// Writes one row of the row-major `out` for each bag. An empty bag gives zeros.
    pub fn pool(&self, bags: BagSlice<'_>, mut out: MatMut<'_, f32>) {
        bags.assert_within(self.cpu, self.table.count());
        assert!(
            (out.rows(), out.columns(), out.order()) == (bags.count(), self.table.dim(), Order::RowMajor)
        );
        assert!(self.weights.is_none_or(|weights| weights.len() == bags.rows.len()));
        let Some((last, whole)) = self.kernels else { return self.pool_portably(bags, out) };
        let (first, stride) = out.raw();
        for column in (0..self.table.dim()).step_by(PANEL) {
            let code = if column + PANEL < self.table.dim() { whole } else { last };
            let arguments = Arguments {
                bags: bags.raw(),
                table: self.table.bytes.as_ptr().wrapping_add(column * self.table.format().bytes()),
                out: first.wrapping_add(column),
                out_stride_bytes: stride * size_of::<f32>(),
                weights: self.weights.unwrap_or_default().as_ptr(),
            };
            // SAFETY: the code is for this CPU, table and panel. The bags stay within the table and the weights,
            // and `out` has a row for each, as was just checked.
            unsafe { code.call(&arguments) };
        }
    }

    fn pool_portably(&self, bags: BagSlice<'_>, mut out: MatMut<'_, f32>) {
        let (mut values, row_bytes, format) = ([0.0; PANEL], self.table.row_bytes(), self.table.format());
        for (bag, entries) in bags.entries().enumerate() {
            let sums = out.line(bag);
            sums.fill(0.0);
            for entry in entries.clone() {
                let row = &self.table.bytes[bags.rows[entry] as usize * row_bytes..][..row_bytes];
                for (sums, panel) in sums.chunks_mut(PANEL).zip(row.chunks(PANEL * format.bytes())) {
                    format.widen(panel, &mut values[..sums.len()]);
                    let terms = sums.iter_mut().zip(&values);
                    match self.weights.map(|weights| weights[entry]) {
                        Some(weight) => terms.for_each(|(sum, value)| *sum = value.mul_add(weight, *sum)),
                        None => terms.for_each(|(sum, value)| *sum += value),
                    }
                }
            }
            if self.mean {
                let reciprocal = 1.0 / entries.len().max(1) as f32;
                sums.iter_mut().for_each(|sum| *sum *= reciprocal);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::embedding::testing::*;

    crate::testing::on_variants!(match_their_twins, compare_all, avx2 avx512 neon);

    fn compare_all(cpu: Cpu) {
        let weights = noise(ROWS_OF_ENTRIES.len(), 1);
        for (dim, format) in dims().flat_map(|dim| FORMATS.map(|format| (dim, format))) {
            let table = Guarded::table(format, dim);
            let table = Rows::new(&table, format, dim).unwrap();
            for (weights, mean) in [(None, false), (None, true), (Some(&weights[..]), dim % 2 == 0)] {
                let pooled = |cpu: Cpu| {
                    let pooler = Pooler::new(cpu, table, weights, mean, [None, Some(0), Some(2)][dim % 3]);
                    assert_eq!(pooler.kernels.is_some(), cpu != Cpu::PORTABLE);
                    // The gaps between the rows show a store that runs past its end.
                    let mut out = vec![7.0; BAGS.count() * (dim + 3)];
                    pooler.pool(
                        BAGS,
                        MatMut::new(&mut out, BAGS.count(), dim + 3, Order::RowMajor).part(.., ..dim),
                    );
                    out.into_iter().map(f32::to_bits).collect::<Vec<_>>()
                };
                assert!(pooled(cpu) == pooled(Cpu::PORTABLE), "{format} x {dim}, mean {mean}, {weights:?}");
            }
        }
    }

    #[test]
    #[should_panic(expected = "bags outside the table")]
    fn a_row_outside_the_table_never_reaches_generated_code() {
        let pooler = Pooler::new(
            Cpu::select(None).unwrap(),
            Rows::new(&[0f32; 2], FORMATS[0], 1).unwrap(),
            None,
            false,
            None,
        );
        pooler.pool(BagSlice { rows: &[2], bounds: &[0, 1] }, MatMut::new(&mut [0.0], 1, 1, Order::RowMajor));
    }
}
