//! NumPy's `.npy` files.

mod element;
mod header;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use halfstep_kernels::{Part, memory};

pub(crate) use self::element::Element;
pub(crate) use self::header::{Header, MAGIC};
use crate::draft::{Draft, Wanted, check_finite};
use crate::error::{Fault, ReadErrorKind};
use crate::source::Source;
use crate::{Matrix, Order};

/// Values read at a time: few enough to be still in the cache when they are checked.
const CHUNK: usize = 32 << 10;
/// NumPy starts the values at a multiple of this many bytes.
const ALIGNMENT: usize = 64;

pub(crate) fn read(mut source: Source<'_>, wanted: Wanted) -> Result<Draft, Fault> {
    let Header { element, order, shape, end } = Header::read(&mut source)?;
    let (rows, columns) = match shape[..] {
        [] => (1, 1),
        [rows] => (rows, 1),
        [rows, columns] => (rows, columns),
        [ref outer @ .., columns] if wanted == Wanted::Tensor && order == Order::RowMajor => {
            (outer.iter().fold(1, |rows: u128, &len| rows.saturating_mul(len)), columns)
        }
        _ => return Err(ReadErrorKind::TooManyDimensions(shape.len()).into()),
    };
    let declared = rows.saturating_mul(columns).saturating_mul(element.bytes() as u128);
    if let Some(size) = source.size() {
        check_length(declared, size.saturating_sub(end).into())?;
    }
    let mut matrix = Draft::zeros(rows, columns, element.parts, order, wanted)?;
    matrix.axes = Some(shape.iter().map(|&len| len as usize).collect());
    if wanted == Wanted::Shape {
        return Ok(matrix);
    }
    read_values(&mut source, element, &mut matrix, declared)?;
    check_length(declared, declared + source.fill(&mut [0])? as u128)?;
    Ok(matrix)
}

/// `None` unless the file is an uncompressed array of this `shape`. The whole reader then says what it is.
pub(crate) fn read_part(
    path: &Path,
    shape: (usize, usize),
    part: &Part,
) -> Result<Option<Matrix<'static>>, Fault> {
    let mut file = File::open(path)?;
    let (size, mut source) = (file.metadata()?.len(), Source::new(&file, None)?);
    let header = source.head().starts_with(MAGIC).then(|| Header::read(&mut source)).transpose()?;
    let Some(Header { element, order, end, .. }) =
        header.filter(|own| own.shape == [shape.0 as u128, shape.1 as u128])
    else {
        return Ok(None);
    };
    drop(source);
    check_length(
        shape.0 as u128 * shape.1 as u128 * element.bytes() as u128,
        size.saturating_sub(end).into(),
    )?;
    let (lines, runs, len) = match order {
        Order::RowMajor => (&part.rows, &part.columns, shape.1),
        Order::ColumnMajor => (&part.columns, &part.rows, shape.0),
    };
    let (rows, columns) = part.shape();
    let (mut values, mut bytes) = (memory::zeros(rows * element.parts, columns)?, Vec::new());
    let mut rest = &mut values[..];
    for (line, run) in
        lines.iter().cloned().flatten().flat_map(|line| runs.iter().map(move |run| (line, run)))
    {
        let (start, own) = (
            line * len + run.start,
            rest.split_off_mut(..run.len() * element.parts).expect("it has the part's shape"),
        );
        bytes.resize(run.len() * element.bytes(), 0);
        file.seek(SeekFrom::Start(end + (start * element.bytes()) as u64))?;
        file.read_exact(&mut bytes)?;
        element.convert(&bytes, own);
        check_finite(own, |offset| order.entry(start + offset / element.parts, shape.0, shape.1))?;
    }
    Ok(Some(
        Matrix::from_parts(values, element.parts == 2, (rows, columns), order)
            .expect("allocated in this shape"),
    ))
}

fn read_values(
    source: &mut Source<'_>,
    element: Element,
    matrix: &mut Draft,
    declared: u128,
) -> Result<(), Fault> {
    let mut buffer = vec![0; CHUNK.min(matrix.values.len()) * element.size];
    for (start, values) in (0..).step_by(CHUNK).zip(matrix.values.chunks_mut(CHUNK)) {
        let bytes = values.len() * element.size;
        let found = if element.is_native_f64() {
            source.fill(bytemuck::cast_slice_mut(values))?
        } else {
            let found = source.fill(&mut buffer[..bytes])?;
            element.convert(&buffer, values);
            found
        };
        if found < bytes {
            check_length(declared, (start * element.size + found) as u128)?;
        }
        check_finite(values, |offset| {
            matrix.order.entry((start + offset) / element.parts, matrix.rows, matrix.columns)
        })?;
    }
    Ok(())
}

fn check_length(declared: u128, found: u128) -> Result<(), ReadErrorKind> {
    let unit = "bytes of values";
    match found.cmp(&declared) {
        std::cmp::Ordering::Less => Err(ReadErrorKind::TooShort { declared, found, unit }),
        std::cmp::Ordering::Equal => Ok(()),
        std::cmp::Ordering::Greater => Err(ReadErrorKind::TooLong { declared, unit }),
    }
}

pub(crate) fn write(out: &mut impl Write, matrix: &Matrix<'_>, shape: &[usize]) -> io::Result<()> {
    let fortran = if matrix.order() == Order::ColumnMajor && matrix.columns() > 1 { "True" } else { "False" };
    let lens: Vec<_> = shape.iter().map(usize::to_string).collect();
    let shape = format!("({}{})", lens.join(", "), if lens.len() == 1 { "," } else { "" });
    let element = if matrix.is_complex() { "<c16" } else { "<f8" };
    let header = format!("{{'descr': '{element}', 'fortran_order': {fortran}, 'shape': {shape}, }}");
    let opening = MAGIC.len() + 4;
    let length = (opening + header.len() + 1).next_multiple_of(ALIGNMENT) - opening;

    out.write_all(MAGIC)?;
    out.write_all(&[1, 0])?;
    out.write_all(&(length as u16).to_le_bytes())?;
    writeln!(out, "{header:width$}", width = length - 1)?;
    matrix.values().iter().try_for_each(|value| out.write_all(&value.to_le_bytes()))
}
