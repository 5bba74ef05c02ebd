//! The rows that click models take: files, a stream of Arrow, or Python's own values.

use std::path::PathBuf;

use arrow_array::RecordBatchReader;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use halfstep::clicks;
use halfstep_frames::{ColumnType, Frame, Reader, SEPARATOR_IN_LISTS, Written, write_float};
use halfstep_io::records::Columns;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyCapsule, PyDict, PyFloat, PyInt, PyList, PyString};

use crate::errors::bad_input;

#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Data(pub(crate) clicks::Data);

#[pymethods]
impl Data {
    #[staticmethod]
    fn of_files(paths: Vec<PathBuf>) -> Self {
        Self(clicks::Data::files(paths))
    }

    /// Takes what `__arrow_c_stream__` returns. The batches are not copied.
    #[staticmethod]
    fn of_stream(capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: by Arrow's PyCapsule interface, a capsule of this name holds a valid stream. This moves the stream
        // out and leaves a released one, which the capsule's destructor skips.
        let reader =
            unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr().cast()) }.map_err(bad_input)?;
        let schema = reader.schema();
        let batches = reader.collect::<Result<_, _>>().map_err(bad_input)?;
        Ok(Self(Frame::new(schema, batches).map_err(bad_input)?.into()))
    }

    /// `plain` turns a value of any other type into `None`, a bool, an int, a float, a string or a list.
    #[staticmethod]
    fn of_columns(
        columns: Vec<(Bound<'_, PyAny>, Bound<'_, PyList>)>,
        plain: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let rows = columns.first().map_or(0, |(_, values)| values.len());
        if columns.iter().any(|(_, values)| values.len() != rows) {
            return Err(bad_input("all columns must have the same length"));
        }
        written(
            columns.iter().map(|(name, _)| name),
            rows,
            |column, row| columns[column].1.get_item(row),
            plain,
        )
    }

    /// One row.
    #[staticmethod]
    fn of_row(row: &Bound<'_, PyDict>, plain: &Bound<'_, PyAny>) -> PyResult<Self> {
        let cells: Vec<_> = row.iter().collect();
        written(cells.iter().map(|(name, _)| name), 1, |column, _| Ok(cells[column].1.clone()), plain)
    }
}

/// So many `rows`, whose values `cell` gives by their column and row.
fn written<'a, 'py: 'a>(
    given_names: impl ExactSizeIterator<Item = &'a Bound<'py, PyAny>>,
    rows: usize,
    cell: impl Fn(usize, usize) -> PyResult<Bound<'py, PyAny>>,
    plain: &Bound<'py, PyAny>,
) -> PyResult<Data> {
    let mut names = Vec::with_capacity(given_names.len());
    for name in given_names {
        names.push(name.str()?.to_str()?.trim().to_owned());
    }
    let mut types = vec![ColumnType::Text; names.len()];
    let mut chunks = Vec::new();
    for first in (0..rows).step_by(Reader::ROWS_AT_A_TIME) {
        let count = Reader::ROWS_AT_A_TIME.min(rows - first);
        let mut chunk = Columns::new(first as u64 + 1, count, names.len()).map_err(bad_input)?;
        for (column, column_type) in types.iter_mut().enumerate() {
            let mut writer = Writer { plain, column_type };
            let mut result = Ok(());
            let pushed = chunk.push(|row, out| {
                if result.is_ok() {
                    result = cell(column, first + row).and_then(|value| writer.write(&value, false, out));
                }
            });
            result.and(pushed.map_err(bad_input))?;
        }
        chunks.push(chunk.finish());
    }
    Ok(Data(Frame::from(Written { names, types, chunks }).into()))
}

/// Gives the values of a column the texts that they have in a frame of Arrow.
struct Writer<'a, 'py> {
    plain: &'a Bound<'py, PyAny>,
    column_type: &'a mut ColumnType,
}

impl<'py> Writer<'_, 'py> {
    fn write(&mut self, value: &Bound<'py, PyAny>, is_in_list: bool, out: &mut String) -> PyResult<()> {
        if let Ok(text) = value.cast::<PyString>() {
            out.push_str(text.to_str()?.trim());
        } else if value.is_exact_instance_of::<PyInt>() {
            match value.extract::<i64>() {
                Ok(integer) => out.push_str(itoa::Buffer::new().format(integer)),
                Err(_) => out.push_str(value.str()?.to_str()?),
            }
        } else if let Ok(number) = value.cast::<PyFloat>() {
            write_float(number.value(), out);
            if *self.column_type == ColumnType::Text && !number.value().is_nan() {
                *self.column_type = ColumnType::Number;
            }
        } else if let Ok(truth) = value.cast::<PyBool>() {
            out.push_str(if truth.is_true() { "true" } else { "false" });
        } else if let Ok(list) = value.cast::<PyList>() {
            if is_in_list {
                return Err(bad_input("a cell may hold a list, but no list of lists"));
            }
            self.write_list(list, out)?;
        } else if !value.is_none() {
            self.write(&self.plain.call1((value,))?, is_in_list, out)?;
        }
        Ok(())
    }

    fn write_list(&mut self, list: &Bound<'py, PyList>, out: &mut String) -> PyResult<()> {
        *self.column_type = ColumnType::List;
        for (place, value) in list.iter().enumerate() {
            if place > 0 {
                out.push(SEPARATOR_IN_LISTS);
            }
            self.write(&value, true, out)?;
        }
        Ok(())
    }
}
