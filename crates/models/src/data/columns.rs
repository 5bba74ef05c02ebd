//! Which cell of a row is the label, and which belongs to each column of the model.

use std::collections::HashSet;

use halfstep_frames::ColumnType;
use halfstep_io::Token;
use halfstep_io::records::{Rows, Syntax};

use super::names::Names;
use super::table::Layout;
use crate::Options;

const LABEL_NAMES: [&str; 4] = ["label", "click", "target", "y"];
/// The counts and the hashed values that follow the label in Criteo's logs.
const CRITEO: (usize, usize) = (13, 26);
/// The most fields, and the most slots in a row.
pub(crate) const MOST_SLOTS: usize = 4096;

/// The kind that a column is known to have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Forced {
    Number,
    Category,
    /// Several categories in each cell.
    Bag,
}

/// What a column is used as.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Label,
    Weight,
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
    pub(crate) weight: Option<usize>,
    /// That of the column by which the latest rows are held out.
    pub(crate) order: Option<usize>,
    /// For delimited text, that of each column that is used.
    pub(crate) columns: Vec<usize>,
    /// The numbers of those among them that are bags.
    pub(crate) bags: Vec<usize>,
    /// For libsvm and libffm, whether a first word such as `1:0.5` is a label and its weight.
    pub(crate) has_weights: bool,
}

impl Placement {
    pub(crate) fn new(label: Option<usize>, columns: Vec<usize>) -> Self {
        Self { label, weight: None, order: None, columns, bags: Vec::new(), has_weights: false }
    }

    /// All that are read.
    pub(super) fn positions(&self) -> impl Iterator<Item = usize> + Clone {
        self.columns.iter().copied().chain(self.label).chain(self.weight).chain(self.order)
    }
}

impl Schema {
    /// With the kind of each field where that is settled. `first` are the file's first rows.
    pub(super) fn choose(
        layout: &Layout,
        first: &Rows,
        options: &Options,
    ) -> Result<(Self, Vec<Option<Forced>>), String> {
        let syntax = layout.syntax;
        let width = layout.width;
        let has_header = layout.has_header();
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
        let mut other_headers = layout.headers.to_vec();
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
        let mut fields = Vec::new();
        let mut kinds = Vec::new();
        for position in (0..width).filter(|&position| !is_row_label(&names[position])) {
            let kind = match roles[position] {
                Some(Role::Label | Role::Weight | Role::Dropped) => continue,
                None if layout.has_type(position, &ColumnType::List) => Some(Forced::Bag),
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
        let own = Placement {
            weight: roles.iter().position(|&role| role == Some(Role::Weight)),
            bags: (0..kinds.len()).filter(|&column| kinds[column] == Some(Forced::Bag)).collect(),
            ..Placement::new(Some(label), fields)
        };
        Ok((Self { syntax, has_header, names, other_headers, own }, kinds))
    }

    /// The position of a column that an option names.
    pub(super) fn find(&self, given: &str) -> Result<usize, String> {
        let in_others = || self.other_headers.iter().find_map(|names| Names::new(names).find(given));
        let position = Names::new(&self.names).find_by_name_or_number(given).or_else(in_others);
        position.ok_or_else(|| format!("there is no column {}", Token::new(given)))
    }

    pub(crate) fn label(&self) -> &str {
        self.own.label.map_or("", |label| &self.names[label])
    }

    /// Each row of names: the chosen one first.
    pub(super) fn headers(&self) -> impl Iterator<Item = &Vec<String>> {
        std::iter::once(&self.names).chain(&self.other_headers)
    }

    pub(super) fn is_sound(&self, columns: usize) -> bool {
        let is_named =
            self.own.label.is_some() && self.own.positions().all(|position| position < self.names.len());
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

    /// Whether an input has the layout of the training file itself.
    pub(super) fn describes(&self, layout: &Layout) -> bool {
        layout.syntax == self.syntax
            && layout.has_header() == self.has_header
            && (self.syntax != Syntax::Delimited || layout.width == self.names.len())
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
        self.own.weight.into_iter().for_each(|position| roles[position] = Role::Weight);
        for (kind, &position) in kinds.zip(&self.own.columns) {
            roles[position] = Role::Field(kind);
        }
        let has_role = |given: &String, role| self.find(given).is_ok_and(|position| roles[position] == role);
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

/// Whether a column with this `name` is the index that pandas or R has written.
pub(super) fn is_row_label(name: &str) -> bool {
    name.is_empty() || name.starts_with("Unnamed: ")
}

fn given_roles(options: &Options) -> [(&[String], Role); 5] {
    [
        (options.weight.as_slice(), Role::Weight),
        (&options.multi, Role::Field(Forced::Bag)),
        (&options.drop, Role::Dropped),
        (&options.numeric, Role::Field(Forced::Number)),
        (&options.categorical, Role::Field(Forced::Category)),
    ]
}

fn refuse_choices_of_columns(options: &Options) -> Result<(), String> {
    let names_label = options.label.as_ref().is_some_and(|label| label != "1");
    if names_label
        || options.holdout_by.is_some()
        || given_roles(options).iter().any(|(columns, _)| !columns.is_empty())
    {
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
