//! The rules by which cells are read. A stored model keeps those of its format version.

/// A format version of models.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    /// A column is either numbers or categories, and only plain numbers are numbers. Training follows these rules
    /// only to go on from a checkpoint or an executable of the first release.
    One = 1,
    Two = 2,
}

impl Version {
    pub(crate) const LATEST: Self = Self::Two;

    pub(crate) fn of_number(number: u32) -> Option<Self> {
        [Self::One, Self::Two].into_iter().find(|&version| version as u32 == number)
    }
}
