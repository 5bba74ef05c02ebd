//! The label and the features in a row of libsvm or libffm, and the values in a cell of several.

use halfstep_frames::SEPARATOR_IN_LISTS;
use halfstep_io::Token;
use halfstep_io::records::{Cell, Rows, Syntax, is_missing, parse_number};

use super::encoder::Encoder;
use super::hashing::hash;

/// The cells of a feature: its field, its name and its value.
pub(super) const CELLS_OF_A_FEATURE: usize = 3;

/// The values in a cell of a column of several.
pub(super) fn values_in(cell: &str) -> impl Iterator<Item = &str> {
    cell.split(SEPARATOR_IN_LISTS).map(str::trim).filter(|value| !value.is_empty())
}

/// How a row starts.
pub(super) struct Start<'a> {
    /// Empty if it has none.
    pub(super) label: Cell<'a>,
    pub(super) weight: Option<Cell<'a>>,
    /// The position of its first feature.
    pub(super) first_feature: usize,
}

impl<'a> Start<'a> {
    /// A first word such as `1:0.5` is a label and its weight if the file `has_weights`, and else a feature.
    pub(super) fn of(rows: &'a Rows, row: usize, has_weights: bool) -> Self {
        if has_weights && weighted_label(rows, row).is_some() {
            Self {
                label: rows.at(row, 2),
                weight: Some(rows.at(row, 3)),
                first_feature: 1 + CELLS_OF_A_FEATURE,
            }
        } else {
            Self { label: rows.at(row, 0), weight: None, first_feature: 1 }
        }
    }
}

/// The number before the colon, if a row starts with a word such as `1:0.5`.
fn weighted_label(rows: &Rows, row: usize) -> Option<&str> {
    let starts_with_pair =
        rows.row(row).len() > 1 && rows.cell(row, 0).is_empty() && rows.cell(row, 1).is_empty();
    if starts_with_pair {
        Some(rows.cell(row, 2)).filter(|name| parse_number(name, false).is_some())
    } else {
        None
    }
}

/// Whether rows to train on, of which these are the first, may start with `label:weight`. They must have labels, so
/// only more than two classes speak against it.
pub(super) fn may_have_weights(rows: &Rows) -> bool {
    let mut labels: Vec<_> = (0..rows.len()).filter_map(|row| weighted_label(rows, row)).collect();
    labels.sort_unstable_by_key(|label| label.trim_start_matches('+'));
    labels.dedup_by_key(|label| label.trim_start_matches('+'));
    labels.len() <= 2
}

/// Whether rows to score, of which these are the first, start with `label:weight`. It is `None` if they may, but
/// read just as well without labels.
pub(super) fn have_weights(rows: &Rows, encoder: &Encoder) -> Option<bool> {
    if encoder.schema.syntax == Syntax::Libffm {
        return Some(true);
    }
    let mut is_evident = false;
    let mut could_be_feature = false;
    let mut has_any = false;
    for row in 0..rows.len() {
        let Some(label) = weighted_label(rows, row) else {
            if rows.cell(row, 0).is_empty() && rows.row(row).len() > 1 {
                return Some(false);
            }
            is_evident |= !rows.cell(row, 0).is_empty();
            continue;
        };
        if encoder.target.classes().is_some_and(|classes| !matches!(classes.of(label), Ok(Some(_)))) {
            return Some(false);
        }
        // No feature has a sign, or comes twice in a row.
        let mut names = rows.row(row).skip(2 + CELLS_OF_A_FEATURE).step_by(CELLS_OF_A_FEATURE);
        is_evident |= label.starts_with(['+', '-']) || names.any(|name| name == label);
        could_be_feature |= encoder.fields.iter().any(|field| !field.is_gap(hash(label), f32::NAN));
        has_any = true;
    }
    if !has_any {
        return Some(false);
    }
    if is_evident || !could_be_feature { Some(true) } else { None }
}

/// The value of a feature, with its size damped. One stays one, and a missing value is zero.
pub(super) fn feature_value(cell: &str) -> Result<f32, String> {
    if cell == "1" {
        return Ok(1.0);
    }
    match parse_number(cell, true) {
        Some(value) if !value.is_nan() => {
            Ok((libm::log1p(value.abs()) / std::f64::consts::LN_2).copysign(value) as f32)
        }
        None if !is_missing(cell) => Err(format!("{} is not a number", Token::new(cell))),
        _ => Ok(0.0),
    }
}
