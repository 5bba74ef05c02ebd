//! Bytes that may be too many for one buffer.

use crate::{Buffer, Commands, Error, Gpu};

/// The host reads so many bytes at a time, since the driver stages them in as many again.
const READ_BYTES: usize = 64 << 20;

/// Consecutive bytes in one or more buffers, which are its *parts*. Clones share them.
#[derive(Clone)]
pub struct Storage {
    parts: Vec<Buffer>,
    part_bytes: usize,
}

impl Storage {
    /// Zeros. Every part but the last has `part_bytes`, which are whole words if there are several. An error names
    /// it as `what`.
    pub fn zeros(gpu: &Gpu, what: &str, bytes: usize, part_bytes: usize) -> Result<Self, Error> {
        let part = |start: usize| gpu.allocate(what, part_bytes.min(bytes - start));
        let parts = (0..bytes).step_by(part_bytes).map(part).collect::<Result<_, _>>()?;
        Ok(Self { parts, part_bytes })
    }

    /// All of one buffer.
    pub fn of(buffer: Buffer) -> Self {
        Self { parts: vec![buffer], part_bytes: usize::MAX }
    }

    /// Its buffers, in order.
    pub fn parts(&self) -> &[Buffer] {
        &self.parts
    }

    pub(super) fn part_bytes(&self) -> usize {
        self.part_bytes
    }

    /// Sets its first `bytes`.
    pub fn write(&self, commands: &mut Commands, bytes: &[u8]) -> Result<(), Error> {
        let mut pieces = self.parts.iter().zip(bytes.chunks(self.part_bytes));
        pieces.try_for_each(|(part, bytes)| commands.upload(part, 0, bytes))
    }

    /// Waits for the work so far, and reads its first `bytes`.
    pub fn read(&self, commands: &mut Commands, bytes: &mut [u8]) -> Result<(), Error> {
        for (part, bytes) in self.parts.iter().zip(bytes.chunks_mut(self.part_bytes)) {
            for (piece, start) in bytes.chunks_mut(READ_BYTES).zip((0..).step_by(READ_BYTES)) {
                let download = commands.download(part, start..start + piece.len())?;
                commands.receive(download, piece)?;
            }
        }
        Ok(())
    }
}
