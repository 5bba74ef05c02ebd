//! The header of a `.npy` file: a Python dictionary of three keys.
//!
//! It is parsed here because npyz allocates whatever length a header claims, and multiplies the shape
//! unchecked.

use super::element::Element;
use crate::Order;
use crate::error::ReadErrorKind::{self, DamagedHeader, UnsupportedType};
use crate::source::Source;

/// The first bytes of every `.npy` file.
pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// The header of a plain array takes about a hundred bytes.
const LONGEST: usize = 1 << 20;
const MALFORMED: ReadErrorKind = DamagedHeader("is not a dictionary of descr, fortran_order and shape");

pub(crate) struct Header {
    pub element: Element,
    pub order: Order,
    pub shape: Vec<u128>,
    /// Where the values start in the file.
    pub end: u64,
}

impl Header {
    pub fn read(source: &mut Source<'_>) -> Result<Self, ReadErrorKind> {
        let mut fill = |buffer: &mut [u8]| {
            if source.fill(buffer)? < buffer.len() { Err(DamagedHeader("is cut short")) } else { Ok(()) }
        };
        let mut opening = [0; MAGIC.len() + 2];
        fill(&mut opening)?;
        let length_bytes = match opening {
            [.., 1, 0] => 2,
            [.., 2 | 3, 0] => 4,
            _ => return Err(DamagedHeader("has a version other than 1.0, 2.0 or 3.0")),
        };
        let mut length = [0; 4];
        fill(&mut length[..length_bytes])?;
        let length = u32::from_le_bytes(length) as usize;
        if length > LONGEST {
            return Err(DamagedHeader("claims to be longer than the limit of 1 MiB"));
        }
        let mut text = vec![0; length];
        fill(&mut text)?;
        Self::parse(&String::from_utf8_lossy(&text), (opening.len() + length_bytes + length) as u64)
    }

    fn parse(text: &str, end: u64) -> Result<Self, ReadErrorKind> {
        let mut text = Literal(text);
        let (mut element, mut order, mut shape) = (None, None, None);
        text.expect("{")?;
        while !text.eat("}") {
            let key = text.string()?;
            text.expect(":")?;
            match key {
                "descr" if text.eat("[") => return Err(UnsupportedType("structured records".to_owned())),
                "descr" if element.is_none() => element = Some(Element::parse(text.string()?)?),
                "fortran_order" if order.is_none() && text.eat("True") => order = Some(Order::ColumnMajor),
                "fortran_order" if order.is_none() && text.eat("False") => order = Some(Order::RowMajor),
                "shape" if shape.is_none() => shape = Some(text.tuple()?),
                _ => return Err(MALFORMED),
            }
            text.eat(",");
        }
        match (element, order, shape, text.0.trim()) {
            (Some(element), Some(order), Some(shape), "") => Ok(Self { element, order, shape, end }),
            _ => Err(MALFORMED),
        }
    }
}

/// The part of a Python literal that is still to be parsed.
struct Literal<'a>(&'a str);

impl<'a> Literal<'a> {
    fn eat(&mut self, word: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(word).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, word: &str) -> Result<(), ReadErrorKind> {
        self.eat(word).then_some(()).ok_or(MALFORMED)
    }

    fn string(&mut self) -> Result<&'a str, ReadErrorKind> {
        let quote = ["'", "\""].into_iter().find(|quote| self.eat(quote)).ok_or(MALFORMED)?;
        self.until(quote)
    }

    fn tuple(&mut self) -> Result<Vec<u128>, ReadErrorKind> {
        self.expect("(")?;
        // Python 2 wrote long integers as 3L.
        let size = |text: &str| text.trim().trim_end_matches('L').parse().map_err(|_| MALFORMED);
        self.until(")")?.trim().split_terminator(',').map(size).collect()
    }

    fn until(&mut self, end: &str) -> Result<&'a str, ReadErrorKind> {
        let (before, after) = self.0.split_once(end).ok_or(MALFORMED)?;
        self.0 = after;
        Ok(before)
    }
}
