//! The stored form of a plan: the JSON in an executable's `details`.
//!
//! [`records`] and [`words`] are the format. They hold no type of any other module, so renaming or reordering
//! something elsewhere cannot change a file. What they have must never change; an addition takes a new version.

mod read;
mod records;
mod words;
mod write;

use halfstep_dense::Accuracy;
use halfstep_kernels::Isa;

use self::words::Unstorable;
use super::{Kind, Plan};

/// Version 2 is version 1 with the instruction `check_update`. Version 3 adds the solver's `accuracy`, and
/// version 4 the instruction sets `amx` and `sve`.
pub(super) const NEWEST_VERSION: u32 = 4;

/// The oldest version that can hold `plan`, so that as many releases as possible can read its file.
pub(super) fn version(plan: &Plan) -> u32 {
    if matches!(plan.isa, Isa::Amx | Isa::Sve) {
        4
    } else if plan.declared.factors.iter().any(|slot| slot.settings.accuracy != Accuracy::Standard) {
        3
    } else if plan.instructions().any(|instruction| matches!(instruction.kind, Kind::CheckUpdate(_))) {
        2
    } else {
        1
    }
}

pub(super) fn to_json(plan: &Plan) -> Result<String, Unstorable> {
    Ok(serde_json::to_string(&write::plan(plan)?).expect("numbers and names serialise"))
}

/// The plan is not yet validated.
pub(super) fn from_json(text: &str) -> Result<Plan, serde_json::Error> {
    serde_json::from_str(text).map(read::plan)
}
