//! An encoder in a model or a checkpoint: a description in JSON, and two tensors.

use halfstep_io::MemoryError;
use halfstep_io::records::{Syntax, room};
use halfstep_io::tensors::{Dtype, Tensor};
use serde::{Deserialize, Serialize};

use super::{Flaw, Weights, take_values, vector};
use crate::data::{Classes, Encoder, Field, Kind, Placement, Schema};

pub(super) const HASHES: &str = "encoder.hashes";
pub(super) const SCALES: &str = "encoder.scales";

/// What a name or a bin's edge takes on its way to a file: a copy, and its JSON within that of the seal and the header.
const BYTES_FOR_AN_ITEM: usize = 128;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredEncoder {
    schema: StoredSchema,
    /// The negative class and the positive one.
    classes: [String; 2],
    fields: Vec<StoredField>,
}

#[derive(Serialize, Deserialize)]
struct StoredSchema {
    syntax: StoredSyntax,
    has_header: bool,
    names: Vec<String>,
    /// The positions of the used columns in the training file.
    own: StoredPlacement,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredSyntax {
    Delimited,
    Libsvm,
    Libffm,
}

#[derive(Serialize, Deserialize)]
struct StoredPlacement {
    label: Option<usize>,
    fields: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
struct StoredField {
    name: String,
    kind: StoredKind,
    slots: u16,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredKind {
    Number { edges: Vec<f32> },
    Category { known: u32, buckets: u32 },
}

impl StoredEncoder {
    /// It also checks that there is the memory to write the description.
    pub(super) fn new(encoder: &Encoder) -> Result<Self, MemoryError> {
        let schema = &encoder.schema;
        let edges = encoder.fields.iter().map(|field| match &field.kind {
            Kind::Number { edges } => edges.len(),
            Kind::Category { .. } => 0,
        });
        let items = schema.names.len() + encoder.fields.len() + edges.sum::<usize>();
        let text = schema.names.iter().map(String::len).sum::<usize>();
        room::require(items * BYTES_FOR_AN_ITEM + 8 * text)?;

        let syntax = match schema.syntax {
            Syntax::Delimited => StoredSyntax::Delimited,
            Syntax::Libsvm => StoredSyntax::Libsvm,
            Syntax::Libffm => StoredSyntax::Libffm,
        };
        let own = StoredPlacement { label: schema.own.label, fields: schema.own.fields.clone() };
        let fields = encoder.fields.iter().map(|field| {
            let kind = match field.kind {
                Kind::Number { ref edges } => StoredKind::Number { edges: edges.clone() },
                Kind::Category { known, buckets, .. } => StoredKind::Category { known, buckets },
            };
            StoredField { name: field.name.clone(), kind, slots: field.slots }
        });
        Ok(Self {
            schema: StoredSchema { syntax, has_header: schema.has_header, names: schema.names.clone(), own },
            classes: encoder.classes.0.clone(),
            fields: fields.collect(),
        })
    }

    /// The encoder, whose tensors it removes from `tensors`.
    pub(super) fn restore(self, tensors: &mut Weights) -> Result<Encoder, Flaw> {
        let contradiction = || Flaw::Content("its encoder contradicts itself".to_owned());
        let hashes: Vec<u64> = take_values(tensors, HASHES)?;
        let mut unused_hashes = &hashes[..];
        let mut fields = Vec::new();
        for StoredField { name, kind, slots } in self.fields {
            let kind = match kind {
                StoredKind::Number { edges } => Kind::Number { edges },
                StoredKind::Category { known, buckets } => {
                    let hashes = unused_hashes.split_off(..known as usize).ok_or_else(contradiction)?;
                    Kind::category(hashes, buckets)?
                }
            };
            fields.push(Field { name, kind, slots, first_row: 0, first_slot: 0 });
        }
        let mut encoder = Encoder {
            schema: self.schema.into(),
            classes: Classes(self.classes),
            fields,
            scales: take_values(tensors, SCALES)?,
        };
        encoder.lay_out().map_err(Flaw::Content)?;
        if unused_hashes.is_empty() && encoder.is_sound() { Ok(encoder) } else { Err(contradiction()) }
    }
}

impl From<StoredSchema> for Schema {
    fn from(stored: StoredSchema) -> Self {
        let syntax = match stored.syntax {
            StoredSyntax::Delimited => Syntax::Delimited,
            StoredSyntax::Libsvm => Syntax::Libsvm,
            StoredSyntax::Libffm => Syntax::Libffm,
        };
        let own = Placement { label: stored.own.label, fields: stored.own.fields };
        Self { syntax, has_header: stored.has_header, names: stored.names, own }
    }
}

/// The tensors of an encoder with these [`hashes`](Encoder::hashes).
pub(super) fn encoder_tensors<'a>(encoder: &'a Encoder, hashes: &'a [u64]) -> [Tensor<&'a [u8]>; 2] {
    [vector(HASHES, Dtype::U64, hashes), vector(SCALES, Dtype::F32, &encoder.scales)]
}
