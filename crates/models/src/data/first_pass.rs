//! The first pass over the training file and the validation file.

use std::path::Path;

use halfstep_io::records::{Records, Rows};
use halfstep_io::{Escaped, Token};
use halfstep_kernels::Team;

use super::columns::{Forced, Schema};
use super::features::WEIGHTS_ARE_UNUSED;
use super::field::Kind;
use super::guides::{ResumingGuide, TrainingGuide};
use super::inference::Use;
use super::labels::Classes;
use super::scan::Scanner;
use super::values::{Conventions, ValueReader};
use super::vocabulary::{Policy, Vocabulary};
use super::{CHUNK, ColumnFormat, DataSet, Encoder, Encoding, Version, watch};
use crate::{Error, Options, Watcher};

/// With more columns, a second encoding for each doubtful one would cost more time than it gains.
const MOST_COLUMNS_WITH_BOTH: usize = 128;

/// Reads the training file at `path`.
pub(crate) struct FirstPass<'a> {
    pub(crate) path: &'a Path,
    pub(crate) options: &'a Options,
    pub(crate) team: Team,
    pub(crate) watcher: &'a dyn Watcher,
}

/// The training file once its columns are settled.
struct Scanned {
    scanner: Scanner,
    schema: Schema,
    classes: Classes,
    notes: Vec<String>,
}

impl FirstPass<'_> {
    /// Reads the rows, and decides from them and from the options how a model of this `version` encodes them.
    pub(crate) fn read(&self, version: Version) -> Result<DataSet, Error> {
        let _span = tracing::info_span!("first pass").entered();
        let mut scanned = self.scan(version, &[])?;
        // A late cell such as 13/02/2024 may show that earlier ones were misread. A pipe cannot be read again.
        if contradiction(self.path, &scanned.scanner).is_err() && self.path.is_file() {
            let learnt: Vec<_> = formats(&scanned.scanner).iter().map(|format| format.conventions).collect();
            drop(scanned);
            scanned = self.scan(version, &learnt)?;
        }
        let Scanned { mut scanner, schema, classes, notes } = scanned;
        contradiction(self.path, &scanner)?;
        notes.iter().for_each(|note| self.watcher.note(note));
        self.tell_of_columns(self.path, &scanner);
        self.tell_of_words(&scanner);

        let columns = formats(&scanner);
        let positive = scanner.tally.positive_of(&classes).expect("they are the classes that were met");
        self.scan_validation_file(&mut scanner, &schema, &classes, positive)?;
        scanner.conclude(self.path, schema, columns, classes, positive)
    }

    /// Reads the rows with an `encoding` that an earlier run decided. There is no data set if their columns or
    /// classes are not those of the encoding.
    pub(crate) fn read_again(&self, encoding: Encoding) -> Result<Option<DataSet>, Error> {
        let _span = tracing::info_span!("first pass").entered();
        let encoder = &encoding.encoder;
        let schema = &encoder.schema;
        let mut progress = watch(self.watcher);
        let mut records = Records::open_with(self.path, &mut progress, &ResumingGuide(encoder))?;
        if !schema.describes(&records) {
            return Ok(None);
        }
        let first = self.first_rows(&mut records)?;
        let policy = self.policy(encoder.version, encoder.columns.len());
        let vocabularies =
            (0..encoder.columns.len()).map(|column| known_vocabulary(encoder, column, policy, &records));
        let vocabularies = vocabularies.collect::<Result<_, _>>()?;

        let mut scanner = Scanner::new(schema.syntax, vocabularies, policy, self.options, self.team.clone());
        scanner.scan(self.path, &mut records, first, &schema.own)?;
        records.notes().iter().for_each(|note| self.watcher.note(note));
        let Some(positive) = scanner.tally.positive_of(&encoder.classes) else { return Ok(None) };
        self.scan_validation_file(&mut scanner, schema, &encoder.classes, positive)?;
        if scanner.vocabularies.len() != encoder.columns.len() {
            return Ok(None);
        }
        let entries = scanner.take_entries()?;
        Ok(Some(scanner.into_data_set(encoding, entries, positive)?))
    }

    /// `learnt` has the conventions of each column if the file has been read before.
    fn scan(&self, version: Version, learnt: &[Conventions]) -> Result<Scanned, Error> {
        let Self { path, options, .. } = *self;
        let refuse = |reason: String| Error::data(path, None, reason);
        let mut progress = watch(self.watcher);
        let guide = TrainingGuide { header: options.header, schema: None, version };
        let mut records = Records::open_with(path, &mut progress, &guide)?;
        let first = self.first_rows(&mut records)?;
        let (schema, kinds) = Schema::choose(&records, &first, options).map_err(refuse)?;
        let policy = self.policy(version, kinds.len());
        let mut vocabularies = Vec::new();
        for (column, kind) in kinds.into_iter().enumerate() {
            let name = &schema.names[schema.own.columns[column]];
            let given = learnt.get(column).copied().unwrap_or_else(|| self.given_conventions());
            let reader = ValueReader::new(name, &records, version, given);
            vocabularies.push(match kind {
                Some(Forced::Category) => Vocabulary::new(name.clone(), Some(Use::Category), policy, None),
                Some(Forced::Number) => {
                    Vocabulary::new(name.clone(), Some(Use::Number), policy, Some(reader))
                }
                None => Vocabulary::new(name.clone(), None, policy, Some(reader)),
            });
        }

        let mut scanner = Scanner::new(schema.syntax, vocabularies, policy, options, self.team.clone());
        scanner.scan(path, &mut records, first, &schema.own)?;
        let classes = scanner.tally.conclude(options.positive.as_deref(), version).map_err(refuse)?;
        for vocabulary in &mut scanner.vocabularies {
            vocabulary.settle().map_err(|fault| fault.in_file(path))?;
        }
        Ok(Scanned { scanner, schema, classes, notes: records.notes() })
    }

    /// Scans the file of `--valid`, if one was given. `positive` is the number of the positive class.
    fn scan_validation_file(
        &self,
        scanner: &mut Scanner,
        schema: &Schema,
        classes: &Classes,
        positive: usize,
    ) -> Result<(), Error> {
        let Some(path) = &self.options.valid else { return Ok(()) };
        let mut progress = watch(self.watcher);
        let guide = TrainingGuide {
            header: self.options.header,
            schema: Some(schema),
            version: scanner.policy.version,
        };
        let mut records = Records::open_with(path, &mut progress, &guide)?;
        let placement = schema.locate(&records).map_err(|reason| Error::data(path, None, reason))?;
        let first = records.read(CHUNK)?;
        if placement.label.is_none() || first.is_empty() {
            return Err(Error::data(path, None, "validation needs rows with labels"));
        }
        for vocabulary in &mut scanner.vocabularies {
            let reader = vocabulary.used_reader();
            vocabulary.reader = reader.map(|reader| reader.for_next_file(&records, self.given_conventions()));
        }
        scanner.settled = Some((classes.clone(), positive));
        scanner.scan(path, &mut records, first, &placement)?;
        contradiction(path, scanner)?;
        records.notes().iter().for_each(|note| self.watcher.note(note));
        self.tell_of_columns(path, scanner);
        Ok(())
    }

    fn first_rows(&self, records: &mut Records<'_>) -> Result<Rows, Error> {
        let first = records.read(CHUNK)?;
        if first.is_empty() { Err(Error::data(self.path, None, "it has no rows")) } else { Ok(first) }
    }

    fn policy(&self, version: Version, columns: usize) -> Policy {
        Policy { version, cap: self.options.category_cap(), allows_both: columns <= MOST_COLUMNS_WITH_BOTH }
    }

    fn given_conventions(&self) -> Conventions {
        Conventions::given(self.options.decimal, self.options.dates)
    }

    fn tell_of_columns(&self, path: &Path, scanner: &Scanner) {
        for vocabulary in &scanner.vocabularies {
            if let Some(note) = vocabulary.used_reader().and_then(|reader| reader.note(&vocabulary.name)) {
                self.watcher.note(&format!("{}: {note}", Escaped(path.display())));
            }
        }
    }

    fn tell_of_words(&self, scanner: &Scanner) {
        let file = Escaped(self.path.display());
        if scanner.has_met_weight {
            self.watcher.note(&format!("{file}: {WEIGHTS_ARE_UNUSED}"));
        }
        for vocabulary in scanner.vocabularies.iter().filter(|own| own.usage.is_some_and(Use::is_number)) {
            let Some((word, line)) = &vocabulary.first_word else { continue };
            let name = Token::new(&vocabulary.name);
            self.watcher.note(&format!(
                "{file}: the column {name} holds numbers, and its words, such as {word} on line {line}, are categories"
            ));
        }
    }
}

/// How each column has been read.
fn formats(scanner: &Scanner) -> Vec<ColumnFormat> {
    let format = |reader: &ValueReader| ColumnFormat {
        scale: reader.scale(),
        conventions: reader.conventions(),
        has_groups: reader.signs.has_groups,
        fields: 0..0,
    };
    scanner.vocabularies.iter().map(|own| own.used_reader().map(format).unwrap_or_default()).collect()
}

/// Fails if later cells of the file at `path` have shown that earlier ones were misread.
fn contradiction(path: &Path, scanner: &Scanner) -> Result<(), Error> {
    for vocabulary in &scanner.vocabularies {
        if let Some((line, reason)) =
            vocabulary.used_reader().and_then(|reader| reader.contradiction(&vocabulary.name))
        {
            return Err(Error::data(path, line, reason));
        }
    }
    Ok(())
}

/// The vocabulary of a `column` whose encoding is known.
fn known_vocabulary(
    encoder: &Encoder,
    column: usize,
    policy: Policy,
    records: &Records<'_>,
) -> Result<Vocabulary, Error> {
    let format = &encoder.columns[column];
    let fields = encoder.fields_of(column);
    let name = encoder.name_of(column);
    let usage = match (fields.iter().any(|field| field.is_number()), encoder.takes_words(column)) {
        (false, _) => Use::Category,
        (true, false) => Use::Number,
        (true, true) => Use::NumberOrWord,
    };
    let mut reader =
        ValueReader::new(name, records, encoder.version, format.conventions).with_scale(format.scale);
    reader.signs.has_groups = format.has_groups;
    let reader = Some(reader).filter(|_| encoder.has_values(column));
    let mut vocabulary = Vocabulary::new(name.to_owned(), Some(usage), policy, reader);
    for field in fields.iter().filter(|field| field.is_of_text()) {
        if let Kind::Category { numbers, .. } = &field.kind {
            vocabulary.reserve(numbers.keys().copied())?;
        }
    }
    Ok(vocabulary)
}
