//! The runs that the flags and an HPL.dat ask for.

use halfstep::Precision;
use halfstep_comm::{CommError, Grid};
use halfstep_dense::factor::Schedule;
use halfstep_graph::Contradiction;
use halfstep_hpl::{Benchmark, Kind, Sums, THRESHOLD};
use halfstep_io::hpl::Input;
use serde_json::json;

use crate::arguments::{Common, Hpl, ScheduleName};
use crate::failure::Failure;
use crate::terminal::say;

const USUAL_SIZE: usize = 8192;
const USUAL_BUFFERS: usize = 2;

pub(super) fn benchmarks(
    flags: &Hpl,
    input: Option<&Input>,
    replicas: usize,
) -> Result<Vec<Benchmark>, Failure> {
    let usual = Benchmark { grid: Grid::squarest(replicas), ..Benchmark::new(flags.n.unwrap_or(USUAL_SIZE)) };
    let one = with_flags(usual, flags)?;
    let Some(&Input { ref sizes, ref blocks, by_columns, ref grids, mut threshold, .. }) = input else {
        return Ok(vec![one]);
    };
    say("note", "lines 14 to 31 tune HPL's own panels, broadcasts, swaps and alignment, and are ignored");
    if threshold <= 0.0 {
        say("note", format_args!("the residual is always checked, here against {THRESHOLD}"));
        threshold = THRESHOLD;
    }
    let shapes = grids.iter().flat_map(|&grid| sizes.iter().map(move |&n| (grid, n)));
    let all = shapes.flat_map(|(grid, n)| {
        blocks.iter().map(move |&block| Benchmark { n, block, grid, by_columns, threshold, ..one })
    });
    Ok(all.collect())
}

/// Refuses flags that would change what an executable holds.
pub(super) fn check_compiled(
    flags: &Hpl,
    input: Option<&Input>,
    compiled: &[Benchmark],
) -> Result<(), Failure> {
    let first =
        compiled.first().ok_or_else(|| Failure::bad_input("the executable was not compiled by hpl"))?;
    let given = json!(with_flags(*first, flags)?);
    let stored = json!(first);
    for (name, value) in given.as_object().into_iter().flatten() {
        Contradiction::check(name, Some(value), &stored[name])?;
    }
    let runs = |all: &[Benchmark]| {
        all.iter().map(|own| (own.n, own.block, own.grid, own.by_columns, own.threshold)).collect::<Vec<_>>()
    };
    match input {
        Some(_) if runs(&benchmarks(flags, input, 1)?) == runs(compiled) => Ok(()),
        None if compiled.len() == 1 => Ok(()),
        _ => Err(Failure::bad_input("the executable needs --dat with the HPL.dat that it was compiled from")),
    }
}

/// Finds a grid that is too large, or a matrix, before the first run.
pub(super) fn check_room(benchmarks: &[Benchmark], common: &Common) -> Result<(), Failure> {
    for &Benchmark { n, grid: (rows, columns), precision, .. } in benchmarks {
        let ranks = common.replicas();
        let size = rows.checked_mul(columns).filter(|size| (1..=ranks).contains(size));
        let size = size.ok_or(CommError::Shape { rows, columns, ranks })?;
        let bytes = (n as u128).pow(2) * precision.unwrap_or(Precision::F16).storage().bytes() as u128;
        common.job.require(bytes / size.max(common.job.size()) as u128)?;
    }
    Ok(())
}

fn with_flags(base: Benchmark, flags: &Hpl) -> Result<Benchmark, Failure> {
    let schedule = match (flags.schedule, flags.buffers, base.schedule) {
        (None | Some(ScheduleName::Ring), Some(buffers), _) => Schedule::Ring(buffers),
        (Some(_), Some(_), _) => return Err(Failure::bad_input("--buffers is for --schedule ring")),
        (None, None, own) | (Some(ScheduleName::Ring), None, own @ Schedule::Ring(_)) => own,
        (Some(ScheduleName::Ring), None, _) => Schedule::Ring(USUAL_BUFFERS),
        (Some(ScheduleName::Plain), None, _) => Schedule::Plain,
        (Some(ScheduleName::Lookahead), None, _) => Schedule::Lookahead,
    };
    let sums = flags.sums.map_or(base.lazy.unwrap_or(Sums::F32), Sums::from);
    Ok(Benchmark {
        n: flags.n.unwrap_or(base.n),
        block: flags.block.unwrap_or(base.block),
        grid: flags.grid.map_or(base.grid, |given| given.0),
        matrix: flags.matrix.map_or(base.matrix, Kind::from),
        precision: flags.precision.map_or(base.precision, |given| given.0),
        schedule,
        lazy: (flags.lazy || base.lazy.is_some() || sums != Sums::F32).then_some(sums),
        warmup: flags.warmup || base.warmup,
        ..base
    })
}
