//! Divides the inputs among the ranks, so that each reads only its share.

use std::ops::Range;

use halfstep_frames::ParquetFile;
use halfstep_io::records::Records;

use super::source::Input;

/// With less for each rank, all read everything. The number of ranks then changes only the rounding.
const LEAST_BYTES_IN_A_SHARE: u64 = 4 << 20;

/// An input, or a range of it.
#[derive(Clone)]
pub(super) struct Piece {
    pub(super) input: usize,
    /// Bytes of text, or row groups of Parquet.
    pub(super) range: Option<Range<u64>>,
}

/// The pieces in each share. One after another they have all rows, in their order.
pub(super) struct Division(pub(super) Vec<Vec<Piece>>);

impl Division {
    /// One share with all `inputs`.
    pub(super) fn whole(inputs: &[Input]) -> Self {
        Self(vec![(0..inputs.len()).map(|input| Piece { input, range: None }).collect()])
    }

    /// So many shares of about the same bytes, or else one.
    pub(super) fn new(inputs: &[Input], count: usize) -> Self {
        if count == 1 {
            return Self::whole(inputs);
        }
        Self::try_new(inputs, count as u64).unwrap_or_else(|| Self::whole(inputs))
    }

    fn try_new(inputs: &[Input], count: u64) -> Option<Self> {
        let size_of =
            |input: &Input| Some(input.path().filter(|path| path.is_file())?.metadata().ok()?.len());
        let sizes: Vec<u64> = inputs.iter().map(size_of).collect::<Option<_>>()?;
        let each = sizes.iter().sum::<u64>().div_ceil(count);
        if each < LEAST_BYTES_IN_A_SHARE {
            return None;
        }
        let mut shares = vec![Vec::<Piece>::new(); count as usize];
        let mut loads = vec![0; count as usize];
        let mut start = 0;
        for (input, &size) in sizes.iter().enumerate() {
            for (range, bytes) in blocks(&inputs[input], start..start + size, each)? {
                let share = ((start + bytes / 2) / each).min(count - 1) as usize;
                match (shares[share].last_mut(), &range) {
                    (Some(Piece { input: same, range: Some(last) }), Some(next)) if *same == input => {
                        last.end = next.end
                    }
                    _ => shares[share].push(Piece { input, range }),
                }
                loads[share] += bytes;
                start += bytes;
            }
        }
        // A rank with far more rows than the others would take most steps alone.
        let is_even = loads.iter().all(|&load| load > 0 && load <= 2 * each);
        if is_even { Some(Self(shares)) } else { None }
    }
}

/// The blocks that an input can be cut into, with their bytes. It has this `place` among the bytes of all inputs.
fn blocks(input: &Input, place: Range<u64>, each: u64) -> Option<Vec<(Option<Range<u64>>, u64)>> {
    let path = input.path()?;
    let size = place.end - place.start;
    if ParquetFile::is_at(path) {
        let groups = ParquetFile::open(path).ok()?.group_sizes();
        let rows = groups.iter().map(|&rows| rows as f64).sum::<f64>().max(1.0);
        let block = |(&own, group)| (Some(group..group + 1), (own as f64 / rows * size as f64) as u64);
        return Some(groups.iter().zip(0..).map(block).collect());
    }
    if !Records::has_ranges(path) {
        return Some(vec![(None, size)]);
    }
    let mut cuts: Vec<_> =
        (place.start / each + 1..place.end.div_ceil(each)).map(|share| share * each - place.start).collect();
    cuts.insert(0, 0);
    cuts.push(size);
    Some(cuts.windows(2).map(|pair| (Some(pair[0]..pair[1]), pair[1] - pair[0])).collect())
}
