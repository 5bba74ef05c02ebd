//! The device that is a set of this machine's cores.

use halfstep_comm::Ranks;
use halfstep_kernels::{Isa, Machine, MachineError, Team, allowed_cores};

use super::cores::{self, Claim};
use super::{Attached, Backend, Device, HeldGpu};
use crate::engine::{Host, Resources};
use crate::{Error, Executable};

/// A set of this machine's cores, and their threads.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Cpu {
    threads: Option<usize>,
    isa: Option<Isa>,
    exclusive: bool,
    ranks: Ranks,
}

impl Cpu {
    /// All cores that the process may use.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of threads, which does not change the results.
    pub fn threads(self, threads: impl Into<Option<usize>>) -> Self {
        Self { threads: threads.into(), ..self }
    }

    /// The instruction set to compile for. An executable for another is then refused.
    pub fn isa(self, isa: impl Into<Option<Isa>>) -> Self {
        Self { isa: isa.into(), ..self }
    }

    /// Whether to take the first set of cores, one for each thread, that no other exclusive device holds, and stay on
    /// them. They are free again when the engine is dropped or the process ends in any way.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// Makes this process one replica among others, which all make the same calls.
    #[doc(hidden)]
    pub fn ranks(self, ranks: Ranks) -> Self {
        Self { ranks, ..self }
    }

    /// The numbers of the cores that the process may use, each with whether an exclusive device holds it.
    pub fn cores() -> Vec<(usize, bool)> {
        allowed_cores().into_iter().map(|core| (core, cores::is_held(core))).collect()
    }

    pub(super) fn take_cores(&self) -> Result<Cores, Error> {
        halfstep_kernels::Cpu::select(self.isa).map_err(MachineError::from)?;
        let team = Team::new(self.threads)?;
        let claim = self.exclusive.then(|| Claim::first_free(team.size())).transpose()?;
        let team = claim.as_ref().map_or(Ok(team), |claim| Team::on_cores(&claim.cores))?;
        Ok(Cores { isa: self.isa, team, claim, ranks: self.ranks.clone(), gpu: None })
    }
}

impl Device for Cpu {
    fn target(&self) -> Option<Isa> {
        self.isa
    }

    fn thread_count(&self) -> Option<usize> {
        self.threads
    }

    fn attach(&self) -> Result<Box<dyn Attached>, Error> {
        let _span = tracing::info_span!("attach").entered();
        Ok(Box::new(self.take_cores()?))
    }
}

pub(super) struct Cores {
    isa: Option<Isa>,
    team: Team,
    claim: Option<Claim>,
    ranks: Ranks,
    pub(super) gpu: Option<HeldGpu>,
}

impl Attached for Cores {
    fn load(self: Box<Self>, executable: &Executable) -> Result<Box<dyn Backend>, Error> {
        use halfstep_kernels::Cpu;
        let compiled = executable.isa();
        if let Some(asked) = self.isa.filter(|&asked| asked != compiled) {
            return Err(Error::OtherTarget { compiled, asked });
        }
        let best = || Cpu::variants().last().map_or(Isa::Portable, |cpu| cpu.isa());
        let cpu = Cpu::select(Some(compiled)).map_err(|cause| Error::Target {
            compiled,
            available: best(),
            cause,
        })?;
        let Self { team, claim, ranks, gpu, .. } = *self;
        let resources = Resources { machine: Machine { cpu, team }, ranks, model_replicas: None, claim, gpu };
        Ok(Box::new(Host::new(executable, resources)?))
    }
}
