//! Adds nodes and constants to a graph of ONNX.

use std::collections::HashSet;

use super::SCORE;
use super::proto::{self, Attribute, DataType, Node, OperatorSet, Property, Tensor, ValueInfo};

/// The first set with `StringSplit` and `RegexFullMatch`, and the version of the format that came with it.
const OPERATOR_SET: i64 = 20;
const IR_VERSION: i64 = 9;
const ML_DOMAIN: &str = "ai.onnx.ml";
const ML_OPERATOR_SET: i64 = 2;

/// A tensor of the graph, by its name.
#[derive(Clone)]
pub(super) struct Value(String);

#[derive(Default)]
pub(super) struct Builder {
    graph: proto::Graph,
    taken_names: HashSet<String>,
}

/// A type of which the graph has constants.
pub(super) trait Element: bytemuck::Pod {
    const DATA_TYPE: DataType;
}

impl Element for f32 {
    const DATA_TYPE: DataType = DataType::Float;
}

impl Element for f64 {
    const DATA_TYPE: DataType = DataType::Double;
}

impl Element for i64 {
    const DATA_TYPE: DataType = DataType::Int64;
}

impl Value {
    pub(super) fn name(&self) -> &str {
        &self.0
    }
}

impl Builder {
    /// One of the shape (rows,).
    pub(super) fn input(&mut self, name: &str, data_type: DataType) -> Value {
        let value = self.named(name.to_owned());
        self.graph.input.push(ValueInfo::column(&value.0, data_type));
        value
    }

    pub(super) fn op(&mut self, op_type: &str, inputs: &[&Value]) -> Value {
        self.op_with(op_type, inputs, [])
    }

    pub(super) fn op_with(
        &mut self,
        op_type: &str,
        inputs: &[&Value],
        attributes: impl Into<Vec<Attribute>>,
    ) -> Value {
        let output = self.unnamed();
        self.graph.node.push(Node {
            input: inputs.iter().map(|input| input.0.clone()).collect(),
            output: vec![output.0.clone()],
            op_type: op_type.to_owned(),
            attribute: attributes.into(),
            domain: String::new(),
        });
        output
    }

    /// An operation on `x` and one constant.
    pub(super) fn op_by<T: Element>(&mut self, op_type: &str, x: &Value, constant: T) -> Value {
        let constant = self.constant(&[], &[constant]);
        self.op(op_type, &[x, &constant])
    }

    /// An operation on `x` and a list of integers, such as a shape or some axes.
    pub(super) fn op_along(&mut self, op_type: &str, x: &Value, integers: &[i64]) -> Value {
        let integers = self.list(integers);
        self.op(op_type, &[x, &integers])
    }

    /// `constant` where the `condition` holds, and `x` elsewhere.
    pub(super) fn replace<T: Element>(&mut self, condition: &Value, constant: T, x: &Value) -> Value {
        let constant = self.constant(&[], &[constant]);
        self.op("Where", &[condition, &constant, x])
    }

    pub(super) fn cast(&mut self, x: &Value, to: DataType) -> Value {
        self.op_with("Cast", &[x], [Attribute::int("to", to as i64)])
    }

    pub(super) fn sum(&mut self, x: &Value, axis: i64) -> Value {
        let axes = self.list(&[axis]);
        self.op_with("ReduceSum", &[x, &axes], [Attribute::int("keepdims", 0)])
    }

    pub(super) fn concatenate(&mut self, parts: &[Value], axis: i64) -> Value {
        self.op_with("Concat", &Vec::from_iter(parts), [Attribute::int("axis", axis)])
    }

    /// The places along the second axis.
    pub(super) fn select(&mut self, x: &Value, places: &[i64]) -> Value {
        let places = self.list(places);
        self.op_with("Gather", &[x, &places], [Attribute::int("axis", 1)])
    }

    /// For each of `x`, the one of `values` at the place of its key, or else the `default`.
    pub(super) fn look_up(&mut self, x: &Value, keys: Attribute, values: Vec<i64>, default: i64) -> Value {
        let attributes =
            [keys, Attribute::ints("values_int64s", values), Attribute::int("default_int64", default)];
        let found = self.op_with("LabelEncoder", &[x], attributes);
        ML_DOMAIN.clone_into(&mut self.last_node().domain);
        found
    }

    /// The parts of each of the `texts`, which are of one axis: (texts, parts). Empty texts fill up the short rows.
    pub(super) fn split(&mut self, texts: &Value, rule: Attribute) -> Value {
        // One more text, with one part, keeps the second axis from being empty.
        let filler = self.text("x");
        let filled = self.concatenate(&[texts.clone(), filler], 0);
        let parts = self.op_with("StringSplit", &[&filled], [rule]);
        let counts = self.unnamed();
        self.last_node().output.push(counts.0);
        let start = self.list(&[0]);
        let end = self.list(&[-1]);
        self.op("Slice", &[&parts, &start, &end])
    }

    pub(super) fn constant<T: Element>(&mut self, shape: &[usize], values: &[T]) -> Value {
        self.constant_of_bytes(T::DATA_TYPE, shape, bytemuck::cast_slice(values))
    }

    pub(super) fn list<T: Element>(&mut self, values: &[T]) -> Value {
        self.constant(&[values.len()], values)
    }

    pub(super) fn constant_of_bytes(&mut self, data_type: DataType, shape: &[usize], bytes: &[u8]) -> Value {
        self.initializer(data_type, shape, Tensor { raw_data: bytes.to_vec(), ..Tensor::default() })
    }

    /// A constant of the shape (1,).
    pub(super) fn text(&mut self, text: &str) -> Value {
        self.initializer(
            DataType::String,
            &[1],
            Tensor { string_data: vec![text.to_owned()], ..Tensor::default() },
        )
    }

    /// The model whose output is `scores`, the probability of the class `positive` if there is one.
    pub(super) fn finish(mut self, scores: &Value, positive: &str) -> proto::Model {
        self.op("Identity", &[scores]);
        self.last_node().output = vec![SCORE.to_owned()];
        self.graph.output.push(ValueInfo::column(SCORE, DataType::Float));
        "click model".clone_into(&mut self.graph.name);
        proto::Model {
            ir_version: IR_VERSION,
            producer_name: "halfstep".to_owned(),
            producer_version: env!("CARGO_PKG_VERSION").to_owned(),
            graph: Some(self.graph),
            opset_import: vec![
                OperatorSet { domain: String::new(), version: OPERATOR_SET },
                OperatorSet { domain: ML_DOMAIN.to_owned(), version: ML_OPERATOR_SET },
            ],
            metadata_props: vec![Property { key: "positive".to_owned(), value: positive.to_owned() }],
        }
    }

    fn initializer(&mut self, data_type: DataType, shape: &[usize], content: Tensor) -> Value {
        let value = self.unnamed();
        let dims = shape.iter().map(|&len| len as i64).collect();
        self.graph.initializer.push(Tensor {
            dims,
            data_type: data_type as i32,
            name: value.0.clone(),
            ..content
        });
        value
    }

    fn last_node(&mut self) -> &mut Node {
        self.graph.node.last_mut().expect("one was just added")
    }

    fn unnamed(&mut self) -> Value {
        self.named(format!("halfstep/{}", self.taken_names.len()))
    }

    fn named(&mut self, mut name: String) -> Value {
        while name.is_empty() || name == SCORE || !self.taken_names.insert(name.clone()) {
            name.push('_');
        }
        Value(name)
    }
}
