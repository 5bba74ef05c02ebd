//! `halfstep solve`: from files to a file.

use std::ops::ControlFlow;
use std::path::Path;

use halfstep::io::{MatrixOutput, read_matrix_with};
use halfstep::{Error, Matrix, Precision};

use crate::arguments::{Common, Solve};
use crate::failure::{Failure, say};
use crate::progress::Progress;
use crate::summary::Summary;

/// The rows and columns of X that are shown when it goes to no file.
const SHOWN: (usize, usize) = (10, 4);

pub(crate) fn run(arguments: &Solve, common: &Common) -> Result<(), Failure> {
    let solver = arguments.factors.solver(common)?.force(arguments.force);
    let output =
        arguments.output.as_ref().map(MatrixOutput::check).transpose().map_err(Failure::bad_input)?;
    let a = read(&arguments.a)?;
    let b = match &arguments.b {
        Some(path) => as_columns(read(path)?, a.rows(), path),
        None => row_sums(&a).map_err(|failure| failure.about(arguments.a.display()))?,
    };
    let solution =
        solver.solve_observed(&a, &b, &Progress::new()).map_err(|error| explain(error, arguments))?;

    let mut summary = Summary::new(&solution.report);
    if arguments.b.is_none() {
        let error = solution.x.values().iter().map(|x| (x - 1.0).abs()).fold(0.0, f64::max);
        summary.figure("forward_error", error);
        summary.line("forward error", format!("{error:.1e}"));
    }
    match output {
        Some(output) => output.write(&solution.x).map_err(Failure::other)?,
        None if arguments.b.is_some() => show(&solution.x, &mut summary),
        None => {}
    }
    summary.print(common.json)
}

fn read(path: &Path) -> Result<Matrix<'static>, Failure> {
    let progress = Progress::new();
    let file = read_matrix_with(path, &mut |done, size| {
        progress.show("reading".to_owned(), if size == 0 { 0.0 } else { done as f64 / size as f64 });
        ControlFlow::Continue(())
    })?;
    drop(progress);
    file.notes.iter().for_each(|note| say("note", note));
    Ok(file.matrix)
}

/// People type a vector on one line as often as in one column. A `.npy` file says what it means.
fn as_columns(b: Matrix<'static>, n: usize, path: &Path) -> Matrix<'static> {
    let is_npy = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
    if is_npy || n == 1 || (b.rows(), b.columns()) != (1, n) {
        return b;
    }
    say("note", format_args!("{}: its one row is taken as a column", path.display()));
    Matrix::vector(b.into_values())
}

fn row_sums(a: &Matrix<'_>) -> Result<Matrix<'static>, Failure> {
    if a.rows() != a.columns() {
        return Err(Error::NotSquare { rows: a.rows(), columns: a.columns() }.into());
    }
    let mut sums = vec![0.0; a.rows()];
    for (index, line) in a.values().chunks(a.rows()).enumerate() {
        match a.order() {
            halfstep::Order::RowMajor => sums[index] = line.iter().sum(),
            halfstep::Order::ColumnMajor => sums.iter_mut().zip(line).for_each(|(sum, value)| *sum += value),
        }
    }
    if !sums.iter().all(|sum| sum.is_finite()) {
        return Err(Failure::bad_input("b = A·ones overflows; give a B"));
    }
    say("note", "no B was given, so b = A·ones, and x should be all ones");
    Ok(Matrix::vector(sums))
}

fn explain(error: Error, arguments: &Solve) -> Failure {
    let hint = match &error {
        Error::Singular { .. } => Some("--force gives the best x anyway"),
        Error::NotConverged { attempts }
            if attempts.iter().all(|attempt| attempt.precision != Precision::F64) =>
        {
            Some("without --no-fallback, wider factors are tried")
        }
        _ => None,
    };
    let file = match (&error, &arguments.b) {
        (Error::RightHandSide { .. }, Some(b)) => b,
        _ => &arguments.a,
    };
    let failure = Failure::from(error).about(file.display());
    hint.into_iter().fold(failure, Failure::with_hint)
}

fn show(x: &Matrix<'_>, summary: &mut Summary<'_>) {
    for row in 0..x.rows().min(SHOWN.0) {
        let values: Vec<_> =
            (0..x.columns().min(SHOWN.1)).map(|column| format!("{:<24?}", x[(row, column)])).collect();
        summary.line(if row == 0 { "x" } else { "" }, values.join(" ").trim_end().to_owned());
    }
    if x.rows() > SHOWN.0 || x.columns() > SHOWN.1 {
        summary.line("", format!("... {} x {} in all; -o FILE keeps it", x.rows(), x.columns()));
    }
}
