//! Applications, and the one driver that takes them through every stage.

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use halfstep_dense::ErrorKind;
use halfstep_io::OutputPath;

use crate::{Compiler, Cpu, Device, Engine, Error, Executable, Graph};

/// Work that is described as a graph, and then run.
pub trait Application {
    /// What a run gives.
    type Output;
    /// The application's own errors, beside the runtime's.
    type Error: From<Error>;

    /// Describes the work. It is not called if an executable is loaded.
    fn build(&mut self, graph: &mut Graph) -> Result<(), Self::Error>;

    /// Called in the place of [`build`](Self::build) with an executable that was loaded, to refuse one that does not
    /// fit.
    fn accept(&mut self, executable: &Executable) -> Result<(), Self::Error> {
        let _ = executable;
        Ok(())
    }

    /// Runs programs. The engine can be moved into a local variable, and then borrow the others.
    fn execute(&mut self, engine: Engine<'_>) -> Result<Self::Output, Self::Error>;
}

/// An [`Application`] made of two closures.
#[derive(Debug)]
pub struct Closures<Build, Execute>(Build, Execute);

impl<Output, Build, Execute> Closures<Build, Execute>
where
    Build: FnMut(&mut Graph) -> Result<(), Error>,
    Execute: FnMut(Engine<'_>) -> Result<Output, Error>,
{
    /// The application with this `build` and this `execute`.
    pub fn new(build: Build, execute: Execute) -> Self {
        Self(build, execute)
    }
}

impl<Output, Build, Execute> Application for Closures<Build, Execute>
where
    Build: FnMut(&mut Graph) -> Result<(), Error>,
    Execute: FnMut(Engine<'_>) -> Result<Output, Error>,
{
    type Output = Output;
    type Error = Error;

    fn build(&mut self, graph: &mut Graph) -> Result<(), Error> {
        self.0(graph)
    }

    fn execute(&mut self, engine: Engine<'_>) -> Result<Output, Error> {
        self.1(engine)
    }
}

/// Builds and compiles or loads, saves, attaches a device, and executes.
#[must_use]
pub struct Driver<'a> {
    device: Box<dyn Device + 'a>,
    compiler: Compiler<'a>,
    load: Option<PathBuf>,
    save: Option<PathBuf>,
    compile_only: bool,
    defer_attach: bool,
}

impl Default for Driver<'_> {
    fn default() -> Self {
        Self {
            device: Box::new(Cpu::new()),
            compiler: Compiler::new(),
            load: None,
            save: None,
            compile_only: false,
            defer_attach: false,
        }
    }
}

impl<'a> Driver<'a> {
    /// A driver that compiles for all cores of this machine, and runs there.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where to run.
    pub fn device(self, device: impl Device + 'a) -> Self {
        Self { device: Box::new(device), ..self }
    }

    /// How to compile. Its instruction set and threads are by default those of the device.
    pub fn compiler(self, compiler: Compiler<'a>) -> Self {
        Self { compiler, ..self }
    }

    /// An executable to load, in the place of building and compiling.
    pub fn load(self, path: Option<impl Into<PathBuf>>) -> Self {
        Self { load: path.map(Into::into), ..self }
    }

    /// Where to save the executable.
    pub fn save(self, path: Option<impl Into<PathBuf>>) -> Self {
        Self { save: path.map(Into::into), ..self }
    }

    /// Whether to stop after saving, without any device.
    pub fn compile_only(self, compile_only: bool) -> Self {
        Self { compile_only, ..self }
    }

    /// Whether to attach the device only when the executable is ready. By default it is attached first, so that a
    /// busy device costs no compilation.
    pub fn defer_attach(self, defer_attach: bool) -> Self {
        Self { defer_attach, ..self }
    }

    /// Takes `application` through the stages. It has no output if it is only compiled.
    pub fn run<A: Application>(mut self, application: &mut A) -> Result<Option<A::Output>, A::Error> {
        self.save.as_ref().map(OutputPath::check).transpose().map_err(Error::Path)?;
        let early = (!self.compile_only && !self.defer_attach).then(|| self.device.attach()).transpose()?;
        let executable = if let Some(path) = &self.load {
            let executable = Executable::load(path)?;
            application.accept(&executable)?;
            executable
        } else {
            let mut graph = Graph::new();
            tracing::info_span!("build").in_scope(|| application.build(&mut graph))?;
            self.compiler.isa = self.compiler.isa.or(self.device.target());
            self.compiler.threads = self.compiler.threads.or(self.device.thread_count());
            self.compiler.compile(&graph)?
        };
        self.save.iter().try_for_each(|path| executable.save(path))?;
        if self.compile_only {
            return Ok(None);
        }
        let engine = Engine::on(&executable, early.map_or_else(|| self.device.attach(), Ok)?)?;
        tracing::info_span!("execute").in_scope(|| application.execute(engine)).map(Some)
    }

    /// [`run`](Self::run) for a `main` function: it prints any error, and gives the exit code of its kind.
    pub fn main<A: Application>(self, application: &mut A) -> ExitCode
    where
        A::Error: Display + Into<ErrorKind>,
    {
        let Err(error) = self.run(application) else { return ExitCode::SUCCESS };
        let _ = writeln!(std::io::stderr(), "error: {error}");
        error.into().exit_code().into()
    }
}

impl From<Error> for ErrorKind {
    fn from(error: Error) -> Self {
        error.kind()
    }
}
