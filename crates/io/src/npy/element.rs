//! The types of NumPy's elements, and their conversion to `f64`.

use half::f16;

use crate::error::{ReadErrorKind, Token};

#[derive(Clone, Copy)]
pub(crate) struct Element {
    kind: Kind,
    /// The bytes of one part.
    pub size: usize,
    /// 2 for a complex number.
    pub parts: usize,
    /// Whether the byte order is the reverse of the processor's.
    swapped: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Float,
    Signed,
    Unsigned,
    Boolean,
}

impl Element {
    /// From NumPy's description of a type, such as `<f8`.
    pub fn parse(description: &str) -> Result<Self, ReadErrorKind> {
        let swapped = description.starts_with(if cfg!(target_endian = "little") { '>' } else { '<' });
        let code = description.strip_prefix(['<', '>', '|', '=']).unwrap_or(description);
        let refuse =
            |what| Err(ReadErrorKind::UnsupportedType(format!("{what} ({})", Token::new(description))));
        let (kind, size) = match code.as_bytes() {
            [b'f', size @ (b'2' | b'4' | b'8')] => (Kind::Float, size),
            [b'i', size @ (b'1' | b'2' | b'4' | b'8')] => (Kind::Signed, size),
            [b'u', size @ (b'1' | b'2' | b'4' | b'8')] => (Kind::Unsigned, size),
            [b'b', size @ b'1'] => (Kind::Boolean, size),
            b"c8" => (Kind::Float, &b'4'),
            b"c16" => (Kind::Float, &b'8'),
            b"f12" | b"f16" | b"c24" | b"c32" => return refuse("long doubles"),
            [b'O', ..] => return refuse("Python objects"),
            [b'S' | b'U', ..] => return refuse("strings"),
            [b'M' | b'm', ..] => return refuse("dates or durations"),
            _ => return refuse("an unknown type"),
        };
        Ok(Self {
            kind,
            size: usize::from(size - b'0'),
            parts: 1 + usize::from(code.starts_with('c')),
            swapped,
        })
    }

    pub fn bytes(self) -> usize {
        self.size * self.parts
    }

    pub fn is_native_f64(self) -> bool {
        self.kind == Kind::Float && self.size == 8 && !self.swapped
    }

    /// Converts as many parts of `bytes` as `values` holds.
    pub fn convert(self, bytes: &[u8], values: &mut [f64]) {
        match (self.kind, self.size) {
            (Kind::Float, 2) => self.map(bytes, values, |bytes| f16::from_ne_bytes(bytes).into()),
            (Kind::Float, 4) => self.map(bytes, values, |bytes| f32::from_ne_bytes(bytes).into()),
            (Kind::Float, _) => self.map(bytes, values, f64::from_ne_bytes),
            (Kind::Signed, 1) => self.map(bytes, values, |bytes| i8::from_ne_bytes(bytes).into()),
            (Kind::Signed, 2) => self.map(bytes, values, |bytes| i16::from_ne_bytes(bytes).into()),
            (Kind::Signed, 4) => self.map(bytes, values, |bytes| i32::from_ne_bytes(bytes).into()),
            (Kind::Signed, _) => self.map(bytes, values, |bytes| i64::from_ne_bytes(bytes) as f64),
            (Kind::Unsigned, 1) => self.map(bytes, values, |[byte]| byte.into()),
            (Kind::Unsigned, 2) => self.map(bytes, values, |bytes| u16::from_ne_bytes(bytes).into()),
            (Kind::Unsigned, 4) => self.map(bytes, values, |bytes| u32::from_ne_bytes(bytes).into()),
            (Kind::Unsigned, _) => self.map(bytes, values, |bytes| u64::from_ne_bytes(bytes) as f64),
            (Kind::Boolean, _) => self.map(bytes, values, |[byte]| (byte != 0).into()),
        }
    }

    fn map<const SIZE: usize>(self, bytes: &[u8], values: &mut [f64], to_f64: impl Fn([u8; SIZE]) -> f64) {
        for (value, mut element) in values.iter_mut().zip(bytes.as_chunks::<SIZE>().0.iter().copied()) {
            if self.swapped {
                element.reverse();
            }
            *value = to_f64(element);
        }
    }
}
