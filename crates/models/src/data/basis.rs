//! What a first pass builds on: nothing, an earlier model, or a checkpoint.

use halfstep_io::MemoryError;
use halfstep_io::records::Rows;

use super::columns::{Forced, Schema};
use super::inference::Use;
use super::table::Layout;
use super::values::ValueReader;
use super::vocabulary::{Policy, Vocabulary};
use super::{Encoder, Encoding, Version};
use crate::{Options, Task};

pub(crate) enum Basis {
    /// The rows decide everything, by the rules of this version.
    Fresh(Version),
    /// The encoding of the model at a path, which gets rows for new categories.
    Extended { encoding: Box<Encoding>, model: String },
    /// The encoding stays as it is. The rows were divided into so many shares.
    Resumed { encoding: Box<Encoding>, division: usize },
}

/// A schema, and the kind of each column where that is settled.
type Chosen = (Schema, Vec<Option<Forced>>);

impl Basis {
    pub(super) fn encoder(&self) -> Option<&Encoder> {
        match self {
            Self::Fresh(_) => None,
            Self::Extended { encoding, .. } | Self::Resumed { encoding, .. } => Some(&encoding.encoder),
        }
    }

    pub(super) fn version(&self) -> Version {
        match self {
            Self::Fresh(version) => *version,
            Self::Extended { encoding, .. } | Self::Resumed { encoding, .. } => encoding.encoder.version,
        }
    }

    pub(super) fn schema(&self) -> Option<&Schema> {
        self.encoder().map(|encoder| &encoder.schema)
    }

    pub(super) fn task(&self, options: &Options) -> Task {
        self.encoder().map(|encoder| encoder.target.task()).or(options.task).unwrap_or(Task::Binary)
    }

    /// The schema of rows with this `layout`, of which these are the `first`. There is none if it is not a checkpoint's.
    pub(super) fn schema_of(
        &self,
        layout: &Layout,
        first: &Rows,
        options: &Options,
    ) -> Result<Option<Chosen>, String> {
        match self {
            Self::Fresh(_) => Schema::choose(layout, first, options).map(Some),
            Self::Extended { encoding, model } => {
                let schema = encoding.encoder.schema.carried_over(layout, options);
                let schema =
                    schema.map_err(|reason| format!("its columns are not those of {model}: {reason}"))?;
                Ok(Some((schema, Vec::new())))
            }
            Self::Resumed { encoding, .. } => {
                let schema = &encoding.encoder.schema;
                Ok(schema.describes(layout).then(|| (schema.clone(), Vec::new())))
            }
        }
    }

    /// An empty vocabulary for each column. `kinds` are those that came with the `schema`.
    pub(super) fn vocabularies(
        &self,
        schema: &Schema,
        kinds: Vec<Option<Forced>>,
        policy: Policy,
    ) -> Result<Vec<Vocabulary>, MemoryError> {
        if let Some(encoder) = self.encoder() {
            return (0..encoder.columns.len())
                .map(|column| self.known_vocabulary(encoder, column, policy))
                .collect();
        }
        let vocabulary = |(kind, &position): (Option<Forced>, &usize)| {
            let name = schema.names[position].clone();
            let reader = Some(ValueReader::new(&name, policy.version));
            match kind {
                Some(Forced::Bag) => Vocabulary::of_bag(name, policy),
                Some(Forced::Category) => Vocabulary::new(name, Some(Use::Category), policy, None),
                Some(Forced::Number) => Vocabulary::new(name, Some(Use::Number), policy, reader),
                None => Vocabulary::new(name, None, policy, reader),
            }
        };
        Ok(kinds.into_iter().zip(&schema.own.columns).map(vocabulary).collect())
    }

    fn known_vocabulary(
        &self,
        encoder: &Encoder,
        column: usize,
        policy: Policy,
    ) -> Result<Vocabulary, MemoryError> {
        let format = &encoder.columns[column];
        let fields = encoder.fields_of(column);
        let name = encoder.name_of(column).to_owned();
        let usage = match (fields.iter().any(|field| field.is_number()), encoder.takes_words(column)) {
            (false, _) => Use::Category,
            (true, false) => Use::Number,
            (true, true) => Use::NumberOrWord,
        };
        let mut reader = ValueReader::new(&name, encoder.version).with_format(format);
        reader.signs.has_groups = format.has_groups;
        let mut vocabulary =
            Vocabulary::new(name, Some(usage), policy, Some(reader).filter(|_| encoder.has_values(column)));
        vocabulary.is_bag = fields[0].is_bag;
        let Some(known) = fields.iter().find(|field| field.is_of_text()).map(|field| field.keys()) else {
            return Ok(vocabulary);
        };
        match self {
            // Each rank gives entries to the same categories as before: the first in its share.
            Self::Resumed { division: 2.., .. } => {}
            Self::Resumed { .. } if usage == Use::Category => vocabulary.close_with(&known)?,
            _ => vocabulary.reserve(&known)?,
        }
        Ok(vocabulary)
    }
}
