//! An encoder in a model or a checkpoint: a description in JSON, and some tensors.

use halfstep_comm::Ranks;
use halfstep_io::MemoryError;
use halfstep_io::records::{DateOrder, Meaning, Syntax, room};
use halfstep_io::tensors::{Dtype, Tensor};
use serde::{Deserialize, Serialize};

use super::{Flaw, Weights, is_default, take_values, vector};
use crate::Model;
use crate::data::{
    Classes, ColumnFormat, Conventions, DataSet, Encoder, Encoding, Field, Kind, Placement, Scale, Schema,
    Source, Target, Texts, Version, pairs,
};

const HASHES: &str = "encoder.hashes";
const NAMES: &str = "encoder.names";
const SCALES: &str = "encoder.scales";
const SHARES: &str = "encoder.shares";

/// What a name or a bin's edge takes on its way to a file: a copy, and its JSON within that of the seal and the header.
const BYTES_FOR_AN_ITEM: usize = 128;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredEncoder {
    schema: StoredSchema,
    /// The negative class and the positive one. A regression has none.
    classes: Option<[String; 2]>,
    /// The mean and the standard deviation of a regression's label.
    #[serde(default, skip_serializing_if = "is_default")]
    moments: Option<[f64; 2]>,
    #[serde(default, skip_serializing_if = "is_default")]
    pair_bits: u32,
    fields: Vec<StoredField>,
    /// Version 1 has none. Each of its fields is a column of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    columns: Vec<StoredColumn>,
    #[serde(default, skip_serializing_if = "is_default")]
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
    #[serde(default, skip_serializing_if = "is_default")]
    weight: Option<usize>,
    fields: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
struct StoredField {
    name: String,
    kind: StoredKind,
    slots: u16,
    /// Whether it is a column of several values.
    #[serde(default, skip_serializing_if = "is_default")]
    is_multi: bool,
    /// The bytes that the names of its categories take in their tensor.
    #[serde(default, skip_serializing_if = "is_default")]
    name_bytes: usize,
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
        let own = StoredPlacement {
            label: schema.own.label,
            weight: schema.own.weight,
            fields: schema.own.columns.clone(),
        };
        let fields = encoder.fields.iter().map(|field| {
            let kind = match field.kind {
                Kind::Number { ref edges } => StoredKind::Number { edges: edges.clone() },
                Kind::Category { known, buckets, .. } => StoredKind::Category { known, buckets },
            };
            let is_multi = field.is_bag && !encoder.is_sparse();
            StoredField {
                name: field.name.clone(),
                kind,
                slots: field.slots,
                is_multi,
                name_bytes: field.names.0.len(),
            }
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
            classes: encoder.target.classes().map(|classes| classes.0.clone()),
            moments: if let Target::Number { mean, deviation } = encoder.target {
                Some([mean, deviation])
            } else {
                None
            },
            pair_bits: encoder.pairs.bits,
            fields: fields.collect(),
            columns: if is_version_1 { Vec::new() } else { columns.collect() },
            had_weights: encoder.had_weights,
        })
    }

    /// As version 1 wrote it, which had no names.
    pub(super) fn without_names(mut self) -> Self {
        self.fields.iter_mut().for_each(|field| field.name_bytes = 0);
        self
    }

    /// The encoding for a model of this `version`. It removes its tensors from `tensors`. Format version 1 has no shares.
    pub(super) fn restore(self, version: u32, tensors: &mut Weights) -> Result<Encoding, Flaw> {
        let version = Version::of_number(version).ok_or_else(|| {
            let latest = Model::KIND.version;
            Flaw::Content(format!(
                "its model is of version {version}, and this halfstep knows versions up to {latest}"
            ))
        })?;
        let mut schema: Schema = self.schema.into();
        let mut fields = restore_fields(self.fields, schema.syntax, tensors)?;
        let columns = match version {
            Version::One => vec![ColumnFormat::default(); fields.len()],
            Version::Two => restore_columns(self.columns, &mut fields).ok_or_else(contradiction)?,
        };
        let is_multi = |field: &&Field| field.is_bag && schema.syntax == Syntax::Delimited;
        schema.own.bags = fields.iter().filter(is_multi).map(|field| field.column).collect();
        let target = match (self.classes, self.moments) {
            (Some(classes), None) => Target::Classes(Classes(classes)),
            (None, Some([mean, deviation])) if deviation > 0.0 => Target::Number { mean, deviation },
            _ => return Err(contradiction()),
        };
        let mut encoder = Encoder::new(version, schema, target, columns, fields).map_err(Flaw::Content)?;
        encoder.had_weights = self.had_weights;
        encoder.scales = take_values(tensors, SCALES)?;
        let shares: Vec<f32> = take_values(tensors, SHARES)?;
        let pairs_fit = self.pair_bits == 0
            || self.pair_bits <= pairs::MOST_BITS
                && pairs::are_possible(encoder.sizes.slots)
                && !encoder.is_positional();
        let shares_fit = shares.is_empty() || shares.len() == encoder.sizes.table_rows;
        if !(encoder.is_sound() && pairs_fit && shares_fit) {
            return Err(contradiction());
        }
        encoder.set_pairs(self.pair_bits);
        Ok(Encoding { encoder, shares })
    }
}

fn contradiction() -> Flaw {
    Flaw::Content("its encoder contradicts itself".to_owned())
}

/// Each is a column of its own so far.
fn restore_fields(
    stored: Vec<StoredField>,
    syntax: Syntax,
    tensors: &mut Weights,
) -> Result<Vec<Field>, Flaw> {
    let hashes: Vec<u64> = take_values(tensors, HASHES)?;
    let names = tensors.remove(NAMES).unwrap_or_default();
    room::require(names.len())?;
    let mut unused_hashes = &hashes[..];
    let mut unused_names = &names[..];
    let mut fields = Vec::new();
    for StoredField { name, kind, slots, is_multi, name_bytes } in stored {
        let kind = match kind {
            StoredKind::Number { edges } => Kind::Number { edges },
            StoredKind::Category { known, buckets } => {
                Kind::category(unused_hashes.split_off(..known as usize).ok_or_else(contradiction)?, buckets)?
            }
        };
        fields.push(Field {
            slots,
            is_bag: is_multi || syntax != Syntax::Delimited,
            names: Texts(unused_names.split_off(..name_bytes).ok_or_else(contradiction)?.to_vec()),
            // Version 1 does not know its gaps. Those of a column without known categories are all its cells.
            usual_gaps: f32::from(matches!(kind, Kind::Category { known: 0, .. })),
            ..Field::new(name, fields.len(), Source::Cell, kind)
        });
    }
    if unused_hashes.is_empty() && unused_names.is_empty() { Ok(fields) } else { Err(contradiction()) }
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
        let own =
            Placement { weight: stored.own.weight, ..Placement::new(stored.own.label, stored.own.fields) };
        Self {
            syntax,
            has_header: stored.has_header,
            names: stored.names,
            other_headers: stored.other_headers,
            own,
        }
    }
}

/// What the tensors of an encoding are written from.
pub(super) struct EncoderTensors<'a> {
    data: &'a DataSet,
    hashes: Vec<u64>,
    names: Vec<u8>,
}

impl<'a> EncoderTensors<'a> {
    /// Only the first of the `ranks` writes, so the others gather nothing.
    pub(super) fn new(data: &'a DataSet, ranks: &Ranks) -> Result<Self, MemoryError> {
        let mut own = Self { data, hashes: Vec::new(), names: Vec::new() };
        if ranks.is_first() {
            let fields = &data.encoder.fields;
            own.hashes = data.encoder.hashes()?;
            room::reserve(&mut own.names, fields.iter().map(|field| field.names.0.len()).sum())?;
            fields.iter().for_each(|field| own.names.extend(&field.names.0));
        }
        Ok(own)
    }

    pub(super) fn tensors(&self) -> Vec<Tensor<&[u8]>> {
        vec![
            vector(HASHES, Dtype::U64, &self.hashes),
            vector(NAMES, Dtype::U8, &self.names),
            vector(SCALES, Dtype::F32, &self.data.encoder.scales),
            vector(SHARES, Dtype::F32, &self.data.shares),
        ]
    }
}
