//! The bins of numbers in an exported graph, and the calendar of times.

use super::builder::{Builder, Value};
use super::proto::DataType;
use crate::data::{CALENDAR_BITS, Scale};

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;
/// 1 January 1970 was a Thursday, and Monday is day 0 of a week.
const FIRST_WEEKDAY: f64 = 3.0;
/// From 1 March of the year 0 to that day.
const DAYS_BEFORE_1970: f64 = 719_468.0;
/// A smaller number is a date such as 20240310.
const LEAST_UNIX_TIME: f64 = 1e8;
/// A larger one is in a finer unit than seconds.
const MOST_SECONDS: f64 = 1e11;

/// A column of numbers, in f64.
pub(super) struct Numbers {
    pub(super) as_given: Value,
    /// Those, or for times their seconds.
    values: Value,
    scale: Scale,
}

impl Numbers {
    pub(super) fn new(builder: &mut Builder, as_given: Value, scale: Scale) -> Self {
        let has_dates = matches!(scale, Scale::Time { has_dates: true, .. });
        let values = if has_dates { unix_seconds(builder, &as_given) } else { as_given.clone() };
        Self { as_given, values, scale }
    }

    /// One more than the `edges` that each number has reached, and zero for NaN.
    pub(super) fn bins(&self, builder: &mut Builder, edges: &[f32]) -> Value {
        let (values, dropped_bits) = match self.scale {
            Scale::Amount => (self.values.clone(), 1),
            Scale::Time { origin, .. } => (builder.op_by("Sub", &self.values, origin), CALENDAR_BITS),
        };
        // Every number reaches the first of these, and NaN reaches none.
        let mut thresholds = vec![f32::NEG_INFINITY];
        thresholds.extend(edges.iter().map(|&edge| threshold(edge, dropped_bits)));
        let thresholds = builder.list(&thresholds);
        let narrow = builder.cast(&values, DataType::Float);
        let in_a_column = builder.op_along("Unsqueeze", &narrow, &[1]);
        let has_reached = builder.op("GreaterOrEqual", &[&in_a_column, &thresholds]);
        let ones = builder.cast(&has_reached, DataType::Int64);
        builder.sum(&ones, 1)
    }

    pub(super) fn weekdays(&self, builder: &mut Builder) -> Value {
        let days = quotient(builder, &self.values, DAY);
        let from_a_monday = builder.op_by("Add", &days, FIRST_WEEKDAY);
        remainder(builder, &from_a_monday, 7.0)
    }

    /// A duration of a day or more gives no hour that a field knows.
    pub(super) fn hours(&self, builder: &mut Builder) -> Value {
        let hours = quotient(builder, &self.values, HOUR);
        let has_dates = matches!(self.scale, Scale::Time { has_dates: true, .. });
        if has_dates { remainder(builder, &hours, 24.0) } else { hours }
    }
}

/// `numbers` as integers, and the integer that stands for all that are none.
pub(super) fn integers(builder: &mut Builder, numbers: &Value) -> (Value, i64) {
    const NO_INTEGER: i64 = -1 << 62;
    let floors = builder.op("Floor", &[numbers]);
    let is_whole = builder.op("Equal", &[&floors, numbers]);
    let sizes = builder.op("Abs", &[numbers]);
    let fits = builder.op_by("Less", &sizes, -NO_INTEGER as f64);
    let is_integer = builder.op("And", &[&is_whole, &fits]);
    let is_none = builder.op("Not", &[&is_integer]);
    let safe = builder.replace(&is_none, NO_INTEGER as f64, numbers);
    (builder.cast(&safe, DataType::Int64), NO_INTEGER)
}

/// The least `f32` that reaches an `edge` when it has lost its `dropped_bits`, which rounds it toward zero.
fn threshold(edge: f32, dropped_bits: u32) -> f32 {
    let bits = edge.abs().to_bits();
    if edge > 0.0 {
        f32::from_bits((bits + dropped_bits) & !dropped_bits)
    } else {
        -f32::from_bits(bits | dropped_bits)
    }
}

/// Reads `numbers` as [`halfstep_io::records::Time::of_number`] does.
fn unix_seconds(builder: &mut Builder, numbers: &Value) -> Value {
    let mut seconds = numbers.clone();
    for unit in [1e3, 1e6, 1e9] {
        let is_finer = builder.op_by("GreaterOrEqual", &seconds, MOST_SECONDS);
        let in_this_unit = builder.op_by("Div", numbers, unit);
        seconds = builder.op("Where", &[&is_finer, &in_this_unit, &seconds]);
    }
    let is_date = builder.op_by("Less", numbers, LEAST_UNIX_TIME);
    let midnights = seconds_of_digits(builder, numbers);
    let seconds = builder.op("Where", &[&is_date, &midnights, &seconds]);
    let is_never = builder.op_by("LessOrEqual", numbers, 0.0f64);
    builder.replace(&is_never, 0.0f64, &seconds)
}

/// The Unix time of dates such as 20240310. Its years start in March, so that a leap day is the last of its year.
fn seconds_of_digits(builder: &mut Builder, digits: &Value) -> Value {
    let from_march = builder.op_by("Sub", digits, 300.0f64);
    let years = quotient(builder, &from_march, 10_000.0);
    let year_and_month = quotient(builder, digits, 100.0);
    let months = remainder(builder, &year_and_month, 100.0);
    let months = builder.op_by("Sub", &months, 3.0f64);
    let months = remainder(builder, &months, 12.0);

    // Five months from March on have 153 days.
    let fifths = builder.op_by("Mul", &months, 153.0f64);
    let fifths = builder.op_by("Add", &fifths, 2.0f64);
    let days_before_month = quotient(builder, &fifths, 5.0);
    let day_of_month = remainder(builder, digits, 100.0);
    let mut days = builder.op("Add", &[&days_before_month, &day_of_month]);
    for (period, days_gained) in [(1.0, 365.0f64), (4.0, 1.0), (100.0, -1.0), (400.0, 1.0)] {
        let periods = quotient(builder, &years, period);
        let gained = builder.op_by("Mul", &periods, days_gained);
        days = builder.op("Add", &[&days, &gained]);
    }
    let since_1970 = builder.op_by("Sub", &days, DAYS_BEFORE_1970 + 1.0);
    builder.op_by("Mul", &since_1970, DAY)
}

/// Rounded down.
fn quotient(builder: &mut Builder, x: &Value, divisor: f64) -> Value {
    let exact = builder.op_by("Div", x, divisor);
    builder.op("Floor", &[&exact])
}

/// Never negative.
fn remainder(builder: &mut Builder, x: &Value, divisor: f64) -> Value {
    let whole = quotient(builder, x, divisor);
    let taken = builder.op_by("Mul", &whole, divisor);
    builder.op("Sub", &[x, &taken])
}
