//! What an executable holds, as data and as a drawing.

use std::collections::HashMap;
use std::fmt::Write;

use halfstep_dense::Accuracy;
use halfstep_kernels::ProductKernel;
use serde_json::{Value, json};

use super::{Executable, Instruction, Kind, Place, Plan, Region, Term, Variable, wire};
use crate::printable::printable;

impl Executable {
    /// Its programs, streams, variables, memory and kernels, with the fields of `halfstep inspect --json`. It is
    /// meant to be shown, so control characters in its texts are written as escapes.
    pub fn describe(&self) -> Value {
        let plan = self.plan();
        let blocks: Vec<_> =
            plan.programs.iter().flat_map(|program| program.1.blocks()).map(|(_, block)| block).collect();
        let without_reuse = blocks
            .iter()
            .map(|block| block.temporaries.iter().map(|bytes| bytes.len() as f64).sum::<f64>() as u64)
            .max();
        let named = plan.declared.variables.iter().filter(|own| own.name.is_some());
        let variables = named.map(|variable| {
            json!({
                "name": variable.name,
                "dtype": variable.dtype,
                "shape": variable.shape,
                "sharded": variable.is_sharded,
            })
        });
        let variable_bytes =
            plan.declared.variables.iter().map(Variable::bytes).fold(0, usize::saturating_add);
        let kernels = plan.programs.iter().map(|(name, program)| {
            let instructions = program.blocks().into_iter().flat_map(|(_, block)| &block.instructions);
            (name.clone(), instructions.map(|instruction| plan.line(instruction)).collect())
        });
        escape_texts(json!({
            "kind": Self::KIND.name,
            "format_version": wire::version(plan),
            "isa": plan.isa,
            "tuned": plan.tuned,
            "programs": self.programs().collect::<Vec<_>>(),
            "streams": plan.declared.streams,
            "variables": variables.collect::<Vec<_>>(),
            "memory": {
                "variables": variable_bytes,
                "temporaries": plan.arena_bytes,
                "temporaries_without_reuse": without_reuse.unwrap_or(0),
            },
            "kernels": kernels.collect::<serde_json::Map<_, _>>(),
            "notes": plan.declared.notes,
        }))
    }

    /// Its instructions and the values between them in Graphviz's language, with a box for each program.
    pub fn dot(&self) -> String {
        let (plan, mut text, mut nodes) = (self.plan(), "digraph executable {\n".to_owned(), 0..);
        let mut line =
            |line: std::fmt::Arguments<'_>| writeln!(text, "  {line}").expect("a string takes any text");
        for (index, (name, program)) in plan.programs.iter().enumerate() {
            line(format_args!("subgraph cluster_{index} {{ label={}", quoted(name)));
            // The nodes that last wrote each place.
            let mut sources = HashMap::<Place, Vec<usize>>::new();
            for (_, block) in program.blocks() {
                for temporary in 0..block.temporaries.len() {
                    sources.remove(&Place::Temporary(temporary));
                }
                for instruction in &block.instructions {
                    let node = nodes.next().unwrap_or_default();
                    line(format_args!("  n{node} [shape=box, label={}]", quoted(&plan.kernel(instruction))));
                    for (position, region) in instruction.regions().enumerate() {
                        let (is_written, label) =
                            (position >= instruction.reads.len(), quoted(&type_of(region)));
                        let name = plan
                            .name_of(region.place)
                            .filter(|_| is_written || !sources.contains_key(&region.place));
                        if let Some((name, own)) = name.and_then(|name| Some((name, nodes.next()?))) {
                            line(format_args!("  n{own} [label={}]", quoted(name)));
                            sources.insert(region.place, vec![own]);
                            is_written.then(|| line(format_args!("  n{node} -> n{own} [label={label}]")));
                        } else if is_written {
                            sources.entry(region.place).or_default().push(node);
                        }
                        for source in sources.get(&region.place).into_iter().flatten().filter(|_| !is_written)
                        {
                            line(format_args!("  n{source} -> n{node} [label={label}]"));
                        }
                    }
                }
            }
            line(format_args!("}}"));
        }
        text + "}\n"
    }
}

impl Plan {
    fn line(&self, instruction: &Instruction) -> String {
        let written = instruction
            .writes
            .first()
            .map(|own| format!(" -> {} {}", self.name_of(own.place).unwrap_or("temporary"), type_of(own)));
        self.kernel(instruction) + &written.unwrap_or_default()
    }

    fn kernel(&self, instruction: &Instruction) -> String {
        let solver = |slot: usize| {
            let settings = self.declared.factors[slot].settings;
            let precision = settings.precision.map_or("auto", |precision| precision.name());
            let fallback = if settings.fallback { "" } else { ", no fallback" };
            let accuracy = if settings.accuracy == Accuracy::Full { ", full accuracy" } else { "" };
            let grid =
                settings.grid.map(|(rows, columns)| format!(", grid {rows}x{columns}")).unwrap_or_default();
            format!(
                "({precision}, block {}{grid}{fallback}{accuracy})",
                settings.block_for(self.declared.factors[slot].n)
            )
        };
        match &instruction.kind {
            Kind::Copy => "copy".to_owned(),
            Kind::Convert => "convert".to_owned(),
            Kind::Map(terms) => format!("map{}", functions(terms)),
            Kind::Product { kernel: ProductKernel::Column, terms, .. } => {
                format!("product (column){}", functions(terms))
            }
            Kind::Product { kernel: ProductKernel::Tiles { depth }, rows, terms } => {
                format!("product (tiles, {rows} rows, depth {depth}){}", functions(terms))
            }
            Kind::Reduce(reduction) => format!("reduce {reduction:?}").to_lowercase(),
            Kind::Pairs => "pair products".to_owned(),
            Kind::LookUp(_) => "look-up".to_owned(),
            Kind::Scatter(_) => "scatter".to_owned(),
            Kind::Descend(_, settings) => format!("fused look-up gradient and {:?}", settings.rule),
            &Kind::CheckUpdate(variable) => {
                format!("check the update of {}", self.name_of(Place::Variable(variable)).unwrap_or_default())
            }
            &Kind::Factor(slot) => format!("factor {}", solver(slot)),
            &Kind::Solve(slot) if instruction.reads.len() > 1 => format!("factor and solve {}", solver(slot)),
            Kind::Solve(_) => "solve".to_owned(),
            Kind::Benchmark(own) => {
                format!("HPL-MxP (n = {}, block {}, grid {}x{})", own.n, own.block, own.grid.0, own.grid.1)
            }
            Kind::AllReduce => "all-reduce".to_owned(),
            Kind::Replicas => "count replicas".to_owned(),
        }
    }

    fn name_of(&self, place: Place) -> Option<&str> {
        match place {
            Place::Variable(index) => {
                Some(self.declared.variables[index].name.as_deref().unwrap_or("constant"))
            }
            Place::Stream(index) => Some(&self.declared.streams[index].name),
            Place::Temporary(_) => None,
        }
    }
}

/// JSON's own escapes are not enough: they leave out the controls from U+007F on, and a reader undoes them.
fn escape_texts(value: Value) -> Value {
    match value {
        Value::String(text) => printable(&text).into(),
        Value::Array(items) => items.into_iter().map(escape_texts).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, field)| (printable(&key), escape_texts(field))).collect()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value,
    }
}

fn functions(terms: &[Term]) -> String {
    let name = |term: &Term| match *term {
        Term::Unary(function, _) => Some(function.name()),
        Term::Binary(function, ..) => Some(function.name()),
        _ => None,
    };
    terms.iter().filter_map(name).flat_map(|name| [" + ", name]).collect()
}

fn type_of(region: &Region) -> String {
    format!("{}{:?}", region.dtype, region.view.shape())
}

/// Graphviz reads escapes and HTML entities in a quoted label.
fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace(char::is_control, " ")
    )
}
