//! The bytes of a file or a pipe, decompressed, with reports of progress.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::ops::ControlFlow;
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::error::ReadErrorKind;
use crate::limits::{GZIP_GRACE, GZIP_RATIO};

/// Receives the bytes read so far and the file's size, or 0 for a pipe.
pub(crate) type Watch<'a> = &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>;

const WATCH_EVERY: usize = 1 << 20;
const HEAD: u64 = 1024;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// What bounds a file that is gzipped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    /// Memory does. Zeros are common, and compress a thousandfold.
    Matrix,
    /// They are streamed, so only their expansion can.
    Records,
}

/// A stream whose first bytes can be seen before it is read. It never seeks, so pipes work.
pub(crate) struct Source<'a> {
    bytes: io::Chain<Cursor<Vec<u8>>, Box<dyn Read + 'a>>,
    size: Option<u64>,
    /// The bytes that have been read.
    taken: u64,
}

impl<'a> Source<'a> {
    pub fn open(path: &Path, watch: Watch<'a>, content: Content) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let size = Some(metadata.len()).filter(|&size| metadata.is_file() && size > 0);
        let watched = Watched { file, watch, size: size.unwrap_or(0), done: 0, reported: 0 };
        let source = Self::new(watched, size)?;
        if source.head().starts_with(GZIP_MAGIC) {
            return Self::new(Gunzip { decoder: MultiGzDecoder::new(source), content, given: 0 }, None);
        }
        Ok(source)
    }

    pub fn new(mut bytes: impl Read + 'a, size: Option<u64>) -> io::Result<Self> {
        let mut head = Vec::new();
        bytes.by_ref().take(HEAD).read_to_end(&mut head)?;
        // A terminal reports its end only once, and would wait if it were asked again.
        let rest: Box<dyn Read> =
            if head.len() < HEAD as usize { Box::new(io::empty()) } else { Box::new(bytes) };
        Ok(Self { bytes: Cursor::new(head).chain(rest), size, taken: 0 })
    }

    /// The first kilobyte.
    pub fn head(&self) -> &[u8] {
        self.bytes.get_ref().0.get_ref()
    }

    /// The length of the whole stream, where it is known beforehand.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// Fills `buffer` unless the stream ends first, and returns the bytes read.
    pub fn fill(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read(&mut buffer[filled..])? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(filled)
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer).inspect(|&count| self.taken += count as u64)
    }
}

struct Watched<'a> {
    file: File,
    watch: Watch<'a>,
    size: u64,
    done: u64,
    reported: u64,
}

impl Watched<'_> {
    fn report(&mut self) -> io::Result<()> {
        self.reported = self.done;
        match (self.watch)(self.done, self.size) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(io::Error::other(ReadErrorKind::Interrupted)),
        }
    }
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(WATCH_EVERY);
        let count = loop {
            match self.file.read(&mut buffer[..most]) {
                // The signal may be the Ctrl-C that the watcher is looking out for.
                Err(error) if error.kind() == io::ErrorKind::Interrupted => self.report()?,
                result => break result?,
            }
        };
        self.done += count as u64;
        let unreported = self.done - self.reported;
        if unreported >= WATCH_EVERY as u64 || (count == 0 && unreported > 0) {
            self.report()?;
        }
        Ok(count)
    }
}

/// Tells a broken stream, which is bad input, from a failure of the system below it.
struct Gunzip<'a> {
    decoder: MultiGzDecoder<Source<'a>>,
    content: Content,
    given: u64,
}

impl Read for Gunzip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        if self.content == Content::Records
            && self.given > GZIP_GRACE + GZIP_RATIO * self.decoder.get_ref().taken
        {
            return Err(io::Error::other(ReadErrorKind::ExpandsTooFar(GZIP_RATIO)));
        }
        self.decoder.read(buffer).inspect(|&count| self.given += count as u64).map_err(|error| {
            match (error.kind(), error.raw_os_error()) {
                (InvalidData | InvalidInput | UnexpectedEof, None) => {
                    io::Error::other(ReadErrorKind::DamagedGzip(error))
                }
                _ => error,
            }
        })
    }
}
