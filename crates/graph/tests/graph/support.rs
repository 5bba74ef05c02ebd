use std::sync::atomic::{AtomicUsize, Ordering};

use halfstep_dense::Observer;
use halfstep_graph::{Compiler, Cpu, Engine, Error, Executable, Graph};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

pub type Outcome = Result<(), Error>;

/// Cancels once it has been asked a number of times.
pub struct Impatient {
    patience: usize,
    questions: AtomicUsize,
}

impl Impatient {
    pub fn after(patience: usize) -> Self {
        Self { patience, questions: AtomicUsize::new(0) }
    }
}

impl Observer for Impatient {
    fn is_cancelled(&self) -> bool {
        self.questions.fetch_add(1, Ordering::Relaxed) >= self.patience
    }
}

pub fn noise(len: usize, seed: u64) -> Vec<f64> {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    (0..len).map(|_| random.random_range(-1.0..1.0)).collect()
}

pub fn singles(values: &[f64]) -> Vec<f32> {
    values.iter().map(|&value| value as f32).collect()
}

pub fn start<'h>(graph: &Graph) -> Result<Engine<'h>, Error> {
    Engine::new(&Compiler::new().compile(graph)?, &Cpu::new())
}

pub fn kernels(executable: &Executable, program: &str) -> Vec<String> {
    serde_json::from_value(executable.describe()["kernels"][program].take()).unwrap()
}

#[track_caller]
pub fn assert_close(
    found: &[impl Copy + Into<f64>],
    expected: &[f64],
    tolerance: f64,
    case: impl std::fmt::Debug,
) {
    assert_eq!(found.len(), expected.len());
    let scale = expected.iter().fold(1.0, |most: f64, value| most.max(value.abs()));
    for (position, (found, expected)) in found.iter().map(|&value| value.into()).zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance * scale,
            "{case:?}: {found} for {expected} at {position}"
        );
    }
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, Error>, message: &str) {
    let error = result.map(drop).unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
}
