//! Turns bytes into numbered lines. Every text format is decoded here and nowhere else.

use std::io::{BufRead, BufReader, Read};
use std::mem;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Fault, ReadErrorKind};
use crate::limits::FILLER;
use crate::source::Source;

const BUFFER: usize = 64 << 10;
const BYTE_ORDER_MARK: char = '\u{feff}';
const DOS_END_OF_FILE: char = '\u{1a}';

/// A cursor over the lines of a text, which end in LF, CRLF or CR.
pub(crate) struct Lines<'a> {
    bytes: BufReader<Box<dyn Read + 'a>>,
    text: String,
    number: u64,
    /// The bytes before the current line, and those that have been read.
    offset: u64,
    consumed: u64,
    after_carriage_return: bool,
    held: bool,
    /// The most bytes in a line.
    longest: usize,
    /// The bytes of blank lines and comments that may still come.
    filler_left: u64,
}

impl<'a> Lines<'a> {
    pub fn new(source: Source<'a>, longest: usize) -> Result<Self, Fault> {
        let bytes: Box<dyn Read> = match utf16(source.head()) {
            None if source.head().contains(&0) => {
                return Err(ReadErrorKind::OtherFormat("a binary file of unknown format").into());
            }
            None => Box::new(source),
            encoding => Box::new(DecodeReaderBytesBuilder::new().encoding(encoding).build(source)),
        };
        let bytes = BufReader::with_capacity(BUFFER, bytes);
        Ok(Self {
            bytes,
            text: String::new(),
            number: 0,
            offset: 0,
            consumed: 0,
            after_carriage_return: false,
            held: false,
            longest,
            filler_left: FILLER,
        })
    }

    /// Moves to the next line, and returns whether there is one.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        if mem::take(&mut self.held) {
            return Ok(true);
        }
        let mut line = mem::take(&mut self.text).into_bytes();
        line.clear();
        if !self.read_line(&mut line)? {
            return Ok(false);
        }
        self.number += 1;
        self.text = String::from_utf8(line).unwrap_or_else(|error| {
            WINDOWS_1252.decode_without_bom_handling(error.as_bytes()).0.into_owned()
        });
        let bytes = self.text.len() as u64 + 1;
        let has_content = self.text.contains(char::is_alphanumeric) && !is_comment(self.text());
        let left =
            if has_content { Some(self.filler_left + bytes) } else { self.filler_left.checked_sub(bytes) };
        let unit = "bytes of blank lines and comments";
        self.filler_left =
            left.ok_or_else(|| ReadErrorKind::OverLimit { limit: FILLER.into(), unit }.at(self.number))?;
        Ok(true)
    }

    /// Makes the next `advance` stay on this line.
    pub fn hold(&mut self) {
        self.held = true;
    }

    /// The current line without its end. Files joined by `cat` have marks in the middle, so any line may.
    pub fn text(&self) -> &str {
        self.text.trim_start_matches(BYTE_ORDER_MARK).trim_end_matches(DOS_END_OF_FILE)
    }

    /// The number of the current line, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The bytes before the current line, if the text is not UTF-16.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    fn consume(&mut self, bytes: usize) {
        self.bytes.consume(bytes);
        self.consumed += bytes as u64;
    }

    fn read_line(&mut self, line: &mut Vec<u8>) -> Result<bool, Fault> {
        if mem::take(&mut self.after_carriage_return) && self.bytes.fill_buf()?.first() == Some(&b'\n') {
            self.consume(1);
        }
        self.offset = self.consumed;
        loop {
            let buffered = self.bytes.fill_buf()?;
            if buffered.is_empty() {
                return Ok(!line.is_empty());
            }
            let end = memchr::memchr2(b'\n', b'\r', buffered);
            let taken = end.unwrap_or(buffered.len());
            ReadErrorKind::within(line.len() + taken, self.longest, "bytes in a line")
                .map_err(|kind| kind.at(self.number + 1))?;
            line.extend_from_slice(&buffered[..taken]);
            if let Some(end) = end {
                self.after_carriage_return = buffered[end] == b'\r';
                self.consume(end + 1);
                return Ok(true);
            }
            self.consume(taken);
        }
    }
}

/// Without a byte-order mark, UTF-16 shows in the zero byte that goes with each ASCII character.
pub(crate) fn utf16(head: &[u8]) -> Option<&'static Encoding> {
    let pairs = head.as_chunks::<2>().0;
    let mostly_ascii = |low: usize| {
        let ascii = |pair: &&[u8; 2]| pair[1 - low] == 0 && matches!(pair[low], b'\t'..=b'\r' | b' '..=b'~');
        2 * pairs.iter().filter(ascii).count() > pairs.len()
    };
    match head {
        [0xff, 0xfe, ..] => Some(UTF_16LE),
        [0xfe, 0xff, ..] => Some(UTF_16BE),
        _ if mostly_ascii(0) => Some(UTF_16LE),
        _ if mostly_ascii(1) => Some(UTF_16BE),
        _ => None,
    }
}

/// Whether `text` starts with `#` or `%`, other than as a spreadsheet's mark of a failed cell.
pub(crate) fn is_comment(text: &str) -> bool {
    let text = text.trim_start();
    text.starts_with(['#', '%']) && !starts_with_failed_cell(text)
}

/// `#DIV/0!`, `#NAME?`, `#N/A` and their translations, and the `###` of a column that was too narrow.
fn starts_with_failed_cell(text: &str) -> bool {
    let Some(text) = text.strip_prefix('#') else { return false };
    let (name, rest) = text.split_at(text.find([',', ';', '\t', ' ']).unwrap_or(text.len()));
    let shouted = name.len() > 2 && name.ends_with(['!', '?']) && !name.contains(char::is_lowercase);
    let too_narrow = name.len() > 1 && name.bytes().all(|byte| byte == b'#') && rest.starts_with([',', ';']);
    shouted || too_narrow || matches!(name, "N/A" | "NA" | "NV" | "N/D" | "N/B")
}

/// `text` up to a `#` comment that follows white space. `%` does not count here, since `5 %` is not 5.
pub(crate) fn before_comment(text: &str) -> &str {
    let opens_comment = |&at: &usize| text[..at].ends_with([' ', '\t']) && is_comment(&text[at..]);
    memchr::memchr(b'#', text.as_bytes()).filter(opens_comment).map_or(text, |at| &text[..at])
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    fn lines_of(bytes: impl Read) -> Result<Vec<String>, Fault> {
        let mut lines = Lines::new(Source::new(bytes, None)?, 1 << 20)?;
        let mut all = Vec::new();
        while lines.advance()? {
            all.push(lines.text().to_owned());
        }
        Ok(all)
    }

    #[test]
    fn line_ends_and_encodings_may_be_mixed() {
        let lines = lines_of(&b"\xef\xbb\xbfa\r\n\xb5m\r\xc2\xb5m\n\nlast\x1a"[..]).unwrap();
        assert_eq!(lines, ["a", "µm", "µm", "", "last"]);
    }

    #[test]
    fn a_line_end_split_between_reads_counts_once() {
        let long = "x".repeat(2000);
        let first = format!("{long}\r");
        assert_eq!(lines_of(first.as_bytes().chain(&b"\ny"[..])).unwrap(), [&long, "y"]);
    }

    #[test]
    fn an_endless_line_is_refused() {
        let error = lines_of(io::repeat(b'1')).unwrap_err().in_file("a".as_ref());
        assert!(error.to_string().contains("line 1: the limit of 1048576 bytes in a line"), "{error}");
    }
}
