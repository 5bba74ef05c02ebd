//! Finds the columns of a schema in another input: one to score, a later part, or the next day's rows.

use std::cell::LazyCell;
use std::collections::HashSet;

use halfstep_io::Token;
use halfstep_io::records::{Syntax, is_missing};

use super::columns::{Placement, Schema, is_row_label};
use super::names::Names;
use super::table::Layout;
use crate::Options;

impl Schema {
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
    pub(super) fn locate(&self, layout: &Layout) -> Result<Placement, String> {
        if layout.syntax != self.syntax {
            return Err(format!("it is {:?}, but the training file was {:?}", layout.syntax, self.syntax)
                .to_lowercase());
        }
        if self.syntax != Syntax::Delimited {
            return Ok(self.own.clone());
        }
        let mut attempts: Vec<_> = layout.headers.iter().map(|header| self.by_name(header)).collect();
        if let Some(found) = attempts.iter().position(Result::is_ok) {
            return attempts.swap_remove(found);
        }
        if self.has_header && !attempts.is_empty() {
            let has_names =
                !layout.types.is_empty() || layout.headers.iter().any(|header| self.is_header(header));
            let advice = if has_names { "" } else { "; if its first line is a row, give --header no" };
            return attempts.swap_remove(0).map_err(|reason| reason + advice);
        }
        self.by_position(layout.width).ok_or_else(|| {
            format!(
                "it has {} columns and no names to match, but the training file had {} with the label",
                layout.width,
                self.names.len()
            )
        })
    }

    /// For rows of this `width`, with or without the label.
    pub(super) fn by_position(&self, width: usize) -> Option<Placement> {
        if width == self.names.len() {
            return Some(self.own.clone());
        }
        let mut absent = Vec::from_iter(self.own.label);
        if width + 2 == self.names.len() {
            absent.extend(self.own.weight);
        }
        let moved = |&own: &usize| own - absent.iter().filter(|&&before| before < own).count();
        let columns = self.own.columns.iter().map(moved).collect();
        let placement = Placement { label: None, weight: None, columns, ..self.own.clone() };
        if width + absent.len() == self.names.len() { Some(placement) } else { None }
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
        let in_training = LazyCell::new(|| Names::new(names));
        let mut columns = Vec::with_capacity(self.own.columns.len());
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
        let has_others = header.len() > columns.len();
        let find = |own: Option<usize>| header.find(&names[own.filter(|_| has_others)?]);
        Ok(Placement {
            label: find(self.own.label),
            weight: find(self.own.weight),
            columns,
            ..self.own.clone()
        })
    }

    /// Finds the columns in a part of the training rows. One that is not the first must have the first's columns.
    pub(super) fn locate_part(
        &self,
        layout: &Layout,
        options: &Options,
        is_first: bool,
    ) -> Result<Placement, String> {
        let mut placement = self.own.clone();
        if !is_first {
            let unlike = |reason| format!("its columns differ from the first part's: {reason}");
            placement = self.locate(layout).map_err(unlike)?;
            self.compare_names(layout).map_err(unlike)?;
        }
        if let Some(given) = &options.holdout_by {
            let own = self.find(given)?;
            let by_name = layout.headers.iter().find_map(|header| Names::new(header).find(&self.names[own]));
            placement.order = Some(by_name.filter(|_| !is_first).unwrap_or(own));
        }
        Ok(placement)
    }

    fn compare_names(&self, layout: &Layout) -> Result<(), String> {
        if self.syntax != Syntax::Delimited {
            return Ok(());
        }
        let Some(header) = layout.headers.iter().find(|header| self.is_header(header)) else {
            let reason = format!("it has {} columns, and not {}", layout.width, self.names.len());
            return if layout.width == self.names.len() { Ok(()) } else { Err(reason) };
        };
        let lacking = |names: &[String], among: &[Vec<String>]| {
            let indices: Vec<_> = among.iter().map(|own| Names::new(own)).collect();
            let is_absent =
                |name: &&String| !is_row_label(name) && indices.iter().all(|own| own.find(name).is_none());
            names.iter().find(is_absent).map(|name| Token::new(name))
        };
        if let Some(name) = lacking(header, &self.headers().cloned().collect::<Vec<_>>()) {
            return Err(format!("it also has the column {name}"));
        }
        let mut lacks = self.headers().map(|names| lacking(names, &layout.headers));
        match lacks.next().flatten().filter(|_| lacks.all(|other| other.is_some())) {
            Some(name) => Err(format!("it lacks the column {name}")),
            None => Ok(()),
        }
    }

    /// The schema of new rows with this `layout`, for a model that goes on from this one's.
    pub(super) fn carried_over(&self, layout: &Layout, options: &Options) -> Result<Self, String> {
        let mut schema = self.clone();
        schema.own = self.locate(layout)?;
        if let Some(used) = layout.headers.iter().position(|header| self.by_name(header).is_ok()) {
            schema.has_header = true;
            schema.other_headers.clone_from(&layout.headers);
            schema.names = schema.other_headers.remove(used);
        } else if self.syntax == Syntax::Delimited && layout.width != self.names.len() {
            return Err(format!("it has {} columns, and not {}", layout.width, self.names.len()));
        }
        if let Some(given) = options.label.as_ref().filter(|_| self.syntax == Syntax::Delimited) {
            schema.own.label = Some(schema.find(given)?);
        }
        schema.own.weight = options.weight.as_ref().map(|given| schema.find(given)).transpose()?;
        if schema.own.label.is_none() {
            return Err(format!("it lacks the label {}", Token::new(self.label())));
        }
        let mut accounted: HashSet<_> = schema.own.positions().collect();
        if accounted.len() < schema.own.positions().count() {
            return Err("the label or the weight is a column that the model reads".to_owned());
        }
        for given in options.drop.iter().chain(&options.holdout_by) {
            accounted.insert(schema.find(given)?);
        }
        let known = Names::new(&self.names);
        let mut unused =
            (0..schema.names.len()).filter(|own| !accounted.contains(own)).map(|own| &schema.names[own]);
        match unused.find(|name| !is_row_label(name) && known.find(name).is_none()) {
            Some(name) => Err(format!("the model has no column {}; --drop leaves it out", Token::new(name))),
            None => Ok(schema),
        }
    }
}
