//! The device's memory for a plan's variables, streams and temporaries.

use std::collections::HashMap;
use std::ops::Range;

use halfstep_gpu::table::{States, Storage, Table};
use halfstep_gpu::tensor::{Number, Tensor};
use halfstep_gpu::{Buffer, Gpu};

use super::placement::{Placement, Site};
use crate::plan::{Block, Instruction, Kind, Place, Plan, Region};
use crate::{DType, Error};

/// Allocates each place when it is first asked for.
pub(super) struct Buffers<'a> {
    gpu: &'a Gpu,
    plan: &'a Plan,
    replicas: usize,
    /// The bytes in each part of the variables that are too large for one buffer.
    part_bytes: HashMap<usize, usize>,
    storages: HashMap<Key, Storage>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Variable(usize),
    Stream(usize),
    /// Temporaries with the same bytes of the arena are never alive together, so they share a buffer.
    Arena(Range<usize>),
}

impl<'a> Buffers<'a> {
    /// Fails if the variables of one of so many `replicas` have no room.
    pub(super) fn new(
        gpu: &'a Gpu,
        plan: &'a Plan,
        placement: &Placement,
        replicas: usize,
    ) -> Result<Self, Error> {
        let placed = plan.declared.variables.iter().zip(&placement.variables);
        let on_device = placed.filter(|&(_, &site)| site == Site::Device);
        gpu.require(on_device.map(|(variable, _)| variable.bytes_among(replicas) as u64).sum())?;

        let mut buffers = Self { gpu, plan, replicas, part_bytes: HashMap::new(), storages: HashMap::new() };
        for instruction in plan.instructions() {
            for (region, part_bytes) in buffers.splits(instruction) {
                buffers.part_bytes.extend(region.place.variable().map(|variable| (variable, part_bytes)));
            }
        }
        Ok(buffers)
    }

    pub(super) fn of_variable(&mut self, variable: usize) -> Result<Storage, Error> {
        self.allocated(Key::Variable(variable))
    }

    pub(super) fn storage(&mut self, block: &Block, place: Place) -> Result<Storage, Error> {
        self.allocated(key(block, place))
    }

    /// Refuses a table that is in parts.
    pub(super) fn buffer(&mut self, block: &Block, place: Place) -> Result<Buffer, Error> {
        match self.storage(block, place)?.parts() {
            [buffer] => Ok(buffer.clone()),
            _ => Err(self.too_large(&key(block, place))),
        }
    }

    pub(super) fn tensor(&mut self, block: &Block, region: &Region) -> Result<Tensor, Error> {
        let buffer = self.buffer(block, region.place)?;
        Ok(Tensor {
            buffer,
            number: number(region.dtype),
            offset: region.view.offset,
            axes: region.view.axes.clone(),
        })
    }

    /// This replica's rows of the table of a look-up or an update, and the states that the instruction changes.
    pub(super) fn table(
        &mut self,
        block: &Block,
        instruction: &Instruction,
    ) -> Result<(Table, States), Error> {
        let region = instruction.table().expect("it is an instruction on a table");
        let splits = self.splits(instruction);
        let mut storages = Vec::new();
        for (number, region) in table_and_states(instruction).iter().enumerate() {
            let split = region.place.variable().and_then(|variable| self.part_bytes.get(&variable).copied());
            if split != splits.get(number).map(|&(_, part_bytes)| part_bytes) {
                return Err(self.too_large(&key(block, region.place)));
            }
            storages.push(self.storage(block, region.place)?);
        }

        let mut storages = storages.into_iter();
        let table = Table {
            storage: storages.next().expect("the table comes first"),
            offset: region.view.offset,
            rows: self.own_rows(region),
            dim: region.view.axes[1].0,
            format: region.dtype.table_format().expect("the plan was checked"),
        };
        let mut states = States::default();
        if let Kind::Descend(_, settings) = instruction.kind {
            if settings.rule.has_row_state() {
                states.of_rows = storages.next();
            }
            states.of_values = storages.next();
        }
        Ok((table, states))
    }

    /// The table of `instruction` and its states, each with the bytes in a part, if they must be split.
    ///
    /// All are cut at the same rows, so the limit is that for a state of `f32` values.
    fn splits<'i>(&self, instruction: &'i Instruction) -> Vec<(&'i Region, usize)> {
        let Some(table) = instruction.table() else { return Vec::new() };
        let (rows, _) = table.view.axes[0];
        let (dim, _) = table.view.axes[1];
        let fitting_rows = self.gpu.adapter().binding_bytes as usize / (dim * size_of::<f32>());
        let is_whole = |region: &Region| {
            let variable = region.place.variable().map(|variable| &self.plan.declared.variables[variable]);
            variable.is_some_and(|variable| variable.bytes() == region.view.len() * region.dtype.bytes())
        };
        let regions = table_and_states(instruction);
        if self.own_rows(table) <= fitting_rows || !regions.iter().all(is_whole) {
            return Vec::new();
        }
        // An even number of rows is a whole number of words.
        let rows_in_part = (fitting_rows / 2).max(1) * 2;
        let with_bytes =
            |region: &'i Region| (region, region.view.len() / rows * region.dtype.bytes() * rows_in_part);
        regions.iter().map(with_bytes).collect()
    }

    fn own_rows(&self, table: &Region) -> usize {
        let (rows, _) = table.view.axes[0];
        if self.plan.declared.is_sharded(table.place) { rows.div_ceil(self.replicas) } else { rows }
    }

    fn allocated(&mut self, key: Key) -> Result<Storage, Error> {
        if let Some(storage) = self.storages.get(&key) {
            return Ok(storage.clone());
        }
        let (what, bytes) = self.describe(&key);
        let storage = match key {
            Key::Variable(variable) if self.part_bytes.contains_key(&variable) => {
                Storage::zeros(self.gpu, &what, bytes, self.part_bytes[&variable])?
            }
            _ => Storage::of(self.gpu.allocate(&what, bytes)?),
        };
        self.storages.insert(key, storage.clone());
        Ok(storage)
    }

    /// A place's name in a message, and its bytes.
    fn describe(&self, key: &Key) -> (String, usize) {
        let declared = &self.plan.declared;
        match *key {
            Key::Variable(index) => {
                let variable = &declared.variables[index];
                let name = variable.name.as_ref().map(|name| format!("the variable {name:?}"));
                (name.unwrap_or("a constant".to_owned()), variable.bytes_among(self.replicas))
            }
            Key::Stream(index) => {
                (format!("the stream {:?}", declared.streams[index].name), declared.streams[index].bytes())
            }
            Key::Arena(ref bytes) => ("an intermediate result".to_owned(), bytes.len()),
        }
    }

    fn too_large(&self, key: &Key) -> Error {
        let (name, bytes) = self.describe(key);
        let what = format!("{name}, which is used other than as a whole table,");
        halfstep_gpu::Error::TooLarge { what, bytes: bytes as u64, most: self.gpu.adapter().binding_bytes }
            .into()
    }
}

fn key(block: &Block, place: Place) -> Key {
    match place {
        Place::Variable(variable) => Key::Variable(variable),
        Place::Stream(stream) => Key::Stream(stream),
        Place::Temporary(temporary) => Key::Arena(block.temporaries[temporary].clone()),
    }
}

fn table_and_states(instruction: &Instruction) -> &[Region] {
    match instruction.kind {
        Kind::LookUp(_) => &instruction.reads[..1],
        _ => &instruction.writes,
    }
}

fn number(dtype: DType) -> Number {
    match dtype {
        DType::F32 => Number::F32,
        DType::F64 => Number::F64,
        DType::F16 => Number::F16,
        DType::Bf16 => Number::Bf16,
        DType::I32 => Number::I32,
        DType::I64 => Number::I64,
        DType::C128 => Number::C128,
    }
}
