//! The device that is a GPU, with some of this machine's threads beside it.

use std::fs::File;

use halfstep_comm::Ranks;
use halfstep_gpu::{Adapter, AdapterKind, Restrictions, adapters};
use halfstep_kernels::Isa;

use super::{Attached, Cpu, Device, locks};
use crate::Error;

/// A GPU. Variables stay in its memory between programs. The host's threads check indices and factor panels.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Gpu {
    host: Cpu,
    adapter: Option<usize>,
    exclusive: bool,
    /// This process's number among the ranks on its machine.
    rank_on_node: usize,
    restrictions: Restrictions,
}

/// An attached GPU, with its lock if it is held exclusively.
pub(crate) struct HeldGpu {
    pub(crate) gpu: halfstep_gpu::Gpu,
    _lock: Option<File>,
}

impl Gpu {
    /// The first adapter.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of the adapter, as in [`adapters`](Self::adapters).
    pub fn adapter(self, number: impl Into<Option<usize>>) -> Self {
        Self { adapter: number.into(), ..self }
    }

    /// Whether to take the first adapter that no other exclusive device holds, or the chosen one if none holds that.
    /// It is free again when the engine is dropped or the process ends in any way.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// The number of the host's threads.
    pub fn threads(self, threads: impl Into<Option<usize>>) -> Self {
        Self { host: self.host.threads(threads), ..self }
    }

    /// The host's instruction set, as for a [`Cpu`].
    pub fn isa(self, isa: impl Into<Option<Isa>>) -> Self {
        Self { host: self.host.isa(isa), ..self }
    }

    /// Makes this process one replica among others. The ranks of a machine take its adapters in turn.
    #[doc(hidden)]
    pub fn ranks(self, ranks: Ranks, rank_on_node: usize) -> Self {
        Self { host: self.host.ranks(ranks), rank_on_node, ..self }
    }

    #[doc(hidden)]
    pub fn restrictions(self, restrictions: Restrictions) -> Self {
        Self { restrictions, ..self }
    }

    /// This machine's adapters, each with whether an exclusive device holds it.
    pub fn adapters() -> Result<Vec<(Adapter, bool)>, Error> {
        let with_state = |adapter: Adapter| {
            let is_held = locks::is_held(&lock_name(&adapter));
            (adapter, is_held)
        };
        Ok(adapters()?.into_iter().map(with_state).collect())
    }

    fn hold(&self) -> Result<HeldGpu, Error> {
        let all = adapters()?;
        let candidates = candidates(&all, self.adapter, self.rank_on_node)?;
        for adapter in &candidates {
            let lock = if self.exclusive { locks::lock(&lock_name(adapter))? } else { None };
            if lock.is_some() || !self.exclusive {
                let gpu = halfstep_gpu::Gpu::attach_restricted(adapter.number, &self.restrictions)?;
                return Ok(HeldGpu { gpu, _lock: lock });
            }
        }
        Err(Error::GpusBusy { adapters: candidates.iter().map(|adapter| adapter.number).collect() })
    }
}

impl Device for Gpu {
    fn target(&self) -> Option<Isa> {
        self.host.target()
    }

    fn thread_count(&self) -> Option<usize> {
        self.host.thread_count()
    }

    fn attach(&self) -> Result<Box<dyn Attached>, Error> {
        let _span = tracing::info_span!("attach").entered();
        let mut cores = self.host.take_cores()?;
        cores.gpu = Some(self.hold()?);
        Ok(Box::new(cores))
    }
}

/// The adapters that a process may take, in its order of preference.
///
/// Unless one is chosen, these are all of the best kind: a job would wait for its rank on a lesser one.
fn candidates(all: &[Adapter], chosen: Option<usize>, rank_on_node: usize) -> Result<Vec<&Adapter>, Error> {
    if let Some(number) = chosen {
        let adapter =
            all.get(number).ok_or(halfstep_gpu::Error::NoSuchAdapter { number, count: all.len() })?;
        return Ok(vec![adapter]);
    }
    let kinds: Vec<_> = all.iter().map(|adapter| adapter.kind).collect();
    Ok(in_turn(&kinds, rank_on_node).map(|number| &all[number]).collect())
}

/// The numbers of the first kind among `kinds`, starting with the turn of this rank.
fn in_turn(kinds: &[AdapterKind], rank_on_node: usize) -> impl Iterator<Item = usize> + use<> {
    let count = kinds.iter().take_while(|&&kind| kind == kinds[0]).count();
    (0..count).map(move |place| (rank_on_node + place) % count)
}

/// By its place on the bus where that is known, since processes that see other adapters number them otherwise.
fn lock_name(adapter: &Adapter) -> String {
    match &adapter.bus {
        Some(bus) => format!("gpu-{}", bus.replace(':', "-")),
        None => format!("gpu-{}", adapter.number),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_take_the_best_adapters_in_turn() {
        use AdapterKind::{Discrete, Integrated, Software};
        let kinds = [Discrete, Discrete, Discrete, Integrated, Software];
        let of_rank = |rank| Vec::from_iter(in_turn(&kinds, rank));
        assert_eq!(of_rank(0), [0, 1, 2]);
        assert_eq!(of_rank(2), [2, 0, 1]);
        assert_eq!(of_rank(4), [1, 2, 0]);
        assert_eq!(Vec::from_iter(in_turn(&[Software], 3)), [0]);
    }
}
