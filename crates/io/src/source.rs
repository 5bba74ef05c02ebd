//! The bytes of a file or a pipe, decompressed, with reports of progress.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::error::ReadErrorKind;
use crate::limits::{GZIP_GRACE, GZIP_RATIO};
use crate::records::room;

/// Receives the bytes read so far and the file's size, or 0 for a pipe.
pub(crate) type Watch<'a> = &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>;

const WATCH_EVERY: usize = 1 << 20;
const HEAD: u64 = 1024;
pub(crate) const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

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
        let watched = Watched::open(path, watch)?;
        let size = Some(watched.size).filter(|&size| size > 0);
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

    /// All its bytes, if they fit in memory.
    pub fn into_bytes(mut self) -> Result<Vec<u8>, ReadErrorKind> {
        let mut bytes = Vec::new();
        loop {
            room::reserve(&mut bytes, WATCH_EVERY)?;
            if self.by_ref().take(WATCH_EVERY as u64).read_to_end(&mut bytes)? < WATCH_EVERY {
                return Ok(bytes);
            }
        }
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

/// A file that reports how much of it has been read.
pub(crate) struct Watched<'a> {
    file: File,
    watch: Watch<'a>,
    size: u64,
    done: u64,
    reported: u64,
}

impl<'a> Watched<'a> {
    pub fn open(path: &Path, watch: Watch<'a>) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let size = if metadata.is_file() { metadata.len() } else { 0 };
        Ok(Self { file, watch, size, done: 0, reported: 0 })
    }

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

impl Seek for Watched<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

/// The output of a decoder. It tells a broken stream, which is bad input, from a failure of the system below it.
pub(crate) struct Decoded<R> {
    decoder: R,
    format: &'static str,
}

impl<R> Decoded<R> {
    pub fn new(decoder: R, format: &'static str) -> Self {
        Self { decoder, format }
    }
}

impl<R: Read> Read for Decoded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.decoder.read(buffer) {
            Err(error) if is_damage(&error) => {
                Err(io::Error::other(ReadErrorKind::damaged(self.format, error)))
            }
            result => result,
        }
    }
}

/// Whether a decoder's `error` is about its input.
pub(crate) fn is_damage(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
    matches!(error.kind(), InvalidData | InvalidInput | UnexpectedEof) && error.raw_os_error().is_none()
}

/// Unpacks gzip, as far as the content may expand.
struct Gunzip<'a> {
    decoder: MultiGzDecoder<Source<'a>>,
    content: Content,
    given: u64,
}

impl Read for Gunzip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.content == Content::Records
            && self.given > GZIP_GRACE + GZIP_RATIO * self.decoder.get_ref().taken
        {
            return Err(io::Error::other(ReadErrorKind::ExpandsTooFar(GZIP_RATIO)));
        }
        match self.decoder.read(buffer) {
            Err(error) if is_damage(&error) => Err(io::Error::other(ReadErrorKind::DamagedGzip(error))),
            result => result.inspect(|&count| self.given += count as u64),
        }
    }
}
