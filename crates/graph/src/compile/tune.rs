//! Measures the candidates for kernels and block sizes, on made-up values of the real shapes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use halfstep_dense::{Observer, Settings, Solver};
use halfstep_kernels::{Machine, Matrix, Order, ProductKernel, Real, memory};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::Error;
use crate::dtype::with_real;
use crate::engine::{Scratch, multiply};
use crate::error::check_cancelled;
use crate::plan::{FactorSlot, Kind, Plan};
use crate::view::View;

/// Larger matrices are tuned at this order, since each candidate costs a whole solve.
const LARGEST_SOLVED: usize = 8192;
/// Candidates take turns until they have had this much time together.
const PATIENCE: Duration = Duration::from_millis(100);
/// The candidates for the rows of a product's block, and for the depth of its sweeps.
const BLOCK_ROWS: [usize; 3] = [96, 384, 768];
const DEPTHS: [usize; 3] = [128, 256, 512];

/// A product cannot be cancelled, so a large one is measured on a part: with at most so many columns and values of B,
/// and so many multiply-adds for each thread. That part is still far beyond the caches, and has room for every block.
const MOST_COLUMNS: usize = 1024;
const MOST_VALUES_OF_B: usize = 1 << 21;
const MOST_WORK: usize = BLOCK_ROWS[2] * MOST_VALUES_OF_B;
/// Random values that are drawn between two looks at the observer.
const NOISE_RUN: usize = 1 << 16;

pub(super) struct Tuner<'a> {
    pub(super) machine: Machine,
    pub(super) observer: &'a dyn Observer,
}

impl Tuner<'_> {
    /// Calls `advance` after each program and each set of factors.
    pub(super) fn tune(&self, plan: &mut Plan, advance: &mut dyn FnMut()) -> Result<(), Error> {
        let _span = tracing::info_span!("tune").entered();
        let mut known = HashMap::new();
        for (_, program) in &mut plan.programs {
            for instruction in program.blocks_mut().into_iter().flat_map(|block| &mut block.instructions) {
                let (Kind::Product { kernel, rows, .. }, [a, b, ..]) =
                    (&mut instruction.kind, &instruction.reads[..])
                else {
                    continue;
                };
                let key = (a.dtype.bytes(), a.view.axes.clone(), b.view.axes.clone());
                if !known.contains_key(&key) {
                    known.insert(key.clone(), with_real!(a.dtype, T => self.product::<T>(&a.view, &b.view))?);
                }
                (*kernel, *rows) = known[&key];
            }
            advance();
        }
        for slot in &mut plan.declared.factors {
            if slot.settings.block.is_none() {
                slot.settings.block = Some(self.solver_block(slot)?);
            }
            advance();
        }
        Ok(())
    }

    /// The fastest kernel for A·B, and the rows of its blocks.
    fn product<T: Real>(&self, a: &View, b: &View) -> Result<(ProductKernel, usize), Error> {
        let n = b.axes[1].0.min(MOST_COLUMNS);
        let k = a.axes[1].0.min(MOST_VALUES_OF_B / n);
        let m = a.axes[0].0.min(MOST_WORK / (k * n) * self.machine.team.size());

        let mut kernels = DEPTHS.map(|depth| ProductKernel::Tiles { depth: k.min(depth) }).to_vec();
        if n == 1 && b.range().is_some() {
            kernels.push(ProductKernel::Column);
        }
        let mut candidates = Vec::new();
        for candidate in kernels.into_iter().flat_map(|kernel| BLOCK_ROWS.map(|rows| (kernel, m.min(rows)))) {
            if !candidates.contains(&candidate) {
                candidates.push(candidate);
            }
        }

        let a = a.clone().sliced(0, 0..m).sliced(1, 0..k);
        let b = b.clone().sliced(0, 0..k).sliced(1, 0..n);
        let a_values = self.noise::<T>(a.checked_end().unwrap_or_default())?;
        let b_values = self.noise::<T>(b.checked_end().unwrap_or_default())?;
        let mut c = memory::zeros(m, n)?;
        let mut scratch = Scratch::for_team(&self.machine)?;
        self.fastest(&candidates, |choice| {
            multiply(
                &self.machine,
                &mut scratch,
                choice,
                a.matrix(&a_values),
                b.matrix(&b_values),
                &mut c,
                |_, _, _| (),
            );
            Ok(())
        })
    }

    fn solver_block(&self, slot: &FactorSlot) -> Result<usize, Error> {
        let n = slot.n.min(LARGEST_SOLVED);
        let mut values = self.noise(n * n)?;
        // Well-conditioned, so that the time is that of the factors.
        values.iter_mut().step_by(n + 1).for_each(|value| *value = 2.0 + (n as f64).sqrt());
        let a = Matrix::new(values, n, n, Order::RowMajor).expect("made in this shape");
        let b = Matrix::vector(vec![1.0; n]);
        let usual = slot.settings.block_for(slot.n);
        self.fastest(&[usual, usual / 2, usual * 3 / 4, usual * 3 / 2, usual * 2], |block| {
            let mut settings = Settings::default();
            settings.precision = slot.settings.precision;
            settings.block = Some(block);
            Solver::on_device(settings, self.machine.clone()).solve_observed(&a, &b, self.observer)?;
            Ok(())
        })
    }

    /// The candidate with the shortest run.
    fn fastest<C: Copy>(
        &self,
        candidates: &[C],
        mut run: impl FnMut(C) -> Result<(), Error>,
    ) -> Result<C, Error> {
        // The first run also generates kernels and touches memory.
        run(candidates[0])?;
        let start = Instant::now();
        let mut best = candidates[0];
        let mut shortest = Duration::MAX;
        while shortest == Duration::MAX || start.elapsed() < PATIENCE {
            for &candidate in candidates {
                check_cancelled(self.observer)?;
                let clock = Instant::now();
                run(candidate)?;
                let time = clock.elapsed();
                if time < shortest {
                    best = candidate;
                    shortest = time;
                }
            }
        }
        Ok(best)
    }

    fn noise<T: Real>(&self, len: usize) -> Result<Vec<T>, Error> {
        let mut values = memory::zeros(len, 1)?;
        let mut random = Pcg64Mcg::seed_from_u64(0);
        for run in values.chunks_mut(NOISE_RUN) {
            check_cancelled(self.observer)?;
            run.fill_with(|| T::from_f64(random.random_range(-0.5..0.5)));
        }
        Ok(values)
    }
}
