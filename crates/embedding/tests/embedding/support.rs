use halfstep_embedding::{Bags, Optimizer, TableSpec, Tables};
use halfstep_kernels::embedding::Rule;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

pub const RULES: [Rule; 4] = [Rule::Sgd, Rule::Adagrad, Rule::RowwiseAdagrad, Rule::RowwiseAdam];

/// Bags of up to `longest` rows, of which low ones are popular, and a gradient for them.
pub struct Sample {
    pub indices: Vec<i64>,
    pub lengths: Vec<i32>,
    pub weights: Vec<f32>,
    pub gradient: Vec<f32>,
}

impl Sample {
    pub fn new(specs: &[TableSpec], bags: usize, longest: i32, seed: u64) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let lengths: Vec<i32> = (0..specs.len() * bags).map(|_| random.random_range(0..=longest)).collect();
        let mut indices = Vec::new();
        for (bag, &length) in lengths.iter().enumerate() {
            let rows = specs[bag / bags].rows as f64;
            indices.extend((0..length).map(|_| (random.random::<f64>().powi(3) * rows) as i64));
        }
        let weights = indices.iter().map(|_| random.random_range(-2.0..2.0)).collect();
        let width: usize = specs.iter().map(|spec| spec.dim).sum();
        let gradient = (0..bags * width).map(|_| random.random_range(-1.0..1.0)).collect();
        Self { indices, lengths, weights, gradient }
    }

    pub fn bags(&self, weighted: bool, mean: bool) -> Bags<'_> {
        let bags = Bags::with_lengths(&self.indices, &self.lengths);
        let bags = if weighted { bags.weights(&self.weights) } else { bags };
        if mean { bags.mean() } else { bags }
    }
}

pub fn filled(specs: &[TableSpec], optimizer: Optimizer) -> Tables {
    let mut tables = Tables::new(specs, optimizer).unwrap();
    tables.fill_uniform(0.5, 1).unwrap();
    tables
}

/// All that the tables hold, their state included.
pub fn saved(tables: &Tables) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    tables.save(&file).unwrap();
    std::fs::read(&file).unwrap()
}
