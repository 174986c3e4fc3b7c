//! Fits each output head to the training labels, and initialises the network's parameters.

pub mod l1_loss;
pub mod linear;
pub mod mask;
mod reference;
pub mod state_mixture;

pub use linear::fit_linear_head;
pub use reference::fit_reference_signal;
pub use state_mixture::fit_state_mixture_head;
use wattsplit_engine::{Layer, Network, NodeId};
use wattsplit_models::{Head, NetworkSpec};

use crate::dataset::Dataset;

/// Returns Glorot-initialised parameters. With a state mixture head, the initial output is close to
/// the states' frequencies in `data`.
pub fn initialise_parameters(spec: &NetworkSpec, data: &Dataset, seed: u64) -> Vec<f32> {
    let mut parameters = spec.network.initialise_parameters(seed);
    if let Head::StateMixture(head) = &spec.decoder.head {
        state_mixture::initialise_output_layer(head, &spec.network, data, &mut parameters);
        initialise_blocks(&spec.network, &mut parameters);
    }
    parameters
}

fn initialise_blocks(network: &Network, parameters: &mut [f32]) {
    let get_tensors = |node: NodeId| {
        if node == 0 {
            &[]
        } else {
            network.layer_tensors(node - 1)
        }
    };
    for layer in network.layers() {
        match *layer {
            // The gate biases give the channels a range of time constants.
            Layer::Recurrence { gate, .. } => {
                for bias in get_tensors(gate).iter().skip(1) {
                    let channel_count = bias.column_count;
                    let fractions = (0..channel_count)
                        .map(|channel| (channel as f32 + 0.5) / channel_count as f32);
                    bias.write_values(parameters, fractions.map(|fraction| -5.0 * fraction));
                }
            }
            // Residual branches start small.
            Layer::Add { input, .. } => {
                if let Some(weights) = get_tensors(input).first() {
                    weights
                        .rows_mut(parameters)
                        .flatten()
                        .for_each(|weight| *weight *= 0.5);
                }
            }
            _ => {}
        }
    }
}
