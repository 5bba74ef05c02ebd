//! One-sided windows from `MPI_Win_allocate`. The counters come first in each rank's memory.

use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::{from_mut, from_ref, null_mut};

use halfstep_comm::{COUNTERS, CommError, Communicator, Grid, Window};
use mpi_sys::*;

use crate::World;

const HEADER: usize = COUNTERS * size_of::<u64>();

/// Dropping it frees nothing, since that would wait for ranks that may never come.
pub(crate) struct OneSided<'a> {
    world: &'a World,
    ranks: usize,
    handles: (MPI_Comm, MPI_Win),
    /// This rank's `bytes`, after its counters.
    memory: *const u8,
    bytes: usize,
}

impl<'a> OneSided<'a> {
    pub(crate) fn open(world: &'a World, ranks: usize, bytes: usize) -> Result<Self, CommError> {
        meet(world, ranks)?;
        let (members, state, mut memory) =
            ((0..ranks as c_int).collect::<Vec<_>>(), world.lock(), null_mut::<u8>());
        // SAFETY: handles are plain data, and each is set before its use. All members make these calls together. The
        // counters lie in the memory that was allocated, and no other rank writes there before they meet again.
        let handles = unsafe {
            let (mut all, mut group, mut communicator, mut window) = zeroed();
            MPI_Comm_group(RSMPI_COMM_WORLD, &mut all);
            MPI_Group_incl(all, ranks as c_int, members.as_ptr(), &mut group);
            MPI_Comm_create_group(RSMPI_COMM_WORLD, group, 2, &mut communicator);
            MPI_Group_free(&mut group);
            MPI_Group_free(&mut all);
            let size = (HEADER + bytes).next_multiple_of(64) as MPI_Aint;
            MPI_Win_allocate(
                size,
                1,
                RSMPI_INFO_NULL,
                communicator,
                from_mut(&mut memory).cast(),
                &mut window,
            );
            memory.write_bytes(0, HEADER);
            MPI_Win_lock_all(0, window);
            MPI_Win_sync(window);
            (communicator, window)
        };
        drop(state);
        meet(world, ranks).map(|()| Self {
            world,
            ranks,
            handles,
            memory: memory.wrapping_add(HEADER),
            bytes,
        })
    }

    /// Adds to a counter at once, and returns what it was.
    fn add(&self, rank: usize, counter: usize, amount: u64) -> u64 {
        assert!(counter < COUNTERS);
        let (_state, window, mut before) = (self.world.lock(), self.handles.1, 0u64);
        // SAFETY: the counter exists, and the flush ends the use of both numbers.
        unsafe {
            let (amount, offset) = (from_ref(&amount).cast(), (counter * size_of::<u64>()) as MPI_Aint);
            MPI_Fetch_and_op(
                amount,
                from_mut(&mut before).cast(),
                RSMPI_UINT64_T,
                rank as c_int,
                offset,
                RSMPI_SUM,
                window,
            );
            MPI_Win_flush(rank as c_int, window);
        }
        before
    }
}

impl Window for OneSided<'_> {
    fn put(&self, to: usize, offset: usize, bytes: &[u8]) -> Result<(), CommError> {
        // The members of a ring have windows of one size.
        assert!(offset + bytes.len() <= self.bytes);
        let (_state, window) = (self.world.lock(), self.handles.1);
        for piece in self.world.pieces(bytes.len()) {
            let (place, len) = ((HEADER + offset + piece.start) as MPI_Aint, piece.len() as c_int);
            // SAFETY: the flush ends the use of `bytes`, and MPI finds the place in the other rank's window.
            unsafe {
                MPI_Put(
                    bytes[piece].as_ptr().cast(),
                    len,
                    RSMPI_UINT8_T,
                    to as c_int,
                    place,
                    len,
                    RSMPI_UINT8_T,
                    window,
                );
                MPI_Win_flush(to as c_int, window);
            }
        }
        Ok(())
    }

    fn signal(&self, to: usize, counter: usize) -> Result<(), CommError> {
        self.add(to, counter, 1);
        Ok(())
    }

    fn count(&self, counter: usize) -> Result<u64, CommError> {
        self.world.poll().map(|()| self.add(self.world.rank, counter, 0))
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) {
        assert!(offset + bytes.len() <= self.bytes);
        let _state = self.world.lock();
        // SAFETY: the range is within the window, and by the trait's contract nothing is being put there.
        unsafe {
            MPI_Win_sync(self.handles.1);
            self.memory.add(offset).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len());
        }
    }

    fn close(mut self: Box<Self>) -> Result<(), CommError> {
        meet(self.world, self.ranks)?;
        let _state = self.world.lock();
        // SAFETY: all members make these calls together, and `self` is not used again.
        unsafe {
            MPI_Win_unlock_all(self.handles.1);
            MPI_Win_free(&mut self.handles.1);
            MPI_Comm_free(&mut self.handles.0);
        }
        Ok(())
    }
}

/// MPI's own collective calls would wait forever for a rank that has failed. This one notices.
fn meet(world: &World, ranks: usize) -> Result<(), CommError> {
    Grid::among_first(world, 1, ranks, false)?.map_or(Ok(()), |grid| grid.all().barrier())
}
