//! The value of `--device`.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use clap::{Arg, Command};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DeviceName {
    Cpu,
    /// With the number of its adapter, if one was given.
    Gpu(Option<usize>),
    Model,
}

/// Takes `gpu:N` beside the names that help and completion list.
#[derive(Clone)]
pub(super) struct DeviceParser;

impl TypedValueParser for DeviceParser {
    type Value = DeviceName;

    fn parse_ref(
        &self,
        command: &Command,
        flag: Option<&Arg>,
        value: &OsStr,
    ) -> Result<DeviceName, clap::Error> {
        StringValueParser::new().try_map(|text| parse(&text)).parse_ref(command, flag, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let values = [
            PossibleValue::new("cpu").help("This machine's cores"),
            PossibleValue::new("gpu")
                .help("The first GPU; gpu:N is the one with that number in `halfstep devices`"),
            PossibleValue::new("model").help("Portable kernels and any number of replicas, for testing"),
        ];
        Some(Box::new(values.into_iter()))
    }
}

fn parse(text: &str) -> Result<DeviceName, &'static str> {
    match text {
        "cpu" => Ok(DeviceName::Cpu),
        "gpu" => Ok(DeviceName::Gpu(None)),
        "model" => Ok(DeviceName::Model),
        _ => {
            let number = text.strip_prefix("gpu:").and_then(|number| number.parse().ok());
            number.map(|number| DeviceName::Gpu(Some(number))).ok_or("it must be cpu, gpu, gpu:N or model")
        }
    }
}
