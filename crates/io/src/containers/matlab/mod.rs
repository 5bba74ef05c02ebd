//! MATLAB's `.mat` files of level 5, which `save -v6` and `save -v7` write.
//!
//! They are parsed here, as a stream, because no crate can be held to a bound. `matfile` and `matrw` both unpack every
//! variable whole, and `matfile` returns no sparse matrix.

mod elements;

use std::io::{BufReader, Read};

use flate2::read::ZlibDecoder;

use self::elements::{COMPRESSED, Elements, FORMAT, MATRIX, damaged};
use super::Choice;
use crate::Complex64;
use crate::Order;
use crate::draft::{Draft, Wanted};
use crate::error::{Fault, ReadErrorKind};
use crate::limits::{ARRAY_NAME, ARRAYS, NESTING};
use crate::source::{Decoded, Source};
use crate::sparse::{Compressed, index};

/// How the text at the start of a file begins.
pub(crate) const MAGIC: &[u8] = b"MATLAB 5.0 MAT-file";
const HEADER: usize = 128;
const MOST_DIMENSIONS: usize = 64;

// The classes of arrays, and their flags.
const CELL: usize = 1;
const STRUCT: usize = 2;
const TEXT: usize = 4;
const SPARSE: usize = 5;
const NUMBERS: std::ops::RangeInclusive<usize> = 6..=15;
const OPAQUE: usize = 17;
const IS_COMPLEX: usize = 0x800;
const IS_LOGICAL: usize = 0x200;

pub(crate) fn read(source: Source<'_>, name: Option<&str>, wanted: Wanted) -> Result<Draft, Fault> {
    let mut bytes = BufReader::new(source);
    let mut header = [0; HEADER];
    bytes.read_exact(&mut header).map_err(elements::explain)?;
    let is_big_endian = match header {
        [.., b'I', b'M'] => false,
        [.., b'M', b'I'] => true,
        _ => return Err(damaged("its header has no byte order").into()),
    };
    let mut reader = Reader { choice: Choice::new(name), wanted };
    let mut file = Elements::new(&mut bytes, is_big_endian);
    while let Some(variable) = file.next()? {
        if variable.kind == COMPRESSED {
            let mut unpacked = BufReader::new(Decoded::new(ZlibDecoder::new(variable.bytes), FORMAT));
            let mut inner = Elements::new(&mut unpacked, is_big_endian);
            let was_read = reader.variable(&mut inner.expect(MATRIX)?.parts(), None, 0)?;
            if was_read {
                // The checksum comes last.
                inner.finish()?;
            }
        } else if variable.kind == MATRIX {
            reader.variable(&mut variable.parts(), None, 0)?;
        } else {
            return Err(damaged("a variable is of no known type").into());
        }
    }
    reader.choice.finish()
}

struct Reader<'a> {
    choice: Choice<'a>,
    wanted: Wanted,
}

/// What the start of a variable says of it.
struct Array {
    flags: usize,
    shape: Vec<u128>,
}

impl Reader<'_> {
    /// Offers a variable, or the fields of a struct, and returns whether any values were read. A field has no name
    /// of its own, and comes with its `path`.
    fn variable(
        &mut self,
        parts: &mut Elements<'_>,
        path: Option<&str>,
        depth: usize,
    ) -> Result<bool, Fault> {
        // An empty field has no parts at all.
        let Some(flags) = parts.next()? else { return Ok(false) };
        let flags = index(flags.numbers(2)?.first().copied().unwrap_or_default())?;
        let class = flags & 0xff;
        let mut shape = Vec::new();
        if class != OPAQUE {
            for len in parts.expect_any()?.numbers(MOST_DIMENSIONS)? {
                shape.push(index(len)? as u128);
            }
        }
        let own_name = parts.expect_any()?.text(ARRAY_NAME)?;
        let name = path.unwrap_or(&own_name);
        let array = Array { flags, shape };

        let what = match class {
            // MATLAB keeps the state of its objects in an array without a name.
            _ if name.is_empty() => return Ok(false),
            STRUCT if array.shape == [1, 1] && depth < NESTING => return self.fields(parts, name, depth),
            _ if class == SPARSE || NUMBERS.contains(&class) => {
                let mut was_read = false;
                let wanted = self.wanted;
                self.choice.offer(name, &array.shape, || {
                    was_read = wanted != Wanted::Shape;
                    array.read(parts, wanted)
                })?;
                return Ok(was_read);
            }
            STRUCT => "an array of structs",
            CELL => "a cell array",
            TEXT => "text",
            _ => "an object",
        };
        self.choice.pass_over(name, what)?;
        Ok(false)
    }

    fn fields(&mut self, parts: &mut Elements<'_>, name: &str, depth: usize) -> Result<bool, Fault> {
        self.choice.pass_over(name, &format!("a struct, whose fields are named {name}.FIELD"))?;
        let room_for_a_name = index(parts.expect_any()?.numbers(1)?.first().copied().unwrap_or_default())?;
        ReadErrorKind::within(room_for_a_name, ARRAY_NAME, "bytes in the name of an array")?;
        let names = parts.expect_any()?.text(ARRAYS * room_for_a_name.min(64))?;
        let mut was_read = false;
        for padded in names.as_bytes().chunks(room_for_a_name.max(1)) {
            let field = padded.split(|&byte| byte == 0).next().unwrap_or_default();
            let path = format!("{name}.{}", String::from_utf8_lossy(field));
            was_read |= self.variable(&mut parts.expect(MATRIX)?.parts(), Some(&path), depth + 1)?;
        }
        Ok(was_read)
    }
}

impl Array {
    fn read(&self, parts: &mut Elements<'_>, wanted: Wanted) -> Result<Draft, Fault> {
        let [rows, columns] = self.shape[..] else {
            return Err(ReadErrorKind::TooManyDimensions(self.shape.len()).into());
        };
        let parts_of_entry = 1 + usize::from(self.flags & IS_COMPLEX != 0);
        let mut matrix = Draft::zeros(rows, columns, parts_of_entry, Order::ColumnMajor, wanted)?;
        if wanted == Wanted::Shape {
            return Ok(matrix);
        }
        if self.flags & 0xff == SPARSE {
            self.read_sparse(parts, &mut matrix)?;
            return Ok(matrix);
        }
        // All real parts come before the imaginary ones.
        for part in 0..parts_of_entry {
            parts.expect_any()?.read_into(&mut matrix.values[part..], parts_of_entry)?;
        }
        matrix.check_finite()?;
        Ok(matrix)
    }

    fn read_sparse(&self, parts: &mut Elements<'_>, matrix: &mut Draft) -> Result<(), Fault> {
        let indices = parts.expect_any()?.numbers(usize::MAX)?;
        let starts = parts.expect_any()?.numbers(matrix.columns + 1)?;
        let mut real = parts.expect_any()?;
        // MATLAB calls the bytes of a logical matrix doubles.
        if self.flags & IS_LOGICAL != 0 && real.len() <= indices.len() {
            real.take_as_bytes();
        }
        let real = real.numbers(usize::MAX)?;
        let mut imaginary = Vec::new();
        let mut values = real.len();
        if matrix.parts == 2 {
            imaginary = parts.expect_any()?.numbers(usize::MAX)?;
            values = values.min(imaginary.len());
        }
        let compressed = Compressed { starts: &starts, indices: &indices, first_index: 0 };
        compressed.visit(matrix.columns, values, |column, row, place| {
            matrix.add(row, column, Complex64::new(real[place], imaginary.get(place).copied().unwrap_or(0.0)))
        })?;
        Ok(())
    }
}
