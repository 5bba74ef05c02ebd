//! Many short texts in one allocation.

use halfstep_io::MemoryError;
use halfstep_io::records::room;

/// No text holds this byte, since it is no part of UTF-8.
const END: u8 = 0xff;

/// A list of texts, which is stored and sent as its bytes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Texts(pub(crate) Vec<u8>);

impl Texts {
    pub(crate) fn push(&mut self, text: &str) -> Result<(), MemoryError> {
        room::reserve(&mut self.0, text.len() + 1)?;
        self.0.extend(text.as_bytes());
        self.0.push(END);
        Ok(())
    }

    /// Bytes that are no text give an empty one.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0
            .split_inclusive(|&byte| byte == END)
            .map(|own| str::from_utf8(&own[..own.len() - 1]).unwrap_or_default())
    }
}
