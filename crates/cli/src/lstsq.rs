//! `halfstep lstsq`: a least-squares fit from files to a file. Ranks share the rows of a tall A.

use std::path::Path;

use halfstep::{Error, FitOptions, LeastSquares, Matrix, Solver};
use halfstep_comm::Grid;
use halfstep_io::{MatrixShape, read_part, read_shape};
use halfstep_kernels::Part;

use crate::arguments::{Common, DeviceName, Lstsq, Runtime};
use crate::failure::Failure;
use crate::matrix_files::{as_columns, is_typed_as_row, noted, read};
use crate::progress::Progress;
use crate::runtime::{check_alike, refuse_compiler_flags};
use crate::summary::Summary;
use crate::terminal::say;

pub(crate) fn run(arguments: &Lstsq, common: &Common) -> Result<(), Failure> {
    refuse_runtime_flags(common)?;
    let output = common.output(arguments.output.as_ref())?;
    let options = FitOptions::new().ridge(arguments.ridge).rcond(arguments.rcond);
    options.check()?;
    let solver = Solver::new()
        .precision(arguments.precision.0)
        .fallback(!arguments.no_fallback)
        .threads(common.threads)
        .isa(common.isa.0);
    solver.check()?;

    let ranks = &common.job.ranks;
    let shared_shape = if common.job.size() > 1 { shape_if_tall(arguments)? } else { None };
    let (group, [a, b]) = match shared_shape {
        Some(shape) => (ranks.all(), own_rows(arguments, shape, common)?),
        None if ranks.is_first() => {
            let a = read(&arguments.a)?;
            let b = as_columns(read(&arguments.b)?, a.rows(), &arguments.b);
            (Grid::ALONE.all(), [a, b])
        }
        None => return Ok(()),
    };
    let fit = solver
        .lstsq_on(group, &a, &b, options, &Progress::new())
        .map_err(|error| explain(error, arguments))?;

    let mut summary = summary(&fit, a.is_complex());
    summary.grid(shared_shape.map(|_| (group.size(), 1)));
    match output {
        Some(output) => output.write(&fit.x).map_err(Failure::other)?,
        None => summary.show(&fit.x),
    }
    summary.print(common.json)
}

/// This command calls the library directly.
fn refuse_runtime_flags(common: &Common) -> Result<(), Failure> {
    refuse_compiler_flags(common)?;
    let Runtime { device, exclusive, defer_attach, .. } = common.runtime;
    if device != DeviceName::Cpu || exclusive || defer_attach || common.replicas() != common.job.size() {
        return Err(Failure::bad_input(
            "--device, --replicas, --exclusive and --defer-attach do not apply to this command",
        ));
    }
    Ok(())
}

fn shape_if_tall(arguments: &Lstsq) -> Result<Option<MatrixShape>, Failure> {
    let shape = read_shape(&arguments.a)?;
    if shape.rows < shape.columns {
        say("note", "A has more columns than rows, so the first rank solves alone");
        return Ok(None);
    }
    Ok(Some(shape))
}

/// This rank's rows of an A of this `shape`, and of B.
fn own_rows(arguments: &Lstsq, shape: MatrixShape, common: &Common) -> Result<[Matrix<'static>; 2], Failure> {
    check_alike(common)?;
    let job = &common.job;
    let of_b = read_shape(&arguments.b)?;
    let is_row = is_typed_as_row(of_b, shape.rows, &arguments.b);
    if of_b.rows != shape.rows && !is_row {
        return Err(explain(
            Error::RightHandSide { n: shape.rows, rows: of_b.rows, columns: of_b.columns },
            arguments,
        ));
    }
    let height = shape.rows.div_ceil(job.size());
    let entry_bytes = if shape.is_complex { 16 } else { 8 };
    job.require(height as u128 * shape.columns as u128 * entry_bytes)?;

    let first = shape.rows.min(job.ranks.all().member() * height);
    let rows = first..shape.rows.min(first + height);
    let part =
        |columns: usize| Part { rows: vec![rows.clone()], columns: std::iter::once(0..columns).collect() };
    let read_rows = |path: &Path, columns| {
        Ok::<_, Failure>(noted(read_part(path, (shape.rows, columns), &part(columns))?))
    };
    let a = read_rows(&arguments.a, shape.columns)?;
    let b = if is_row {
        part(1).of(&as_columns(read(&arguments.b)?, shape.rows, &arguments.b)).map_err(Error::from)?
    } else {
        read_rows(&arguments.b, of_b.columns)?
    };
    Ok([a, b])
}

fn explain(error: Error, arguments: &Lstsq) -> Failure {
    let is_about_b = matches!(error, Error::RightHandSide { .. } | Error::NotFinite { matrix: "b", .. });
    let may_be_too_narrow = arguments.no_fallback && matches!(error, Error::NotFitted { .. });
    let file = if is_about_b { &arguments.b } else { &arguments.a };
    let failure = Failure::from(error).about(file.display());
    if may_be_too_narrow {
        failure.with_hint("without --no-fallback, wider factors are tried")
    } else {
        failure
    }
}

fn summary(fit: &LeastSquares, is_complex: bool) -> Summary<'_, halfstep::FitMethod> {
    let report = &fit.report;
    let long = fit.m.max(report.n) as f64;
    let short = fit.m.min(report.n) as f64;
    // The operations of a fit by QR, so that the rate compares with LAPACK's.
    let flops =
        2.0 * short * short * (long - short / 3.0) + 4.0 * long * short * report.right_hand_sides as f64;
    let mut summary = Summary::with_operations(report, fit.m, is_complex, flops);
    summary.figure("m", fit.m);
    summary.figure("rank", fit.rank);
    summary.figure("residual_norm", fit.residual_norm);
    summary.figure("residual_norms", fit.residual_norms.clone());
    summary.line("rank", fit.rank.to_string());
    summary.line("residual norm", format!("{:.6e}", fit.residual_norm));
    summary
}
