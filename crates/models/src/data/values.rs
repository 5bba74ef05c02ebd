//! Turns the cells of one column into numbers, and into the hashes of categories.

use halfstep_frames::ColumnType;
use halfstep_io::Token;
use halfstep_io::records::{
    Amounts, Cell, DateOrder, Mark, MarkHints, Meaning, Meanings, Time, Times, is_missing, is_time,
    parse_number,
};
use serde::{Deserialize, Serialize};

use super::column_names::is_named_as_id;
use super::hashing::{digits_of, hash};
use super::table::Layout;
use super::{ColumnFormat, Version, moment};
use crate::{Dates, Decimal};

/// The number of a cell that is neither a value of its column nor missing.
pub(super) const WORD: f32 = f32::INFINITY;
/// The years 1995 to 2040 in Unix time. Integers outside them are not taken for times.
const RECENT_SECONDS: std::ops::Range<f64> = 7.9e8..2.24e9;
/// The cells that decide whether a column holds dates.
const CELLS_JUDGED: usize = 200;

/// What the numbers of a column measure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Scale {
    #[default]
    Amount,
    /// Its numbers are [`moment`]s. Without dates they are times of day, or durations.
    Time { origin: f64, has_dates: bool },
}

/// How doubtful cells such as `1,234` and `01/02/2024` are meant, where that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conventions {
    pub(crate) marks: Meanings,
    pub(crate) dates: Option<DateOrder>,
}

impl Conventions {
    /// Those of the options `--decimal` and `--dates`.
    pub(crate) fn given(decimal: Option<Decimal>, dates: Option<Dates>) -> Self {
        let decimal = decimal.map(|own| if own == Decimal::Point { Mark::Point } else { Mark::Comma });
        let meaning =
            |mark| decimal.map(|own| if own == mark { Meaning::Decimal } else { Meaning::Thousands });
        let dates =
            dates.map(|own| if own == Dates::Dmy { DateOrder::DayFirst } else { DateOrder::MonthFirst });
        Self { marks: Mark::ALL.map(meaning), dates }
    }

    /// With what it does not know taken from the `other`.
    fn or(self, other: Self) -> Self {
        Self {
            marks: [0, 1].map(|mark| self.marks[mark].or(other.marks[mark])),
            dates: self.dates.or(other.dates),
        }
    }

    /// Whether both know something, and differ in it.
    pub(super) fn contradict(self, other: Self) -> bool {
        let marks_differ =
            self.marks.iter().zip(other.marks).any(|(a, b)| a.zip(b).is_some_and(|(a, b)| a != b));
        marks_differ || self.dates.zip(other.dates).is_some_and(|(a, b)| a != b)
    }
}

/// What the values of a column have shown beyond their numbers.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Signs {
    pub(super) has_fraction: bool,
    /// A currency, a per cent sign, or the spelling of a date.
    pub(super) has_unit: bool,
    /// An integer with more digits than anything is counted in.
    pub(super) has_long_integer: bool,
    /// An integer with thousands separators, which has got the hash of its digits.
    pub(super) has_groups: bool,
    /// A word such as `7,15,120`.
    pub(super) has_list: bool,
}

impl Signs {
    fn or(self, other: Self) -> Self {
        Self {
            has_fraction: self.has_fraction || other.has_fraction,
            has_unit: self.has_unit || other.has_unit,
            has_long_integer: self.has_long_integer || other.has_long_integer,
            has_groups: self.has_groups || other.has_groups,
            has_list: self.has_list || other.has_list,
        }
    }
}

/// What a reader has found out about its column.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Found {
    scale: Option<Scale>,
    conventions: Conventions,
    signs: Signs,
}

/// How an input writes a column. Inputs of one dialect are read as one.
#[derive(Clone, Copy, PartialEq)]
struct Dialect {
    has_semicolons: bool,
    has_decimal_commas: bool,
    /// Whether its cells are numbers of Parquet or a frame.
    is_typed: bool,
    given: Conventions,
}

/// Reads one column.
#[derive(Clone)]
pub(super) struct ValueReader {
    /// `None` until the first value is met.
    scale: Option<Scale>,
    is_training: bool,
    may_be_unix_times: bool,
    /// Whether it reads as training under [`Version::One`] does.
    is_plain: bool,
    /// Of the current input.
    dialect: Option<Dialect>,
    /// Those of the inputs before the current dialect's.
    earlier: Conventions,
    amounts: Amounts,
    times: Times,
    pub(super) signs: Signs,
}

impl ValueReader {
    /// For a column to train on, whose scale is still to be found.
    pub(super) fn new(name: &str, version: Version) -> Self {
        let is_plain = version == Version::One;
        Self {
            scale: Some(Scale::Amount).filter(|_| is_plain),
            may_be_unix_times: !is_named_as_id(name),
            is_plain,
            ..Self::of_amounts()
        }
    }

    /// For labels or weights to train on.
    pub(super) fn of_amounts() -> Self {
        Self {
            scale: Some(Scale::Amount),
            is_training: true,
            may_be_unix_times: false,
            is_plain: false,
            dialect: None,
            earlier: Conventions::default(),
            amounts: Amounts::new(MarkHints::default()),
            times: Times::new(None, None),
            signs: Signs::default(),
        }
    }

    /// For a column that has this `format` in a model.
    pub(super) fn with_format(self, format: &ColumnFormat) -> Self {
        Self { scale: Some(format.scale), earlier: format.conventions, ..self }
    }

    /// From now on it reads rows to validate on, or to score.
    pub(super) fn end_training(&mut self) {
        self.is_training = false;
        self.scale = Some(self.scale());
        self.earlier = self.conventions();
        self.amounts = Amounts::new(MarkHints::default());
        self.dialect = None;
    }

    /// From now on it reads the column at this `position` of an input.
    pub(super) fn begin_input(&mut self, layout: &Layout, position: usize, mut given: Conventions) {
        let is_typed = layout.has_type(position, &ColumnType::Number);
        if is_typed {
            given.marks = [Some(Meaning::Decimal), None];
        }
        let Layout { has_semicolons, has_decimal_commas, .. } = *layout;
        let dialect = Some(Dialect { has_semicolons, has_decimal_commas, is_typed, given });
        if self.dialect == dialect {
            return;
        }
        self.earlier = self.conventions();
        self.dialect = dialect;
        self.amounts =
            Amounts::new(MarkHints { given: given.marks, earlier: self.earlier.marks, has_semicolons });
        self.times = Times::new(given.dates, self.earlier.dates);
    }

    pub(super) fn scale(&self) -> Scale {
        self.scale.unwrap_or_default()
    }

    pub(super) fn conventions(&self) -> Conventions {
        // Typed integers say no more about marks than the same integers in text would.
        let has_shown_nothing = self.dialect.is_some_and(|own| own.is_typed) && !self.signs.has_fraction;
        let marks = if has_shown_nothing { Meanings::default() } else { self.amounts.meanings() };
        Conventions { marks, dates: self.times.order() }.or(self.earlier)
    }

    pub(super) fn found(&self) -> Found {
        Found { scale: self.scale, conventions: self.conventions(), signs: self.signs }
    }

    /// Takes on what the reader of another share has `found`, and returns whether that fits its own.
    pub(super) fn adopt(&mut self, found: Found) -> bool {
        let fits = self.scale.zip(found.scale).is_none_or(|(a, b)| a == b)
            && !self.conventions().contradict(found.conventions);
        self.scale = self.scale.or(found.scale);
        self.earlier = self.earlier.or(found.conventions);
        self.signs = self.signs.or(found.signs);
        fits
    }

    /// Finds the scale from the column of `cell`, if that has any value.
    pub(super) fn look_ahead(&mut self, cell: Cell<'_>) {
        if self.scale.is_none() && cell.column().any(|own| !is_missing(own.text())) {
            self.scale = Some(self.find_scale(cell));
        }
    }

    /// The number of a cell. It is NaN if it is missing, and [`WORD`] if it is no value.
    pub(super) fn number(&mut self, cell: Cell<'_>) -> f32 {
        if is_missing(cell.text()) {
            return f32::NAN;
        }
        self.look_ahead(cell);
        let number = match self.scale() {
            Scale::Amount => self.amount(cell).map(coarse),
            Scale::Time { origin, has_dates } => {
                let time = self.time(cell).filter(|time| time.weekday.is_some() == has_dates);
                time.map(|time| moment::pack(time, origin))
            }
        };
        if number.is_none() {
            self.signs.has_list |= cell.text().bytes().all(|byte| byte.is_ascii_digit() || byte == b',');
        }
        number.unwrap_or(WORD)
    }

    /// The amount in a cell, or the seconds of its time, with all their digits.
    pub(super) fn value(&mut self, cell: Cell<'_>) -> Option<f64> {
        if is_missing(cell.text()) {
            return None;
        }
        self.look_ahead(cell);
        if self.scale() == Scale::Amount {
            self.amount(cell)
        } else {
            self.time(cell).map(|time| time.seconds)
        }
    }

    /// The hash of a cell as a category. An integer has the same with thousands separators as without.
    pub(super) fn hash(&mut self, cell: Cell<'_>) -> u64 {
        let text = cell.text();
        let may_be_grouped =
            text.len() > 4 && text.bytes().rev().take(4).position(|byte| !byte.is_ascii_digit()) == Some(3);
        if may_be_grouped
            && !self.is_plain
            && let Some(amount) = self.amounts.read(cell)
            && amount.is_grouped
            && !amount.has_unit
            && amount.value.fract() == 0.0
        {
            self.signs.has_groups = true;
            return hash(&digits_of(text));
        }
        hash(text)
    }

    /// If later cells have shown that an earlier one was misread, its line and the reason.
    pub(super) fn contradiction(&self, column: &str) -> Option<(u64, String)> {
        let (line, reason) = self.amounts.contradiction().or_else(|| self.times.contradiction())?;
        Some((line, format!("in the column {}, {reason}", Token::new(column))))
    }

    /// What a user should be told of how the `column` was read.
    pub(super) fn note(&self, column: &str) -> Option<String> {
        let other_order =
            self.times.order().filter(|&order| Some(order) != self.earlier.dates && !self.is_training);
        let on_order = other_order
            .map(|order| format!("the dates are read as {}, unlike those in training", order.pattern()));
        let note = self.amounts.note().or_else(|| self.times.note()).or(on_order)?;
        Some(format!("in the column {}, {note}", Token::new(column)))
    }

    fn amount(&mut self, cell: Cell<'_>) -> Option<f64> {
        let value = match self.dialect.filter(|_| self.is_plain) {
            Some(own) => {
                parse_number(cell.text(), own.has_decimal_commas).filter(|value| value.is_finite())?
            }
            None => {
                let amount = self.amounts.read(cell)?;
                self.signs.has_unit |= amount.has_unit;
                amount.value
            }
        };
        // The fraction of infinity is NaN, so it counts as one, and -nan is a missing value.
        self.signs.has_fraction |= value.fract() != 0.0 && !value.is_nan();
        self.signs.has_long_integer |=
            value.abs() >= 1e15 && !cell.text().contains(['e', 'E', 'n', 'N', '.']);
        Some(value)
    }

    fn time(&mut self, cell: Cell<'_>) -> Option<Time> {
        if let Some(number) = unix_number(cell) {
            self.signs.has_fraction |= number.fract() != 0.0;
            return Time::of_number(number);
        }
        let time = self.times.read(cell)?;
        self.signs.has_unit = true;
        Some(time)
    }

    /// Judges the column by the cells that were read with `cell`.
    fn find_scale(&mut self, cell: Cell<'_>) -> Scale {
        let filled = cell.column().filter(|own| !is_missing(own.text()));
        let judged: Vec<_> = filled.clone().take(CELLS_JUDGED).collect();
        let are_written_times = 2 * judged.iter().filter(|own| is_time(own.text())).count() > judged.len();
        let are_times = are_written_times || self.may_be_unix_times && are_unix_times(filled);
        if !are_times {
            return Scale::Amount;
        }
        let mut times: Vec<_> = judged.into_iter().filter_map(|own| self.time(own)).collect();
        times.retain(|time| time.seconds != 0.0 || time.weekday.is_none());
        times.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        match times.get(times.len() / 2) {
            Some(middle) => Scale::Time { origin: middle.seconds, has_dates: middle.weekday.is_some() },
            None => Scale::Amount,
        }
    }
}

fn unix_number(cell: Cell<'_>) -> Option<f64> {
    parse_number(cell.text(), true).filter(|number| number.is_finite())
}

/// Whether all `cells` are recent times or dates in digits, or else the zeros that stand for never.
fn are_unix_times<'a>(cells: impl Iterator<Item = Cell<'a>>) -> bool {
    let mut times = 0;
    let mut others = 0;
    for cell in cells {
        let number = unix_number(cell).filter(|&number| number > 0.0);
        match number.map(Time::of_number) {
            None => others += 1,
            Some(Some(time)) if time.hour.is_none() || RECENT_SECONDS.contains(&time.seconds) => times += 1,
            Some(_) => return false,
        }
    }
    4 * times > others
}

/// A finite `f32` without its last bit, so that a token can hold it.
pub(super) fn coarse(value: f64) -> f32 {
    f32::from_bits(((value as f32).clamp(f32::MIN, f32::MAX) + 0.0).to_bits() & !1)
}
