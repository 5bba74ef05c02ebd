//! `halfstep export`.

use halfstep::clicks::Model;
use halfstep_io::Token;
use serde_json::json;

use crate::arguments::{Common, Export};
use crate::failure::Failure;
use crate::runtime::refuse_compiler_flags;
use crate::summary::print;

pub(crate) fn run(arguments: &Export, common: &Common) -> Result<(), Failure> {
    refuse_compiler_flags(common)?;
    let inputs = Model::load(&arguments.model)?.export_onnx(&arguments.onnx)?;
    let mut lines: Vec<_> =
        inputs.iter().map(|own| ("input", format!("{}, {}", Token::new(&own.name), own.dtype))).collect();
    lines.push(("output", "\"score\", float32".to_owned()));
    print(common.json, &json!({ "inputs": inputs, "output": "score" }), &lines)
}
