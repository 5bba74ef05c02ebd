//! `libhalfstep_lapack.so`. `include/halfstep.h` states the contract of each function.

mod arrays;
mod call;
mod derived;
mod drivers;
mod fortran;
mod host;
mod lapacke;
mod plain;
