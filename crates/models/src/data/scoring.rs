//! Turns the rows of a file to score into batches, and notices what is odd about them.

use halfstep_io::Token;
use halfstep_io::records::{Cell, Rows};
use halfstep_kernels::Team;
use rustc_hash::FxHashMap;

use super::batch::{Draft, Feature, Label, Shape};
use super::columns::{MOST_SLOTS, Placement};
use super::encoder::Encoder;
use super::features::{CELLS_OF_A_FEATURE, Start, feature_value, have_weights, values_in};
use super::field::Source;
use super::guides::ScoringGuide;
use super::hashing::{HASH_OF_MISSING, hash};
use super::names::Names;
use super::table::{Layout, Table};
use super::target::{Target, read_number};
use super::values::{Conventions, ValueReader, WORD};
use super::vocabulary::Fault;
use super::{Data, watch};
use crate::overlap::Emit;
use crate::{Error, InputOptions, Watcher};

/// A column is named if this share of its cells is unseen or missing,
const NEARLY_ALL: f64 = 0.9;
/// if that is so much more than in training,
const MORE_THAN_USUAL: f64 = 0.3;
/// and if there are so many cells.
const FEWEST_CELLS: u64 = 5;

/// What was met in a file.
#[derive(Default)]
pub(crate) struct Findings {
    /// Cells whose category has no row of its own.
    pub(crate) unseen: u64,
    /// Whether the first words of libsvm or libffm are no labels after all.
    pub(crate) has_ids_for_labels: bool,
    pub(crate) notes: Vec<String>,
}

/// Some rows to score.
#[derive(Default)]
pub(crate) struct ToScore {
    pub(crate) draft: Draft,
    /// Row by row, the cells of the columns that are kept.
    pub(crate) kept: Vec<String>,
}

/// Emits the rows of `data`, as many at a time as a graph of the shape `room` takes.
pub(crate) fn read_to_score(
    data: &Data,
    encoder: &Encoder,
    options: &InputOptions,
    room: Shape,
    watcher: &dyn Watcher,
    emit: Emit<'_, ToScore>,
) -> Result<Findings, Error> {
    let mut findings = Findings::default();
    let mut pending = ToScore::default();
    for input in data.inputs(watcher)? {
        let mut progress = watch(watcher);
        let mut table =
            Table::open(&input, None, &mut progress, &ScoringGuide { encoder, header: options.header })?;
        let placement = encoder.schema.locate(&table.layout).map_err(|reason| table.origin.refuse(reason))?;
        let kept =
            find_kept(&table.layout, encoder, options).map_err(|reason| table.origin.refuse(reason))?;
        table.select(placement.positions().chain(kept.iter().copied()))?;
        let mut rows = table.read(&Team::SERIAL)?;
        let mut scorer = Scorer::new(encoder, placement, &table.layout, options, &mut findings);
        if encoder.is_sparse() {
            scorer.judge_weights(&rows);
        }
        while !rows.is_empty() {
            for row in 0..rows.len() {
                let label = scorer.read_row(&rows, row).map_err(|fault| fault.at(&table.origin))?;
                let entries =
                    if encoder.is_positional() { 0 } else { pending.draft.entries() + scorer.features.len() };
                if pending.draft.rows() == room.rows || entries > room.entries {
                    emit(std::mem::take(&mut pending))?;
                }
                pending.draft.push(encoder, scorer.cells.iter().copied(), &mut scorer.features, label)?;
                pending.kept.extend(kept.iter().map(|&position| rows.cell(row, position).to_owned()));
            }
            scorer.refuse_contradiction().map_err(|fault| fault.at(&table.origin))?;
            rows = table.read(&Team::SERIAL)?;
        }
        if options.header.is_none() && table.layout.types.is_empty() {
            scorer.note_doubtful_header(&table.layout);
        }
        let notes = scorer.finish();
        findings.notes.extend(table.notes());
        findings.notes.extend(notes.iter().map(|note| table.origin.note(note)));
    }
    if pending.draft.rows() > 0 {
        emit(pending)?;
    }
    Ok(findings)
}

/// The positions of the columns of `--keep`. libsvm and libffm have only the first word of each line.
fn find_kept(layout: &Layout, encoder: &Encoder, options: &InputOptions) -> Result<Vec<usize>, String> {
    let find = |given: &String| {
        let has_own_names = layout.width == encoder.schema.names.len();
        let mut headers = layout
            .headers
            .iter()
            .chain(Some(&encoder.schema.names).filter(|_| has_own_names && !layout.has_header()));
        let by_name = headers.find_map(|header| Names::new(header).find(given));
        let by_number =
            given.parse::<usize>().ok().filter(|number| (1..=layout.width.max(1)).contains(number));
        by_name
            .or(by_number.map(|number| number - 1))
            .ok_or_else(|| format!("it has no column {} to keep", Token::new(given)))
    };
    options.keep.iter().map(find).collect()
}

/// Reads the rows of one input.
struct Scorer<'a> {
    encoder: &'a Encoder,
    placement: Placement,
    /// For each column, unless its cells are only ever text.
    readers: Vec<Option<Box<ValueReader>>>,
    labels: ValueReader,
    /// For libsvm and libffm, each field's number by its name.
    by_name: FxHashMap<&'a str, usize>,
    /// The latest row: its rows of the table, and its features.
    cells: Vec<u32>,
    features: Vec<Feature>,
    /// For each field, its cells and those that told it nothing.
    coverage: Vec<Coverage>,
    rows: u64,
    /// The rows in which no value is known, and the line of the first row if it is one.
    unknown_rows: u64,
    unknown_first_line: Option<u64>,
    has_met_weight: bool,
    notes: Vec<String>,
    findings: &'a mut Findings,
}

#[derive(Clone, Copy, Default)]
struct Coverage {
    cells: u64,
    gaps: u64,
}

impl<'a> Scorer<'a> {
    fn new(
        encoder: &'a Encoder,
        placement: Placement,
        layout: &Layout,
        options: &InputOptions,
        findings: &'a mut Findings,
    ) -> Self {
        let given = Conventions::given(options.decimal, options.dates);
        let reader = |column| encoder.reader(column, layout, *placement.columns.get(column)?, given);
        let mut labels = ValueReader::of_amounts();
        labels.begin_input(layout, placement.label.unwrap_or_default(), given);
        let named = encoder.fields.iter().filter(|_| encoder.is_sparse());
        Self {
            encoder,
            readers: (0..encoder.columns.len()).map(reader).collect(),
            labels,
            placement,
            by_name: named.map(|field| &*field.name).zip(0..).collect(),
            cells: Vec::with_capacity(encoder.sizes.slots),
            features: Vec::new(),
            coverage: vec![Coverage::default(); encoder.fields.len()],
            rows: 0,
            unknown_rows: 0,
            unknown_first_line: None,
            has_met_weight: false,
            notes: Vec::new(),
            findings,
        }
    }

    fn judge_weights(&mut self, first_rows: &Rows) {
        let verdict = have_weights(first_rows, self.encoder);
        self.placement.has_weights = verdict == Some(true);
        if verdict.is_none() && self.encoder.had_weights {
            let note = "the first word of each line is taken as a feature; if it is label:weight, leave out the weight";
            self.notes.push(note.to_owned());
        }
    }

    /// Sets the cells and the features, and returns the row's label if it has one.
    fn read_row(&mut self, rows: &Rows, row: usize) -> Result<Option<Label>, Fault> {
        self.cells.clear();
        self.features.clear();
        let value = if self.encoder.is_sparse() {
            self.read_features(rows, row)?
        } else {
            self.read_cells(rows, row)?
        };
        if self.features.len() > MOST_SLOTS && !self.encoder.is_positional() {
            return Err(Fault::Cell(rows.line(row), format!("a row can have up to {MOST_SLOTS} features")));
        }
        self.rows += 1;
        Ok(value.map(|value| Label { value, weight: 1.0 }))
    }

    fn read_cells(&mut self, rows: &Rows, row: usize) -> Result<Option<f32>, Fault> {
        let encoder = self.encoder;
        let mut has_known_value = false;
        for (column, format) in encoder.columns.iter().enumerate() {
            let cell = rows.at(row, self.placement.columns[column]);
            if encoder.fields[format.fields.start].is_bag {
                for value in values_in(cell.text()) {
                    has_known_value |= self.add_feature(format.fields.start, value, 1.0);
                }
                continue;
            }
            let (hash, number) = match &mut self.readers[column] {
                Some(reader) => (reader.hash(cell), reader.number(cell)),
                None => (hash(cell.text()), f32::NAN),
            };
            if number == WORD && !encoder.takes_words(column) {
                return Err(Fault::word(
                    cell.line(),
                    &Token::new(cell.text()),
                    encoder.name_of(column),
                    format.scale,
                ));
            }
            for index in format.fields.clone() {
                let field = &encoder.fields[index];
                let (own, is_unseen) = field.row(hash, number);
                let is_gap = if field.is_of_text() {
                    is_unseen || hash == HASH_OF_MISSING
                } else {
                    field.is_gap(hash, number)
                };
                self.cells.push(own);
                self.coverage[index].add(is_gap);
                self.findings.unseen += u64::from(is_unseen && index == format.fields.start);
                has_known_value |= !is_gap;
            }
        }
        if !has_known_value {
            self.unknown_rows += 1;
            if self.rows == 0 && rows.row(row).all(|cell| !cell.is_empty()) {
                self.unknown_first_line = Some(rows.line(row));
            }
        }
        let Some(position) = self.placement.label else { return Ok(None) };
        self.label(rows.at(row, position)).map_err(|reason| Fault::Cell(rows.line(row), reason))
    }

    fn read_features(&mut self, rows: &Rows, row: usize) -> Result<Option<f32>, Fault> {
        let line = rows.line(row);
        let start = Start::of(rows, row, self.placement.has_weights);
        self.has_met_weight |= start.weight.is_some();
        for first in (start.first_feature..rows.row(row).len()).step_by(CELLS_OF_A_FEATURE) {
            let value =
                feature_value(rows.cell(row, first + 2)).map_err(|reason| Fault::Cell(line, reason))?;
            match self.by_name.get(rows.cell(row, first)) {
                _ if value == 0.0 => {}
                Some(&field) => {
                    self.add_feature(field, rows.cell(row, first + 1), value);
                }
                None => self.findings.unseen += 1,
            }
        }
        let label = self.label(start.label);
        if label.is_err() && !self.findings.has_ids_for_labels {
            self.findings.has_ids_for_labels = true;
            let word = Token::new(start.label.text());
            self.notes.push(format!(
                "{word} on line {line} is no label, so the first word of each line is taken as an ID"
            ));
        }
        Ok(label.unwrap_or(None))
    }

    /// Returns whether the model knows the feature.
    fn add_feature(&mut self, field: usize, name: &str, value: f32) -> bool {
        let (row, is_unseen) = self.encoder.fields[field].row(hash(name), f32::NAN);
        self.features.push(Feature { field: field as u32, row, factor: self.encoder.scaled(row, value) });
        self.coverage[field].add(is_unseen);
        self.findings.unseen += u64::from(is_unseen);
        !is_unseen
    }

    /// As a network learns it, unless it is missing.
    fn label(&mut self, cell: Cell<'_>) -> Result<Option<f32>, String> {
        let target = &self.encoder.target;
        Ok(match target {
            Target::Classes(classes) => classes.of(cell.text())?.map(f32::from),
            Target::Number { .. } => {
                read_number(&mut self.labels, cell)?.map(|value| target.standardized(value))
            }
        })
    }

    fn refuse_contradiction(&self) -> Result<(), Fault> {
        for (column, reader) in self.readers.iter().enumerate() {
            let name = self.encoder.name_of(column);
            if let Some((line, reason)) = reader.as_ref().and_then(|reader| reader.contradiction(name)) {
                return Err(Fault::Cell(line, reason));
            }
        }
        Ok(())
    }

    fn note_doubtful_header(&mut self, layout: &Layout) {
        let note = match (layout.headers.first(), self.unknown_first_line) {
            (Some(names), _) if !self.encoder.schema.is_header(names) && !self.encoder.schema.has_header => {
                "its first row has words in the place of numbers, and is taken as a header".to_owned()
            }
            (None, Some(line)) if 10 * self.unknown_rows <= self.rows.max(10) && self.rows > 1 => {
                format!(
                    "line {line} is scored, though none of its values is known; if it is a header, give --header yes"
                )
            }
            _ => return,
        };
        self.notes.push(note);
    }

    /// The notes on the input.
    fn finish(mut self) -> Vec<String> {
        let encoder = self.encoder;
        let notes = &mut self.notes;
        for (column, format) in encoder.columns.iter().enumerate() {
            let name = encoder.name_of(column);
            notes.extend(self.readers[column].as_ref().and_then(|reader| reader.note(name)));
            let is_lost = |index: &usize| self.coverage[*index].is_unusual(encoder.fields[*index].usual_gaps);
            let hour = format.fields.clone().find(|&index| encoder.fields[index].source == Source::Hour);
            let title = || Token::new(&encoder.title_of(column));
            if is_lost(&format.fields.start) {
                let title = title();
                let Coverage { cells, gaps } = self.coverage[format.fields.start];
                notes.push(format!(
                    "{gaps} of the {cells} values of {title} are missing, or were not seen in training; \
                     they may be spelt in another way"
                ));
            } else if hour.as_ref().is_some_and(is_lost) {
                notes.push(format!("the dates of {} have no time of day, as they had in training", title()));
            }
        }
        if self.has_met_weight {
            notes.push("the first word of a line is taken as label:weight".to_owned());
        }
        self.notes
    }
}

impl Coverage {
    fn add(&mut self, is_gap: bool) {
        self.cells += 1;
        self.gaps += u64::from(is_gap);
    }

    fn is_unusual(self, usual_share: f32) -> bool {
        let share = self.gaps as f64 / self.cells as f64;
        self.cells >= FEWEST_CELLS && share >= NEARLY_ALL.max(f64::from(usual_share) + MORE_THAN_USUAL)
    }
}
