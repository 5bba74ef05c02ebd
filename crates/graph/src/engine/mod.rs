//! Runs the programs of an executable on a device. This file checks the host's arguments; the others do the work.

mod binding;
mod dispatch;
mod formula;
mod gpu;
mod host;
mod memory;
mod passes;
mod product;
mod replica;
mod run;
mod shard;
mod solver;
mod tables;
mod warnings;

use std::borrow::Cow;
use std::mem::take;

use bytemuck::{cast_slice, cast_slice_mut};
use halfstep_comm::{Grid, Ranks};
use halfstep_dense::matrix::part_on;
use halfstep_dense::{Observer, Report};
use halfstep_gpu::{Gpu, Usage};
use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{Cpu, DefaultFloatMode, Matrix, Order, Team};

pub use self::binding::Binding;
use self::binding::check_values;
pub(crate) use self::host::{Host, Resources};
pub use self::memory::Held;
use self::memory::Lent;
pub(crate) use self::product::{Scratch, multiply};
use self::warnings::Warnings;
use crate::device::{Attached, Backend};
use crate::plan::{FactorSlot, Kind, Place};
use crate::{DType, Device, Direction, Element, Error, Executable};

/// An executable on a device, with its variables. It holds the device until it is dropped. `'h` is the life of what
/// the host lends to it.
pub struct Engine<'h> {
    executable: Executable,
    backend: Box<dyn Backend>,
    /// For each replica.
    held: Vec<Held<'h>>,
    /// For each stream, whether the run that is being checked binds it. It is kept so that a run allocates nothing.
    is_bound: Vec<bool>,
    /// Of the latest run.
    warnings: Warnings,
}

impl<'h> Engine<'h> {
    /// Attaches `device`, and gives the variables their first values.
    pub fn new(executable: &Executable, device: &dyn Device) -> Result<Self, Error> {
        let _mode = DefaultFloatMode::enter();
        Self::on(executable, device.attach()?)
    }

    pub(crate) fn on(executable: &Executable, device: Box<dyn Attached>) -> Result<Self, Error> {
        let backend = tracing::info_span!("prepare").in_scope(|| device.load(executable))?;
        let held = (0..backend.replicas()).map(|_| Held::new(&executable.plan().declared)).collect();
        let is_bound = vec![false; executable.plan().declared.streams.len()];
        Ok(Self { executable: executable.clone(), backend, held, is_bound, warnings: Warnings::default() })
    }

    /// What it runs.
    pub fn executable(&self) -> &Executable {
        &self.executable
    }

    /// The number of replicas in this process.
    pub fn replicas(&self) -> usize {
        self.held.len()
    }

    /// The processes that hold replicas. If there are several, all read and write a variable together, and only the
    /// first one's values count.
    #[doc(hidden)]
    pub fn ranks(&self) -> &Ranks {
        self.backend.ranks()
    }

    /// The threads that a replica has.
    pub fn threads(&self) -> usize {
        self.team().size()
    }

    /// Those threads, for work of the host between programs.
    #[doc(hidden)]
    pub fn team(&self) -> &Team {
        self.backend.team()
    }

    /// The device, and for a GPU the bytes that have gone to it and back since it was attached.
    pub fn usage(&self) -> Usage {
        self.backend.usage()
    }

    /// The GPU that it holds, which counts its transfers and waits.
    pub fn gpu(&self) -> Option<&Gpu> {
        self.backend.gpu()
    }

    /// Runs a program. Each input that it uses must be bound or lent, and an output without a binding is dropped.
    ///
    /// The bindings are checked before anything runs. If a step fails, the steps before it stand.
    pub fn run(&mut self, program: &str, bindings: &mut [Binding<'_>]) -> Result<(), Error> {
        self.run_observed(program, bindings, &())
    }

    /// [`run`](Self::run), with the solver's progress, and cancellation between steps and within the solver.
    pub fn run_observed(
        &mut self,
        program: &str,
        bindings: &mut [Binding<'_>],
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let _mode = DefaultFloatMode::enter();
        let _span = tracing::info_span!("program", name = program).entered();
        self.warnings = Warnings::default();
        let index = self.executable.find_program(program)?;
        self.check_bindings(program, index, bindings)?;
        let result = self.backend.run(index, bindings, &mut self.held, observer);

        self.warnings = take(&mut self.held[0].warnings);
        for (replica, held) in self.held.iter_mut().enumerate().skip(1) {
            self.warnings.add_from(replica, take(&mut held.warnings).texts());
        }
        result?;
        if !self.executable.plan().declared.factors.is_empty() {
            self.warnings.gather(self.backend.ranks().all())?;
        }
        Ok(())
    }

    /// What the solver had to say about accuracy in the latest run, even if that failed later: each different warning
    /// of every step and replica. One that the first replica does not share names its replica.
    pub fn warnings(&self) -> &[String] {
        self.warnings.texts()
    }

    /// Finds the stream of each binding, and checks that the program with this `index` has all that it needs.
    fn check_bindings(
        &mut self,
        program: &str,
        index: usize,
        bindings: &mut [Binding<'_>],
    ) -> Result<(), Error> {
        let streams = &self.executable.plan().declared.streams;
        let transfers = &self.executable.0.transfers[index];
        let refuse = |reason| Err(Error::Program { program: program.to_owned(), reason });
        for &stream in transfers.keys() {
            self.is_bound[stream] = false;
        }
        for binding in bindings {
            binding.stream = self.executable.find_stream(binding.name, binding.direction())?;
            let Some(&steps) = transfers.get(&binding.stream) else {
                return refuse(format!("does not use the stream {:?}", binding.name));
            };
            if self.is_bound[binding.stream] {
                return refuse(format!("was given the stream {:?} twice", binding.name));
            }
            self.is_bound[binding.stream] = true;
            self.check(binding, steps)?;
        }
        let is_given = |stream: usize| self.held[0].lent[stream].is_some() || self.is_bound[stream];
        if let Some(&missing) = transfers
            .keys()
            .find(|&&stream| streams[stream].direction == Direction::Input && !is_given(stream))
        {
            return refuse(format!("needs the input {:?}", streams[missing].name));
        }
        Ok(())
    }

    /// Lends the value of an input stream to all later runs. Factors that are made from it keep reading it.
    pub fn lend<T: Element>(&mut self, name: &str, values: &'h [T]) -> Result<(), Error> {
        self.lend_bytes(name, T::DTYPE, cast_slice(values))
    }

    #[doc(hidden)]
    pub fn lend_bytes(&mut self, name: &str, dtype: DType, bytes: &'h [u8]) -> Result<(), Error> {
        let _mode = DefaultFloatMode::enter();
        let stream = self.executable.find_stream(name, Direction::Input)?;
        self.check(&Binding { stream, ..Binding::input_bytes(name, dtype, bytes) }, 1)?;
        let values = bytes.chunks(self.executable.plan().declared.streams[stream].bytes()).cycle();
        self.held
            .iter_mut()
            .zip(values)
            .for_each(|(held, bytes)| held.lent[stream] = Some(Lent::Borrowed(bytes, Order::RowMajor)));
        Ok(())
    }

    /// As [`lend`](Self::lend), with the same matrix for every replica. One in column-major order is copied only
    /// if more than the solver reads it.
    pub fn lend_matrix(&mut self, name: &str, matrix: Matrix<'h>) -> Result<(), Error> {
        let (stream, plan) = (self.executable.find_stream(name, Direction::Input)?, self.executable.plan());
        let (signature, shape) = (&plan.declared.streams[stream], [matrix.rows(), matrix.columns()]);
        let dtype = DType::of_matrix(matrix.is_complex());
        if signature.dtype != dtype
            || !(signature.shape == shape || signature.shape == shape[..1] && shape[1] == 1)
        {
            let reason = format!("is {}{:?}, not {dtype}{shape:?}", signature.dtype, signature.shape);
            return Err(Error::Binding { name: name.to_owned(), reason });
        }
        let suits_solver = !self.executable.0.row_major_streams.contains(&stream);
        let order = if shape.contains(&1) { Order::RowMajor } else { matrix.order() };
        for held in &mut self.held {
            held.lent[stream] =
                Some(match matrix.lent_values().filter(|_| order == Order::RowMajor || suits_solver) {
                    Some(values) => Lent::Borrowed(cast_slice(values), order),
                    None => {
                        let mut own = Buffer::zeros(matrix.values().len(), 1)?;
                        matrix.copy_by_rows(Cpu::PORTABLE, &mut own);
                        Lent::Copied(own)
                    }
                });
        }
        Ok(())
    }

    /// Lends only this process's [part](part_on) of an input that nothing reads but the `factors`, on their grid.
    #[doc(hidden)]
    pub fn lend_share(&mut self, name: &str, factors: &str, share: &'h Matrix<'_>) -> Result<(), Error> {
        let (stream, slot) =
            (self.executable.find_stream(name, Direction::Input)?, self.executable.find_factors(factors)?);
        let FactorSlot { n, settings, .. } = self.executable.plan().declared.factors[slot];
        let (rows, columns) = settings.grid.unwrap_or((1, 1));
        let part = part_on(Grid::new(&*self.ranks().0, rows, columns)?, n, settings.block_for(n));
        let is_only_factored = self.executable.plan().instructions().all(|own| {
            let others = match own.kind {
                Kind::Factor(own) if own == slot => &[],
                Kind::Solve(solved) if solved == slot => &own.reads[..1],
                _ => &own.reads[..],
            };
            others.iter().all(|read| read.place != Place::Stream(stream))
        });
        let fits = part.shape() == (share.rows(), share.columns())
            && self.executable.plan().declared.streams[stream].dtype == DType::of_matrix(share.is_complex());
        if !is_only_factored || self.replicas() > 1 || !fits {
            return Err(Error::Binding {
                name: name.to_owned(),
                reason: "cannot be lent in parts".to_owned(),
            });
        }
        self.held[0].lent[stream] = Some(Lent::Share(share.borrowed()));
        Ok(())
    }

    /// Whether some factors still read their matrix at any of `addresses`.
    #[doc(hidden)]
    pub fn factors_borrow(&self, addresses: std::ops::Range<usize>) -> bool {
        let mut all = self.held.iter().flat_map(|held| held.factors.iter().flatten());
        all.any(|(factors, _)| addresses.contains(&factors.matrix().values().as_ptr().addr()))
    }

    /// Reads a variable between programs: that of the first replica, or with room for all, that of each.
    pub fn get<T: Element>(&self, name: &str, values: &mut [T]) -> Result<(), Error> {
        self.get_bytes(name, T::DTYPE, cast_slice_mut(values))
    }

    #[doc(hidden)]
    pub fn get_bytes(&self, name: &str, dtype: DType, bytes: &mut [u8]) -> Result<(), Error> {
        let _mode = DefaultFloatMode::enter();
        let (variable, len) = self.variable(name, (dtype, bytes))?;
        for (replica, bytes) in bytes.chunks_mut(len).enumerate() {
            let found = self.backend.variable(replica, variable)?;
            bytes[..found.len()].copy_from_slice(&found);
        }
        Ok(())
    }

    /// The first replica's variable as it is stored, without a copy where the device allows.
    #[doc(hidden)]
    pub fn bytes(&self, name: &str) -> Result<Cow<'_, [u8]>, Error> {
        self.backend.variable(0, self.executable.find_variable(name)?)
    }

    /// Writes a variable between programs: one value for all replicas, or one for each.
    pub fn set<T: Element>(&mut self, name: &str, values: &[T]) -> Result<(), Error> {
        self.set_bytes(name, T::DTYPE, cast_slice(values))
    }

    #[doc(hidden)]
    pub fn set_bytes(&mut self, name: &str, dtype: DType, bytes: &[u8]) -> Result<(), Error> {
        let _mode = DefaultFloatMode::enter();
        if !self.ranks().is_first() {
            return self.backend.set_variable(0, self.executable.find_variable(name)?, &[]);
        }
        let (variable, len) = self.variable(name, (dtype, bytes))?;
        (0..self.replicas())
            .zip(bytes.chunks(len).cycle())
            .try_for_each(|(replica, bytes)| self.backend.set_variable(replica, variable, bytes))
    }

    /// Whether the rows of a variable are dealt out to several processes: row r is number r / count on rank r mod
    /// count. Each rank has room for the same number of rows.
    #[doc(hidden)]
    pub fn is_dealt_out(&self, name: &str) -> Result<bool, Error> {
        let variable = self.executable.find_variable(name)?;
        Ok(self.ranks().all().size() > 1 && self.executable.plan().declared.variables[variable].is_sharded)
    }

    /// What this process holds of a variable. No other process takes part.
    #[doc(hidden)]
    pub fn own_bytes(&self, name: &str) -> Result<Cow<'_, [u8]>, Error> {
        if self.ranks().all().size() == 1 {
            return self.bytes(name);
        }
        self.backend.shard(self.executable.find_variable(name)?)
    }

    /// Sets what [`own_bytes`](Self::own_bytes) gives.
    #[doc(hidden)]
    pub fn set_own_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let count = self.ranks().all().size();
        let variable = self.executable.find_variable(name)?;
        let declared = &self.executable.plan().declared.variables[variable];
        if count == 1 || bytes.len() != declared.bytes_among(count) {
            // This also names a wrong length.
            self.variable(name, (declared.dtype, bytes))?;
            return self.set_bytes(name, declared.dtype, bytes);
        }
        self.backend.set_shard(variable, bytes)
    }

    /// The first replica's report of the latest factorisation or solve with the factors `name`.
    /// [`warnings`](Self::warnings) covers the other replicas and the earlier steps.
    pub fn report(&self, name: &str) -> Result<&Report, Error> {
        let factors = &self.held[0].factors[self.executable.find_factors(name)?];
        factors.as_ref().map(|(_, report)| report).ok_or_else(|| Error::NotFactored(name.to_owned()))
    }

    /// The [report](Self::report) of each set of factors that has one.
    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.held[0].factors.iter().flatten().map(|(_, report)| report)
    }

    fn check(&self, binding: &Binding<'_>, steps: u64) -> Result<(), Error> {
        let signature = &self.executable.plan().declared.streams[binding.stream];
        let copies = if signature.per_replica { self.replicas() as u64 } else { 1 };
        check_values(
            binding.name,
            (signature.dtype, &signature.shape),
            [copies, copies.saturating_mul(steps)],
            (binding.dtype, binding.view()),
        )
    }

    /// The number of a variable that `given` fits, and the bytes of one replica's.
    fn variable(&self, name: &str, given: (DType, &[u8])) -> Result<(usize, usize), Error> {
        let index = self.executable.find_variable(name)?;
        let variable = &self.executable.plan().declared.variables[index];
        check_values(name, (variable.dtype, &variable.shape), [1, self.replicas() as u64], given)
            .map(|()| (index, variable.bytes()))
    }
}

impl std::fmt::Debug for Engine<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("replicas", &self.replicas()).finish_non_exhaustive()
    }
}
