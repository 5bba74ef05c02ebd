//! Parquet files.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema};
use halfstep_io::records::room;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};

use crate::{Error, Reader};

const MAGIC: &[u8; 4] = b"PAR1";

/// An open Parquet file. Its rows are in groups, which can be read on their own.
pub struct ParquetFile {
    file: File,
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    /// Whether `path` is a regular file that starts as Parquet does. A pipe is left unread.
    pub fn is_at(path: &Path) -> bool {
        let mut start = [0; MAGIC.len() + 1];
        let is_read =
            path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
        // A header of text may start with these letters too.
        is_read
            && start.starts_with(MAGIC)
            && !matches!(start[MAGIC.len()], b' '..=b'~' | b'\t' | b'\n' | b'\r')
    }

    /// Reads the file's footer.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path)?;
        let metadata = guarded(|| ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()))?;
        let metadata = guarded(|| with_texts_as_views(&metadata))?;
        let size = file.metadata()?.len();
        for chunk in metadata.metadata().row_groups().iter().flat_map(|group| group.columns()) {
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            let end = i128::from(start) + i128::from(chunk.compressed_size());
            if start < 0 || chunk.compressed_size() < 0 || end > size.into() {
                return Err(Error::Damaged("a column lies outside the file".to_owned()));
            }
            // A page is unpacked whole, and may be all of its column.
            room::require(usize::try_from(chunk.uncompressed_size()).unwrap_or(usize::MAX))?;
        }
        Ok(Self { file, metadata })
    }

    /// The rows in each group.
    pub fn group_sizes(&self) -> Vec<u64> {
        let groups = self.metadata.metadata().row_groups();
        groups.iter().map(|group| group.num_rows().max(0).cast_unsigned()).collect()
    }

    /// Reads the rows of some `groups`.
    pub fn reader(&self, groups: Range<usize>) -> Result<Reader, Error> {
        let sizes = self.group_sizes();
        let sum = |sizes: &[u64]| sizes.iter().fold(0, |sum: u64, &size| sum.saturating_add(size));
        let rows_before = sum(&sizes[..groups.start]);
        let mut rows_left = sum(&sizes[groups.clone()]);
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.try_clone()?, self.metadata.clone());
        let mut batches = guarded(|| {
            builder.with_row_groups(groups.collect()).with_batch_size(Reader::ROWS_AT_A_TIME).build()
        })?;
        let each = std::iter::from_fn(move || {
            let batch = match guarded(|| batches.next().transpose()) {
                Ok(batch) => batch,
                Err(error) => return Some(Err(error)),
            };
            let rows = batch.as_ref().map(|batch| batch.num_rows() as u64);
            if rows.map_or(rows_left > 0, |rows| rows > rows_left) {
                return Some(Err(Error::Damaged(
                    "it has another number of rows than it declares".to_owned(),
                )));
            }
            rows_left -= rows.unwrap_or(0);
            batch.map(Ok)
        });
        Ok(Reader::new(self.metadata.schema(), Box::new(each), rows_before))
    }
}

/// Views point into a page or its dictionary, so that no text is copied while it is decoded.
fn with_texts_as_views(metadata: &ArrowReaderMetadata) -> parquet::errors::Result<ArrowReaderMetadata> {
    let as_view = |field: &FieldRef| match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 => {
            Arc::new(Field::clone(field).with_data_type(DataType::Utf8View))
        }
        _ => Arc::clone(field),
    };
    let schema = Schema::new(metadata.schema().fields().iter().map(as_view).collect::<Vec<_>>());
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    ArrowReaderMetadata::try_new(Arc::clone(metadata.metadata()), options)
}

/// Runs a call of the `parquet` crate, which panics on some damage.
fn guarded<T, E: ToString>(call: impl FnOnce() -> Result<T, E>) -> Result<T, Error> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(result) => result.map_err(|error| Error::Damaged(error.to_string())),
        Err(_) => Err(Error::Damaged("its pages contradict their description".to_owned())),
    }
}
