//! A communicator whose messages take time. Each rank has one outgoing link, which sends without the CPU's help.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use halfstep_comm::{CommError, Communicator, InProcess, Window};

pub struct Network {
    start: Instant,
    latency: Duration,
    bytes_a_second: f64,
    /// When each signal arrives, by window, rank and counter.
    signals: Mutex<HashMap<[usize; 3], Vec<Duration>>>,
}

impl Network {
    pub fn new(latency: Duration, bytes_a_second: f64) -> Self {
        Self { start: Instant::now(), latency, bytes_a_second, signals: Mutex::default() }
    }
}

pub struct Delayed<'a> {
    inner: &'a InProcess,
    network: &'a Network,
    /// When the link will have sent all that it was given.
    free: Mutex<Duration>,
    windows: AtomicUsize,
}

impl<'a> Delayed<'a> {
    pub fn new(inner: &'a InProcess, network: &'a Network) -> Self {
        Self { inner, network, free: Mutex::default(), windows: AtomicUsize::new(0) }
    }

    /// Queues so many bytes, and returns when they will arrive.
    fn queue(&self, bytes: usize) -> Duration {
        let mut free = self.free.lock().expect("no panic");
        *free = self.network.start.elapsed().max(*free)
            + Duration::from_secs_f64(bytes as f64 / self.network.bytes_a_second);
        *free + self.network.latency
    }
}

impl Communicator for Delayed<'_> {
    fn rank(&self) -> usize {
        self.inner.rank()
    }

    fn size(&self) -> usize {
        self.inner.size()
    }

    fn send(&self, to: usize, bytes: &[u8]) -> Result<(), CommError> {
        self.inner.send(to, &self.queue(bytes.len()).as_secs_f64().to_le_bytes())?;
        self.inner.send(to, bytes)
    }

    fn receive(&self, from: usize, bytes: &mut [u8]) -> Result<(), CommError> {
        let mut arrival = [0; 8];
        self.inner.receive(from, &mut arrival)?;
        std::thread::sleep(
            Duration::from_secs_f64(f64::from_le_bytes(arrival)).saturating_sub(self.network.start.elapsed()),
        );
        self.inner.receive(from, bytes)
    }

    fn window(&self, ranks: usize, bytes: usize) -> Result<Box<dyn Window + '_>, CommError> {
        let number = self.windows.fetch_add(1, Ordering::Relaxed);
        Ok(Box::new(DelayedWindow { link: self, number, inner: self.inner.window(ranks, bytes)? }))
    }
}

/// The bytes land at once, but the signals that allow them to be read are late.
struct DelayedWindow<'a> {
    link: &'a Delayed<'a>,
    number: usize,
    inner: Box<dyn Window + 'a>,
}

impl Window for DelayedWindow<'_> {
    fn put(&self, to: usize, offset: usize, bytes: &[u8]) -> Result<(), CommError> {
        self.link.queue(bytes.len());
        self.inner.put(to, offset, bytes)
    }

    fn signal(&self, to: usize, counter: usize) -> Result<(), CommError> {
        self.link
            .network
            .signals
            .lock()
            .expect("no panic")
            .entry([self.number, to, counter])
            .or_default()
            .push(self.link.queue(0));
        Ok(())
    }

    fn count(&self, counter: usize) -> Result<u64, CommError> {
        let (signals, now) =
            (self.link.network.signals.lock().expect("no panic"), self.link.network.start.elapsed());
        Ok(signals
            .get(&[self.number, self.link.rank(), counter])
            .map_or(0, |times| times.partition_point(|&time| time <= now)) as u64)
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) {
        self.inner.read(offset, bytes);
    }

    fn close(self: Box<Self>) -> Result<(), CommError> {
        self.inner.close()
    }
}
