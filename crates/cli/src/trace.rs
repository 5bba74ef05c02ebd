//! The file that `--trace` writes.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use halfstep_io::OutputPath;
use tracing_chrome::{ChromeLayer, ChromeLayerBuilder, FlushGuard};
use tracing_subscriber::Registry;

use crate::failure::Failure;

/// How a trace with events starts, and the whole of one without.
const OPENINGS: [&[u8]; 2] = [b"[\n{\"ph\":\"", b"[\n\n]"];

/// A trace that is being recorded.
pub(crate) struct Trace {
    path: OutputPath,
    /// Events wait in a temporary file, since a long run has more than memory should hold.
    events: File,
    /// Dropping it writes the last events.
    recorder: FlushGuard,
    first_error: Receiver<io::Error>,
}

impl Trace {
    /// Checks `path`, and returns the trace with the layer that feeds it.
    pub(crate) fn start(path: &Path) -> Result<(Self, ChromeLayer<Registry>), Failure> {
        let path = OutputPath::check(path).map_err(Failure::bad_input)?;
        let events = tempfile::tempfile().map_err(cannot_record)?;
        let (errors, first_error) = sync_channel(1);
        let writer = EventWriter { file: events.try_clone().map_err(cannot_record)?, errors };
        let (layer, recorder) =
            ChromeLayerBuilder::new().writer(writer).include_args(true).include_locations(false).build();
        Ok((Self { path, events, recorder, first_error }, layer))
    }

    /// Writes the whole trace to its path. If any of it was lost, this fails and leaves the path as it was.
    pub(crate) fn finish(mut self) -> Result<(), Failure> {
        drop(self.recorder);
        if let Ok(error) = self.first_error.try_recv() {
            return Err(cannot_record(error));
        }
        self.events.rewind().map_err(cannot_record)?;
        self.path.write(|out| io::copy(&mut self.events, out).map(drop)).map_err(Failure::other)
    }
}

/// Whether the file at `path` can be read and starts as a trace does.
pub(crate) fn is_trace(path: &Path) -> bool {
    let mut head = Vec::new();
    let read = File::open(path).and_then(|file| file.take(16).read_to_end(&mut head));
    read.is_ok() && OPENINGS.iter().any(|opening| head.starts_with(opening))
}

fn cannot_record(error: io::Error) -> Failure {
    Failure::other(format!("cannot record the trace in {}: {error}", std::env::temp_dir().display()))
        .with_hint("TMPDIR names the folder for temporary files")
}

/// The recorder's thread would panic at an error, so this writer sends it to the [`Trace`] instead.
struct EventWriter {
    file: File,
    errors: SyncSender<io::Error>,
}

impl Write for EventWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Err(error) = self.file.write_all(bytes) {
            // The channel holds one error, and later ones add nothing.
            let _ = self.errors.try_send(error);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
