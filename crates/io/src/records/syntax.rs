//! Tells delimited text from the sparse syntaxes, libsvm and libffm.

use std::collections::VecDeque;

use super::cell::parse_number;
use crate::lines::before_comment;
use crate::tabular::Line;

/// What the cells of a row mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// One for each column.
    Delimited,
    /// The label, which may be empty, and then a field, a feature and a value for each feature. The fields are empty.
    Libsvm,
    /// As `Libsvm`, with fields.
    Libffm,
}

impl Syntax {
    /// The syntax of most lines in `sample`.
    pub(super) fn of(sample: &VecDeque<Line>) -> Self {
        let mut with_features = 0;
        let mut with_fields = 0;
        let mut others = 0;
        for line in sample {
            let text = before_comment(&line.text).trim();
            if text.starts_with('#') {
                continue;
            }
            let mut words = text.split_ascii_whitespace().peekable();
            let has_label = words.next_if(|word| may_be_label(word)).is_some();
            let features: Option<Vec<_>> = words.map(Feature::parse).collect();
            match features.as_deref() {
                Some([.., last]) => {
                    with_features += 1;
                    with_fields += usize::from(!last.field.is_empty());
                }
                // A label alone fits every syntax.
                Some([]) if has_label => {}
                _ => others += 1,
            }
        }
        if with_features == 0 || with_features < others {
            Self::Delimited
        } else if 2 * with_fields > with_features {
            Self::Libffm
        } else {
            Self::Libsvm
        }
    }
}

fn may_be_label(word: &str) -> bool {
    parse_number(word, false).is_some() || !word.contains([':', ',', ';'])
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
