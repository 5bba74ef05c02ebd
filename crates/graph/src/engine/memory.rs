//! One replica's memory, and how an instruction borrows the regions that it reads and writes.

use std::mem::take;
use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use halfstep_dense::{Factorization, Report};
use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{Matrix, Order, Team};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::binding::{Binding, Bytes};
use super::shard::Shard;
use super::warnings::Warnings;
use crate::dtype::with_type;
use crate::plan::{Block, Declarations, Place, Region, Signature, Start, Variable};
use crate::{Element, Error, Executable};

/// What a replica has that borrows from the host, and what its solves have found.
pub struct Held<'h> {
    /// By stream.
    pub(super) lent: Vec<Option<Lent<'h>>>,
    pub(super) factors: Vec<Option<(Factorization<'h>, Report)>>,
    /// Of the current run.
    pub(super) warnings: Warnings,
}

pub(super) enum Lent<'h> {
    /// Only the solver reads one that is column-major.
    Borrowed(&'h [u8], Order),
    Copied(Buffer<f64>),
    /// This replica's part of a matrix that only the solver reads, on a grid.
    Share(Matrix<'h>),
}

impl Held<'_> {
    pub(super) fn new(declared: &Declarations) -> Self {
        Self {
            lent: declared.streams.iter().map(|_| None).collect(),
            factors: declared.factors.iter().map(|_| None).collect(),
            warnings: Warnings::default(),
        }
    }
}

pub(super) struct Memory {
    pub(super) variables: Vec<Buffer<u8>>,
    arena: Buffer<u8>,
    /// For each stream in this run: its binding, and the steps that have used it.
    cursors: Vec<(Option<usize>, usize)>,
}

impl Memory {
    pub(super) fn new(executable: &Executable, team: &Team, shard: Shard) -> Result<Self, Error> {
        let (plan, mut variables) = (executable.plan(), Vec::new());
        for (index, variable) in plan.declared.variables.iter().enumerate() {
            let mut bytes = Buffer::zeros(variable.bytes_among(shard.count), 1)?;
            match variable.start {
                Start::Stored => shard.take(variable, 0, &executable.0.stored[&index], &mut bytes),
                Start::Uniform { .. } if variable.is_sharded => {
                    with_type!(variable.dtype, T => fill_shard::<T>(shard, variable, &mut bytes))
                }
                start => with_type!(variable.dtype, T => fill::<T>(team, start, cast_slice_mut(&mut bytes))),
            }
            variables.push(bytes);
        }
        Ok(Self {
            variables,
            arena: Buffer::zeros(plan.arena_bytes, 1)?,
            cursors: vec![(None, 0); plan.declared.streams.len()],
        })
    }

    /// Resets the `streams` that the program uses.
    pub(super) fn begin_run(&mut self, streams: impl Iterator<Item = usize>, bindings: &[Binding<'_>]) {
        streams.for_each(|stream| self.cursors[stream] = (None, 0));
        bindings
            .iter()
            .enumerate()
            .for_each(|(position, binding)| self.cursors[binding.stream].0 = Some(position));
    }

    pub(super) fn end_step(&mut self, block: &Block) {
        block.streams.iter().for_each(|&stream| self.cursors[stream].1 += 1);
    }

    /// Calls `work` with all that can be read, and with the whole places of up to three `writes`. That of an output
    /// without a binding is empty.
    pub(super) fn borrow<'h, R>(
        &mut self,
        (block, streams): (&Block, &[Signature]),
        (bindings, lent): (&mut [Binding<'_>], &[Option<Lent<'h>>]),
        writes: &[Region],
        work: impl FnOnce(&Sources<'_, 'h>, [&mut [u8]; 3]) -> R,
    ) -> R {
        let (mut taken, mut output, mut gap) = (<[Buffer<u8>; 3]>::default(), None, 0..0);
        for (write, taken) in writes.iter().zip(&mut taken) {
            match write.place {
                Place::Variable(index) => *taken = take(&mut self.variables[index]),
                Place::Temporary(index) => gap = block.temporaries[index].clone(),
                Place::Stream(stream) => {
                    let (position, turn) = self.cursors[stream];
                    if let Some((position, Bytes::Output(bytes))) =
                        position.map(|position| (position, &mut bindings[position].bytes))
                    {
                        output = Some((position, piece(bytes.len(), &streams[stream], turn), take(bytes)));
                    }
                }
            }
        }
        let (before, rest) = self.arena.split_at_mut(gap.start);
        let (temporary, after) = rest.split_at_mut(gap.len());
        let mut places = taken.each_mut().map(|buffer| &mut buffer[..]);
        if let Some((_, piece, bytes)) = &mut output {
            places[0] = &mut bytes[piece.clone()];
        } else if !temporary.is_empty() {
            places[0] = temporary;
        }
        let (variables, cursors) = (&self.variables[..], &self.cursors[..]);
        let result = work(
            &Sources { block, streams, bindings, lent, variables, cursors, before, after: (gap.end, after) },
            places,
        );

        if let Some((position, _, bytes)) = output {
            bindings[position].bytes = Bytes::Output(bytes);
        }
        for (write, taken) in writes.iter().zip(taken) {
            if let Place::Variable(index) = write.place {
                self.variables[index] = taken;
            }
        }
        result
    }
}

/// All memory but what the current instruction writes.
pub(super) struct Sources<'a, 'h> {
    block: &'a Block,
    streams: &'a [Signature],
    bindings: &'a [Binding<'a>],
    lent: &'a [Option<Lent<'h>>],
    variables: &'a [Buffer<u8>],
    cursors: &'a [(Option<usize>, usize)],
    /// The arena around the written temporary.
    before: &'a [u8],
    after: (usize, &'a [u8]),
}

impl<'a, 'h> Sources<'a, 'h> {
    /// The whole place of a region, to which its view applies.
    pub(super) fn place<T: Pod>(&self, region: &Region) -> &'a [T] {
        cast_slice(match region.place {
            Place::Variable(index) => &self.variables[index],
            Place::Temporary(index) => {
                let Range { start, end } = self.block.temporaries[index];
                if start < self.after.0 {
                    &self.before[start..end]
                } else {
                    &self.after.1[start - self.after.0..end - self.after.0]
                }
            }
            Place::Stream(stream) => match (self.cursors[stream], &self.lent[stream]) {
                ((Some(position), turn), _) => {
                    let bytes = self.bindings[position].view();
                    &bytes[piece(bytes.len(), &self.streams[stream], turn)]
                }
                (_, Some(Lent::Borrowed(bytes, _))) => bytes,
                (_, Some(Lent::Copied(values))) => cast_slice(values),
                (_, None | Some(Lent::Share(_))) => {
                    unreachable!("the engine checked that every input is given")
                }
            },
        })
    }

    /// The values of a contiguous region, or their bytes.
    pub(super) fn values<T: Pod>(&self, region: &Region) -> &'a [T] {
        cast_slice(&self.place::<u8>(region)[bytes_of(region)])
    }

    /// This replica's part of a matrix, if the host has lent only that.
    pub(super) fn share(&self, region: &Region) -> Option<Matrix<'h>> {
        let Place::Stream(stream) = region.place else { return None };
        let (None, Some(Lent::Share(share))) = (self.cursors[stream].0, &self.lent[stream]) else {
            return None;
        };
        Some(share.clone())
    }

    /// A contiguous region that the host has lent beyond this run, and its order.
    pub(super) fn lent(&self, region: &Region) -> Option<(&'h [f64], Order)> {
        let Place::Stream(stream) = region.place else { return None };
        let (None, Some(Lent::Borrowed(bytes, order))) = (self.cursors[stream].0, &self.lent[stream]) else {
            return None;
        };
        Some((cast_slice(&bytes[bytes_of(region)]), *order))
    }
}

/// The values of a contiguous region within its `place`, or their bytes.
pub(super) fn values_mut<'a, T: Pod>(place: &'a mut [u8], region: &Region) -> &'a mut [T] {
    cast_slice_mut(&mut place[bytes_of(region)])
}

fn bytes_of(region: &Region) -> Range<usize> {
    region.view.offset * region.dtype.bytes()..(region.view.offset + region.view.len()) * region.dtype.bytes()
}

/// The part of a binding of `len` bytes that a step gets.
fn piece(len: usize, stream: &Signature, turn: usize) -> Range<usize> {
    let start = if len == stream.bytes() { 0 } else { turn * stream.bytes() };
    start..start + stream.bytes()
}

/// Each run of so many values has its own generator, so that neither threads nor shards change them.
const RUN: usize = 1 << 16;

fn fill<T: Element>(team: &Team, start: Start, values: &mut [T]) {
    team.for_each(values.chunks_mut(RUN).zip(0..), |(values, run)| fill_run(start, run, values));
}

fn fill_shard<T: Element>(shard: Shard, variable: &Variable, own: &mut [u8]) {
    let (len, mut values) = (variable.bytes() / size_of::<T>(), vec![T::zeroed(); RUN]);
    for (first, run) in (0..len).step_by(RUN).zip(0..) {
        let values = &mut values[..RUN.min(len - first)];
        fill_run(variable.start, run, values);
        shard.take(variable, first * size_of::<T>(), cast_slice(values), own);
    }
}

fn fill_run<T: Element>(start: Start, run: u64, values: &mut [T]) {
    match start {
        // Pages of zeros stay untouched until they are used.
        Start::Fill(0.0) | Start::Stored => {}
        Start::Fill(value) => values.fill(T::narrowed(value)),
        Start::Uniform { bound, seed } => {
            let mut random =
                Pcg64Mcg::seed_from_u64(Pcg64Mcg::seed_from_u64(seed).random::<u64>().wrapping_add(run));
            values.fill_with(|| T::narrowed(bound * (2.0 * random.random::<f64>() - 1.0)));
        }
    }
}
