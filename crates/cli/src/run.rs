//! `halfstep run`: any executable, with files at the ends of its streams.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Instant;

use bytemuck::{cast_slice, cast_slice_mut};
use halfstep::graph::{Application, Binding, DType, Direction, Engine, Executable, Graph};
use halfstep::{Matrix, Order};
use halfstep_comm::Group;
use halfstep_graph::convert;
use halfstep_io::read_tensor;
use halfstep_kernels::Cpu;
use halfstep_kernels::memory::{self, Buffer};
use serde_json::json;

use crate::arguments::{Common, NamedFile, Run};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::runtime::{drive, refuse_compiler_flags};
use crate::summary::{add_usage, gpu_line, print};
use crate::terminal::say;

pub(crate) fn run(arguments: &Run, common: &Common) -> Result<(), Failure> {
    refuse_compiler_flags(common)?;
    let paths = arguments.output.iter().filter_map(|own| common.output(Some(&own.path)).transpose());
    let paths = paths.collect::<Result<Vec<_>, _>>()?;
    let application =
        Running { arguments, replicas: common.replicas(), inputs: Vec::new(), outputs: Vec::new() };
    let Some(Ran { outputs, seconds, usage }) = drive(common, Some(&arguments.exe), application)? else {
        return Ok(());
    };
    for (path, output) in paths.iter().zip(outputs) {
        let columns = if output.shape.len() > 1 { output.shape[output.shape.len() - 1] } else { 1 };
        let (len, is_complex) = (output.bytes.len() / output.dtype.bytes(), output.dtype == DType::C128);
        let mut values = memory::zeros(len, 1 + usize::from(is_complex)).map_err(Failure::bad_input)?;
        convert((output.dtype, &output.bytes), (DType::of_matrix(is_complex), cast_slice_mut(&mut values)));
        let matrix = Matrix::from_parts(&values, is_complex, (len / columns, columns), Order::RowMajor)
            .expect("allocated in this shape");
        path.write_shaped(&matrix, &output.shape).map_err(Failure::other)?;
    }
    let mut lines = vec![("programs", arguments.program.join(", ")), ("time", format!("{seconds:.3} s"))];
    lines.extend(gpu_line(&usage));
    let mut fields = json!({"programs": arguments.program, "seconds": seconds});
    add_usage(&mut fields, &usage);
    print(common.json, &fields, &lines)
}

/// What came of the programs.
struct Ran {
    outputs: Vec<Values>,
    seconds: f64,
    usage: halfstep::Usage,
}

/// The values of a stream or a variable, in row-major order.
struct Values {
    name: String,
    is_stream: bool,
    per_replica: bool,
    dtype: DType,
    shape: Vec<usize>,
    bytes: Buffer<u8>,
}

impl Values {
    /// The bytes that belong to one of the `ranks`.
    fn range(&self, ranks: Group<'_>) -> Range<usize> {
        let len = self.bytes.len();
        if self.per_replica {
            ranks.member() * len / ranks.size()..(ranks.member() + 1) * len / ranks.size()
        } else {
            0..len
        }
    }
}

struct Running<'a> {
    arguments: &'a Run,
    replicas: usize,
    inputs: Vec<Values>,
    outputs: Vec<Values>,
}

impl Running<'_> {
    /// What `name` means: a stream of the programs, or else a variable. It has no bytes yet.
    fn find(&self, executable: &Executable, name: &str, direction: Direction) -> Result<Values, Failure> {
        let (name, bytes) = (name.to_owned(), Buffer::default());
        for program in self.arguments.program.iter().rev() {
            if let Some((own, steps)) = executable
                .transfers(program)?
                .into_iter()
                .find(|(own, _)| (&own.name, own.direction) == (&name, direction))
            {
                let copies = [if own.per_replica { self.replicas } else { 1 }, steps as usize]
                    .into_iter()
                    .filter(|&count| count > 1);
                return Ok(Values {
                    name,
                    is_stream: true,
                    per_replica: own.per_replica,
                    dtype: own.dtype,
                    shape: copies.chain(own.shape.clone()).collect(),
                    bytes,
                });
            }
        }
        if let Ok((dtype, shape)) = executable.variable(&name) {
            return Ok(Values {
                name,
                is_stream: false,
                per_replica: false,
                dtype,
                shape: shape.into(),
                bytes,
            });
        }
        executable.stream(&name, direction)?;
        Err(Failure::bad_input(format!("none of these programs uses the stream {name:?}")))
    }

    fn read(&self, executable: &Executable, file: &NamedFile) -> Result<Values, Failure> {
        let (mut own, (read, shape)) =
            (self.find(executable, &file.name, Direction::Input)?, read_tensor(&file.path)?);
        read.notes.iter().for_each(|note| say("note", note));
        let refuse = |reason: String| Err(Failure::bad_input(reason).about(file.path.display()));
        let one =
            if own.is_stream { &executable.stream(&own.name, Direction::Input)?.shape } else { &own.shape };
        // The engine checks the number of values. This catches those that are laid out in another way.
        let is_table_of_rows = shape.len() == 2 && one.len() > 1 && shape.last() == one.last();
        match long_axes(&shape).strip_suffix(&long_axes(one)[..]) {
            None if !is_table_of_rows => {
                return refuse(format!("it has the shape {shape:?}, but {:?} has {one:?}", own.name));
            }
            Some(leading) if own.per_replica && !starts_with_replicas(leading, self.replicas) => {
                return refuse(format!(
                    "it has the shape {shape:?}, but the first axis of {:?} is for the {} replicas, and that \
                     for the steps follows it",
                    own.name, self.replicas
                ));
            }
            _ => {}
        }

        let (rows, columns) = (read.matrix.rows(), read.matrix.columns());
        if own.per_replica && !(rows * columns).is_multiple_of(self.replicas * one.iter().product::<usize>())
        {
            return refuse(format!(
                "{:?} needs values of the shape {one:?} for each of {} replicas",
                own.name, self.replicas
            ));
        }
        let given = DType::of_matrix(read.matrix.is_complex());
        let mut values = Buffer::<u8>::zeros(rows * given.bytes(), columns).map_err(Failure::bad_input)?;
        read.matrix.copy_by_rows(Cpu::PORTABLE, cast_slice_mut(&mut values));
        if own.dtype == given {
            return Ok(Values { bytes: values, shape, ..own });
        } else if given == DType::C128 {
            return refuse(format!("its values are complex, but {:?} is {}", own.name, own.dtype));
        }
        own.bytes = Buffer::zeros(rows * own.dtype.bytes(), columns).map_err(Failure::bad_input)?;
        let mut kept = read.matrix.into_values();
        convert((DType::F64, &values), (own.dtype, &mut own.bytes));
        convert((own.dtype, &own.bytes), (DType::F64, cast_slice_mut(&mut kept)));
        let is_lost =
            |(given, kept): &(&f64, f64)| !kept.is_finite() || own.dtype.is_integer() && *given != kept;
        match cast_slice(&values).iter().zip(kept).find(is_lost) {
            Some((given, _)) => {
                refuse(format!("{given} does not fit {:?}, which is {}", own.name, own.dtype))
            }
            None => Ok(Values { shape, ..own }),
        }
    }
}

/// The axes that bear on the order of the values.
fn long_axes(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&len| len > 1).collect()
}

/// Whether the `leading` axes of an input count the replicas before the steps. A single axis counts both.
fn starts_with_replicas(leading: &[usize], replicas: usize) -> bool {
    leading.len() <= 1
        || (0..=leading.len()).any(|axes| leading[..axes].iter().product::<usize>() == replicas)
}

impl Application for Running<'_> {
    type Output = Ran;
    type Error = Failure;

    fn build(&mut self, _: &mut Graph) -> Result<(), Failure> {
        Err(Failure::bad_input("run needs an executable"))
    }

    fn accept(&mut self, executable: &Executable) -> Result<(), Failure> {
        let Run { program, input, output, .. } = self.arguments;
        for program in program {
            let is_given = |name: &String| input.iter().any(|file| file.name == *name);
            if let Some((own, _)) = executable
                .transfers(program)?
                .iter()
                .find(|(own, _)| own.direction == Direction::Input && !is_given(&own.name))
            {
                return Err(Failure::bad_input(format!(
                    "program {program:?} needs --input {}=FILE",
                    own.name
                )));
            }
        }
        for files in [input, output] {
            if let Some((_, twice)) = files
                .iter()
                .enumerate()
                .find(|&(index, file)| files[..index].iter().any(|other| other.name == file.name))
            {
                return Err(Failure::bad_input(format!("{:?} is given two files", twice.name)));
            }
        }
        for file in output {
            let own = self.find(executable, &file.name, Direction::Output)?;
            let bytes = own.shape.iter().fold(own.dtype.bytes(), |bytes, &len| bytes.saturating_mul(len));
            self.outputs.push(Values {
                bytes: Buffer::zeros(bytes, 1)
                    .map_err(|error| Failure::bad_input(format!("{:?} {error}", own.name)))?,
                ..own
            });
        }
        self.inputs = input.iter().map(|file| self.read(executable, file)).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn execute(&mut self, engine: Engine<'_>) -> Result<Self::Output, Failure> {
        let (executable, mut engine, start) = (engine.executable().clone(), engine, Instant::now());
        let (mut bound, ranks) = (Vec::new(), engine.ranks().clone());
        for own in &self.inputs {
            if !own.is_stream {
                engine.set_bytes(&own.name, own.dtype, &own.bytes)?;
            } else if engine.lend_bytes(&own.name, own.dtype, &own.bytes[own.range(ranks.all())]).is_err() {
                // It has a value for each step, or a size that the run will refuse.
                bound.push(own);
            }
        }
        let mut streams = Vec::new();
        self.arguments
            .program
            .iter()
            .try_for_each(|program| executable.transfers(program).map(|own| streams.push(own)))?;
        let mut warned = HashSet::new();
        for (index, program) in self.arguments.program.iter().enumerate() {
            let uses = |index: usize, name: &str, direction| {
                streams[index].iter().any(|(own, _)| (&*own.name, own.direction) == (name, direction))
            };
            let inputs = bound.iter().filter(|own| uses(index, &own.name, Direction::Input));
            let is_last_to_write = |name: &str| {
                (0..streams.len()).rfind(|&later| uses(later, name, Direction::Output)) == Some(index)
            };
            let outputs = self.outputs.iter_mut().filter(|own| own.is_stream && is_last_to_write(&own.name));
            let outputs = outputs.map(|own| {
                let range = own.range(ranks.all());
                Binding::output_bytes(&own.name, own.dtype, &mut own.bytes[range])
            });
            let mut bindings: Vec<_> = inputs
                .map(|own| Binding::input_bytes(&own.name, own.dtype, &own.bytes[own.range(ranks.all())]))
                .chain(outputs)
                .collect();
            let result = engine.run_observed(program, &mut bindings, &Progress::new());
            for warning in engine.warnings() {
                if warned.insert(warning.clone()) {
                    say("warning", warning);
                }
            }
            result?;
        }
        for own in self.outputs.iter_mut().filter(|own| !own.is_stream) {
            engine.get_bytes(&own.name, own.dtype, &mut own.bytes)?;
        }
        for own in self.outputs.iter_mut().filter(|own| own.per_replica) {
            let all = ranks.all().all_gather(&own.bytes[own.range(ranks.all())])?;
            own.bytes.copy_from_slice(&all);
        }
        let outputs = std::mem::take(&mut self.outputs);
        Ok(Ran { outputs, seconds: start.elapsed().as_secs_f64(), usage: engine.usage() })
    }
}
