//! Why a GPU could not do its work.

/// Why a GPU could not do its work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(
        "this halfstep was built without the gpu device; build it with --features gpu, or install the Python package, \
         which has it"
    )]
    NotBuilt,
    #[error(
        "no GPU driver was found; install the Vulkan driver of your GPU and the Vulkan loader (libvulkan1)"
    )]
    NoDriver,
    #[error("the GPU driver offers no adapter that halfstep can use")]
    NoAdapter,
    #[error("there is no gpu:{number}; the adapters are numbered from 0 to {}", count - 1)]
    NoSuchAdapter { number: usize, count: usize },
    #[error("cannot attach the GPU {adapter}: {cause}")]
    Attach { adapter: String, cause: String },
    #[error("the work needs {needed} bytes ({:.1} GB) of GPU memory, {}", *needed as f64 / 1e9, room(*available))]
    Memory { needed: u64, available: Option<u64> },
    /// `what` is the subject of the message.
    #[error("{what} takes {bytes} bytes, but a kernel of this GPU can address at most {most} in one piece")]
    TooLarge { what: String, bytes: u64, most: u64 },
    /// `what` is the subject of the message.
    #[error("{what} needs {feature}, which the GPU {adapter} does not have")]
    Unsupported { what: String, feature: &'static str, adapter: String },
    #[error("the GPU was lost: {0}")]
    Lost(String),
    #[error("the GPU has not answered for {seconds} seconds")]
    Silent { seconds: u64 },
    #[error("the GPU's driver refused {what}: {cause}")]
    Refused { what: String, cause: String },
    #[error("the GPU {adapter} got a known product wrong with its {kernel} kernel, so it is not used")]
    Check { adapter: String, kernel: String },
    #[error(
        "a GPU cannot be used after a fork from a process that had used one; start workers with \"spawn\""
    )]
    Forked,
}

impl Error {
    /// Whether other arguments could have avoided it on the same machine.
    pub fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::NotBuilt
                | Self::NoSuchAdapter { .. }
                | Self::Memory { .. }
                | Self::TooLarge { .. }
                | Self::Unsupported { .. }
        )
    }
}

fn room(available: Option<u64>) -> String {
    match available {
        Some(bytes) => format!("and {bytes} ({:.1} GB) are available", bytes as f64 / 1e9),
        None => "which the driver refused".to_owned(),
    }
}
