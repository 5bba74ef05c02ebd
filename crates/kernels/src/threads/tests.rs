//! Teams of real threads, up to 64. `checks/loom` tries every interleaving of a few.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, Mutex};
use std::time::Duration;

use super::recording::{self, Event};
use super::{Placement, Team};

fn team(threads: usize) -> Team {
    Team::new(Some(threads)).unwrap()
}

#[test]
fn more_callers_than_slots_nest_their_jobs_in_one_pool() {
    let team = team(3);
    let sum_below = |end: usize| team.map(0..end, |value| value).into_iter().sum::<usize>();
    std::thread::scope(|scope| {
        for _ in 0..40 {
            scope.spawn(|| {
                for _ in 0..50 {
                    assert_eq!(team.map(0..5, sum_below), [0, 0, 1, 3, 6]);
                }
            });
        }
    });
}

#[test]
fn all_sleeping_workers_wake_and_their_panic_reaches_the_caller() {
    const THREADS: usize = 63;
    let team = team(THREADS);
    let all_awake = Barrier::new(THREADS);
    let caller = std::thread::current().id();
    for fails in [true, false] {
        std::thread::sleep(Duration::from_millis(50));
        let work = |_| {
            all_awake.wait();
            if fails && std::thread::current().id() != caller {
                std::panic::resume_unwind(Box::new("a worker fails"));
            }
        };
        assert_eq!(catch_unwind(AssertUnwindSafe(|| team.for_each(0..THREADS, work))).is_err(), fails);
    }
}

#[test]
fn each_item_meets_one_scratch() {
    let mut sums = [0; 3];
    team(2).for_each_with(&mut sums, 1..=1000, |sum, item| *sum += item);
    assert_eq!(sums.iter().sum::<u32>(), 500_500);
}

#[test]
fn a_crew_does_each_piece_of_each_round_once() {
    for (threads, size, pieces) in [(1, 4, 3), (2, 2, 2), (64, 16, 16), (64, 5, 150)] {
        let mut counts = vec![0; pieces];
        team(threads).with_crew(size, |crew| {
            for round in 0..300 {
                crew.for_each(&mut counts, |count| {
                    assert_eq!(*count, round);
                    *count += crew.map(0..2, |half| half).iter().sum::<usize>();
                });
            }
        });
        assert!(counts.iter().all(|&count| count == 300));
    }
}

#[test]
fn the_members_of_a_crew_work_at_the_same_time() {
    let all_inside = Barrier::new(6);
    let passed = team(6).with_crew(6, |crew| crew.map(0..6, |_| all_inside.wait().is_leader()));
    assert_eq!(passed.iter().filter(|&&is_leader| is_leader).count(), 1);
}

/// Chains of steps, each of which forks into four tasks that the next step joins.
#[test]
fn tasks_run_after_their_predecessors_and_by_their_deadline() {
    const CHAINS: usize = 20;
    const STEPS: usize = 30;
    for threads in [1, 2, 64] {
        let done: Vec<_> = (0..CHAINS).map(|_| AtomicUsize::new(0)).collect();
        team(threads).with_tasks(|tasks| {
            let mut last = vec![0..0; CHAINS];
            for step in 0..STEPS {
                for (home, (done, last)) in done.iter().zip(&mut last).enumerate() {
                    let first = tasks.next_id();
                    for _ in 0..4 {
                        tasks.spawn(Placement { deadline: step + home % 3, home }, last.clone(), move || {
                            assert_eq!(done.fetch_add(1, Ordering::Relaxed) / 4, step);
                        });
                    }
                    *last = first..tasks.next_id();
                }
                tasks.finish_due(step);
                assert_eq!(done[0].load(Ordering::Relaxed), 4 * (step + 1));
            }
            tasks.finish_all();
        });
        assert!(done.iter().all(|done| done.load(Ordering::Relaxed) == 4 * STEPS));
    }
}

#[test]
fn the_panic_of_a_task_reaches_the_caller_and_stops_its_successors() {
    let ran = Mutex::new(Vec::new());
    let placement = Placement { deadline: 0, home: 0 };
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        team(4).with_tasks(|tasks| {
            tasks.spawn(placement, 0..0, || ran.lock().unwrap().push(0));
            tasks.spawn(placement, 0..1, || panic!("a task fails"));
            tasks.spawn(placement, 1..2, || ran.lock().unwrap().push(2));
            tasks.finish_all();
        });
    }));
    assert!(outcome.is_err());
    assert_eq!(*ran.lock().unwrap(), [0]);
}

#[test]
fn a_recording_has_each_piece_with_its_traffic() {
    let team = Team::recorded(8);
    let events = recording::record(|| {
        team.for_each([10, 20], |bytes| team.for_each([bytes, 1], recording::count_traffic));
        team.with_tasks(|tasks| {
            tasks.spawn(Placement { deadline: 3, home: 1 }, 0..0, || recording::count_traffic(7))
        });
    });
    let parallel: Vec<_> = events.iter().filter(|event| !matches!(event, Event::Serial(_))).collect();
    let [Event::ForEach(pieces), Event::TasksBegin, Event::Spawn { placement, cost, .. }] = parallel[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!(pieces.iter().map(|piece| piece.bytes).collect::<Vec<_>>(), [11, 21]);
    assert_eq!((placement.deadline, cost.bytes), (3, 7));
}
