//! Code generated at run time: a descriptor says what is wanted, and is the key under which the code is kept.

#[cfg(target_arch = "aarch64")]
pub(crate) mod arm;
mod executable;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

use std::fmt::Display;
use std::hash::Hash;
use std::io::Write;
use std::path::Path;
use std::sync::{LazyLock, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use crate::fork::without_fork;

pub(crate) use executable::{Code, can_execute};

/// Everything that decides a kernel's code. It displays as the kernel's name.
pub(crate) trait Descriptor: Copy + Eq + Hash + Display {
    /// The machine code, or `None` where the portable twin is meant to run.
    fn generate(&self) -> Option<Vec<u8>>;
}

/// The kernels of one family, generated on first use and kept until the process ends.
pub(crate) struct Cache<D>(LazyLock<RwLock<FxHashMap<D, Option<Code>>>>);

impl<D: Descriptor> Cache<D> {
    pub(crate) const fn new() -> Self {
        Self(LazyLock::new(RwLock::default))
    }

    /// The code for `descriptor`, or `None` if its portable twin has to run.
    pub(crate) fn get(&self, descriptor: D) -> Option<Code> {
        without_fork(|| self.find_or_generate(descriptor))
    }

    fn find_or_generate(&self, descriptor: D) -> Option<Code> {
        if let Some(&code) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&descriptor) {
            return code;
        }
        *self.0.write().unwrap_or_else(PoisonError::into_inner).entry(descriptor).or_insert_with(|| {
            let bytes = descriptor.generate()?;
            if let Some(folder) = std::env::var_os("HALFSTEP_DUMP_KERNELS") {
                dump(Path::new(&folder), &descriptor.to_string(), &bytes);
            }
            Code::load(&bytes)
        })
    }
}

/// Unlike `eprintln!`, does not panic if standard error is closed.
fn warn(message: std::fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stderr(), "halfstep: {message}");
}

fn dump(folder: &Path, name: &str, bytes: &[u8]) {
    let file = folder.join(format!("{name}.s"));
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&file, disassemble(bytes)));
    if let Err(error) = written {
        warn(format_args!("cannot write {}: {error}", file.display()));
    }
}

#[cfg(target_arch = "x86_64")]
use x86::disassemble;

/// An assembler takes these lines, and its own tools show them as instructions.
#[cfg(not(target_arch = "x86_64"))]
fn disassemble(bytes: &[u8]) -> String {
    let word = |bytes: &[u8; 4]| format!(".inst {:#010x}\n", u32::from_le_bytes(*bytes));
    bytes.as_chunks().0.iter().map(word).collect()
}
