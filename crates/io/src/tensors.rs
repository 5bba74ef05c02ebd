//! Named tensors in a safetensors file, with a seal that says what the file is and proves that it is whole.
//!
//! The seal is JSON under the metadata key `halfstep`. Tensors go between the file and their own memory directly.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use halfstep_kernels::memory::{self, Buffer, MemoryError};
pub use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::{Deserialize, Serialize};

use crate::records::room;
use crate::{Escaped, WriteError, atomic};

const _: () = assert!(cfg!(target_endian = "little"), "safetensors holds little-endian values");

const KEY: &str = "halfstep";
/// The limit that safetensors itself sets.
const LONGEST_HEADER: u64 = 100_000_000;
/// A header is held as bytes, as metadata and as a seal, and the last two grow by doubling while they are parsed.
const COPIES_OF_HEADER: usize = 6;

/// The bytes that are read at a time from a tensor that stays in its file.
const PIECE: usize = 1 << 20;

/// What a file holds, and the version of that layout.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Kind {
    pub name: &'static str,
    pub version: u32,
}

/// A tensor in row-major order.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Tensor<Bytes> {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Bytes,
}

/// A tensor in memory of its own.
pub type Loaded = Tensor<Buffer<u8>>;

/// What a file holds.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Contents<Bytes = Buffer<u8>> {
    pub version: u32,
    pub details: String,
    pub tensors: Vec<Tensor<Bytes>>,
}

/// The names of its fields are those in the file.
#[derive(Serialize, Deserialize)]
struct Seal {
    kind: String,
    format_version: u32,
    /// CRC-32 of `details`, and of each tensor's name, type, shape and bytes, in the order of their names.
    checksum: u32,
    details: String,
}

/// A file could not be loaded. The message names it.
#[derive(Debug, thiserror::Error)]
#[error("cannot load {}: {}", Escaped(path.display()), Escaped(cause))]
pub struct LoadError {
    path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it {0}")]
    Memory(#[from] MemoryError),
    #[error("{0}")]
    Content(String),
}

impl LoadError {
    /// For a file that is whole, but whose content makes no sense to its reader.
    pub fn content(path: &Path, reason: impl ToString) -> Self {
        Self { path: path.to_owned(), cause: Cause::Content(reason.to_string()) }
    }

    /// The class of failure, if the system failed to read the file.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        if let Cause::Io(error) = &self.cause { Some(error.kind()) } else { None }
    }
}

/// Writes beside `path` and renames into place. The same content gives the same bytes.
pub fn save(path: &Path, kind: Kind, details: String, tensors: Vec<Tensor<&[u8]>>) -> Result<(), WriteError> {
    save_pieces(path, kind, details, tensors)
}

/// The bytes of a tensor, which need not all be in memory at once.
pub trait Pieces {
    /// How many there are.
    fn bytes(&self) -> usize;

    /// Hands them to `take`, from the first to the last. It is called twice.
    fn visit(&self, take: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()>;
}

impl Pieces for &[u8] {
    fn bytes(&self) -> usize {
        self.len()
    }

    fn visit(&self, take: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        take(self)
    }
}

/// [`save`] for tensors that come in pieces.
pub fn save_pieces(
    path: &Path,
    kind: Kind,
    details: String,
    mut tensors: Vec<Tensor<impl Pieces>>,
) -> Result<(), WriteError> {
    let written = atomic::write(path, |file| {
        let checksum = checksum(&details, &mut tensors)?;
        let seal = Seal { kind: kind.name.to_owned(), format_version: kind.version, checksum, details };
        // The widest types first keeps every tensor aligned.
        tensors.sort_by_key(|tensor| std::cmp::Reverse(tensor.dtype.bitsize()));
        let mut places = Vec::new();
        let mut start = 0;
        for Tensor { name, dtype, shape, bytes } in &tensors {
            let data_offsets = (start, start + bytes.bytes());
            places.push((name.clone(), TensorInfo { dtype: *dtype, shape: shape.clone(), data_offsets }));
            start = data_offsets.1;
        }
        let metadata = Metadata::new(Some([(KEY.to_owned(), serde_json::to_string(&seal)?)].into()), places);
        let mut header = serde_json::to_vec(&metadata.map_err(io::Error::other)?)?;
        header.resize(header.len().next_multiple_of(8), b' ');
        if header.len() as u64 > LONGEST_HEADER {
            return Err(io::Error::other(format!(
                "its header would pass safetensors' limit of {LONGEST_HEADER} bytes"
            )));
        }
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        tensors.iter().try_for_each(|tensor| tensor.bytes.visit(&mut |piece| file.write_all(piece)))
    });
    written.map_err(|cause| WriteError { path: path.to_owned(), cause })
}

/// The details and the tensors of a file that [`save`] wrote with the same `kind`.
pub fn load(path: &Path, kind: Kind) -> Result<(String, Vec<Loaded>), LoadError> {
    load_since(path, kind, kind.version)
}

/// As [`load`], for any version from `oldest` to that of `kind`.
pub fn load_since(path: &Path, kind: Kind, oldest: u32) -> Result<(String, Vec<Loaded>), LoadError> {
    let contents = load_with_version(path, kind, oldest)?;
    Ok((contents.details, contents.tensors))
}

/// As [`load_since`], for a reader that must know which version it has.
pub fn load_with_version(path: &Path, kind: Kind, oldest: u32) -> Result<Contents, LoadError> {
    read(path, kind, oldest).map_err(|cause| LoadError { path: path.to_owned(), cause })
}

/// The name of the [`Kind`] that a file says it is.
pub fn kind_of(path: &Path) -> Result<String, LoadError> {
    let read = || Ok(read_label(&read_header(&mut File::open(path)?)?).map_err(Cause::Content)?.0.kind);
    read().map_err(|cause| LoadError { path: path.to_owned(), cause })
}

fn read(path: &Path, kind: Kind, oldest: u32) -> Result<Contents, Cause> {
    let mut file = File::open(path)?;
    let metadata = read_header(&mut file)?;
    let seal = read_seal(&metadata, kind, oldest).map_err(Cause::Content)?;
    memory::require(metadata.data_len() as u128)?;
    let mut places: Vec<_> = metadata.tensors().into_iter().collect();
    places.sort_by_key(|(_, info)| info.data_offsets);
    let mut tensors = Vec::new();
    for (name, info) in places {
        let mut bytes = Buffer::zeros(info.data_offsets.1 - info.data_offsets.0, 1)?;
        room::require(0)?;
        file.read_exact(&mut bytes)?;
        tensors.push(Tensor { name, dtype: info.dtype, shape: info.shape.clone(), bytes });
    }
    verify(&seal, &mut tensors)?;
    Ok(Contents { version: seal.format_version, details: seal.details, tensors })
}

impl Pieces for Buffer<u8> {
    fn bytes(&self) -> usize {
        self.len()
    }

    fn visit(&self, take: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        take(self)
    }
}

/// The bytes of a tensor that are still in their file.
#[derive(Clone, Debug)]
pub struct InFile {
    file: Arc<Mutex<File>>,
    start: u64,
    len: usize,
}

impl InFile {
    /// Fills `bytes` with those from this `offset` on.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> io::Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.start + offset as u64))?;
        file.read_exact(bytes)
    }
}

impl Pieces for InFile {
    fn bytes(&self) -> usize {
        self.len
    }

    fn visit(&self, take: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut buffer = vec![0; self.len.min(PIECE)];
        for offset in (0..self.len).step_by(PIECE) {
            let piece = &mut buffer[..PIECE.min(self.len - offset)];
            self.read(offset, piece)?;
            take(piece)?;
        }
        Ok(())
    }
}

/// As [`load_with_version`], but the tensors stay in the file once their checksum has been tested.
pub fn open(path: &Path, kind: Kind, oldest: u32) -> Result<Contents<InFile>, LoadError> {
    let open = || {
        let mut file = File::open(path)?;
        let metadata = read_header(&mut file)?;
        let seal = read_seal(&metadata, kind, oldest).map_err(Cause::Content)?;
        let end_of_header = file.stream_position()?;
        let file = Arc::new(Mutex::new(file));
        let mut tensors = Vec::new();
        for (name, info) in metadata.tensors() {
            let (start, end) = info.data_offsets;
            let bytes =
                InFile { file: Arc::clone(&file), start: end_of_header + start as u64, len: end - start };
            tensors.push(Tensor { name, dtype: info.dtype, shape: info.shape.clone(), bytes });
        }
        verify(&seal, &mut tensors)?;
        Ok(Contents { version: seal.format_version, details: seal.details, tensors })
    };
    open().map_err(|cause| LoadError { path: path.to_owned(), cause })
}

fn verify(seal: &Seal, tensors: &mut [Tensor<impl Pieces>]) -> Result<(), Cause> {
    if checksum(&seal.details, tensors)? == seal.checksum {
        Ok(())
    } else {
        Err(Cause::Content("it is damaged or was altered: its checksum does not match".to_owned()))
    }
}

fn read_header(file: &mut File) -> Result<Metadata, Cause> {
    let (size, mut length) = (file.metadata()?.len(), [0; 8]);
    if size >= 8 {
        file.read_exact(&mut length)?;
    }
    let length = u64::from_le_bytes(length);
    if size < 8 || length > (size - 8).min(LONGEST_HEADER) {
        return Err(Cause::Content("halfstep did not write it, or it ends within its header".to_owned()));
    }
    room::require(COPIES_OF_HEADER * length as usize)?;
    let mut header = memory::zeros(length as usize, 1)?;
    file.read_exact(&mut header)?;
    let metadata: Metadata = serde_json::from_slice(&header)
        .map_err(|error| Cause::Content(format!("its safetensors header is damaged: {error}")))?;
    let (declared, found) = (metadata.data_len() as u64, size - 8 - length);
    if declared != found {
        return Err(Cause::Content(format!("it declares {declared} bytes of tensors, but has {found}")));
    }
    Ok(metadata)
}

/// What every version's seal has.
#[derive(Deserialize)]
struct Label {
    kind: String,
    format_version: u32,
}

/// The label, and the text of the whole seal.
fn read_label(metadata: &Metadata) -> Result<(Label, &str), String> {
    let text = metadata.metadata().as_ref().and_then(|entries| entries.get(KEY));
    let text = text.ok_or("it is a safetensors file, but halfstep did not write it")?;
    Ok((serde_json::from_str(text).map_err(damaged)?, text))
}

fn damaged(error: serde_json::Error) -> String {
    format!("its metadata is damaged: {error}")
}

fn read_seal(metadata: &Metadata, kind: Kind, oldest: u32) -> Result<Seal, String> {
    let (Label { kind: found, format_version }, text) = read_label(metadata)?;
    if found != kind.name {
        return Err(format!("it holds {found:?}, not {:?}", kind.name));
    }
    if !(oldest..=kind.version).contains(&format_version) {
        let known = if oldest == kind.version {
            format!("version {oldest}")
        } else {
            format!("versions {oldest} to {}", kind.version)
        };
        return Err(format!("it has format version {format_version}, and this halfstep reads {known}"));
    }
    serde_json::from_str(text).map_err(damaged)
}

/// Leaves `tensors` in the order of their names.
fn checksum(details: &str, tensors: &mut [Tensor<impl Pieces>]) -> io::Result<u32> {
    tensors.sort_by(|a, b| a.name.cmp(&b.name));
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(details.as_bytes());
    for Tensor { name, dtype, shape, bytes } in tensors {
        hasher.update(name.as_bytes());
        hasher.update(dtype.to_string().as_bytes());
        shape.iter().for_each(|&len| hasher.update(&(len as u64).to_le_bytes()));
        bytes.visit(&mut |piece| {
            hasher.update(piece);
            Ok(())
        })?;
    }
    Ok(hasher.finalize())
}
