//! Starts a run from the weights of an earlier model.

use std::path::Path;

use halfstep_graph::Engine;
use halfstep_io::tensors::LoadError;

use crate::Error;
use crate::data::{Encoder, Runs};
use crate::network::TABLE;
use crate::stored::shards::{StoredWeights, Wanted};

/// What is kept of a model while its encoding is extended.
pub(crate) struct Earlier {
    pub(crate) weights: StoredWeights,
    pub(crate) runs: Runs,
}

/// Sets the variables that the `earlier` model at `path` has. Rows for new categories keep their first values, and so
/// does the state of an optimizer that was not stored.
pub(super) fn start_from(
    engine: &mut Engine<'_>,
    earlier: &Earlier,
    encoder: &Encoder,
    path: &Path,
) -> Result<(), Error> {
    let runs = Runs::of(encoder);
    let executable = engine.executable().clone();
    for name in executable.variables() {
        if !earlier.weights.has(name) {
            if name.contains('.') {
                continue;
            }
            return Err(LoadError::content(path, format!("it lacks the weights {name}")).into());
        }
        let has_table_s_rows =
            name.split('.').next() == Some(TABLE) && !executable.variable(name)?.1.is_empty();
        let wanted = if has_table_s_rows {
            Wanted::Moved { from: &earlier.runs, to: &runs }
        } else {
            Wanted::AsStored
        };
        let bytes = earlier.weights.read(engine, name, name, wanted)?;
        engine.set_own_bytes(name, &bytes)?;
    }
    Ok(())
}
