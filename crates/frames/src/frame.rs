//! A table in memory.

use std::sync::Arc;

use arrow_array::{ArrayRef, LargeStringArray, RecordBatch};
use arrow_schema::{Fields, SchemaRef};

use crate::{ColumnType, Error, Reader};

/// Arrow's record batches, all with the same columns. A clone shares their memory.
#[derive(Clone, Debug)]
pub struct Frame {
    schema: SchemaRef,
    batches: Arc<[RecordBatch]>,
    /// For columns of text, the types that their values had before they were written out.
    written_types: Vec<ColumnType>,
}

/// A column for [`Frame::of_texts`].
#[allow(missing_docs)]
pub struct TextColumn {
    pub name: String,
    pub cells: LargeStringArray,
    pub written_type: ColumnType,
}

impl Frame {
    /// It fails unless all `batches` have the columns of `schema`.
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Self, Error> {
        let columns = |fields: &'_ Fields| -> Vec<_> {
            fields.iter().map(|field| (field.name().clone(), field.data_type().clone())).collect()
        };
        let differs = |batch: &RecordBatch| {
            let own = batch.schema_ref();
            !Arc::ptr_eq(own, &schema) && columns(own.fields()) != columns(schema.fields())
        };
        if batches.iter().any(differs) {
            return Err(Error::UnlikeBatches);
        }
        Ok(Self { schema, batches: batches.into(), written_types: Vec::new() })
    }

    /// One of values that are written out already: floats by [`write_float`](crate::write_float), and lists with
    /// [`SEPARATOR_IN_LISTS`](crate::SEPARATOR_IN_LISTS). It fails unless all columns have the same length.
    pub fn of_texts(columns: Vec<TextColumn>) -> Result<Self, Error> {
        let written_types = columns.iter().map(|column| column.written_type.clone()).collect();
        let arrays = columns.into_iter().map(|own| (own.name, Arc::new(own.cells) as ArrayRef));
        let batch = RecordBatch::try_from_iter(arrays).map_err(|_| Error::UnlikeColumns)?;
        Ok(Self { written_types, ..batch.into() })
    }

    /// Reads it from its first row.
    pub fn reader(&self) -> Reader {
        let batches = Arc::clone(&self.batches);
        let each = (0..batches.len()).map(move |number| Ok(batches[number].clone()));
        let mut reader = Reader::new(&self.schema, Box::new(each), 0);
        if !self.written_types.is_empty() {
            reader.types.clone_from(&self.written_types);
        }
        reader
    }
}

impl From<RecordBatch> for Frame {
    fn from(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), batches: [batch].into(), written_types: Vec::new() }
    }
}
