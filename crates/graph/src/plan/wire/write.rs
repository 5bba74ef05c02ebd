//! From a plan to the format's records.

use halfstep_dense::Accuracy;
use halfstep_dense::factor::Schedule;
use halfstep_hpl::Benchmark;
use halfstep_kernels::ProductKernel;

use super::records as stored;
use super::words::Unstorable;
use crate::plan::{
    Action, Bagging, Declarations, FactorSlot, FusedOptimizer, Instruction, Kind, Place, Plan, Region,
    Signature, Start, Term, Variable,
};

pub(super) fn plan(plan: &Plan) -> Result<stored::Plan, Unstorable> {
    let Declarations { variables, streams, factors, notes } = &plan.declared;
    let programs = plan.programs.iter().map(|(name, program)| Ok((name.clone(), action(program)?)));
    Ok(stored::Plan {
        isa: plan.isa.try_into()?,
        tuned: plan.tuned,
        declared: stored::Declarations {
            variables: variables.iter().map(variable).collect(),
            streams: streams.iter().map(stream).collect(),
            factors: factors.iter().map(factor_slot).collect::<Result<_, _>>()?,
            notes: notes.clone(),
        },
        programs: programs.collect::<Result<_, _>>()?,
        arena_bytes: plan.arena_bytes,
    })
}

fn variable(variable: &Variable) -> stored::Variable {
    let Variable { name, dtype, shape, start, is_sharded } = variable.clone();
    let start = match start {
        Start::Fill(value) => stored::Start::Fill(value),
        Start::Uniform { bound, seed } => stored::Start::Uniform { bound, seed },
        Start::Stored => stored::Start::Stored,
    };
    stored::Variable { name, dtype: dtype.into(), shape, start, is_sharded }
}

fn stream(stream: &Signature) -> stored::Stream {
    let Signature { name, direction, dtype, shape, per_replica } = stream.clone();
    stored::Stream { name, direction: direction.into(), dtype: dtype.into(), shape, per_replica }
}

fn factor_slot(FactorSlot { name, n, settings }: &FactorSlot) -> Result<stored::Factors, Unstorable> {
    let accuracy = match settings.accuracy {
        Accuracy::Standard => None,
        other => Some(other.try_into()?),
    };
    let settings = stored::SolverSettings {
        precision: settings.precision.map(TryInto::try_into).transpose()?,
        assume: settings.assume.try_into()?,
        accuracy,
        fallback: settings.fallback,
        force: settings.force,
        block: settings.block,
        grid: settings.grid,
    };
    Ok(stored::Factors { name: name.clone(), n: *n, settings })
}

fn action(action: &Action) -> Result<stored::Action, Unstorable> {
    Ok(match action {
        Action::Block(block) => {
            let temporaries = block.temporaries.iter();
            stored::Action::Block(stored::Block {
                temporaries: temporaries
                    .map(|bytes| stored::ByteRange { start: bytes.start, end: bytes.end })
                    .collect(),
                instructions: block.instructions.iter().map(instruction).collect::<Result<_, _>>()?,
            })
        }
        Action::Repeat(count, body) => {
            stored::Action::Repeat(*count, body.iter().map(self::action).collect::<Result<_, _>>()?)
        }
    })
}

fn instruction(instruction: &Instruction) -> Result<stored::Instruction, Unstorable> {
    Ok(stored::Instruction {
        kind: kind(&instruction.kind)?,
        reads: instruction.reads.iter().map(region).collect(),
        writes: instruction.writes.iter().map(region).collect(),
    })
}

fn region(Region { place, dtype, view }: &Region) -> stored::Region {
    let place = match *place {
        Place::Variable(index) => stored::Place::Variable(index),
        Place::Stream(index) => stored::Place::Stream(index),
        Place::Temporary(index) => stored::Place::Temporary(index),
    };
    let view = stored::View { offset: view.offset, axes: view.axes.clone() };
    stored::Region { place, dtype: (*dtype).into(), view }
}

fn kind(kind: &Kind) -> Result<stored::Kind, Unstorable> {
    Ok(match *kind {
        Kind::Copy => stored::Kind::Copy,
        Kind::Convert => stored::Kind::Convert,
        Kind::Map(ref terms) => stored::Kind::Map(terms.iter().map(term).collect()),
        Kind::Product { kernel, rows, ref terms } => {
            let kernel = match kernel {
                ProductKernel::Tiles { depth } => stored::ProductKernel::Tiles { depth },
                ProductKernel::Column => stored::ProductKernel::Column,
            };
            stored::Kind::Product { kernel, rows, terms: terms.iter().map(term).collect() }
        }
        Kind::Pairs => stored::Kind::Pairs,
        Kind::Reduce(reduction) => stored::Kind::Reduce(reduction.into()),
        Kind::LookUp(bags) => stored::Kind::LookUp(bagging(bags)),
        Kind::Scatter(bags) => stored::Kind::Scatter(bagging(bags)),
        Kind::Descend(bags, settings) => stored::Kind::Descend(bagging(bags), optimizer(settings)?),
        Kind::Factor(slot) => stored::Kind::Factor(slot),
        Kind::Solve(slot) => stored::Kind::Solve(slot),
        Kind::Benchmark(run) => stored::Kind::Benchmark(benchmark(run)?),
        Kind::AllReduce => stored::Kind::AllReduce,
        Kind::Replicas => stored::Kind::Replicas,
        Kind::CheckUpdate(variable) => stored::Kind::CheckUpdate(variable),
    })
}

fn term(term: &Term) -> stored::Term {
    match *term {
        Term::Read(read) => stored::Term::Read(read),
        Term::Own => stored::Term::Own,
        Term::Number(bits) => stored::Term::Number(bits),
        Term::Unary(function, x) => stored::Term::Unary(function.into(), x),
        Term::Binary(function, x, y) => stored::Term::Binary(function.into(), x, y),
    }
}

fn bagging(Bagging { mean, weighted, padding }: Bagging) -> stored::Bagging {
    stored::Bagging { mean, weighted, padding }
}

fn optimizer(optimizer: FusedOptimizer) -> Result<stored::Optimizer, Unstorable> {
    let FusedOptimizer { rule, eps, betas, weight_decay, decay, rounding, duplicates, seed } = optimizer;
    Ok(stored::Optimizer {
        rule: rule.try_into()?,
        lr: stored::UNUSED_LR,
        eps,
        betas,
        weight_decay,
        decay: decay.try_into()?,
        rounding: rounding.try_into()?,
        duplicates: duplicates.try_into()?,
        seed,
    })
}

fn benchmark(run: Benchmark) -> Result<stored::Benchmark, Unstorable> {
    let Benchmark { n, block, grid, by_columns, matrix, precision, schedule, lazy, warmup, threshold } = run;
    Ok(stored::Benchmark {
        n,
        block,
        grid,
        by_columns,
        matrix: matrix.into(),
        precision: precision.map(TryInto::try_into).transpose()?,
        schedule: match schedule {
            Schedule::Plain => stored::Schedule::Plain,
            Schedule::Lookahead => stored::Schedule::Lookahead,
            Schedule::Ring(buffers) => stored::Schedule::Ring(buffers),
        },
        lazy: lazy.map(Into::into),
        warmup,
        threshold,
    })
}
