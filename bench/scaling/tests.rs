//! The simulator on recordings whose times can be worked out by hand.

mod simulator;

use halfstep_kernels::threads::Placement;
use halfstep_kernels::threads::recording::{Cost, Event};

use crate::simulator::{Hardware, replay};

const IDEAL: Hardware = Hardware { cores: 4, bandwidth: f64::INFINITY, wake_up: 0.0, hand_over: 0.0 };
const ONE_SECOND: Cost = Cost { seconds: 1.0, bytes: 100 };

#[test]
fn pieces_are_shared_until_memory_or_waking_sets_the_pace() {
    let events = [Event::Serial(ONE_SECOND), Event::ForEach(vec![ONE_SECOND; 8])];
    assert_eq!(replay(&events, IDEAL), 3.0);
    assert_eq!(replay(&events, Hardware { cores: 1, ..IDEAL }), 9.0);
    assert_eq!(replay(&events, Hardware { bandwidth: 200.0, ..IDEAL }), 5.0);
    // The third worker is woken by one of the first two.
    assert_eq!(replay(&events, Hardware { wake_up: 0.25, ..IDEAL }), 3.5);
}

#[test]
fn a_crew_takes_its_members_from_the_tasks() {
    let task = Event::Spawn { placement: Placement { deadline: 0, home: 0 }, after: 0..0, cost: ONE_SECOND };
    let mut events = vec![Event::TasksBegin, Event::CrewBegins(3)];
    events.extend(vec![task; 6]);
    events.extend([Event::ForEach(vec![ONE_SECOND; 6]), Event::CrewEnds, Event::FinishDue(0)]);
    assert_eq!(replay(&events, IDEAL), 3.0);
}

#[test]
fn a_chain_of_tasks_gains_nothing_from_cores() {
    let link = |id: usize| Event::Spawn {
        placement: Placement { deadline: 0, home: 0 },
        after: id.saturating_sub(1)..id,
        cost: ONE_SECOND,
    };
    assert_eq!(replay(&[Event::TasksBegin, link(0), link(1), link(2), Event::FinishDue(0)], IDEAL), 3.0);
}
