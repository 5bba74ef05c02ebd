//! The text of Arrow's values.

use std::fmt::Write;

use arrow_array::cast::AsArray;
use arrow_array::timezone::Tz;
use arrow_array::types::{
    ArrowTemporalType, ArrowTimestampType, Date32Type, Date64Type, Decimal32Type, Decimal64Type,
    Decimal128Type, Decimal256Type, DecimalType, DurationMicrosecondType, DurationMillisecondType,
    DurationNanosecondType, DurationSecondType, Float16Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, Time32MillisecondType, Time32SecondType, Time64MicrosecondType,
    Time64NanosecondType, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{Array, ArrowPrimitiveType, new_empty_array};
use arrow_schema::{DataType, TimeUnit};

/// What stands between the values of a cell that has several.
pub const SEPARATOR_IN_LISTS: char = '|';

/// What a column holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnType {
    /// Anything that a cell of a text file may hold.
    Text,
    /// Numbers, whose points are decimal points.
    Number,
    /// Several values in each cell.
    List,
    /// Values of the type named here, which have no text. Their cells are empty.
    Unsupported(String),
}

impl ColumnType {
    pub(crate) fn of(data_type: &DataType) -> Self {
        use DataType::{Dictionary, Duration, FixedSizeList, LargeList, List};
        match data_type {
            Dictionary(_, values) => Self::of(values),
            List(values) | LargeList(values) | FixedSizeList(values, _) => match Self::of(values.data_type())
            {
                Self::Text | Self::Number => Self::List,
                _ => Self::Unsupported(data_type.to_string()),
            },
            Duration(_) => Self::Number,
            _ if data_type.is_numeric() => Self::Number,
            _ if data_type.is_nested() || writer(&new_empty_array(data_type)).is_none() => {
                Self::Unsupported(data_type.to_string())
            }
            _ => Self::Text,
        }
    }
}

/// Appends the text of the value in some row.
type Writer<'a> = Box<dyn Fn(usize, &mut String) + 'a>;

/// The writer of an array, unless its type has no text. A null has an empty one.
pub(crate) fn writer(array: &dyn Array) -> Option<Writer<'_>> {
    let write = writer_of_values(array)?;
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else { return Some(write) };
    Some(Box::new(move |row, out| {
        if nulls.is_valid(row) {
            write(row, out);
        }
    }))
}

fn writer_of_values(array: &dyn Array) -> Option<Writer<'_>> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    Some(match array.data_type() {
        DataType::Null => Box::new(|_, _| {}),
        DataType::Boolean => each(array.as_boolean(), |own, row, out| {
            out.push_str(if own.value(row) { "true" } else { "false" })
        }),
        DataType::Int8 => integers::<Int8Type>(array),
        DataType::Int16 => integers::<Int16Type>(array),
        DataType::Int32 => integers::<Int32Type>(array),
        DataType::Int64 => integers::<Int64Type>(array),
        DataType::UInt8 => integers::<UInt8Type>(array),
        DataType::UInt16 => integers::<UInt16Type>(array),
        DataType::UInt32 => integers::<UInt32Type>(array),
        DataType::UInt64 => integers::<UInt64Type>(array),
        DataType::Float16 => each(array.as_primitive::<Float16Type>(), |own, row, out| {
            write_float(own.value(row).to_f32(), out)
        }),
        DataType::Float32 => {
            each(array.as_primitive::<Float32Type>(), |own, row, out| write_float(own.value(row), out))
        }
        DataType::Float64 => {
            each(array.as_primitive::<Float64Type>(), |own, row, out| write_float(own.value(row), out))
        }
        DataType::Decimal32(..) => decimals::<Decimal32Type>(array),
        DataType::Decimal64(..) => decimals::<Decimal64Type>(array),
        DataType::Decimal128(..) => decimals::<Decimal128Type>(array),
        DataType::Decimal256(..) => decimals::<Decimal256Type>(array),
        DataType::Utf8 => each(array.as_string::<i32>(), |own, row, out| write_text(own.value(row), out)),
        DataType::LargeUtf8 => {
            each(array.as_string::<i64>(), |own, row, out| write_text(own.value(row), out))
        }
        DataType::Utf8View => each(array.as_string_view(), |own, row, out| write_text(own.value(row), out)),
        DataType::Binary => each(array.as_binary::<i32>(), |own, row, out| write_bytes(own.value(row), out)),
        DataType::LargeBinary => {
            each(array.as_binary::<i64>(), |own, row, out| write_bytes(own.value(row), out))
        }
        DataType::BinaryView => {
            each(array.as_binary_view(), |own, row, out| write_bytes(own.value(row), out))
        }
        DataType::FixedSizeBinary(_) => {
            each(array.as_fixed_size_binary(), |own, row, out| write_bytes(own.value(row), out))
        }
        DataType::Date32 => dates::<Date32Type>(array),
        DataType::Date64 => dates::<Date64Type>(array),
        DataType::Time32(Second) => times::<Time32SecondType>(array),
        DataType::Time32(Millisecond) => times::<Time32MillisecondType>(array),
        DataType::Time64(Microsecond) => times::<Time64MicrosecondType>(array),
        DataType::Time64(Nanosecond) => times::<Time64NanosecondType>(array),
        DataType::Timestamp(Second, zone) => timestamps::<TimestampSecondType>(array, zone.as_deref())?,
        DataType::Timestamp(Millisecond, zone) => {
            timestamps::<TimestampMillisecondType>(array, zone.as_deref())?
        }
        DataType::Timestamp(Microsecond, zone) => {
            timestamps::<TimestampMicrosecondType>(array, zone.as_deref())?
        }
        DataType::Timestamp(Nanosecond, zone) => {
            timestamps::<TimestampNanosecondType>(array, zone.as_deref())?
        }
        DataType::Duration(Second) => seconds::<DurationSecondType>(array, 1.0),
        DataType::Duration(Millisecond) => seconds::<DurationMillisecondType>(array, 1e3),
        DataType::Duration(Microsecond) => seconds::<DurationMicrosecondType>(array, 1e6),
        DataType::Duration(Nanosecond) => seconds::<DurationNanosecondType>(array, 1e9),
        DataType::Dictionary(..) => dictionary(array)?,
        DataType::List(_) => {
            let own = array.as_list::<i32>();
            lists(own.values(), |row| own.value_offsets()[row] as usize)?
        }
        DataType::LargeList(_) => {
            let own = array.as_list::<i64>();
            lists(own.values(), |row| own.value_offsets()[row] as usize)?
        }
        &DataType::FixedSizeList(_, len) => {
            lists(array.as_fixed_size_list().values(), move |row| row * len as usize)?
        }
        _ => return None,
    })
}

/// Appends the fewest digits that read back as `value`. NaN is a missing value, and a whole number has no point.
pub fn write_float<T: ryu::Float + Into<f64>>(value: T, out: &mut String) {
    let wide: f64 = value.into();
    if wide.abs() < 1e15 && wide == wide as i64 as f64 {
        out.push_str(itoa::Buffer::new().format(wide as i64));
    } else if !wide.is_nan() {
        out.push_str(ryu::Buffer::new().format(value));
    }
}

/// Without its padding, which few texts have.
#[inline]
fn write_text(text: &str, out: &mut String) {
    let is_bare =
        matches!(text.as_bytes(), [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic());
    out.push_str(if is_bare { text } else { text.trim() });
}

/// Old writers of Parquet store text as bytes. Other bytes, such as those of a UUID, are written in hexadecimal.
fn write_bytes(bytes: &[u8], out: &mut String) {
    match str::from_utf8(bytes) {
        Ok(text) => write_text(text, out),
        Err(_) => bytes.iter().for_each(|byte| write_shown(Some(format_args!("{byte:02x}")), out)),
    }
}

/// A date beyond the calendar is a missing value.
fn write_shown(value: Option<impl std::fmt::Display>, out: &mut String) {
    if let Some(value) = value {
        write!(out, "{value}").expect("a string takes any text");
    }
}

fn each<'a, A>(array: &'a A, write: impl Fn(&A, usize, &mut String) + 'a) -> Writer<'a> {
    Box::new(move |row, out| write(array, row, out))
}

fn integers<T: ArrowPrimitiveType<Native: itoa::Integer>>(array: &dyn Array) -> Writer<'_> {
    each(array.as_primitive::<T>(), |own, row, out| out.push_str(itoa::Buffer::new().format(own.value(row))))
}

fn decimals<T: DecimalType>(array: &dyn Array) -> Writer<'_> {
    each(array.as_primitive::<T>(), |own, row, out| out.push_str(&own.value_as_string(row)))
}

fn dates<T: ArrowTemporalType>(array: &dyn Array) -> Writer<'_>
where
    i64: From<T::Native>,
{
    each(array.as_primitive::<T>(), |own, row, out| write_shown(own.value_as_date(row), out))
}

fn times<T: ArrowTemporalType>(array: &dyn Array) -> Writer<'_>
where
    i64: From<T::Native>,
{
    each(array.as_primitive::<T>(), |own, row, out| write_shown(own.value_as_time(row), out))
}

/// With a `zone`, a time is written as the clocks there show it.
fn timestamps<'a, T: ArrowTimestampType>(array: &'a dyn Array, zone: Option<&str>) -> Option<Writer<'a>> {
    let zone: Option<Tz> = zone.map(str::parse).transpose().ok()?;
    Some(each(array.as_primitive::<T>(), move |own, row, out| match zone {
        Some(zone) => {
            write_shown(own.value_as_datetime_with_tz(row, zone).map(|time| time.fixed_offset()), out)
        }
        None => write_shown(own.value_as_datetime(row), out),
    }))
}

fn seconds<T: ArrowPrimitiveType<Native = i64>>(array: &dyn Array, units_in_a_second: f64) -> Writer<'_> {
    each(array.as_primitive::<T>(), move |own, row, out| {
        write_float(own.value(row) as f64 / units_in_a_second, out)
    })
}

fn dictionary(array: &dyn Array) -> Option<Writer<'_>> {
    let own = array.as_any_dictionary();
    let write = writer(own.values())?;
    if own.values().is_empty() {
        return Some(Box::new(|_, _| {}));
    }
    let keys = own.normalized_keys();
    Some(Box::new(move |row, out| write(keys[row], out)))
}

/// `start` gives the place among the `values` at which a row's begin.
fn lists<'a>(values: &'a dyn Array, start: impl Fn(usize) -> usize + 'a) -> Option<Writer<'a>> {
    let write = writer(values)?;
    Some(Box::new(move |row, out| {
        for place in start(row)..start(row + 1) {
            if place > start(row) {
                out.push(SEPARATOR_IN_LISTS);
            }
            write(place, out);
        }
    }))
}
