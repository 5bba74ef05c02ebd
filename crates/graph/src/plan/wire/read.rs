//! From the format's records to a plan.

use halfstep_dense::factor::Schedule;
use halfstep_dense::{Accuracy, Settings};
use halfstep_hpl::Benchmark;
use halfstep_kernels::ProductKernel;

use super::records as stored;
use crate::plan::{
    Action, Bagging, Block, Declarations, FactorSlot, FusedOptimizer, Instruction, Kind, Place, Plan, Region,
    Signature, Start, Term, Variable,
};
use crate::view::View;

pub(super) fn plan(plan: stored::Plan) -> Plan {
    let stored::Declarations { variables, streams, factors, notes } = plan.declared;
    Plan {
        isa: plan.isa.into(),
        tuned: plan.tuned,
        declared: Declarations {
            variables: variables.into_iter().map(variable).collect(),
            streams: streams.into_iter().map(stream).collect(),
            factors: factors.into_iter().map(factor_slot).collect(),
            notes,
        },
        programs: plan.programs.into_iter().map(|(name, program)| (name, action(program))).collect(),
        arena_bytes: plan.arena_bytes,
    }
}

fn variable(variable: stored::Variable) -> Variable {
    let stored::Variable { name, dtype, shape, start, is_sharded } = variable;
    let start = match start {
        stored::Start::Fill(value) => Start::Fill(value),
        stored::Start::Uniform { bound, seed } => Start::Uniform { bound, seed },
        stored::Start::Stored => Start::Stored,
    };
    Variable { name, dtype: dtype.into(), shape, start, is_sharded }
}

fn stream(stream: stored::Stream) -> Signature {
    let stored::Stream { name, direction, dtype, shape, per_replica } = stream;
    Signature { name, direction: direction.into(), dtype: dtype.into(), shape, per_replica }
}

fn factor_slot(factors: stored::Factors) -> FactorSlot {
    let stored::SolverSettings { precision, assume, accuracy, fallback, force, block, grid } =
        factors.settings;
    let mut settings = Settings::default();
    settings.precision = precision.map(Into::into);
    settings.assume = assume.into();
    settings.accuracy = accuracy.map_or(Accuracy::Standard, Into::into);
    settings.fallback = fallback;
    settings.force = force;
    settings.block = block;
    settings.grid = grid;
    FactorSlot { name: factors.name, n: factors.n, settings }
}

fn action(action: stored::Action) -> Action {
    match action {
        stored::Action::Block(block) => Action::Block(Block {
            temporaries: block.temporaries.into_iter().map(|bytes| bytes.start..bytes.end).collect(),
            instructions: block.instructions.into_iter().map(instruction).collect(),
            ..Block::default()
        }),
        stored::Action::Repeat(count, body) => {
            Action::Repeat(count, body.into_iter().map(self::action).collect())
        }
    }
}

fn instruction(instruction: stored::Instruction) -> Instruction {
    Instruction {
        kind: kind(instruction.kind),
        reads: instruction.reads.into_iter().map(region).collect(),
        writes: instruction.writes.into_iter().map(region).collect(),
    }
}

fn region(region: stored::Region) -> Region {
    let place = match region.place {
        stored::Place::Variable(index) => Place::Variable(index),
        stored::Place::Stream(index) => Place::Stream(index),
        stored::Place::Temporary(index) => Place::Temporary(index),
    };
    let stored::View { offset, axes } = region.view;
    Region { place, dtype: region.dtype.into(), view: View { offset, axes } }
}

fn kind(kind: stored::Kind) -> Kind {
    match kind {
        stored::Kind::Copy => Kind::Copy,
        stored::Kind::Convert => Kind::Convert,
        stored::Kind::Map(terms) => Kind::Map(terms.into_iter().map(term).collect()),
        stored::Kind::Product { kernel, rows, terms } => {
            let kernel = match kernel {
                stored::ProductKernel::Tiles { depth } => ProductKernel::Tiles { depth },
                stored::ProductKernel::Column => ProductKernel::Column,
            };
            Kind::Product { kernel, rows, terms: terms.into_iter().map(term).collect() }
        }
        stored::Kind::Pairs => Kind::Pairs,
        stored::Kind::Reduce(reduction) => Kind::Reduce(reduction.into()),
        stored::Kind::LookUp(bags) => Kind::LookUp(bagging(bags)),
        stored::Kind::Scatter(bags) => Kind::Scatter(bagging(bags)),
        stored::Kind::Descend(bags, settings) => Kind::Descend(bagging(bags), optimizer(settings)),
        stored::Kind::Factor(slot) => Kind::Factor(slot),
        stored::Kind::Solve(slot) => Kind::Solve(slot),
        stored::Kind::Benchmark(run) => Kind::Benchmark(benchmark(run)),
        stored::Kind::AllReduce => Kind::AllReduce,
        stored::Kind::Replicas => Kind::Replicas,
        stored::Kind::CheckUpdate(variable) => Kind::CheckUpdate(variable),
    }
}

fn term(term: stored::Term) -> Term {
    match term {
        stored::Term::Read(read) => Term::Read(read),
        stored::Term::Own => Term::Own,
        stored::Term::Number(bits) => Term::Number(bits),
        stored::Term::Unary(function, x) => Term::Unary(function.into(), x),
        stored::Term::Binary(function, x, y) => Term::Binary(function.into(), x, y),
    }
}

fn bagging(stored::Bagging { mean, weighted, padding }: stored::Bagging) -> Bagging {
    Bagging { mean, weighted, padding }
}

fn optimizer(optimizer: stored::Optimizer) -> FusedOptimizer {
    FusedOptimizer {
        rule: optimizer.rule.into(),
        eps: optimizer.eps,
        betas: optimizer.betas,
        weight_decay: optimizer.weight_decay,
        decay: optimizer.decay.into(),
        rounding: optimizer.rounding.into(),
        duplicates: optimizer.duplicates.into(),
        seed: optimizer.seed,
    }
}

fn benchmark(run: stored::Benchmark) -> Benchmark {
    Benchmark {
        n: run.n,
        block: run.block,
        grid: run.grid,
        by_columns: run.by_columns,
        matrix: run.matrix.into(),
        precision: run.precision.map(Into::into),
        schedule: match run.schedule {
            stored::Schedule::Plain => Schedule::Plain,
            stored::Schedule::Lookahead => Schedule::Lookahead,
            stored::Schedule::Ring(buffers) => Schedule::Ring(buffers),
        },
        lazy: run.lazy.map(Into::into),
        warmup: run.warmup,
        threshold: run.threshold,
    }
}
