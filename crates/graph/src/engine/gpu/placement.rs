//! Decides which instructions run on the host, and so where each variable is kept.
//!
//! The host runs the solver's instructions, which bring their own work to the GPU, and those that send messages. It
//! also keeps single numbers that come from itself, such as counts of steps and learning rates. It needs those to
//! start a table's update, and an adapter without `f64` could not count.

use std::collections::HashSet;

use crate::plan::{Block, Declarations, Instruction, Kind, Place, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Site {
    Host,
    Device,
}

pub(super) struct Placement {
    /// For each block by its number, the site of each instruction.
    pub(super) instructions: Vec<Vec<Site>>,
    /// Where each variable is kept between steps.
    pub(super) variables: Vec<Site>,
}

impl Placement {
    /// `is_shared` tells whether there are other replicas.
    pub(super) fn new(plan: &Plan, is_shared: bool) -> Self {
        let declared = &plan.declared;
        let is_single = |variable: usize| {
            declared.variables[variable].bytes() == declared.variables[variable].dtype.bytes()
        };
        let mut on_host: HashSet<_> =
            (0..declared.variables.len()).filter(|&variable| is_single(variable)).collect();
        // A number that the device writes is the device's, and so is all that follows from it.
        let instructions = loop {
            let sites: Vec<_> =
                plan.blocks().map(|block| sites(declared, block, &on_host, is_shared)).collect();
            let before = on_host.len();
            for instruction in on_device(plan, &sites) {
                for variable in instruction.writes.iter().filter_map(|write| write.place.variable()) {
                    on_host.remove(&variable);
                }
            }
            if on_host.len() == before {
                break sites;
            }
        };

        let mut variables = vec![Site::Host; declared.variables.len()];
        let used_on_device = on_device(plan, &instructions).flat_map(Instruction::regions);
        let tables = plan.instructions().filter_map(Instruction::table);
        for variable in used_on_device.filter_map(|region| region.place.variable()) {
            if !on_host.contains(&variable) {
                variables[variable] = Site::Device;
            }
        }
        for variable in tables.filter_map(|table| table.place.variable()) {
            variables[variable] = Site::Device;
        }
        Self { instructions, variables }
    }
}

/// Whether `instruction` uses a table of which this replica holds only some rows.
pub(super) fn is_on_shard(declared: &Declarations, instruction: &Instruction, is_shared: bool) -> bool {
    is_shared && instruction.table().is_some_and(|table| declared.is_sharded(table.place))
}

fn on_device<'a>(plan: &'a Plan, sites: &'a [Vec<Site>]) -> impl Iterator<Item = &'a Instruction> {
    let placed = plan.blocks().zip(sites).flat_map(|(block, sites)| block.instructions.iter().zip(sites));
    placed.filter(|&(_, &site)| site == Site::Device).map(|(instruction, _)| instruction)
}

/// The site of each instruction, if the single numbers in `variables_on_host` are the host's.
fn sites(
    declared: &Declarations,
    block: &Block,
    variables_on_host: &HashSet<usize>,
    is_shared: bool,
) -> Vec<Site> {
    let bytes_of_temporaries = block.used_bytes();
    let mut temporaries_on_device = HashSet::new();
    let mut sites = Vec::new();
    for instruction in &block.instructions {
        let is_on_host = instruction.regions().all(|region| match region.place {
            Place::Variable(variable) => variables_on_host.contains(&variable),
            Place::Temporary(temporary) => !temporaries_on_device.contains(&temporary),
            Place::Stream(_) => true,
        });
        let has_single_numbers = instruction.regions().all(|region| match region.place {
            Place::Variable(variable) => declared.variables[variable].bytes() == region.dtype.bytes(),
            Place::Temporary(temporary) => bytes_of_temporaries[temporary] == region.dtype.bytes(),
            Place::Stream(stream) => declared.streams[stream].bytes() == region.dtype.bytes(),
        });
        let is_output = instruction.writes.iter().any(|write| matches!(write.place, Place::Stream(_)));
        let runs_on_host = match instruction.kind {
            Kind::Factor(_) | Kind::Solve(_) | Kind::Benchmark(_) | Kind::Replicas => true,
            Kind::AllReduce if is_shared => true,
            Kind::Copy if is_output => is_on_host,
            Kind::Copy | Kind::Convert | Kind::Map(_) | Kind::CheckUpdate(_) | Kind::AllReduce => {
                is_on_host && has_single_numbers
            }
            Kind::LookUp(_) => is_on_shard(declared, instruction, is_shared),
            Kind::Product { .. } | Kind::Pairs | Kind::Reduce(_) | Kind::Scatter(_) | Kind::Descend(..) => {
                false
            }
        };
        for write in &instruction.writes {
            match write.place {
                Place::Temporary(temporary) if runs_on_host => temporaries_on_device.remove(&temporary),
                Place::Temporary(temporary) => temporaries_on_device.insert(temporary),
                Place::Variable(_) | Place::Stream(_) => false,
            };
        }
        sites.push(if runs_on_host { Site::Host } else { Site::Device });
    }
    sites
}
