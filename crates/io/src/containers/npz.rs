//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::io::{Read, Seek};

use flate2::read::DeflateDecoder;
use rawzip::{
    CompressionMethod, ErrorKind, RECOMMENDED_BUFFER_SIZE, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder,
};

use super::{Choice, scipy_sparse};
use crate::draft::{Draft, Wanted};
use crate::error::{Fault, ReadErrorKind};
use crate::limits::{ARRAY_NAME, ARRAYS};
use crate::npy;
use crate::source::{Decoded, Source, is_damage};

/// The first bytes of a zip archive.
pub(crate) const MAGIC: &[u8] = b"PK\x03\x04";
const FORMAT: &str = "zip archive (.npz or .xlsx)";

/// A zip archive has its index at its end.
pub(crate) trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

pub(crate) fn read(file: &mut dyn Seekable, name: Option<&str>, wanted: Wanted) -> Result<Draft, Fault> {
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let zip = ZipArchive::from_seekable(file, &mut buffer).map_err(explain)?;
    let archive = Archive::list(zip, &mut buffer)?;
    if archive.arrays.is_empty() {
        let format = "a zip archive with no NumPy array in it, such as an Excel .xlsx workbook";
        return Err(ReadErrorKind::OtherFormat(format).into());
    }
    if name.is_none() && scipy_sparse::is_in(&archive) {
        return scipy_sparse::read(&archive, wanted);
    }
    let mut choice = Choice::new(name);
    for array in &archive.arrays {
        match npy::Header::read(&mut archive.source(array)?) {
            Ok(header) => {
                choice.offer(&array.name, &header.shape, || npy::read(archive.source(array)?, wanted))?;
            }
            Err(ReadErrorKind::UnsupportedType(what)) => {
                choice.pass_over(&array.name, &format!("an array of {what}"))?;
            }
            Err(kind) => return Err(kind.into()),
        }
    }
    choice.finish()
}

pub(super) struct Archive<R> {
    zip: ZipArchive<R>,
    arrays: Vec<Array>,
}

/// A `.npy` file in the archive.
pub(super) struct Array {
    name: String,
    place: ZipArchiveEntryWayfinder,
    compression: CompressionMethod,
}

impl<R: ReaderAt> Archive<R> {
    fn list(zip: ZipArchive<R>, buffer: &mut [u8]) -> Result<Self, ReadErrorKind> {
        let mut arrays = Vec::new();
        let mut entries = zip.entries(buffer);
        while let Some(entry) = entries.next_entry().map_err(explain)? {
            let path = entry.file_path();
            let Some(name) = path.as_ref().strip_suffix(b".npy") else { continue };
            ReadErrorKind::within(name.len(), ARRAY_NAME, "bytes in the name of an array")?;
            ReadErrorKind::within(arrays.len() + 1, ARRAYS, "variables")?;
            arrays.push(Array {
                name: String::from_utf8_lossy(name).into_owned(),
                place: entry.wayfinder(),
                compression: entry.compression_method(),
            });
        }
        Ok(Self { zip, arrays })
    }

    pub fn find(&self, name: &str) -> Option<&Array> {
        self.arrays.iter().find(|array| array.name == name)
    }

    /// The bytes of an array, unpacked as they are read. Their checksum is tested at their end.
    pub fn source(&self, array: &Array) -> Result<Source<'_>, ReadErrorKind> {
        let entry = self.zip.get_entry(array.place).map_err(explain)?;
        let unpacked: Box<dyn Read> = match array.compression {
            CompressionMethod::STORE => Box::new(entry.reader()),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(entry.reader())),
            _ => {
                return Err(ReadErrorKind::OtherFormat(
                    "a zip archive with another compression than NumPy's",
                ));
            }
        };
        let checked = Decoded::new(entry.verifying_reader(unpacked), FORMAT);
        Ok(Source::new(checked, Some(array.place.uncompressed_size_hint()))?)
    }
}

fn explain(error: rawzip::Error) -> ReadErrorKind {
    let reason = error.to_string();
    match error.into_kind() {
        ErrorKind::IO(error) if !is_damage(&error) => error.into(),
        _ => ReadErrorKind::damaged(FORMAT, reason),
    }
}
