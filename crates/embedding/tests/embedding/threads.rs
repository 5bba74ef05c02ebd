//! Threads and instruction sets leave the bits unchanged.

use halfstep_embedding::{Duplicates, Optimizer, TableSpec};
use halfstep_kernels::embedding::{Format, Rule};
use halfstep_kernels::{Cpu, Isa};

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
