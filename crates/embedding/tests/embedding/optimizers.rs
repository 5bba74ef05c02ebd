//! Look-up and each rule against their textbook forms in `f64`.

use std::collections::BTreeMap;

use halfstep_embedding::{Duplicates, Optimizer, TableSpec};
use halfstep_kernels::embedding::{Decay, Format, Rule};

use crate::support::{RULES, Sample, filled};

const LR: f64 = 0.05;
const EPS: f64 = 1e-3;
const BETAS: (f64, f64) = (0.8, 0.95);

#[derive(Clone, Copy, Debug)]
struct Case {
    rule: Rule,
    decay: (Decay, f64),
    duplicates: Duplicates,
    weighted: bool,
    mean: bool,
}

#[derive(Clone)]
struct Row {
    w: Vec<f64>,
    of_values: Vec<f64>,
    of_row: f64,
}

impl Row {
    fn step(&mut self, case: Case, g: &[f64], number: i32) {
        let (l2, decoupled) =
            if case.decay.0 == Decay::L2 { (case.decay.1, 0.0) } else { (0.0, case.decay.1) };
        let g: Vec<f64> = g.iter().zip(&self.w).map(|(g, w)| g + l2 * w).collect();
        let square = g.iter().map(|g| g * g).sum::<f64>() / g.len() as f64;
        self.of_row = match case.rule {
            Rule::RowwiseAdam => BETAS.1 * self.of_row + (1.0 - BETAS.1) * square,
            _ => self.of_row + square,
        };
        for ((w, state), g) in self.w.iter_mut().zip(&mut self.of_values).zip(g) {
            let direction = match case.rule {
                Rule::Sgd => g,
                Rule::RowwiseAdagrad => g / (self.of_row.sqrt() + EPS),
                Rule::Adagrad => {
                    *state += g * g;
                    g / (state.sqrt() + EPS)
                }
                _ => {
                    *state = BETAS.0 * *state + (1.0 - BETAS.0) * g;
                    let root = (self.of_row / (1.0 - BETAS.1.powi(number))).sqrt();
                    *state / (1.0 - BETAS.0.powi(number)) / (root + EPS)
                }
            };
            *w -= LR * (direction + decoupled * *w);
        }
    }
}

/// For each index that is not padding: its table, its row, where its bag's output starts, and its factor.
fn terms(specs: &[TableSpec], sample: &Sample, case: Case) -> Vec<(usize, usize, usize, f64)> {
    let (bags, width) =
        (sample.lengths.len() / specs.len(), specs.iter().map(|spec| spec.dim).sum::<usize>());
    let (mut terms, mut entries) = (Vec::new(), sample.indices.iter().zip(&sample.weights));
    for (bag, &length) in sample.lengths.iter().enumerate() {
        let table = bag / bags;
        let start = bag % bags * width + specs[..table].iter().map(|spec| spec.dim).sum::<usize>();
        let own =
            entries.by_ref().take(length as usize).map(|(&row, &weight)| (row as usize, f64::from(weight)));
        let own: Vec<_> = own.filter(|&(row, _)| Some(row) != specs[table].padding).collect();
        let divisor = if case.mean { own.len() as f64 } else { 1.0 };
        terms.extend(
            own.iter().map(|&(row, weight)| {
                (table, row, start, if case.weighted { weight } else { 1.0 } / divisor)
            }),
        );
    }
    terms
}

fn check(case: Case) {
    let specs = [TableSpec::new(300, 19, Format::F32).with_padding(1), TableSpec::new(40, 8, Format::F32)];
    let optimizer =
        Optimizer::new(case.rule).lr(LR as f32).eps(EPS as f32).betas(BETAS.0 as f32, BETAS.1 as f32);
    let mut tables =
        filled(&specs, optimizer.weight_decay(case.decay.0, case.decay.1 as f32).duplicates(case.duplicates));
    let row = |table: usize, row| {
        let w = tables.row(table, row).unwrap().into_iter().map(f64::from).collect();
        Row { w, of_values: vec![0.0; specs[table].dim], of_row: 0.0 }
    };
    let mut rows =
        [0, 1].map(|table| (0..specs[table].rows).map(|index| row(table, index)).collect::<Vec<_>>());
    let assert_close = |found: &[f32], expected: &[f64]| {
        assert_eq!(found.len(), expected.len());
        let agree = found.iter().zip(expected).all(|(&a, b)| (f64::from(a) - b).abs() < 2e-4);
        assert!(agree, "{case:?}: {found:?} is not {expected:?}");
    };

    // Both ways of sorting, and a batch that is smaller than the one before it.
    for (number, bags) in (1..).zip([9, 150, 1, 0, 30]) {
        let sample = Sample::new(&specs, bags, 6, number as u64);
        let (mut pooled, mut steps) = (vec![0.0; sample.gradient.len()], BTreeMap::new());
        for (place, (table, row, start, factor)) in terms(&specs, &sample, case).into_iter().enumerate() {
            pooled[start..].iter_mut().zip(&rows[table][row].w).for_each(|(sum, w)| *sum += factor * w);
            let place = if case.duplicates == Duplicates::Sum { 0 } else { place };
            let step = steps.entry((table, row, place)).or_insert_with(|| vec![0.0; specs[table].dim]);
            step.iter_mut()
                .zip(&sample.gradient[start..])
                .for_each(|(sum, &g)| *sum += factor * f64::from(g));
        }
        assert_close(&tables.look_up(&sample.bags(case.weighted, case.mean)).unwrap(), &pooled);
        tables.update(&sample.bags(case.weighted, case.mean), &sample.gradient).unwrap();
        steps.into_iter().for_each(|((table, row, _), g)| rows[table][row].step(case, &g, number));
    }
    for (table, rows) in rows.iter().enumerate() {
        rows.iter()
            .enumerate()
            .for_each(|(index, row)| assert_close(&tables.row(table, index).unwrap(), &row.w));
    }
}

#[test]
fn every_rule_and_option_follows_its_formula() {
    for rule in RULES {
        for decay in [(Decay::L2, 0.0), (Decay::L2, 0.2), (Decay::Decoupled, 0.2)] {
            for duplicates in [Duplicates::Sum, Duplicates::Sequential] {
                for (weighted, mean) in [(false, false), (true, false), (false, true), (true, true)] {
                    check(Case { rule, decay, duplicates, weighted, mean });
                }
            }
        }
    }
}
