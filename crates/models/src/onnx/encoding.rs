//! The part of an exported graph that turns cells into rows of the table, as [`Field::row`] does.

use halfstep_frames::SEPARATOR_IN_LISTS;
use halfstep_io::Token;

use super::builder::{Builder, Value};
use super::numbers::{Numbers, integers};
use super::proto::{Attribute, DataType};
use super::{OnnxInput, refuse};
use crate::Error;
use crate::data::{Encoder, Field, Kind, Source, spellings};
use crate::model::names_of;

/// The place of what fills up a bag's short rows.
const NO_VALUE: i64 = -1;
const PLAIN_NUMBER: &str = r"[-+]?[0-9]{1,300}(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?";

/// The encoded columns.
#[derive(Default)]
pub(super) struct Encoded {
    pub(super) inputs: Vec<OnnxInput>,
    /// For each slot, the place of each row's value among the rows of its field: (rows, 1).
    pub(super) slots: Vec<Value>,
    /// For each field of numbers, their ranks: (rows, 1).
    pub(super) ranks: Vec<Value>,
    pub(super) bags: Vec<Bag>,
}

/// The values in a column of several: (rows, most values).
pub(super) struct Bag {
    /// Their rows of the table.
    pub(super) rows: Value,
    /// One for a value, and zero for what fills up a row.
    pub(super) factors: Value,
}

pub(super) fn add(builder: &mut Builder, encoder: &Encoder) -> Result<Encoded, Error> {
    let mut encoded = Encoded::default();
    for column in 0..encoder.columns.len() {
        let first = &encoder.fields_of(column)[0];
        let (data_type, dtype) =
            if first.is_number() { (DataType::Double, "float64") } else { (DataType::String, "string") };
        let input = builder.input(&first.name, data_type);
        encoded.inputs.push(OnnxInput { name: input.name().to_owned(), dtype });
        if first.is_bag {
            encoded.bags.push(bag(builder, first, &input)?);
        } else {
            add_slots(builder, encoder, column, &input, &mut encoded)?;
        }
    }
    Ok(encoded)
}

fn add_slots(
    builder: &mut Builder,
    encoder: &Encoder,
    column: usize,
    input: &Value,
    encoded: &mut Encoded,
) -> Result<(), Error> {
    let format = &encoder.columns[column];
    let fields = encoder.fields_of(column);
    let texts = if fields[0].is_number() { None } else { Some(trimmed(builder, input)) };
    let as_given = match &texts {
        None => Some(input.clone()),
        Some(_) if fields.len() == 1 => None,
        Some(texts) if !format.has_groups => Some(parsed(builder, texts)),
        Some(_) => {
            return Err(refuse(format!(
                "the column {} is read both as text and as numbers with thousands separators; \
                 train with --categorical or --numeric for it",
                Token::new(&fields[0].name)
            )));
        }
    };
    let numbers = as_given.map(|as_given| Numbers::new(builder, as_given, format.scale));
    for field in fields {
        let places = match (&field.kind, &texts, &numbers) {
            (_, Some(texts), _) if field.is_of_text() => place_of_texts(builder, field, texts)?,
            (_, _, None) => unreachable!("a column without numbers has one field, of texts"),
            (Kind::Number { edges }, _, Some(numbers)) => numbers.bins(builder, edges),
            (Kind::Category { .. }, _, Some(numbers)) => place_of_numbers(builder, field, numbers)?,
        };
        let places = builder.op_along("Unsqueeze", &places, &[1]);
        if field.is_number() {
            let ranks: Vec<_> =
                (0..field.rows() as u32).map(|place| field.rank(field.first_row + place)).collect();
            let ranks = builder.list(&ranks);
            encoded.ranks.push(builder.op("Gather", &[&ranks, &places]));
        }
        encoded.slots.push(places);
    }
    Ok(())
}

fn bag(builder: &mut Builder, field: &Field, input: &Value) -> Result<Bag, Error> {
    let parts = builder.split(input, Attribute::text("delimiter", &SEPARATOR_IN_LISTS.to_string()));
    let in_a_list = builder.op_along("Reshape", &parts, &[-1]);
    let texts = trimmed(builder, &in_a_list);
    let mut known = known_texts(field)?;
    known.retain(|(text, _)| !text.is_empty());
    known.push((String::new(), NO_VALUE));
    let (keys, places) = known.into_iter().unzip();
    let places = builder.look_up(&texts, Attribute::texts("keys_strings", keys), places, 0);
    let shape = builder.op("Shape", &[&parts]);
    let places = builder.op_with("Reshape", &[&places, &shape], [Attribute::int("allowzero", 1)]);
    let is_value = builder.op_by("Greater", &places, NO_VALUE);
    Ok(Bag {
        rows: builder.op_by("Add", &places, i64::from(field.first_row)),
        factors: builder.cast(&is_value, DataType::Float),
    })
}

/// The `texts` without the spaces around them.
fn trimmed(builder: &mut Builder, texts: &Value) -> Value {
    let whole = builder.split(texts, Attribute::int("maxsplit", 0));
    builder.op_along("Reshape", &whole, &[-1])
}

/// The numbers that `texts` spell, and NaN for the others.
fn parsed(builder: &mut Builder, texts: &Value) -> Value {
    let is_number = builder.op_with("RegexFullMatch", &[texts], [Attribute::text("pattern", PLAIN_NUMBER)]);
    let missing = builder.text("NaN");
    let safe = builder.op("Where", &[&is_number, texts, &missing]);
    builder.cast(&safe, DataType::Double)
}

fn place_of_texts(builder: &mut Builder, field: &Field, texts: &Value) -> Result<Value, Error> {
    let mut known = known_texts(field)?;
    // ONNX Runtime takes no empty list of keys.
    if known.is_empty() {
        known.push((String::new(), 0));
    }
    let (keys, places) = known.into_iter().unzip();
    Ok(builder.look_up(texts, Attribute::texts("keys_strings", keys), places, 0))
}

/// For weekdays, hours, and integers that are categories too.
fn place_of_numbers(builder: &mut Builder, field: &Field, numbers: &Numbers) -> Result<Value, Error> {
    let mut known: Vec<(i64, i64)> = Vec::new();
    let source = if field.source == Source::Cell {
        for (text, place) in known_texts(field)? {
            known.extend(
                text.parse().ok().filter(|integer: &i64| integer.to_string() == text).map(|own| (own, place)),
            );
        }
        numbers.as_given.clone()
    } else {
        known.extend(field.keys().into_iter().map(u64::cast_signed).zip(1..));
        if field.source == Source::Weekday { numbers.weekdays(builder) } else { numbers.hours(builder) }
    };
    let (found, no_integer) = integers(builder, &source);
    known.retain(|&(key, _)| key != no_integer);
    known.push((no_integer, 0));
    let (keys, places) = known.into_iter().unzip();
    Ok(builder.look_up(&found, Attribute::ints("keys_int64s", keys), places, 0))
}

/// Each spelling of each known category, with its place among the rows of its `field`.
fn known_texts(field: &Field) -> Result<Vec<(String, i64)>, Error> {
    let mut known = Vec::new();
    for ((name, key), place) in names_of(field)?.iter().zip(field.keys()).zip(1..) {
        known.extend(spellings(name, key).into_iter().map(|text| (text, place)));
    }
    Ok(known)
}
