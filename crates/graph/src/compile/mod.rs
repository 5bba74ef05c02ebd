//! From a graph to an executable: each step is lowered to fused instructions, and their memory is planned.

mod formula;
mod lower;
mod memory;
mod progress;
mod tune;

use halfstep_dense::Observer;
use halfstep_kernels::{Cpu, DefaultFloatMode, Isa, Machine, MachineError};

use self::lower::Lowering;
pub use self::progress::Progress;
use self::tune::Tuner;
use crate::error::check_cancelled;
use crate::graph::Structure;
use crate::plan::{Action, Block, Instruction, Kind, Place, Plan};
use crate::{Error, Executable, Graph};

/// Compiles graphs. It needs no device, and unless it tunes, nothing in its result depends on timing.
#[derive(Default)]
#[must_use]
pub struct Compiler<'a> {
    pub(crate) isa: Option<Isa>,
    pub(crate) threads: Option<usize>,
    tune: bool,
    is_literal: bool,
    progress: Option<Progress<'a>>,
}

impl<'a> Compiler<'a> {
    /// A compiler with the default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// The instruction set, which this machine need not have. By default that in `HALFSTEP_ISA`, or its fastest.
    pub fn isa(self, isa: impl Into<Option<Isa>>) -> Self {
        Self { isa: isa.into(), ..self }
    }

    /// Whether to measure the candidates for kernels and block sizes on this machine, and keep the fastest.
    pub fn tune(self, tune: bool) -> Self {
        Self { tune, ..self }
    }

    /// The threads with which to measure. By default, one for each core.
    pub fn threads(self, threads: impl Into<Option<usize>>) -> Self {
        Self { threads: threads.into(), ..self }
    }

    /// If off, each operation is computed on its own into memory of its own, as an interpreter would.
    pub fn optimize(self, optimize: bool) -> Self {
        Self { is_literal: !optimize, ..self }
    }

    /// Where to report progress.
    pub fn progress(self, progress: Progress<'a>) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// Compiles every program of `graph`.
    pub fn compile(&mut self, graph: &Graph) -> Result<Executable, Error> {
        self.compile_observed(graph, &())
    }

    /// [`compile`](Self::compile), which `observer` can cancel between programs and throughout the tuning.
    pub fn compile_observed(&mut self, graph: &Graph, observer: &dyn Observer) -> Result<Executable, Error> {
        let _mode = DefaultFloatMode::enter();
        let _span = tracing::info_span!("compile").entered();
        let isa = self.isa.map_or_else(|| Cpu::select(None).map(Cpu::isa), Ok).map_err(MachineError::from)?;
        let mut plan = Plan {
            isa,
            tuned: self.tune,
            declared: graph.declared.clone(),
            programs: Vec::new(),
            arena_bytes: 0,
        };
        // A step is the lowering of a program, or the tuning of one or of a set of factors.
        let total = graph.programs.len()
            + if self.tune { graph.programs.len() + plan.declared.factors.len() } else { 0 };
        let mut progress = self.progress.as_mut().map(|progress| progress.start(total));
        let mut advance = || progress.iter_mut().for_each(|advance| advance());

        for (name, structure) in &graph.programs {
            check_cancelled(observer)?;
            let mut program = action(graph, structure, !self.is_literal);
            for block in program.blocks_mut() {
                plan.arena_bytes = plan.arena_bytes.max(memory::place(block, !self.is_literal));
            }
            plan.programs.push((name.clone(), program));
            advance();
        }
        if self.tune {
            let machine = Machine::new(Some(isa), self.threads)?;
            Tuner { machine, observer }.tune(&mut plan, &mut advance)?;
        }
        plan.declared
            .factors
            .iter_mut()
            .for_each(|slot| slot.settings.block = Some(slot.settings.block_for(slot.n)));
        Executable::new(plan, graph.stored.clone()).map_err(|reason| Error::Operation {
            operation: "compilation",
            operands: Vec::new(),
            reason,
        })
    }
}

fn action(graph: &Graph, structure: &Structure, optimize: bool) -> Action {
    let (count, body) = match structure {
        Structure::Step(effects) => return Action::Block(Lowering::step(graph, effects, optimize)),
        Structure::Repeat(count, body) => (*count, body),
    };
    let mut actions = Vec::new();
    for mut next in body.iter().map(|part| action(graph, part, optimize)) {
        if let (Some(Action::Block(earlier)), Action::Block(later)) = (actions.last(), &mut next)
            && optimize
            && factor_within(earlier, later)
        {
            actions.pop();
        }
        actions.push(next);
    }
    Action::Repeat(count, actions)
}

/// Moves a step that only factors into the solve that follows it at once. Both then share their passes over A, and
/// the choice of precision knows the number of right-hand sides.
fn factor_within(earlier: &Block, later: &mut Block) -> bool {
    let [Instruction { kind: Kind::Factor(slot), reads, .. }] = &earlier.instructions[..] else {
        return false;
    };
    // A stream that both steps use gives each its own value.
    let is_shared = |place| {
        matches!(place, Place::Stream(_))
            && later.instructions.iter().flat_map(Instruction::regions).any(|own| own.place == place)
    };
    let first_kind = later.instructions.first().map(|instruction| &instruction.kind);
    let solves_at_once = matches!(first_kind, Some(Kind::Solve(solved)) if solved == slot);
    let fits = solves_at_once && !is_shared(reads[0].place);
    if fits {
        later.instructions[0].reads.push(reads[0].clone());
    }
    fits
}
