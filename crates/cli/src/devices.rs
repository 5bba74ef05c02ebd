//! `halfstep devices`.

use halfstep::graph::Cpu;
use halfstep_kernels::{Cpu as Processor, Machine};
use serde_json::json;

use crate::arguments::Common;
use crate::failure::Failure;
use crate::runtime::refuse_compiler_flags;
use crate::summary::{counted, print};

pub(crate) fn run(common: &Common) -> Result<(), Failure> {
    refuse_compiler_flags(common)?;
    let machine = Machine::new(common.isa.0, common.threads).map_err(halfstep::Error::from)?;
    let (isa, threads, cores, features) =
        (machine.cpu.isa(), machine.team.size(), Cpu::cores(), Processor::features());
    let chosen = machine.cpu;
    let held: Vec<_> = cores.iter().filter(|(_, is_held)| *is_held).map(|core| core.0).collect();
    let mut sets: Vec<_> = Processor::variants().iter().map(|own| own.isa().name()).collect();
    sets.dedup();
    let lines = [
        ("cpu", format!("{} kernels on {}", chosen.name(), counted(threads, "thread"))),
        ("", format!("fastest precision: {}, and for hpl {}", chosen.fastest(), chosen.fastest_half())),
        (
            "",
            format!(
                "core: {}, with {} KiB of second-level cache",
                Processor::core(),
                chosen.l2_bytes() >> 10
            ),
        ),
        (
            "",
            format!(
                "{}, {} held exclusively",
                counted(cores.len(), "core"),
                if held.is_empty() { "none".to_owned() } else { format!("{held:?}") }
            ),
        ),
        ("", format!("instruction sets: {}", sets.join(", "))),
        ("", format!("features: {}", features.join(", "))),
        ("model", "portable kernels, and any number of replicas in one process".to_owned()),
    ];
    let cores: Vec<_> = cores.iter().map(|core| core.0).collect();
    let cpu = json!({
        "name": "cpu",
        "isa": isa,
        "kernels": chosen.name(),
        "precision": chosen.fastest(),
        "core": Processor::core(),
        "l2_bytes": chosen.l2_bytes(),
        "threads": threads,
        "cores": cores,
        "held": held,
        "instruction_sets": sets,
        "features": features,
    });
    print(common.json, &json!({"devices": [cpu, {"name": "model", "isa": "portable"}]}), &lines)
}
