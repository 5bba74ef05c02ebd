//! An open input, whether it is text, Parquet or a frame.

use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use halfstep_frames::{ColumnType, ParquetFile};
use halfstep_io::Escaped;
use halfstep_io::records::{Guide, Records, Rows, Syntax};
use halfstep_kernels::Team;

use super::CHUNK;
use super::source::Input;
use crate::Error;

/// What is known of an input's columns before its rows are read.
#[derive(Clone)]
pub(super) struct Layout {
    pub(super) syntax: Syntax,
    /// The names in each row of its header.
    pub(super) headers: Vec<Vec<String>>,
    pub(super) width: usize,
    pub(super) has_decimal_commas: bool,
    pub(super) has_semicolons: bool,
    /// Those of Parquet or a frame. Text has none.
    pub(super) types: Vec<ColumnType>,
}

impl Layout {
    pub(super) fn has_header(&self) -> bool {
        !self.headers.is_empty()
    }

    pub(super) fn has_type(&self, position: usize, wanted: &ColumnType) -> bool {
        self.types.get(position) == Some(wanted)
    }
}

/// How messages name a place in an input.
#[derive(Clone)]
pub(super) struct Origin {
    pub(super) path: PathBuf,
    has_lines: bool,
    /// The byte from which its lines are counted.
    start: u64,
}

impl Origin {
    /// A fault of the whole input.
    pub(super) fn refuse(&self, reason: impl ToString) -> Error {
        Error::data(&self.path, None, reason)
    }

    /// A fault in a `line` of text, or in the row with that number.
    pub(super) fn refuse_at(&self, line: u64, reason: String) -> Error {
        if self.has_lines {
            Error::data(&self.path, line, reason)
        } else {
            self.refuse(format!("in row {line}, {reason}"))
        }
    }

    pub(super) fn note(&self, text: &str) -> String {
        let path = Escaped(self.path.display());
        match self.start {
            0 if self.has_lines => format!("{path}: {text}"),
            0 => format!("{path}: {}", text.replace(" on line ", " in row ")),
            start => format!("{path}, with lines counted from byte {start}: {text}"),
        }
    }
}

pub(super) struct Table<'a> {
    pub(super) origin: Origin,
    pub(super) layout: Layout,
    reader: Reader<'a>,
}

enum Reader<'a> {
    Text(Box<Records<'a>>),
    Columns(halfstep_frames::Reader, Watch<'a>),
}

type Watch<'a> = &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>;

impl<'a> Table<'a> {
    /// A `range` has the bytes of text, or the row groups of Parquet, that are to be read.
    pub(super) fn open(
        input: &Input,
        range: Option<Range<u64>>,
        watch: Watch<'a>,
        guide: &dyn Guide,
    ) -> Result<Self, Error> {
        let path = match input {
            Input::Frame(frame) => {
                return Ok(Self::of_columns(Path::new(Input::FRAME), frame.reader(), watch));
            }
            Input::File(path) => path,
        };
        if ParquetFile::is_at(path) {
            let file = ParquetFile::open(path).map_err(|error| Error::data(path, None, error))?;
            let groups =
                range.map_or(0..file.group_sizes().len(), |range| range.start as usize..range.end as usize);
            let reader = file.reader(groups).map_err(|error| Error::data(path, None, error))?;
            return Ok(Self::of_columns(path, reader, watch));
        }
        let bytes = range.unwrap_or(0..u64::MAX);
        let origin = Origin { path: path.clone(), has_lines: true, start: bytes.start };
        let records = Records::open_range(path, watch, guide, bytes)?;
        let layout = Layout {
            syntax: records.syntax(),
            headers: records.headers().to_vec(),
            width: records.width(),
            has_decimal_commas: records.has_decimal_commas(),
            has_semicolons: records.has_semicolons(),
            types: Vec::new(),
        };
        Ok(Self { origin, layout, reader: Reader::Text(Box::new(records)) })
    }

    fn of_columns(path: &Path, mut reader: halfstep_frames::Reader, watch: Watch<'a>) -> Self {
        let layout = Layout {
            syntax: Syntax::Delimited,
            width: reader.names.len(),
            headers: vec![std::mem::take(&mut reader.names)],
            has_decimal_commas: false,
            has_semicolons: false,
            types: std::mem::take(&mut reader.types),
        };
        let origin = Origin { path: path.to_owned(), has_lines: false, start: 0 };
        Self { origin, layout, reader: Reader::Columns(reader, watch) }
    }

    /// Tells it that only the cells at these `positions` are used. It fails if one of them cannot be read.
    pub(super) fn select(&mut self, positions: impl Iterator<Item = usize> + Clone) -> Result<(), Error> {
        let Reader::Columns(reader, _) = &mut self.reader else { return Ok(()) };
        for position in positions.clone() {
            if let ColumnType::Unsupported(kind) = &self.layout.types[position] {
                let name = halfstep_io::Token::new(&self.layout.headers[0][position]);
                let kind = Escaped(kind);
                return Err(self
                    .origin
                    .refuse(format!("the column {name} has the type {kind}, which is not read")));
            }
        }
        reader.select(positions);
        Ok(())
    }

    /// The next rows. None at the end.
    pub(super) fn read(&mut self, team: &Team) -> Result<Rows, Error> {
        match &mut self.reader {
            Reader::Text(records) => Ok(records.read_on(team, CHUNK)?),
            Reader::Columns(reader, watch) => {
                if watch(0, 0).is_break() {
                    return Err(halfstep_graph::Error::Cancelled.into());
                }
                reader.read().map_err(|error| self.origin.refuse(error))
            }
        }
    }

    /// What was skipped or assumed so far, which a user should be told.
    pub(super) fn notes(&self) -> Vec<String> {
        let Reader::Text(records) = &self.reader else { return Vec::new() };
        let prefix = format!("{}: ", Escaped(self.origin.path.display()));
        records
            .notes()
            .iter()
            .map(|note| self.origin.note(note.strip_prefix(&prefix).unwrap_or(note)))
            .collect()
    }
}
