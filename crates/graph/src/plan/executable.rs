//! A validated plan, and its file.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use halfstep_dense::Settings;
use halfstep_hpl::Benchmark;
use halfstep_io::tensors::{self, Dtype, Kind, LoadError, Tensor};
use halfstep_kernels::Isa;

use super::{Direction, Names, Place, Plan, Signature, Stored, validate, wire};
use crate::printable::printable;
use crate::{DType, Error};

/// A compiled graph. It holds no machine code: kernels are generated again wherever it runs. Clones share it.
#[derive(Clone, Debug)]
pub struct Executable(pub(crate) Arc<Contents>);

#[derive(Debug)]
pub(crate) struct Contents {
    pub(crate) plan: Plan,
    pub(crate) stored: Stored,
    /// For each program, the streams that it uses and in how many steps.
    pub(crate) transfers: Vec<BTreeMap<usize, u64>>,
    /// The streams that must be in row-major order, since more than the solver reads them.
    pub(crate) row_major_streams: HashSet<usize>,
    names: Names,
}

impl Executable {
    #[doc(hidden)]
    pub const KIND: Kind = Kind { name: "executable", version: wire::NEWEST_VERSION };

    /// The one way in, for the compiler's plans and for those from files.
    pub(crate) fn new(mut plan: Plan, stored: Stored) -> Result<Self, String> {
        validate::plan(&plan, &stored)?;
        let mut transfers = Vec::new();
        let mut numbered = 0;
        for (_, program) in &mut plan.programs {
            for block in program.blocks_mut() {
                block.complete(numbered);
                numbered += 1;
            }
            let mut counts = BTreeMap::<usize, u64>::new();
            for (times, block) in program.blocks().into_iter().filter(|&(times, _)| times > 0) {
                for &stream in &block.streams {
                    let count = counts.entry(stream).or_default();
                    *count = count.saturating_add(times);
                }
            }
            transfers.push(counts);
        }
        let row_major_streams = row_major_streams(&plan);
        let names = Names::of(&plan);
        Ok(Self(Arc::new(Contents { plan, stored, transfers, row_major_streams, names })))
    }

    /// Reads a file that [`save`](Self::save) wrote, and checks every instruction in it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (_span, path) = (tracing::info_span!("load").entered(), path.as_ref());
        let (details, found) = tensors::load_since(path, Self::KIND, 1)?;
        let read = || {
            let stored =
                found.into_iter().map(|tensor| Some((tensor.name.parse().ok()?, Arc::new(tensor.bytes))));
            let stored = stored.collect::<Option<_>>().ok_or("it has a tensor that is no variable's")?;
            // The parser quotes the file's own words.
            let plan = wire::from_json(&details).map_err(|error| printable(&error.to_string()))?;
            Self::new(plan, stored)
        };
        Ok(read().map_err(|reason| LoadError::content(path, format!("its plan is faulty: {reason}")))?)
    }

    /// Writes it beside `path` and then into its place.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let _span = tracing::info_span!("save").entered();
        let stored = self.0.stored.iter();
        let stored = stored.map(|(index, bytes)| Tensor {
            name: index.to_string(),
            dtype: Dtype::U8,
            shape: vec![bytes.len()],
            bytes: &bytes[..],
        });
        let plan = wire::to_json(self.plan()).map_err(|error| Error::Operation {
            operation: "saving",
            operands: Vec::new(),
            reason: error.to_string(),
        })?;
        let kind = Kind { version: wire::version(self.plan()), ..Self::KIND };
        Ok(tensors::save(path.as_ref(), kind, plan, stored.collect())?)
    }

    /// The instruction set that it was compiled for.
    pub fn isa(&self) -> Isa {
        self.plan().isa
    }

    /// Whether its kernels and block sizes were chosen by measurement.
    pub fn is_tuned(&self) -> bool {
        self.plan().tuned
    }

    /// The names of its programs.
    pub fn programs(&self) -> impl Iterator<Item = &str> + Clone {
        self.plan().programs.iter().map(|(name, _)| &**name)
    }

    /// The stream called `name` that runs in `direction`.
    pub fn stream(&self, name: &str, direction: Direction) -> Result<&Signature, Error> {
        Ok(&self.plan().declared.streams[self.find_stream(name, direction)?])
    }

    /// The streams of a program, each with the number of steps that use it.
    pub fn transfers(&self, program: &str) -> Result<Vec<(&Signature, u64)>, Error> {
        let counts = &self.0.transfers[self.find_program(program)?];
        Ok(counts.iter().map(|(&stream, &count)| (&self.plan().declared.streams[stream], count)).collect())
    }

    /// The names of its variables.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.plan().declared.variable_names()
    }

    /// The type and shape of a variable.
    pub fn variable(&self, name: &str) -> Result<(DType, &[usize]), Error> {
        let variable = &self.plan().declared.variables[self.find_variable(name)?];
        Ok((variable.dtype, &variable.shape))
    }

    /// The text that the graph [kept](crate::Graph::note) under `key`.
    pub fn note(&self, key: &str) -> Option<&str> {
        self.plan().declared.notes.get(key).map(|text| &**text)
    }

    #[doc(hidden)]
    pub fn solver_settings(&self, factors: &str) -> Result<Settings, Error> {
        Ok(self.plan().declared.factors[self.find_factors(factors)?].settings)
    }

    #[doc(hidden)]
    pub fn benchmarks(&self) -> Vec<Benchmark> {
        let kinds = self.plan().instructions().map(|instruction| &instruction.kind);
        kinds
            .filter_map(|kind| if let super::Kind::Benchmark(own) = kind { Some(*own) } else { None })
            .collect()
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.0.plan
    }

    pub(crate) fn find_program(&self, name: &str) -> Result<usize, Error> {
        self.0.names.programs.find(name)
    }

    pub(crate) fn find_stream(&self, name: &str, direction: Direction) -> Result<usize, Error> {
        self.0.names.streams(direction).find(name)
    }

    pub(crate) fn find_variable(&self, name: &str) -> Result<usize, Error> {
        self.0.names.variables.find(name)
    }

    pub(crate) fn find_factors(&self, name: &str) -> Result<usize, Error> {
        self.0.names.factors.find(name)
    }
}

fn row_major_streams(plan: &Plan) -> HashSet<usize> {
    let mut streams = HashSet::new();
    for instruction in plan.instructions() {
        let is_solver = matches!(instruction.kind, super::Kind::Factor(_) | super::Kind::Solve(_));
        for read in &instruction.reads {
            if let Place::Stream(stream) = read.place
                && !(is_solver && read.view.shape() == plan.declared.streams[stream].shape)
            {
                streams.insert(stream);
            }
        }
    }
    streams
}
