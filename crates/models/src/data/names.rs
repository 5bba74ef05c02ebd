//! Finds columns by their names, in a time that does not grow with the header.

use std::cell::OnceCell;
use std::collections::HashMap;

use rustc_hash::{FxBuildHasher, FxHashMap};

/// An index of the names in a header.
pub(super) struct Names<'a> {
    /// The first position of each name.
    exact: FxHashMap<&'a str, usize>,
    /// The first position of each name in lower case. Scoring one row should not pay for it.
    in_any_case: OnceCell<HashMap<String, usize>>,
    /// For each position, whether it is the first of several with exactly its name.
    repeated: Vec<bool>,
}

impl<'a> Names<'a> {
    pub(super) fn new(names: &'a [impl AsRef<str>]) -> Self {
        let mut exact = FxHashMap::with_capacity_and_hasher(names.len(), FxBuildHasher);
        let mut repeated = vec![false; names.len()];
        for (position, name) in names.iter().map(AsRef::as_ref).enumerate() {
            let first = *exact.entry(name).or_insert(position);
            repeated[first] = first != position;
        }
        Self { exact, in_any_case: OnceCell::new(), repeated }
    }

    /// The first exact match, or else the first in any letter case.
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.exact.get(name).or_else(|| self.in_any_case().get(&name.to_lowercase())).copied()
    }

    /// As [`find`](Self::find), and else the column with this number from 1.
    pub(super) fn find_by_name_or_number(&self, given: &str) -> Option<usize> {
        if let Some(position) = self.find(given) {
            return Some(position);
        }
        let number: usize = given.parse().ok()?;
        if (1..=self.len()).contains(&number) { Some(number - 1) } else { None }
    }

    /// Whether a later column has the name that [`find`](Self::find) found at `position`.
    pub(super) fn is_repeated(&self, position: usize) -> bool {
        self.repeated[position]
    }

    pub(super) fn len(&self) -> usize {
        self.repeated.len()
    }

    fn in_any_case(&self) -> &HashMap<String, usize> {
        self.in_any_case.get_or_init(|| {
            let mut all = HashMap::with_capacity(self.len());
            for (name, &position) in &self.exact {
                let first = all.entry(name.to_lowercase()).or_insert(position);
                *first = position.min(*first);
            }
            all
        })
    }
}
