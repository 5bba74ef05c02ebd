//! One-sided windows from `MPI_Win_allocate`. The counters come first in each rank's memory.

use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::{from_mut, from_ref, null_mut};

use halfstep_comm::{COUNTERS, CommError, Communicator, Grid, Group, Window};
use mpi_sys::*;

use crate::watch::Awaited;
use crate::world::World;

const HEADER: usize = COUNTERS * size_of::<u64>();

/// Dropping it frees nothing, since that would wait for ranks that may never come.
pub(crate) struct OneSided<'a> {
    world: &'a World,
    members: Group<'a>,
    communicator: MPI_Comm,
    window: MPI_Win,
    /// This rank's `bytes`, after its counters.
    memory: *const u8,
    bytes: usize,
}

impl<'a> OneSided<'a> {
    /// The first `ranks` call this together. If any of them gets no window, all get [`CommError::NoWindow`].
    pub(crate) fn open(world: &'a World, ranks: usize, bytes: usize) -> Result<Self, CommError> {
        let members = first_ranks(world, ranks)?;
        members.barrier()?;
        let mut communicator = communicator_of_first(world, ranks);
        let allocated = allocate(world, communicator, HEADER + bytes);
        let mut all_succeeded = [u8::from(allocated.is_some())];
        members.all_reduce(&mut all_succeeded, u8::min)?;
        let (Some((window, memory)), [1]) = (allocated, all_succeeded) else {
            // A window that only some ranks got stays allocated, since freeing it takes all of them.
            let _state = world.lock();
            // SAFETY: all members make this call together, and the handle is not used again.
            unsafe { MPI_Comm_free(&mut communicator) };
            return Err(CommError::NoWindow);
        };
        let state = world.lock();
        // SAFETY: the counters lie in the memory that was allocated, and no other rank writes there before the
        // barrier.
        unsafe {
            memory.write_bytes(0, HEADER);
            MPI_Win_lock_all(0, window);
            MPI_Win_sync(window);
        }
        drop(state);
        members.barrier()?;
        Ok(Self { world, members, communicator, window, memory: memory.wrapping_add(HEADER), bytes })
    }

    /// Adds to a counter at once, and returns what it was.
    fn add(&self, rank: usize, counter: usize, amount: u64) -> u64 {
        assert!(counter < COUNTERS);
        let _state = self.world.lock();
        let mut before = 0u64;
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
                self.window,
            );
            MPI_Win_flush(rank as c_int, self.window);
        }
        before
    }

    fn put_and_flush(&self, to: usize, offset: usize, bytes: &[u8]) {
        // The members of a ring have windows of one size.
        assert!(offset + bytes.len() <= self.bytes);
        let _state = self.world.lock();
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
                    self.window,
                );
                MPI_Win_flush(to as c_int, self.window);
            }
        }
    }
}

impl Window for OneSided<'_> {
    fn put(&self, to: usize, offset: usize, bytes: &[u8]) -> Result<(), CommError> {
        self.world.watch.during(Awaited::Rank(to), || self.put_and_flush(to, offset, bytes));
        Ok(())
    }

    fn signal(&self, to: usize, counter: usize) -> Result<(), CommError> {
        self.world.watch.during(Awaited::Rank(to), || self.add(to, counter, 1));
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
            MPI_Win_sync(self.window);
            self.memory.add(offset).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len());
        }
    }

    fn close(mut self: Box<Self>) -> Result<(), CommError> {
        self.members.barrier()?;
        let _state = self.world.lock();
        // SAFETY: all members make these calls together, and `self` is not used again.
        self.world.watch.during(Awaited::All, || unsafe {
            MPI_Win_unlock_all(self.window);
            MPI_Win_free(&mut self.window);
            MPI_Comm_free(&mut self.communicator);
        });
        Ok(())
    }
}

/// MPI's own collective calls would wait forever for a rank that has failed. Those of this group notice.
fn first_ranks(world: &World, ranks: usize) -> Result<Group<'_>, CommError> {
    let grid = Grid::among_first(world, 1, ranks, false)?;
    Ok(grid.expect("only its members open a window").all())
}

/// The first `ranks` call this together. Errors on their communicator are returned, and do not end the job.
fn communicator_of_first(world: &World, ranks: usize) -> MPI_Comm {
    let members: Vec<c_int> = (0..ranks as c_int).collect();
    let _state = world.lock();
    // SAFETY: handles are plain data, and each is set before its use. All members make these calls together.
    unsafe {
        let mut all = zeroed();
        let mut group = zeroed();
        let mut communicator = zeroed();
        MPI_Comm_group(RSMPI_COMM_WORLD, &mut all);
        MPI_Group_incl(all, ranks as c_int, members.as_ptr(), &mut group);
        MPI_Comm_create_group(RSMPI_COMM_WORLD, group, 2, &mut communicator);
        MPI_Group_free(&mut group);
        MPI_Group_free(&mut all);
        MPI_Comm_set_errhandler(communicator, RSMPI_ERRORS_RETURN);
        communicator
    }
}

/// A window with this rank's `bytes` in it, unless MPI has none for the network between these ranks.
fn allocate(world: &World, communicator: MPI_Comm, bytes: usize) -> Option<(MPI_Win, *mut u8)> {
    let size = bytes.next_multiple_of(64) as MPI_Aint;
    let mut memory = null_mut::<u8>();
    let _state = world.lock();
    // SAFETY: a handle is plain data. All members make this call together, and it sets both results or fails.
    unsafe {
        let mut window = zeroed();
        let status = MPI_Win_allocate(
            size,
            1,
            RSMPI_INFO_NULL,
            communicator,
            from_mut(&mut memory).cast(),
            &mut window,
        );
        if status == MPI_SUCCESS as c_int { Some((window, memory)) } else { None }
    }
}
