//! The stages of an application.

use std::cell::Cell;
use std::process::ExitCode;

use halfstep_graph::{Binding, Closures, Cpu, DType, Driver, Engine, Executable, Graph, Model};
use halfstep_kernels::Isa;

use crate::support::{Outcome, assert_refused};

#[test]
fn building_compiling_and_executing_stay_apart() -> Outcome {
    let (folder, builds) = (tempfile::tempdir().unwrap(), Cell::new(0));
    let path = Some(folder.path().join("double.exe"));
    let build = |graph: &mut Graph| {
        builds.set(builds.get() + 1);
        let x = graph.input("x", DType::F64, &[])?;
        let doubled = graph.multiply(x, 2.0)?;
        let read = graph.read("y", doubled)?;
        graph.program("double", read)
    };
    let mut application = Closures::new(build, |mut engine: Engine<'_>| {
        let mut y = 0.0;
        engine
            .run("double", &mut [Binding::input_scalar("x", &21.0), Binding::output_scalar("y", &mut y)])
            .map(|()| y)
    });

    // A device that cannot be attached fails before the build, unless that is deferred or not needed.
    assert_refused(Driver::new().device(Model::new(0)).run(&mut application), "replicas must be");
    assert_eq!(
        Driver::new().save(Some(folder.path().join("missing/exe"))).main(&mut application),
        ExitCode::from(2)
    );
    assert_eq!(builds.get(), 0);
    assert_refused(
        Driver::new().device(Model::new(0)).defer_attach(true).run(&mut application),
        "replicas must be",
    );
    let elsewhere = Driver::new().device(Cpu::new().threads(0).isa(Isa::Avx512));
    assert_eq!(elsewhere.compile_only(true).save(path.clone()).run(&mut application)?, None);
    assert_eq!((builds.get(), Executable::load(path.as_ref().unwrap())?.isa()), (2, Isa::Avx512));

    assert_eq!(Driver::new().device(Model::new(2)).load(path.clone()).run(&mut application)?, Some(42.0));
    assert_refused(
        Driver::new().device(Cpu::new().isa(Isa::Portable)).load(path).run(&mut application),
        "compiled for avx512, but the device is set to portable",
    );
    assert_eq!((builds.get(), Driver::new().main(&mut application)), (2, ExitCode::SUCCESS));
    Ok(())
}
