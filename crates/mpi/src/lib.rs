//! The [`Communicator`](halfstep_comm::Communicator) on MPI, in a crate apart so that nothing else links MPI.
//!
//! An error within MPI ends the job, as is MPI's default. An error of ours goes through [`World::fail`].

mod communicator;
mod watch;
mod window;
mod world;

pub use world::World;
