//! A table in memory.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Fields, SchemaRef};
use halfstep_io::records::Rows;

use crate::{ColumnType, Error, Reader};

/// Rows that all have the same columns. A clone shares their memory.
#[derive(Clone, Debug)]
pub struct Frame(Arc<Content>);

#[derive(Debug)]
enum Content {
    Batches(SchemaRef, Vec<RecordBatch>),
    Written(Written),
}

/// Values that are written out already: floats by [`write_float`](crate::write_float), and lists with
/// [`SEPARATOR_IN_LISTS`](crate::SEPARATOR_IN_LISTS). For a few rows that is far quicker than going through Arrow.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Written {
    pub names: Vec<String>,
    /// Those that the values had.
    pub types: Vec<ColumnType>,
    /// Each has a cell for each name, in up to [`Reader::ROWS_AT_A_TIME`] rows.
    pub chunks: Vec<Rows>,
}

impl Frame {
    /// One of Arrow's record batches. It fails unless all `batches` have the columns of `schema`.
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
        Ok(Self(Arc::new(Content::Batches(schema, batches))))
    }

    /// Reads it from its first row.
    #[doc(hidden)]
    pub fn reader(&self) -> Reader {
        match &*self.0 {
            Content::Batches(schema, batches) => {
                Reader::new(schema, Box::new(batches.clone().into_iter().map(Ok)), 0)
            }
            Content::Written(Written { names, types, .. }) => {
                let frame = self.clone();
                let chunks = (0..).map_while(move |number| frame.chunk(number));
                Reader::of_chunks(names.clone(), types.clone(), Box::new(chunks))
            }
        }
    }

    fn chunk(&self, number: usize) -> Option<Rows> {
        if let Content::Written(written) = &*self.0 { written.chunks.get(number).cloned() } else { None }
    }
}

impl From<RecordBatch> for Frame {
    fn from(batch: RecordBatch) -> Self {
        Self(Arc::new(Content::Batches(batch.schema(), vec![batch])))
    }
}

impl From<Written> for Frame {
    fn from(written: Written) -> Self {
        Self(Arc::new(Content::Written(written)))
    }
}
