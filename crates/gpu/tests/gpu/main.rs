//! The kernels on a real adapter.
