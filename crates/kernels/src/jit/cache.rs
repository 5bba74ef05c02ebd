//! Generated kernels, kept under their descriptors until the process ends.

use std::fmt::Display;
use std::hash::{BuildHasher, Hash};
use std::path::Path;
use std::sync::OnceLock;

use rustc_hash::FxBuildHasher;

use super::executable::Code;
use crate::os::fork::without_fork;
use crate::os::warn;

const BUCKETS: usize = 512;

/// Everything that decides a kernel's code. It displays as the kernel's name.
pub(crate) trait Descriptor: Copy + Eq + Hash + Display {
    /// The machine code, or `None` where the portable twin is meant to run.
    fn generate(&self) -> Option<Vec<u8>>;
}

/// The kernels of one family, each generated on first use.
///
/// It is a hash table of lists that only grow. Finding a kernel therefore takes no lock and writes nothing that
/// threads share.
pub(crate) struct Cache<D>([Link<D>; BUCKETS]);

type Link<D> = OnceLock<Box<Entry<D>>>;

struct Entry<D> {
    descriptor: D,
    code: Option<Code>,
    next: Link<D>,
}

impl<D: Descriptor> Cache<D> {
    pub(crate) const fn new() -> Self {
        Self([const { OnceLock::new() }; BUCKETS])
    }

    /// The code for `descriptor`, or `None` if its portable twin has to run.
    pub(crate) fn get(&self, descriptor: D) -> Option<Code> {
        let new_entry = || Box::new(Entry { descriptor, code: generate(descriptor), next: OnceLock::new() });
        let mut link = &self.0[FxBuildHasher.hash_one(descriptor) as usize % BUCKETS];
        loop {
            // Another thread may fill an empty link first, with another kernel. The search then goes on.
            let entry = link.get().unwrap_or_else(|| without_fork(|| link.get_or_init(new_entry)));
            if entry.descriptor == descriptor {
                return entry.code;
            }
            link = &entry.next;
        }
    }
}

fn generate(descriptor: impl Descriptor) -> Option<Code> {
    let bytes = descriptor.generate()?;
    if let Some(folder) = std::env::var_os("HALFSTEP_DUMP_KERNELS") {
        dump(Path::new(&folder), &descriptor.to_string(), &bytes);
    }
    Code::load(&bytes)
}

fn dump(folder: &Path, name: &str, bytes: &[u8]) {
    let file = folder.join(format!("{name}.s"));
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&file, disassemble(bytes)));
    if let Err(error) = written {
        warn(format_args!("cannot write {file:?}: {error}"));
    }
}

#[cfg(target_arch = "x86_64")]
use super::x86::disassemble;

/// An assembler takes these lines, and its own tools show them as instructions.
#[cfg(not(target_arch = "x86_64"))]
fn disassemble(bytes: &[u8]) -> String {
    let word = |bytes: &[u8; 4]| format!(".inst {:#010x}\n", u32::from_le_bytes(*bytes));
    bytes.as_chunks().0.iter().map(word).collect()
}
