//! A step in fixed slices. Each thread takes whole slices through the network, so that the threads meet only twice.

use std::borrow::Cow;

use halfstep_graph::{Binding, Engine};
use halfstep_io::records::room;

use super::layers::{BLEND, PAIR_TABLE, Role, TABLE};
use super::training::{gradient_stream, index_stream};
use super::{Lent, Network, Outputs, Tuning};
use crate::Error;
use crate::data::{Batch, Draft};

/// Makes the batch of a slice.
pub(super) type Finish<'a> = &'a (dyn Fn(&Draft) -> Result<Batch, Error> + Sync);

pub(super) struct Slices {
    network: Network,
    lent: Lent,
    /// One for each slice.
    engines: Vec<Engine<'static>>,
    gradients: Vec<Gradient>,
}

/// Those of all slices by one weight, one after another.
struct Gradient {
    stream: String,
    values: Vec<f32>,
    /// For a table, which it is, and the stream of the rows that the values belong to.
    table: Option<(Role, String)>,
}

impl Slices {
    /// `main` holds the weights.
    pub(super) fn new(network: Network, tuning: Tuning, main: &Engine<'_>) -> Result<Self, Error> {
        let count = network.slices();
        let lent =
            Lent::compile(network, network.shape_of_slice(), Some(tuning), Some(main.executable().isa()))?;
        let mut gradients = Vec::new();
        for name in lent.names().filter(|&name| name != BLEND) {
            let (_, shape) = main.executable().variable(name)?;
            let role = match name {
                TABLE => Some(Role::Embeddings),
                PAIR_TABLE => Some(Role::Pairs),
                _ => None,
            };
            let len = role.map_or(shape.iter().product(), |role| network.lookups_in_slice(role) * shape[1]);
            let table = role.map(|role| (role, index_stream(name)));
            gradients.push(Gradient {
                stream: gradient_stream(name),
                values: room::zeros(count * len)?,
                table,
            });
        }
        let engines = (0..count).map(|_| lent.engine()).collect::<Result<_, _>>()?;
        Ok(Self { network, lent, engines, gradients })
    }

    /// Takes one step at `pace` times the learning rates, and returns the sum of the rows' losses before it.
    pub(super) fn train(
        &mut self,
        main: &mut Engine<'_>,
        drafts: &[Draft],
        finish: Finish<'_>,
        pace: f32,
    ) -> Result<f32, Error> {
        let Self { network, lent, engines, gradients } = self;
        let weights = weights_of(main, lent)?;
        let mut outputs: Vec<Vec<_>> = engines.iter().map(|_| Vec::new()).collect();
        for Gradient { stream, values, .. } in gradients.iter_mut() {
            let len = values.len() / engines.len();
            outputs
                .iter_mut()
                .zip(values.chunks_mut(len))
                .for_each(|(own, part)| own.push((stream.as_str(), part)));
        }
        let results =
            main.team().map(engines.iter_mut().zip(drafts).zip(outputs), |((engine, draft), outputs)| {
                let batch = finish(draft)?;
                let mut loss = 0.0f32;
                let mut bindings = lent.bind(weights.iter().map(|bytes| &bytes[..]));
                bindings.extend(network.features_and_labels(&batch));
                bindings.extend(outputs.into_iter().map(|(stream, part)| Binding::output(stream, part)));
                bindings.push(Binding::output_scalar("loss", &mut loss));
                engine.run("gradient", &mut bindings)?;
                drop(bindings);
                Ok::<_, Error>((loss, batch))
            });
        drop(weights);

        let mut loss = 0.0;
        let mut indices = Vec::new();
        let mut pairs = Vec::new();
        for result in results {
            let (own, batch) = result?;
            loss += own;
            indices.extend(batch.indices);
            pairs.extend(batch.pairs);
        }
        let mut bindings = vec![Binding::input_scalar("pace", &pace)];
        for Gradient { stream, values, table } in gradients.iter() {
            bindings.push(Binding::input(stream, values));
            if let Some((role, stream)) = table {
                bindings.push(Binding::input(stream, if *role == Role::Pairs { &pairs } else { &indices }));
            }
        }
        main.run("update", &mut bindings)?;
        Ok(loss)
    }

    /// The batch of each slice, and its outputs.
    pub(super) fn predict(
        &mut self,
        main: &Engine<'_>,
        drafts: &[Draft],
        finish: Finish<'_>,
    ) -> Result<Vec<(Batch, Outputs)>, Error> {
        let Self { network, lent, engines, .. } = self;
        let weights = weights_of(main, lent)?;
        let results = main.team().map(engines.iter_mut().zip(drafts), |(engine, draft)| {
            let batch = finish(draft)?;
            let outputs =
                network.predict(engine, &batch, lent.bind(weights.iter().map(|bytes| &bytes[..])))?;
            Ok((batch, outputs))
        });
        results.into_iter().collect()
    }
}

fn weights_of<'a>(main: &'a Engine<'_>, lent: &Lent) -> Result<Vec<Cow<'a, [u8]>>, Error> {
    lent.names().map(|name| Ok(main.bytes(name)?)).collect()
}
