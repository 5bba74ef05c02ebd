//! Why a file could not be read, and where.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use halfstep_kernels::memory::MemoryError;

use crate::Escaped;

/// A file could not be read. The message names the file, and the line and the token where there are any.
#[derive(Debug)]
pub struct ReadError {
    path: PathBuf,
    fault: Fault,
}

impl ReadError {
    /// The file, as the caller named it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line of a text file, from 1.
    pub fn line(&self) -> Option<u64> {
        self.fault.line
    }

    /// What went wrong.
    pub fn kind(&self) -> &ReadErrorKind {
        &self.fault.kind
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Escaped(self.path.display()))?;
        if let Some(line) = self.line() {
            write!(f, ", line {line}")?;
        }
        write!(f, ": {}", Escaped(self.kind()))
    }
}

impl std::error::Error for ReadError {}

/// What went wrong in a read. Rows and columns count from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadErrorKind {
    /// The system could not open or read the file.
    #[error("{0}")]
    Io(io::Error),
    /// The matrix does not fit in memory.
    #[error("reading it {0}")]
    Memory(MemoryError),
    /// The caller's `watch` ended the read.
    #[error("reading was interrupted")]
    Interrupted,
    /// The file no longer has the shape that it had a moment ago.
    #[error("the file changed while it was being read")]
    Changed,
    /// The file holds no values.
    #[error("the file holds no numbers")]
    Empty,
    /// A file of records holds none.
    #[error("the file has no rows")]
    NoRows,
    /// The file is of another format, described here.
    #[error(
        "this is {0}; save it as CSV, or a matrix also as .npy, .npz, .mat (-v7) or Matrix Market (.mtx)"
    )]
    OtherFormat(&'static str),
    /// The file lacks the opening, described here, that its extension promises.
    #[error("the file does not start with {0}, though its name says that it should")]
    MissingSignature(&'static str),
    /// The compressed stream is broken.
    #[error("the gzip data is damaged or cut short ({0})")]
    DamagedGzip(io::Error),
    /// A file of the format named here breaks its rules.
    #[error("the {format} is damaged or cut short: {reason}")]
    Damaged {
        /// What the file is.
        format: &'static str,
        /// The rule that it breaks.
        reason: String,
    },
    /// The file holds the arrays listed here, and none was named.
    #[error("the file holds several arrays: {0}; choose one as FILE:NAME")]
    SeveralArrays(String),
    /// The file has no array of this name, but those listed here.
    #[error("the file has no array {0}; it holds {1}")]
    NoSuchArray(Token, String),
    /// No variable in the file is an array of numbers.
    #[error("the file holds no array of numbers")]
    NoArray,
    /// The variable of this name is no array of numbers, but what is described here.
    #[error("{0} is no array of numbers: it is {1}")]
    NotAMatrix(Token, String),
    /// A name was given for a file whose format has none.
    #[error("{0} names nothing: only .npz, MATLAB and Octave files hold arrays with names")]
    NameWithoutArrays(Token),
    /// A gzipped data set is more than so many times its compressed size.
    #[error("the gzipped data expands over {0} times, as if it had no end; if it is real, unpack it first")]
    ExpandsTooFar(u64),
    /// The file passes one of the readers' limits.
    #[error("the limit of {limit} {unit} is passed")]
    OverLimit {
        /// The most that is read.
        limit: u128,
        /// What is counted.
        unit: &'static str,
    },
    /// The text does not follow its format.
    #[error("expected {expected}, found {found}")]
    Unexpected {
        /// What the format asks for.
        expected: &'static str,
        /// What stands there.
        found: Token,
    },
    /// A value is no number.
    #[error("{0} is not a number")]
    NotANumber(Token),
    /// The first row has something that is no number, yet does not look like a header.
    #[error("{0} is not a number; if this line is a title or a header, start it with #")]
    RowOrHeader(Token),
    /// A value in a text file is NaN or infinite.
    #[error("{0} is not a finite number")]
    NotFinite(Token),
    /// A value in a binary file is NaN or infinite.
    #[error("the value in row {row}, column {column} is {value}, which is not a finite number")]
    NotFiniteAt {
        /// Its row.
        row: usize,
        /// Its column.
        column: usize,
        /// The value.
        value: f64,
    },
    /// A value is too large for `f64`.
    #[error("{0} overflows a 64-bit float")]
    Overflow(Token),
    /// Repeated entries add up to more than `f64` holds.
    #[error("adding {0} to the earlier entries for the same place overflows a 64-bit float")]
    SumOverflow(Token),
    /// The digits of a value are in groups.
    #[error("{0} seems to have thousands separators; save the file without them")]
    GroupedDigits(Token),
    /// No value in the file settles what its commas mean.
    #[error(
        "the comma in {0} may be a decimal comma or a thousands separator; \
         save the file with decimal points and no thousands separators"
    )]
    AmbiguousComma(Token),
    /// The file has both decimal commas and decimal points.
    #[error(
        "{0} and {1} on line {2} have different decimal marks, or one has a thousands separator; \
         save the file with one decimal mark and no thousands separators"
    )]
    MixedDecimalMarks(Token, Token, u64),
    /// The file may be one column with decimal commas, and is not two clean columns.
    #[error(
        "{0} may be two values or one with a decimal comma; \
         add a first line \"sep=;\" for one column, or \"sep=,\" for two"
    )]
    AmbiguousColumn(Token),
    /// The cell in this column holds nothing.
    #[error("the cell in column {0} is empty")]
    EmptyCell(usize),
    /// A row differs in length from the first.
    #[error("this row has {found} value(s), but the row on line {first_line} has {expected}")]
    Ragged {
        /// Values in this row.
        found: usize,
        /// Values in the first row.
        expected: usize,
        /// The line of the first row.
        first_line: u64,
    },
    /// A range of a data set ends within a quoted cell.
    #[error("a quoted cell goes on beyond the bytes that were to be read")]
    RangeEndsInRow,
    /// A row of a data set has the header's names in another order.
    #[error(
        "this line is the header in another order; the parts of a file must have the same order of columns"
    )]
    ReorderedHeader,
    /// The rows are ragged, unless the comma in this one is a decimal comma.
    #[error(
        "the rows are ragged, with 1 value in one and 2 in another; \
         if {0} is one number with a decimal comma, add a first line \"sep=;\""
    )]
    RaggedOrDecimalComma(Token),
    /// The file ends early.
    #[error("the file is cut short: it declares {declared} {unit} and holds {found}")]
    TooShort {
        /// The amount that the header declares.
        declared: u128,
        /// The amount present.
        found: u128,
        /// What is counted.
        unit: &'static str,
    },
    /// The file goes on after its declared end.
    #[error("the file holds more than the {declared} {unit} that it declares")]
    TooLong {
        /// The amount that the header declares.
        declared: u128,
        /// What is counted.
        unit: &'static str,
    },
    /// An entry lies outside the matrix.
    #[error("{axis} index {index} is out of range: indices run from 1 to {size}")]
    IndexOutOfRange {
        /// `row` or `column`.
        axis: &'static str,
        /// The index as written.
        index: Token,
        /// The largest index allowed.
        size: usize,
    },
    /// The two triangles of a symmetric or skew-symmetric file contradict each other.
    #[error(
        "the file is declared {symmetry}, but entry ({row}, {column}) is {value} \
         and entry ({column}, {row}) is {mirrored}"
    )]
    TrianglesDisagree {
        /// `symmetric`, `skew-symmetric` or `hermitian`.
        symmetry: &'static str,
        /// The row of `value`.
        row: usize,
        /// The column of `value`.
        column: usize,
        /// One entry.
        value: String,
        /// The entry across the diagonal.
        mirrored: String,
    },
    /// The header of a `.npy` file is broken in the way described.
    #[error("the .npy header {0}")]
    DamagedHeader(&'static str),
    /// The elements of a `.npy` file are of a type, described here, that is not read.
    #[error(
        "the array holds {0}; only floats and complex numbers with parts of up to 64 bits, integers and booleans are read"
    )]
    UnsupportedType(String),
    /// A `.npy` file has this many dimensions, which is more than two.
    #[error("the array has {0} dimensions, and a matrix has at most 2")]
    TooManyDimensions(usize),
}

impl ReadErrorKind {
    pub(crate) fn at(self, line: u64) -> Fault {
        Fault { kind: Box::new(self), line: Some(line) }
    }

    /// Fails if `found` is above `limit`.
    pub(crate) fn within(found: usize, limit: usize, unit: &'static str) -> Result<(), Self> {
        if found <= limit { Ok(()) } else { Err(Self::OverLimit { limit: limit as u128, unit }) }
    }

    pub(crate) fn damaged(format: &'static str, reason: impl ToString) -> Self {
        Self::Damaged { format, reason: reason.to_string() }
    }

    pub(crate) fn unexpected(expected: &'static str, found: &str) -> Self {
        Self::Unexpected { expected, found: Token::new(found) }
    }
}

impl From<MemoryError> for ReadErrorKind {
    fn from(error: MemoryError) -> Self {
        Self::Memory(error)
    }
}

impl From<io::Error> for ReadErrorKind {
    /// Our own adapters of `Read` pass their faults up inside an `io::Error`.
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Io)
    }
}

/// An error that does not yet know its file.
#[derive(Debug)]
pub(crate) struct Fault {
    kind: Box<ReadErrorKind>,
    line: Option<u64>,
}

impl Fault {
    pub fn kind(&self) -> &ReadErrorKind {
        &self.kind
    }

    /// Whether nothing more can be read from the file, whichever part of it is wanted.
    pub fn ends_reading(&self) -> bool {
        use ReadErrorKind::{Damaged, DamagedGzip, Interrupted, Io};
        matches!(*self.kind, Io(_) | Interrupted | DamagedGzip(_) | Damaged { .. })
    }

    pub fn in_file(self, path: &Path) -> ReadError {
        ReadError { path: path.to_owned(), fault: self }
    }
}

impl<T: Into<ReadErrorKind>> From<T> for Fault {
    fn from(kind: T) -> Self {
        Self { kind: Box::new(kind.into()), line: None }
    }
}

/// A piece of a file, cut short where it is long. It displays in quotes with control characters escaped, so
/// that a file cannot flood or command a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token(String);

impl Token {
    const MOST_CHARACTERS: usize = 40;

    /// Cuts `text` short if it is long.
    pub fn new(text: &str) -> Self {
        match text.char_indices().nth(Self::MOST_CHARACTERS) {
            Some((end, _)) => Self(format!("{}...", &text[..end])),
            None => Self(text.to_owned()),
        }
    }

    /// The text, unescaped.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { f.write_str("nothing") } else { write!(f, "{:?}", self.0) }
    }
}
