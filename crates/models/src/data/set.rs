//! The training and validation rows after the first pass.

use std::ops::{ControlFlow, Range};

use halfstep_comm::Ranks;
use halfstep_io::MemoryError;
use halfstep_io::records::room;
use halfstep_kernels::vector::prefetch;

use super::batch::{Batch, Draft, Feature, Label, Shape};
use super::encoder::Encoder;
use super::pairs::{MOST_BITS, Pairs};
use super::spill::Spill;
use super::target::{Target, Totals};
use super::words::RowFormat;
use super::{AHEAD, CHUNK};
use crate::Error;
use crate::overlap::Emit;

/// The table of pairs has so many rows for each pair that was met, so that few share one.
const ROWS_FOR_A_PAIR: usize = 4;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Training,
    Validation,
}

/// All that the first pass decides. A checkpoint keeps it, so that a resumed run decides nothing again.
pub(crate) struct Encoding {
    pub(crate) encoder: Encoder,
    /// For each row of the table, one over its uses in an epoch.
    pub(crate) shares: Vec<f32>,
}

/// The rows that this process has read, and what is known of those of all processes.
pub(crate) struct DataSet {
    pub(crate) encoder: Encoder,
    /// As in [`Encoding`].
    pub(crate) shares: Vec<f32>,
    /// The same for the table of pairs.
    pub(super) pair_shares: Vec<f32>,
    pub(super) parts: [Spill; 2],
    pub(super) format: RowFormat,
    /// For each field and token, its row of the table.
    pub(super) rows_of_tokens: Vec<Vec<u32>>,
    /// The number of the positive class in the spilled rows.
    pub(super) positive: u32,
    /// Of all processes, with the positive class second.
    pub(super) totals: [Totals; 2],
    /// That of the first labels of a regression.
    pub(super) median: f64,
    /// The most values in the bags of one row.
    pub(super) most_entries: usize,
    /// The shares that the rows are divided into.
    pub(crate) division: usize,
    /// Whether this process has only its own share.
    pub(crate) is_divided: bool,
    pub(crate) rows_in_file: u64,
    /// A hash of every row's label, part and used cells. It does not depend on how they are encoded.
    pub(crate) fingerprint: u64,
    /// A hash of all spilled rows, by which a checkpoint of version 1 knows its data.
    pub(crate) hash_of_tokens: u64,
}

/// How the rows of a step are cut into slices: one for each replica, or several for the threads of one.
#[derive(Clone)]
pub(crate) struct Slicing {
    /// The most rows in all slices.
    pub(crate) rows: usize,
    pub(crate) shape: Shape,
    pub(crate) slices: usize,
    /// Those that this process takes.
    pub(crate) own: Range<usize>,
}

/// Which steps of an epoch are wanted.
#[derive(Clone, Copy)]
pub(crate) struct Steps {
    /// It fixes the order of the rows.
    pub(crate) seed: u64,
    /// The rows of all processes that have been taken already, and the steps that took them.
    pub(crate) rows_done: u64,
    pub(crate) done: u64,
    pub(crate) most: u64,
}

impl Steps {
    pub(crate) const ALL: Self = Self { seed: 0, rows_done: 0, done: 0, most: u64::MAX };
}

impl DataSet {
    pub(crate) fn totals(&self, part: Part) -> &Totals {
        &self.totals[part as usize]
    }

    /// Those of all processes.
    pub(crate) fn rows(&self, part: Part) -> u64 {
        self.totals(part).all_rows()
    }

    /// What a row's weight is divided by, so that the weights in training have a mean of one.
    fn mean_weight(&self) -> f64 {
        self.totals(Part::Training).weight() / self.rows(Part::Training) as f64
    }

    /// The mean label in training: the share of positives, or the mean of a number.
    pub(crate) fn base_rate(&self) -> f64 {
        match self.encoder.target {
            Target::Classes(_) => self.totals(Part::Training).positive_share(),
            Target::Number { .. } => self.totals(Part::Training).moments(self.median).0,
        }
    }

    /// The validation log-loss, or root mean square error, of a model that gives every row the base rate.
    pub(crate) fn loss_of_base_rate(&self) -> f64 {
        let predicted = self.base_rate();
        let validation = self.totals(Part::Validation);
        if self.encoder.target.classes().is_none() {
            let (mean, deviation) = validation.moments(self.median);
            return deviation.hypot(mean - predicted);
        }
        let observed = validation.positive_share();
        -observed * libm::log(predicted) - (1.0 - observed) * libm::log(1.0 - predicted)
    }

    /// The entries for which a slice of so many `rows` has room. Most slices then fill all their rows.
    pub(crate) fn room_for_entries(&self, rows: usize) -> usize {
        if self.encoder.sizes.bags == 0 {
            return 0;
        }
        ((1.1 * self.mean_entries() * rows as f64).ceil() as usize).max(self.most_entries).max(1)
    }

    /// The values that the bags of a training row have on average. Version 1 puts them in slots instead.
    pub(crate) fn mean_entries(&self) -> f64 {
        if self.encoder.sizes.bags > 0 {
            self.totals(Part::Training).entries / self.rows(Part::Training) as f64
        } else {
            0.0
        }
    }

    pub(crate) fn most_entries(&self) -> usize {
        if self.encoder.sizes.bags > 0 { self.most_entries } else { 0 }
    }

    /// The embeddings that a training row adds up. One in a bag counts as the square of its factor, and the result is
    /// the root mean square over the rows, since a row's pairs grow with the square of its width.
    pub(crate) fn width(&self, ranks: &Ranks) -> Result<f64, Error> {
        let slots = self.encoder.fields.iter().filter(|field| !field.is_bag).count();
        if slots == self.encoder.fields.len() {
            return Ok(slots as f64);
        }
        let mut sum_of_squares = [0.0];
        self.parts[Part::Training as usize].visit(0, |words| {
            let factors = self.features(words).map(|feature| f64::from(feature.factor));
            let width = slots as f64 + factors.map(|factor| factor * factor).sum::<f64>();
            sum_of_squares[0] += width * width;
            Ok(ControlFlow::Continue(()))
        })?;
        if self.is_divided {
            ranks.all().all_reduce(&mut sum_of_squares, |a, b| a + b)?;
        }
        Ok((sum_of_squares[0] / self.rows(Part::Training) as f64).sqrt())
    }

    /// Gives the encoder pairs, in a table that is sized for those in the training rows.
    pub(crate) fn add_pairs(&mut self, ranks: &Ranks) -> Result<(), Error> {
        let most = self.rows(Part::Training) as usize * super::pairs::count(self.encoder.sizes.slots);
        let bits_for = |pairs: usize| (ROWS_FOR_A_PAIR * pairs).next_power_of_two().ilog2().min(MOST_BITS);
        self.encoder.set_pairs(bits_for(most));
        let uses = self.count_pairs(ranks)?;
        let bits = bits_for(uses.iter().filter(|&&count| count > 0.0).count());
        self.encoder.set_pairs(bits);
        // A smaller table takes fewer of the highest bits, so each of its rows is a run of the larger one's.
        self.pair_shares =
            uses.chunks(uses.len() >> bits).map(|run| 1.0 / run.iter().sum::<f32>().max(1.0)).collect();
        Ok(())
    }

    /// Finds the shares of the pairs that the encoder has.
    pub(super) fn share_known_pairs(&mut self, ranks: &Ranks) -> Result<(), Error> {
        if self.encoder.pairs.bits > 0 {
            self.pair_shares = self.count_pairs(ranks)?;
            self.pair_shares.iter_mut().for_each(|uses| *uses = 1.0 / uses.max(1.0));
        }
        Ok(())
    }

    /// The uses of each row in the table of pairs.
    fn count_pairs(&self, ranks: &Ranks) -> Result<Vec<f32>, Error> {
        let Pairs { bits, ref list, .. } = self.encoder.pairs;
        let mut uses = room::zeros::<f32>(1 << bits)?;
        let mut of_row = vec![0; list.len()];
        let shape = Shape { rows: CHUNK, entries: usize::MAX };
        let slicing = Slicing { rows: CHUNK, shape, slices: 1, own: 0..1 };
        self.drafts(Part::Training, &slicing, Steps::ALL, &mut |drafts| {
            for cells in drafts[0].cells.chunks(self.encoder.sizes.slots) {
                self.encoder.pairs.hash(cells, &mut of_row);
                of_row.iter().for_each(|&row| uses[row as usize] += 1.0);
            }
            Ok(())
        })?;
        if self.is_divided {
            ranks.all().all_reduce(&mut uses, |a, b| a + b)?;
        }
        Ok(uses)
    }

    /// Emits this process's slices of each step. If the rows are divided, it may run out before the others do.
    pub(crate) fn drafts(
        &self,
        part: Part,
        slicing: &Slicing,
        steps: Steps,
        emit: Emit<'_, Vec<Draft>>,
    ) -> Result<(), Error> {
        let spill = &self.parts[part as usize];
        let mut slicing = slicing.clone();
        let mut rows_to_skip = steps.rows_done;
        let mut steps_to_skip = 0;
        if self.is_divided {
            // Each rank spreads its rows over all steps.
            let all_steps = self.rows(part).div_ceil(slicing.rows as u64).max(1);
            slicing = Slicing {
                rows: spill.rows.div_ceil(all_steps).max(1) as usize,
                slices: 1,
                own: 0..1,
                ..slicing
            };
            rows_to_skip = 0;
            steps_to_skip = steps.done;
        }
        let mut cutter = Cutter::new(slicing);
        let mut features = Vec::new();
        let mut steps_left = steps.most;
        let mut end_step = |cutter: &mut Cutter| {
            let mut drafts = cutter.take();
            if steps_to_skip > 0 {
                steps_to_skip -= 1;
            } else if steps_left > 0 {
                drafts.iter_mut().for_each(|draft| self.resolve(draft));
                emit(drafts)?;
                steps_left -= 1;
            }
            Ok::<_, Error>(if steps_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        spill.visit(steps.seed, |words| {
            if rows_to_skip > 0 {
                rows_to_skip -= 1;
                return Ok(ControlFlow::Continue(()));
            }
            let entries = if self.encoder.is_positional() { 0 } else { self.format.features(words).len() };
            if !cutter.makes_room(entries) && end_step(&mut cutter)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            if let Some(draft) = cutter.add(entries) {
                features.clear();
                features.extend(self.features(words));
                self.put(draft, words, &mut features)?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if cutter.rows > 0 {
            let _ = end_step(&mut cutter)?;
        }
        Ok(())
    }

    /// The batch of a `draft` to train on.
    pub(crate) fn finish(&self, draft: &Draft, shape: Shape) -> Result<Batch, MemoryError> {
        let mut batch = draft.finish(&self.encoder, shape)?;
        batch.shares = gather(&self.shares, &batch.indices)?;
        batch.pair_shares = gather(&self.pair_shares, &batch.pairs)?;
        // The table's first row is for what is empty, and the first pair fills up a batch.
        batch.shares.iter_mut().zip(&batch.indices).filter(|own| *own.1 == 0).for_each(|own| *own.0 = 0.0);
        batch.pair_shares[batch.rows * self.encoder.pairs.list.len()..].fill(0.0);
        Ok(batch)
    }

    /// Adds a row with the tokens of its columns, which [`resolve`](Self::resolve) turns into rows of the table.
    #[inline]
    fn put(&self, draft: &mut Draft, words: &[u32], features: &mut [Feature]) -> Result<(), MemoryError> {
        let outcome = self.format.outcome(words);
        let value = match self.encoder.target {
            Target::Classes(_) => f32::from(u32::from(outcome.class) == self.positive),
            Target::Number { .. } => self.encoder.target.standardized(outcome.value),
        };
        let weight = if self.format.has_weight {
            (f64::from(outcome.weight) / self.mean_weight()) as f32
        } else {
            1.0
        };
        let tokens = self.format.tokens(words);
        let cells = self.encoder.columns_of_slots.iter().map(|&column| tokens[column]);
        draft.push(&self.encoder, cells, features, Some(Label { value, weight }))
    }

    fn features(&self, words: &[u32]) -> impl Iterator<Item = Feature> {
        self.format.features(words).iter().map(|&[column, token, value]| {
            let field = self.encoder.columns[column as usize].fields.start;
            let row = self.row_of(field, token);
            Feature { field: field as u32, row, factor: self.encoder.scaled(row, f32::from_bits(value)) }
        })
    }

    fn resolve(&self, draft: &mut Draft) {
        let slots = self.encoder.columns_of_slots.len();
        for (index, field) in self.encoder.fields.iter().enumerate().filter(|(_, field)| !field.is_bag) {
            for cell in (field.first_slot..draft.cells.len()).step_by(slots) {
                let later = draft.cells.get(cell + AHEAD * slots);
                let later = later.and_then(|&token| self.rows_of_tokens[index].get(token as usize));
                prefetch(later.map_or(&[], std::slice::from_ref));
                draft.cells[cell] = self.row_of(index, draft.cells[cell].cast_unsigned()).cast_signed();
            }
        }
    }

    #[inline]
    fn row_of(&self, field: usize, token: u32) -> u32 {
        let known = self.rows_of_tokens[field].get(token as usize).copied();
        known.unwrap_or_else(|| self.encoder.fields[field].row_of_overflow(token))
    }
}

fn gather(values: &[f32], indices: &[i32]) -> Result<Vec<f32>, MemoryError> {
    let mut gathered = room::zeros(indices.len())?;
    for (own, &index) in gathered.iter_mut().zip(indices) {
        *own = values[index as usize];
    }
    Ok(gathered)
}

/// Deals consecutive rows out to the slices of a step. All processes cut alike, and each keeps its own slices.
struct Cutter {
    slicing: Slicing,
    drafts: Vec<Draft>,
    /// The rows of the step so far.
    rows: usize,
    /// The slice that is being filled, and what it holds.
    slice: usize,
    filled: Shape,
}

impl Cutter {
    const EMPTY: Shape = Shape { rows: 0, entries: 0 };

    fn new(slicing: Slicing) -> Self {
        Self {
            drafts: vec![Draft::default(); slicing.own.len()],
            slicing,
            rows: 0,
            slice: 0,
            filled: Self::EMPTY,
        }
    }

    /// Moves on to a slice with room for a row of so many `entries`, and returns whether the step has one.
    fn makes_room(&mut self, entries: usize) -> bool {
        let room = self.slicing.shape;
        if self.filled.rows == room.rows || entries > room.entries - self.filled.entries {
            self.slice += 1;
            self.filled = Self::EMPTY;
        }
        self.rows < self.slicing.rows && self.slice < self.slicing.slices
    }

    /// Counts a row, and returns its draft if that is this process's.
    fn add(&mut self, entries: usize) -> Option<&mut Draft> {
        self.rows += 1;
        self.filled.rows += 1;
        self.filled.entries += entries;
        self.drafts.get_mut(self.slice.checked_sub(self.slicing.own.start)?)
    }

    fn take(&mut self) -> Vec<Draft> {
        std::mem::replace(self, Self::new(self.slicing.clone())).drafts
    }
}
