//! The scheduling policy for tasks: which one a free thread takes next.
//!
//! It has no threads and no clock, so the simulator in `bench/scaling` runs this very code.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::ops::Range;

/// Tasks are numbered from zero, in the order in which they are added.
pub type TaskId = usize;

/// When a task is needed, and where its memory lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// Earlier deadlines run first. A task's deadline is never later than that of a task that depends on it.
    pub deadline: usize,
    /// Tasks with the same home prefer the same NUMA domain, which is this number modulo the count of domains.
    pub home: usize,
}

/// Tasks that wait for others, and tasks that are ready. `W` is what a task does.
#[derive(Debug)]
pub struct TaskGraph<W> {
    /// Every task from the oldest unfinished one on.
    nodes: VecDeque<Node<W>>,
    first_id: TaskId,
    /// For each domain, the deadline and number of its ready tasks.
    ready: Vec<BinaryHeap<Reverse<(usize, TaskId)>>>,
    /// How many tasks of each deadline are unfinished.
    unfinished: BTreeMap<usize, usize>,
}

#[derive(Debug)]
struct Node<W> {
    placement: Placement,
    work: Option<W>,
    unfinished_predecessors: usize,
    successors: Vec<TaskId>,
    is_finished: bool,
}

impl<W> TaskGraph<W> {
    /// An empty graph for a machine with so many NUMA `domains`.
    pub fn new(domains: usize) -> Self {
        let ready = vec![BinaryHeap::new(); domains];
        Self { nodes: VecDeque::new(), first_id: 0, ready, unfinished: BTreeMap::new() }
    }

    /// Adds the next task, which starts only when all tasks in `after` have finished. Returns whether it is ready.
    pub fn add(&mut self, placement: Placement, after: Range<TaskId>, work: W) -> bool {
        let id = self.first_id + self.nodes.len();
        let mut unfinished_predecessors = 0;
        for predecessor in after.start.max(self.first_id)..after.end {
            let node = &mut self.nodes[predecessor - self.first_id];
            assert!(node.placement.deadline <= placement.deadline, "a task is due before its predecessor");
            if !node.is_finished {
                node.successors.push(id);
                unfinished_predecessors += 1;
            }
        }
        let work = Some(work);
        self.nodes.push_back(Node {
            placement,
            work,
            unfinished_predecessors,
            successors: Vec::new(),
            is_finished: false,
        });
        *self.unfinished.entry(placement.deadline).or_default() += 1;
        if unfinished_predecessors == 0 {
            self.make_ready(id, placement);
        }
        unfinished_predecessors == 0
    }

    /// Takes a ready task that is due by `latest`, for a thread in `domain`.
    ///
    /// The earliest deadline comes first, which puts the critical path before the bulk of the work. Among equals, tasks
    /// that are at home in the domain come first, and then the oldest.
    pub fn take(&mut self, domain: usize, latest: usize) -> Option<(TaskId, W)> {
        let heads = self.ready.iter().enumerate().filter_map(|(home, ready)| {
            let &Reverse((deadline, id)) = ready.peek()?;
            Some((deadline, home != domain, id, home))
        });
        let (deadline, _, id, home) = heads.min()?;
        if deadline > latest {
            return None;
        }
        self.ready[home].pop();
        let work = self.nodes[id - self.first_id].work.take()?;
        Some((id, work))
    }

    /// Records that a taken task has finished. Returns how many tasks that made ready.
    pub fn finish(&mut self, id: TaskId) -> usize {
        let node = &mut self.nodes[id - self.first_id];
        node.is_finished = true;
        let deadline = node.placement.deadline;
        let mut newly_ready = 0;
        for successor in std::mem::take(&mut node.successors) {
            let node = &mut self.nodes[successor - self.first_id];
            node.unfinished_predecessors -= 1;
            if node.unfinished_predecessors == 0 {
                let placement = node.placement;
                self.make_ready(successor, placement);
                newly_ready += 1;
            }
        }

        let unfinished = self.unfinished.entry(deadline).or_default();
        *unfinished -= 1;
        if *unfinished == 0 {
            self.unfinished.remove(&deadline);
        }
        while self.nodes.pop_front_if(|node| node.is_finished).is_some() {
            self.first_id += 1;
        }
        newly_ready
    }

    /// Whether every task that is due by `deadline` has finished.
    pub fn has_finished(&self, deadline: usize) -> bool {
        self.unfinished.first_key_value().is_none_or(|(&earliest, _)| earliest > deadline)
    }

    fn make_ready(&mut self, id: TaskId, placement: Placement) {
        let domain = placement.home % self.ready.len();
        self.ready[domain].push(Reverse((placement.deadline, id)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(graph: &mut TaskGraph<char>, domain: usize, latest: usize) -> String {
        let mut order = String::new();
        while let Some((id, name)) = graph.take(domain, latest) {
            order.push(name);
            graph.finish(id);
        }
        order
    }

    #[test]
    fn deadlines_come_before_homes_and_homes_before_age() {
        let mut graph = TaskGraph::new(2);
        for (name, deadline, home) in [('a', 5, 0), ('b', 5, 3), ('c', 5, 1), ('d', 2, 0)] {
            assert!(graph.add(Placement { deadline, home }, 0..0, name));
        }
        assert_eq!(take_all(&mut graph, 1, usize::MAX), "dbca");
    }

    #[test]
    fn a_task_waits_for_all_its_predecessors_and_for_no_other() {
        let mut graph = TaskGraph::new(1);
        let due = |deadline| Placement { deadline, home: 0 };
        graph.add(due(1), 0..0, 'a');
        graph.add(due(1), 0..0, 'b');
        assert!(!graph.add(due(1), 0..2, 'c'));
        graph.add(due(9), 0..1, 'd');
        let (first, _) = graph.take(0, 1).unwrap();
        assert_eq!(take_all(&mut graph, 0, 1), "b");
        assert!(graph.has_finished(0) && !graph.has_finished(1));
        assert_eq!(graph.finish(first), 2);
        assert_eq!(take_all(&mut graph, 0, 1), "c");
        assert!(graph.has_finished(8) && !graph.has_finished(9));
        assert!(graph.add(due(9), 0..3, 'e'));
    }
}
