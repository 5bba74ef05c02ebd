//! The driver of a build without the feature `gpu`. Its types have no values, so only [`adapters`] can be called.

use std::convert::Infallible;
use std::ops::Range;

use crate::Error;

pub(crate) struct Adapter(Infallible);
pub(crate) struct Device(Infallible);
pub(crate) struct Encoder(Infallible);
pub(crate) struct Buffer(Infallible);
pub(crate) struct Pipeline(Infallible);
pub(crate) struct Bindings(Infallible);
pub(crate) struct Readback(Infallible);
pub(crate) struct Signal(Infallible);

pub(crate) fn adapters() -> Result<Vec<(crate::Adapter, Adapter)>, Error> {
    Err(Error::NotBuilt)
}

impl Adapter {
    pub(crate) fn open(self) -> Result<Device, Error> {
        match self.0 {}
    }
}

impl Device {
    pub(crate) fn check(&self) -> Result<(), Error> {
        match self.0 {}
    }

    pub(crate) fn buffer(&self, _: u64) -> Result<Buffer, Error> {
        match self.0 {}
    }

    pub(crate) fn pipeline(&self, _: &str, _: &str) -> Result<Pipeline, Error> {
        match self.0 {}
    }

    pub(crate) fn bind(&self, _: &Pipeline, _: &[&Buffer]) -> Bindings {
        match self.0 {}
    }

    pub(crate) fn write(&self, _: &Buffer, _: u64, _: &[u8]) {
        match self.0 {}
    }

    pub(crate) fn encoder(&self) -> Encoder {
        match self.0 {}
    }

    pub(crate) fn read_back(&self, _: &mut Encoder, _: &Buffer, _: Range<u64>) -> Result<Readback, Error> {
        match self.0 {}
    }

    pub(crate) fn submit(&self, _: Encoder) -> Signal {
        match self.0 {}
    }

    pub(crate) fn wait(&self, _: &Signal) -> Result<(), Error> {
        match self.0 {}
    }

    pub(crate) fn read<R>(&self, _: Readback, _: impl FnOnce(&[u8]) -> R) -> Result<R, Error> {
        match self.0 {}
    }

    pub(crate) fn destroy(&self) {
        match self.0 {}
    }
}

impl Encoder {
    pub(crate) fn dispatch(&mut self, _: &Pipeline, _: &Bindings, _: &[u32], _: [u32; 3]) {
        match self.0 {}
    }

    pub(crate) fn copy(&mut self, _: &Buffer, _: Range<u64>, _: &Buffer, _: u64) {
        match self.0 {}
    }

    pub(crate) fn clear(&mut self, _: &Buffer, _: Range<u64>) {
        match self.0 {}
    }
}
