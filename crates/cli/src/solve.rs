//! `halfstep solve`: from files to a file.

use std::ops::ControlFlow;
use std::path::Path;

use halfstep::io::{MatrixFile, read_matrix_with};
use halfstep::{Error, Matrix, Precision};
use halfstep_io::{read_part, read_shape};
use halfstep_kernels::{MatRef, Part};

use crate::arguments::{Common, Solve};
use crate::failure::{Failure, say};
use crate::launch::Job;
use crate::progress::Progress;
use crate::solving::{Solved, Source, solve};
use crate::summary::Summary;

/// The rows and columns of X that are shown when it goes to no file.
const SHOWN: (usize, usize) = (10, 4);

pub(crate) fn run(arguments: &Solve, common: &Common) -> Result<(), Failure> {
    let output = common.output(arguments.output.as_ref())?;
    let Some(Solved { x, report, grid }) = solve(arguments, &arguments.factors, arguments.force, common)?
    else {
        return Ok(());
    };
    let mut summary = Summary::new(&report);
    summary.grid(grid);
    if arguments.b.is_none() {
        let error = x.values().iter().map(|x| (x - 1.0).abs()).fold(0.0, f64::max);
        summary.figure("forward_error", error);
        summary.line("forward error", format!("{error:.1e}"));
    }
    match output {
        Some(output) => output.write(&x).map_err(Failure::other)?,
        None if arguments.b.is_some() => show(&x, &mut summary),
        None => {}
    }
    summary.print(common.json)
}

impl Source for Solve {
    fn shapes(&self) -> Result<[(usize, usize); 2], Failure> {
        let a = read_shape(&self.a)?;
        let b = self
            .b
            .as_ref()
            .map(|path| read_shape(path).map(|b| Some(b).filter(|&b| !is_typed_as_row(b, a.0, path))));
        Ok([a, b.transpose()?.flatten().unwrap_or((a.0, 1))])
    }

    fn system(&self, part: Option<(usize, &Part)>, job: &Job) -> Result<[Matrix<'static>; 2], Failure> {
        let a =
            part.map_or_else(|| read(&self.a), |(n, part)| Ok(noted(read_part(&self.a, (n, n), part)?)))?;
        let Some(path) = &self.b else {
            let b = row_sums(&a, part, job).map_err(|failure| failure.about(self.a.display()))?;
            return Ok([a, b]);
        };
        let b = read(path)?;
        let is_row = is_typed_as_row((b.rows(), b.columns()), part.map_or(a.rows(), |part| part.0), path);
        if is_row {
            say("note", format_args!("{}: its one row is taken as a column", path.display()));
        }
        Ok([a, if is_row { Matrix::vector(b.into_values()) } else { b }])
    }

    fn explain(&self, error: Error) -> Failure {
        let hint = match &error {
            Error::Singular { .. } => Some("--force gives the best x anyway"),
            Error::NotConverged { attempts }
                if attempts.iter().all(|attempt| attempt.precision != Precision::F64) =>
            {
                Some("without --no-fallback, wider factors are tried")
            }
            _ => None,
        };
        let file = match (&error, &self.b) {
            (Error::RightHandSide { .. }, Some(b)) => b,
            _ => &self.a,
        };
        let failure = Failure::from(error).about(file.display());
        hint.into_iter().fold(failure, Failure::with_hint)
    }
}

fn read(path: &Path) -> Result<Matrix<'static>, Failure> {
    let progress = Progress::new();
    let file = read_matrix_with(path, &mut |done, size| {
        progress.show("reading".to_owned(), if size == 0 { 0.0 } else { done as f64 / size as f64 });
        ControlFlow::Continue(())
    })?;
    drop(progress);
    Ok(noted(file))
}

fn noted(file: MatrixFile) -> Matrix<'static> {
    file.notes.iter().for_each(|note| say("note", note));
    file.matrix
}

/// People type a vector on one line as often as in one column. A `.npy` file says what it means.
fn is_typed_as_row(shape: (usize, usize), n: usize, path: &Path) -> bool {
    let is_npy = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
    !is_npy && n > 1 && shape == (1, n)
}

fn row_sums(a: &Matrix<'_>, part: Option<(usize, &Part)>, job: &Job) -> Result<Matrix<'static>, Failure> {
    if part.is_none() && a.rows() != a.columns() {
        return Err(Error::NotSquare { rows: a.rows(), columns: a.columns() }.into());
    }
    let mut sums = vec![0.0; a.rows()];
    for (index, line) in MatRef::from(a).lines().enumerate() {
        match a.order() {
            halfstep::Order::RowMajor => sums[index] = line.iter().sum(),
            halfstep::Order::ColumnMajor => sums.iter_mut().zip(line).for_each(|(sum, value)| *sum += value),
        }
    }
    if let Some((n, part)) = part {
        let own = std::mem::replace(&mut sums, vec![0.0; n]);
        part.rows.iter().cloned().flatten().zip(own).for_each(|(row, sum)| sums[row] = sum);
        job.ranks.all().all_reduce(&mut sums, |x, y| x + y)?;
    }
    if !sums.iter().all(|sum| sum.is_finite()) {
        return Err(Failure::bad_input("b = A·ones overflows; give a B"));
    }
    say("note", "no B was given, so b = A·ones, and x should be all ones");
    Ok(Matrix::vector(sums))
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
