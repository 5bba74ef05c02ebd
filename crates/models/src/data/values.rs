//! Turns the cells of one column into numbers, and into the hashes of categories.

use halfstep_io::Token;
use halfstep_io::records::{
    Amounts, Cell, DateOrder, Mark, MarkHints, Meaning, Meanings, Records, Time, Times, is_missing, is_time,
    parse_number,
};

use super::column_names::is_named_as_id;
use super::hashing::hash;
use super::{Version, moment};
use crate::{Dates, Decimal};

/// The number of a cell that is neither a value of its column nor missing.
pub(super) const WORD: f32 = f32::INFINITY;
/// The years 1995 to 2040 in Unix time. Integers outside them are not taken for times.
const RECENT_SECONDS: std::ops::Range<f64> = 7.9e8..2.24e9;
/// The cells that decide whether a column holds dates.
const CELLS_JUDGED: usize = 200;

/// What the numbers of a column measure.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Scale {
    #[default]
    Amount,
    /// Its numbers are [`moment`]s. Without dates they are times of day, or durations.
    Time { origin: f64, has_dates: bool },
}

/// How doubtful cells such as `1,234` and `01/02/2024` are meant, where that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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

    /// Whether both know something, and differ in it.
    pub(super) fn contradict(self, other: Self) -> bool {
        let marks_differ =
            self.marks.iter().zip(other.marks).any(|(a, b)| a.zip(b).is_some_and(|(a, b)| a != b));
        marks_differ || self.dates.zip(other.dates).is_some_and(|(a, b)| a != b)
    }
}

/// What the values of a column have shown beyond their numbers.
#[derive(Clone, Copy, Default)]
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

/// Reads one column of one file.
pub(super) struct ValueReader {
    /// `None` until the first value is met.
    scale: Option<Scale>,
    is_training_file: bool,
    may_be_unix_times: bool,
    /// Whether it reads as training under [`Version::One`] does, and if so whether commas are decimal marks.
    plain_with_commas: Option<bool>,
    amounts: Amounts,
    times: Times,
    earlier_dates: Option<DateOrder>,
    pub(super) signs: Signs,
}

impl ValueReader {
    /// For a column of a training file, whose scale is still to be found.
    pub(super) fn new(name: &str, records: &Records<'_>, version: Version, given: Conventions) -> Self {
        let mut reader = Self::of_known(Scale::Amount, Conventions::default(), records, given);
        reader.is_training_file = true;
        reader.may_be_unix_times = !is_named_as_id(name);
        if version == Version::One {
            reader.plain_with_commas = Some(records.has_decimal_commas());
        } else {
            reader.scale = None;
        }
        reader
    }

    /// For a column that had this `scale` and these conventions in an `earlier` file.
    pub(super) fn of_known(
        scale: Scale,
        earlier: Conventions,
        records: &Records<'_>,
        given: Conventions,
    ) -> Self {
        let hints = MarkHints {
            given: given.marks,
            earlier: earlier.marks,
            has_semicolons: records.has_semicolons(),
        };
        Self {
            scale: Some(scale),
            is_training_file: false,
            may_be_unix_times: false,
            plain_with_commas: None,
            amounts: Amounts::new(hints),
            times: Times::new(given.dates, earlier.dates),
            earlier_dates: earlier.dates,
            signs: Signs::default(),
        }
    }

    /// For a column of a training file that an earlier run has read.
    pub(super) fn with_scale(self, scale: Scale) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// For the same column in a validation file.
    pub(super) fn for_next_file(&self, records: &Records<'_>, given: Conventions) -> Self {
        Self {
            plain_with_commas: self.plain_with_commas.map(|_| records.has_decimal_commas()),
            ..Self::of_known(self.scale(), self.conventions(), records, given)
        }
    }

    pub(super) fn scale(&self) -> Scale {
        self.scale.unwrap_or_default()
    }

    pub(super) fn conventions(&self) -> Conventions {
        Conventions { marks: self.amounts.meanings(), dates: self.times.order() }
    }

    /// The number of a cell. It is NaN if it is missing, and [`WORD`] if it is no value.
    pub(super) fn number(&mut self, cell: Cell<'_>) -> f32 {
        if is_missing(cell.text()) {
            return f32::NAN;
        }
        let scale = match self.scale {
            Some(scale) => scale,
            None => self.find_scale(cell),
        };
        self.scale = Some(scale);
        let number = match scale {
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

    /// The hash of a cell as a category. An integer has the same with thousands separators as without.
    pub(super) fn hash(&mut self, cell: Cell<'_>) -> u64 {
        let text = cell.text();
        let may_be_grouped =
            text.len() > 4 && text.bytes().rev().take(4).position(|byte| !byte.is_ascii_digit()) == Some(3);
        if may_be_grouped
            && self.plain_with_commas.is_none()
            && let Some(amount) = self.amounts.read(cell)
            && amount.is_grouped
            && !amount.has_unit
            && amount.value.fract() == 0.0
        {
            self.signs.has_groups = true;
            return hash(&text.replace(|c: char| !c.is_ascii_digit() && c != '-', ""));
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
            self.times.order().filter(|&order| Some(order) != self.earlier_dates && !self.is_training_file);
        let on_order = other_order
            .map(|order| format!("the dates are read as {}, unlike those in training", order.pattern()));
        let note = self.amounts.note().or_else(|| self.times.note()).or(on_order)?;
        Some(format!("in the column {}, {note}", Token::new(column)))
    }

    fn amount(&mut self, cell: Cell<'_>) -> Option<f64> {
        let value = match self.plain_with_commas {
            Some(has_commas) => parse_number(cell.text(), has_commas).filter(|value| value.is_finite())?,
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
