//! Records work for a device, starts it, and fetches its results.

use std::collections::HashMap;
use std::ops::Range;

use bytemuck::{Pod, cast_slice};
use tracing::Span;

use crate::kernel::Launch;
use crate::spans::SpanThread;
use crate::{Buffer, Error, Gpu, Traffic, driver};

/// Copies move whole words.
const WORD: usize = size_of::<u32>();
/// An upload is staged in the host's memory until the device has taken it. So it goes in pieces, and the host waits
/// once a few of them are under way.
const UPLOADED_PIECE: usize = 64 << 20;
const MOST_STAGED: usize = 4 * UPLOADED_PIECE;

/// Work for a device, which takes effect in the order of the calls. None of it need start before a call that submits.
pub struct Commands {
    gpu: Gpu,
    /// What has been recorded since the last submission.
    recorded: Option<driver::Encoder>,
    /// The buffers that it uses, by their ids.
    in_use: HashMap<usize, Buffer>,
    /// The bytes uploaded since the last wait.
    staged: usize,
    /// How many submissions have been made, and how many of those the host has waited for.
    submitted: u64,
    awaited: u64,
    spans: Option<SpanThread>,
}

/// Bytes that have been asked for.
#[must_use]
pub struct Download {
    /// There is none for no bytes.
    readback: Option<driver::Readback>,
    /// The bytes among the whole words that are read back.
    wanted: Range<usize>,
    /// The number of the submission that brings them, from 1.
    submission: u64,
}

impl Commands {
    /// No work yet.
    pub fn new(gpu: &Gpu) -> Self {
        let gpu = gpu.clone();
        Self { gpu, recorded: None, in_use: HashMap::new(), staged: 0, submitted: 0, awaited: 0, spans: None }
    }

    /// The device that does the work.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Writes `values` from the byte `offset` on, which starts a word. The rest of their last word becomes zero.
    pub fn upload<T: Pod>(&mut self, buffer: &Buffer, offset: usize, values: &[T]) -> Result<(), Error> {
        self.gpu.check()?;
        // The driver writes before all that is not yet submitted.
        if self.in_use.contains_key(&buffer.id()) {
            self.submit();
        }
        let bytes: &[u8] = cast_slice(values);
        let (words, rest) = bytes.split_at(bytes.len() / WORD * WORD);
        for (piece, start) in words.chunks(UPLOADED_PIECE).zip((offset..).step_by(UPLOADED_PIECE)) {
            if self.staged >= MOST_STAGED {
                self.finish()?;
            }
            self.gpu.driver().write(buffer.raw(), start as u64, piece);
            self.staged += piece.len();
        }
        if !rest.is_empty() {
            let mut last = [0; WORD];
            last[..rest.len()].copy_from_slice(rest);
            self.gpu.driver().write(buffer.raw(), (offset + words.len()) as u64, &last);
        }
        self.gpu.meter.add(Traffic { uploaded: bytes.len() as u64, ..Traffic::default() });
        Ok(())
    }

    /// A new buffer with these `values`. An error names it as `what`.
    pub fn buffer_with<T: Pod>(&mut self, what: &str, values: &[T]) -> Result<Buffer, Error> {
        let buffer = self.gpu.allocate(what, size_of_val(values))?;
        self.upload(&buffer, 0, values)?;
        Ok(buffer)
    }

    /// Asks for some `bytes` of a buffer, as the work so far leaves them.
    pub fn download(&mut self, buffer: &Buffer, bytes: Range<usize>) -> Result<Download, Error> {
        if bytes.is_empty() {
            return Ok(Download { readback: None, wanted: 0..0, submission: 0 });
        }
        let words = bytes.start / WORD * WORD..bytes.end.next_multiple_of(WORD);
        let gpu = self.gpu.clone();
        let readback = gpu.driver().read_back(self.encoder([buffer]), buffer.raw(), wide(&words))?;
        gpu.meter.add(Traffic { downloaded: words.len() as u64, ..Traffic::default() });
        let wanted = bytes.start - words.start..bytes.end - words.start;
        Ok(Download { readback: Some(readback), wanted, submission: self.submitted + 1 })
    }

    /// Waits for a download, and copies it into `target`. Work that was submitted after it goes on meanwhile.
    pub fn receive(&mut self, download: Download, target: &mut [u8]) -> Result<(), Error> {
        let Download { readback: Some(readback), wanted, submission } = download else { return Ok(()) };
        if submission > self.submitted {
            self.submit();
        }
        self.count_wait(submission);
        self.gpu.driver().read(readback, |bytes| target.copy_from_slice(&bytes[wanted]))
    }

    /// Sets whole words of a buffer to zero.
    pub fn clear(&mut self, buffer: &Buffer, bytes: Range<usize>) {
        self.encoder([buffer]).clear(buffer.raw(), wide(&bytes));
    }

    /// Copies whole words from one buffer to another.
    pub(crate) fn copy(&mut self, source: &Buffer, bytes: Range<usize>, target: &Buffer, offset: usize) {
        self.encoder([source, target]).copy(source.raw(), wide(&bytes), target.raw(), offset as u64);
    }

    pub(crate) fn launch(&mut self, launch: &Launch) {
        let Launch { kernel, bindings, buffers, parameters, groups } = launch;
        if groups[0] > 0 {
            self.encoder(buffers).dispatch(&kernel.0, bindings, parameters, *groups);
        }
    }

    /// If a trace wants `span`, it gets the device's time for the work that has been recorded since the last one.
    pub fn end_span(&mut self, span: Span) {
        if span.is_disabled() || self.recorded.is_none() {
            return;
        }
        let done = self.submit_recorded();
        self.spans.get_or_insert_with(|| SpanThread::start(&self.gpu)).follow(span, done);
    }

    /// Starts the recorded work, and returns at once.
    pub fn submit(&mut self) {
        if self.recorded.is_some() {
            self.submit_recorded();
        }
    }

    /// Starts the recorded work, and waits until all is done.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.gpu.check()?;
        let done = self.submit_recorded();
        self.count_wait(self.submitted);
        self.gpu.driver().wait(&done)
    }

    /// Forgets the work that has not been submitted.
    pub fn discard(&mut self) {
        self.recorded = None;
        self.in_use.clear();
    }

    fn submit_recorded(&mut self) -> driver::Signal {
        let encoder = self.recorded.take().unwrap_or_else(|| self.gpu.driver().encoder());
        self.in_use.clear();
        self.submitted += 1;
        self.gpu.driver().submit(encoder)
    }

    fn count_wait(&mut self, submission: u64) {
        if submission > self.awaited {
            self.awaited = submission;
            self.staged = 0;
            self.gpu.meter.add(Traffic { waits: 1, ..Traffic::default() });
        }
    }

    /// The encoder for a command that uses these `buffers`.
    fn encoder<'b>(&mut self, buffers: impl IntoIterator<Item = &'b Buffer>) -> &mut driver::Encoder {
        self.in_use.extend(buffers.into_iter().map(|buffer| (buffer.id(), buffer.clone())));
        self.recorded.get_or_insert_with(|| self.gpu.driver().encoder())
    }
}

fn wide(bytes: &Range<usize>) -> Range<u64> {
    bytes.start as u64..bytes.end as u64
}
