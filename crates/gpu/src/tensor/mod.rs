//! The runtime's operations on dense tensors. Each is generated for its shapes, and can be run any number of times.

mod convert;
mod formula;
mod operand;
mod product;
mod reduce;

pub use self::operand::{Number, Tensor};
use crate::kernel::{EACH, Launch, constants};
use crate::{Buffer, Commands, Error, Gpu};

/// Kernels with their buffers.
pub struct Operation {
    launches: Vec<Launch>,
}

impl Operation {
    /// Records it.
    pub fn run(&self, commands: &mut Commands) {
        self.launches.iter().for_each(|launch| commands.launch(launch));
    }

    /// An operation of one [`EACH`] kernel, whose `source` defines `run`.
    fn each(gpu: &Gpu, name: &str, source: &str, buffers: &[&Buffer], count: usize) -> Result<Self, Error> {
        let has_bindings = buffers.len() <= gpu.adapter().bindings;
        gpu.require_feature(
            &format!("a {name} of {} tensors", buffers.len()),
            "more bindings",
            has_bindings,
        )?;
        let count_source = constants(&[("COUNT", count)]) + "fn count() -> u32 { return COUNT; }\n";
        let kernel = gpu.kernel(name, [source, &count_source, EACH].concat())?;
        Ok(Self { launches: vec![kernel.on_each(gpu, buffers, &[], count)] })
    }

    /// This operation, and then the `next`.
    pub fn then(mut self, mut next: Self) -> Self {
        self.launches.append(&mut next.launches);
        self
    }
}
