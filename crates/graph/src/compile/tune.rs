//! Measures the candidates for kernels and block sizes, on made-up values of the real shapes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use halfstep_dense::{Settings, Solver};
use halfstep_kernels::{Machine, MatRef, Matrix, Order, ProductKernel, Real, memory};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::Error;
use crate::dtype::with_real;
use crate::engine::{Scratch, multiply};
use crate::plan::{FactorSlot, Kind, Plan, Region};

/// Larger matrices are tuned at this order, since each candidate costs a whole solve.
const LARGEST_SOLVED: usize = 8192;
/// Candidates take turns until they have had this much time together.
const PATIENCE: Duration = Duration::from_millis(100);

/// Calls `advance` after each program and each set of factors.
pub(super) fn plan(machine: &Machine, plan: &mut Plan, advance: &mut dyn FnMut()) -> Result<(), Error> {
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
                known.insert(key.clone(), with_real!(a.dtype, T => product::<T>(machine, a, b))?);
            }
            (*kernel, *rows) = known[&key];
        }
        advance();
    }
    for slot in &mut plan.declared.factors {
        slot.settings.block = Some(slot.settings.block.map_or_else(|| block(machine, slot), Ok)?);
        advance();
    }
    Ok(())
}

fn product<T: Real>(machine: &Machine, a: &Region, b: &Region) -> Result<(ProductKernel, usize), Error> {
    let ((m, k), n) = ((a.view.axes[0].0, a.view.axes[1].0), b.view.axes[1].0);
    let depths = [128, 256, 512].map(|depth| ProductKernel::Tiles { depth: k.min(depth) });
    let kernels =
        depths.into_iter().chain((n == 1 && b.view.range().is_some()).then_some(ProductKernel::Column));
    let mut candidates = Vec::new();
    for candidate in kernels.flat_map(|kernel| [96, 384, 768].map(|rows| (kernel, m.min(rows)))) {
        candidates.extend(Some(candidate).filter(|own| !candidates.contains(own)));
    }
    let [a_values, b_values] = [a, b].map(|own| noise::<T>(own.view.checked_end().unwrap_or_default()));
    let (a_values, b_values, mut c) = (a_values?, b_values?, memory::zeros(m, n)?);
    let (a, b): (MatRef<'_, T>, _) = (a.view.matrix(&a_values), b.view.matrix(&b_values));
    let mut scratch = Scratch::for_team(machine);
    fastest(&candidates, |choice| {
        multiply(machine, &mut scratch, choice, a, b, &mut c, |_, _, _| ());
        Ok(())
    })
}

fn block(machine: &Machine, slot: &FactorSlot) -> Result<usize, Error> {
    let n = slot.n.min(LARGEST_SOLVED);
    let mut values = noise(n * n)?;
    // Well-conditioned, so that the time is that of the factors.
    values.iter_mut().step_by(n + 1).for_each(|value| *value = 2.0 + (n as f64).sqrt());
    let (a, b) = (
        Matrix::new(values, n, n, Order::RowMajor).expect("made in this shape"),
        Matrix::vector(vec![1.0; n]),
    );
    let usual = slot.settings.block_for(slot.n);
    fastest(&[usual, usual / 2, usual * 3 / 4, usual * 3 / 2, usual * 2], |block| {
        let mut settings = Settings::default();
        (settings.precision, settings.block) = (slot.settings.precision, Some(block));
        Ok(Solver::on_device(settings, machine.clone()).solve(&a, &b).map(drop)?)
    })
}

/// The candidate with the shortest run.
fn fastest<C: Copy>(candidates: &[C], mut run: impl FnMut(C) -> Result<(), Error>) -> Result<C, Error> {
    // The first run also generates kernels and touches memory.
    run(candidates[0])?;
    let (start, mut best) = (Instant::now(), (Duration::MAX, candidates[0]));
    while best.0 == Duration::MAX || start.elapsed() < PATIENCE {
        for &candidate in candidates {
            let start = Instant::now();
            run(candidate)?;
            best = std::cmp::min_by_key(best, (start.elapsed(), candidate), |own| own.0);
        }
    }
    Ok(best.1)
}

fn noise<T: Real>(len: usize) -> Result<Vec<T>, Error> {
    let (mut values, mut random) = (memory::zeros(len, 1)?, Pcg64Mcg::seed_from_u64(0));
    values.fill_with(|| T::from_f64(random.random_range(-0.5..0.5)));
    Ok(values)
}
