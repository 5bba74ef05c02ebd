//! Seeded random graphs, which are worked out value by value as they are built.

use halfstep_graph::{Binding, Compiler, DType, Device, Engine, Error, Graph, Init, Step, Tensor};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::support::noise;

/// A graph whose program `step` writes the stream `last`, and changes the variables `0`, `1`, and so on.
pub struct RandomGraph {
    graph: Graph,
    /// The values in each variable.
    lens: Vec<usize>,
    /// The stream, and then the variables.
    pub expected: Vec<f64>,
    pub tolerance: f64,
}

impl RandomGraph {
    /// What is found in the place of [`expected`](Self::expected).
    pub fn run(&self, optimize: bool, device: &dyn Device) -> Result<Vec<f64>, Error> {
        let mut engine = Engine::new(&Compiler::new().optimize(optimize).compile(&self.graph)?, device)?;
        let mut found = vec![f64::NAN; self.expected.len() - self.lens.iter().sum::<usize>()];
        engine.run("step", &mut [Binding::output("last", &mut found)])?;
        for (index, len) in self.lens.iter().enumerate() {
            let start = found.len();
            found.resize(start + len, f64::NAN);
            engine.get(&index.to_string(), &mut found[start..])?;
        }
        Ok(found)
    }
}

#[derive(Clone)]
struct Known {
    tensor: Tensor,
    shape: Vec<usize>,
    values: Vec<f64>,
}

impl Known {
    fn new(tensor: Tensor, shape: Vec<usize>, value: impl Fn(&[usize]) -> f64) -> Self {
        let index = |flat: usize| {
            (0..shape.len())
                .map(|axis| flat / shape[axis + 1..].iter().product::<usize>() % shape[axis])
                .collect::<Vec<_>>()
        };
        Self { tensor, values: (0..shape.iter().product()).map(|flat| value(&index(flat))).collect(), shape }
    }

    /// With broadcasting.
    fn at(&self, index: &[usize]) -> f64 {
        let own = &index[index.len() - self.shape.len()..];
        self.values[own.iter().zip(&self.shape).fold(0, |flat, (index, len)| flat * len + index % len)]
    }
}

struct Builder {
    graph: Graph,
    random: Pcg64Mcg,
    dtype: DType,
    lens: &'static [usize],
    variables: Vec<Known>,
    known: Vec<Known>,
}

impl Builder {
    fn len(&mut self) -> usize {
        *self.lens.choose(&mut self.random).unwrap()
    }

    /// An earlier tensor that `fits`, or else a new variable of `shape`.
    fn partner(&mut self, shape: &[usize], fits: impl Fn(&[usize]) -> bool) -> Result<Known, Error> {
        let fitting: Vec<_> = self.known.iter().filter(|own| fits(&own.shape)).collect();
        if let Some(&own) = fitting.choose(&mut self.random).filter(|_| self.random.random_bool(0.7)) {
            return Ok(own.clone());
        }
        let values: Vec<f64> = noise(shape.iter().product(), self.random.random())
            .iter()
            .map(|&value| value as f32 as f64)
            .collect();
        let variable = self.graph.variable(
            &self.variables.len().to_string(),
            DType::F64,
            shape,
            Init::values(&values),
        )?;
        self.variables.push(Known { tensor: variable, shape: shape.into(), values: values.clone() });
        self.known.push(Known {
            tensor: self.graph.cast(variable, self.dtype)?,
            shape: shape.into(),
            values,
        });
        Ok(self.known[self.known.len() - 1].clone())
    }

    fn grow(&mut self) -> Result<Known, Error> {
        // Mostly the latest, which makes long chains.
        let x = if self.random.random_bool(0.7) {
            self.known.last()
        } else {
            self.known.choose(&mut self.random)
        }
        .unwrap()
        .clone();
        let (axis, mut shape) = (self.random.random_range(0..x.shape.len()), x.shape.clone());
        let with = |index: &[usize], place: usize| [&index[..axis], &[place], &index[axis + 1..]].concat();
        Ok(match self.random.random_range(0..16) {
            0 => Known::new(self.graph.tanh(x.tensor)?, shape, |i| x.at(i).tanh()),
            1 => Known::new(self.graph.sigmoid(x.tensor)?, shape, |i| 1.0 / (1.0 + (-x.at(i)).exp())),
            2 => Known::new(self.graph.relu(x.tensor)?, shape, |i| x.at(i).max(0.0)),
            3 => Known::new(self.graph.subtract(0.25, x.tensor)?, shape, |i| 0.25 - x.at(i)),
            choice @ 4..=8 => {
                let reduced: Vec<_> = shape[axis..]
                    .iter()
                    .map(|&len| if self.random.random_bool(0.3) { 1 } else { len })
                    .collect();
                let y = self.partner(&reduced, |own| shape.ends_with(own))?;
                match choice {
                    4 | 5 => {
                        Known::new(self.graph.subtract(y.tensor, x.tensor)?, shape, |i| y.at(i) - x.at(i))
                    }
                    6 | 7 => {
                        Known::new(self.graph.multiply(x.tensor, y.tensor)?, shape, |i| x.at(i) * y.at(i))
                    }
                    _ => Known::new(self.graph.minimum(x.tensor, y.tensor)?, shape, |i| x.at(i).min(y.at(i))),
                }
            }
            9 | 10 => {
                let (last, depth, columns) = (shape.len() - 1, shape[shape.len() - 1], self.len());
                let y =
                    self.partner(&[depth, columns], |own| own.len() == 2 && own[0] == depth && own[1] < 300)?;
                shape[last] = y.shape[1];
                let product = self.graph.matmul(x.tensor, y.tensor)?;
                let row = |i: &[usize]| {
                    i[..last].iter().zip(&x.shape).fold(0, |flat, (index, len)| flat * len + index)
                };
                let sum = |i: &[usize]| {
                    x.values[row(i) * depth..][..depth]
                        .iter()
                        .zip(y.values[i[last]..].iter().step_by(y.shape[1]))
                        .map(|(a, b)| a * b)
                        .sum::<f64>()
                };
                Known::new(self.graph.divide(product, depth as f64)?, shape, |i| sum(i) / depth as f64)
            }
            11 => {
                let mut axes: Vec<_> = (0..shape.len()).collect();
                axes.shuffle(&mut self.random);
                let source = |i: &[usize]| {
                    (0..axes.len())
                        .map(|own| i[axes.iter().position(|&axis| axis == own).unwrap()])
                        .collect::<Vec<_>>()
                };
                Known::new(
                    self.graph.permute(x.tensor, &axes)?,
                    axes.iter().map(|&axis| shape[axis]).collect(),
                    |i| x.at(&source(i)),
                )
            }
            12 => {
                let start = self.random.random_range(0..shape[axis].div_ceil(2));
                shape[axis] = self.random.random_range(1..=shape[axis] - start);
                Known::new(self.graph.slice(x.tensor, axis, start..start + shape[axis])?, shape, |i| {
                    x.at(&with(i, i[axis] + start))
                })
            }
            13 => {
                let y = self.partner(&with(&shape, 2), |own| own == shape && own[axis] < 100)?;
                let (joined, split) = (self.graph.concatenate(&[x.tensor, y.tensor], axis)?, shape[axis]);
                Known::new(joined, with(&shape, split + y.shape[axis]), |i| {
                    if i[axis] < split { x.at(i) } else { y.at(&with(i, i[axis] - split)) }
                })
            }
            15 if shape.len() == 3 && (2..30).contains(&shape[1]) => {
                let pairs: Vec<_> = (0..shape[1]).flat_map(|i| (0..i).map(move |j| (i, j))).collect();
                let products = self.graph.pair_products(x.tensor).and_then(|own| self.graph.tanh(own))?;
                let dot = |set, (i, j)| {
                    (0..shape[2]).map(|place| x.at(&[set, i, place]) * x.at(&[set, j, place])).sum::<f64>()
                };
                Known::new(products, vec![shape[0], pairs.len()], |i| dot(i[0], pairs[i[1]]).tanh())
            }
            14 => {
                let (is_mean, len) = (self.random.random_bool(0.5), shape[axis]);
                let reduced = if is_mean {
                    self.graph.mean(x.tensor, axis)?
                } else {
                    self.graph.max(x.tensor, axis)?
                };
                shape[axis] = 1;
                Known::new(self.graph.reshape(reduced, &shape)?, shape, |i| {
                    let values = (0..len).map(|place| x.at(&with(i, place)));
                    if is_mean { values.sum::<f64>() / len as f64 } else { values.fold(f64::MIN, f64::max) }
                })
            }
            _ => {
                shape.rotate_left(1);
                Known { tensor: self.graph.reshape(x.tensor, &shape)?, shape, values: x.values }
            }
        })
    }
}

/// Its tensors start with so many `axes`, whose lengths are among `lens`.
pub fn random_graph(
    seed: u64,
    lens: &'static [usize],
    axes: usize,
    operations: usize,
) -> Result<RandomGraph, Error> {
    let (dtype, tolerance) = [(DType::F64, 1e-12), (DType::F32, 1e-4)][seed as usize % 2];
    let mut own = Builder {
        graph: Graph::new(),
        random: Pcg64Mcg::seed_from_u64(seed),
        dtype,
        lens,
        variables: Vec::new(),
        known: Vec::new(),
    };
    let shape: Vec<_> = (0..axes).map(|_| own.len()).collect();
    own.partner(&shape, |_| false)?;
    for _ in 0..operations {
        let grown = own.grow()?;
        own.known.push(grown);
    }

    // One step reads the last tensor and sets variables, or their last columns, from any others.
    let Builder { mut graph, mut random, mut variables, known, .. } = own;
    let last = graph.cast(known[known.len() - 1].tensor, DType::F64)?;
    let mut step = graph.read("last", last)?;
    for variable in &mut variables {
        let (axis, width) = (variable.shape.len() - 1, variable.shape[variable.shape.len() - 1]);
        let fitting: Vec<_> = known
            .iter()
            .filter(|own| {
                own.shape.len() == axis + 1
                    && own.shape[..axis] == variable.shape[..axis]
                    && own.shape[axis] <= width
            })
            .collect();
        let value = fitting.choose(&mut random).unwrap();
        let (start, cast) = (width - value.shape[axis], graph.cast(value.tensor, DType::F64)?);
        let target = graph.slice(variable.tensor, axis, start..width)?;
        step = Step::and(step, graph.assign(target, cast)?);
        variable
            .values
            .chunks_mut(width)
            .zip(value.values.chunks(width - start))
            .for_each(|(row, new)| row[start..].copy_from_slice(new));
    }
    graph.program("step", step)?;

    let expected: Vec<f64> =
        [&known[known.len() - 1]].into_iter().chain(&variables).flat_map(|own| own.values.clone()).collect();
    let lens = variables.iter().map(|variable| variable.values.len()).collect();
    Ok(RandomGraph { graph, lens, expected, tolerance })
}
