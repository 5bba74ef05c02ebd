//! The runtime's flags, as the driver of the commands that run a graph.

use std::path::Path;

use halfstep::graph::{Application, Compiler, Cpu, Driver, Engine, Executable, Gpu, Graph, Model};
use halfstep::{Isa, Precision};
use halfstep_comm::CommError;
use halfstep_graph::Contradiction;
use serde_json::json;

use crate::arguments::{Common, DeviceName, Runtime, Shape};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::summary::print;

/// Takes `application` through the stages. If it is only compiled, that is reported here, and it has no output.
pub(crate) fn drive<A: Application<Error: Into<Failure>>>(
    common: &Common,
    load: Option<&Path>,
    application: A,
) -> Result<Option<A::Output>, Failure> {
    let Runtime { device, exclusive, defer_attach, ref save_exe, compile_only, tune, .. } = common.runtime;
    let (replicas, ranks) = (common.replicas(), &common.job.ranks);
    if common.job.size() > 1 {
        check_alike(common)?;
    }
    let driver = match device {
        _ if replicas == 0 => Err("--replicas must be at least 1"),
        DeviceName::Cpu if replicas != common.job.size() && !compile_only => {
            Err("the cpu device runs one replica on each rank of mpirun; --device model runs any number")
        }
        DeviceName::Cpu => {
            let cpu = Cpu::new().threads(common.threads).isa(common.isa.0).exclusive(exclusive);
            Ok(Driver::new().device(cpu.ranks(ranks.clone())))
        }
        DeviceName::Gpu(_) if replicas != common.job.size() && !compile_only => {
            Err("the gpu device runs one replica on each rank of mpirun")
        }
        DeviceName::Gpu(adapter) => {
            let gpu =
                Gpu::new().adapter(adapter).exclusive(exclusive).threads(common.threads).isa(common.isa.0);
            Ok(Driver::new().device(gpu.ranks(ranks.clone(), common.job.rank_on_node)))
        }
        DeviceName::Model if common.job.size() > 1 => {
            Err("the model device runs in one process, without mpirun")
        }
        DeviceName::Model if exclusive => Err("--exclusive is for the cpu and gpu devices"),
        DeviceName::Model if common.isa.0.is_some_and(|isa| isa != Isa::Portable) => {
            Err("the model device has only the portable kernels")
        }
        DeviceName::Model => Ok(Driver::new().device(Model::new(replicas).threads(common.threads))),
    };
    let bar = Progress::new();
    let progress = halfstep::graph::Progress::new(move |done, total| {
        if done < total { bar.show("compiling".to_owned(), done as f64 / total as f64) } else { bar.clear() }
    });
    let driver = driver.map_err(Failure::bad_input)?.compiler(Compiler::new().tune(tune).progress(progress));
    let driver = driver
        .load(load)
        .save(save_exe.as_ref().filter(|_| ranks.is_first()))
        .compile_only(compile_only)
        .defer_attach(defer_attach);
    let output = driver.run(&mut Flagged { common, application })?;
    if compile_only {
        let saved = save_exe.as_ref().map(|path| path.display().to_string());
        let text = saved
            .as_ref()
            .map_or("yes; --save-exe FILE keeps the result".to_owned(), |path| format!("into {path}"));
        print(common.json, &json!({"compiled": true, "executable": saved}), &[("compiled", text)])?;
    }
    Ok(output)
}

/// Ranks exchange packed panels and must make the same choices, so they need the same kernels and the same plan.
pub(crate) fn check_alike(common: &Common) -> Result<(), Failure> {
    if common.runtime.tune {
        let failure = Failure::bad_input("with --tune each rank could make another choice");
        return Err(failure.with_hint("tune once with --compile-only --save-exe, and run with --load-exe"));
    }
    let cpu = halfstep_kernels::Cpu::select(common.isa.0).ok();
    let own = format!(
        "{} {} {:?}",
        env!("CARGO_PKG_VERSION"),
        common.has_gpu(),
        cpu.map(|cpu| (cpu, cpu.speedup(Precision::I16), cpu.speedup(Precision::Bf16)))
    );
    if !common.job.ranks.all().agree(own.as_bytes())? {
        let failure = Failure::bad_input(
            "the ranks differ in their kind of CPU, their --device or their version of halfstep",
        );
        return Err(failure.with_hint("--isa can choose kernels that all of them have"));
    }
    Ok(())
}

/// Refuses a flag without a value that the executable was not compiled with.
pub(crate) fn agree_on_switch(flag: &str, is_given: bool, is_compiled: bool) -> Result<(), Failure> {
    if is_given && !is_compiled {
        Err(Failure::bad_input(format!("the executable was compiled without {flag}")))
    } else {
        Ok(())
    }
}

/// Refuses a grid without one place for each replica, unless it will run elsewhere.
pub(crate) fn check_grid(given: Option<Shape>, common: &Common) -> Result<(), Failure> {
    let ranks = common.replicas();
    match given.filter(|_| !common.runtime.compile_only) {
        Some(Shape((rows, columns))) if rows * columns != ranks => {
            let failure = Failure::from(CommError::Shape { rows, columns, ranks });
            Err(failure.with_hint(&format!("start it with mpirun -n {}", rows * columns)))
        }
        _ => Ok(()),
    }
}

/// For a command that compiles nothing.
pub(crate) fn refuse_compiler_flags(common: &Common) -> Result<(), Failure> {
    let Runtime { save_exe, load_exe, compile_only, tune, .. } = &common.runtime;
    if save_exe.is_some() || load_exe.is_some() || *compile_only || *tune {
        return Err(Failure::bad_input(
            "--save-exe, --load-exe, --compile-only and --tune do not apply to this command",
        ));
    }
    Ok(())
}

/// An application that also holds a loaded executable to the flags that the commands share.
struct Flagged<'a, A> {
    common: &'a Common,
    application: A,
}

impl<A: Application<Error: Into<Failure>>> Application for Flagged<'_, A> {
    type Output = A::Output;
    type Error = Failure;

    fn build(&mut self, graph: &mut Graph) -> Result<(), Failure> {
        self.application.build(graph).map_err(Into::into)
    }

    fn accept(&mut self, executable: &Executable) -> Result<(), Failure> {
        if self.common.runtime.device != DeviceName::Model {
            Contradiction::check("--isa", self.common.isa.0, executable.isa())?;
        }
        agree_on_switch("--tune", self.common.runtime.tune, executable.is_tuned())?;
        self.application.accept(executable).map_err(Into::into)
    }

    fn execute(&mut self, engine: Engine<'_>) -> Result<A::Output, Failure> {
        self.application.execute(engine).map_err(Into::into)
    }
}
