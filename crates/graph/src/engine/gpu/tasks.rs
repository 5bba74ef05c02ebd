//! Turns a block into tasks: its instructions as kernels, with the transfers that they need between them.

use std::collections::HashMap;

use halfstep_gpu::table::{States, Storage, Table};
use halfstep_gpu::tensor::{Number, Operation, Tensor};
use halfstep_gpu::{Buffer, Gpu};

use super::buffers::Buffers;
use super::placement::{Placement, Site, is_on_shard};
use crate::Error;
use crate::plan::{Block, Instruction, Kind, Place, Plan, Region, Term};

/// One thing that the host does in a step. `instruction` is a number within the block.
pub(super) enum Task {
    Upload(Transfer),
    /// It waits for the device.
    Download(Transfer),
    /// Asks for the values of an output stream, which arrive when the step is settled.
    Output(Transfer),
    OnHost {
        instruction: usize,
    },
    OnDevice {
        instruction: usize,
        operation: Operation,
    },
    /// A test that raises the status.
    Check {
        instruction: usize,
        operation: Operation,
    },
    /// The same for the operands of a table's update. The host checks the indices, and sets the gradient's `limit`.
    CheckDescent {
        instruction: usize,
        limit: Buffer,
        operation: Operation,
    },
    /// For a shard, whose gradient is on the host.
    CheckDescentOnHost {
        instruction: usize,
    },
    OnTable {
        instruction: usize,
        operands: TableOperands,
    },
    /// Waits for the status and the outputs, if any are due, and fails if a check has.
    Settle,
    /// Waits for the other replicas, before an optimizer's changes.
    Meet,
}

/// A whole place, on both sides.
pub(super) struct Transfer {
    /// Any region of the place.
    pub(super) region: Region,
    pub(super) storage: Storage,
    pub(super) bytes: usize,
}

pub(super) struct TableOperands {
    pub(super) table: Table,
    pub(super) states: States,
    /// The result of a look-up, or the gradient by it. For a shard, that is on the host.
    pub(super) pooled: Option<Tensor>,
}

/// What a check has found, if it raises the status.
pub(super) enum Fault {
    LearningRate { variable: usize },
    DenseGradient { variable: usize },
    TableGradient { instruction: usize, gradient: Transfer },
}

/// A block, ready to run.
#[derive(Default)]
pub(super) struct Tasks {
    pub(super) tasks: Vec<Task>,
    faults: Vec<Fault>,
}

impl Tasks {
    /// The fault that a status other than zero stands for.
    pub(super) fn fault(&self, status: u32) -> &Fault {
        &self.faults[(u32::MAX - status) as usize]
    }

    /// Notes what the next check looks for, and returns its status. That of an earlier check is higher, and so wins.
    fn add_fault(&mut self, fault: Fault) -> u32 {
        self.faults.push(fault);
        u32::MAX - (self.faults.len() - 1) as u32
    }
}

/// What is the same for all blocks.
pub(super) struct Planner<'a> {
    pub(super) gpu: &'a Gpu,
    pub(super) plan: &'a Plan,
    pub(super) placement: &'a Placement,
    pub(super) buffers: Buffers<'a>,
    pub(super) status: &'a Buffer,
    pub(super) is_shared: bool,
}

impl Planner<'_> {
    pub(super) fn tasks_of(&mut self, block: &Block) -> Result<Tasks, Error> {
        let mut planner = BlockPlanner {
            bytes_of_temporaries: block.used_bytes(),
            common: self,
            block,
            copies: HashMap::new(),
            ready: Tasks::default(),
        };
        let mut has_changed_variables = false;
        for (number, instruction) in block.instructions.iter().enumerate() {
            let is_change = instruction.writes.iter().any(|write| write.place.variable().is_some());
            let is_cleared = block.first_change.is_some_and(|first| first <= number);
            if block.first_change == Some(number) {
                planner.clear_changes(number..block.instructions.len())?;
                planner.ready.tasks.push(Task::Meet);
            } else if is_change && !is_cleared && (!has_changed_variables || instruction.table().is_some()) {
                planner.clear_changes(number..number + 1)?;
            }
            has_changed_variables |= is_change;
            planner.add(number)?;
        }
        planner.ready.tasks.push(Task::Settle);
        Ok(planner.ready)
    }
}

struct BlockPlanner<'a, 'p> {
    common: &'a mut Planner<'p>,
    block: &'a Block,
    bytes_of_temporaries: Vec<usize>,
    /// The sites that have the values of each place that the step has used so far.
    copies: HashMap<Place, Vec<Site>>,
    ready: Tasks,
}

impl BlockPlanner<'_, '_> {
    /// Adds the tasks after which nothing can refuse the instructions that make these `changes`.
    fn clear_changes(&mut self, changes: std::ops::Range<usize>) -> Result<(), Error> {
        let gpu = self.common.gpu;
        for number in changes {
            let instruction = &self.block.instructions[number];
            if !matches!(instruction.kind, Kind::Descend(..)) {
                continue;
            }
            let gradient = &instruction.reads[0];
            self.bring(&instruction.reads[1..], Site::Host)?;
            if self.is_on_shard(instruction) {
                self.bring([gradient], Site::Host)?;
                self.ready.tasks.push(Task::CheckDescentOnHost { instruction: number });
                continue;
            }
            self.bring([gradient], Site::Device)?;
            let fault = Fault::TableGradient { instruction: number, gradient: self.transfer(gradient)? };
            let code = self.ready.add_fault(fault);
            let limit = Tensor::zeros(gpu, "a limit", Number::F32, 1)?;
            let operation =
                Operation::check(gpu, &self.tensor(gradient)?, Some(&limit), self.common.status, code)?;
            self.ready.tasks.push(Task::CheckDescent { instruction: number, limit: limit.buffer, operation });
        }
        self.ready.tasks.push(Task::Settle);
        Ok(())
    }

    fn add(&mut self, number: usize) -> Result<(), Error> {
        let instruction = &self.block.instructions[number];
        let site = self.common.placement.instructions[self.block.number][number];
        // An instruction may write only a part of its place.
        self.bring(&instruction.writes, site)?;
        match instruction.kind {
            Kind::LookUp(_) | Kind::Scatter(_) | Kind::Descend(..) => self.add_on_table(number)?,
            _ if site == Site::Host => {
                self.bring(&instruction.reads, Site::Host)?;
                self.ready.tasks.push(Task::OnHost { instruction: number });
            }
            Kind::CheckUpdate(variable) => self.add_checks(number, variable)?,
            _ => {
                self.bring(&instruction.reads, Site::Device)?;
                let operation = self.operation(instruction)?;
                self.ready.tasks.push(Task::OnDevice { instruction: number, operation });
            }
        }

        for write in &instruction.writes {
            self.copies.insert(write.place, vec![site]);
            match write.place {
                Place::Variable(variable) => {
                    self.bring([write], self.common.placement.variables[variable])?
                }
                Place::Stream(_) if site == Site::Device => {
                    let transfer = self.transfer(write)?;
                    self.ready.tasks.push(Task::Output(transfer));
                }
                Place::Stream(_) | Place::Temporary(_) => {}
            }
        }
        Ok(())
    }

    fn add_on_table(&mut self, number: usize) -> Result<(), Error> {
        let instruction = &self.block.instructions[number];
        let Instruction { kind, reads, writes } = instruction;
        let is_look_up = matches!(kind, Kind::LookUp(_));
        let is_on_shard = self.is_on_shard(instruction);
        self.bring(&reads[1..], Site::Host)?;
        self.bring(&reads[..1], if is_on_shard && !is_look_up { Site::Host } else { Site::Device })?;
        let (table, states) = self.common.buffers.table(self.block, instruction)?;
        let pooled = if is_look_up { &writes[0] } else { &reads[0] };
        let pooled = if is_on_shard { None } else { Some(self.tensor(pooled)?) };
        let operands = TableOperands { table, states, pooled };
        self.ready.tasks.push(Task::OnTable { instruction: number, operands });
        Ok(())
    }

    /// The learning rate comes first, since it spoils the values too.
    fn add_checks(&mut self, number: usize, variable: usize) -> Result<(), Error> {
        let reads = &self.block.instructions[number].reads;
        self.bring(reads, Site::Device)?;
        let faults = [Fault::DenseGradient { variable }, Fault::LearningRate { variable }];
        for (read, fault) in reads.iter().zip(faults).rev() {
            let code = self.ready.add_fault(fault);
            let operation =
                Operation::check(self.common.gpu, &self.tensor(read)?, None, self.common.status, code)?;
            self.ready.tasks.push(Task::Check { instruction: number, operation });
        }
        Ok(())
    }

    /// The kernels of an instruction on dense tensors.
    fn operation(&mut self, instruction: &Instruction) -> Result<Operation, Error> {
        let gpu = self.common.gpu;
        let reads = instruction.reads.iter().map(|read| self.tensor(read)).collect::<Result<Vec<_>, _>>()?;
        let result = self.tensor(&instruction.writes[0])?;
        Ok(match instruction.kind {
            // A lone replica's sum is its own part.
            Kind::Copy | Kind::AllReduce => Operation::copy(gpu, &reads[0], &result)?,
            Kind::Convert => Operation::convert(gpu, &reads[0], &result)?,
            Kind::Map(ref terms) => Operation::map(gpu, terms, &reads, &result)?,
            Kind::Product { ref terms, .. } => {
                let product = Operation::product(gpu, &reads[0], &reads[1], &result)?;
                if terms[..] == [Term::Own] {
                    product
                } else {
                    product.then(Operation::map(gpu, terms, &reads, &result)?)
                }
            }
            Kind::Pairs => Operation::pairs(gpu, &reads[0], reads.get(1), &result)?,
            Kind::Reduce(reduction) => {
                let shape = [0, 1, 2].map(|axis| reads[0].axes[axis].0);
                Operation::reduce(gpu, reduction, &reads[0], shape, &result)?
            }
            Kind::LookUp(_)
            | Kind::Scatter(_)
            | Kind::Descend(..)
            | Kind::CheckUpdate(_)
            | Kind::Factor(_)
            | Kind::Solve(_)
            | Kind::Benchmark(_)
            | Kind::Replicas => unreachable!("these have tasks of their own"),
        })
    }

    /// Adds the transfers after which `site` has the places of these `regions`, as far as they have values.
    fn bring<'r>(&mut self, regions: impl IntoIterator<Item = &'r Region>, site: Site) -> Result<(), Error> {
        for region in regions {
            let declared = &self.common.plan.declared;
            let copies = self.copies.entry(region.place).or_insert_with(|| match region.place {
                Place::Variable(variable) => vec![self.common.placement.variables[variable]],
                Place::Stream(stream) if declared.streams[stream].direction == crate::Direction::Input => {
                    vec![Site::Host]
                }
                Place::Stream(_) | Place::Temporary(_) => Vec::new(),
            });
            if copies.is_empty() || copies.contains(&site) {
                continue;
            }
            copies.push(site);
            let transfer = self.transfer(region)?;
            self.ready.tasks.push(if site == Site::Device {
                Task::Upload(transfer)
            } else {
                Task::Download(transfer)
            });
        }
        Ok(())
    }

    fn transfer(&mut self, region: &Region) -> Result<Transfer, Error> {
        let declared = &self.common.plan.declared;
        let bytes = match region.place {
            Place::Variable(variable) => declared.variables[variable].bytes(),
            Place::Stream(stream) => declared.streams[stream].bytes(),
            Place::Temporary(temporary) => self.bytes_of_temporaries[temporary],
        };
        Ok(Transfer {
            region: region.clone(),
            storage: self.common.buffers.storage(self.block, region.place)?,
            bytes,
        })
    }

    fn tensor(&mut self, region: &Region) -> Result<Tensor, Error> {
        self.common.buffers.tensor(self.block, region)
    }

    fn is_on_shard(&self, instruction: &Instruction) -> bool {
        is_on_shard(&self.common.plan.declared, instruction, self.common.is_shared)
    }
}
