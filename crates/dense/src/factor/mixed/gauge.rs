//! Chooses the precision of each panel's update, from the sizes of the panels so far.
//!
//! Refinement converges quickly while the errors of the updates stay below the *floor*: the size that the pivots will
//! have at the end. An update's error is known as soon as its panel is. The floor has to be forecast.

use bytemuck::{Pod, Zeroable};
use halfstep_kernels::Precision;

use crate::{Method, Panels};

/// An error of this share of the floor leaves about four steps of refinement. A wider update costs one or two.
const TOLERATED: f64 = 0.1;
/// With errors of so many times the floor, Cholesky breaks down and LU converges too slowly.
const HOPELESS: f64 = 10.0;
/// LU's pivots count as level if the largest of a panel is within this factor of the floor.
const LEVEL: f64 = 10.0;
/// LU's pivots have stopped falling if those of the last two quarters of the columns differ by less than this factor.
const STOPPED: f64 = 1.25;
/// A forecast of Cholesky's pivots is lowered by this factor for each doubling of the columns that it spans. The pivots of
/// kernels in many dimensions fall ever faster, and a breakdown costs far more than a wide panel.
const DOUBT_PER_DOUBLING: f64 = 0.6;
/// A head of this share of the columns does more than half of the work. A longer one would leave little to gain.
const LONGEST_HEAD: f64 = 0.25;
/// Smaller pivots count as this in a mean of logarithms.
const TINY_PIVOT: f64 = 1e-30;

/// One column of a factored panel, as in L·D·U with ones on the diagonals of L and U.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ColumnSize {
    /// The size of its entry of D. For Cholesky it has its sign.
    pub(crate) pivot: f64,
    /// The sum of the squares of its entries of L, below the diagonal.
    pub(crate) multipliers: f64,
}

/// What the gauge may decide.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The narrowest precision that it may use.
    pub(crate) fastest: Precision,
    /// Whether other factors may follow, so that it can give up a tail that looks hopeless.
    pub(crate) may_abandon: bool,
    /// Whether factors in `f64` throughout are of any use.
    pub(crate) may_finish_wide: bool,
}

/// What the gauge knows before the first panel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outlook {
    pub(crate) method: Method,
    pub(crate) n: usize,
    pub(crate) block: usize,
    pub(crate) limits: Limits,
    /// ‖Â‖∞.
    pub(crate) norm: f64,
    /// Only for Cholesky.
    pub(crate) sampled: Option<SampledEnd>,
}

/// How the factorization of a small submatrix has ended.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SampledEnd {
    /// Its last pivots. The floor is no higher.
    pub(crate) pivot: f64,
    /// Its smallest eigenvalue.
    pub(crate) eigenvalue: f64,
}

impl SampledEnd {
    /// The least that the floor is thought to be. Pivots that fall steeply often stop short, at the noise that the user
    /// has added to the diagonal. A sample that has got there has pivots as small as its eigenvalues.
    fn noise(self) -> f64 {
        if self.pivot == 0.0 {
            return 0.0;
        }
        let flatness = (self.eigenvalue / self.pivot).min(1.0);
        0.5 * self.pivot * flatness.powi(3)
    }
}

impl Outlook {
    /// Whether the fastest precision should do for every panel. None is larger than the matrix.
    pub(crate) fn is_easy(&self) -> bool {
        self.sampled.is_some_and(|sampled| suffices(self.limits.fastest, self.norm, sampled.eigenvalue))
    }
}

/// Every rank keeps an equal gauge.
#[derive(Clone, Debug)]
pub(crate) struct Gauge {
    outlook: Outlook,
    /// The columns that have been factored.
    columns: Vec<ColumnSize>,
    /// The precision of each panel among them.
    precisions: Vec<Precision>,
    /// The 2-norm of the errors of their updates.
    error: f64,
}

impl Gauge {
    pub(crate) fn new(outlook: Outlook) -> Self {
        Self { outlook, columns: Vec::new(), precisions: Vec::new(), error: 0.0 }
    }

    /// Whether the first panel is worth a try in `f32`. It is about as large as the matrix.
    pub(super) fn may_start_narrow(&self) -> bool {
        let Outlook { norm, sampled, .. } = self.outlook;
        sampled.is_none_or(|sampled| suffices(Precision::F32, norm, sampled.eigenvalue))
    }

    /// The precision for the update of the next panel, which has these `sizes` and lies in this `storage`. There is
    /// none if the factors should not go on in that storage.
    pub(crate) fn precision_of(&self, sizes: &[ColumnSize], storage: Precision) -> Option<Precision> {
        if storage == Precision::F64 {
            return Some(Precision::F64);
        }
        let Limits { fastest, may_abandon, .. } = self.outlook.limits;
        let n = self.outlook.n;
        let is_first = self.columns.is_empty();
        let columns = [&self.columns, sizes].concat();
        if sizes.iter().any(|size| !size.pivot.is_finite() || size.pivot <= 0.0) {
            // Where Cholesky has broken down, the sizes may yet show that rounding was not the cause.
            let is_evidence = self.outlook.method == Method::Cholesky;
            return if is_first || may_abandon && !is_evidence { None } else { Some(Precision::F32) };
        }
        // The last panel has no update.
        if columns.len() == n {
            return Some(self.precisions.last().copied().unwrap_or(fastest));
        }
        if may_abandon && self.is_hopeless(&columns) {
            return None;
        }

        let size = self.update_size(sizes);
        let floor = self.floor(&columns);
        if suffices(fastest, size, floor) || self.is_level(sizes, floor) {
            Some(fastest)
        } else if suffices(Precision::F32, size, floor) || !is_first {
            Some(Precision::F32)
        } else {
            None
        }
    }

    /// Notes the next panel. Returns false instead if it has no [precision](Self::precision_of).
    pub(crate) fn admit(&mut self, sizes: &[ColumnSize], storage: Precision) -> bool {
        let Some(precision) = self.precision_of(sizes, storage) else {
            return false;
        };
        // After a bad pivot the sizes mean nothing.
        if sizes.iter().all(|size| size.pivot > 0.0) {
            self.error = libm::hypot(self.error, rounding(precision) * self.update_size(sizes));
        }
        self.columns.extend_from_slice(sizes);
        self.precisions.push(precision);
        tracing::debug!(
            "panel {} in {precision}: size {:.1e}, floor {:.1e}",
            self.precisions.len(),
            self.update_size(sizes),
            self.floor(&self.columns)
        );
        true
    }

    /// Whether the head ends here: because `f32` can take over, or because it will not within the longest head.
    pub(crate) fn ends_stage(&self, storage: Precision) -> bool {
        if storage != Precision::F64 {
            return false;
        }
        let done = self.columns.len();
        let longest = self.most_head_columns();
        if done >= longest || self.may_go_on_narrow() {
            return true;
        }
        // Without a sample, only a second panel can show that steeply falling pivots level off.
        if self.outlook.sampled.is_none() && self.precisions.len() == 1 {
            return false;
        }
        let decay = forecast(&self.columns, longest) / forecast(&self.columns, done);
        // By then the forecast will span fewer doublings.
        let floor = self.floor_with_doubt(&self.columns, longest);
        !suffices(Precision::F32, decay * self.next_update_size(), floor)
    }

    /// Whether `f32` can hold what the head has left.
    pub(super) fn may_go_on_narrow(&self) -> bool {
        suffices(Precision::F32, self.next_update_size(), self.floor(&self.columns))
    }

    /// Notes that all remaining panels are in `f64`. Returns false instead if they may not be.
    pub(super) fn finish_wide(&mut self) -> bool {
        if !self.outlook.limits.may_finish_wide {
            return false;
        }
        self.precisions.resize(self.outlook.n.div_ceil(self.outlook.block), Precision::F64);
        true
    }

    /// A whole number of blocks.
    pub(super) fn most_head_columns(&self) -> usize {
        let Outlook { n, block, .. } = self.outlook;
        ((LONGEST_HEAD * n as f64) as usize).max(1).next_multiple_of(block)
    }

    pub(super) fn factored_columns(&self) -> usize {
        self.columns.len()
    }

    /// The narrowest precision so far.
    pub(crate) fn narrowest(&self) -> Precision {
        let narrowest = self.precisions.iter().copied().min_by_key(|precision| precision.bytes());
        narrowest.unwrap_or(self.outlook.limits.fastest)
    }

    pub(crate) fn panels(&self) -> Panels {
        let mut panels = Panels::default();
        for &precision in &self.precisions {
            panels.add(precision, 1);
        }
        panels
    }

    /// Whether Cholesky has broken down, and by more than rounding could explain.
    ///
    /// An error moves a pivot by up to its own size times the number of columns. A pivot nearer to zero than that could
    /// also have spoilt those after it.
    pub(crate) fn has_shown_indefinite(&self) -> bool {
        let Some(bad) = self.columns.iter().position(|size| size.pivot <= 0.0) else {
            return false;
        };
        let in_panels = rounding(Precision::F32) * self.outlook.norm;
        let doubt = bad as f64 * (self.error + in_panels);
        self.columns[..=bad].iter().all(|size| size.pivot.abs() > doubt)
    }

    /// About ‖L₂₁‖_F·‖U₁₂‖₂, to which the error of an update is in proportion. The rows of U₁₂ are not yet known, so they are
    /// taken to be as large as they would be in a symmetric matrix.
    fn update_size(&self, sizes: &[ColumnSize]) -> f64 {
        let mut lower = 0.0;
        let mut upper: f64 = 0.0;
        for &ColumnSize { pivot, multipliers } in sizes {
            let (in_lower, in_upper) = match self.outlook.method {
                Method::Lu => (1.0, pivot * pivot),
                Method::Cholesky => (pivot, pivot),
            };
            lower += in_lower * multipliers;
            upper = upper.max(in_upper * multipliers);
        }
        (lower * upper).sqrt()
    }

    /// The size of the next panel's update, if its columns are like the last quarter of this panel's.
    fn next_update_size(&self) -> f64 {
        let quarter = self.outlook.block.div_ceil(4).min(self.columns.len());
        2.0 * self.update_size(&self.columns[self.columns.len() - quarter..])
    }

    fn floor(&self, columns: &[ColumnSize]) -> f64 {
        self.floor_with_doubt(columns, columns.len())
    }

    /// The floor that `columns` suggest, lowered by the doubt that remains once so many columns are `known`.
    fn floor_with_doubt(&self, columns: &[ColumnSize], known: usize) -> f64 {
        let at_end = forecast(columns, self.outlook.n);
        let Some(sampled) = self.outlook.sampled else {
            return at_end.max(level_reached(columns));
        };
        let doublings = libm::log2(self.outlook.n as f64 / known as f64);
        let cautious = at_end * libm::pow(DOUBT_PER_DOUBLING, doublings);
        cautious.max(sampled.noise()).min(sampled.pivot).min(forecast(columns, columns.len()))
    }

    /// Whether a panel of LU is no larger than the later ones will be. Widening it alone would gain nothing. The few
    /// small singular values of such a matrix cost a few steps each, which is less than widening them all.
    fn is_level(&self, sizes: &[ColumnSize], floor: f64) -> bool {
        self.outlook.method == Method::Lu && sizes.iter().all(|size| size.pivot <= LEVEL * floor)
    }

    /// Whether the pivots are sinking below the errors so far. Giving up is dear, so it rests on a short forecast.
    fn is_hopeless(&self, columns: &[ColumnSize]) -> bool {
        let soon = forecast(columns, self.outlook.n.min(2 * columns.len()));
        self.error > HOPELESS * soon && !self.is_level(columns, soon)
    }
}

/// The error of an update in `precision`, over its size.
fn rounding(precision: Precision) -> f64 {
    match precision {
        Precision::F64 => 0.0,
        Precision::F32 => 1e-7,
        Precision::I16 => 1e-5,
        _ => 3e-4,
    }
}

fn suffices(precision: Precision, update_size: f64, floor: f64) -> bool {
    rounding(precision) * update_size <= TOLERATED * floor
}

/// The typical pivot near the column `end`, if pivots go on falling with the power of the column that they have shown.
fn forecast(columns: &[ColumnSize], end: usize) -> f64 {
    let done = columns.len();
    let recent = mean_logarithm(&columns[done / 2..]);
    let earlier = if done < 4 { recent } else { mean_logarithm(&columns[done / 4..done / 2]) };
    let fall_per_doubling = (earlier - recent).max(0.0);
    let middle_of_recent = 0.75 * done as f64;
    libm::exp(recent - fall_per_doubling * libm::log2(end as f64 / middle_of_recent))
}

/// The size at which LU's pivots have stopped falling, or zero. Pivoting keeps them too smooth for chance to look so.
fn level_reached(columns: &[ColumnSize]) -> f64 {
    let quarter = columns.len() / 4;
    if quarter == 0 {
        return 0.0;
    }
    let (earlier, last) = columns[columns.len() - 2 * quarter..].split_at(quarter);
    let earlier = libm::exp(mean_logarithm(earlier));
    let last = libm::exp(mean_logarithm(last));
    // The quarter allows for a fall that is too slow to be seen.
    if earlier <= STOPPED * last { 0.25 * last } else { 0.0 }
}

fn mean_logarithm(columns: &[ColumnSize]) -> f64 {
    // A product of eight pivots stays within the range of `f64`, and saves seven logarithms.
    let product = |run: &[ColumnSize]| run.iter().map(|size| size.pivot.max(TINY_PIVOT)).product();
    let sum: f64 = columns.chunks(8).map(|run| libm::log(product(run))).sum();
    sum / columns.len() as f64
}
