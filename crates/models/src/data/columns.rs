//! Which cell of a row is the label, and which belongs to each column of the model.

use std::collections::HashSet;

use halfstep_io::Token;
use halfstep_io::records::{Records, Rows, Syntax, is_missing};

use super::names::Names;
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

/// What a column is used as.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Label,
    Dropped,
    Field(Forced),
}

/// The columns of the training file.
#[derive(Clone, Debug)]
pub(crate) struct Schema {
    pub(crate) syntax: Syntax,
    pub(crate) has_header: bool,
    /// Of every column, used or not.
    pub(crate) names: Vec<String>,
    /// The other rows of a header that has several.
    pub(crate) other_headers: Vec<Vec<String>>,
    pub(crate) own: Placement,
}

/// Places in a row of some file.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub(crate) label: Option<usize>,
    /// For delimited text, that of each column that is used.
    pub(crate) columns: Vec<usize>,
    /// For libsvm and libffm, whether a first word such as `1:0.5` is a label and its weight.
    pub(crate) has_weights: bool,
}

impl Placement {
    pub(crate) fn new(label: Option<usize>, columns: Vec<usize>) -> Self {
        Self { label, columns, has_weights: false }
    }
}

impl Schema {
    /// With the kind of each field where that is settled. `first` are the file's first rows.
    pub(super) fn choose(
        records: &Records<'_>,
        first: &Rows,
        options: &Options,
    ) -> Result<(Self, Vec<Option<Forced>>), String> {
        let syntax = records.syntax();
        let width = records.width();
        let has_header = records.header().is_some();
        if syntax != Syntax::Delimited {
            refuse_choices_of_columns(options)?;
            let own = Placement::new(Some(0), Vec::new());
            let names = vec!["label".to_owned()];
            return Ok((Self { syntax, has_header, names, other_headers: Vec::new(), own }, Vec::new()));
        }
        let is_criteo = !has_header && is_criteo(width, first);
        let numbered = |position: usize| match position {
            _ if !is_criteo => format!("column {}", position + 1),
            0 => "label".to_owned(),
            _ if position <= CRITEO.0 => format!("I{position}"),
            _ => format!("C{}", position - CRITEO.0),
        };
        let mut other_headers = records.headers().to_vec();
        let names = match best_header(&other_headers) {
            Some(best) => other_headers.remove(best),
            None => (0..width).map(numbered).collect(),
        };
        let index = Names::new(&names);
        let others: Vec<_> = other_headers.iter().map(|header| Names::new(header)).collect();
        let in_others = |name: &str| others.iter().find_map(|other| other.find(name));
        let find = |given: &String| {
            index
                .find_by_name_or_number(given)
                .or_else(|| in_others(given))
                .ok_or_else(|| format!("there is no column {}; {}", Token::new(given), list(&names, first)))
        };
        let label = match &options.label {
            Some(given) => find(given)?,
            None => {
                let named = LABEL_NAMES.iter().find_map(|name| index.find(name));
                named.or_else(|| LABEL_NAMES.into_iter().find_map(in_others)).ok_or_else(|| {
                    format!("choose the label with --label NAME or NUMBER; {}", list(&names, first))
                })?
            }
        };
        let mut roles = vec![None; width];
        roles[label] = Some(Role::Label);
        for (columns, role) in given_roles(options) {
            for given in columns {
                let position = find(given)?;
                if roles[position].replace(role).is_some() {
                    return Err(format!("the column {} is given two roles", Token::new(&names[position])));
                }
            }
        }
        let is_row_label =
            |position: usize| names[position].is_empty() || names[position].starts_with("Unnamed: ");
        let mut fields = Vec::new();
        let mut kinds = Vec::new();
        for position in (0..width).filter(|&position| !is_row_label(position)) {
            let kind = match roles[position] {
                Some(Role::Label | Role::Dropped) => continue,
                Some(Role::Field(kind)) => Some(kind),
                None if !is_criteo => None,
                None if position <= CRITEO.0 => Some(Forced::Number),
                None => Some(Forced::Category),
            };
            fields.push(position);
            kinds.push(kind);
        }
        if !(1..=MOST_SLOTS).contains(&fields.len()) {
            return Err(format!(
                "training needs from 1 to {MOST_SLOTS} columns beside the label, not {}",
                fields.len()
            ));
        }
        if let Some(&twice) = fields.iter().chain([&label]).find(|&&own| index.find(&names[own]) != Some(own))
        {
            return Err(format!(
                "two columns are named {}; --drop {} leaves out the second",
                Token::new(&names[twice]),
                twice + 1
            ));
        }
        Ok((
            Self { syntax, has_header, names, other_headers, own: Placement::new(Some(label), fields) },
            kinds,
        ))
    }

    pub(crate) fn label(&self) -> &str {
        self.own.label.map_or("", |label| &self.names[label])
    }

    /// Each row of names: the chosen one first.
    fn headers(&self) -> impl Iterator<Item = &Vec<String>> {
        std::iter::once(&self.names).chain(&self.other_headers)
    }

    pub(super) fn is_sound(&self, columns: usize) -> bool {
        let is_named = self.own.label.is_some()
            && self.own.columns.iter().chain(&self.own.label).all(|&position| position < self.names.len());
        let placed = if self.syntax == Syntax::Delimited { columns } else { 0 };
        is_named
            && self.own.columns.len() == placed
            && self.headers().all(|names| names.len() == self.names.len())
    }

    /// Whether `cells` are a header of the training file itself.
    pub(super) fn is_own_header(&self, cells: &[&str]) -> bool {
        self.has_header
            && self.headers().any(|names| cells.get(..names.len()).is_some_and(|cells| *cells == names[..]))
    }

    /// Whether `records` have the layout of the training file itself.
    pub(super) fn describes(&self, records: &Records<'_>) -> bool {
        records.syntax() == self.syntax
            && records.header().is_some() == self.has_header
            && (self.syntax != Syntax::Delimited || records.width() == self.names.len())
    }

    /// Whether a row of another file is a header, by its names.
    pub(super) fn is_header(&self, cells: &[impl AsRef<str>]) -> bool {
        let header = Names::new(cells);
        self.headers().any(|names| {
            let named = self.own.columns.iter().map(|&own| &names[own]).filter(|name| !is_missing(name));
            let found = named.clone().filter(|name| header.find(name).is_some()).count();
            // A file without a header has names such as "column 2" and "I1".
            if self.has_header { 2 * found > named.count() } else { found == self.own.columns.len() }
        })
    }

    /// Finds the columns in another file: by name if both have a header, and else by position.
    pub(super) fn locate(&self, records: &Records<'_>) -> Result<Placement, String> {
        if records.syntax() != self.syntax {
            return Err(format!("it is {:?}, but the training file was {:?}", records.syntax(), self.syntax)
                .to_lowercase());
        }
        if self.syntax != Syntax::Delimited {
            return Ok(self.own.clone());
        }
        let mut attempts: Vec<_> = records.headers().iter().map(|header| self.by_name(header)).collect();
        if let Some(found) = attempts.iter().position(Result::is_ok) {
            return attempts.swap_remove(found);
        }
        if self.has_header && !attempts.is_empty() {
            let has_names = records.headers().iter().any(|header| self.is_header(header));
            let advice = if has_names { "" } else { "; if its first line is a row, give --header no" };
            return attempts.swap_remove(0).map_err(|reason| reason + advice);
        }
        self.by_position(records.width()).ok_or_else(|| {
            format!(
                "it has {} columns and no names to match, but the training file had {} with the label",
                records.width(),
                self.names.len()
            )
        })
    }

    /// For rows of this `width`, with or without the label.
    pub(super) fn by_position(&self, width: usize) -> Option<Placement> {
        if width == self.names.len() {
            return Some(self.own.clone());
        }
        let label = self.own.label.unwrap_or_default();
        let without_label = self.own.columns.iter().map(|&own| own - usize::from(own > label));
        if width + 1 == self.names.len() { Some(Placement::new(None, without_label.collect())) } else { None }
    }

    /// For rows below this `header`, which may have the names of any row of the training file's.
    pub(super) fn by_name(&self, header: &[impl AsRef<str>]) -> Result<Placement, String> {
        let header = Names::new(header);
        self.by_names(&self.names, &header).or_else(|reason| {
            let mut others = self.other_headers.iter().filter_map(|names| self.by_names(names, &header).ok());
            // A row of units or groups does not tell the columns apart.
            let is_distinct =
                |own: &Placement| own.columns.iter().collect::<HashSet<_>>().len() == own.columns.len();
            others.find(is_distinct).ok_or(reason)
        })
    }

    fn by_names(&self, names: &[String], header: &Names<'_>) -> Result<Placement, String> {
        let in_training = Names::new(names);
        let mut columns = Vec::new();
        for &own in &self.own.columns {
            let name = &names[own];
            let found = header.find(name).filter(|_| !name.is_empty());
            let found = found.ok_or_else(|| format!("it lacks the column {}", Token::new(name)))?;
            // If the training file repeated the name too, its first column of that name was the one used.
            if header.is_repeated(found) && !in_training.is_repeated(own) {
                return Err(format!("two columns are named {}", Token::new(name)));
            }
            columns.push(found);
        }
        Ok(Placement::new(self.own.label.and_then(|label| header.find(&names[label])), columns))
    }

    /// Whether every column that `options` name has the role that they give it, if the fields are of these `kinds`.
    pub(super) fn follows(&self, kinds: impl Iterator<Item = Forced>, options: &Options) -> bool {
        if self.syntax != Syntax::Delimited {
            return refuse_choices_of_columns(options).is_ok();
        }
        if options.header.is_some_and(|given| given != self.has_header) {
            return false;
        }
        let mut roles = vec![Role::Dropped; self.names.len()];
        roles[self.own.label.unwrap_or_default()] = Role::Label;
        for (kind, &position) in kinds.zip(&self.own.columns) {
            roles[position] = Role::Field(kind);
        }
        let index = Names::new(&self.names);
        let has_role = |given: &String, role| {
            let in_others = || self.other_headers.iter().find_map(|names| Names::new(names).find(given));
            index
                .find_by_name_or_number(given)
                .or_else(in_others)
                .is_some_and(|position| roles[position] == role)
        };
        options.label.iter().all(|given| has_role(given, Role::Label))
            && given_roles(options)
                .iter()
                .all(|(columns, role)| columns.iter().all(|given| has_role(given, *role)))
    }
}

/// Which of several rows of a header names the columns. It is the first that tells them all apart by more than a
/// code such as `X1`.
fn best_header(headers: &[Vec<String>]) -> Option<usize> {
    let merit = |names: &Vec<String>| {
        let distinct: HashSet<_> = names.iter().filter(|name| !name.is_empty()).collect();
        let is_code =
            |name: &&&String| name.trim_end_matches(|c: char| c.is_ascii_digit()).chars().count() <= 1;
        (distinct.len(), 2 * distinct.iter().filter(is_code).count() <= distinct.len())
    };
    // Of equal ones, `max_by_key` takes the last.
    (0..headers.len()).rev().max_by_key(|&row| merit(&headers[row]))
}

fn given_roles(options: &Options) -> [(&[String], Role); 3] {
    [
        (&options.drop, Role::Dropped),
        (&options.numeric, Role::Field(Forced::Number)),
        (&options.categorical, Role::Field(Forced::Category)),
    ]
}

fn refuse_choices_of_columns(options: &Options) -> Result<(), String> {
    let names_label = options.label.as_ref().is_some_and(|label| label != "1");
    if names_label || given_roles(options).iter().any(|(columns, _)| !columns.is_empty()) {
        return Err("libsvm and libffm have no columns to choose".to_owned());
    }
    Ok(())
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
