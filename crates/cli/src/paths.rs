//! Checks before any work that no output of a run would destroy one of the user's files.

use std::path::{Path, PathBuf};

use halfstep::clicks::Data;
use halfstep::graph::Executable;
use halfstep_io::check_paths;
use halfstep_io::hpl::{Destination, Input};
use halfstep_io::tensors::kind_of;

use crate::arguments::{Command, Common};
use crate::failure::Failure;
use crate::trace::is_trace;

/// Checks all paths of a run. `dat` is the content of its HPL.dat, which may name one more.
pub(crate) fn check(command: &Command, common: &Common, dat: Option<&Input>) -> Result<(), Failure> {
    let paths = Paths::of(command, common, dat);
    let inputs = borrowed(&paths.inputs);
    let outputs = borrowed(&paths.outputs);
    let all_outputs = [borrowed(&paths.in_place_outputs), outputs.clone()].concat();
    check_paths(&inputs, &outputs).map_err(Failure::bad_input)?;
    check_paths(&[], &all_outputs).map_err(Failure::bad_input)?;

    // A flag whose value was forgotten takes the next argument, which then is no input of the run as parsed.
    if let Some(path) = &common.trace
        && has_content(path)
        && !is_trace(path)
    {
        return Err(would_replace("--trace", path, "a trace"));
    }
    if let Some(path) = &common.runtime.save_exe
        && has_content(path)
        && !is_executable(path)
    {
        return Err(would_replace("--save-exe", path, "an executable of halfstep"));
    }
    Ok(())
}

/// The files that a run reads and writes.
#[derive(Default)]
struct Paths {
    inputs: Vec<PathBuf>,
    outputs: Vec<PathBuf>,
    /// Outputs that may replace an input, as X may take the place of B.
    in_place_outputs: Vec<PathBuf>,
}

impl Paths {
    fn of(command: &Command, common: &Common, dat: Option<&Input>) -> Self {
        let mut paths = Self::default();
        match command {
            Command::Solve(solve) => {
                paths.inputs.push(solve.a.clone());
                paths.inputs.extend(solve.b.clone());
                paths.in_place_outputs.extend(solve.output.clone());
            }
            Command::Lstsq(lstsq) => {
                paths.inputs.push(lstsq.a.clone());
                paths.inputs.push(lstsq.b.clone());
                paths.outputs.extend(lstsq.output.clone());
            }
            Command::Hpl(hpl) => {
                paths.inputs.extend(hpl.dat.clone());
                paths.outputs.extend(hpl.output.clone());
                if let Some(Input { destination: Destination::File(listing), .. }) = dat {
                    paths.outputs.push(listing.clone());
                }
            }
            Command::Train(train) => {
                paths.inputs.extend(Data::files(&train.files).paths());
                paths.inputs.extend(Data::files(&train.valid).paths());
                paths.outputs.push(train.output.clone());
                // Tomorrow's model may take the place of today's.
                let is_replaced = |init: &PathBuf| check_paths(&[init], &[&train.output]).is_err();
                paths.inputs.extend(train.init.clone().filter(|init| !is_replaced(init)));
                paths.outputs.push(train.output.with_added_extension("checkpoint"));
                paths.outputs.extend(train.report.clone());
            }
            Command::Predict(predict) => {
                paths.inputs.push(predict.model.clone());
                paths.inputs.extend(Data::files(&predict.files).paths());
                paths.outputs.extend(predict.output.clone());
            }
            Command::Export(export) => {
                paths.inputs.push(export.model.clone());
                paths.outputs.push(export.onnx.clone());
            }
            Command::Run(run) => {
                paths.inputs.push(run.exe.clone());
                paths.inputs.extend(run.input.iter().map(|file| file.path.clone()));
                paths.in_place_outputs.extend(run.output.iter().map(|file| file.path.clone()));
            }
            Command::Inspect(inspect) => paths.inputs.push(inspect.file.clone()),
            Command::Demo(_) | Command::Devices | Command::Completions { .. } => {}
        }
        paths.inputs.extend(common.runtime.load_exe.clone());
        paths.outputs.extend(common.runtime.save_exe.clone());
        paths.outputs.extend(common.trace.clone());
        paths
    }
}

fn borrowed(paths: &[PathBuf]) -> Vec<&Path> {
    paths.iter().map(PathBuf::as_path).collect()
}

/// Whether `path` leads to a regular file that is not empty.
fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
}

fn is_executable(path: &Path) -> bool {
    kind_of(path).is_ok_and(|kind| kind == Executable::KIND.name)
}

fn would_replace(flag: &str, path: &Path, expected: &str) -> Failure {
    Failure::bad_input(format!("{flag} would replace {}, which is not {expected}", path.display()))
        .with_hint(&format!("{flag} takes the name of the file to write; choose another, or remove this one"))
}
