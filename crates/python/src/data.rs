//! The rows that click models take: files, a stream of Arrow, or columns of Python's own values.

use std::path::PathBuf;

use arrow_array::RecordBatchReader;
use arrow_array::builder::LargeStringBuilder;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use halfstep::clicks;
use halfstep_frames::{ColumnType, Frame, SEPARATOR_IN_LISTS, TextColumn, write_float};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyCapsule, PyFloat, PyInt, PyList, PyString};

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
    fn of_columns(columns: Vec<(String, Bound<'_, PyList>)>, plain: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut all = Vec::new();
        let mut writer = Writer { plain, text: String::new(), written_type: ColumnType::Text };
        for (name, values) in columns {
            let mut cells = LargeStringBuilder::with_capacity(values.len(), 0);
            writer.written_type = ColumnType::Text;
            for value in &values {
                writer.text.clear();
                writer.write(&value, false)?;
                cells.append_value(&writer.text);
            }
            all.push(TextColumn { name, cells: cells.finish(), written_type: writer.written_type.clone() });
        }
        Ok(Self(Frame::of_texts(all).map_err(bad_input)?.into()))
    }
}

/// Gives a value the text that it has in a frame of Arrow.
struct Writer<'a, 'py> {
    plain: &'a Bound<'py, PyAny>,
    text: String,
    /// That of the column so far.
    written_type: ColumnType,
}

impl<'py> Writer<'_, 'py> {
    fn write(&mut self, value: &Bound<'py, PyAny>, is_in_list: bool) -> PyResult<()> {
        if let Ok(text) = value.cast::<PyString>() {
            self.text.push_str(text.to_str()?);
        } else if let Ok(number) = value.cast::<PyFloat>() {
            write_float(number.value(), &mut self.text);
            if self.written_type == ColumnType::Text && !number.value().is_nan() {
                self.written_type = ColumnType::Number;
            }
        } else if let Ok(truth) = value.cast::<PyBool>() {
            self.text.push_str(if truth.is_true() { "true" } else { "false" });
        } else if value.is_exact_instance_of::<PyInt>() {
            self.text.push_str(value.str()?.to_str()?);
        } else if let Ok(list) = value.cast::<PyList>() {
            if is_in_list {
                return Err(bad_input("a cell may hold a list, but no list of lists"));
            }
            self.write_list(list)?;
        } else if !value.is_none() {
            self.write(&self.plain.call1((value,))?, is_in_list)?;
        }
        Ok(())
    }

    fn write_list(&mut self, list: &Bound<'py, PyList>) -> PyResult<()> {
        self.written_type = ColumnType::List;
        for (place, value) in list.iter().enumerate() {
            if place > 0 {
                self.text.push(SEPARATOR_IN_LISTS);
            }
            self.write(&value, true)?;
        }
        Ok(())
    }
}
