//! Finds what a name stands for, in a time that does not grow with the number of names.

use std::collections::HashMap;

use super::{Direction, Plan};
use crate::Error;

/// All names of a graph or an executable.
#[derive(Debug)]
pub(crate) struct Names {
    pub(crate) variables: Numbers,
    pub(crate) factors: Numbers,
    pub(crate) programs: Numbers,
    inputs: Numbers,
    outputs: Numbers,
}

impl Names {
    pub(crate) fn new() -> Self {
        let numbers = |what| Numbers { what, by_name: HashMap::new() };
        Self {
            variables: numbers("variable"),
            factors: numbers("set of factors"),
            programs: numbers("program"),
            inputs: numbers("input stream"),
            outputs: numbers("output stream"),
        }
    }

    pub(super) fn of(plan: &Plan) -> Self {
        let mut names = Self::new();
        for (number, variable) in plan.declared.variables.iter().enumerate() {
            if let Some(name) = &variable.name {
                names.variables.insert(name, number);
            }
        }
        for (number, stream) in plan.declared.streams.iter().enumerate() {
            names.streams_mut(stream.direction).insert(&stream.name, number);
        }
        for (number, slot) in plan.declared.factors.iter().enumerate() {
            names.factors.insert(&slot.name, number);
        }
        for (number, (name, _)) in plan.programs.iter().enumerate() {
            names.programs.insert(name, number);
        }
        names
    }

    pub(crate) fn streams(&self, direction: Direction) -> &Numbers {
        match direction {
            Direction::Input => &self.inputs,
            Direction::Output => &self.outputs,
        }
    }

    pub(crate) fn streams_mut(&mut self, direction: Direction) -> &mut Numbers {
        match direction {
            Direction::Input => &mut self.inputs,
            Direction::Output => &mut self.outputs,
        }
    }
}

/// The numbers of the things of one kind.
#[derive(Debug)]
pub(crate) struct Numbers {
    /// The kind, for messages.
    what: &'static str,
    by_name: HashMap<String, usize>,
}

impl Numbers {
    pub(crate) fn get(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// The error lists the known names in the order of their declaration.
    pub(crate) fn find(&self, name: &str) -> Result<usize, Error> {
        self.get(name).ok_or_else(|| {
            let mut known: Vec<_> = self.by_name.keys().cloned().collect();
            known.sort_by_cached_key(|name| self.by_name[name]);
            Error::Unknown { what: self.what, name: name.to_owned(), known }
        })
    }

    pub(crate) fn check_free(&self, name: &str) -> Result<(), Error> {
        match self.get(name) {
            Some(_) => Err(Error::Duplicate { what: self.what, name: name.to_owned() }),
            None => Ok(()),
        }
    }

    pub(crate) fn insert(&mut self, name: &str, number: usize) {
        self.by_name.insert(name.to_owned(), number);
    }
}
