//! Turns the rows of a file to score into batches, and notices what is odd about them.

use std::path::Path;

use halfstep_io::records::{Records, Rows};
use halfstep_io::{Escaped, Token};

use super::batch::{Batch, Batcher};
use super::columns::Placement;
use super::encoder::Encoder;
use super::features::{CELLS_OF_A_FEATURE, Start, WEIGHTS_ARE_UNUSED, feature_value, have_weights};
use super::field::Source;
use super::guides::ScoringGuide;
use super::hashing::hash;
use super::values::{Conventions, ValueReader, WORD};
use super::vocabulary::Fault;
use super::{CHUNK, watch};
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

/// Emits the rows of the file at `path` in batches of `size`.
pub(crate) fn batches_of_file(
    path: &Path,
    encoder: &Encoder,
    options: &InputOptions,
    size: usize,
    watcher: &dyn Watcher,
    emit: Emit<'_, Batch>,
) -> Result<Findings, Error> {
    let mut progress = watch(watcher);
    let mut records =
        Records::open_with(path, &mut progress, &ScoringGuide { encoder, header: options.header })?;
    let placement = encoder.schema.locate(&records).map_err(|reason| Error::data(path, None, reason))?;
    let mut rows = records.read(CHUNK)?;
    let mut scorer = Scorer::new(encoder, placement, &records, options, size)?;
    if encoder.is_sparse() {
        scorer.judge_weights(&rows);
    }
    while !rows.is_empty() {
        for row in 0..rows.len() {
            if let Some(batch) = scorer.put_row(&rows, row).map_err(|fault| fault.in_file(path))? {
                emit(batch)?;
            }
        }
        scorer.refuse_contradiction().map_err(|fault| fault.in_file(path))?;
        rows = records.read(CHUNK)?;
    }
    scorer.batcher.flush()?.map_or(Ok(()), emit)?;

    if options.header.is_none() {
        scorer.note_doubtful_header(&records);
    }
    let mut findings = scorer.finish();
    let own_notes = findings.notes.iter().map(|note| format!("{}: {note}", Escaped(path.display())));
    findings.notes = records.notes().into_iter().chain(own_notes).collect();
    Ok(findings)
}

struct Scorer<'a> {
    encoder: &'a Encoder,
    placement: Placement,
    batcher: Batcher<'a>,
    /// For each column, unless its cells are only ever text.
    readers: Vec<Option<ValueReader>>,
    /// For each field, its cells and those that told it nothing.
    coverage: Vec<Coverage>,
    rows: u64,
    /// The rows in which no value is known, and the line of the first row if it is one.
    unknown_rows: u64,
    unknown_first_line: Option<u64>,
    has_met_weight: bool,
    findings: Findings,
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
        records: &Records<'_>,
        options: &InputOptions,
        size: usize,
    ) -> Result<Self, Error> {
        let given = Conventions::given(options.decimal, options.dates);
        Ok(Self {
            encoder,
            placement,
            batcher: Batcher::new(encoder, size)?,
            readers: (0..encoder.columns.len())
                .map(|column| encoder.reader(column, records, given))
                .collect(),
            coverage: vec![Coverage::default(); encoder.fields.len()],
            rows: 0,
            unknown_rows: 0,
            unknown_first_line: None,
            has_met_weight: false,
            findings: Findings::default(),
        })
    }

    fn judge_weights(&mut self, first_rows: &Rows) {
        let verdict = have_weights(first_rows, self.encoder);
        self.placement.has_weights = verdict == Some(true);
        if verdict.is_none() && self.encoder.had_weights {
            let note = "the first word of each line is taken as a feature; if it is label:weight, leave out the weight";
            self.findings.notes.push(note.to_owned());
        }
    }

    /// Returns the batch if this row fills it.
    fn put_row(&mut self, rows: &Rows, row: usize) -> Result<Option<Batch>, Fault> {
        let class =
            if self.encoder.is_sparse() { self.put_features(rows, row)? } else { self.put_cells(rows, row)? };
        self.rows += 1;
        Ok(self.batcher.end_row(class)?)
    }

    /// Returns the row's class, if it has a label.
    fn put_cells(&mut self, rows: &Rows, row: usize) -> Result<Option<bool>, Fault> {
        let encoder = self.encoder;
        let mut has_known_value = false;
        for (column, &position) in self.placement.columns.iter().enumerate() {
            let cell = rows.at(row, position);
            let format = &encoder.columns[column];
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
                let is_gap = field.is_gap(hash, number);
                self.batcher.put_field(field, own);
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
        encoder.classes.of(rows.cell(row, position)).map_err(|reason| Fault::Cell(rows.line(row), reason))
    }

    /// Returns the row's class, if it has a label.
    fn put_features(&mut self, rows: &Rows, row: usize) -> Result<Option<bool>, Fault> {
        let start = Start::of(rows, row, self.placement.has_weights);
        self.has_met_weight |= start.has_weight;
        for first in (start.first_feature..rows.row(row).len()).step_by(CELLS_OF_A_FEATURE) {
            let value = feature_value(rows.cell(row, first + 2))
                .map_err(|reason| Fault::Cell(rows.line(row), reason))?;
            if value == 0.0 {
                continue;
            }
            let Some(index) = self.batcher.field_named(rows.cell(row, first)) else {
                self.findings.unseen += 1;
                continue;
            };
            let (own, is_unseen) = self.encoder.fields[index].row(hash(rows.cell(row, first + 1)), f32::NAN);
            self.batcher.put_feature(index, own, 0.0, value);
            self.coverage[index].add(is_unseen);
            self.findings.unseen += u64::from(is_unseen);
        }
        let class = self.encoder.classes.of(start.label);
        if class.is_err() && !self.findings.has_ids_for_labels {
            self.findings.has_ids_for_labels = true;
            let word = Token::new(start.label);
            let line = rows.line(row);
            let note = format!(
                "{word} on line {line} is no label, so the first word of each line is taken as an ID"
            );
            self.findings.notes.push(note);
        }
        Ok(class.unwrap_or(None))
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

    fn note_doubtful_header(&mut self, records: &Records<'_>) {
        let note = match (records.header(), self.unknown_first_line) {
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
        self.findings.notes.push(note);
    }

    fn finish(mut self) -> Findings {
        let encoder = self.encoder;
        let notes = &mut self.findings.notes;
        for (column, format) in encoder.columns.iter().enumerate() {
            let name = encoder.name_of(column);
            notes.extend(self.readers[column].as_ref().and_then(|reader| reader.note(name)));
            let is_lost = |index: &usize| self.coverage[*index].is_unusual(encoder.fields[*index].usual_gaps);
            let hour = format.fields.clone().find(|&index| encoder.fields[index].source == Source::Hour);
            let title = Token::new(&encoder.title_of(column));
            if is_lost(&format.fields.start) {
                let Coverage { cells, gaps } = self.coverage[format.fields.start];
                notes.push(format!(
                    "{gaps} of the {cells} values of {title} are missing, or were not seen in training; \
                     they may be spelt in another way"
                ));
            } else if hour.as_ref().is_some_and(is_lost) {
                notes.push(format!("the dates of {title} have no time of day, as they had in training"));
            }
        }
        if self.has_met_weight {
            notes.push(WEIGHTS_ARE_UNUSED.to_owned());
        }
        if self.batcher.left_out > 0 {
            let count = self.batcher.left_out;
            notes.push(format!(
                "{count} features are left out of rows that have more than any in training had"
            ));
        }
        self.findings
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
