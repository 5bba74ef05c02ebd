//! Scores the validation rows: for the metrics of an epoch, the blend, and the importance of each column.

use super::blend;
use crate::data::{DataSet, Draft, Part, Steps};
use crate::network::{BLEND, Runner, Scored};
use crate::overlap::fetch;
use crate::{Error, Metrics};

/// The rows that the blend is fitted to, and that importance is measured on.
const SAMPLED_ROWS: u64 = 1 << 14;
/// Importance may score so many rows for each that training has taken, which is about 3% of its time.
const IMPORTANCE_BUDGET: f64 = 0.1;

/// Calls `step` with this process's slices of each step, until it has taken the rows of all. `step` returns the rows
/// that all processes have had in it. Every process takes the same number of steps.
pub(super) fn for_each_step(
    runner: &mut Runner<'_, '_>,
    data: &DataSet,
    part: Part,
    steps: Steps,
    mut step: impl FnMut(&mut Runner<'_, '_>, Vec<Draft>) -> Result<u64, Error>,
) -> Result<(), Error> {
    let slicing = runner.slicing();
    let mut rows = steps.rows_done;
    let mut taken = 0;
    let threads = runner.engine.threads();
    fetch(
        threads,
        |emit| data.drafts(part, &slicing, steps, emit),
        |drafts| {
            rows += step(runner, drafts)?;
            taken += 1;
            Ok(())
        },
    )?;
    // A rank whose share has run out still serves its part of the tables.
    while data.is_divided && rows < data.rows(part) && taken < steps.most {
        rows += step(runner, vec![Draft::default()])?;
        taken += 1;
    }
    Ok(())
}

/// Every rank gets the metrics of all rows, so that they stop together.
pub(super) fn validate(runner: &mut Runner<'_, '_>, data: &DataSet) -> Result<Metrics, Error> {
    let _span = tracing::info_span!("validate").entered();
    let mut metrics = Metrics::default();
    for_each_step(runner, data, Part::Validation, Steps::ALL, |runner, drafts| {
        let rows = runner.predict(&drafts)?;
        add(&mut metrics, data, &rows)?;
        Ok(rows.len() as u64)
    })?;
    Ok(metrics)
}

/// Sets the weights of the two parts, if the model has them and there are validation rows.
pub(super) fn fit_blend(runner: &mut Runner<'_, '_>, data: &DataSet) -> Result<(), Error> {
    if data.encoder.sizes.pair_bits == 0 || data.rows(Part::Validation) == 0 {
        return Ok(());
    }
    let mut sample = Vec::new();
    let steps = Steps { most: SAMPLED_ROWS.div_ceil(runner.slicing().rows as u64), ..Steps::ALL };
    for_each_step(runner, data, Part::Validation, steps, |runner, drafts| {
        let rows = runner.predict(&drafts)?;
        sample.extend(&rows);
        Ok(rows.len() as u64)
    })?;
    let weights = blend::fit(&sample, data.encoder.sizes.is_regression);
    Ok(runner.engine.set(BLEND, &weights)?)
}

/// For each column, its share of what the loss grows by when the values of one column change rows. The rows are in
/// random order, so each can take its neighbour's value. Without validation rows it uses those of training.
pub(super) fn importance(
    runner: &mut Runner<'_, '_>,
    data: &DataSet,
    rows_trained: u64,
) -> Result<Vec<f64>, Error> {
    let _span = tracing::info_span!("importance").entered();
    let columns = data.encoder.columns.len();
    let part = if data.rows(Part::Validation) > 1 { Part::Validation } else { Part::Training };
    let affordable = (IMPORTANCE_BUDGET * rows_trained as f64 / columns as f64) as u64;
    let steps = Steps {
        most: affordable.clamp(1, SAMPLED_ROWS).div_ceil(runner.slicing().rows as u64),
        ..Steps::ALL
    };
    let mut as_they_are = 0.0;
    let mut when_moved = vec![0.0; columns];
    for_each_step(runner, data, part, steps, |runner, drafts| {
        let rows = runner.predict(&drafts)?;
        as_they_are += sum_of_losses(data, &rows)?;
        for (column, sum) in when_moved.iter_mut().enumerate() {
            let moved: Vec<_> =
                drafts.iter().map(|draft| draft.with_column_moved(&data.encoder, column)).collect();
            *sum += sum_of_losses(data, &runner.predict(&moved)?)?;
        }
        Ok(rows.len() as u64)
    })?;
    let growths: Vec<_> = when_moved.iter().map(|loss| (loss - as_they_are).max(0.0)).collect();
    let total: f64 = growths.iter().sum();
    Ok(growths.iter().map(|growth| if total > 0.0 { growth / total } else { 0.0 }).collect())
}

fn sum_of_losses(data: &DataSet, rows: &[Scored]) -> Result<f64, Error> {
    let mut metrics = Metrics::default();
    add(&mut metrics, data, rows)?;
    Ok(metrics.mean_loss().unwrap_or(0.0) * rows.iter().map(|row| f64::from(row.weight)).sum::<f64>())
}

fn add(metrics: &mut Metrics, data: &DataSet, rows: &[Scored]) -> Result<(), Error> {
    metrics.reserve(rows.len())?;
    for row in rows.iter().filter(|row| row.weight > 0.0) {
        metrics.add_output(&data.encoder.target, row.score, row.label, row.weight);
    }
    Ok(())
}
