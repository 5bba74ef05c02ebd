//! `halfstep devices`.

use halfstep::gpu::{Adapter, AdapterKind};
use halfstep::graph::{Cpu, Gpu};
use halfstep_kernels::{Cpu as Processor, Machine};
use serde_json::{Value, json};

use crate::arguments::Common;
use crate::failure::Failure;
use crate::runtime::refuse_compiler_flags;
use crate::summary::{counted, print};

/// One device as JSON, and for people: as groups of lines, each after its label.
struct Description {
    fields: Value,
    groups: Vec<(String, Vec<String>)>,
}

pub(crate) fn run(common: &Common) -> Result<(), Failure> {
    refuse_compiler_flags(common)?;
    let machine = Machine::new(common.isa.0, common.threads).map_err(halfstep::Error::from)?;
    let devices = [cpu(&machine), model(), gpu()];
    let mut lines = Vec::new();
    for (label, texts) in devices.iter().flat_map(|device| &device.groups) {
        let labels = [&**label].into_iter().chain(std::iter::repeat(""));
        lines.extend(labels.zip(texts.iter().cloned()));
    }
    let fields: Vec<_> = devices.iter().map(|device| &device.fields).collect();
    print(common.json, &json!({"devices": fields}), &lines)
}

fn cpu(machine: &Machine) -> Description {
    let chosen = machine.cpu;
    let threads = machine.team.size();
    let features = Processor::features();
    let states = Cpu::cores();
    let cores: Vec<_> = states.iter().map(|&(core, _)| core).collect();
    let held: Vec<_> = states.iter().filter(|(_, is_held)| *is_held).map(|&(core, _)| core).collect();
    let mut sets: Vec<_> = Processor::variants().iter().map(|own| own.isa().name()).collect();
    sets.dedup();
    let held_text = if held.is_empty() { "none".to_owned() } else { format!("{held:?}") };
    let lines = vec![
        format!("{} kernels on {}", chosen.name(), counted(threads, "thread")),
        format!("fastest precision: {}, and for hpl {}", chosen.fastest(), chosen.fastest_half()),
        format!("core: {}, with {} KiB of second-level cache", Processor::core(), chosen.l2_bytes() >> 10),
        format!("{}, {held_text} held exclusively", counted(cores.len(), "core")),
        format!("instruction sets: {}", sets.join(", ")),
        format!("features: {}", features.join(", ")),
    ];
    let fields = json!({
        "name": "cpu",
        "isa": chosen.isa(),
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
    Description { fields, groups: vec![("cpu".to_owned(), lines)] }
}

fn model() -> Description {
    let line = "portable kernels, and any number of replicas in one process".to_owned();
    Description {
        fields: json!({"name": "model", "isa": "portable"}),
        groups: vec![("model".to_owned(), vec![line])],
    }
}

fn gpu() -> Description {
    let adapters = match Gpu::adapters() {
        Ok(adapters) => adapters,
        Err(error) => {
            let fields = json!({"name": "gpu", "adapters": [], "unavailable": error.to_string()});
            return Description { fields, groups: vec![("gpu".to_owned(), vec![format!("none: {error}")])] };
        }
    };
    let mut all_fields = Vec::new();
    let mut groups = Vec::new();
    for (adapter, is_held) in adapters {
        let mut fields = json!(adapter);
        fields["held"] = is_held.into();
        all_fields.push(fields);
        groups.push((format!("gpu:{}", adapter.number), lines_of_adapter(&adapter, is_held)));
    }
    Description { fields: json!({"name": "gpu", "adapters": all_fields}), groups }
}

fn lines_of_adapter(adapter: &Adapter, is_held: bool) -> Vec<String> {
    let kind = match adapter.kind {
        AdapterKind::Discrete => "discrete",
        AdapterKind::Software => "emulated on the CPU, for testing",
        _ => "integrated",
    };
    let mut features: Vec<_> = adapter
        .matrix_tiles
        .iter()
        .map(|side| format!("cooperative matrices of {side}x{side}x{side}"))
        .collect();
    features.push(if adapter.has_f64 { "f64" } else { "no f64" }.to_owned());
    features.push(format!("subgroups of {}", adapter.subgroup));
    let gibibytes = adapter.memory_bytes as f64 / f64::from(1 << 30);
    vec![
        format!("{}: {kind}, {}", adapter.name, if is_held { "held exclusively" } else { "free" }),
        format!("driver: {}", adapter.driver),
        format!(
            "memory: {gibibytes:.1} GiB, in buffers of up to {} MiB",
            adapter.binding_bytes.div_ceil(1 << 20)
        ),
        format!("features: {}", features.join(", ")),
    ]
}
