//! The elements of a `.mat` file. Each is a tag with its type and length, and then its bytes, which may be elements.

use std::io::{self, Read};

use halfstep_kernels::memory;

use crate::error::ReadErrorKind;
use crate::npy;

pub(super) const FORMAT: &str = "MATLAB file";
pub(super) const MATRIX: u32 = 14;
pub(super) const COMPRESSED: u32 = 15;
const BYTES: u32 = 2;
/// Numbers that are converted at a time.
const CHUNK: usize = 4096;

/// Elements that follow one another. What is left unread of one is skipped on the way to the next.
pub(super) struct Elements<'a> {
    bytes: io::Take<&'a mut dyn Read>,
    /// The bytes that pad the current element.
    padding: u64,
    is_big_endian: bool,
}

/// One element, whose bytes are still to be read.
pub(super) struct Element<'a> {
    pub kind: u32,
    pub bytes: &'a mut dyn Read,
    len: usize,
    is_big_endian: bool,
}

impl<'a> Elements<'a> {
    pub fn new(bytes: &'a mut dyn Read, is_big_endian: bool) -> Self {
        Self { bytes: bytes.take(0), padding: 0, is_big_endian }
    }

    pub fn next(&mut self) -> Result<Option<Element<'_>>, ReadErrorKind> {
        self.skip_rest()?;
        let Some(first) = self.word()? else { return Ok(None) };
        // An element of up to four bytes has its type and its length in one word.
        let (kind, len, alignment) = match first >> 16 {
            0 => (first, self.word()?.ok_or_else(cut_short)?, 8),
            len @ 1..=4 => (first & 0xffff, len, 4),
            _ => return Err(damaged("a tag is of no known form")),
        };
        let len = u64::from(len);
        self.padding = if kind == COMPRESSED { 0 } else { len.next_multiple_of(alignment) - len };
        self.bytes.set_limit(len);
        Ok(Some(Element {
            kind,
            bytes: &mut self.bytes,
            len: len as usize,
            is_big_endian: self.is_big_endian,
        }))
    }

    pub fn expect_any(&mut self) -> Result<Element<'_>, ReadErrorKind> {
        self.next()?.ok_or_else(cut_short)
    }

    pub fn expect(&mut self, kind: u32) -> Result<Element<'_>, ReadErrorKind> {
        let element = self.expect_any()?;
        if element.kind == kind { Ok(element) } else { Err(damaged("an element is of the wrong type")) }
    }

    /// Reads on to the end, which must follow the current element.
    pub fn finish(mut self) -> Result<(), ReadErrorKind> {
        self.skip_rest()?;
        if self.word()?.is_some() { Err(damaged("a variable is longer than it declares")) } else { Ok(()) }
    }

    fn skip_rest(&mut self) -> Result<(), ReadErrorKind> {
        io::copy(&mut self.bytes, &mut io::sink())?;
        if self.bytes.limit() > 0 {
            return Err(cut_short());
        }
        // Some writers leave out the padding of the last element.
        self.bytes.set_limit(std::mem::take(&mut self.padding));
        io::copy(&mut self.bytes, &mut io::sink())?;
        self.bytes.set_limit(0);
        Ok(())
    }

    /// `None` at the end.
    fn word(&mut self) -> Result<Option<u32>, ReadErrorKind> {
        let mut word = Vec::with_capacity(4);
        self.bytes.get_mut().take(4).read_to_end(&mut word)?;
        if word.is_empty() {
            return Ok(None);
        }
        let word = word.try_into().map_err(|_| cut_short())?;
        Ok(Some(if self.is_big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) }))
    }
}

impl<'a> Element<'a> {
    /// Its length in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The elements that it consists of.
    pub fn parts(self) -> Elements<'a> {
        Elements::new(self.bytes, self.is_big_endian)
    }

    pub fn take_as_bytes(&mut self) {
        self.kind = BYTES;
    }

    /// Its text, which may have so many bytes at `most`.
    pub fn text(self, most: usize) -> Result<String, ReadErrorKind> {
        ReadErrorKind::within(self.len, most, "bytes of names")?;
        let mut bytes = vec![0; self.len];
        self.bytes.read_exact(&mut bytes).map_err(explain)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Its numbers, which may be so many at `most`.
    pub fn numbers(self, most: usize) -> Result<Vec<f64>, ReadErrorKind> {
        let count = self.len / self.number_type()?.size;
        if count > most {
            return Err(damaged("an element is longer than its place allows"));
        }
        let mut values = memory::zeros(count, 1)?;
        self.read_into(&mut values, 1)?;
        Ok(values)
    }

    /// Sets every `step`-th of `values`, which must be as many as it has numbers.
    pub fn read_into(self, values: &mut [f64], step: usize) -> Result<(), ReadErrorKind> {
        let number_type = self.number_type()?;
        let count = values.len().div_ceil(step);
        if count * number_type.size != self.len {
            return Err(damaged("the values of an array do not fit its shape"));
        }
        let mut bytes = vec![0; count.min(CHUNK) * number_type.size];
        let mut converted = vec![0.0; count.min(CHUNK)];
        for chunk in values.chunks_mut(CHUNK * step) {
            let bytes = &mut bytes[..chunk.len().div_ceil(step) * number_type.size];
            self.bytes.read_exact(bytes).map_err(explain)?;
            number_type.convert(bytes, &mut converted);
            for (value, &number) in chunk.iter_mut().step_by(step).zip(&converted) {
                *value = number;
            }
        }
        Ok(())
    }

    fn number_type(&self) -> Result<npy::Element, ReadErrorKind> {
        let code = match self.kind {
            1 => "i1",
            2 => "u1",
            3 => "i2",
            4 => "u2",
            5 => "i4",
            6 => "u4",
            7 => "f4",
            9 => "f8",
            12 => "i8",
            13 => "u8",
            _ => return Err(damaged("an element holds no numbers")),
        };
        npy::Element::parse(&format!("{}{code}", if self.is_big_endian { '>' } else { '<' }))
    }
}

/// An early end is the file's fault, and not the system's.
pub(super) fn explain(error: io::Error) -> ReadErrorKind {
    if error.kind() == io::ErrorKind::UnexpectedEof { cut_short() } else { error.into() }
}

pub(super) fn damaged(reason: &str) -> ReadErrorKind {
    ReadErrorKind::damaged(FORMAT, reason)
}

fn cut_short() -> ReadErrorKind {
    damaged("it ends within a variable")
}
