//! What a model predicts, and the label and weight of each row.

use halfstep_io::Token;
use halfstep_io::records::{Cell, Rows, Syntax, is_missing};

use super::columns::Placement;
use super::features::Start;
use super::labels::{Classes, Tally};
use super::table::Layout;
use super::values::{Conventions, ValueReader};
use super::vocabulary::Fault;
use crate::Task;

/// A standardized label has this deviation, about that of a good model's logits. The same rates then suit both tasks.
const STANDARD_DEVIATION: f64 = 2.0;

#[derive(Clone, Debug)]
pub(crate) enum Target {
    Classes(Classes),
    /// A number, with its mean and standard deviation in training.
    Number {
        mean: f64,
        deviation: f64,
    },
}

impl Target {
    pub(crate) fn task(&self) -> Task {
        if self.classes().is_some() { Task::Binary } else { Task::Regression }
    }

    pub(crate) fn classes(&self) -> Option<&Classes> {
        if let Self::Classes(classes) = self { Some(classes) } else { None }
    }

    /// The positive class, or nothing for a number.
    pub(crate) fn positive(&self) -> &str {
        self.classes().map_or("", |classes| &classes.0[1])
    }

    /// A label as a network learns it. A class is 0 or 1 already.
    pub(crate) fn standardized(&self, label: f64) -> f32 {
        match *self {
            Self::Classes(_) => label as f32,
            Self::Number { mean, .. } => ((label - mean) / self.unit()) as f32,
        }
    }

    /// A network's output as a score.
    pub(crate) fn score(&self, output: f32) -> f32 {
        match *self {
            Self::Classes(_) => output,
            Self::Number { mean, .. } => (mean + f64::from(output) * self.unit()) as f32,
        }
    }

    /// What one of a network's output is in the label's own units.
    pub(crate) fn unit(&self) -> f64 {
        match *self {
            Self::Classes(_) => 1.0,
            Self::Number { deviation, .. } => deviation / STANDARD_DEVIATION,
        }
    }
}

/// The label and the weight of a row.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    /// The number of its class. In regression, whether its value is above the median.
    pub(super) class: u8,
    pub(super) value: f64,
    pub(super) weight: f32,
}

/// Reads the outcomes of rows to train on.
pub(super) struct Outcomes {
    task: Task,
    pub(super) tally: Tally,
    /// While the validation file is read, the classes and the number of the positive one.
    pub(super) settled: Option<(Classes, usize)>,
    /// Of the first labels of a regression.
    pub(super) median: Option<f64>,
    pub(super) labels: ValueReader,
    pub(super) weights: ValueReader,
    /// Of the current input's labels in a regression.
    running_sum: RunningSum,
}

/// Notices a spreadsheet's row of totals, which would outweigh all other rows.
#[derive(Default)]
struct RunningSum {
    rows: u64,
    sum: f64,
    line_of_total: Option<u64>,
}

impl RunningSum {
    /// Among fewer rows, one may be the sum of the others by chance.
    const FEWEST_ROWS: u64 = 20;

    fn add(&mut self, value: f64, line: u64) {
        let is_total = self.rows >= Self::FEWEST_ROWS && (value - self.sum).abs() < 1e-4 * value.abs();
        self.line_of_total = if is_total { Some(line) } else { None };
        self.rows += u64::from(value != 0.0);
        self.sum += value;
    }
}

impl Outcomes {
    pub(super) fn new(task: Task) -> Self {
        let labels = ValueReader::of_amounts();
        Self {
            task,
            tally: Tally::default(),
            settled: None,
            median: None,
            labels,
            weights: ValueReader::of_amounts(),
            running_sum: RunningSum::default(),
        }
    }

    pub(super) fn begin_input(&mut self, layout: &Layout, placement: &Placement, given: Conventions) {
        self.running_sum = RunningSum::default();
        self.labels.begin_input(layout, placement.label.unwrap_or_default(), given);
        self.weights.begin_input(layout, placement.weight.unwrap_or_default(), given);
    }

    /// What a user should be told of the input that has ended.
    pub(super) fn note(&self) -> Option<String> {
        let line = self.running_sum.line_of_total?;
        Some(format!(
            "the label on line {line} is the sum of those above it; if that row is a total, remove it"
        ))
    }

    /// Finds the median, unless it is known.
    pub(super) fn look_ahead(&mut self, rows: &Rows, syntax: Syntax, placement: &Placement) {
        if self.task == Task::Regression && self.median.is_none() {
            let cells = (0..rows.len()).map(|row| label_and_weight(rows, row, syntax, placement).0);
            let mut values: Vec<_> = cells.filter_map(|cell| self.labels.value(cell)).collect();
            values.sort_by(f64::total_cmp);
            self.median = values.get(values.len() / 2).copied();
        }
    }

    pub(super) fn read(&mut self, label: Cell<'_>, weight: Option<Cell<'_>>) -> Result<Outcome, Fault> {
        let refuse = |reason| Fault::Cell(label.line(), reason);
        let weight = match weight {
            Some(cell) => read_weight(&mut self.weights, cell).map_err(refuse)?,
            None => 1.0,
        };
        if self.task == Task::Regression {
            let value = read_number(&mut self.labels, label).map_err(refuse)?;
            let value = value.ok_or_else(|| refuse(MISSING.to_owned()))?;
            self.running_sum.add(value, label.line());
            return Ok(Outcome { class: u8::from(Some(value) > self.median), value, weight });
        }
        let class = match &self.settled {
            Some((classes, positive)) => {
                let is_positive =
                    classes.of(label.text()).map_err(refuse)?.ok_or_else(|| refuse(MISSING.to_owned()))?;
                positive ^ usize::from(!is_positive)
            }
            None => self.tally.count(label.text()).map_err(refuse)?,
        };
        Ok(Outcome { class: class as u8, value: 0.0, weight })
    }
}

const MISSING: &str = "the label is missing";

/// The cells of a row's label and weight.
pub(super) fn label_and_weight<'a>(
    rows: &'a Rows,
    row: usize,
    syntax: Syntax,
    placement: &Placement,
) -> (Cell<'a>, Option<Cell<'a>>) {
    if syntax != Syntax::Delimited {
        let start = Start::of(rows, row, placement.has_weights);
        return (start.label, start.weight);
    }
    (
        rows.at(row, placement.label.unwrap_or_default()),
        placement.weight.map(|position| rows.at(row, position)),
    )
}

/// The label of a regression, unless it is missing.
pub(super) fn read_number(reader: &mut ValueReader, cell: Cell<'_>) -> Result<Option<f64>, String> {
    match reader.value(cell) {
        Some(value) if (value as f32).is_finite() => Ok(Some(value)),
        _ if is_missing(cell.text()) => Ok(None),
        _ => Err(format!("the label {} is not a finite number", Token::new(cell.text()))),
    }
}

fn read_weight(reader: &mut ValueReader, cell: Cell<'_>) -> Result<f32, String> {
    match reader.value(cell).map(|value| value as f32) {
        Some(weight) if weight >= 0.0 && weight.is_finite() => Ok(weight),
        Some(weight) if weight < 0.0 => Err(format!("the weight {} is negative", Token::new(cell.text()))),
        _ if is_missing(cell.text()) => Err("the weight is missing".to_owned()),
        _ => Err(format!("the weight {} is not a finite number", Token::new(cell.text()))),
    }
}

/// Sums over the rows of a part. They are floats, so that ranks can add them up as one array.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Totals {
    /// The rows of each class, and their weights.
    pub(super) rows: [f64; 2],
    pub(super) weights: [f64; 2],
    /// The weighted distances of the labels from their median, and their squares.
    distances: f64,
    squares: f64,
    /// The values in the rows' bags.
    pub(super) entries: f64,
}

impl Totals {
    pub(super) fn add(&mut self, outcome: Outcome, median: f64, entries: usize) {
        let weight = f64::from(outcome.weight);
        let distance = outcome.value - median;
        self.rows[usize::from(outcome.class)] += 1.0;
        self.weights[usize::from(outcome.class)] += weight;
        self.distances += weight * distance;
        self.squares += weight * distance * distance;
        self.entries += entries as f64;
    }

    /// Renumbers the classes, so that the second is the one that was `positive`.
    pub(super) fn put_second(&mut self, positive: usize) {
        self.rows.swap(1, positive);
        self.weights.swap(1, positive);
    }

    pub(crate) fn all_rows(&self) -> u64 {
        (self.rows[0] + self.rows[1]) as u64
    }

    pub(crate) fn positive_rows(&self) -> u64 {
        self.rows[1] as u64
    }

    pub(crate) fn weight(&self) -> f64 {
        self.weights[0] + self.weights[1]
    }

    /// The weighted share of the positive class.
    pub(crate) fn positive_share(&self) -> f64 {
        self.weights[1] / self.weight()
    }

    /// The mean and the standard deviation of labels with this `median`.
    pub(super) fn moments(&self, median: f64) -> (f64, f64) {
        let distance = self.distances / self.weight();
        (median + distance, (self.squares / self.weight() - distance * distance).max(0.0).sqrt())
    }
}
