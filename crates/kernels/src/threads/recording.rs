//! Records how a computation would be shared among many threads, while one thread does all of it.
//!
//! A [recorded team](super::Team::recorded) claims to have any number of threads, so the work is cut as it would be
//! for them. Each piece is timed. `bench/scaling` replays the events on simulated cores.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::Instant;

use super::task_graph::{Placement, TaskId};

/// What a piece of work took on one core.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// Its duration.
    pub seconds: f64,
    /// The bytes of large arrays that it read and wrote, as if no cache had held them.
    pub bytes: usize,
}

/// One thing that the caller did.
#[derive(Clone, Debug)]
pub enum Event {
    /// Work of its own.
    Serial(Cost),
    /// A `for_each` with these pieces. Within a crew, it is a round.
    ForEach(Vec<Cost>),
    /// The start of a crew of this size.
    CrewBegins(usize),
    /// The end of that crew.
    CrewEnds,
    /// The start of a new graph of tasks.
    TasksBegin,
    /// The next task of that graph.
    Spawn {
        /// Its deadline and its home.
        placement: Placement,
        /// Its predecessors.
        after: Range<TaskId>,
        /// What it took.
        cost: Cost,
    },
    /// A wait for the tasks that are due by this deadline.
    FinishDue(usize),
}

thread_local! {
    /// Bytes counted since the stopwatch was last read.
    static TRAFFIC: Cell<usize> = const { Cell::new(0) };
    /// Empty while nothing is recorded, and within a piece, whose inner parallelism counts as its own time.
    static LOG: RefCell<Option<Log>> = const { RefCell::new(None) };
}

struct Log {
    events: Vec<Event>,
    serial_work: Stopwatch,
}

struct Stopwatch(Instant);

impl Stopwatch {
    fn start() -> Self {
        TRAFFIC.set(0);
        Self(Instant::now())
    }

    fn read(&self) -> Cost {
        Cost { seconds: self.0.elapsed().as_secs_f64(), bytes: TRAFFIC.get() }
    }
}

/// Runs `work`, and returns what it did with recorded teams on this thread.
pub fn record(work: impl FnOnce()) -> Vec<Event> {
    LOG.set(Some(Log { events: Vec::new(), serial_work: Stopwatch::start() }));
    work();
    let Log { mut events, serial_work } = LOG.take().expect("recordings do not nest");
    events.push(Event::Serial(serial_work.read()));
    events
}

/// Charges `bytes` of memory traffic to the piece that is running. Each pass over a large array calls this.
#[inline]
pub fn count_traffic(bytes: usize) {
    TRAFFIC.set(TRAFFIC.get().wrapping_add(bytes));
}

pub(super) fn note(event: Event) {
    log_after_serial_work(|| event);
}

pub(super) fn run_pieces<I>(items: impl Iterator<Item = I>, work: impl Fn(I)) {
    log_after_serial_work(|| Event::ForEach(items.map(|item| cost_of(|| work(item))).collect()));
}

pub(super) fn run_task(placement: Placement, after: Range<TaskId>, task: impl FnOnce()) {
    log_after_serial_work(|| Event::Spawn { placement, after, cost: cost_of(task) });
}

fn cost_of(work: impl FnOnce()) -> Cost {
    let outer_traffic = TRAFFIC.get();
    let stopwatch = Stopwatch::start();
    work();
    let cost = stopwatch.read();
    count_traffic(outer_traffic);
    cost
}

fn log_after_serial_work(make_event: impl FnOnce() -> Event) {
    let Some(Log { mut events, serial_work }) = LOG.take() else {
        make_event();
        return;
    };
    events.push(Event::Serial(serial_work.read()));
    events.push(make_event());
    LOG.set(Some(Log { events, serial_work: Stopwatch::start() }));
}
