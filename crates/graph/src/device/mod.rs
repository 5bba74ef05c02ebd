//! Where executables run.

mod cores;

use std::borrow::Cow;

use halfstep_comm::Ranks;
use halfstep_dense::Observer;
use halfstep_kernels::{Isa, Machine, MachineError, Team, allowed_cores};

pub(crate) use self::cores::Claim;
use crate::engine::{Held, Host};
use crate::{Binding, Error, Executable};

/// Replicas of the model are threads, with a channel between each two.
const MOST_REPLICAS: usize = 1024;

/// Something that can run executables. Until it is attached, it is only a description and holds nothing.
pub trait Device {
    /// The instruction set to compile for, or `None` for this machine's.
    fn target(&self) -> Option<Isa>;

    /// Its threads for each replica, or `None` for one on each core.
    fn thread_count(&self) -> Option<usize>;

    #[doc(hidden)]
    fn attach(&self) -> Result<Box<dyn Attached>, Error>;
}

/// A device that is being held. These two traits cannot be named outside the crate, so they are free to change.
pub trait Attached {
    /// Makes room for the executable's memory, and sets its variables to their first values.
    fn load(self: Box<Self>, executable: &Executable) -> Result<Box<dyn Backend>, Error>;
}

/// An executable on a device. The engine has checked every argument, and the device's memory stays behind copies.
pub trait Backend: Send + Sync {
    fn replicas(&self) -> usize;
    fn ranks(&self) -> &Ranks;
    fn threads(&self) -> usize;
    fn run(
        &mut self,
        program: usize,
        bindings: &mut [Binding<'_>],
        held: &mut [Held<'_>],
        observer: &dyn Observer,
    ) -> Result<(), Error>;
    fn variable(&self, replica: usize, variable: usize) -> Result<Cow<'_, [u8]>, Error>;
    fn set_variable(&mut self, replica: usize, variable: usize, bytes: &[u8]) -> Result<(), Error>;
}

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
        halfstep_kernels::Cpu::select(self.isa).map_err(MachineError::from)?;
        let team = Team::new(self.threads)?;
        let claim = self.exclusive.then(|| Claim::first_free(team.size())).transpose()?;
        let team = claim.as_ref().map_or(Ok(team), |claim| Team::on_cores(&claim.cores))?;
        Ok(Box::new(Cores { isa: self.isa, team, claim, ranks: self.ranks.clone() }))
    }
}

struct Cores {
    isa: Option<Isa>,
    team: Team,
    claim: Option<Claim>,
    ranks: Ranks,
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
        Ok(Box::new(Host::new(executable, Machine { cpu, team: self.team }, (self.ranks, 1), self.claim)?))
    }
}

/// Any number of replicas in one process, for testing without the hardware. It runs an executable for any
/// instruction set, with the portable kernels.
#[derive(Clone, Debug)]
#[must_use]
pub struct Model {
    replicas: usize,
    threads: Option<usize>,
}

impl Model {
    /// So many replicas, up to 1024.
    pub fn new(replicas: usize) -> Self {
        Self { replicas, threads: None }
    }

    /// The number of threads that the replicas share, beside one of their own each.
    pub fn threads(self, threads: impl Into<Option<usize>>) -> Self {
        Self { threads: threads.into(), ..self }
    }
}

impl Device for Model {
    fn target(&self) -> Option<Isa> {
        Some(Isa::Portable)
    }

    fn thread_count(&self) -> Option<usize> {
        self.threads
    }

    fn attach(&self) -> Result<Box<dyn Attached>, Error> {
        let _span = tracing::info_span!("attach").entered();
        if !(1..=MOST_REPLICAS).contains(&self.replicas) {
            return Err(Error::Device(format!(
                "replicas must be from 1 to {MOST_REPLICAS}, not {}",
                self.replicas
            )));
        }
        Ok(Box::new((Machine::new(self.target(), self.threads)?, self.replicas)))
    }
}

impl Attached for (Machine, usize) {
    fn load(self: Box<Self>, executable: &Executable) -> Result<Box<dyn Backend>, Error> {
        Ok(Box::new(Host::new(executable, self.0, (Ranks::default(), self.1), None)?))
    }
}
