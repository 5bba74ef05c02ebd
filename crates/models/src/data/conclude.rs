//! The end of the first pass: from the vocabularies to an encoding, and from tokens to rows of the table.

use halfstep_io::records::room;
use halfstep_io::{Escaped, MemoryError, Token};
use xxhash_rust::xxh3::xxh3_64;

use super::basis::Basis;
use super::entries::Entry;
use super::first_pass::{FirstPass, Scanned};
use super::labels::Tally;
use super::merge::{gather, merge_column};
use super::scan::Scanner;
use super::target::{Target, Totals};
use super::vocabulary::Vocabulary;
use super::{Classes, ColumnFormat, DataSet, Encoder, Encoding, Field, Part, Schema, Version, pairs};
use crate::{Error, Task};

/// A column as all ranks have met it.
pub(super) struct Met<'a> {
    pub(super) vocabulary: &'a Vocabulary,
    pub(super) entries: &'a [Entry],
}

impl FirstPass<'_> {
    /// Decides the encoding of rows in so many shares, of which this process may have read only its own. There is no
    /// data set if the rows do not fit a checkpoint, or if the ranks have read them in ways that do not fit each other.
    pub(super) fn conclude(
        &self,
        scanned: Scanned,
        basis: &mut Basis,
        division: usize,
        is_divided: bool,
    ) -> Result<Option<DataSet>, Error> {
        let Scanned { mut scanner, schema, mut notes, mut digests, .. } = scanned;
        let group = self.ranks.all();
        let mut tally = scanner.outcomes.tally.clone();
        if is_divided {
            let names: Vec<_> = scanner.vocabularies.iter().map(|own| own.name.clone()).collect();
            let are_alike = gather(group, &names)?.iter().all(|theirs| *theirs == names);
            let Some(all) = Tally::merged(gather(group, &tally)?).filter(|_| are_alike) else {
                return Ok(None);
            };
            tally = all;
            notes = gather(group, &notes)?.concat();
            digests = gather(group, &digests)?.concat();
        }
        let classes = match self.classes(&tally, basis, scanner.policy.version) {
            Ok(classes) => classes,
            Err(_) if matches!(basis, Basis::Resumed { .. }) => return Ok(None),
            Err(reason) => return Err(self.refuse(reason)),
        };
        let positive =
            classes.as_ref().map_or(1, |classes| scanner.outcomes.tally.number_of_positive(classes));

        let mut merged = Vec::new();
        if is_divided && !matches!(basis, Basis::Resumed { .. }) {
            for vocabulary in &mut scanner.vocabularies {
                let entries = vocabulary.entries.in_order()?;
                let Some(mut all) = merge_column(group, vocabulary, &entries, positive)? else {
                    return Ok(None);
                };
                if all.settle().is_err() {
                    return Ok(None);
                }
                vocabulary.usage = all.usage;
                all.close()?;
                merged.push(all);
            }
        }
        for vocabulary in &mut scanner.vocabularies {
            vocabulary.settle().map_err(|fault| fault.of_data(&self.data.title()))?;
            notes.extend(vocabulary.take_note());
        }
        let columns: Vec<_> = if merged.is_empty() { &scanner.vocabularies } else { &merged }
            .iter()
            .map(Vocabulary::format)
            .collect();
        notes.iter().for_each(|note| self.watcher.note(note));
        if matches!(basis, Basis::Fresh(_)) {
            self.tell_of_words(if merged.is_empty() { &scanner.vocabularies } else { &merged });
        }

        scanner.outcomes.settled = classes.clone().map(|classes| (classes, positive));
        let (step, own) = if is_divided { (division as u64, group.member() as u64) } else { (1, 0) };
        self.scan_validation(&mut scanner, &schema, step, own)?;
        digests.push(scanner.take_digest(positive));
        scanner.totals.iter_mut().for_each(|totals| totals.put_second(positive));
        if is_divided {
            self.add_up(&mut scanner)?;
        }
        let target = self.target(classes, &scanner, basis).map_err(|reason| self.refuse(reason))?;

        let closed = scanner.team.map(&mut scanner.vocabularies, Vocabulary::close);
        closed.into_iter().collect::<Result<(), _>>()?;
        let decisive = merged.iter().chain(&scanner.vocabularies[merged.len()..]);
        let met: Vec<_> =
            decisive.map(|vocabulary| Met { vocabulary, entries: &vocabulary.closed }).collect();
        let is_fresh = matches!(basis, Basis::Fresh(_));
        let encoding = match std::mem::replace(basis, Basis::Fresh(scanner.policy.version)) {
            Basis::Fresh(_) => self.fresh_encoding(&scanner, &met, schema, columns, target)?,
            Basis::Extended { encoding, model } => {
                encoding.extended(&met, schema).map_err(|error| error.of_model(&model, &self.data.title()))?
            }
            Basis::Resumed { encoding, .. } if met.len() == encoding.encoder.columns.len() => *encoding,
            Basis::Resumed { .. } => return Ok(None),
        };
        drop(merged);

        let mut data = DataSet {
            rows_of_tokens: rows_of_tokens(&encoding.encoder, scanner.vocabularies)?,
            encoder: encoding.encoder,
            shares: encoding.shares,
            pair_shares: Vec::new(),
            parts: scanner.parts,
            format: scanner.format,
            positive: positive as u32,
            totals: scanner.totals,
            median: scanner.outcomes.median.unwrap_or_default(),
            most_entries: scanner.most_entries,
            division,
            is_divided,
            rows_in_file: scanner.rows_in_file,
            fingerprint: if let [only] = digests[..] {
                only
            } else {
                xxh3_64(bytemuck::cast_slice(&digests))
            },
            hash_of_tokens: scanner.token_hasher.digest(),
        };
        if is_fresh && self.wants_pairs(&data) {
            data.add_pairs(self.ranks)?;
        } else {
            data.share_known_pairs(self.ranks)?;
        }
        Ok(Some(data))
    }

    fn refuse(&self, reason: String) -> Error {
        Error::data(&self.data.title(), None, reason)
    }

    /// There are none in regression.
    fn classes(&self, tally: &Tally, basis: &Basis, version: Version) -> Result<Option<Classes>, String> {
        if basis.task(self.options) == Task::Regression {
            return Ok(None);
        }
        match basis.encoder().and_then(|encoder| encoder.target.classes()) {
            Some(known) => tally.fit(known).map(|()| Some(known.clone())),
            None => tally.conclude(self.options.positive.as_deref(), version).map(Some),
        }
    }

    fn target(&self, classes: Option<Classes>, scanner: &Scanner, basis: &Basis) -> Result<Target, String> {
        let [training, validation] = &scanner.totals;
        if training.all_rows() == 0 {
            return Err("it has no rows".to_owned());
        }
        if training.weight() == 0.0 || validation.all_rows() > 0 && validation.weight() == 0.0 {
            return Err("all rows for training, or all for validation, have a weight of zero".to_owned());
        }
        if let Some(encoder) = basis.encoder() {
            return Ok(encoder.target.clone());
        }
        if let Some(classes) = classes {
            let Some(absent) = training.weights.iter().position(|&weight| weight == 0.0) else {
                return Ok(Target::Classes(classes));
            };
            return Err(format!(
                "no row to train on has the label {} and a weight above 0",
                Token::new(&classes.0[absent])
            ));
        }
        match training.moments(scanner.outcomes.median.unwrap_or_default()) {
            (mean, deviation) if deviation > 0.0 => Ok(Target::Number { mean, deviation }),
            (mean, _) => Err(format!("all rows have the label {mean}, and training needs different ones")),
        }
    }

    /// Makes a scanner's counts those of all ranks.
    fn add_up(&self, scanner: &mut Scanner) -> Result<(), Error> {
        let group = self.ranks.all();
        group.all_reduce(bytemuck::cast_slice_mut::<Totals, f64>(&mut scanner.totals), |a, b| a + b)?;
        group.all_reduce(std::slice::from_mut(&mut scanner.rows_in_file), |a, b| a + b)?;
        group.all_reduce(std::slice::from_mut(&mut scanner.most_entries), usize::max)?;
        scanner.has_met_weight = gather(group, &scanner.has_met_weight)?.contains(&true);
        Ok(())
    }

    fn fresh_encoding(
        &self,
        scanner: &Scanner,
        met: &[Met<'_>],
        schema: Schema,
        mut columns: Vec<ColumnFormat>,
        target: Target,
    ) -> Result<Encoding, Error> {
        let version = scanner.policy.version;
        let of_columns = scanner
            .team
            .map(met.iter().enumerate(), |(column, own)| own.vocabulary.fields(column, own.entries));
        let mut fields = Vec::new();
        for (of_column, &[most, _]) in of_columns.into_iter().zip(&scanner.slots) {
            let slots = if version == Version::One { most } else { 1 };
            fields.extend(of_column?.into_iter().map(|field| Field { slots, ..field }));
        }
        // The validation file may have added fields of libffm.
        columns.resize(met.len(), ColumnFormat::default());
        let mut encoder =
            Encoder::new(version, schema, target, columns, fields).map_err(|reason| self.refuse(reason))?;
        encoder.had_weights = scanner.has_met_weight;
        if encoder.is_sparse() {
            encoder.scales = room::zeros(encoder.sizes.table_rows)?;
            fill_scales(&mut encoder, met)?;
        }
        let uses = room::zeros(encoder.sizes.table_rows)?;
        Ok(Encoding { shares: shares(&encoder, met, uses), encoder })
    }

    /// The pairs know nothing of bags, so without validation to weigh the two parts they would only do harm there.
    fn wants_pairs(&self, data: &DataSet) -> bool {
        let sizes = data.encoder.sizes;
        let can_be_weighed = sizes.bags == 0 || data.rows(Part::Validation) > 0;
        let is_possible = data.encoder.version != Version::One && pairs::are_possible(sizes.slots);
        let is_usual = can_be_weighed && pairs::are_worthwhile(sizes.slots, data.rows(Part::Training));
        is_possible && self.options.pairs.unwrap_or(is_usual)
    }

    fn tell_of_words(&self, vocabularies: &[Vocabulary]) {
        let title = self.data.title();
        for vocabulary in vocabularies.iter().filter(|own| own.usage.is_some_and(|usage| usage.is_number())) {
            let Some((word, line)) = &vocabulary.first_word else { continue };
            let name = Token::new(&vocabulary.name);
            let word = Token::new(word);
            let text = format!(
                "the column {name} holds numbers, and its words, such as {word} on line {line}, are categories"
            );
            self.watcher.note(&match &vocabulary.origin_of_word {
                Some(origin) => origin.note(&text),
                None => format!("{}: {text}", Escaped(title.display())),
            });
        }
    }
}

/// For each row of the table, one over its `uses` before and in an epoch of these columns.
pub(super) fn shares(encoder: &Encoder, met: &[Met<'_>], mut uses: Vec<f32>) -> Vec<f32> {
    for field in &encoder.fields {
        let Met { vocabulary, entries } = met[field.column];
        for entry in entries {
            uses[row_of(field, entry) as usize] += entry.count() as f32;
        }
        // What overflowed is spread about evenly over the rows that it can reach.
        let reached = field.overflow_rows();
        let each = vocabulary.overflowed as f32 / reached.len() as f32;
        for count in &mut uses[reached] {
            *count += each;
        }
    }
    for count in &mut uses {
        *count = 1.0 / count.max(1.0);
    }
    uses
}

/// Sets each scale that is zero to the size of the largest value that the features of its row had, or else to one.
pub(super) fn fill_scales(encoder: &mut Encoder, met: &[Met<'_>]) -> Result<(), MemoryError> {
    let mut largest = room::zeros::<f32>(encoder.scales.len())?;
    for field in &encoder.fields {
        for entry in met[field.column].entries {
            let row = row_of(field, entry) as usize;
            largest[row] = largest[row].max(entry.number);
        }
    }
    for (scale, largest) in encoder.scales.iter_mut().zip(largest).filter(|(scale, _)| **scale == 0.0) {
        *scale = if largest == 0.0 { 1.0 } else { largest };
    }
    Ok(())
}

/// For each field, the row of each of its column's tokens.
fn rows_of_tokens(encoder: &Encoder, vocabularies: Vec<Vocabulary>) -> Result<Vec<Vec<u32>>, MemoryError> {
    let mut all = Vec::new();
    for (column, vocabulary) in vocabularies.into_iter().enumerate() {
        for field in encoder.fields_of(column) {
            let mut rows = Vec::new();
            room::reserve(&mut rows, vocabulary.closed.len())?;
            rows.extend(vocabulary.closed.iter().map(|entry| row_of(field, entry)));
            all.push(rows);
        }
    }
    Ok(all)
}

fn row_of(field: &Field, entry: &Entry) -> u32 {
    field.row(entry.hash, entry.number).0
}
