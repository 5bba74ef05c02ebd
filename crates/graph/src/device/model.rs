//! The device whose replicas are threads of one process.

use halfstep_comm::Ranks;
use halfstep_kernels::{Isa, Machine};

use super::{Attached, Backend, Device};
use crate::engine::{Host, Resources};
use crate::{Error, Executable};

/// Replicas of the model are threads, with a channel between each two.
const MOST_REPLICAS: usize = 1024;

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
        let (machine, replicas) = *self;
        let resources = Resources {
            machine,
            ranks: Ranks::default(),
            model_replicas: Some(replicas),
            claim: None,
            gpu: None,
        };
        Ok(Box::new(Host::new(executable, resources)?))
    }
}
