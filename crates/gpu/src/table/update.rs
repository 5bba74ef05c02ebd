//! The backward pass of a look-up with the optimizer's step.

use std::ops::Range;

use halfstep_kernels::Cpu;
use halfstep_kernels::embedding::{
    BagSlice, Constants, Decay, RandomKey, Rounding, RowState, RuleDescription, Step, ValueState,
};

use super::pool::pool;
use super::steps::Steps;
use super::{Bags, Storage, Table};
use crate::kernel::{EACH, Kernel, LONGEST_LOOP};
use crate::tensor::{Number, Tensor};
use crate::{Buffer, Commands, Error, Gpu};

const SCRATCH: &str = "the scratch of a table's update";
/// The most bytes of summed gradients that are held at a time.
const MOST_SUMMED_BYTES: usize = 256 << 20;

/// The passes of `update.wgsl`.
#[derive(Clone, Copy)]
enum Pass {
    Squares = 0,
    Coefficients = 1,
    Values = 2,
}

/// The optimizer's states, in `f32`. Their parts hold the same rows as the table's.
#[derive(Clone, Default)]
#[allow(missing_docs)]
pub struct States {
    pub of_rows: Option<Storage>,
    pub of_values: Option<Storage>,
}

/// One step of an optimizer on a table. It draws the same random numbers as on the CPU.
#[allow(missing_docs)]
pub struct Update<'a> {
    pub table: &'a Table,
    pub states: &'a States,
    pub step: Step,
    pub key: RandomKey,
    /// Whether a row takes a step for each time that it stands in the batch, or else one with the sum.
    pub is_sequential: bool,
}

/// Some consecutive steps, with their gradients on the device.
struct Prepared {
    kernel: Kernel,
    steps: Buffer,
    gradients: Buffer,
    coefficients: Buffer,
    noise: Buffer,
    /// Stand in for the states that the rule does not have.
    unused: [Buffer; 2],
}

impl Update<'_> {
    /// Records the update. `gradient` has one contiguous row of `f32` for each of the `bags`.
    pub fn run(&self, commands: &mut Commands, bags: Bags<'_>, gradient: &Tensor) -> Result<(), Error> {
        let steps = if self.is_sequential { Steps::sequential(bags) } else { Steps::summed(bags) };
        let room = MOST_SUMMED_BYTES.min(commands.gpu().adapter().binding_bytes as usize);
        // A step also takes two words in its list.
        let at_a_time = (room / (self.table.dim.max(2) * size_of::<f32>())).max(1);
        for first in (0..steps.rows.len()).step_by(at_a_time) {
            let end = steps.rows.len().min(first + at_a_time);
            let prepared = self.prepare(commands, &steps, first..end, gradient)?;
            for round in steps.rounds.iter().filter(|round| round.start < end && round.end > first) {
                self.take(commands, &prepared, round.start.max(first) - first..round.end.min(end) - first);
            }
        }
        Ok(())
    }

    /// Sends the `chosen` steps to the device, and sums their gradients there.
    fn prepare(
        &self,
        commands: &mut Commands,
        steps: &Steps,
        chosen: Range<usize>,
        gradient: &Tensor,
    ) -> Result<Prepared, Error> {
        let gpu = commands.gpu().clone();
        let Table { dim, format, .. } = *self.table;
        let bounds = &steps.bounds[chosen.start..=chosen.end];
        let sources = bounds[0] as usize..bounds[chosen.len()] as usize;
        let from_first: Vec<_> = bounds.iter().map(|bound| bound - bounds[0]).collect();
        let bags = BagSlice { rows: &steps.bags[sources.clone()], bounds: &from_first };
        let weights = steps.weights.as_ref().map(|weights| &weights[sources]);
        let sums = Tensor::zeros(&gpu, SCRATCH, Number::F32, chosen.len() * dim)?;
        pool(commands, &Table::of_tensor(gradient, dim), bags, weights, &sums)?;

        let rows = &steps.rows[chosen.clone()];
        let mut seeds = vec![0; rows.len()];
        self.key.seeds(Cpu::PORTABLE, rows, steps.places[chosen].iter().copied(), &mut seeds);
        let list: Vec<_> =
            rows.iter().zip(seeds).map(|(&row, seed)| [row, RandomKey::place_of(seed)]).collect();
        Ok(Prepared {
            kernel: self.kernel(&gpu)?,
            steps: commands.buffer_with(SCRATCH, &list)?,
            gradients: sums.buffer,
            coefficients: gpu.allocate(SCRATCH, rows.len() * size_of::<f32>())?,
            noise: commands.buffer_with(SCRATCH, &self.key.noise(Cpu::PORTABLE, format, dim))?,
            unused: [gpu.allocate(SCRATCH, 0)?, gpu.allocate(SCRATCH, 0)?],
        })
    }

    /// Takes some of the `prepared` steps, which all belong to one round.
    fn take(&self, commands: &mut Commands, prepared: &Prepared, steps: Range<usize>) {
        let gpu = commands.gpu().clone();
        let Table { dim, offset, .. } = *self.table;
        let constants = Constants::new(&self.step, dim);
        let rows = self.table.rows_in_part();
        for (number, part) in self.table.storage.parts().iter().enumerate() {
            let buffers = [
                part,
                self.states.of_rows.as_ref().map_or(&prepared.unused[0], |states| &states.parts()[number]),
                self.states.of_values.as_ref().map_or(&prepared.unused[1], |states| &states.parts()[number]),
                &prepared.steps,
                &prepared.gradients,
                &prepared.coefficients,
                &prepared.noise,
            ];
            let mut launch = |pass: Pass, columns: Range<usize>, threads: usize| {
                let job = [
                    pass as usize,
                    steps.start,
                    steps.len(),
                    dim,
                    number * rows,
                    rows,
                    offset,
                    columns.start,
                    columns.end,
                ];
                let mut launch = prepared.kernel.on_each(&gpu, &buffers, &job, threads);
                launch.parameters.extend_from_slice(bytemuck::cast_slice(&[constants]));
                commands.launch(&launch);
            };
            if self.step.rule.has_row_state() {
                for first in (0..dim).step_by(LONGEST_LOOP) {
                    launch(Pass::Squares, first..dim.min(first + LONGEST_LOOP), steps.len());
                }
                launch(Pass::Coefficients, 0..dim, steps.len());
            }
            launch(Pass::Values, 0..dim, steps.len() * dim);
        }
    }

    fn kernel(&self, gpu: &Gpu) -> Result<Kernel, Error> {
        let Step { rule, rounding, decay, weight_decay, .. } = self.step;
        let RuleDescription { row_state, value_state } = rule.description();
        let switches = [
            ("HAS_ROW_STATE", row_state.is_some()),
            ("HAS_L2_DECAY", decay == Decay::L2 && weight_decay != 0.0),
            ("HAS_DECOUPLED_DECAY", decay == Decay::Decoupled && weight_decay != 0.0),
            ("IS_STOCHASTIC", rounding == Rounding::Stochastic),
            ("IS_NEAREST", rounding == Rounding::Nearest),
        ];
        let switches = switches.map(|(name, is_on)| format!("const {name} = {is_on};\n")).concat();
        let source = [
            &switches,
            include_str!("update.wgsl"),
            coefficient(row_state),
            direction(value_state),
            &self.table.format_source(),
            EACH,
        ];
        gpu.kernel("table update", source.concat())
    }
}

/// The WGSL function that updates a row's state, and gives the coefficient of its direction.
fn coefficient(state: Option<RowState>) -> &'static str {
    match state {
        // A binding that is never named would be left out of the kernel.
        None => {
            "fn coefficient(row: u32, mean_square: f32) -> f32 {
    _ = &row_states;
    return job.rate;
}
"
        }
        Some(RowState::SumOfSquares) => {
            "fn coefficient(row: u32, mean_square: f32) -> f32 {
    row_states[row] += mean_square;
    return job.rate / (sqrt(row_states[row]) + job.eps);
}
"
        }
        Some(RowState::AverageOfSquares) => {
            "fn coefficient(row: u32, mean_square: f32) -> f32 {
    row_states[row] = row_states[row] * job.square_kept + mean_square * job.square_taken;
    return job.rate / (sqrt(row_states[row]) * job.root_correction + job.eps);
}
"
        }
    }
}

/// The WGSL function that updates a value's state, and turns its gradient into its direction.
fn direction(state: Option<ValueState>) -> &'static str {
    match state {
        None => {
            "fn direction(index: u32, gradient: f32) -> f32 {
    _ = &value_states;
    return gradient;
}
"
        }
        Some(ValueState::SumOfSquares) => {
            "fn direction(index: u32, gradient: f32) -> f32 {
    value_states[index] += gradient * gradient;
    return gradient / (sqrt(value_states[index]) + job.eps);
}
"
        }
        Some(ValueState::Momentum) => {
            "fn direction(index: u32, gradient: f32) -> f32 {
    value_states[index] = value_states[index] * job.momentum_kept + gradient * job.momentum_taken;
    return value_states[index];
}
"
        }
    }
}
