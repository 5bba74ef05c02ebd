//! The host's memory at the end of a stream.

use bytemuck::{bytes_of, bytes_of_mut, cast_slice, cast_slice_mut};

use crate::{DType, Direction, Element, Error};

/// Connects a stream to the host's memory for one run. Nothing is copied to make it.
///
/// A slice holds one value of the stream in row-major order, or one for each step that uses the stream. For a
/// stream [per replica](crate::Graph::per_replica), it holds all that for each replica in turn.
#[derive(Debug)]
pub struct Binding<'a> {
    pub(super) name: &'a str,
    pub(super) dtype: DType,
    pub(super) bytes: Bytes<'a>,
    /// The stream's number, once the engine has found it.
    pub(super) stream: usize,
}

#[derive(Debug)]
pub(super) enum Bytes<'a> {
    Input(&'a [u8]),
    Output(&'a mut [u8]),
}

impl<'a> Binding<'a> {
    /// Values for the input stream `name`.
    pub fn input<T: Element>(name: &'a str, values: &'a [T]) -> Self {
        Self::input_bytes(name, T::DTYPE, cast_slice(values))
    }

    /// A scalar for the input stream `name`.
    pub fn input_scalar<T: Element>(name: &'a str, value: &'a T) -> Self {
        Self::input_bytes(name, T::DTYPE, bytes_of(value))
    }

    /// Room for the values of the output stream `name`. With room for one, it keeps that of the last step.
    pub fn output<T: Element>(name: &'a str, values: &'a mut [T]) -> Self {
        Self::output_bytes(name, T::DTYPE, cast_slice_mut(values))
    }

    /// Room for the scalar of the output stream `name`.
    pub fn output_scalar<T: Element>(name: &'a str, value: &'a mut T) -> Self {
        Self::output_bytes(name, T::DTYPE, bytes_of_mut(value))
    }

    #[doc(hidden)]
    pub fn input_bytes(name: &'a str, dtype: DType, bytes: &'a [u8]) -> Self {
        Self { name, dtype, bytes: Bytes::Input(bytes), stream: 0 }
    }

    #[doc(hidden)]
    pub fn output_bytes(name: &'a str, dtype: DType, bytes: &'a mut [u8]) -> Self {
        Self { name, dtype, bytes: Bytes::Output(bytes), stream: 0 }
    }

    pub(super) fn direction(&self) -> Direction {
        if matches!(self.bytes, Bytes::Input(_)) { Direction::Input } else { Direction::Output }
    }

    pub(super) fn view(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Input(bytes) => bytes,
            Bytes::Output(bytes) => bytes,
        }
    }

    /// The binding of each replica. Of an output that is not `per_replica`, only the first gets one.
    pub(super) fn split(&mut self, replicas: usize, per_replica: bool) -> Vec<Binding<'_>> {
        let Self { name, dtype, stream, .. } = *self;
        let len = self.view().len() / if per_replica { replicas } else { 1 };
        let with = |bytes| Binding { name, dtype, bytes, stream };
        match &mut self.bytes {
            Bytes::Input(bytes) => {
                bytes.chunks(len).cycle().take(replicas).map(Bytes::Input).map(with).collect()
            }
            Bytes::Output(bytes) => bytes.chunks_mut(len).map(Bytes::Output).map(with).collect(),
        }
    }
}

/// Checks that `given` holds so many `copies` of a tensor, for one of the counts.
pub(super) fn check_values(
    name: &str,
    (dtype, shape): (DType, &[usize]),
    copies: [u64; 2],
    given: (DType, &[u8]),
) -> Result<(), Error> {
    let (len, found) = (shape.iter().product::<usize>() as u64, (given.1.len() / given.0.bytes()) as u64);
    let [fewest, most] = copies.map(|copies| copies.saturating_mul(len));
    let is_whole = (given.1.as_ptr().addr() | given.1.len()).is_multiple_of(given.0.bytes());
    if given.0 == dtype && is_whole && (found == fewest || found == most) {
        return Ok(());
    }
    let needed = if fewest == most { fewest.to_string() } else { format!("{fewest} or {most}") };
    let aligned = if is_whole { "" } else { " aligned" };
    Err(Error::Binding {
        name: name.to_owned(),
        reason: format!(
            "is {dtype}{shape:?} and needs {needed}{aligned} values of {dtype}, not {found} of {}",
            given.0
        ),
    })
}
