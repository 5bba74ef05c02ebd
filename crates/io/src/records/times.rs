//! The dates and times in a column of a data set, in ISO's spelling or a spreadsheet's.

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, Timelike, Weekday};

use super::rows::Cell;
use crate::error::Token;
use crate::number::is_digits;

const DAY: f64 = 86_400.0;
/// Dates with the name of a month, and perhaps of the weekday, in the notation of strftime.
const NAMED_DATES: [&str; 13] = [
    "%d-%B-%Y",
    "%d-%B-%y",
    "%d %B %Y",
    "%d %B %y",
    "%d/%B/%Y",
    "%d%b%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%B-%d-%Y",
    "%Y-%B-%d",
    "%A, %d %B %Y",
    "%A, %B %d, %Y",
    "%A %B %d %Y",
];
/// A month stands for its first day.
const MONTHS: [&str; 3] = ["%B-%Y %d", "%B %Y %d", "%Y-%m %d"];

/// Which of two numbers before a year is the day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    /// Such as `day/month/year`.
    pub fn pattern(self) -> &'static str {
        if self == Self::DayFirst { "day/month/year" } else { "month/day/year" }
    }
}

/// A date, a time of day, or both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time {
    /// Since 1970 in UTC, or without a date since midnight.
    pub seconds: f64,
    /// From 0 for Monday, if there is a date.
    pub weekday: Option<u8>,
    /// As it is written, if there is a time of day.
    pub hour: Option<u8>,
}

impl Time {
    /// A Unix time in seconds or their thousandths, millionths or billionths, or a date such as `20240310`. Zero and
    /// less stand for never.
    pub fn of_number(number: f64) -> Option<Self> {
        if number <= 0.0 {
            return Some(Self { seconds: 0.0, weekday: Some(Weekday::Thu as u8), hour: Some(0) });
        }
        if number < 1e8 {
            let digits = number as u32;
            let date = NaiveDate::from_ymd_opt((digits / 10_000) as i32, digits / 100 % 100, digits % 100)?;
            return Some(Self::new(Some(date), None)).filter(|_| number.fract() == 0.0 && is_recent(date));
        }
        let unit = [1.0, 1e3, 1e6, 1e9].into_iter().find(|unit| number / unit < 1e11)?;
        let seconds = number / unit;
        let time = chrono::DateTime::from_timestamp(seconds as i64, 0)?;
        Some(Self { seconds, weekday: Some(time.weekday() as u8), hour: Some(time.hour() as u8) })
    }

    fn new(date: Option<NaiveDate>, clock: Option<Clock>) -> Self {
        let midnight = date.map_or(0, |date| NaiveDateTime::from(date).and_utc().timestamp());
        Self {
            seconds: midnight as f64 + clock.map_or(0.0, |clock| clock.seconds - clock.offset),
            weekday: date.map(|date| date.weekday() as u8),
            hour: clock.filter(|clock| clock.seconds < DAY).map(|clock| (clock.seconds / 3600.0) as u8),
        }
    }
}

/// Reads the cells of one column. The first date such as `01/02/2024` makes it decide which number is the day.
#[derive(Clone, Debug)]
pub struct Times {
    given: Option<DateOrder>,
    earlier: Option<DateOrder>,
    /// For each order, whether a date fits only that one.
    is_shown: [bool; 2],
    decided: Option<Decision>,
}

/// The order that was taken for the first date that fits both.
#[derive(Clone, Debug)]
struct Decision {
    order: DateOrder,
    is_guess: bool,
    token: Token,
    line: u64,
}

impl Times {
    /// The user may have `given` the order. That of an `earlier` file holds unless the column proves otherwise.
    pub fn new(given: Option<DateOrder>, earlier: Option<DateOrder>) -> Self {
        Self { given, earlier, is_shown: [false; 2], decided: None }
    }

    /// The time in `cell`, if it is one. A plain number is none.
    pub fn read(&mut self, cell: Cell<'_>) -> Option<Time> {
        let written = self.weigh(cell)?;
        let date = match written.date {
            Date::Absent => None,
            Date::Plain(date) => Some(date),
            Date::Ordered([Some(day_first), Some(month_first)]) if day_first != month_first => {
                Some([day_first, month_first][self.decide(cell) as usize])
            }
            Date::Ordered([day_first, month_first]) => day_first.or(month_first),
        };
        Some(Time::new(date, written.clock))
    }

    /// The order by now, for reading the column again or for a later file. ISO dates have none.
    pub fn order(&self) -> Option<DateOrder> {
        self.proven().or(self.decided.as_ref().map(|decision| decision.order))
    }

    /// If a later cell has proven the decision wrong, the line of the first cell that was misread, and the reason.
    pub fn contradiction(&self) -> Option<(u64, String)> {
        let Decision { order, token, line, .. } = self.decided.as_ref()?;
        let reason =
            format!("{token} was taken as {}, but later dates show otherwise; {ADVICE}", order.pattern());
        Some((*line, reason))
            .filter(|_| self.given.is_none() && self.proven().is_some_and(|own| own != *order))
    }

    /// What was guessed, which a user should be told.
    pub fn note(&self) -> Option<String> {
        let Decision { order, is_guess, token, line } = self.decided.as_ref()?;
        let is_mixed = self.is_shown == [true; 2];
        let is_open = *is_guess && self.proven().is_none() || is_mixed && self.given.is_none();
        Some(format!("{token} on line {line} is taken as {}; {ADVICE}", order.pattern())).filter(|_| is_open)
    }

    fn proven(&self) -> Option<DateOrder> {
        match self.is_shown {
            [true, false] => Some(DateOrder::DayFirst),
            [false, true] => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    fn weigh(&mut self, cell: Cell<'_>) -> Option<Written> {
        let written = Written::parse(cell.text())?;
        if let Date::Ordered([day_first, month_first]) = written.date {
            self.is_shown[DateOrder::DayFirst as usize] |= month_first.is_none();
            self.is_shown[DateOrder::MonthFirst as usize] |= day_first.is_none();
        }
        Some(written)
    }

    fn decide(&mut self, cell: Cell<'_>) -> DateOrder {
        if let Some(decision) = &self.decided {
            return decision.order;
        }
        for other in cell.column() {
            self.weigh(other);
        }
        // No country that writes the month first separates it with a point.
        let has_points = cell.text().chars().find(|c| !c.is_ascii_digit()) == Some('.');
        let by_points = Some(DateOrder::DayFirst).filter(|_| has_points);
        let known = self.given.or(self.proven()).or(by_points).or(self.earlier);
        let order = known.unwrap_or(DateOrder::MonthFirst);
        let token = Token::new(cell.text());
        self.decided = Some(Decision { order, is_guess: known.is_none(), token, line: cell.line() });
        order
    }
}

const ADVICE: &str = "--dates dmy or --dates mdy settles it";

/// Whether a cell is a date or a time that [`Times`] reads.
pub fn is_time(cell: &str) -> bool {
    Written::parse(cell).is_some()
}

/// A time as it stands in its cell.
struct Written {
    date: Date,
    clock: Option<Clock>,
}

#[derive(Clone, Copy)]
enum Date {
    Absent,
    Plain(NaiveDate),
    /// The date in each [`DateOrder`] that it fits.
    Ordered([Option<NaiveDate>; 2]),
}

impl Written {
    fn parse(cell: &str) -> Option<Self> {
        if !(4..=64).contains(&cell.len()) || !cell.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        if let Some(clock) = Clock::parse(cell) {
            return Some(Self { date: Date::Absent, clock: Some(clock) });
        }
        let (date, rest) = numeric_date(cell).or_else(|| named_date(cell)).or_else(|| month(cell))?;
        if rest.is_empty() {
            return Some(Self { date, clock: None });
        }
        let clock = Clock::parse(rest.strip_prefix([' ', 'T', ',', ':', '_'])?.trim_start())?;
        Some(Self { date, clock: Some(clock) })
    }
}

/// Three numbers between dashes, slashes or points, and what follows them.
fn numeric_date(cell: &str) -> Option<(Date, &str)> {
    let separator = cell.chars().find(|c| !c.is_ascii_digit()).filter(|c| "-/.".contains(*c))?;
    let (first, rest) = cell.split_once(separator)?;
    let (second, rest) = rest.split_once(separator)?;
    let (third, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    let date = |year: &str, month: &str, day: &str| {
        let year = match (year.len(), year.parse().ok()?) {
            (2, year @ ..69) => 2000 + year,
            (2, year) => 1900 + year,
            (4, year @ 1000..) => year,
            _ => return None,
        };
        let are_short = [month, day].iter().all(|own| own.len() <= 2 && is_digits(own));
        NaiveDate::from_ymd_opt(year, month.parse().ok()?, day.parse().ok()?).filter(|_| are_short)
    };
    if first.len() == 4 {
        return Some((Date::Plain(date(first, second, third)?), rest));
    }
    // 1.2.10 is a version, and 1-2-10 is a code.
    let is_padded = first.len() == 2 && second.len() == 2;
    if third.len() == 2 && separator != '/' && !is_padded {
        return None;
    }
    let dates = [date(third, second, first), date(third, first, second)];
    if dates == [None; 2] { None } else { Some((Date::Ordered(dates), rest)) }
}

fn named_date(cell: &str) -> Option<(Date, &str)> {
    if cell.bytes().filter(u8::is_ascii_alphabetic).count() < 3 {
        return None;
    }
    let mut dates = NAMED_DATES.iter().filter_map(|format| NaiveDate::parse_and_remainder(cell, format).ok());
    dates.find(|(date, _)| date.year() >= 1000).map(|(date, rest)| (Date::Plain(date), rest))
}

fn month(cell: &str) -> Option<(Date, &'static str)> {
    if cell.len() < 7 || !cell.contains(['-', ' ']) {
        return None;
    }
    let first_day = format!("{cell} 1");
    let date = MONTHS.iter().find_map(|format| NaiveDate::parse_from_str(&first_day, format).ok())?;
    Some((Date::Plain(date), "")).filter(|_| is_recent(date))
}

/// Whether a `date` is in the years that make a doubtful spelling a date.
fn is_recent(date: NaiveDate) -> bool {
    (1900..2100).contains(&date.year())
}

/// A time of day, or a duration in the same spelling.
#[derive(Clone, Copy)]
struct Clock {
    seconds: f64,
    /// The seconds by which its zone is ahead of UTC.
    offset: f64,
}

impl Clock {
    /// Such as `9:30`, `9:30:15.25 PM`, `21:30:15+01:00` or `125:30:00`, which chrono's formats do not all cover.
    fn parse(text: &str) -> Option<Self> {
        let (digits, suffix) =
            text.split_at(text.find(|c| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(text.len()));
        let (hours, rest) = digits.split_once(':')?;
        let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "00"));
        let has_two_digits = |part: &str| matches!(part.as_bytes(), [b'0'..=b'5', b'0'..=b'9'] | b"60");
        let whole_seconds = seconds.split('.').next()?;
        if hours.len() > 3 || !has_two_digits(minutes) || !has_two_digits(whole_seconds) {
            return None;
        }
        let mut hours = f64::from(hours.parse::<u16>().ok()?);
        let mut zone = suffix.trim_start();
        for (half, start) in [("AM", 0.0), ("am", 0.0), ("PM", 12.0), ("pm", 12.0)] {
            if let Some(rest) = zone.strip_prefix(half) {
                hours = hours % 12.0 + start;
                zone = rest.trim_start();
            }
        }
        let seconds = 3600.0 * hours + 60.0 * minutes.parse::<f64>().ok()? + seconds.parse::<f64>().ok()?;
        Some(Self { seconds, offset: offset(zone)? })
    }
}

/// A zone that is only named, such as `CET`, counts as UTC. That moves all of a column's times alike.
fn offset(zone: &str) -> Option<f64> {
    let numeric = zone.trim_matches(|c: char| c.is_ascii_uppercase() || c == ' ');
    if numeric.is_empty() {
        return Some(0.0).filter(|_| zone.len() <= 5);
    }
    // PostgreSQL leaves out the minutes.
    let minutes = if numeric.len() == 3 { "00" } else { "" };
    let offset: FixedOffset = format!("{numeric}{minutes}").parse().ok()?;
    Some(offset.local_minus_utc().into())
}
