//! Exports a model to ONNX, with the encoding of its columns inside the graph.

mod builder;
mod encoding;
mod layers;
mod numbers;
mod proto;

use std::path::Path;

use halfstep_io::records::room;
use halfstep_io::{OutputPath, Token};
use halfstep_kernels::DefaultFloatMode;
use prost::Message;
use serde::Serialize;

use self::builder::Builder;
use crate::data::Kind;
use crate::{Error, Model};

/// The name of the graph's output.
const SCORE: &str = "score";
/// Protocol Buffers allow no larger message.
const LARGEST_FILE: usize = i32::MAX as usize;

/// An input of an exported graph. Its shape is (rows,).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OnnxInput {
    /// That of its column, with `_` appended if the output or an earlier input has it.
    pub name: String,
    /// `string` or `float64`.
    pub dtype: &'static str,
}

impl Model {
    /// Writes a graph that gives the same scores under ONNX Runtime, and returns its inputs. If it fails, an earlier
    /// file at `path` is as it was.
    pub fn export_onnx(&self, path: impl AsRef<Path>) -> Result<Vec<OnnxInput>, Error> {
        let _mode = DefaultFloatMode::enter();
        let path = OutputPath::check(path).map_err(Error::Path)?;
        self.check_exportable()?;
        let mut builder = Builder::default();
        let encoded = encoding::add(&mut builder, &self.encoder)?;
        let scores = layers::add(&mut builder, self, &encoded)?;
        let message = builder.finish(&scores, self.positive());
        check_size(message.encoded_len())?;
        path.write(|out| out.write_all(&message.encode_to_vec()))?;
        Ok(encoded.inputs)
    }

    fn check_exportable(&self) -> Result<(), Error> {
        if self.encoder.is_sparse() {
            return Err(refuse("it reads libsvm or libffm, whose rows have no columns"));
        }
        let is_hashed = |kind: &Kind| matches!(kind, Kind::Category { buckets: 1.., .. });
        if let Some(field) = self.encoder.fields.iter().find(|field| is_hashed(&field.kind)) {
            return Err(refuse(format!(
                "the column {} hashes some of its categories, and ONNX cannot hash text; \
                 train with a larger --max-categories",
                Token::new(&field.name)
            )));
        }
        check_size(self.weights.values().map(|bytes| bytes.len()).sum())
    }
}

fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes > LARGEST_FILE {
        return Err(refuse(format!("it needs at least {bytes} bytes, and a file of ONNX holds 2 GiB")));
    }
    // The weights are copied into the graph, and that into its bytes.
    Ok(room::require(2 * bytes)?)
}

fn refuse(reason: impl std::fmt::Display) -> Error {
    Error::Option(format!("cannot export the model: {reason}"))
}
