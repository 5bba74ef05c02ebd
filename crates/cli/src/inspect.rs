//! `halfstep inspect`: what a file of ours holds. It is loaded whole, so damage shows too.

use halfstep::clicks::Model;
use halfstep::embedding::Tables;
use halfstep::graph::Executable;
use halfstep_embedding::file::KIND as TABLES;
use halfstep_io::tensors::kind_of;
use serde_json::{Value, json};

use crate::arguments::{Common, Inspect};
use crate::failure::Failure;
use crate::runtime::refuse_compiler_flags;
use crate::summary::print;
use crate::terminal::print_lines;

pub(crate) fn run(arguments: &Inspect, common: &Common) -> Result<(), Failure> {
    refuse_compiler_flags(common)?;
    let path = &arguments.file;
    if arguments.dot {
        return print_lines(Executable::load(path)?.dot().lines());
    }
    let kind = kind_of(path).map_err(Failure::bad_input)?;
    let fields = if kind == Model::KIND.name {
        Model::load(path)?.describe()
    } else if kind == TABLES.name {
        let tables = Tables::load(path).map_err(Failure::bad_input)?;
        json!({
            "kind": TABLES.name,
            "format_version": tables.format_version(),
            "steps": tables.steps(),
            "tables": tables.specs(),
        })
    } else {
        Executable::load(path)?.describe()
    };
    let mut lines = Vec::new();
    for (name, value) in fields.as_object().into_iter().flatten() {
        let labels = std::iter::once(&**name).chain(std::iter::repeat(""));
        lines.extend(labels.zip(outline(value)));
    }
    print(common.json, &fields, &lines)
}

/// A line for each entry of a list or a map.
fn outline(value: &Value) -> Vec<String> {
    let entry = |(name, value): (&String, &Value)| match value {
        Value::Array(items) => [format!("{name}:")]
            .into_iter()
            .chain(items.iter().map(|item| format!("  {}", words(item))))
            .collect(),
        _ => vec![format!("{name}: {}", words(value))],
    };
    match value {
        Value::Array(items) => items.iter().map(words).collect(),
        Value::Object(entries) => entries.iter().flat_map(entry).collect(),
        _ => vec![words(value)],
    }
}

fn words(value: &Value) -> String {
    let field = |(name, value): (&String, &Value)| match value {
        Value::Null | Value::Bool(false) => None,
        Value::Bool(true) => Some(name.clone()),
        Value::Number(_) => Some(format!("{name} {value}")),
        _ => Some(words(value)),
    };
    match value {
        Value::String(text) => text.clone(),
        Value::Object(fields) => fields.iter().filter_map(field).collect::<Vec<_>>().join(", "),
        _ => value.to_string(),
    }
}
