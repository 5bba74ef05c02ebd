//! Tells delimited text from the sparse syntaxes, libsvm and libffm.

use std::collections::VecDeque;

use super::cell::parse_number;
use super::times::is_time;
use crate::tabular::Line;

/// What the cells of a row mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// One for each column.
    Delimited,
    /// The label, which may be empty, and then a field, a feature and a value for each feature. The fields are empty.
    /// A line that starts with `label:weight` has an empty label, and these two as its first feature.
    Libsvm,
    /// As `Libsvm`, with fields.
    Libffm,
}

impl Syntax {
    /// The syntax of most lines in `sample`. Where they fit several, it is the `expected` one.
    pub(super) fn of(sample: &VecDeque<Line>, expected: Option<Self>) -> Self {
        let lines: Vec<_> = sample.iter().filter_map(|line| without_comment(&line.text)).collect();
        let mut with_features = 0;
        let mut with_fields = 0;
        let mut others = 0;
        for line in &lines {
            let mut words = line.split_ascii_whitespace().peekable();
            let has_label = words.next_if(|word| may_be_label(word)).is_some();
            let has_weight = !has_label && words.next_if(|word| label_and_weight(word).is_some()).is_some();
            let features: Option<Vec<_>> = words.map(Feature::parse).collect();
            match features.as_deref() {
                Some([.., last]) => {
                    with_features += 1;
                    with_fields += usize::from(!last.field.is_empty());
                }
                Some([]) if has_weight => with_features += 1,
                // A label alone fits every syntax.
                Some([]) if has_label => {}
                _ => others += 1,
            }
        }
        let expects_features = expected.is_some_and(|syntax| syntax != Self::Delimited);
        if with_features + others == 0 && expects_features && lines.iter().all(|line| is_number(line)) {
            return expected.unwrap_or(Self::Delimited);
        }
        if with_features == 0
            || with_features < others
            || !expects_features && are_clock_times(&lines, expected)
        {
            Self::Delimited
        } else if 2 * with_fields > with_features {
            Self::Libffm
        } else {
            Self::Libsvm
        }
    }
}

/// A line of libsvm or libffm up to its comment, unless nothing is left of it.
pub(super) fn without_comment(line: &str) -> Option<&str> {
    let text = line.split_once('#').map_or(line, |(before, _)| before).trim();
    if text.is_empty() || text.starts_with('%') || text.starts_with("//") { None } else { Some(text) }
}

/// Whether `lines` that could be features are a table with times such as `12:30`. A time has two digits after its
/// colon, and a table shows itself by a header, by tabs, or by a zero that no number would start with.
fn are_clock_times(lines: &[&str], expected: Option<Syntax>) -> bool {
    let words = lines.iter().flat_map(|line| line.split_ascii_whitespace());
    let mut times = words.filter(|word| word.contains(':'));
    if !times.clone().all(is_time) {
        return false;
    }
    let has_names = |line: &&str| !line.contains(':') && line.contains(char::is_alphabetic);
    let has_leading_zero = |time: &str| time.split(':').any(|part| part.len() == 2 && part.starts_with('0'));
    expected == Some(Syntax::Delimited)
        || lines.iter().any(|line| has_names(line) || line.contains('\t'))
        || times.any(has_leading_zero)
}

fn is_number(word: &str) -> bool {
    parse_number(word, false).is_some()
}

fn may_be_label(word: &str) -> bool {
    is_number(word) || !word.contains([':', ',', ';'])
}

/// The parts of a first word such as `-1:0.5`. In a file without labels it is a feature.
pub(super) fn label_and_weight(word: &str) -> Option<(&str, &str)> {
    word.split_once(':').filter(|(label, weight)| is_number(label) && is_number(weight))
}

/// A word such as libffm's `field:name:value`, or libsvm's `name:value`.
pub(super) struct Feature<'a> {
    /// Empty in libsvm.
    pub field: &'a str,
    pub name: &'a str,
    pub value: &'a str,
}

impl<'a> Feature<'a> {
    pub fn parse(word: &'a str) -> Option<Self> {
        let (names, value) = word.rsplit_once(':')?;
        let (field, name) = names.split_once(':').unwrap_or(("", names));
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if is_name(field) && is_name(name) && !name.is_empty() && !value.is_empty() {
            Some(Self { field, name, value })
        } else {
            None
        }
    }
}
