//! The bins of a column of numbers, and how the label depends on its values.

/// Standard deviations by which a dependence of the label must stand out from chance.
const SIGNIFICANT: f64 = 4.0;

/// A number, and its rows of each class.
pub(super) type Value = (f32, [f64; 2]);

/// The rows of each class.
fn total(values: &[Value]) -> [f64; 2] {
    values.iter().fold([0.0; 2], |sum, value| [sum[0] + value.1[0], sum[1] + value.1[1]])
}

pub(super) fn rows(values: &[Value]) -> f64 {
    values.iter().map(|value| value.1[0] + value.1[1]).sum()
}

/// Bins of about the same size, whose number grows with the rows. A frequent value is a bin of its own.
pub(super) fn bins(values: &[Value]) -> Vec<&[Value]> {
    let count = (rows(values).sqrt() / 4.0).clamp(4.0, 128.0);
    let runs = values.chunk_by(|a, b| a.0 == b.0);
    // Frequent values take one bin each whatever their size, which leaves smaller bins for the others.
    let mut least = rows(values) / count;
    for _ in 0..20 {
        least = runs.clone().map(|run| rows(run).min(least)).sum::<f64>() / count;
    }
    let least = least.max(count / 2.0);

    let mut bins = Vec::new();
    let mut bin = 0..0;
    let mut filled = 0.0;
    for run in runs {
        if !bin.is_empty() && (filled >= least || rows(run) >= least) {
            bins.push(&values[bin.clone()]);
            bin.start = bin.end;
            filled = 0.0;
        }
        bin.end += run.len();
        filled += rows(run);
    }
    if !bin.is_empty() {
        bins.push(&values[bin]);
    }
    bins
}

/// How the label depends on a column of integers: on an amount through its order, and on an ID through the value itself.
pub(super) struct Dependence {
    /// The bins differ, and each resembles its neighbours.
    pub(super) is_smooth_in_bins: bool,
    /// Each value resembles its neighbours. This shows in a file that is too small to have many bins.
    pub(super) is_smooth_in_values: bool,
    /// The values within a bin differ.
    pub(super) has_own_effects: bool,
}

impl Dependence {
    pub(super) fn of(values: &[Value]) -> Self {
        let all = total(values);
        let bins = bins(values);
        let between = Excess::of(bins.iter().map(|bin| total(bin)), all);
        let mut within = Excess::default();
        for bin in &bins {
            let own = Excess::of(bin.iter().map(|value| value.1), total(bin));
            within.excess += own.excess;
            within.freedom += own.freedom;
        }
        // A popular ID sets its bin apart too, but does not make it resemble its neighbours.
        let bins_are_alike = likeness_of_neighbours(bins.iter().map(|bin| total(bin)), all) > 1.8;
        Self {
            is_smooth_in_bins: between.stands_out() && bins_are_alike,
            is_smooth_in_values: likeness_of_neighbours(values.iter().map(|value| value.1), all)
                > SIGNIFICANT,
            has_own_effects: within.stands_out() && within.excess > 0.05 * between.excess,
        }
    }
}

/// Pearson's statistic of some groups' classes against those of their whole, beyond its mean under chance.
#[derive(Default)]
struct Excess {
    excess: f64,
    freedom: f64,
}

impl Excess {
    fn of(groups: impl ExactSizeIterator<Item = [f64; 2]>, whole: [f64; 2]) -> Self {
        let rate = whole[1] / (whole[0] + whole[1]);
        if !(rate > 0.0 && rate < 1.0) {
            return Self::default();
        }
        let freedom = groups.len() as f64 - 1.0;
        let terms = groups.map(|[negative, positive]| {
            let expected = (negative + positive) * rate;
            (positive - expected) * (positive - expected) / (expected * (1.0 - rate))
        });
        Self { excess: terms.sum::<f64>() - freedom, freedom }
    }

    fn stands_out(&self) -> bool {
        self.excess > SIGNIFICANT * (2.0 * self.freedom).sqrt()
    }
}

/// How far neighbouring `groups` lean to the same class, in standard deviations of chance.
fn likeness_of_neighbours(groups: impl Iterator<Item = [f64; 2]> + Clone, whole: [f64; 2]) -> f64 {
    let leanings = groups.map(|[negative, positive]| {
        let rows = negative + positive;
        (positive - rows * whole[1] / (whole[0] + whole[1])) / rows.sqrt()
    });
    let products = leanings.clone().zip(leanings.skip(1)).map(|(left, right)| left * right);
    let sum: f64 = products.clone().map(|product| product.abs().sqrt().copysign(product)).sum();
    sum / products.map(f64::abs).sum::<f64>().sqrt()
}
