//! Builds a network one layer at a time.

use std::fmt::Display;

use wattsplit_engine::{DelayedInput, Layer, Network, NodeId};
use wattsplit_models::{Card, Decoder, Encoder, NetworkSpec};
use wattsplit_signal::{Error, Result};

/// A list of layers under construction. Each method returns the new layer's output node.
#[derive(Default)]
pub struct NetworkBuilder {
    layers: Vec<Layer>,
}

impl NetworkBuilder {
    /// The node that holds the encoder's features.
    pub const INPUT: NodeId = 0;

    /// Appends `layer`.
    pub fn add_layer(&mut self, layer: Layer) -> NodeId {
        self.layers.push(layer);
        self.layers.len()
    }

    /// Appends a causal convolution of `input` with one tap per entry of `delays`, and no
    /// activation.
    pub fn add_convolution(&mut self, input: NodeId, delays: &[usize], width: usize) -> NodeId {
        self.add_layer(Layer::Dense {
            sources: vec![DelayedInput {
                node: input,
                delays: delays.to_vec(),
            }],
            width,
            relu: false,
        })
    }

    /// Appends a dense layer with a ReLU.
    pub fn add_hidden_layer(&mut self, input: NodeId, width: usize) -> NodeId {
        self.add_layer(Layer::Dense {
            sources: vec![DelayedInput::current(input)],
            width,
            relu: true,
        })
    }

    /// Appends two convolutions of `input`, and a layer in which the second gates the first.
    pub fn add_gated_convolution(
        &mut self,
        input: NodeId,
        delays: &[usize],
        width: usize,
        dropout: f32,
    ) -> NodeId {
        let signal = self.add_convolution(input, delays, width);
        let gate = self.add_convolution(input, delays, width);
        self.add_layer(Layer::Gate {
            signal,
            gate,
            dropout,
        })
    }

    /// Appends the output layer, which reads `inputs` and has the width that `decoder` requires,
    /// and validates the network.
    pub fn build_spec(
        mut self,
        inputs: &[NodeId],
        card: &Card,
        encoder: Encoder,
        decoder: Decoder,
    ) -> Result<NetworkSpec> {
        if !encoder.is_valid(card.inputs.len()) || !decoder.is_valid(card) {
            return Err(Error::failure(format!(
                "the encoder or decoder of {} does not match the model's inputs and appliances",
                card.kind
            )));
        }
        self.add_layer(Layer::Dense {
            sources: inputs.iter().copied().map(DelayedInput::current).collect(),
            width: card.appliances.len() * decoder.head.outputs_per_appliance(),
            relu: false,
        });
        let network = Network::new(encoder.shape(), self.layers)
            .map_err(|error| convert_build_error(card, error))?;
        Ok(NetworkSpec {
            encoder,
            network,
            decoder,
        })
    }
}

pub fn convert_build_error(card: &Card, error: impl Display) -> Error {
    Error::input(
        format!("cannot build this {}: {error}", card.kind),
        "use smaller widths or frames, or fewer blocks",
    )
}
