//! Bags of indices, in the forms that callers have them.

use crate::Error;

/// Indices, offsets or lengths of either width. Slices, arrays and vectors convert into it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Integers<'a> {
    I32(&'a [i32]),
    I64(&'a [i64]),
}

macro_rules! convert {
    ($integer:ty, $variant:ident) => {
        impl<'a> From<&'a [$integer]> for Integers<'a> {
            fn from(values: &'a [$integer]) -> Self {
                Self::$variant(values)
            }
        }

        impl<'a, const N: usize> From<&'a [$integer; N]> for Integers<'a> {
            fn from(values: &'a [$integer; N]) -> Self {
                Self::$variant(values)
            }
        }

        impl<'a> From<&'a Vec<$integer>> for Integers<'a> {
            fn from(values: &'a Vec<$integer>) -> Self {
                Self::$variant(values)
            }
        }
    };
}

convert!(i32, I32);
convert!(i64, I64);

impl Integers<'_> {
    #[doc(hidden)]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(self) -> usize {
        match self {
            Self::I32(values) => values.len(),
            Self::I64(values) => values.len(),
        }
    }

    #[doc(hidden)]
    pub fn get(self, position: usize) -> i64 {
        match self {
            Self::I32(values) => values[position].into(),
            Self::I64(values) => values[position],
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Grouping<'a> {
    Offsets(Integers<'a>),
    Lengths(Integers<'a>),
    /// Every bag has this length.
    Fixed(usize),
}

/// A batch of bags, each a list of rows. With several tables, all bags of the first come first, and each table has
/// the same number.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Bags<'a> {
    pub(crate) indices: Integers<'a>,
    grouping: Grouping<'a>,
    pub(crate) weights: Option<&'a [f32]>,
    pub(crate) mean: bool,
}

impl<'a> Bags<'a> {
    /// `offsets` has one more entry than there are bags. Only its differences count.
    pub fn with_offsets(indices: impl Into<Integers<'a>>, offsets: impl Into<Integers<'a>>) -> Self {
        Self { grouping: Grouping::Offsets(offsets.into()), ..Self::unpooled(indices) }
    }

    /// `lengths` has the number of indices in each bag.
    pub fn with_lengths(indices: impl Into<Integers<'a>>, lengths: impl Into<Integers<'a>>) -> Self {
        Self { grouping: Grouping::Lengths(lengths.into()), ..Self::unpooled(indices) }
    }

    /// Every bag has `length` indices.
    pub fn with_length(indices: impl Into<Integers<'a>>, length: usize) -> Self {
        Self { grouping: Grouping::Fixed(length), ..Self::unpooled(indices) }
    }

    /// Each index is a bag of its own.
    pub fn unpooled(indices: impl Into<Integers<'a>>) -> Self {
        Self { indices: indices.into(), grouping: Grouping::Fixed(1), weights: None, mean: false }
    }

    /// Multiplies the row of each index by its weight.
    pub fn weights(self, weights: &'a [f32]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Divides each bag's sum by its length.
    pub fn mean(self) -> Self {
        Self { mean: true, ..self }
    }

    /// Sets `bounds` to where each bag starts among the indices, and where the last one ends.
    pub(crate) fn find_bounds(&self, bounds: &mut Vec<u32>) -> Result<(), Error> {
        let indices = self.indices.len();
        let count = match self.grouping {
            Grouping::Offsets(offsets) => offsets.len().checked_sub(1).ok_or(Error::NoOffsets)?,
            Grouping::Lengths(lengths) => lengths.len(),
            Grouping::Fixed(length) => indices.checked_div(length).unwrap_or(0),
        };
        u32::try_from(indices.max(count)).map_err(|_| Error::TooMany(indices.max(count)))?;

        bounds.resize(count + 1, 0);
        if let Grouping::Fixed(length) = self.grouping
            && count * length == indices
        {
            bounds.iter_mut().zip(0..).for_each(|(bound, bag)| *bound = bag * length as u32);
            return Ok(());
        }
        let mut end = 0;
        for (bag, bound) in bounds[1..].iter_mut().enumerate() {
            let left = indices - end;
            let fits = |length: Option<i64>| usize::try_from(length?).ok().filter(|&length| length <= left);
            end += match self.grouping {
                Grouping::Fixed(length) => length,
                Grouping::Lengths(lengths) => {
                    let value = lengths.get(bag);
                    let Some(length) = fits(Some(value)) else {
                        return Err(Error::Length { position: bag, value, left });
                    };
                    length
                }
                Grouping::Offsets(offsets) => {
                    let previous = offsets.get(bag);
                    let value = offsets.get(bag + 1);
                    let Some(length) = fits(value.checked_sub(previous)) else {
                        return Err(Error::Offset { position: bag + 1, value, previous, left });
                    };
                    length
                }
            };
            *bound = end as u32;
        }
        if end != indices {
            return Err(Error::Total {
                in_bags: end,
                indices,
                offsets: matches!(self.grouping, Grouping::Offsets(_)),
            });
        }
        Ok(())
    }
}
