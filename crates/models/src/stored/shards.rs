//! Saves and reads variables whose rows are dealt out to the ranks. Only the first rank touches the file, and the rows
//! pass through it a block at a time.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use halfstep_comm::{Group, Ranks};
use halfstep_graph::Engine;
use halfstep_io::tensors::{self, Contents, InFile, Kind, LoadError, Pieces, Tensor};
use halfstep_kernels::memory::Buffer;

use super::{Weights, variable};
use crate::Error;
use crate::data::Runs;

/// The bytes of a variable that are on their way at a time.
const BLOCK: usize = 4 << 20;
/// The tensors with this prefix describe the data, and every rank needs them whole.
pub(super) const OF_ENCODER: &str = "encoder.";

/// What this process holds of a variable, and the prefix of its name in a file.
pub(super) struct Held<'a> {
    pub(super) prefix: &'a str,
    pub(super) name: &'a str,
    pub(super) bytes: &'a [u8],
}

/// What this process holds of each variable now.
pub(super) fn current<'a>(engine: &'a Engine<'_>) -> Result<BTreeMap<&'a str, Cow<'a, [u8]>>, Error> {
    engine.executable().variables().map(|name| Ok((name, engine.own_bytes(name)?))).collect()
}

/// All ranks call it. The first writes the tensors that it has `whole`, and the `variables` of all.
pub(super) fn save<'a>(
    path: &Path,
    kind: Kind,
    details: String,
    whole: Vec<Tensor<&'a [u8]>>,
    variables: &[Held<'a>],
    engine: &'a Engine<'_>,
) -> Result<(), Error> {
    let group = engine.ranks().all();
    if !engine.ranks().is_first() {
        return serve(group, variables);
    }
    let with = |tensor: Tensor<&'a [u8]>, dealt| {
        let Tensor { name, dtype, shape, bytes } = tensor;
        Tensor { name, dtype, shape, bytes: Gathered { own: bytes, dealt } }
    };
    let mut all: Vec<_> = whole.into_iter().map(|tensor| with(tensor, None)).collect();
    for (number, held) in variables.iter().enumerate() {
        let tensor = variable(engine.executable(), held.prefix, held.name, held.bytes)?;
        let mut dealt = None;
        if engine.is_dealt_out(held.name)? {
            let rows = tensor.shape[0];
            dealt = Some(Dealt {
                group,
                number,
                rows,
                row_bytes: held.bytes.len() / rows.div_ceil(group.size()),
            });
        }
        all.push(with(tensor, dealt));
    }
    let saved = tensors::save_pieces(path, kind, details, all);
    group.others().try_for_each(|other| group.send(other, &Request::END))?;
    Ok(saved?)
}

/// The number of a variable, and a range of a rank's bytes of it.
struct Request;

impl Request {
    const END: [usize; 3] = [usize::MAX; 3];
}

/// Sends the first rank the blocks that it asks for.
fn serve(group: Group<'_>, variables: &[Held<'_>]) -> Result<(), Error> {
    loop {
        let mut request = [0; 3];
        group.receive(0, &mut request)?;
        if request == Request::END {
            return Ok(());
        }
        let [number, start, end] = request;
        group.send(0, &variables[number].bytes[start..end])?;
    }
}

/// A tensor on the first rank.
struct Gathered<'a> {
    own: &'a [u8],
    dealt: Option<Dealt<'a>>,
}

/// A variable whose row r is number r / count on rank r mod count.
struct Dealt<'a> {
    group: Group<'a>,
    number: usize,
    rows: usize,
    row_bytes: usize,
}

impl Pieces for Gathered<'_> {
    fn bytes(&self) -> usize {
        self.dealt.as_ref().map_or(self.own.len(), |dealt| dealt.rows * dealt.row_bytes)
    }

    fn visit(&self, take: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let Some(Dealt { group, number, row_bytes, .. }) = self.dealt else { return take(self.own) };
        let count = group.size();
        let block = (BLOCK / count).next_multiple_of(row_bytes);
        let mut whole = vec![0; block * count];
        let mut theirs = vec![0; block];
        for (start, own) in (0..).step_by(block).zip(self.own.chunks(block)) {
            for member in 0..count {
                let theirs = &mut theirs[..own.len()];
                if member > 0 {
                    group.send(member, &[number, start, start + own.len()]).map_err(io::Error::other)?;
                    group.receive(member, theirs).map_err(io::Error::other)?;
                }
                let rows = if member == 0 { own } else { &*theirs }.chunks(row_bytes);
                let places = whole.chunks_mut(row_bytes).skip(member).step_by(count);
                places.zip(rows).for_each(|(place, row)| place.copy_from_slice(row));
            }
            take(&whole[..(own.len() * count).min(self.bytes() - start * count)])?;
        }
        Ok(())
    }
}

/// A model or a checkpoint as all ranks know it.
pub(super) struct Opened {
    pub(super) version: u32,
    pub(super) details: String,
    pub(super) of_encoder: Weights,
    pub(super) weights: StoredWeights,
}

/// All ranks call it. The first reads the file, and tells the others all but its weights.
pub(super) fn open(path: &Path, kind: Kind, ranks: &Ranks) -> Result<Opened, Error> {
    let mut contents = Contents { version: 0, details: String::new(), tensors: Vec::new() };
    if ranks.is_first() {
        contents = tensors::open(path, kind, 1)?;
    }
    let in_file: BTreeMap<_, _> =
        contents.tensors.into_iter().map(|tensor| (tensor.name, tensor.bytes)).collect();
    let lens: BTreeMap<_, _> = in_file.iter().map(|(name, bytes)| (name.clone(), bytes.bytes())).collect();
    let mut text = serde_json::to_vec(&(contents.version, lens)).expect("numbers and names serialise");
    let mut details = contents.details.into_bytes();
    let group = ranks.all();
    group.spread_all(0, &mut text)?;
    group.spread_all(0, &mut details)?;
    let (version, lens): (u32, BTreeMap<String, usize>) =
        serde_json::from_slice(&text).expect("the first rank wrote it");

    let weights = StoredWeights { path: path.to_owned(), names: lens.keys().cloned().collect(), in_file };
    let mut of_encoder = Weights::new();
    for (name, &len) in lens.iter().filter(|(name, _)| name.starts_with(OF_ENCODER)) {
        let mut bytes = Buffer::zeros(len, 1)?;
        weights.read_block(group, name, 0, &mut bytes)?;
        of_encoder.insert(name.clone(), bytes);
    }
    let details = String::from_utf8(details).expect("the first rank read it as text");
    Ok(Opened { version, details, of_encoder, weights })
}

/// The weights in a file that the first rank has open.
pub(crate) struct StoredWeights {
    path: PathBuf,
    names: BTreeSet<String>,
    in_file: BTreeMap<String, InFile>,
}

/// Where the rows of a tensor go in its variable.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    AsStored,
    /// The table has grown. Its other rows keep their values.
    Moved {
        from: &'a Runs,
        to: &'a Runs,
    },
}

impl StoredWeights {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// All ranks call it. Each gets what it holds of the variable `name`, from the tensor that is `stored` so.
    pub(crate) fn read(
        &self,
        engine: &Engine<'_>,
        stored: &str,
        name: &str,
        wanted: Wanted<'_>,
    ) -> Result<Buffer<u8>, Error> {
        let group = engine.ranks().all();
        let current = engine.own_bytes(name)?;
        let mut own = Buffer::zeros(current.len(), 1)?;
        own.copy_from_slice(&current);
        drop(current);
        let count = if engine.is_dealt_out(name)? { group.size() } else { 1 };
        let all_rows = engine.executable().variable(name)?.1.first().copied().unwrap_or(1);
        let row_bytes = own.len() / all_rows.div_ceil(count);
        let (rows, mut places): (usize, Box<dyn Iterator<Item = usize>>) = match wanted {
            Wanted::AsStored => (all_rows, Box::new(0..all_rows)),
            Wanted::Moved { from, to } => (from.rows(), Box::new(from.moves(to).map(|(_, place)| place))),
        };
        if engine.ranks().is_first() && self.in_file.get(stored).map(InFile::bytes) != Some(rows * row_bytes)
        {
            let reason = format!("it contradicts itself: its tensor {stored} is missing, or of another size");
            return Err(LoadError::content(&self.path, reason).into());
        }
        let block = BLOCK.next_multiple_of(row_bytes);
        let mut buffer = vec![0; block.min(rows * row_bytes)];
        for start in (0..rows * row_bytes).step_by(block) {
            let bytes = &mut buffer[..block.min(rows * row_bytes - start)];
            self.read_block(group, stored, start, bytes)?;
            for (row, place) in bytes.chunks(row_bytes).zip(&mut places) {
                if place % count == group.member() % count {
                    own[place / count * row_bytes..][..row_bytes].copy_from_slice(row);
                }
            }
        }
        Ok(own)
    }

    fn read_block(
        &self,
        group: Group<'_>,
        stored: &str,
        start: usize,
        bytes: &mut [u8],
    ) -> Result<(), Error> {
        if let Some(tensor) = self.in_file.get(stored) {
            tensor.read(start, bytes).map_err(|error| LoadError::content(&self.path, error))?;
        }
        Ok(group.spread(0, bytes)?)
    }
}
