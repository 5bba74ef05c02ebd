//! Tensors in a device's memory, and the WGSL that reads and writes their values.

use crate::{Buffer, Error, Gpu};

/// The type of a tensor's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Number {
    F16,
    Bf16,
    F32,
    F64,
    I32,
    I64,
    C128,
}

impl Number {
    /// Bytes in one value.
    pub fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
            Self::C128 => 16,
        }
    }

    /// The WGSL type in which kernels compute with it.
    pub(super) fn computed_as(self) -> &'static str {
        match self {
            Self::F16 | Self::Bf16 | Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::C128 => unreachable!("complex tensors are only copied"),
        }
    }

    /// The WGSL type of its bits, which any adapter can copy.
    pub(super) fn copied_as(self) -> &'static str {
        match self.bytes() {
            8 => "vec2<u32>",
            16 => "vec4<u32>",
            _ => "u32",
        }
    }

    /// Refuses the operation called `name` if the adapter cannot compute with this type.
    pub(super) fn require(self, gpu: &Gpu, name: &str) -> Result<(), Error> {
        match self {
            Self::F64 => gpu.require_feature(&format!("a {name}"), "f64", gpu.adapter().has_f64),
            Self::I64 => gpu.require_feature(&format!("a {name}"), "i64", gpu.adapter().has_i64),
            _ => Ok(()),
        }
    }
}

/// Values in a buffer. They are taken in order, with the last axis fastest.
#[derive(Clone)]
pub struct Tensor {
    /// Where they are.
    pub buffer: Buffer,
    /// Their type.
    pub number: Number,
    /// The place of the first. Places count values.
    pub offset: usize,
    /// The length and the stride of each axis.
    pub axes: Vec<(usize, usize)>,
}

impl Tensor {
    /// A new vector of zeros. An error names it as `what`.
    pub fn zeros(gpu: &Gpu, what: &str, number: Number, len: usize) -> Result<Self, Error> {
        Ok(Self {
            buffer: gpu.allocate(what, len * number.bytes())?,
            number,
            offset: 0,
            axes: vec![(len, 1)],
        })
    }

    pub(crate) fn count(&self) -> usize {
        self.axes.iter().map(|&(len, _)| len).product()
    }

    /// The same contiguous values on one axis.
    pub(super) fn flattened(&self) -> Self {
        Self { axes: vec![(self.count(), 1)], ..self.clone() }
    }

    /// Declares binding number `binding`, and `read_NAME(row, column)`, which gives a `Real`.
    pub(super) fn matrix_reader(&self, name: &str, binding: usize) -> String {
        // An axis of one value may have any stride.
        let stride = |axis: usize| if self.axes[axis].0 > 1 { self.axes[axis].1 } else { 0 };
        let place = format!("{}u + row * {}u + column * {}u", self.offset, stride(0), stride(1));
        format!(
            "@group(0) @binding({binding}) var<storage> {name}: array<Real>;
fn read_{name}(row: u32, column: u32) -> Real {{ return {name}[{place}]; }}
"
        )
    }

    /// Declares binding number `binding`, and `read_NAME(index)`, which gives a value as `kind`. A 16-bit value comes
    /// as its bits, and needs `halves.wgsl`.
    pub(super) fn reader(&self, name: &str, binding: usize, kind: &str) -> String {
        let place = self.place();
        let value = match self.number.bytes() {
            2 => format!("half_of({name}[place / 2u], place)"),
            _ => format!("{name}[place]"),
        };
        format!(
            "@group(0) @binding({binding}) var<storage> {name}: array<{kind}>;
fn read_{name}(index: u32) -> {kind} {{
    let place = {place};
    return {value};
}}
"
        )
    }

    /// As [`reader`](Self::reader), for `write_NAME(index, value)`. Values of 32 bits or more can be read too.
    pub(super) fn writer(&self, name: &str, binding: usize, kind: &str) -> String {
        let place = self.place();
        let declaration = format!("@group(0) @binding({binding}) var<storage, read_write> {name}");
        if self.number.bytes() > 2 {
            return format!(
                "{declaration}: array<{kind}>;
fn read_{name}(index: u32) -> {kind} {{ return {name}[{place}]; }}
fn write_{name}(index: u32, value: {kind}) {{ {name}[{place}] = value; }}
"
            );
        }
        // Another thread may be writing the other half of the word.
        format!(
            "{declaration}: array<atomic<u32>>;
fn write_{name}(index: u32, value: u32) {{
    let place = {place};
    atomicAnd(&{name}[place / 2u], ~(0xffffu << shift_of_half(place)));
    atomicOr(&{name}[place / 2u], value << shift_of_half(place));
}}
"
        )
    }

    /// The WGSL expression for the place of value number `index`.
    fn place(&self) -> String {
        let mut place = format!("{}u", self.offset);
        let mut inner_values = 1;
        for &(len, stride) in self.axes.iter().rev() {
            if len > 1 && stride > 0 {
                let is_outermost = inner_values * len == self.count();
                let wrap = if is_outermost { String::new() } else { format!(" % {len}u") };
                place += &format!(" + index / {inner_values}u{wrap} * {stride}u");
            }
            inner_values *= len;
        }
        place
    }
}
