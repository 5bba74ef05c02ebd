//! The backend of every device. Each replica is a thread or a process of the host, and may have a GPU to itself.

use std::borrow::Cow;

use halfstep_comm::{InProcess, Ranks};
use halfstep_dense::Observer;
use halfstep_gpu::{Gpu, Usage};
use halfstep_kernels::{Machine, MachineError, Pinned, Team, memory};

use super::Held;
use super::replica::Replica;
use super::run::Run;
use super::shard::Shard;
use crate::device::{Backend, Claim, HeldGpu};
use crate::{Binding, Error, Executable};

/// What an attached device holds.
pub(crate) struct Resources {
    pub(crate) machine: Machine,
    pub(crate) ranks: Ranks,
    /// The replicas of the model device. Any other has one in each process.
    pub(crate) model_replicas: Option<usize>,
    pub(crate) claim: Option<Claim>,
    pub(crate) gpu: Option<HeldGpu>,
}

pub(crate) struct Host {
    executable: Executable,
    machine: Machine,
    /// There are either several of these, or several `replicas`.
    ranks: Ranks,
    replicas: Vec<Replica>,
    is_model: bool,
    claim: Option<Claim>,
    gpu: Option<HeldGpu>,
}

impl Host {
    pub(crate) fn new(executable: &Executable, resources: Resources) -> Result<Self, Error> {
        let Resources { machine, ranks, model_replicas, claim, gpu } = resources;
        let replicas = model_replicas.unwrap_or(1);
        let (plan, count) = (executable.plan(), ranks.all().size() * replicas);
        let bytes =
            plan.declared.variables.iter().map(|variable| variable.bytes_among(count) as u128).sum::<u128>()
                + plan.arena_bytes as u128;
        memory::require(bytes * replicas as u128)?;
        let _pinned = claim.as_ref().map(|claim| Pinned::to(&claim.cores));
        let replicas = (0..replicas)
            .map(|own| {
                let shard = Shard { replica: ranks.all().member() + own, count };
                Replica::new(executable, &machine, gpu.as_ref().map(|held| &held.gpu), shard)
            })
            .collect::<Result<_, _>>()?;
        let is_model = model_replicas.is_some();
        Ok(Self { executable: executable.clone(), machine, ranks, replicas, is_model, claim, gpu })
    }
}

impl Backend for Host {
    fn replicas(&self) -> usize {
        self.replicas.len()
    }

    fn ranks(&self) -> &Ranks {
        &self.ranks
    }

    fn team(&self) -> &Team {
        &self.machine.team
    }

    fn usage(&self) -> Usage {
        match &self.gpu {
            Some(held) => held.gpu.usage(),
            None if self.is_model => Usage::MODEL,
            None => Usage::CPU,
        }
    }

    fn gpu(&self) -> Option<&Gpu> {
        self.gpu.as_ref().map(|held| &held.gpu)
    }

    fn run(
        &mut self,
        program: usize,
        bindings: &mut [Binding<'_>],
        held: &mut [Held<'_>],
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let _pinned = self.claim.as_ref().map(|claim| Pinned::to(&claim.cores));
        let (plan, machine) = (self.executable.plan(), &self.machine);
        let gpu = self.gpu.as_ref().map(|held| &held.gpu);
        if let [replica] = &mut self.replicas[..] {
            return replica.run(
                &self.executable,
                program,
                &Run { plan, machine, gpu, communicator: &*self.ranks.0, observer },
                bindings,
                &mut held[0],
            );
        }
        let mut own: Vec<Vec<_>> = self.replicas.iter().map(|_| Vec::new()).collect();
        for binding in bindings {
            let per_replica = plan.declared.streams[binding.stream].per_replica;
            own.iter_mut()
                .zip(binding.split(held.len(), per_replica))
                .for_each(|(own, binding)| own.push(binding));
        }
        let results = InProcess::run_with(
            self.replicas.iter_mut().zip(own).zip(held).collect(),
            |communicator, ((replica, mut bindings), held)| {
                replica.run(
                    &self.executable,
                    program,
                    &Run { plan, machine, gpu, communicator, observer },
                    &mut bindings,
                    held,
                )
            },
        );
        let results =
            results.map_err(|cause| MachineError::ThreadStart(self.replicas.len(), cause.to_string()))?;
        // The others only find that the replica that failed is gone.
        results
            .into_iter()
            .filter_map(Result::err)
            .min_by_key(|error| {
                matches!(
                    error,
                    Error::Communication(_) | Error::Solver(halfstep_dense::Error::Communication(_))
                )
            })
            .map_or(Ok(()), Err)
    }

    fn variable(&self, replica: usize, variable: usize) -> Result<Cow<'_, [u8]>, Error> {
        let (declared, others) = (&self.executable.plan().declared.variables[variable], self.ranks.all());
        let own = self.replicas[replica].variable(variable)?;
        let count = others.size() * self.replicas.len();
        if !declared.is_sharded || count == 1 {
            return Ok(own);
        }
        if !self.ranks.is_first() {
            // Each waits to be asked, or the first would have to hold all the shards beside the whole.
            others.receive::<u8>(0, &mut [])?;
            others.send(0, &own)?;
            return Ok(Cow::Borrowed(&[]));
        }
        let mut whole = memory::zeros(declared.bytes(), 1)?;
        let mut theirs = if others.size() > 1 { memory::zeros(own.len(), 1)? } else { Vec::new() };
        for replica in 0..count {
            let held = match self.replicas.get(replica) {
                Some(_) if others.size() > 1 => Some(Cow::Borrowed(&own[..])),
                held => held.map(|held| held.variable(variable)).transpose()?,
            };
            if held.is_none() {
                others.send::<u8>(replica, &[]).and_then(|()| others.receive(replica, &mut theirs))?;
            }
            Shard { replica, count }.put(declared, held.as_deref().unwrap_or(&theirs), &mut whole);
        }
        Ok(Cow::Owned(whole))
    }

    fn shard(&self, variable: usize) -> Result<Cow<'_, [u8]>, Error> {
        self.replicas[0].variable(variable)
    }

    fn set_shard(&mut self, variable: usize, bytes: &[u8]) -> Result<(), Error> {
        self.replicas[0].set_variable(variable, |own| {
            own.copy_from_slice(bytes);
            Ok(())
        })
    }

    fn set_variable(&mut self, replica: usize, variable: usize, bytes: &[u8]) -> Result<(), Error> {
        let (declared, others) = (&self.executable.plan().declared.variables[variable], self.ranks.all());
        let count = others.size() * self.replicas.len();
        self.replicas[replica].set_variable(variable, |own| {
            if !self.ranks.is_first() {
                return Ok(others.receive(0, own)?);
            }
            for other in others.others() {
                Shard { replica: other, count }.take(declared, 0, bytes, own);
                others.send(other, own)?;
            }
            Shard { replica, count }.take(declared, 0, bytes, own);
            Ok(())
        })
    }
}
