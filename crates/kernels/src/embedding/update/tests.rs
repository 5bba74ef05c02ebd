//! Every generated update against its portable twin.

use bytemuck::{cast_slice, cast_slice_mut};

use super::squares::mean_square;
use super::*;
use crate::embedding::testing::*;
use crate::embedding::{Format, RandomKey, Rounding, RowsMut};
use crate::memory::{Arena, Buffer};
use crate::testing::on_variants;
use crate::{Cpu, MatRef, Order};

const RULES: [Rule; 4] = [Rule::Sgd, Rule::Adagrad, Rule::RowwiseAdagrad, Rule::RowwiseAdam];
const ROUNDINGS: [Rounding; 3] = [Rounding::Stochastic, Rounding::Nearest, Rounding::Truncate];

fn step(rule: Rule, rounding: Rounding) -> Step {
    let betas = (0.9, 0.99);
    let decay = Decay::L2;
    Step { rule, rounding, lr: 0.03, eps: 1e-6, betas, decay, weight_decay: 0.0, number: 2, prefetch: None }
}

/// The table and both states after `step`.
fn updated(cpu: Cpu, format: Format, dim: usize, step: &Step) -> [Vec<u8>; 3] {
    let (row_len, value_len) = step.rule.state_lens(ROWS, dim);
    let [mut row_state, mut value_state] =
        [row_len, value_len].map(|len| Guarded::new(cast_slice(&vec![1e-9f32; len])));
    let mut table = Guarded::table(format, dim);
    let gradient = Guarded::new(cast_slice(&noise(BAGS.count() * (dim + 1), 3)));
    let gradient = MatRef::new(cast_slice(&gradient), BAGS.count(), dim + 1, Order::RowMajor).part(.., 1..);

    let rows = RowsMut::new(&mut table, format, dim).unwrap();
    let trainable = Trainable {
        rows,
        row_state: cast_slice_mut(&mut row_state),
        value_state: cast_slice_mut(&mut value_state),
    };
    let mut scratch = Buffer::zeros(RowUpdater::room(dim), 1).unwrap();
    let key = RandomKey::new(1, 2, 3);
    let mut updater = RowUpdater::new(cpu, trainable, step, key, &mut Arena::new(&mut scratch));
    assert_eq!(updater.code.is_some(), cpu != Cpu::PORTABLE);
    let run = |end, origin| Run { end, origin, mean_square: mean_square(gradient.line(origin as usize)) };
    let runs = Guarded::new(cast_slice(&[run(4, 4), run(5, 0), run(8, 2)]));
    let rows = Guarded::new(cast_slice(&ROWS_OF_ENTRIES[1..]));
    let runs = Runs { rows: cast_slice(&rows), runs: cast_slice(&runs) };
    let mut seeds = vec![0; runs.rows.len()];
    key.seeds(cpu, runs.rows, 0.., &mut seeds);
    // The farthest place in the noise.
    seeds[2] = u16::MAX;
    updater.apply(runs, &seeds, gradient);
    [table.to_vec(), row_state.to_vec(), value_state.to_vec()]
}

fn assert_agrees(cpu: Cpu, format: Format, dim: usize, step: &Step) {
    let twin = updated(Cpu::PORTABLE, format, dim, step);
    assert_ne!(twin[0], *Guarded::table(format, dim));
    assert!(updated(cpu, format, dim, step) == twin, "{format} x {dim}, {step:?}");
}

on_variants!(match_their_twins, compare_all, avx2 avx512 neon sve);
on_variants!(saturate_alike, compare_at_the_largest_rates, avx2 avx512 neon sve);
on_variants!(prefetch_within_the_entries, compare_in_main_memory, avx2 avx512 neon sve);

fn compare_all(cpu: Cpu) {
    for (dim, format) in dims().flat_map(|dim| FORMATS.map(|format| (dim, format))) {
        for (rule, rounding) in ROUNDINGS.into_iter().flat_map(|rounding| RULES.map(|rule| (rule, rounding)))
        {
            for (decay, weight_decay) in [(Decay::L2, 0.0), (Decay::L2, 0.1), (Decay::Decoupled, 0.1)] {
                let prefetch = [None, Some(0), Some(2)][dim % 3];
                assert_agrees(
                    cpu,
                    format,
                    dim,
                    &Step { decay, weight_decay, prefetch, ..step(rule, rounding) },
                );
            }
        }
    }
}

fn compare_at_the_largest_rates(cpu: Cpu) {
    for (format, rounding) in
        FORMATS[1..].iter().flat_map(|&format| ROUNDINGS.map(|rounding| (format, rounding)))
    {
        for (rule, lr) in RULES.into_iter().flat_map(|rule| [(rule, f32::MAX), (rule, -1e5)]) {
            let step = Step { lr, ..step(rule, rounding) };
            assert_agrees(cpu, format, 21, &step);
            let table: Vec<u16> = bytemuck::pod_collect_to_vec(&updated(Cpu::PORTABLE, format, 21, &step)[0]);
            let rows = crate::embedding::Rows::new(&table, format, 21).unwrap();
            assert!(
                (0..ROWS).flat_map(|row| rows.row(row).unwrap()).all(f32::is_finite),
                "{format} {step:?}"
            );
        }
    }
}

/// A table that is taken to lie in main memory, after one run of `entries` whose list ends at a protected page.
fn updated_in_main_memory(cpu: Cpu, entries: u32, distance: u8) -> Vec<u8> {
    const DIM: usize = 200;
    let mut table = Guarded::table(Format::F16, DIM);
    let mut rows = RowsMut::new(&mut table, Format::F16, DIM).unwrap();
    rows.whole_bytes = usize::MAX;
    let trainable = Trainable { rows, row_state: &mut [0.0; ROWS], value_state: &mut [] };
    let step = Step { prefetch: Some(distance), ..step(Rule::RowwiseAdagrad, Rounding::Stochastic) };
    let mut scratch = Buffer::zeros(RowUpdater::room(DIM), 1).unwrap();
    let mut updater =
        RowUpdater::new(cpu, trainable, &step, RandomKey::new(1, 2, 3), &mut Arena::new(&mut scratch));

    let rows: Vec<u32> = (0..entries).map(|entry| entry * 5 % ROWS as u32).collect();
    let rows = Guarded::new(cast_slice(&rows));
    let seeds = Guarded::new(&vec![7; 2 * entries as usize]);
    let gradient = noise(DIM, 3);
    let runs = [Run { end: entries, origin: 0, mean_square: mean_square(&gradient) }];
    let runs = Runs { rows: cast_slice(&rows), runs: &runs };
    updater.apply(runs, cast_slice(&seeds), MatRef::new(&gradient, 1, DIM, Order::RowMajor));
    table.to_vec()
}

fn compare_in_main_memory(cpu: Cpu) {
    // Around the lengths at which a prefetch, a first burst and a second one become possible.
    for entries in [1, 8, 9, 10, 71, 72, 73, 74, 104, 105, 106] {
        assert!(updated_in_main_memory(cpu, entries, 8) == updated_in_main_memory(Cpu::PORTABLE, entries, 0));
    }
}

#[test]
fn many_threads_generate_and_call_kernels_at_once() {
    let cpu = Cpu::select(None).unwrap();
    let step = Step { prefetch: Some(7), ..step(RULES[2], ROUNDINGS[0]) };
    let start = std::sync::Barrier::new(16);
    std::thread::scope(|scope| {
        for thread in 0..16 {
            let start = &start;
            scope.spawn(move || {
                start.wait();
                // Pairs of threads ask for the same new kernels, while the others run theirs.
                for dim in (0..60).map(|turn| 40 + (turn + thread / 2 * 7) % 60) {
                    assert!(
                        updated(cpu, Format::F16, dim, &step)
                            == updated(Cpu::PORTABLE, Format::F16, dim, &step)
                    );
                }
            });
        }
    });
}
