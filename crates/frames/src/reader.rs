//! Reads record batches, some rows at a time.

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use halfstep_io::MemoryError;
use halfstep_io::records::{Columns, ColumnsError, Rows};

use crate::cells::{ColumnType, writer};

/// Why rows cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("reading it {0}")]
    Memory(#[from] MemoryError),
    #[error("the Parquet file is damaged or cut short: {0}")]
    Damaged(String),
    #[error("the batches of a frame must all have the same columns")]
    UnlikeBatches,
    #[error(transparent)]
    Cells(#[from] ColumnsError),
}

type Boxed<T> = Box<dyn Iterator<Item = T> + Send>;

/// The rows of a frame or of a Parquet file.
pub struct Reader {
    /// The names of the columns. An index that has none has an empty one.
    pub names: Vec<String>,
    /// The types of the columns.
    pub types: Vec<ColumnType>,
    source: Source,
}

enum Source {
    Batches(Batches),
    Chunks(Boxed<Rows>),
}

struct Batches {
    each: Boxed<Result<RecordBatch, Error>>,
    is_wanted: Vec<bool>,
    /// What is left of the latest batch.
    rest: Option<RecordBatch>,
    rows_before: u64,
}

impl Reader {
    /// The rows that each read but the last gives.
    pub const ROWS_AT_A_TIME: usize = 2048;

    pub(crate) fn new(schema: &Schema, each: Boxed<Result<RecordBatch, Error>>, rows_before: u64) -> Self {
        // pandas stores an index without a name under this one.
        let name =
            |name: &String| if name.starts_with("__index_level_") { "" } else { name.trim() }.to_owned();
        let fields = schema.fields();
        Self {
            names: fields.iter().map(|field| name(field.name())).collect(),
            types: fields.iter().map(|field| ColumnType::of(field.data_type())).collect(),
            source: Source::Batches(Batches {
                each,
                is_wanted: vec![true; fields.len()],
                rest: None,
                rows_before,
            }),
        }
    }

    pub(crate) fn of_chunks(names: Vec<String>, types: Vec<ColumnType>, chunks: Boxed<Rows>) -> Self {
        Self { names, types, source: Source::Chunks(chunks) }
    }

    /// From now on, it may leave the cells of all columns empty but those at these `positions`.
    pub fn select(&mut self, positions: impl IntoIterator<Item = usize>) {
        let Source::Batches(Batches { is_wanted, .. }) = &mut self.source else { return };
        is_wanted.fill(false);
        for position in positions {
            is_wanted[position] = true;
        }
    }

    /// The next rows. None at the end. The "line" of a row is its number from 1.
    pub fn read(&mut self) -> Result<Rows, Error> {
        match &mut self.source {
            Source::Batches(batches) => batches.read(),
            Source::Chunks(chunks) => Ok(chunks.next().unwrap_or_default()),
        }
    }
}

impl Batches {
    /// Small batches are joined, so that what a caller concludes from the first rows does not depend on their sizes.
    fn read(&mut self) -> Result<Rows, Error> {
        let mut parts = Vec::new();
        // For each row, its part and its place there.
        let mut places = Vec::new();
        while let Some(part) = self.next_part(Reader::ROWS_AT_A_TIME - places.len())? {
            places.extend((0..part.num_rows()).map(|place| (parts.len(), place)));
            parts.push(part);
        }
        let mut columns = Columns::new(self.rows_before + 1, places.len(), self.is_wanted.len())?;
        self.rows_before += places.len() as u64;
        for (position, &is_wanted) in self.is_wanted.iter().enumerate() {
            let writers: Option<Vec<_>> = parts.iter().map(|part| writer(part.column(position))).collect();
            match writers.as_deref().filter(|_| is_wanted) {
                Some([only]) => columns.push(only)?,
                Some(writers) => columns.push(|row, out| writers[places[row].0](places[row].1, out))?,
                None => columns.push(|_, _| {})?,
            }
        }
        Ok(columns.finish())
    }

    /// At least one row, and at most so many.
    fn next_part(&mut self, most: usize) -> Result<Option<RecordBatch>, Error> {
        if most == 0 {
            return Ok(None);
        }
        while let Some(batch) = self.rest.take().map(Ok).or_else(|| self.each.next()).transpose()? {
            if batch.num_rows() > most {
                self.rest = Some(batch.slice(most, batch.num_rows() - most));
                return Ok(Some(batch.slice(0, most)));
            }
            if batch.num_rows() > 0 {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }
}
