//! Checks the arguments of a look-up, and runs generated code or the portable twin.

#[cfg(target_arch = "aarch64")]
use super::arm;
use super::descriptor::{Arguments, Pool};
#[cfg(target_arch = "x86_64")]
use super::x86;
use crate::embedding::layout::Layout;
use crate::embedding::{BagSlice, Rows};
use crate::jit::{Cache, Code, Descriptor};
use crate::{Cpu, MatMut, Order};

/// Columns that one kernel sums. Longer rows take several calls, which keeps the code small.
const PANEL: usize = 512;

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

/// Looks up bags in one table.
pub struct Pooler<'a> {
    cpu: Cpu,
    table: Rows<'a>,
    weights: Option<&'a [f32]>,
    mean: bool,
    /// `None` where the portable twin runs.
    pub(super) kernels: Option<Kernels>,
}

#[derive(Clone, Copy)]
pub(super) struct Kernels {
    /// For the last panel of a row, which may be shorter.
    last: Code,
    /// For the panels before the last.
    whole: Code,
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
        let layout = Layout::of(cpu, table, prefetch);
        let weighted = weights.is_some();
        let kernel = |columns| CACHE.get(Pool { isa: cpu.isa(), layout, columns, weighted, mean });
        let last = kernel((table.dim() - 1) % PANEL + 1);
        let whole = if table.dim() > PANEL { kernel(PANEL) } else { last };
        let kernels = last.zip(whole).map(|(last, whole)| Kernels { last, whole });
        Self { cpu, table, weights, mean, kernels }
    }

    /// Writes one row of the row-major `out` for each bag. An empty bag gives zeros.
    pub fn pool(&self, bags: BagSlice<'_>, mut out: MatMut<'_, f32>) {
        bags.assert_within(self.cpu, self.table.count());
        assert_eq!(out.rows(), bags.count());
        assert_eq!(out.columns(), self.table.dim());
        assert_eq!(out.order(), Order::RowMajor);
        assert!(self.weights.is_none_or(|weights| weights.len() == bags.rows.len()));
        let Some(Kernels { last, whole }) = self.kernels else { return self.pool_portably(bags, out) };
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
        let mut values = [0.0; PANEL];
        let row_bytes = self.table.row_bytes();
        let format = self.table.format();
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
