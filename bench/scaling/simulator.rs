//! Replays a recording on simulated cores.
//!
//! Tasks are chosen by the library's own [`TaskGraph`]. The rest follows the pool: a free worker first takes a place in
//! a crew, then a piece of a `for_each`, and then a task.

use std::collections::VecDeque;

use halfstep_kernels::threads::recording::{Cost, Event};
use halfstep_kernels::threads::{SPIN, TaskGraph, TaskId};

/// The core of the thread that called the solver.
const CALLER: usize = 0;

/// What is assumed of the simulated machine. Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    /// The number of cores, each as fast as the one that made the recording.
    pub cores: usize,
    /// The bytes a second that all cores together get from memory.
    pub bandwidth: f64,
    /// The time for a sleeping worker to wake. Each that wakes then wakes two more.
    pub wake_up: f64,
    /// The time to spawn a task, to take a task or a piece, and to start or to end a round of a crew.
    pub hand_over: f64,
}

/// The seconds that `events` take on `hardware`.
pub fn replay(events: &[Event], hardware: Hardware) -> f64 {
    let mut simulation = Simulation {
        hardware,
        now: 0.0,
        cores: vec![Core { running: None, is_in_crew: false, idle_since: f64::NEG_INFINITY }; hardware.cores],
        graph: TaskGraph::new(1),
        pieces: VecDeque::new(),
        has_crew: false,
        places_in_crew: 0,
    };
    events.iter().for_each(|event| simulation.play(event));
    simulation.now
}

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Serial,
    Piece,
    Task(TaskId),
}

#[derive(Clone, Copy)]
struct Running {
    work: Work,
    /// What remains, if memory keeps up.
    seconds: f64,
    bytes_per_second: f64,
}

#[derive(Clone, Copy)]
struct Core {
    running: Option<Running>,
    is_in_crew: bool,
    idle_since: f64,
}

struct Simulation {
    hardware: Hardware,
    now: f64,
    cores: Vec<Core>,
    graph: TaskGraph<Cost>,
    /// The pieces of the present `for_each` that no thread has taken.
    pieces: VecDeque<Cost>,
    has_crew: bool,
    places_in_crew: usize,
}

impl Simulation {
    fn play(&mut self, event: &Event) {
        let hand_over = Cost { seconds: self.hardware.hand_over, bytes: 0 };
        match event {
            Event::Serial(cost) => self.run_on_caller(Work::Serial, *cost),
            Event::ForEach(pieces) => {
                self.run_on_caller(Work::Serial, hand_over);
                self.pieces.extend(pieces);
                while let Some(piece) = self.pieces.pop_front() {
                    self.run_on_caller(Work::Piece, piece);
                }
                while self
                    .cores
                    .iter()
                    .any(|core| core.running.is_some_and(|running| running.work == Work::Piece))
                {
                    self.advance();
                }
                self.run_on_caller(Work::Serial, hand_over);
            }
            Event::CrewBegins(size) => {
                self.has_crew = true;
                self.places_in_crew = size - 1;
            }
            Event::CrewEnds => {
                self.has_crew = false;
                self.places_in_crew = 0;
                for core in self.cores.iter_mut().filter(|core| core.is_in_crew) {
                    core.is_in_crew = false;
                    core.idle_since = self.now;
                }
            }
            Event::TasksBegin => self.graph = TaskGraph::new(1),
            Event::Spawn { placement, after, cost } => {
                self.run_on_caller(Work::Serial, hand_over);
                self.graph.add(*placement, after.clone(), *cost);
            }
            Event::FinishDue(deadline) => self.finish_due(*deadline),
        }
    }

    fn finish_due(&mut self, deadline: usize) {
        while !self.graph.has_finished(deadline) {
            match self.graph.take(0, deadline) {
                Some((id, cost)) => self.run_on_caller(Work::Task(id), cost),
                None => self.advance(),
            }
        }
        // A caller that has waited long has fallen asleep.
        if self.now - self.cores[CALLER].idle_since > SPIN.as_secs_f64() {
            self.run_on_caller(Work::Serial, Cost { seconds: self.hardware.wake_up, bytes: 0 });
        }
    }

    fn run_on_caller(&mut self, work: Work, cost: Cost) {
        let delay = if matches!(work, Work::Task(_)) { self.hardware.hand_over } else { 0.0 };
        self.start(CALLER, work, cost, delay);
        while self.cores[CALLER].running.is_some() {
            self.advance();
        }
    }

    fn start(&mut self, core: usize, work: Work, cost: Cost, delay: f64) {
        let seconds = cost.seconds + delay;
        let bytes_per_second = if seconds > 0.0 { cost.bytes as f64 / seconds } else { 0.0 };
        self.cores[core].running = Some(Running { work, seconds, bytes_per_second });
    }

    /// Gives work to the free workers, those that are awake first.
    fn dispatch(&mut self) {
        let mut free: Vec<usize> =
            (1..self.cores.len()).filter(|&core| self.cores[core].running.is_none()).collect();
        free.sort_by(|&a, &b| self.cores[b].idle_since.total_cmp(&self.cores[a].idle_since));
        let mut woken = 0_usize;
        for core in free {
            let Some((work, cost)) = self.take_work(core) else { continue };
            let is_asleep = self.now - self.cores[core].idle_since > SPIN.as_secs_f64();
            let is_member_already = self.cores[core].is_in_crew && work == Work::Piece;
            let mut delay = self.hardware.hand_over;
            if is_asleep && !is_member_already {
                woken += 1;
                delay += self.hardware.wake_up * f64::from((woken + 1).ilog2());
            }
            self.start(core, work, cost, delay);
        }
    }

    fn take_work(&mut self, core: usize) -> Option<(Work, Cost)> {
        let is_in_crew = self.cores[core].is_in_crew;
        if !is_in_crew && self.places_in_crew > 0 {
            self.places_in_crew -= 1;
            self.cores[core].is_in_crew = true;
            return Some((Work::Serial, Cost { seconds: 0.0, bytes: 0 }));
        }
        if is_in_crew == self.has_crew
            && let Some(piece) = self.pieces.pop_front()
        {
            return Some((Work::Piece, piece));
        }
        if is_in_crew {
            return None;
        }
        let (id, cost) = self.graph.take(0, usize::MAX)?;
        Some((Work::Task(id), cost))
    }

    /// Moves the clock to the next moment at which a core finishes.
    fn advance(&mut self) {
        self.dispatch();
        let share = self.share_of_bandwidth();
        let speed = |running: &Running| (share / running.bytes_per_second).min(1.0);
        let all_running = self.cores.iter().filter_map(|core| core.running);
        let step = all_running.map(|running| running.seconds / speed(&running)).min_by(f64::total_cmp);
        let step = step.expect("a recording has no deadlock");
        self.now += step;
        for core in &mut self.cores {
            let Some(running) = &mut core.running else { continue };
            if running.seconds / speed(running) > step {
                running.seconds -= step * speed(running);
                continue;
            }
            if let Work::Task(id) = running.work {
                self.graph.finish(id);
            }
            core.running = None;
            core.idle_since = self.now;
        }
    }

    /// The most bytes a second that any one core gets. Cores that need less than an equal share leave the rest to others.
    fn share_of_bandwidth(&self) -> f64 {
        let mut demands: Vec<f64> =
            self.cores.iter().filter_map(|core| Some(core.running?.bytes_per_second)).collect();
        demands.sort_by(f64::total_cmp);
        let mut left = self.hardware.bandwidth;
        for (served, demand) in demands.iter().enumerate() {
            let equal_share = left / (demands.len() - served) as f64;
            if *demand > equal_share {
                return equal_share;
            }
            left -= demand;
        }
        f64::INFINITY
    }
}
