//! Tables, their optimizer and its state as a safetensors file. `docs/formats.md` describes the layout.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::path::Path;

use halfstep_io::tensors::{self, Dtype, Kind, LoadError, Tensor};
use halfstep_kernels::embedding::{Format, RowState, Rule, ValueState};
use halfstep_kernels::memory::Buffer;
use serde::{Deserialize, Serialize};

use crate::error::expect_size;
use crate::{Error, Optimizer, Table, TableSpec};

/// What such a file says it is, in the latest version.
pub const KIND: Kind = Kind { name: "tables", version: 2 };
const FIRST_VERSION: u32 = 1;

/// How the PyTorch module forms and pools its bags. Version 2 brought them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModuleSettings {
    mode: Mode,
    include_last_offset: bool,
    accumulation_steps: NonZeroU64,
    feature_tables: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Sum,
    Mean,
}

/// What a file holds besides its tables.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The rule and its settings.
    pub optimizer: Optimizer,
    /// The updates so far.
    pub steps: u64,
    /// `None` stands for the module's defaults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<ModuleSettings>,
}

impl Settings {
    /// The oldest version of the format that can hold them, which is the one that is written.
    pub fn version(&self) -> u32 {
        if self.module.is_some() { KIND.version } else { FIRST_VERSION }
    }

    fn check(&self, tables: usize) -> Result<(), Error> {
        self.optimizer.check()?;
        let mut feature_tables = self.module.iter().flat_map(|module| &module.feature_tables);
        match feature_tables.find(|&&table| table >= tables) {
            Some(&table) => Err(Error::NoTable { table, tables }),
            None => Ok(()),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Details {
    #[serde(flatten)]
    settings: Settings,
    tables: Vec<TableSpec>,
}

/// The tensor behind each of a table's [parts](Table::parts), where the rule has that part.
fn layout(index: usize, spec: &TableSpec, rule: Rule) -> [Option<Tensor<()>>; 3] {
    let tensor = |name, dtype, shape: &[usize]| Tensor {
        name: format!("tables.{index}.{name}"),
        dtype,
        shape: shape.into(),
        bytes: (),
    };
    let dtype = match spec.format {
        Format::F16 => Dtype::F16,
        Format::Bf16 => Dtype::BF16,
        _ => Dtype::F32,
    };
    let weights = tensor("weight", dtype, &[spec.rows, spec.dim]);
    let description = rule.description();
    let row_state = description.row_state.map(|kind| match kind {
        RowState::SumOfSquares | RowState::AverageOfSquares => tensor("row_state", Dtype::F32, &[spec.rows]),
    });
    let value_state = description.value_state.map(|kind| match kind {
        ValueState::SumOfSquares | ValueState::Momentum => {
            tensor("value_state", Dtype::F32, &[spec.rows, spec.dim])
        }
    });
    [Some(weights), row_state, value_state]
}

/// Saves tables. A failure leaves an earlier file as it was.
pub fn save(path: &Path, tables: &[Table<&[u8]>], settings: &Settings) -> Result<(), Error> {
    settings.check(tables.len())?;
    let rule = settings.optimizer.rule;
    let mut all = Vec::new();
    for (index, Table { spec, parts }) in tables.iter().enumerate() {
        spec.check(index)?;
        let expected = layout(index, spec, rule).into_iter().zip(spec.bytes(rule));
        for ((tensor, len), &bytes) in expected.zip(parts) {
            expect_size("the bytes of a table or its state", len, bytes.len())?;
            all.extend(tensor.map(|Tensor { name, dtype, shape, .. }| Tensor { name, dtype, shape, bytes }));
        }
    }
    let details =
        Details { settings: settings.clone(), tables: tables.iter().map(|table| table.spec).collect() };
    let details = serde_json::to_string(&details).expect("numbers and names serialise");
    Ok(tensors::save(path, Kind { version: settings.version(), ..KIND }, details, all)?)
}

/// The tables of a file on huge pages, and their settings.
pub fn load(path: &Path) -> Result<(Vec<Table>, Settings), Error> {
    let (details, found) = tensors::load_since(path, KIND, FIRST_VERSION)?;
    let faulty = |reason: String| LoadError::content(path, reason);
    let Details { settings, tables: specs } =
        serde_json::from_str(&details).map_err(|e| faulty(e.to_string()))?;
    settings.check(specs.len()).map_err(|error| faulty(error.to_string()))?;
    let mut found: HashMap<_, _> = found.into_iter().map(|tensor| (tensor.name.clone(), tensor)).collect();
    let mut tables = Vec::new();
    for (index, spec) in specs.into_iter().enumerate() {
        spec.check(index).map_err(|error| faulty(error.to_string()))?;
        let [weights, row_state, value_state] =
            layout(index, &spec, settings.optimizer.rule).map(|expected| {
                let Some(Tensor { name, dtype, shape, .. }) = expected else {
                    return Ok(Buffer::zeros(0, 1)?);
                };
                let tensor =
                    found.remove(&name).filter(|tensor| tensor.dtype == dtype && tensor.shape == shape);
                let missing =
                    || Error::from(faulty(format!("it lacks {name} as {dtype} of shape {shape:?}")));
                tensor.map(|tensor| tensor.bytes).ok_or_else(missing)
            });
        tables.push(Table { spec, parts: [weights?, row_state?, value_state?] });
    }
    if tables.is_empty() || !found.is_empty() {
        return Err(faulty("its tensors are not those of the tables that it lists".to_owned()).into());
    }
    Ok((tables, settings))
}
