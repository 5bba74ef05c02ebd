//! Fused formulas, with one thread for each value, and the test that values are finite.

use halfstep_kernels::elementwise::Term;

use super::{Number, Operation, Tensor};
use crate::{Buffer, Error, Gpu};

impl Operation {
    /// Sets each value of `result` from the formula of `terms`, in `f32` or `f64`.
    pub fn map(gpu: &Gpu, terms: &[Term], reads: &[Tensor], result: &Tensor) -> Result<Self, Error> {
        result.number.require(gpu, "formula")?;
        let mut declarations = functions(result.number) + &result.writer("result", 0, "Real");
        let mut buffers = vec![&result.buffer];
        let mut body = String::new();
        for (number, &term) in terms.iter().enumerate() {
            let value = match term {
                Term::Read(read) => {
                    declarations += &reads[read].reader(&format!("operand_{number}"), buffers.len(), "Real");
                    buffers.push(&reads[read].buffer);
                    format!("read_operand_{number}(index)")
                }
                Term::Own => "read_result(index)".to_owned(),
                Term::Number(bits) => literal(result.number, f64::from_bits(bits)),
                Term::Unary(function, x) => format!("of_{}(term_{x})", function.name()),
                Term::Binary(function, x, y) => format!("of_{}(term_{x}, term_{y})", function.name()),
            };
            body += &format!("    let term_{number} = {value};\n");
        }
        let last = terms.len() - 1;
        let source =
            format!("{declarations}fn run(index: u32) {{\n{body}    write_result(index, term_{last});\n}}\n");
        Self::each(gpu, "formula", &source, &buffers, result.count())
    }

    /// Raises the word in `status` to `code` if one of `values` is NaN, or larger in size than the value in `limit`.
    /// Without a `limit`, they must be finite.
    pub fn check(
        gpu: &Gpu,
        values: &Tensor,
        limit: Option<&Tensor>,
        status: &Buffer,
        code: u32,
    ) -> Result<Self, Error> {
        values.number.require(gpu, "check")?;
        let mut source = functions(values.number) + "var<immediate> code: u32;\n";
        source += &values.reader("values", 0, "Real");
        source += "@group(0) @binding(1) var<storage, read_write> status: atomic<u32>;\n";
        let mut buffers = vec![&values.buffer, status];
        let mut largest = "LARGEST_FINITE";
        if let Some(limit) = limit {
            source += &limit.reader("limit", 2, "Real");
            buffers.push(&limit.buffer);
            largest = "size_of(read_limit(0u))";
        }
        source += &format!(
            "fn run(index: u32) {{\n    if size_of(read_values(index)) > {largest} {{ atomicMax(&status, code); }}\n}}\n"
        );
        let mut check = Self::each(gpu, "check", &source, &buffers, values.count())?;
        check.launches[0].parameters.push(code);
        Ok(check)
    }
}

/// What `functions.wgsl` needs to know of a type. Bits are spelled out, because the shader compiler cannot compute
/// constants of 64 bits.
struct Format {
    constants: &'static str,
    exp_terms: u32,
    atanh_terms: u32,
}

const F32: Format = Format {
    constants: "alias Real = f32;
alias Bits = u32;
const FRACTION_BITS = 23u;
const BIAS = 127;
const SIZE = 0x7fffffffu;
const ONE = 0x3f800000u;
const LARGEST_FINITE = 0x7f7fffffu;
const INFINITY = 0x7f800000u;
const NAN = 0x7fc00000u;
// Beyond this, the exponential is zero or infinite.
const LARGEST_EXPONENT = 105.0;",
    exp_terms: 10,
    atanh_terms: 8,
};

const F64: Format = Format {
    constants: "alias Real = f64;
alias Bits = u64;
const FRACTION_BITS = 52u;
const BIAS = 1023;
const SIZE = 0x7ffffffffffffffflu;
const ONE = 0x3ff0000000000000lu;
const LARGEST_FINITE = 0x7feffffffffffffflu;
const INFINITY = 0x7ff0000000000000lu;
const NAN = 0x7ff8000000000000lu;
const LARGEST_EXPONENT = 746.0;",
    exp_terms: 17,
    atanh_terms: 17,
};

/// `functions.wgsl` with all that it needs, for `f32` or `f64`.
pub(super) fn functions(real: Number) -> String {
    let Format { constants, exp_terms, atanh_terms } = if real == Number::F64 { F64 } else { F32 };
    let factorial = |k: u32| (1..=k).map(f64::from).product::<f64>();
    let exp_series = horner("r", (1..=exp_terms).map(|k| 1.0 / factorial(k)));
    let atanh_series = horner("square", (0..atanh_terms).map(|k| 2.0 / f64::from(2 * k + 1)));
    format!(
        "{constants}
fn exp_minus_one(r: Real) -> Real {{ return r * ({exp_series}); }}
fn twice_atanh(s: Real) -> Real {{
    let square = s * s;
    return s * ({atanh_series});
}}
{}",
        include_str!("functions.wgsl")
    )
}

/// The polynomial in `variable` with these `coefficients`, from the constant on.
fn horner(variable: &str, coefficients: impl DoubleEndedIterator<Item = f64>) -> String {
    let literals = coefficients.rev().map(|coefficient| format!("{coefficient:e}"));
    literals.reduce(|higher, literal| format!("{literal} + {variable} * ({higher})")).unwrap_or_default()
}

/// By its bits, since WGSL has no literal for infinity or NaN.
fn literal(real: Number, value: f64) -> String {
    match real {
        Number::F64 => format!("from_bits({:#x}lu)", value.to_bits()),
        _ => format!("from_bits({:#x}u)", (value as f32).to_bits()),
    }
}
