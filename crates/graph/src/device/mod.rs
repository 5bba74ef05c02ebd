//! Where executables run: the traits that a device implements, and the engine calls.

mod cores;
mod cpu;
mod gpu;
mod locks;
mod model;

use std::borrow::Cow;

use halfstep_comm::Ranks;
use halfstep_dense::Observer;
use halfstep_gpu::Usage;
use halfstep_kernels::Isa;

pub(crate) use self::cores::Claim;
pub use self::cpu::Cpu;
pub use self::gpu::Gpu;
pub(crate) use self::gpu::HeldGpu;
pub use self::model::Model;
use crate::engine::Held;
use crate::{Binding, Error, Executable};

/// Something that can run executables. Until it is attached, it is only a description and holds nothing.
pub trait Device {
    /// The instruction set to compile for, or `None` for this machine's.
    fn target(&self) -> Option<Isa>;

    /// Its threads for each replica, or `None` for one on each core.
    fn thread_count(&self) -> Option<usize>;

    #[doc(hidden)]
    fn attach(&self) -> Result<Box<dyn Attached>, Error>;
}

/// A device that is being held. These two traits cannot be named outside the crate, so they are free to change.
pub trait Attached {
    /// Makes room for the executable's memory, and sets its variables to their first values.
    fn load(self: Box<Self>, executable: &Executable) -> Result<Box<dyn Backend>, Error>;
}

/// An executable on a device. The engine has checked every argument, and the device's memory stays behind copies.
pub trait Backend: Send + Sync {
    fn replicas(&self) -> usize;
    fn ranks(&self) -> &Ranks;
    fn team(&self) -> &halfstep_kernels::Team;
    fn usage(&self) -> Usage;
    fn gpu(&self) -> Option<&halfstep_gpu::Gpu>;
    fn run(
        &mut self,
        program: usize,
        bindings: &mut [Binding<'_>],
        held: &mut [Held<'_>],
        observer: &dyn Observer,
    ) -> Result<(), Error>;
    fn variable(&self, replica: usize, variable: usize) -> Result<Cow<'_, [u8]>, Error>;
    fn set_variable(&mut self, replica: usize, variable: usize, bytes: &[u8]) -> Result<(), Error>;
    /// What the first replica of this process holds of a variable.
    fn shard(&self, variable: usize) -> Result<Cow<'_, [u8]>, Error>;
    fn set_shard(&mut self, variable: usize, bytes: &[u8]) -> Result<(), Error>;
}
