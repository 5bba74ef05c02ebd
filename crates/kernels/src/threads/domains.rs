//! NUMA domains: the groups of cores that each have some of the memory nearest to them.

use crate::os;

/// The domains of some cores, numbered from zero without gaps.
#[derive(Debug)]
pub(super) struct Domains {
    /// The domain of each core, by the core's number.
    of_cores: Vec<usize>,
    count: usize,
}

impl Domains {
    /// All cores in one domain.
    pub(super) const ONE: Self = Self { of_cores: Vec::new(), count: 1 };

    pub(super) fn of(cores: &[usize]) -> Self {
        Self::from_nodes(cores, os::node_of_core)
    }

    fn from_nodes(cores: &[usize], node_of_core: impl Fn(usize) -> Option<usize>) -> Self {
        let mut nodes = Vec::new();
        let mut of_cores = vec![0; cores.iter().max().map_or(0, |last| last + 1)];
        for &core in cores {
            let node = node_of_core(core);
            if !nodes.contains(&node) {
                nodes.push(node);
            }
            of_cores[core] = nodes.iter().take_while(|&&other| other != node).count();
        }
        Self { of_cores, count: nodes.len().max(1) }
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// The domain in which the calling thread runs. Threads are not pinned, but the system seldom moves one so far.
    pub(super) fn current(&self) -> usize {
        if self.count == 1 {
            return 0;
        }
        os::current_core().and_then(|core| self.of_cores.get(core).copied()).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_nodes_with_allowed_cores_become_domains() {
        let domains = Domains::from_nodes(&[2, 3, 6, 7], |core| Some(core / 2));
        assert_eq!(domains.count(), 2);
        assert_eq!(domains.of_cores, [0, 0, 0, 0, 0, 0, 1, 1]);
        assert_eq!(Domains::from_nodes(&[0, 1], |_| None).count(), 1);
    }
}
