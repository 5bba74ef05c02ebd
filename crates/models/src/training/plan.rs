//! All that is decided before the first step.

use crate::data::DataSet;
use crate::network::{Network, Tuning};
use crate::options::Stopping;

/// The data of a run, and its options with every default filled in.
pub(crate) struct Plan {
    pub(crate) data: DataSet,
    pub(crate) network: Network,
    pub(crate) tuning: Tuning,
    pub(crate) category_cap: usize,
    /// `None` if a file of its own has the validation rows.
    pub(crate) held_out_share: Option<f64>,
    pub(crate) stopping: Stopping,
}
