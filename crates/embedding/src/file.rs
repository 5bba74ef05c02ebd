//! Tables, their optimizer and its state as a safetensors file. `docs/formats.md` describes the layout.

use std::collections::HashMap;
use std::path::Path;

use halfstep_io::tensors::{self, Dtype, Kind, LoadError, Tensor};
use halfstep_kernels::embedding::{Format, Rule};
use halfstep_kernels::memory::Buffer;
use serde::{Deserialize, Serialize};

use crate::error::expect_size;
use crate::{Error, Optimizer, Table, TableSpec};

/// What such a file says it is.
pub const KIND: Kind = Kind { name: "tables", version: 1 };

#[derive(Serialize, Deserialize)]
struct Details {
    optimizer: Optimizer,
    steps: u64,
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
    [
        Some(tensor("weight", dtype, &[spec.rows, spec.dim])),
        rule.has_row_state().then(|| tensor("row_state", Dtype::F32, &[spec.rows])),
        rule.has_value_state().then(|| tensor("value_state", Dtype::F32, &[spec.rows, spec.dim])),
    ]
}

/// Saves tables that have taken `steps`. A failure leaves an earlier file as it was.
pub fn save(path: &Path, tables: &[Table<&[u8]>], optimizer: &Optimizer, steps: u64) -> Result<(), Error> {
    optimizer.check()?;
    let mut all = Vec::new();
    for (index, Table { spec, parts }) in tables.iter().enumerate() {
        spec.check(index)?;
        let expected = layout(index, spec, optimizer.rule).into_iter().zip(spec.bytes(optimizer.rule));
        for ((tensor, len), &bytes) in expected.zip(parts) {
            expect_size("the bytes of a table or its state", len, bytes.len())?;
            all.extend(tensor.map(|Tensor { name, dtype, shape, .. }| Tensor { name, dtype, shape, bytes }));
        }
    }
    let details =
        Details { optimizer: *optimizer, steps, tables: tables.iter().map(|table| table.spec).collect() };
    let details = serde_json::to_string(&details).expect("numbers and names serialise");
    Ok(tensors::save(path, KIND, details, all)?)
}

/// The tables of a file on huge pages, their optimizer, and the steps that they have taken.
pub fn load(path: &Path) -> Result<(Vec<Table>, Optimizer, u64), Error> {
    let (details, found) = tensors::load(path, KIND)?;
    let faulty = |reason: String| LoadError::content(path, reason);
    let Details { optimizer, steps, tables: specs } =
        serde_json::from_str(&details).map_err(|e| faulty(e.to_string()))?;
    optimizer.check().map_err(|error| faulty(error.to_string()))?;
    let mut found: HashMap<_, _> = found.into_iter().map(|tensor| (tensor.name.clone(), tensor)).collect();
    let mut tables = Vec::new();
    for (index, spec) in specs.into_iter().enumerate() {
        spec.check(index).map_err(|error| faulty(error.to_string()))?;
        let [weights, row_state, value_state] = layout(index, &spec, optimizer.rule).map(|expected| {
            let Some(Tensor { name, dtype, shape, .. }) = expected else { return Ok(Buffer::zeros(0, 1)?) };
            let tensor = found.remove(&name).filter(|tensor| tensor.dtype == dtype && tensor.shape == shape);
            let missing = || Error::from(faulty(format!("it lacks {name} as {dtype} of shape {shape:?}")));
            tensor.map(|tensor| tensor.bytes).ok_or_else(missing)
        });
        tables.push(Table { spec, parts: [weights?, row_state?, value_state?] });
    }
    if tables.is_empty() || !found.is_empty() {
        return Err(faulty("its tensors are not those of the tables that it lists".to_owned()).into());
    }
    Ok((tables, optimizer, steps))
}
