//! The backend of the devices that compute in the host's own memory. Each replica is a thread.

use std::borrow::Cow;

use halfstep_comm::{Alone, InProcess};
use halfstep_dense::Observer;
use halfstep_kernels::{Machine, Pinned, memory};

use super::Held;
use super::replica::{Replica, Run};
use crate::device::{Backend, Claim};
use crate::{Binding, Error, Executable};

pub(crate) struct Host {
    executable: Executable,
    machine: Machine,
    replicas: Vec<Replica>,
    claim: Option<Claim>,
}

impl Host {
    pub(crate) fn new(
        executable: &Executable,
        machine: Machine,
        replicas: usize,
        claim: Option<Claim>,
    ) -> Result<Self, Error> {
        let plan = executable.plan();
        let bytes = plan.declared.variables.iter().map(|variable| variable.bytes() as u128).sum::<u128>()
            + plan.arena_bytes as u128;
        memory::require(bytes * replicas as u128)?;
        let _pinned = claim.as_ref().map(|claim| Pinned::to(&claim.cores));
        let replicas = (0..replicas).map(|_| Replica::new(executable, &machine)).collect::<Result<_, _>>()?;
        Ok(Self { executable: executable.clone(), machine, replicas, claim })
    }
}

impl Backend for Host {
    fn replicas(&self) -> usize {
        self.replicas.len()
    }

    fn threads(&self) -> usize {
        self.machine.team.size()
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
        if let [replica] = &mut self.replicas[..] {
            return replica.run(
                program,
                &Run { plan, machine, communicator: &Alone, observer },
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
                replica.run(program, &Run { plan, machine, communicator, observer }, &mut bindings, held)
            },
        );
        // The others only find that the replica that failed is gone.
        results
            .into_iter()
            .filter_map(Result::err)
            .min_by_key(|error| matches!(error, Error::Communication(_)))
            .map_or(Ok(()), Err)
    }

    fn variable(&self, replica: usize, variable: usize) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.replicas[replica].memory.variables[variable])
    }

    fn set_variable(&mut self, replica: usize, variable: usize, bytes: &[u8]) {
        self.replicas[replica].memory.variables[variable].copy_from_slice(bytes);
    }
}
