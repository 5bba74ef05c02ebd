//! Look-up and the fused update, against the portable kernels.

use bytemuck::{cast_slice, cast_slice_mut};
use half::{bf16, f16};
use halfstep_embedding::{Batch, Duplicates, Optimizer, TableSpec, Workspace};
use halfstep_gpu::table::{self, Bags, States, Storage, Table, Update};
use halfstep_gpu::tensor::{Number, Tensor};
use halfstep_gpu::{Commands, Gpu, Restrictions};
use halfstep_kernels::embedding::{Decay, Format, Rounding, Rows, RowsMut, Rule, Trainable};
use halfstep_kernels::{Isa, Machine, MatRef, Order};

use crate::support::*;

/// A table with its states, as the host keeps them.
#[derive(Clone)]
struct Stored {
    spec: TableSpec,
    /// Whole words, so that they are aligned for any format.
    words: Vec<u32>,
    row_state: Vec<f32>,
    value_state: Vec<f32>,
}

impl Stored {
    fn new(spec: TableSpec, rule: Rule, values: &[f32]) -> Self {
        let (for_rows, for_values) = rule.state_lens(spec.rows, spec.dim);
        let words = vec![0; (values.len() * spec.format.bytes()).div_ceil(4)];
        let mut stored =
            Self { spec, words, row_state: vec![0.0; for_rows], value_state: vec![0.0; for_values] };
        let narrowed: Vec<u16> = match spec.format {
            Format::F16 => values.iter().map(|&value| f16::from_f32(value).to_bits()).collect(),
            Format::Bf16 => values.iter().map(|&value| bf16::from_f32(value).to_bits()).collect(),
            _ => cast_slice(values).to_vec(),
        };
        stored.bytes_mut().copy_from_slice(cast_slice(&narrowed));
        stored
    }

    fn len(&self) -> usize {
        self.spec.rows * self.spec.dim * self.spec.format.bytes()
    }

    fn bytes(&self) -> &[u8] {
        &cast_slice(&self.words)[..self.len()]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        let len = self.len();
        &mut cast_slice_mut(&mut self.words)[..len]
    }

    fn values(&self) -> Vec<f32> {
        match self.spec.format {
            Format::F16 => cast_slice::<_, f16>(self.bytes()).iter().map(|value| value.to_f32()).collect(),
            Format::Bf16 => cast_slice::<_, bf16>(self.bytes()).iter().map(|value| value.to_f32()).collect(),
            _ => cast_slice(self.bytes()).to_vec(),
        }
    }

    fn upload(&self, commands: &mut Commands, rows_in_part: usize) -> (Table, States) {
        let TableSpec { rows, dim, format, .. } = self.spec;
        let mut store = |bytes: &[u8]| {
            if bytes.is_empty() {
                return None;
            }
            let storage =
                Storage::zeros(commands.gpu(), "rows", bytes.len(), bytes.len() / rows * rows_in_part)
                    .unwrap();
            storage.write(commands, bytes).unwrap();
            Some(storage)
        };
        let table = Table { storage: store(self.bytes()).unwrap(), offset: 0, rows, dim, format };
        let of_rows = store(cast_slice(&self.row_state));
        (table, States { of_rows, of_values: store(cast_slice(&self.value_state)) })
    }

    fn step_on_device(&mut self, gpu: &Gpu, rows_in_part: usize, step: &OneStep<'_>) {
        let mut commands = Commands::new(gpu);
        let (table, states) = self.upload(&mut commands, rows_in_part);
        let gradient = Tensor::zeros(gpu, "gradient", Number::F32, step.gradient.len()).unwrap();
        commands.upload(&gradient.buffer, 0, step.gradient).unwrap();
        let update = Update {
            table: &table,
            states: &states,
            step: step.optimizer.step(step.number),
            key: step.optimizer.key(step.number, 0),
            is_sequential: step.duplicates == Duplicates::Sequential,
        };
        update.run(&mut commands, step.bags.on_device(), &gradient).unwrap();
        table.storage.read(&mut commands, self.bytes_mut()).unwrap();
        for (storage, values) in
            [(states.of_rows, &mut self.row_state), (states.of_values, &mut self.value_state)]
        {
            if let Some(storage) = storage {
                storage.read(&mut commands, cast_slice_mut(values)).unwrap();
            }
        }
    }

    fn step_on_host(&mut self, step: &OneStep<'_>) {
        let TableSpec { dim, format, .. } = self.spec;
        let len = self.len();
        let rows = RowsMut::new(&mut cast_slice_mut::<_, u8>(&mut self.words)[..len], format, dim).unwrap();
        let tables =
            &mut [Trainable { rows, row_state: &mut self.row_state, value_state: &mut self.value_state }];
        let batch = &step.bags.batch;
        let gradient = MatRef::new(step.gradient, batch.bags(), dim, Order::RowMajor);
        let optimizer = step.optimizer.duplicates(step.duplicates);
        let workspace = &mut Workspace::default();
        halfstep_embedding::update(&portable(), workspace, tables, batch, gradient, &optimizer, step.number)
            .unwrap();
    }
}

struct Checked {
    batch: Batch,
    is_mean: bool,
}

impl Checked {
    /// Bags of these `lengths`. A third of their entries name row 1.
    fn new(spec: TableSpec, lengths: &[i32], is_weighted: bool, is_mean: bool) -> Self {
        let weights = noise(lengths.iter().sum::<i32>() as usize, 7);
        let row_of = |value: &f32| if *value < -0.33 { 1 } else { (value.abs() * spec.rows as f32) as i32 };
        let indices: Vec<i32> = noise(weights.len(), 8).iter().map(row_of).collect();
        let mut bags = halfstep_embedding::Bags::with_lengths(&indices[..], lengths);
        if is_weighted {
            bags = bags.weights(&weights);
        }
        if is_mean {
            bags = bags.mean();
        }
        Self { batch: Batch::new(&portable(), &bags, &[spec]).unwrap(), is_mean }
    }

    fn on_device(&self) -> Bags<'_> {
        let (entries, weights) = self.batch.bags_of(0);
        Bags { entries, weights, is_mean: self.is_mean }
    }
}

struct OneStep<'a> {
    bags: &'a Checked,
    gradient: &'a [f32],
    optimizer: Optimizer,
    duplicates: Duplicates,
    number: u64,
}

fn portable() -> Machine {
    Machine::new(Some(Isa::Portable), Some(1)).unwrap()
}

const FORMATS: [Format; 3] = [Format::F32, Format::F16, Format::Bf16];

#[test]
fn look_ups_agree_with_the_twin_in_one_part_or_several() {
    let lengths = [0, 1, 2, 0, 1023, 1024, 1025, 5, 0];
    for (number, dim) in [1, 2, 7, 64, 65, 3].into_iter().enumerate() {
        let spec = TableSpec::new(51, dim, FORMATS[number % 3]).with_padding(Some(3));
        let stored = Stored::new(spec, Rule::Sgd, &noise(51 * dim, 1));
        let bags = Checked::new(spec, &lengths, number % 2 == 1, number >= 3);
        let mut expected = vec![0.0; lengths.len() * dim];
        let rows = Rows::new(stored.bytes(), spec.format, dim).unwrap();
        halfstep_embedding::look_up(&portable(), &[rows], &bags.batch, &mut expected).unwrap();
        for rows_in_part in [52, 8] {
            let mut commands = Commands::new(gpu());
            let (table, _) = stored.upload(&mut commands, rows_in_part);
            let result = Tensor::zeros(gpu(), "result", Number::F32, expected.len()).unwrap();
            commands.upload(&result.buffer, 0, &vec![f32::NAN; expected.len()]).unwrap();
            table::look_up(&mut commands, &table, bags.on_device(), &result).unwrap();
            let found = read::<f32>(&mut commands, &result.buffer, expected.len());
            for (bag, length) in lengths.into_iter().enumerate() {
                let tolerance = 1e-5 * if bags.is_mean { 1.0 } else { length as f32 };
                let row = bag * dim..(bag + 1) * dim;
                assert_close(&found[row.clone()], &expected[row], tolerance, (dim, rows_in_part, bag));
            }
        }
    }
}

#[test]
fn a_very_long_bag_is_summed_whole() {
    let spec = TableSpec::new(3, 2, Format::F16);
    let bags = Checked::new(spec, &[1, 1_100_000], false, false);
    let mut commands = Commands::new(gpu());
    let (table, _) = Stored::new(spec, Rule::Sgd, &[1.0, -2.0].repeat(3)).upload(&mut commands, 4);
    let result = Tensor::zeros(gpu(), "result", Number::F32, 4).unwrap();
    table::look_up(&mut commands, &table, bags.on_device(), &result).unwrap();
    assert_eq!(read::<f32>(&mut commands, &result.buffer, 4), [1.0, -2.0, 1.1e6, -2.2e6]);
}

/// Three steps, each from the twin's table, so that a rounding that falls the other way cannot grow.
fn check_update(
    gpu: &Gpu,
    spec: TableSpec,
    rows_in_part: usize,
    bags: &Checked,
    optimizer: Optimizer,
    duplicates: Duplicates,
) {
    let mut expected = Stored::new(spec, optimizer.rule(), &noise(spec.rows * spec.dim, 1));
    for number in 0..3 {
        let gradient = noise(bags.batch.bags() * spec.dim, 10 + number);
        let step = OneStep { bags, gradient: &gradient, optimizer, duplicates, number };
        let before = expected.values();
        let mut found = expected.clone();
        found.step_on_device(gpu, rows_in_part, &step);
        expected.step_on_host(&step);

        let case = (spec, optimizer, duplicates, number);
        assert_ne!(expected.values(), before);
        let largest = expected.values().iter().fold(1.0, |most: f32, value| most.max(value.abs()));
        let spacing = match spec.format {
            Format::F16 => 1e-3,
            Format::Bf16 => 8e-3,
            _ => 1e-5,
        };
        assert_close(&found.values(), &expected.values(), spacing * largest, case);
        if spec.format != Format::F32 {
            let differing = found
                .values()
                .iter()
                .zip(expected.values())
                .filter(|(found, expected)| *found != expected)
                .count();
            assert!(
                differing <= 1 + before.len() / 100,
                "{case:?}: {differing} values were rounded otherwise"
            );
        }
        for (found, expected) in
            [(&found.row_state, &expected.row_state), (&found.value_state, &expected.value_state)]
        {
            let largest = expected.iter().fold(0.0, |most: f32, value| most.max(value.abs()));
            assert_close(found, expected, 1e-4 * largest, case);
        }
    }
}

#[test]
fn every_rule_format_rounding_and_decay_agrees_with_the_twin() {
    let rules = [Rule::Sgd, Rule::Adagrad, Rule::RowwiseAdagrad, Rule::RowwiseAdam];
    let roundings = [Rounding::Stochastic, Rounding::Nearest, Rounding::Truncate];
    let decays = [(Decay::L2, 0.0), (Decay::L2, 0.1), (Decay::Decoupled, 0.1)];
    for number in 0..36 {
        let spec =
            TableSpec::new(61, [1, 7, 16, 33, 5][number % 5], FORMATS[number % 3]).with_padding(Some(3));
        let (decay, weight_decay) = decays[number / 12];
        let optimizer = Optimizer::new(rules[number % 4]).lr(0.05).rounding(roundings[number / 3 % 3]);
        let optimizer = optimizer.weight_decay(decay, weight_decay).seed(number as u64);
        let bags = Checked::new(spec, &[3, 0, 1, 9, 20, 2, 6], number % 7 < 3, number % 11 < 4);
        let duplicates = if number / 2 % 2 == 0 { Duplicates::Sum } else { Duplicates::Sequential };
        check_update(gpu(), spec, if number % 2 == 0 { 62 } else { 10 }, &bags, optimizer, duplicates);
    }
}

#[test]
fn a_popular_row_and_a_wide_row_take_their_whole_gradients() {
    let optimizer = Optimizer::new(Rule::RowwiseAdagrad).lr(0.1);
    let spec = TableSpec::new(4, 3, Format::F32);
    check_update(gpu(), spec, 4, &Checked::new(spec, &[1; 5000], false, false), optimizer, Duplicates::Sum);
    let spec = TableSpec::new(4, 70_000, Format::F16);
    check_update(gpu(), spec, 4, &Checked::new(spec, &[2, 1], false, false), optimizer, Duplicates::Sum);
}

#[test]
fn steps_whose_gradients_exceed_one_buffer_are_taken_in_turns() {
    let gpu = restricted(Restrictions { binding_bytes: Some(1 << 15), ..Default::default() });
    let spec = TableSpec::new(500, 64, Format::F32);
    let bags = Checked::new(spec, &[20; 40], true, false);
    for duplicates in [Duplicates::Sum, Duplicates::Sequential] {
        check_update(&gpu, spec, 128, &bags, Optimizer::new(Rule::RowwiseAdam).lr(0.01), duplicates);
    }
}

/// Takes steps of the same `change` on every value of a table that starts as `start`, and returns the table.
fn after_equal_steps(format: Format, rounding: Rounding, start: f32, change: f32, steps: u64) -> Vec<f32> {
    let spec = TableSpec::new(256, 64, format);
    let indices: Vec<i32> = (0..256).collect();
    let batch =
        Batch::new(&portable(), &halfstep_embedding::Bags::with_length(&indices[..], 1), &[spec]).unwrap();
    let bags = Checked { batch, is_mean: false };
    let mut stored = Stored::new(spec, Rule::Sgd, &vec![start; 256 * 64]);
    let gradient = vec![-change; 256 * 64];
    let optimizer = Optimizer::new(Rule::Sgd).lr(1.0).rounding(rounding);
    for number in 0..steps {
        let step =
            OneStep { bags: &bags, gradient: &gradient, optimizer, duplicates: Duplicates::Sum, number };
        stored.step_on_device(gpu(), 256, &step);
    }
    stored.values()
}

#[test]
fn stochastic_rounding_is_unbiased_where_the_nearest_loses_every_update() {
    // Each change is a tenth of the spacing: among normal numbers of both signs, and among the subnormals of f16.
    let tiny = 2f32.powi(-24);
    let cases = [
        (Format::F16, 1.5, 2f32.powi(-10)),
        (Format::F16, -1.5, 2f32.powi(-10)),
        (Format::F16, 0.0, tiny),
        (Format::F16, 40.0 * tiny, -tiny),
        (Format::Bf16, 1.5, -(2f32.powi(-7))),
    ];
    for (format, start, spacing) in cases {
        let values = after_equal_steps(format, Rounding::Stochastic, start, 0.1 * spacing, 20);
        let moved = values.iter().map(|&value| f64::from((value - start) / spacing)).sum::<f64>()
            / values.len() as f64;
        // Independent draws would give the mean a standard deviation of 0.01.
        assert!((moved - 2.0).abs() < 0.04, "{format}, from {start}: {moved} spacings");
        assert!(
            after_equal_steps(format, Rounding::Nearest, start, 0.1 * spacing, 2)
                .iter()
                .all(|&value| value == start)
        );
    }
}

#[test]
fn rounding_stops_at_the_largest_finite_value() {
    for rounding in [Rounding::Stochastic, Rounding::Nearest, Rounding::Truncate] {
        assert!(
            after_equal_steps(Format::F16, rounding, -60_000.0, -1e9, 1)
                .iter()
                .all(|&value| value == -65_504.0)
        );
    }
}
