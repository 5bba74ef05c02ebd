//! The start and the end of MPI, and the messages that are under way in between.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use halfstep_comm::{CommError, Communicator, Group};
use mpi_sys::*;

use crate::watch::{Awaited, Watch};

/// The tag of ordinary messages.
pub(crate) const DATA: c_int = 0;
/// The tag of a report of failure.
pub(crate) const FAILURE: c_int = 1;
/// The bytes in a report of failure: an exit code, and a message that zeros fill up.
pub(crate) const REPORT: usize = 8192;
/// How long a rank that has failed leaves it to the first one to say so.
const PATIENCE: Duration = Duration::from_secs(20);
/// The seconds after which the first rank says whom it waits for, unless `HALFSTEP_MPI_NOTE_AFTER` gives others.
const NOTE_AFTER: u64 = 60;

/// All ranks of the job.
pub struct World {
    pub(crate) rank: usize,
    pub(crate) size: usize,
    /// The most bytes in one of MPI's messages, whose counts have 32 bits.
    chunk: usize,
    /// MPI is called only under this lock.
    state: Mutex<State>,
    pub(crate) refused_windows: AtomicUsize,
    /// Tells the user of something that does not end the job.
    pub(crate) note: fn(&str),
    pub(crate) watch: Watch,
}

#[derive(Default)]
pub(crate) struct State {
    /// Each send that may still read its bytes.
    pub(crate) sends: VecDeque<(MPI_Request, Vec<u8>)>,
    /// Buffers of finished sends, whose pages have been touched.
    spare: Vec<Vec<u8>>,
    /// On the first rank, the first report of another's failure.
    pub(crate) failure: Option<(u8, String)>,
}

// SAFETY: MPI was started with `MPI_THREAD_SERIALIZED`, so its handles may be used from any one thread at a time.
unsafe impl Send for State {}

impl World {
    /// Starts MPI, which a process can do once. `HALFSTEP_MPI_CHUNK` lowers the size at which messages are cut.
    /// `note` is told when MPI first refuses a window, and on the first rank when that has waited long.
    pub fn start(note: fn(&str)) -> Result<Self, CommError> {
        static STARTED: AtomicBool = AtomicBool::new(false);
        if STARTED.swap(true, Ordering::Relaxed) {
            return Err(CommError::Failed("MPI can be started only once".to_owned()));
        }
        let (mut level, mut rank, mut size) = (0, 0, 0);
        // SAFETY: this is the process's first call of MPI, which takes null for the arguments.
        unsafe {
            MPI_Init_thread(null_mut(), null_mut(), RSMPI_THREAD_SERIALIZED, &mut level);
            MPI_Comm_rank(RSMPI_COMM_WORLD, &mut rank);
            MPI_Comm_size(RSMPI_COMM_WORLD, &mut size);
            if level < RSMPI_THREAD_SERIALIZED {
                return Err(CommError::Failed("this MPI does not support threads".to_owned()));
            }
        }
        let lowered = number_in_variable("HALFSTEP_MPI_CHUNK");
        let world = Self {
            rank: rank as usize,
            size: size as usize,
            chunk: lowered.unwrap_or(usize::MAX).clamp(1, 1 << 30),
            state: Mutex::default(),
            refused_windows: AtomicUsize::new(0),
            note,
            watch: Watch::default(),
        };
        world.watch_first_rank()?;
        Ok(world)
    }

    /// All ranks call this together, to give the first one the names of their machines.
    fn watch_first_rank(&self) -> Result<(), CommError> {
        if self.rank > 0 {
            let node = self.node();
            self.send(0, &node.len().to_le_bytes())?;
            return self.send(0, &node);
        }
        let mut nodes = vec![self.node()];
        for rank in 1..self.size {
            let mut len = [0; size_of::<usize>()];
            self.receive(rank, &mut len)?;
            nodes.push(vec![0; usize::from_le_bytes(len)]);
            self.receive(rank, &mut nodes[rank])?;
        }
        let note = self.note;
        let tell = move |awaited, length: Duration| {
            let whom = match awaited {
                Awaited::Rank(rank) => format!("rank {rank} on {}", String::from_utf8_lossy(&nodes[rank])),
                Awaited::All => "the other ranks".to_owned(),
            };
            let seconds = length.as_secs();
            note(&format!("rank 0 has waited {seconds} s for {whom}, which may be busy or out of reach"));
        };
        let patience =
            Duration::from_secs(number_in_variable("HALFSTEP_MPI_NOTE_AFTER").unwrap_or(NOTE_AFTER).max(1));
        self.watch
            .start(patience, tell)
            .map_err(|error| CommError::Failed(format!("cannot start a thread: {error}")))
    }

    /// The name of the machine that this rank runs on.
    pub fn node(&self) -> Vec<u8> {
        let (_state, mut len) = (self.lock(), 0);
        // SAFETY: the buffer has the length that MPI asks for.
        unsafe {
            let mut name = vec![0u8; RSMPI_MAX_PROCESSOR_NAME as usize];
            MPI_Get_processor_name(name.as_mut_ptr().cast(), &mut len);
            name[..len as usize].into()
        }
    }

    /// Waits for all ranks and stops MPI, unless one of them has failed. No other call may follow a success.
    pub fn finish(&self) -> Result<(), CommError> {
        Group::of(self).barrier()?;
        self.watch.during(Awaited::All, || {
            while !self.lock().sends.is_empty() {
                self.poll()?;
            }
            let _state = self.lock();
            // SAFETY: nothing is pending. MPI refuses later calls by ending the process.
            unsafe { MPI_Finalize() };
            Ok(())
        })
    }

    /// Ends the whole job with an exit code, after one rank has called `say`. That is the first rank, with the first
    /// failure that it has met or heard of, unless it stays busy for long.
    pub fn fail(&self, code: u8, message: &str, say: impl FnOnce(&str)) -> ! {
        let (code, message) = self.lock().failure.take().unwrap_or((code, message.to_owned()));
        if self.rank > 0 {
            let mut report = [&[code], format!("on rank {}: {message}", self.rank).as_bytes()].concat();
            report.resize(REPORT, 0);
            self.lock().send(0, FAILURE, &report);
            let deadline = Instant::now() + PATIENCE + Duration::from_millis(200) * self.rank as u32;
            while Instant::now() < deadline {
                self.lock().reap();
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        say(&message);
        let _state = self.lock();
        // SAFETY: it takes no pointers.
        unsafe { MPI_Abort(RSMPI_COMM_WORLD, code.into()) };
        std::process::exit(code.into())
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An empty message is one empty piece.
    pub(crate) fn pieces(&self, len: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
        (0..len.max(1)).step_by(self.chunk).map(move |start| start..len.min(start + self.chunk))
    }
}

fn number_in_variable<T: std::str::FromStr>(name: &str) -> Option<T> {
    std::env::var(name).ok()?.parse().ok()
}

impl State {
    pub(crate) fn send(&mut self, to: usize, tag: c_int, bytes: &[u8]) {
        let mut own = if bytes.len() > REPORT { self.spare.pop().unwrap_or_default() } else { Vec::new() };
        bytes.clone_into(&mut own);
        // SAFETY: the bytes stay where they are, in `sends`, until the request has ended. They are at most 2³⁰.
        unsafe {
            let mut request = RSMPI_REQUEST_NULL;
            MPI_Isend(
                own.as_ptr().cast(),
                own.len() as c_int,
                RSMPI_UINT8_T,
                to as c_int,
                tag,
                RSMPI_COMM_WORLD,
                &mut request,
            );
            self.sends.push_back((request, own));
        }
    }

    /// Forgets the oldest sends, as far as they have ended. Any call of MPI moves all of them along.
    pub(crate) fn reap(&mut self) {
        while let Some((request, _)) = self.sends.front_mut() {
            let mut has_ended = 0;
            // SAFETY: the request is pending, and is dropped once it has ended.
            unsafe { MPI_Test(request, &mut has_ended, RSMPI_STATUS_IGNORE) };
            let Some((_, bytes)) = self.sends.pop_front_if(|_| has_ended != 0) else { return };
            if bytes.len() > REPORT && self.spare.len() < 4 {
                self.spare.push(bytes);
            }
        }
    }

    /// Receives a waiting message if it has the length of `bytes`. Returns its length, if there is one.
    pub(crate) fn try_receive(&mut self, from: Option<usize>, tag: c_int, bytes: &mut [u8]) -> Option<usize> {
        let (mut is_there, mut len) = (0, 0);
        // SAFETY: a status is plain data. Under the lock, the message that is received is the one that was probed,
        // and it fits.
        unsafe {
            let (mut status, from) = (zeroed(), from.map_or(RSMPI_ANY_SOURCE, |from| from as c_int));
            MPI_Iprobe(from, tag, RSMPI_COMM_WORLD, &mut is_there, &mut status);
            (is_there != 0).then(|| MPI_Get_count(&status, RSMPI_UINT8_T, &mut len))?;
            if len as usize == bytes.len() {
                MPI_Recv(
                    bytes.as_mut_ptr().cast(),
                    len,
                    RSMPI_UINT8_T,
                    status.MPI_SOURCE,
                    tag,
                    RSMPI_COMM_WORLD,
                    RSMPI_STATUS_IGNORE,
                );
            }
        }
        Some(len as usize)
    }
}
