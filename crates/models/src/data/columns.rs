//! Which cell of a row is the label, and which belongs to each field.

use halfstep_io::Token;
use halfstep_io::records::{Records, Rows, Syntax};
use serde::{Deserialize, Serialize};

use crate::Options;

const LABEL_NAMES: [&str; 4] = ["label", "click", "target", "y"];
/// The counts and the hashed values that follow the label in Criteo's logs.
const CRITEO: (usize, usize) = (13, 26);
/// The most fields, and the most slots in a row.
pub(super) const MOST_SLOTS: usize = 4096;

/// The kind that a column is known to have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Forced {
    Number,
    Category,
}

/// The columns of the training file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Schema {
    pub(crate) syntax: Syntax,
    has_header: bool,
    /// Of every column, used or not.
    pub(super) names: Vec<String>,
    pub(super) own: Placement,
}

/// Places in a row of some file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Placement {
    pub(crate) label: Option<usize>,
    /// For delimited text, that of each field.
    pub(crate) fields: Vec<usize>,
}

impl Schema {
    /// With the kind of each field where that is settled. `first` are the file's first rows.
    pub(super) fn choose(
        records: &Records<'_>,
        first: &Rows,
        options: &Options,
    ) -> Result<(Self, Vec<Option<Forced>>), String> {
        let (syntax, width, has_header) = (records.syntax(), records.width(), records.header().is_some());
        if syntax != Syntax::Delimited {
            let names_columns = options.label.as_ref().is_some_and(|label| label != "1")
                || [&options.categorical, &options.numeric, &options.drop].iter().any(|own| !own.is_empty());
            let own = Self {
                syntax,
                has_header,
                names: vec!["label".to_owned()],
                own: Placement { label: Some(0), fields: Vec::new() },
            };
            return if names_columns {
                Err("libsvm and libffm have no columns to choose".to_owned())
            } else {
                Ok((own, Vec::new()))
            };
        }
        let is_criteo = !has_header && is_criteo(width, first);
        let numbered = |position: usize| match position {
            _ if !is_criteo => format!("column {}", position + 1),
            0 => "label".to_owned(),
            _ if position <= CRITEO.0 => format!("I{position}"),
            _ => format!("C{}", position - CRITEO.0),
        };
        let names = records.header().map_or_else(|| (0..width).map(numbered).collect(), <[_]>::to_vec);
        let find = |given: &String| {
            let by_number = given
                .parse::<usize>()
                .ok()
                .filter(|number| (1..=width).contains(number))
                .map(|number| number - 1);
            position(&names, given)
                .or(by_number)
                .ok_or_else(|| format!("there is no column {}; {}", Token::new(given), list(&names, first)))
        };
        let label = match &options.label {
            Some(given) => find(given)?,
            None => LABEL_NAMES.iter().find_map(|name| position(&names, name)).ok_or_else(|| {
                format!("choose the label with --label NAME or NUMBER; {}", list(&names, first))
            })?,
        };
        let mut kinds: Vec<_> = (0..width)
            .map(|position| {
                is_criteo.then_some(if position <= CRITEO.0 { Forced::Number } else { Forced::Category })
            })
            .collect();
        let (dropped, mut named) =
            (options.drop.iter().map(find).collect::<Result<Vec<_>, _>>()?, vec![label]);
        named.extend(&dropped);
        for (given, kind) in [(&options.numeric, Forced::Number), (&options.categorical, Forced::Category)] {
            for position in given.iter().map(find) {
                named.push(position?);
                kinds[named[named.len() - 1]] = Some(kind);
            }
        }
        if let Some((_, &twice)) =
            named.iter().enumerate().find(|&(index, position)| named[..index].contains(position))
        {
            return Err(format!("the column {} is given two roles", Token::new(&names[twice])));
        }
        let is_row_label =
            |position: usize| names[position].is_empty() || names[position].starts_with("Unnamed: ");
        let fields: Vec<_> = (0..width)
            .filter(|&position| position != label && !dropped.contains(&position) && !is_row_label(position))
            .collect();
        if !(1..=MOST_SLOTS).contains(&fields.len()) {
            return Err(format!(
                "training needs from 1 to {MOST_SLOTS} columns beside the label, not {}",
                fields.len()
            ));
        }
        if let Some(&twice) =
            fields.iter().chain([&label]).find(|&&own| position(&names, &names[own]) != Some(own))
        {
            return Err(format!(
                "two columns are named {}; --drop {} leaves out the second",
                Token::new(&names[twice]),
                twice + 1
            ));
        }
        let kinds = fields.iter().map(|&position| kinds[position]).collect();
        Ok((Self { syntax, has_header, names, own: Placement { label: Some(label), fields } }, kinds))
    }

    pub(crate) fn label(&self) -> &str {
        self.own.label.map_or("", |label| &self.names[label])
    }

    pub(super) fn is_sound(&self, fields: usize) -> bool {
        let is_named = self.own.label.is_some()
            && self.own.fields.iter().chain(&self.own.label).all(|&position| position < self.names.len());
        is_named && self.own.fields.len() == if self.syntax == Syntax::Delimited { fields } else { 0 }
    }

    /// Whether a row of another file is its header, as far as the names tell.
    pub(crate) fn is_header(&self, cells: &[&str]) -> Option<bool> {
        let found =
            self.own.fields.iter().filter(|&&own| position(cells, &self.names[own]).is_some()).count();
        (self.has_header && 2 * found > self.own.fields.len()).then_some(true)
    }

    /// Finds the columns in another file: by name if both have a header, and else by position.
    pub(crate) fn locate(&self, records: &Records<'_>) -> Result<Placement, String> {
        if records.syntax() != self.syntax {
            return Err(format!("it is {:?}, but the training file was {:?}", records.syntax(), self.syntax)
                .to_lowercase());
        }
        let (label, width) = (self.own.label.unwrap_or_default(), self.names.len());
        let has_names = |header: &&[String]| {
            self.has_header || self.own.fields.iter().all(|&own| position(header, &self.names[own]).is_some())
        };
        match records.header().filter(has_names) {
            _ if self.syntax != Syntax::Delimited => Ok(self.own.clone()),
            Some(header) => {
                let find = |&own: &usize| {
                    let name = &self.names[own];
                    let found = position(header, name)
                        .ok_or_else(|| format!("it lacks the column {}", Token::new(name)))?;
                    if header[found + 1..].contains(&header[found]) && !self.names[own + 1..].contains(name) {
                        Err(format!("two columns are named {}", Token::new(name)))
                    } else {
                        Ok(found)
                    }
                };
                Ok(Placement {
                    label: position(header, self.label()),
                    fields: self.own.fields.iter().map(find).collect::<Result<_, _>>()?,
                })
            }
            None if records.width() == width => Ok(self.own.clone()),
            None if records.width() + 1 == width => Ok(Placement {
                label: None,
                fields: self.own.fields.iter().map(|&own| own - usize::from(own > label)).collect(),
            }),
            None => Err(format!(
                "it has {} columns and no names to match, but the training file had {width} with the label",
                records.width()
            )),
        }
    }
}

/// An exact match, or else one in any letter case.
fn position(names: &[impl AsRef<str>], name: &str) -> Option<usize> {
    let in_any_case = || names.iter().position(|own| own.as_ref().to_lowercase() == name.to_lowercase());
    names.iter().position(|own| own.as_ref() == name).or_else(in_any_case)
}

fn list(names: &[String], first: &Rows) -> String {
    const MOST: usize = 100;
    let example = |position| {
        if first.is_empty() {
            String::new()
        } else {
            format!(", such as {}", Token::new(first.cell(0, position)))
        }
    };
    let lines = names.iter().enumerate().take(MOST).map(|(position, name)| {
        format!("\n  {:>3}  {}{}", position + 1, Token::new(name), example(position))
    });
    format!(
        "the {} columns are:{}",
        names.len(),
        lines.chain((names.len() > MOST).then(|| "\n  ...".to_owned())).collect::<String>()
    )
}

/// A faulty cell must not hide the format, so most rows are enough.
fn is_criteo(width: usize, first: &Rows) -> bool {
    let fits = |(position, cell): (usize, &str)| match position {
        0 => true,
        _ if position <= CRITEO.0 => cell.is_empty() || cell.parse::<f64>().is_ok(),
        _ => cell.bytes().all(|byte| byte.is_ascii_hexdigit()),
    };
    let has_hash = |row: usize| first.row(row).skip(1 + CRITEO.0).any(|cell| cell.len() == 8);
    width == 1 + CRITEO.0 + CRITEO.1
        && 2 * (0..first.len()).filter(|&row| has_hash(row) && first.row(row).enumerate().all(fits)).count()
            > first.len()
}
