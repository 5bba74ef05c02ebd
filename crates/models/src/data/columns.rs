//! Which cell of a row is the label, and which belongs to each field.

use halfstep_io::Token;
use halfstep_io::records::{Records, Rows, Syntax};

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
    pub(crate) own: Placement,
}

/// Places in a row of some file.
#[derive(Clone, Debug)]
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
        let syntax = records.syntax();
        let width = records.width();
        let has_header = records.header().is_some();
        if syntax != Syntax::Delimited {
            refuse_choices_of_columns(options)?;
            let own = Placement { label: Some(0), fields: Vec::new() };
            return Ok((Self { syntax, has_header, names: vec!["label".to_owned()], own }, Vec::new()));
        }
        let is_criteo = !has_header && is_criteo(width, first);
        let numbered = |position: usize| match position {
            _ if !is_criteo => format!("column {}", position + 1),
            0 => "label".to_owned(),
            _ if position <= CRITEO.0 => format!("I{position}"),
            _ => format!("C{}", position - CRITEO.0),
        };
        let names = records.header().map_or_else(|| (0..width).map(numbered).collect(), <[_]>::to_vec);
        let index = Names::new(&names);
        let find = |given: &String| {
            index
                .find_by_name_or_number(given)
                .ok_or_else(|| format!("there is no column {}; {}", Token::new(given), list(&names, first)))
        };
        let label = match &options.label {
            Some(given) => find(given)?,
            None => LABEL_NAMES.iter().find_map(|name| index.find(name)).ok_or_else(|| {
                format!("choose the label with --label NAME or NUMBER; {}", list(&names, first))
            })?,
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

    /// Whether `cells` are the header of the training file itself.
    pub(super) fn is_own_header(&self, cells: &[&str]) -> bool {
        self.has_header && cells.get(..self.names.len()).is_some_and(|cells| *cells == self.names[..])
    }

    /// Whether `records` have the layout of the training file itself.
    pub(super) fn describes(&self, records: &Records<'_>) -> bool {
        records.syntax() == self.syntax
            && records.header().is_some() == self.has_header
            && (self.syntax != Syntax::Delimited || records.width() == self.names.len())
    }

    /// Whether a row of another file is its header, as far as the names tell.
    pub(crate) fn is_header(&self, cells: &[&str]) -> Option<bool> {
        let header = Names::new(cells);
        let found = self.own.fields.iter().filter(|&&own| header.find(&self.names[own]).is_some()).count();
        (self.has_header && 2 * found > self.own.fields.len()).then_some(true)
    }

    /// Finds the columns in another file: by name if both have a header, and else by position.
    pub(crate) fn locate(&self, records: &Records<'_>) -> Result<Placement, String> {
        if records.syntax() != self.syntax {
            return Err(format!("it is {:?}, but the training file was {:?}", records.syntax(), self.syntax)
                .to_lowercase());
        }
        if self.syntax != Syntax::Delimited {
            return Ok(self.own.clone());
        }
        let label = self.own.label.unwrap_or_default();
        let width = self.names.len();
        let has_names = |header: &Names<'_>| {
            self.has_header || self.own.fields.iter().all(|&own| header.find(&self.names[own]).is_some())
        };
        match records.header().map(Names::new).filter(has_names) {
            Some(header) => self.locate_by_name(&header),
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

    fn locate_by_name(&self, header: &Names<'_>) -> Result<Placement, String> {
        let in_training = Names::new(&self.names);
        let mut fields = Vec::new();
        for &own in &self.own.fields {
            let name = &self.names[own];
            let found =
                header.find(name).ok_or_else(|| format!("it lacks the column {}", Token::new(name)))?;
            // If the training file repeated the name too, its first column of that name was the one used.
            if header.is_repeated(found) && !in_training.is_repeated(own) {
                return Err(format!("two columns are named {}", Token::new(name)));
            }
            fields.push(found);
        }
        Ok(Placement { label: header.find(self.label()), fields })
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
        for (kind, &position) in kinds.zip(&self.own.fields) {
            roles[position] = Role::Field(kind);
        }
        let index = Names::new(&self.names);
        let has_role = |given: &String, role| {
            index.find_by_name_or_number(given).is_some_and(|position| roles[position] == role)
        };
        options.label.iter().all(|given| has_role(given, Role::Label))
            && given_roles(options)
                .iter()
                .all(|(columns, role)| columns.iter().all(|given| has_role(given, *role)))
    }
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
