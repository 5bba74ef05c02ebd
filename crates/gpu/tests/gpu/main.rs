//! The kernels on the first adapter, against their portable twins. Without an adapter, every test fails.

mod faults;
mod support;
mod tables;
mod tensors;
mod trailing;
