//! Threads and instruction sets leave the bits unchanged.

use halfstep_embedding::{Bags, Batch, Duplicates, Optimizer, TableSpec, Tables, Workspace, update};
use halfstep_kernels::embedding::{Format, RowsMut, Rule, Trainable};
use halfstep_kernels::{Cpu, Isa, Machine, MatRef, Order};

use crate::support::{Sample, filled, saved};

#[test]
fn any_threads_and_instruction_set_give_the_same_bits() {
    // Large enough to be cut among the threads.
    let specs = [TableSpec::new(70_000, 64, Format::F16), TableSpec::new(500, 21, Format::Bf16)];
    for duplicates in [Duplicates::Sum, Duplicates::Sequential] {
        let run = |isa: Isa, threads: usize| {
            let optimizer = Optimizer::new(Rule::RowwiseAdagrad).duplicates(duplicates).seed(5);
            let (mut tables, mut pooled) = (filled(&specs, optimizer).isa(isa).threads(threads), Vec::new());
            for weighted in [false, true] {
                let sample = Sample::new(&specs, 1500, 16, weighted.into());
                tables.update(&sample.bags(weighted, false), &sample.gradient).unwrap();
                pooled.extend(tables.look_up(&sample.bags(weighted, true)).unwrap());
            }
            (saved(&tables), pooled)
        };
        let expected = run(Isa::Portable, 1);
        for (cpu, threads) in Cpu::variants().into_iter().cycle().zip([2, 3, 7, 1]) {
            assert!(run(cpu.isa(), threads) == expected, "{duplicates:?} on {threads} of {cpu:?}");
        }
    }
}

#[test]
fn a_batch_of_one_row_is_cut_without_harm() {
    let specs = [TableSpec::new(40_000, 64, Format::F32)];
    let mut sample = Sample::new(&specs, 2000, 16, 0);
    for row in [0, 39_999] {
        sample.indices.fill(row);
        let [one, many] = [1, 4].map(|threads| {
            let mut tables = filled(&specs, Optimizer::new(Rule::Sgd)).threads(threads);
            tables.update(&sample.bags(false, false), &sample.gradient).unwrap();
            tables.row(0, row as usize)
        });
        assert_eq!(one, many);
    }
}

#[test]
fn the_sign_of_a_zero_does_not_depend_on_the_cuts() {
    // With far more rows than entries, single rows are taken for repeated ones, in each piece for others.
    let specs = [TableSpec::new(600_000, 16, Format::F16)];
    let mut sample = Sample::new(&specs, 5000, 16, 0);
    sample.gradient.fill(-0.0);
    let [one, many] = [1, 7].map(|threads| {
        let mut tables = Tables::new(&specs, Optimizer::new(Rule::Sgd)).unwrap().threads(threads);
        tables.fill_with(0, |_, _| -0.0).unwrap();
        tables.update(&sample.bags(false, false), &sample.gradient).unwrap();
        saved(&tables)
    });
    assert!(one == many);
}

/// A table of `spec` after an update on `threads`, and the bytes of scratch that it took.
fn updated(
    spec: TableSpec,
    features: usize,
    bags: &Bags<'_>,
    gradient: &[f32],
    threads: usize,
) -> (Vec<f32>, usize) {
    let machine = Machine::new(None, Some(threads)).unwrap();
    let batch = Batch::with_features(&machine, bags, &[spec], &vec![0; features]).unwrap();
    let gradient = MatRef::new(gradient, batch.bags(), batch.width(), Order::RowMajor);
    let mut values = vec![0f32; spec.rows * spec.dim];
    let mut row_state = vec![0f32; spec.rows];
    let rows = RowsMut::new(&mut values, spec.format, spec.dim).unwrap();
    let tables = &mut [Trainable { rows, row_state: &mut row_state, value_state: &mut [] }];
    let mut workspace = Workspace::default();
    update(&machine, &mut workspace, tables, &batch, gradient, &Optimizer::new(Rule::RowwiseAdagrad), 0)
        .unwrap();
    (values, workspace.bytes())
}

#[test]
fn scratch_does_not_grow_with_the_threads() {
    let spec = TableSpec::new(70_000, 32, Format::F32);
    let sample = Sample::new(&[spec], 20_000, 16, 0);
    let bags = sample.bags(false, false);
    let [(expected, on_one), (found, on_many)] =
        [1, 64].map(|threads| updated(spec, 1, &bags, &sample.gradient, threads));
    assert!(found == expected);
    assert!(on_many < 3 * on_one / 2, "{on_many} bytes against {on_one}");
}

#[test]
fn a_table_that_features_share_is_cut_without_harm() {
    let spec = TableSpec::new(70_000, 32, Format::F32);
    let sample = Sample::new(&[spec; 3], 701, 16, 0);
    for (weighted, mean) in [(false, false), (false, true), (true, false)] {
        let bags = sample.bags(weighted, mean);
        let [one, many] = [1, 4].map(|threads| updated(spec, 3, &bags, &sample.gradient, threads).0);
        assert!(one == many);
    }
}
