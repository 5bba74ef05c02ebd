//! halfstep does the heavy arithmetic in 16 bits and still returns full-quality results.
//!
//! ```
//! use halfstep::{Matrix, Order, Solver};
//!
//! let a = Matrix::new(vec![1.5, 2.0, 3.0, 5.0], 2, 2, Order::RowMajor)?;
//! let solution = Solver::new().solve(&a, &Matrix::vector(&[5.5, 13.0]))?;
//! assert!((solution.x[(1, 0)] - 2.0).abs() < 1e-14);
//! println!("{} factors, backward error {:e}", solution.report.precision, solution.report.backward_error);
//!
//! // Factor once, solve many times.
//! let factors = Solver::new().factor(a)?;
//! let x = factors.solve(&Matrix::vector(&[3.5, 8.0]))?.x;
//! assert!(x.values().iter().all(|value| (value - 1.0).abs() < 1e-14));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use halfstep_dense::{
    Accuracy, AccuracyError, Affected, Assume, AssumeError, Attempt, Checked, Error, ErrorKind,
    Factorization, FitMethod, FitOptions, LeastSquares, LogDeterminant, Method, Observer, OnFailure, Outcome,
    Panels, Report, Solution, Solver, Stack, StackOptions, StackSolution, Stage, Transpose,
};
pub use halfstep_gpu::Usage;
pub use halfstep_kernels::memory::MemoryError;
pub use halfstep_kernels::{
    Complex64, Isa, IsaError, MachineError, Matrix, Order, Precision, PrecisionError, ShapeError,
};

/// Embedding tables with their optimizer fused into the backward pass.
///
/// ```
/// use halfstep::embedding::{Bags, Format, Optimizer, Rule, TableSpec, Tables};
///
/// let optimizer = Optimizer::new(Rule::RowwiseAdagrad).lr(0.5);
/// let mut tables = Tables::new(&[TableSpec::new(1000, 4, Format::F16)], optimizer)?;
/// let bags = Bags::with_offsets(&[7, 9, 7], &[0, 2, 3]);
/// tables.update(&bags, &[-1.0, -1.0, -1.0, -1.0, 0.0, 0.0, 0.0, 0.0])?;
/// assert_eq!(tables.look_up(&bags)?, [1.0, 1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.5]);
/// # Ok::<(), halfstep::embedding::Error>(())
/// ```
pub mod embedding {
    pub use halfstep_embedding::{Bags, Duplicates, Error, Integers, Optimizer, TableSpec, Tables};
    pub use halfstep_io::tensors::LoadError;
    pub use halfstep_kernels::embedding::{Decay, Format, Rounding, RowsError, Rule};
}

/// The runtime: build a graph, compile it once, save it, and run its programs by name.
///
/// ```
/// use halfstep::graph::{Binding, Compiler, Cpu, DType, Engine, Graph, Init, Optimizer, Program, Rule};
///
/// let mut graph = Graph::new();
/// let (x, y) = (graph.input("x", DType::F32, &[3, 2])?, graph.input("y", DType::F32, &[3])?);
/// let w = graph.variable("w", DType::F32, &[2], Init::ZEROS)?;
/// let predicted = graph.matmul(x, w)?;
/// let loss = graph.squared_loss(predicted, y)?;
/// let step = graph.minimize(loss, &[w], &Optimizer::new(Rule::Sgd, 0.5))?;
/// graph.program("fit", Program::repeat(100, step))?;
///
/// let mut engine = Engine::new(&Compiler::new().compile(&graph)?, &Cpu::new())?;
/// let (x, y, mut w) = ([1f32, 0.0, 0.0, 1.0, 1.0, 1.0], [2f32, 3.0, 5.0], [0f32; 2]);
/// engine.run("fit", &mut [Binding::input("x", &x), Binding::input("y", &y)])?;
/// engine.get("w", &mut w)?;
/// assert!((w[0] - 2.0).abs() < 1e-5 && (w[1] - 3.0).abs() < 1e-5);
/// # Ok::<(), halfstep::graph::Error>(())
/// ```
pub mod graph {
    pub use halfstep_graph::{
        Application, Binding, Closures, Compiler, Cpu, DType, Device, Direction, Driver, Element, Engine,
        Error, Executable, Factors, Gpu, Graph, Init, Model, Operand, Optimizer, Pooling, Program, Progress,
        Rule, Signature, Step, Tensor,
    };
}

/// GPUs for the [`Solver`]. They need the feature `gpu`. The runtime takes a [`graph::Gpu`] instead.
///
/// ```no_run
/// use halfstep::gpu::Gpu;
///
/// let solver = halfstep::Solver::new().gpu(Gpu::attach(0)?);
/// # Ok::<(), halfstep::gpu::Error>(())
/// ```
pub mod gpu {
    pub use halfstep_gpu::{Adapter, AdapterKind, Error, Gpu, Traffic, adapters};
}

/// Click models: from labelled rows to a model, and from a model to scores.
///
/// ```no_run
/// use halfstep::clicks::{Model, Options, train};
///
/// let report = train("clicks.csv", "clicks.model", &Options::default(), &())?;
/// let (scores, _) = Model::load("clicks.model")?.predict("new.csv", None, &())?;
/// println!("validation AUC {:?}, first score {}", report.auc, scores[0]);
/// # Ok::<(), halfstep::clicks::Error>(())
/// ```
///
/// A service loads a model once, and its threads score frames with it:
///
/// ```no_run
/// use std::sync::Arc;
///
/// use halfstep::clicks::arrow_array::{ArrayRef, RecordBatch, StringArray};
/// use halfstep::clicks::{Data, Frame, InputOptions, Model};
///
/// let model = Model::load("clicks.model")?;
/// let ads: ArrayRef = Arc::new(StringArray::from(vec!["ad3", "ad5"]));
/// let rows = Data::from(Frame::from(RecordBatch::try_from_iter([("ad", ads)])?));
/// let (scores, _) = model.score(&rows, &InputOptions::default(), Some(1), &())?;
/// println!("{scores:?}");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub mod clicks {
    pub use halfstep_models::{
        Architecture, Column, Data, Dates, Decimal, Embeddings, Epoch, Error, Frame, InputOptions, Model,
        OnnxInput, Options, Prediction, Report, Task, Watcher, arrow_array, arrow_schema, train, train_data,
        train_on,
    };
}

/// The files of matrices: NumPy's, MATLAB's, Octave's, Matrix Market, Harwell-Boeing and delimited text.
pub mod io {
    pub use halfstep_io::{
        MatrixFile, MatrixOutput, ReadError, ReadErrorKind, Token, WriteError, read_matrix, read_matrix_with,
    };
}
