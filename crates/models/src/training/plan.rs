//! All that is decided before the first step.

use crate::data::{DataSet, Part, Version};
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
    pub(crate) holdout_by: Option<String>,
    pub(crate) stopping: Stopping,
}

impl Plan {
    /// The epochs on all rows that follow the best one. Data that overfits within two epochs gets none.
    pub(super) fn closing_epochs(&self, best_epoch: usize) -> usize {
        let has_held_out_rows = self.held_out_share.is_some() && self.data.rows(Part::Validation) > 0;
        if has_held_out_rows && self.network.version != Version::One { (best_epoch / 3).min(3) } else { 0 }
    }
}
