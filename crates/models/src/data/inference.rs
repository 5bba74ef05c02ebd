//! What the values of a numeric column say about it: its bins, and whether it holds amounts or IDs.

/// Standard deviations by which a dependence of the label must stand out from chance.
const SIGNIFICANT: f64 = 4.0;

/// A number, and its rows of each class.
pub(super) type Value = (f32, [f64; 2]);

/// Bins of about the same size, whose number grows with the rows. A frequent value is a bin of its own.
pub(super) fn bins(values: &[Value]) -> Vec<&[Value]> {
    let size = |values: &[Value]| values.iter().map(|value| value.1[0] + value.1[1]).sum::<f64>();
    let (count, runs) =
        ((size(values).sqrt() / 4.0).clamp(4.0, 128.0), || values.chunk_by(|a, b| a.0 == b.0));
    // Frequent values take one bin each whatever their size, which leaves smaller bins for the others.
    let least = (0..20)
        .fold(size(values) / count, |least, _| runs().map(|run| size(run).min(least)).sum::<f64>() / count)
        .max(count / 2.0);
    let (mut bins, mut start, mut end, mut filled) = (Vec::new(), 0, 0, 0.0);
    for run in runs() {
        if start < end && (filled >= least || size(run) >= least) {
            bins.push(&values[start..end]);
            (start, filled) = (end, 0.0);
        }
        (end, filled) = (end + run.len(), filled + size(run));
    }
    bins.extend((start < end).then(|| &values[start..end]));
    bins
}

/// Whether integers are amounts and not IDs. The label depends on an amount through its order, and on an ID through
/// the value itself.
pub(super) fn are_amounts(values: &[Value]) -> bool {
    let total = |values: &[Value]| {
        values.iter().fold([0.0; 2], |sum, value| [sum[0] + value.1[0], sum[1] + value.1[1]])
    };
    let (all, bins, distinct) = (total(values), bins(values), values.len() as f64);
    let (rows, span) = (all[0] + all[1], f64::from(values[values.len() - 1].0 - values[0].0));
    if rows == distinct && distinct > 20.0 && span < 2.5 * distinct {
        // They number the rows.
        return false;
    }
    if values[0].0 < -1.0 || values.len() <= 12 || rows < 1.5 * distinct {
        return true;
    }
    // Pearson's statistic of some groups' classes against those of their whole, beyond its mean under chance.
    let excess = |groups: &mut dyn ExactSizeIterator<Item = [f64; 2]>, whole: [f64; 2]| {
        let (rate, freedom) = (whole[1] / (whole[0] + whole[1]), groups.len() as f64 - 1.0);
        let term =
            |[a, b]: [f64; 2]| (b - (a + b) * rate) * (b - (a + b) * rate) / ((a + b) * rate * (1.0 - rate));
        if rate > 0.0 && rate < 1.0 { (groups.map(term).sum::<f64>() - freedom, freedom) } else { (0.0, 0.0) }
    };
    let between = excess(&mut bins.iter().map(|bin| total(bin)), all);
    let within = bins
        .iter()
        .map(|bin| excess(&mut bin.iter().map(|value| value.1), total(bin)))
        .fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
    let stands_out = |(excess, freedom): (f64, f64)| excess > SIGNIFICANT * (2.0 * freedom).sqrt();
    // A popular ID sets its bin apart too, but does not make it resemble its neighbours.
    let leaning =
        |bin: &[Value]| Some(total(bin)).map_or(0.0, |[a, b]| (b - (a + b) * all[1] / rows) / (a + b).sqrt());
    let likeness = || {
        bins.windows(2)
            .map(|pair| leaning(pair[0]) * leaning(pair[1]))
            .map(|product| product.abs().sqrt().copysign(product))
    };
    let is_smooth = likeness().sum::<f64>() > 1.8 * likeness().map(|own| own * own).sum::<f64>().sqrt();
    stands_out(between) && is_smooth && !(stands_out(within) && within.0 > 0.05 * between.0)
}

pub(super) fn is_named_as_id(name: &str) -> bool {
    let last_word = name
        .rsplit(|c: char| !c.is_alphabetic())
        .find(|word| !word.is_empty())
        .unwrap_or_default()
        .to_lowercase();
    ["id", "uid", "userid", "itemid", "zip", "code", "hash"].contains(&&*last_word)
        || name.ends_with("Id")
        || name.strip_suffix("ID").is_some_and(|rest| rest.ends_with(char::is_lowercase))
}
