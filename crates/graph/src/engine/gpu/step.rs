//! Does the tasks of one step.

use std::mem::take;

use bytemuck::bytes_of_mut;
use halfstep_comm::Group;
use halfstep_gpu::tensor::Operation;
use halfstep_gpu::{Buffer, Commands, Download};
use halfstep_kernels::memory;

use super::Offload;
use super::tables::OnTable;
use super::tasks::{Fault, TableOperands, Task, Tasks, Transfer};
use crate::Error;
use crate::engine::dispatch::{BAD_GRADIENT, BAD_LEARNING_RATE, refused_update, span};
use crate::engine::replica::OnHost;
use crate::engine::tables::optimizer_and_step;
use crate::plan::{Instruction, Kind, Place};

/// Steps that neither check nor give outputs need no wait. One after so many keeps a long repeat open to cancellation.
const MOST_STEPS_AHEAD: usize = 64;

/// One step of a replica with a GPU.
pub(in crate::engine) struct Step<'a, 'r, 'b, 'h> {
    host: OnHost<'r, 'b, 'h>,
    commands: &'a mut Commands,
    tasks: &'a Tasks,
    status: &'a Buffer,
    sent_inputs: &'a mut [Option<usize>],
    /// What has been recorded since the step was last settled.
    has_checks: bool,
    outputs: Vec<(&'a Transfer, Download)>,
}

impl<'a, 'r, 'b, 'h> Step<'a, 'r, 'b, 'h> {
    pub(in crate::engine) fn run(offload: &'a mut Offload, host: OnHost<'r, 'b, 'h>) -> Result<(), Error> {
        let Offload { commands, blocks, status, sent_inputs, steps_since_wait, .. } = offload;
        let tasks = &blocks[host.block.number];
        let waits_before = commands.gpu().traffic().waits;
        let mut step =
            Self { host, commands, tasks, status, sent_inputs, has_checks: false, outputs: Vec::new() };
        if let Err(error) = tasks.tasks.iter().try_for_each(|task| step.take(task)) {
            // The checks that are under way came before the host's, so their faults do too.
            let earlier = if step.has_checks { step.settle() } else { Ok(()) };
            step.commands.discard();
            return earlier.and(Err(error));
        }

        let commands = step.commands;
        commands.submit();
        *steps_since_wait =
            if commands.gpu().traffic().waits > waits_before { 0 } else { *steps_since_wait + 1 };
        if *steps_since_wait == MOST_STEPS_AHEAD {
            *steps_since_wait = 0;
            commands.finish()?;
        }
        Ok(())
    }

    fn take(&mut self, task: &'a Task) -> Result<(), Error> {
        match *task {
            Task::Upload(ref transfer) => self.upload(transfer)?,
            Task::Download(ref transfer) => self.download(transfer)?,
            Task::Output(ref transfer) => self.request_output(transfer)?,
            Task::OnHost { instruction } => self.host.execute(self.instruction(instruction))?,
            Task::OnDevice { instruction, ref operation } => self.launch(instruction, operation),
            Task::Check { instruction, ref operation } => self.check(instruction, operation),
            Task::CheckDescent { instruction, ref limit, ref operation } => {
                self.check_descent(instruction, limit)?;
                self.check(instruction, operation);
            }
            Task::CheckDescentOnHost { instruction } => {
                self.host.check_descent(self.instruction(instruction))?
            }
            Task::OnTable { instruction, ref operands } => self.on_table(instruction, operands)?,
            Task::Settle => self.settle()?,
            Task::Meet => Group::of(self.host.run.communicator).barrier()?,
        }
        Ok(())
    }

    fn instruction(&self, number: usize) -> &'r Instruction {
        &self.host.block.instructions[number]
    }

    fn launch(&mut self, instruction: usize, operation: &Operation) {
        operation.run(self.commands);
        self.commands.end_span(span(self.instruction(instruction)));
    }

    fn check(&mut self, instruction: usize, operation: &Operation) {
        if !self.has_checks {
            self.commands.clear(self.status, 0..size_of::<u32>());
            self.has_checks = true;
        }
        self.launch(instruction, operation);
    }

    /// The host's part of the check of a table's update.
    fn check_descent(&mut self, number: usize, limit: &Buffer) -> Result<(), Error> {
        let instruction = self.instruction(number);
        let Kind::Descend(bagging, settings) = instruction.kind else {
            unreachable!("the task is for an update")
        };
        let machine = self.host.run.machine;
        let largest = self.host.borrow(&[], |sources, _, tables| {
            optimizer_and_step(settings, sources, &instruction.reads).0.check()?;
            let batch = tables.checked_batch(machine, bagging, sources, instruction)?;
            Ok::<_, Error>(batch.gradient_limit(machine.cpu))
        })?;
        Ok(self.commands.upload(limit, 0, &[largest])?)
    }

    fn on_table(&mut self, number: usize, operands: &TableOperands) -> Result<(), Error> {
        let instruction = self.instruction(number);
        let is_written_on_host = operands.pooled.is_none() && matches!(instruction.kind, Kind::LookUp(_));
        let writes = if is_written_on_host { &instruction.writes[..] } else { &[] };
        let run = self.host.run;
        let commands = &mut *self.commands;
        self.host.borrow(writes, |sources, [place, ..], tables| {
            OnTable { run, commands, tables, sources, instruction, operands }.run(place)
        })?;
        self.commands.end_span(span(instruction));
        Ok(())
    }

    fn upload(&mut self, transfer: &Transfer) -> Result<(), Error> {
        self.host.borrow(&[], |sources, _, _| {
            let bytes = &sources.place::<u8>(&transfer.region)[..transfer.bytes];
            if let Place::Stream(stream) = transfer.region.place {
                // An input with one value for all steps of a run is sent once.
                let address = Some(bytes.as_ptr().addr());
                if std::mem::replace(&mut self.sent_inputs[stream], address) == address {
                    return Ok(());
                }
            }
            Ok(transfer.storage.write(self.commands, bytes)?)
        })
    }

    fn download(&mut self, transfer: &Transfer) -> Result<(), Error> {
        if let Place::Variable(variable) = transfer.region.place
            && self.host.memory.variables[variable].is_empty()
        {
            self.host.memory.variables[variable] = memory::Buffer::zeros(transfer.bytes, 1)?;
        }
        self.host.borrow(std::slice::from_ref(&transfer.region), |_, [place, ..], _| {
            let len = transfer.bytes.min(place.len());
            Ok(transfer.storage.read(self.commands, &mut place[..len])?)
        })
    }

    fn request_output(&mut self, transfer: &'a Transfer) -> Result<(), Error> {
        let is_bound =
            self.host.borrow(std::slice::from_ref(&transfer.region), |_, [place, ..], _| !place.is_empty());
        if is_bound {
            let download = self.commands.download(&transfer.storage.parts()[0], 0..transfer.bytes)?;
            self.outputs.push((transfer, download));
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<(), Error> {
        let mut status = 0u32;
        if take(&mut self.has_checks) {
            let download = self.commands.download(self.status, 0..size_of::<u32>())?;
            self.commands.receive(download, bytes_of_mut(&mut status))?;
        }
        for (transfer, download) in take(&mut self.outputs) {
            let region = std::slice::from_ref(&transfer.region);
            self.host.borrow(region, |_, [place, ..], _| self.commands.receive(download, place))?;
        }
        if status == 0 { Ok(()) } else { Err(self.explain(self.tasks.fault(status))) }
    }

    /// The error that the host's own check would have given.
    fn explain(&mut self, fault: &Fault) -> Error {
        let plan = self.host.run.plan;
        match *fault {
            Fault::LearningRate { variable } => refused_update(plan, variable, BAD_LEARNING_RATE),
            Fault::DenseGradient { variable } => refused_update(plan, variable, BAD_GRADIENT),
            Fault::TableGradient { instruction, ref gradient } => {
                let instruction = self.instruction(instruction);
                let variable = instruction.writes[0].place.variable().expect("the plan was checked");
                // An input is on the host already.
                let is_input = matches!(gradient.region.place, Place::Stream(_));
                let fetched = if is_input { Ok(()) } else { self.download(gradient) };
                let found = fetched.and_then(|()| self.host.check_descent(instruction));
                found.err().unwrap_or_else(|| refused_update(plan, variable, BAD_GRADIENT))
            }
        }
    }
}
