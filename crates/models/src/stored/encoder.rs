//! An encoder in a model or a checkpoint: a description in JSON, and two tensors.

use halfstep_io::MemoryError;
use halfstep_io::records::{DateOrder, Meaning, Syntax, room};
use halfstep_io::tensors::{Dtype, Tensor};
use serde::{Deserialize, Serialize};

use super::{Flaw, Weights, take_values, vector};
use crate::data::{
    Classes, ColumnFormat, Conventions, Encoder, Field, Kind, Placement, Scale, Schema, Source, Version,
};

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
    /// Version 1 has none. Each of its fields is a column of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    columns: Vec<StoredColumn>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    had_weights: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredColumn {
    /// One for each of its fields, which follow one another.
    encodings: Vec<StoredEncoding>,
    /// For times, the seconds from which their edges count.
    origin: Option<f64>,
    has_dates: bool,
    has_groups: bool,
    /// Whether a point, and a comma, were the decimal mark, where the training file showed that.
    is_decimal: [Option<bool>; 2],
    is_day_first: Option<bool>,
}

#[derive(Serialize, Deserialize)]
struct StoredEncoding {
    source: StoredSource,
    usual_gaps: f32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredSource {
    Cell,
    Time,
    Weekday,
    Hour,
}

#[derive(Serialize, Deserialize)]
struct StoredSchema {
    syntax: StoredSyntax,
    has_header: bool,
    names: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    other_headers: Vec<Vec<String>>,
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
        let names = schema.names.iter().chain(schema.other_headers.iter().flatten());
        let items = names.clone().count() + 8 * encoder.fields.len() + edges.sum::<usize>();
        let text = names.map(String::len).sum::<usize>();
        room::require(items * BYTES_FOR_AN_ITEM + 8 * text)?;

        let syntax = match schema.syntax {
            Syntax::Delimited => StoredSyntax::Delimited,
            Syntax::Libsvm => StoredSyntax::Libsvm,
            Syntax::Libffm => StoredSyntax::Libffm,
        };
        let own = StoredPlacement { label: schema.own.label, fields: schema.own.columns.clone() };
        let fields = encoder.fields.iter().map(|field| {
            let kind = match field.kind {
                Kind::Number { ref edges } => StoredKind::Number { edges: edges.clone() },
                Kind::Category { known, buckets, .. } => StoredKind::Category { known, buckets },
            };
            StoredField { name: field.name.clone(), kind, slots: field.slots }
        });
        let columns = encoder.columns.iter().map(|format| StoredColumn::new(format, &encoder.fields));
        let is_version_1 = encoder.version == Version::One;
        Ok(Self {
            schema: StoredSchema {
                syntax,
                has_header: schema.has_header,
                names: schema.names.clone(),
                other_headers: schema.other_headers.clone(),
                own,
            },
            classes: encoder.classes.0.clone(),
            fields: fields.collect(),
            columns: if is_version_1 { Vec::new() } else { columns.collect() },
            had_weights: encoder.had_weights,
        })
    }

    /// The encoder, whose tensors it removes from `tensors`.
    pub(super) fn restore(self, version: Version, tensors: &mut Weights) -> Result<Encoder, Flaw> {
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
            let mut field = Field { slots, ..Field::new(name, fields.len(), Source::Cell, kind) };
            // Version 1 does not know its gaps. Those of a column without known categories are all its cells.
            field.usual_gaps = f32::from(matches!(field.kind, Kind::Category { known: 0, .. }));
            fields.push(field);
        }
        let columns = match version {
            Version::One => vec![ColumnFormat::default(); fields.len()],
            Version::Two => restore_columns(self.columns, &mut fields).ok_or_else(contradiction)?,
        };
        let mut encoder = Encoder {
            version,
            columns,
            had_weights: self.had_weights,
            schema: self.schema.into(),
            classes: Classes(self.classes),
            fields,
            scales: take_values(tensors, SCALES)?,
        };
        encoder.lay_out().map_err(Flaw::Content)?;
        if unused_hashes.is_empty() && encoder.is_sound() { Ok(encoder) } else { Err(contradiction()) }
    }
}

impl StoredColumn {
    fn new(format: &ColumnFormat, fields: &[Field]) -> Self {
        let encodings = fields[format.fields.clone()].iter().map(|field| StoredEncoding {
            source: match field.source {
                Source::Cell => StoredSource::Cell,
                Source::Time => StoredSource::Time,
                Source::Weekday => StoredSource::Weekday,
                Source::Hour => StoredSource::Hour,
            },
            usual_gaps: field.usual_gaps,
        });
        let (origin, has_dates) = match format.scale {
            Scale::Amount => (None, false),
            Scale::Time { origin, has_dates } => (Some(origin), has_dates),
        };
        Self {
            encodings: encodings.collect(),
            origin,
            has_dates,
            has_groups: format.has_groups,
            is_decimal: format.conventions.marks.map(|mark| mark.map(|meaning| meaning == Meaning::Decimal)),
            is_day_first: format.conventions.dates.map(|order| order == DateOrder::DayFirst),
        }
    }
}

/// Tells the `fields` their columns. There is no result unless the `stored` columns take just those fields.
fn restore_columns(stored: Vec<StoredColumn>, fields: &mut [Field]) -> Option<Vec<ColumnFormat>> {
    let mut fields = fields.iter_mut();
    let mut columns = Vec::new();
    for column in stored {
        for encoding in column.encodings {
            let field = fields.next()?;
            field.column = columns.len();
            field.usual_gaps = encoding.usual_gaps;
            field.source = match encoding.source {
                StoredSource::Cell => Source::Cell,
                StoredSource::Time => Source::Time,
                StoredSource::Weekday => Source::Weekday,
                StoredSource::Hour => Source::Hour,
            };
        }
        let meaning = |is_decimal| if is_decimal { Meaning::Decimal } else { Meaning::Thousands };
        let order = |is_day_first| if is_day_first { DateOrder::DayFirst } else { DateOrder::MonthFirst };
        columns.push(ColumnFormat {
            scale: column
                .origin
                .map_or(Scale::Amount, |origin| Scale::Time { origin, has_dates: column.has_dates }),
            conventions: Conventions {
                marks: column.is_decimal.map(|mark| mark.map(meaning)),
                dates: column.is_day_first.map(order),
            },
            has_groups: column.has_groups,
            fields: 0..0,
        });
    }
    if fields.next().is_none() { Some(columns) } else { None }
}

impl From<StoredSchema> for Schema {
    fn from(stored: StoredSchema) -> Self {
        let syntax = match stored.syntax {
            StoredSyntax::Delimited => Syntax::Delimited,
            StoredSyntax::Libsvm => Syntax::Libsvm,
            StoredSyntax::Libffm => Syntax::Libffm,
        };
        let own = Placement::new(stored.own.label, stored.own.fields);
        Self {
            syntax,
            has_header: stored.has_header,
            names: stored.names,
            other_headers: stored.other_headers,
            own,
        }
    }
}

/// The tensors of an encoder with these [`hashes`](Encoder::hashes).
pub(super) fn encoder_tensors<'a>(encoder: &'a Encoder, hashes: &'a [u64]) -> [Tensor<&'a [u8]>; 2] {
    [vector(HASHES, Dtype::U64, hashes), vector(SCALES, Dtype::F32, &encoder.scales)]
}
