//! The sample: the first lines of a file, from which a reader judges the layout.

/// A sample needs a header and two rows to compare, however long they are.
const FEWEST_LINES: usize = 3;

/// A line of the sample.
#[derive(Clone, Default)]
pub(crate) struct Line {
    /// Its number in the file, from 1.
    pub number: u64,
    /// The bytes before it, in a file that is neither compressed nor UTF-16.
    pub offset: u64,
    pub text: String,
}

/// A sample ends at whichever of these two sizes it reaches first.
pub(crate) struct SampleLimit {
    pub lines: usize,
    pub bytes: usize,
}

impl SampleLimit {
    /// Whether a sample of this size takes another line.
    pub fn wants_more(&self, lines: usize, bytes: usize) -> bool {
        lines < FEWEST_LINES || (lines < self.lines && bytes < self.bytes)
    }
}
