//! A made-up click log whose true probabilities are known.

use std::io::{self, BufWriter, Write};

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::Metrics;

const TRAITS: usize = 4;
/// Each column's name and its number of values.
const COLUMNS: [(&str, usize); 4] = [("user", 2000), ("ad", 500), ("site", 60), ("device", 5)];

/// Users, ads, sites and devices, each with a bias and hidden traits. A click depends on the biases, on how well the
/// ad suits the user and the site, on the hour, and on the user's visits.
#[derive(Debug)]
pub struct World {
    values: [Vec<(f64, [f64; TRAITS])>; 4],
    random: Pcg64Mcg,
}

impl World {
    /// The world that `seed` fixes.
    pub fn new(seed: u64) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let values = COLUMNS.map(|(_, count)| {
            (0..count)
                .map(|_| {
                    (random.random_range(-0.8..0.8), [(); TRAITS].map(|()| random.random_range(-1.1..1.1)))
                })
                .collect()
        });
        Self { values, random }
    }

    /// Writes new rows as CSV with a header. Returns the metrics of their true probabilities, which no model can
    /// beat but by luck.
    pub fn write(&mut self, out: impl Write, rows: u64) -> io::Result<Metrics> {
        let (mut out, mut truth, random) = (BufWriter::new(out), Metrics::default(), &mut self.random);
        writeln!(out, "{},hour,visits,click", COLUMNS.map(|column| column.0).join(","))?;
        for _ in 0..rows {
            // A few values are far more popular than the rest.
            let numbers = COLUMNS.map(|(_, count)| (libm::pow(random.random(), 3.0) * count as f64) as usize);
            let [user, ad, site, device] = [0, 1, 2, 3].map(|column| self.values[column][numbers[column]]);
            let (hour, visits) =
                (random.random_range(0..24), libm::exp(random.random_range(0.0..7.0)) as u32);
            let fit = (0..TRAITS).map(|place| ad.1[place] * (user.1[place] + site.1[place])).sum::<f64>();
            let logit = user.0
                + ad.0
                + site.0
                + device.0
                + fit
                + 0.5 * libm::sin(f64::from(hour) / 3.8)
                + 0.2 * libm::log(visits.into())
                - 2.0;
            let probability = 1.0 / (1.0 + libm::exp(-logit));
            let is_clicked = random.random_bool(probability);
            truth.add(probability as f32, is_clicked);
            // IDs are scrambled, as real ones say nothing of popularity.
            let [user, ad, site, device] = numbers.map(|number| number * 7919 % 10_007);
            writeln!(out, "{user},{ad},site{site},device{device},{hour},{visits},{}", u8::from(is_clicked))?;
        }
        out.flush().map(|()| truth)
    }
}
