//! The first pass over the training rows and the validation rows.

use std::ops::Range;

use halfstep_comm::Ranks;
use halfstep_io::Token;
use halfstep_io::records::{Guide, Rows};
use halfstep_kernels::Team;

use super::basis::Basis;
use super::columns::{Placement, Schema};
use super::division::{Division, Piece};
use super::guides::{ResumingGuide, TrainingGuide};
use super::holdout::Holdout;
use super::latest::{Order, Places};
use super::merge::gather;
use super::scan::{Scanner, Validation};
use super::source::Input;
use super::table::{Origin, Table};
use super::values::Conventions;
use super::vocabulary::Policy;
use super::{Data, DataSet, Version, watch};
use crate::{Error, Options, Watcher};

/// With more columns, a second encoding for each doubtful one would cost more time than it gains.
const MOST_COLUMNS_WITH_BOTH: usize = 128;

/// Reads the training rows.
pub(crate) struct FirstPass<'a> {
    pub(crate) data: &'a Data,
    pub(crate) options: &'a Options,
    pub(crate) team: Team,
    pub(crate) ranks: &'a Ranks,
    pub(crate) watcher: &'a dyn Watcher,
}

/// The shares of the training rows that a process has scanned.
pub(super) struct Scanned {
    pub(super) scanner: Scanner,
    pub(super) schema: Schema,
    pub(super) notes: Vec<String>,
    /// The hash of each share.
    pub(super) digests: Vec<u64>,
    /// The first sign that cells were misread.
    pub(super) contradiction: Option<Error>,
}

/// One try at the pass.
struct Attempt<'a> {
    inputs: &'a [Input],
    basis: &'a Basis,
    division: Division,
    /// The shares that this process reads.
    shares: Range<usize>,
    /// The conventions of each column, if the rows have been read before.
    learnt: Vec<Conventions>,
}

impl FirstPass<'_> {
    /// Reads the rows, and decides from them and from the options how they are encoded. If the `basis` is a
    /// checkpoint's, there is no data set unless they have its columns and classes.
    pub(crate) fn read(&self, mut basis: Basis) -> Result<Option<DataSet>, Error> {
        let _span = tracing::info_span!("first pass").entered();
        let inputs = &self.data.inputs(self.watcher)?;
        let group = self.ranks.all();
        let wanted_shares = match basis {
            Basis::Resumed { division, .. } => division,
            _ if basis.version() == Version::One || self.options.holdout_by.is_some() => 1,
            _ => group.size(),
        };
        let division = Division::new(inputs, wanted_shares);
        let count = division.0.len();
        let mut attempt = Attempt { inputs, basis: &basis, division, shares: 0..count, learnt: Vec::new() };
        if count > 1 && count == group.size() {
            attempt.shares = group.member()..group.member() + 1;
            // A range cannot tell its lines, so any fault is looked for again, by all ranks in all rows.
            let scanned = self.scan(&attempt).ok().flatten().filter(|own| own.contradiction.is_none());
            if self.watcher.is_cancelled() {
                return Err(halfstep_graph::Error::Cancelled.into());
            }
            let have_all_succeeded = !gather(group, &scanned.is_some())?.contains(&false);
            if let Some(scanned) = scanned.filter(|_| have_all_succeeded)
                && let Some(data) = self.conclude(scanned, &mut basis, count, true)?
            {
                return Ok(Some(data));
            }
            if matches!(basis, Basis::Resumed { .. }) {
                return Ok(None);
            }
            attempt = Attempt {
                inputs,
                basis: &basis,
                division: Division::whole(inputs),
                shares: 0..1,
                learnt: Vec::new(),
            };
        }

        let Some(mut scanned) = self.scan(&attempt)? else { return Ok(None) };
        // A late cell such as 13/02/2024 may show that earlier ones were misread. A pipe cannot be read again.
        if scanned.contradiction.is_some() && inputs.iter().all(Input::is_repeatable) {
            attempt.learnt =
                scanned.scanner.vocabularies.iter().map(|own| own.format().conventions).collect();
            drop(scanned);
            let Some(again) = self.scan(&attempt)? else { return Ok(None) };
            scanned = again;
        }
        if let Some(error) = scanned.contradiction.take() {
            return Err(error);
        }
        let count = attempt.division.0.len();
        self.conclude(scanned, &mut basis, count, false)
    }

    fn scan(&self, attempt: &Attempt<'_>) -> Result<Option<Scanned>, Error> {
        let Attempt { inputs, basis, .. } = *attempt;
        let version = basis.version();
        let mut progress = watch(self.watcher);
        let first_guide: &dyn Guide = match basis {
            Basis::Resumed { encoding, .. } => &ResumingGuide(&encoding.encoder),
            _ => &TrainingGuide { header: self.options.header, schema: basis.schema(), version },
        };
        let mut table = Table::open(&inputs[0], None, &mut progress, first_guide)?;
        let first = table.read(&self.team)?;
        let refuse = |reason| table.origin.refuse(reason);
        if first.is_empty() && inputs.len() == 1 {
            return Err(refuse("it has no rows".to_owned()));
        }
        let Some((schema, kinds)) = basis.schema_of(&table.layout, &first, self.options).map_err(refuse)?
        else {
            return Ok(None);
        };
        let allows_both = schema.own.columns.len() <= MOST_COLUMNS_WITH_BOTH;
        let policy = Policy { version, cap: self.options.category_cap(), allows_both };
        let vocabularies = basis.vocabularies(&schema, kinds, policy)?;
        let task = basis.task(self.options);
        let scanner = Scanner::new(&schema, vocabularies, policy, task, self.options, self.team.clone());
        let mut scanned =
            Scanned { scanner, schema, notes: Vec::new(), digests: Vec::new(), contradiction: None };
        let own = scanned.schema.locate_part(&table.layout, self.options, true).map_err(refuse)?;
        if let Some(name) = &self.options.holdout_by {
            scanned.scanner.validation = self.find_latest(name, attempt, &scanned.schema, first_guide)?;
        }

        let mut opened = None;
        if attempt.division.0.len() == 1 {
            opened = Some((table, first));
        } else {
            scanned.scanner.begin_input(&table, &own, &|column| self.conventions(attempt, column));
            scanned.scanner.look_ahead(&first, &own).map_err(|fault| fault.at(&table.origin))?;
        }
        for share in attempt.shares.clone() {
            if let Validation::Random(holdout) = &mut scanned.scanner.validation {
                let seed = self.options.seed.unwrap_or(0).wrapping_add((share as u64) << 32);
                *holdout = Holdout::new(self.options.held_out_share().unwrap_or(0.0), seed);
            }
            for piece in &attempt.division.0[share] {
                if let Some((mut table, first)) = opened.take() {
                    self.scan_table(attempt, &mut scanned, &mut table, Some(first), &own)?;
                    continue;
                }
                let mut progress = watch(self.watcher);
                let (mut table, placement) =
                    self.open(piece, attempt, &scanned.schema, first_guide, &mut progress)?;
                self.scan_table(attempt, &mut scanned, &mut table, None, &placement)?;
            }
            if version != Version::One {
                scanned.digests.push(scanned.scanner.take_digest(0));
            }
        }
        Ok(Some(scanned))
    }

    /// Opens a piece, and finds the columns in it.
    fn open<'w>(
        &self,
        piece: &Piece,
        attempt: &Attempt<'_>,
        schema: &Schema,
        first_guide: &dyn Guide,
        progress: &'w mut dyn FnMut(u64, u64) -> std::ops::ControlFlow<()>,
    ) -> Result<(Table<'w>, Placement), Error> {
        let header = if schema.has_header { None } else { Some(false) };
        let later_guide = TrainingGuide { header, schema: Some(schema), version: attempt.basis.version() };
        let guide = if piece.input == 0 { first_guide } else { &later_guide };
        let table = Table::open(&attempt.inputs[piece.input], piece.range.clone(), progress, guide)?;
        let placement = schema.locate_part(&table.layout, self.options, piece.input == 0);
        let placement = placement.map_err(|reason| table.origin.refuse(reason))?;
        Ok((table, placement))
    }

    fn scan_table(
        &self,
        attempt: &Attempt<'_>,
        scanned: &mut Scanned,
        table: &mut Table<'_>,
        first: Option<Rows>,
        placement: &Placement,
    ) -> Result<(), Error> {
        table.select(placement.positions())?;
        let first = match first {
            Some(first) => first,
            None => table.read(&self.team)?,
        };
        let scanner = &mut scanned.scanner;
        scanner.begin_input(table, placement, &|column| self.conventions(attempt, column));
        scanner.scan(table, first, placement)?;
        scanned.notes.extend(table.notes());
        // Whether a column is one of numbers is known only at the end.
        for vocabulary in &mut scanner.vocabularies {
            vocabulary.end_input(&table.origin);
        }
        let outcomes = &scanner.outcomes;
        scanned.notes.extend(outcomes.note().map(|note| table.origin.note(&note)));
        let of_outcomes = [(&outcomes.labels, scanned.schema.label()), (&outcomes.weights, "of weights")];
        for (reader, name) in of_outcomes {
            scanned.notes.extend(reader.note(name).map(|note| table.origin.note(&note)));
            if let Some((line, reason)) = reader.contradiction(name) {
                return Err(table.origin.refuse_at(line, reason));
            }
        }
        if scanned.contradiction.is_none() {
            scanned.contradiction =
                scanner.vocabularies.iter().find_map(|own| own.contradiction(&table.origin));
        }
        Ok(())
    }

    /// Those that hold for a column, or for the labels and weights.
    fn conventions(&self, attempt: &Attempt<'_>, column: Option<usize>) -> Conventions {
        let known = column.and_then(|column| match attempt.basis {
            Basis::Resumed { encoding, .. } => Some(encoding.encoder.columns[column].conventions),
            _ => attempt.learnt.get(column).copied(),
        });
        known.unwrap_or_else(|| self.given_conventions())
    }

    fn given_conventions(&self) -> Conventions {
        Conventions::given(self.options.decimal, self.options.dates)
    }

    /// Reads the column with this `name` in all rows, to find where the latest ones begin.
    fn find_latest(
        &self,
        name: &str,
        attempt: &Attempt<'_>,
        schema: &Schema,
        guide: &dyn Guide,
    ) -> Result<Validation, Error> {
        let refuse = |reason: String| Error::data(&self.data.title(), None, reason);
        if !attempt.inputs.iter().all(Input::is_repeatable) {
            return Err(refuse("--holdout-by reads the rows twice, which a pipe does not allow".to_owned()));
        }
        let mut given = self.given_conventions();
        loop {
            let mut order = Order::new(name);
            let mut places = Places::default();
            for piece in &attempt.division.0[0] {
                let mut progress = watch(self.watcher);
                let (mut table, placement) = self.open(piece, attempt, schema, guide, &mut progress)?;
                let position = placement.order.unwrap_or_default();
                table.select([position].into_iter())?;
                order.reader.begin_input(&table.layout, position, given);
                sample_places(&mut table, position, &self.team, &mut order, &mut places)?;
            }
            // What is given is never contradicted, so this ends.
            if order.reader.contradiction(name).is_some() {
                given = order.reader.conventions();
                continue;
            }
            let threshold = places.threshold(self.options.held_out_share().unwrap_or(0.0));
            let reason = || format!("--holdout-by needs different values in the column {}", Token::new(name));
            return Ok(Validation::Latest(Box::new(order), threshold.ok_or_else(|| refuse(reason()))?));
        }
    }

    /// Scans the rows of `--valid`, if there are any. Of every `step` of them this process keeps the one at `own`.
    pub(super) fn scan_validation(
        &self,
        scanner: &mut Scanner,
        schema: &Schema,
        step: u64,
        own: u64,
    ) -> Result<(), Error> {
        let Some(data) = self.options.validation() else { return Ok(()) };
        scanner.validation = Validation::All { step, own };
        let guide = TrainingGuide {
            header: self.options.header,
            schema: Some(schema),
            version: scanner.policy.version,
        };
        let mut has_rows = false;
        for input in data.inputs(self.watcher)? {
            let mut progress = watch(self.watcher);
            let mut table = Table::open(&input, None, &mut progress, &guide)?;
            let placement = schema.locate(&table.layout).map_err(|reason| table.origin.refuse(reason))?;
            if placement.label.is_none() {
                return Err(table.origin.refuse(NEEDS_LABELS));
            }
            table.select(placement.positions())?;
            let first = table.read(&self.team)?;
            has_rows |= !first.is_empty();
            scanner.vocabularies.iter_mut().for_each(|vocabulary| vocabulary.end_training());
            scanner.begin_input(&table, &placement, &|_| self.given_conventions());
            scanner.scan(&mut table, first, &placement)?;
            table.notes().iter().for_each(|note| self.watcher.note(note));
            self.tell_of_columns(scanner, &table.origin)?;
        }
        if has_rows { Ok(()) } else { Err(Error::data(&data.title(), None, NEEDS_LABELS)) }
    }

    fn tell_of_columns(&self, scanner: &mut Scanner, origin: &Origin) -> Result<(), Error> {
        for vocabulary in &mut scanner.vocabularies {
            if let Some(error) = vocabulary.contradiction(origin) {
                return Err(error);
            }
            vocabulary.end_input(origin);
            vocabulary.take_note().iter().for_each(|note| self.watcher.note(note));
        }
        Ok(())
    }
}

const NEEDS_LABELS: &str = "validation needs rows with labels";

fn sample_places(
    table: &mut Table<'_>,
    position: usize,
    team: &Team,
    order: &mut Order,
    places: &mut Places,
) -> Result<(), Error> {
    loop {
        let rows = table.read(team)?;
        if rows.is_empty() {
            return Ok(());
        }
        for row in 0..rows.len() {
            let place = order.read(rows.at(row, position)).map_err(|fault| fault.at(&table.origin))?;
            place.into_iter().for_each(|place| places.add(place));
        }
    }
}
