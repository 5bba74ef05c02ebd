//! One table's description and memory.

use bytemuck::cast_slice_mut;
use halfstep_kernels::embedding::{Format, Rows, RowsError, RowsMut, Rule, Trainable};
use halfstep_kernels::memory::{self, Buffer};
use serde::{Deserialize, Serialize};

use crate::Error;

/// The shape of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TableSpec {
    /// The number of rows.
    pub rows: usize,
    /// Values in a row.
    pub dim: usize,
    /// How the values are stored.
    pub format: Format,
    /// A row that is left out of every bag, and so is never read or trained.
    pub padding: Option<usize>,
}

impl TableSpec {
    /// A table without a padding row.
    pub fn new(rows: usize, dim: usize, format: Format) -> Self {
        Self { rows, dim, format, padding: None }
    }

    /// Sets the padding row.
    #[must_use]
    pub fn with_padding(self, row: impl Into<Option<usize>>) -> Self {
        Self { padding: row.into(), ..self }
    }

    #[doc(hidden)]
    pub fn check(&self, table: usize) -> Result<(), Error> {
        Rows::new::<f32>(&[], self.format, self.dim)?;
        u32::try_from(self.rows).map_err(|_| RowsError::TooMany(self.rows))?;
        match self.padding {
            Some(row) if row >= self.rows => Err(Error::Padding { table, row, rows: self.rows }),
            _ => Ok(()),
        }
    }

    /// Bytes in the weights, the rows' state and the values' state of a checked table.
    pub(crate) fn bytes(&self, rule: Rule) -> [usize; 3] {
        let (for_rows, for_values) = rule.state_lens(self.rows, self.dim);
        let weights = self.rows.saturating_mul(self.dim * self.format.bytes());
        [weights, for_rows.saturating_mul(size_of::<f32>()), for_values.saturating_mul(size_of::<f32>())]
    }
}

/// A table with its optimizer's state.
#[derive(Debug)]
pub struct Table<Bytes = Buffer<u8>> {
    /// Its shape.
    pub spec: TableSpec,
    /// The weights, the rows' state and the values' state. A state that the rule does not keep is empty.
    pub parts: [Bytes; 3],
}

impl Table {
    /// Tables of zeros on huge pages, if memory holds them all.
    pub fn zeros(specs: &[TableSpec], rule: Rule) -> Result<Vec<Self>, Error> {
        if specs.is_empty() {
            return Err(Error::Size { what: "the least number of tables", expected: 1, found: 0 });
        }
        specs.iter().enumerate().try_for_each(|(table, spec)| spec.check(table))?;
        memory::require(specs.iter().flat_map(|spec| spec.bytes(rule)).map(|bytes| bytes as u128).sum())?;
        let table = |&spec: &TableSpec| {
            let [weights, row_state, value_state] = spec.bytes(rule).map(|bytes| Buffer::zeros(bytes, 1));
            Ok(Self { spec, parts: [weights?, row_state?, value_state?] })
        };
        specs.iter().map(table).collect()
    }

    pub(crate) fn borrowed(&self) -> Table<&[u8]> {
        Table { spec: self.spec, parts: self.parts.each_ref().map(|part| &part[..]) }
    }

    pub(crate) fn rows(&self) -> Result<Rows<'_>, Error> {
        Ok(Rows::new(&self.parts[0], self.spec.format, self.spec.dim)?)
    }

    pub(crate) fn trainable(&mut self) -> Result<Trainable<'_>, Error> {
        let [weights, row_state, value_state] = &mut self.parts;
        let rows = RowsMut::new(weights, self.spec.format, self.spec.dim)?;
        Ok(Trainable { rows, row_state: cast_slice_mut(row_state), value_state: cast_slice_mut(value_state) })
    }
}
