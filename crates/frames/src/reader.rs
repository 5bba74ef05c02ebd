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
    #[error("a frame needs at least one column, and all its columns must have the same length")]
    UnlikeColumns,
    #[error(transparent)]
    Cells(#[from] ColumnsError),
}

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, Error>> + Send>;

/// The rows of a frame or of a Parquet file.
pub struct Reader {
    names: Vec<String>,
    pub(crate) types: Vec<ColumnType>,
    is_wanted: Vec<bool>,
    batches: Batches,
    /// What is left of the latest batch.
    rest: Option<RecordBatch>,
    rows_before: u64,
}

impl Reader {
    pub(crate) fn new(schema: &Schema, batches: Batches, rows_before: u64) -> Self {
        // pandas stores an index without a name under this one.
        let name =
            |name: &String| if name.starts_with("__index_level_") { "" } else { name.trim() }.to_owned();
        let fields = schema.fields();
        Self {
            names: fields.iter().map(|field| name(field.name())).collect(),
            types: fields.iter().map(|field| ColumnType::of(field.data_type())).collect(),
            is_wanted: vec![true; fields.len()],
            batches,
            rest: None,
            rows_before,
        }
    }

    /// The names of the columns. An index that has none has an empty one.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The types of the columns.
    pub fn types(&self) -> &[ColumnType] {
        &self.types
    }

    /// From now on, leaves the cells of all columns empty but those at these `positions`.
    pub fn select(&mut self, positions: impl IntoIterator<Item = usize>) {
        self.is_wanted.fill(false);
        for position in positions {
            self.is_wanted[position] = true;
        }
    }

    /// The next rows, up to `most` of them. None at the end. The "line" of a row is its number from 1.
    pub fn read(&mut self, most: usize) -> Result<Rows, Error> {
        let Some(batch) = self.next_batch(most)? else { return Ok(Columns::new(0, 0, 0)?.finish()) };
        let mut columns = Columns::new(self.rows_before + 1, batch.num_rows(), batch.num_columns())?;
        self.rows_before += batch.num_rows() as u64;
        for (array, &is_wanted) in batch.columns().iter().zip(&self.is_wanted) {
            match writer(array).filter(|_| is_wanted) {
                Some(write) => columns.push(write)?,
                None => columns.push(|_, _| {})?,
            }
        }
        Ok(columns.finish())
    }

    fn next_batch(&mut self, most: usize) -> Result<Option<RecordBatch>, Error> {
        loop {
            let Some(batch) = self.rest.take().map(Ok).or_else(|| self.batches.next()).transpose()? else {
                return Ok(None);
            };
            if batch.num_rows() > most {
                self.rest = Some(batch.slice(most, batch.num_rows() - most));
                return Ok(Some(batch.slice(0, most)));
            }
            if batch.num_rows() > 0 {
                return Ok(Some(batch));
            }
        }
    }
}
