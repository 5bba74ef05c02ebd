//! Broadcasts that begin early and finish when they are needed: as messages from the root, or round a ring.
//!
//! On the ring, chunks are put into one of the next member's rotating buffers, and that member passes them on as
//! they arrive. It tells its upstream neighbour each broadcast that it has finished, which frees the buffer.

use crate::{CommError, Grid, Group, Window};

const CHUNK: usize = 256 << 10;
/// The counters: chunks that have arrived from upstream, and broadcasts that downstream has finished.
const ARRIVED: usize = 0;
const FREED: usize = 1;

/// One broadcast at a time within a group. All members begin and finish each, with parts of the same lengths.
pub struct Relay<'a> {
    group: Group<'a>,
    root: usize,
    ring: Option<Ring<'a>>,
}

struct Ring<'a> {
    window: Box<dyn Window + 'a>,
    /// The number of buffers, and the size of each.
    buffers: (u64, usize),
    /// The finished broadcasts, and the chunks that they brought here.
    finished: (u64, u64),
    /// Of the current broadcast: its bytes, its chunks that are here, and those that have been passed on.
    bytes: Vec<u8>,
    here: usize,
    passed: usize,
}

impl<'a> Relay<'a> {
    /// The root sends to each member.
    pub fn direct(group: Group<'a>) -> Self {
        Self { group, root: 0, ring: None }
    }

    /// A ring with so many `buffers` of `bytes`. All ranks of `grid` call this together, each for its own `group`.
    ///
    /// Where the transport has no windows, all ranks get a [`direct`](Self::direct) relay instead.
    pub fn ring(grid: Grid<'a>, group: Group<'a>, buffers: usize, bytes: usize) -> Result<Self, CommError> {
        if group.size() == 1 {
            return Ok(Self::direct(group));
        }
        let window = match group.communicator.window(grid.all().size(), buffers * bytes) {
            Ok(window) => window,
            Err(CommError::NoWindow) => return Ok(Self::direct(group)),
            Err(error) => return Err(error),
        };
        let ring = Ring {
            window,
            buffers: (buffers as u64, bytes),
            finished: (0, 0),
            bytes: Vec::new(),
            here: 0,
            passed: 0,
        };
        Ok(Self { group, root: 0, ring: Some(ring) })
    }

    /// Starts to send the `parts` of `root`. It does not wait.
    pub fn begin(&mut self, root: usize, parts: &[&mut [u8]]) -> Result<(), CommError> {
        let group = self.group;
        let is_root = self.group.member() == root;
        self.root = root;
        let Some(ring) = &mut self.ring else {
            // The next member is the next root, so it is served first.
            let mut others = (root + 1..root + group.size()).take_while(|_| is_root);
            return others.try_for_each(|other| parts.iter().try_for_each(|part| group.send(other, part)));
        };
        if is_root {
            ring.bytes.clear();
            parts.iter().for_each(|part| ring.bytes.extend_from_slice(part));
        } else {
            ring.bytes.resize(parts.iter().map(|part| part.len()).sum(), 0);
        }
        (ring.here, ring.passed) = (if is_root { ring.chunks() } else { 0 }, 0);
        self.poll()
    }

    /// Moves the current broadcast along, without waiting.
    pub fn poll(&mut self) -> Result<(), CommError> {
        let Some(ring) = self.ring.as_mut().filter(|ring| ring.passed < ring.chunks()) else {
            return self.group.communicator.poll();
        };
        let next = self.group.member() + 1;
        let offset = (ring.finished.0 % ring.buffers.0) as usize * ring.buffers.1;
        if ring.here < ring.chunks() {
            let arrived = ring.chunks().min((ring.window.count(ARRIVED)? - ring.finished.1) as usize);
            let new = ring.here * CHUNK..ring.bytes.len().min(arrived * CHUNK);
            ring.window.read(offset + new.start, &mut ring.bytes[new]);
            ring.here = arrived;
        }
        if next % self.group.size() == self.root {
            ring.passed = ring.here;
        } else if ring.finished.0 < ring.window.count(FREED)? + ring.buffers.0 {
            for (index, chunk) in ring.bytes.chunks(CHUNK).enumerate().take(ring.here).skip(ring.passed) {
                ring.window.put(self.group.rank_of(next), offset + index * CHUNK, chunk)?;
                ring.window.signal(self.group.rank_of(next), ARRIVED)?;
            }
            ring.passed = ring.here;
        }
        Ok(())
    }

    /// Waits until `parts` are those of the root, and no other member depends on this one for them.
    pub fn finish(&mut self, parts: &mut [&mut [u8]]) -> Result<(), CommError> {
        let group = self.group;
        let is_root = self.group.member() == self.root;
        let upstream = group.rank_of(group.member() + group.size() - 1);
        let downstream = group.rank_of(group.member() + 1);
        self.poll_while(upstream, |ring| ring.here < ring.chunks())?;
        self.poll_while(downstream, |ring| ring.passed < ring.chunks())?;
        let mut parts = parts.iter_mut().take_while(|_| !is_root);
        let Some(ring) = &mut self.ring else {
            return parts.try_for_each(|part| group.receive(self.root, part));
        };
        let mut rest = &ring.bytes[..];
        parts.for_each(|part| {
            part.copy_from_slice(rest.split_off(..part.len()).expect("the lengths that it began with"))
        });
        ring.finished =
            (ring.finished.0 + 1, ring.finished.1 + if is_root { 0 } else { ring.chunks() as u64 });
        ring.window.signal(upstream, FREED)
    }

    fn poll_while(&mut self, awaited: usize, is_waiting: fn(&Ring<'a>) -> bool) -> Result<(), CommError> {
        self.group.communicator.wait_for(awaited, &mut || {
            while self.ring.as_ref().is_some_and(is_waiting) {
                self.poll()?;
                std::thread::yield_now();
            }
            Ok(())
        })
    }

    /// All ranks of the grid call this together.
    pub fn close(self) -> Result<(), CommError> {
        self.ring.map_or(Ok(()), |ring| ring.window.close())
    }
}

impl Ring<'_> {
    fn chunks(&self) -> usize {
        self.bytes.len().div_ceil(CHUNK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::InProcess;

    #[test]
    fn every_member_gets_every_broadcast_however_far_the_others_run_ahead() {
        let message = |turn: usize| {
            (0..[0, 5, CHUNK, 2 * CHUNK + 7][turn % 4])
                .map(|place| (place * 31 + turn) as u8)
                .collect::<Vec<_>>()
        };
        for (size, buffers) in [(2, 2), (3, 2), (5, 4)] {
            InProcess::run(size, |rank| {
                let grid = Grid::new(rank, 1, size).unwrap();
                let mut relay = Relay::ring(grid, grid.row(), buffers, 3 * CHUNK).unwrap();
                let member = grid.row().member();
                for turn in 0..24 {
                    let root = turn / 7 % size;
                    let mut bytes = if member == root { message(turn) } else { vec![0; message(turn).len()] };
                    std::thread::sleep(std::time::Duration::from_millis(u64::from(member == size - 1)));
                    relay.begin(root, &[&mut bytes]).and_then(|()| relay.finish(&mut [&mut bytes])).unwrap();
                    assert!(bytes == message(turn));
                }
                relay.close().unwrap();
            });
        }
    }
}
