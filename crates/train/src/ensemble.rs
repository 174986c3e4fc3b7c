//! Ensembles: networks of equal structure that are trained independently and whose outputs are
//! averaged. Outside of training, an ensemble is an ordinary [`Network`].

use wattsplit_engine::{
    BackendError, Batch, DelayedInput, GradientComputer, Layer, Network, NetworkError,
};

#[derive(Debug, thiserror::Error)]
pub enum EnsembleError {
    #[error("the output layer of an ensemble member must be Dense without ReLU")]
    NonLinearOutput,
    #[error(transparent)]
    Network(#[from] NetworkError),
}

/// Builds one network from `member_count` copies of `member` that share an output layer.
pub fn build_ensemble(member: &Network, member_count: usize) -> Result<Network, EnsembleError> {
    let Some((
        Layer::Dense {
            sources,
            width,
            relu: false,
        },
        trunk,
    )) = member.layers().split_last()
    else {
        return Err(EnsembleError::NonLinearOutput);
    };
    let mut layers = Vec::new();
    let mut output_sources = Vec::new();
    for member_index in 0..member_count {
        let map_node = |node: usize| {
            if node == 0 {
                0
            } else {
                node + member_index * trunk.len()
            }
        };
        for mut layer in trunk.iter().cloned() {
            for node in layer.input_nodes_mut() {
                *node = map_node(*node);
            }
            layers.push(layer);
        }
        output_sources.extend(sources.iter().map(|source| DelayedInput {
            node: map_node(source.node),
            ..source.clone()
        }));
    }
    layers.push(Layer::Dense {
        sources: output_sources,
        width: *width,
        relu: false,
    });
    Ok(member.with_layers(layers)?)
}

/// Computes the gradient of each member separately.
pub struct Ensemble {
    /// The structure of one member.
    pub member: Network,
    pub member_count: usize,
    /// The concatenated parameters of the members.
    member_parameters: Vec<f32>,
    gradient: Vec<f32>,
}

impl Ensemble {
    /// Inverts [`build_ensemble`]. Any other `network` is an ensemble of one.
    pub fn from_network(network: &Network) -> Self {
        let (member, member_count) =
            extract_member(network).unwrap_or_else(|| (network.clone(), 1));
        Self {
            member,
            member_count,
            member_parameters: Vec::new(),
            gradient: Vec::new(),
        }
    }

    /// Returns the members' mean loss, and the gradients in the layout of `parameters`. `batch`
    /// must have one seed per member.
    pub fn compute_gradients<'a>(
        &'a mut self,
        parameters: &[f32],
        computer: &'a mut dyn GradientComputer,
        batch: &Batch,
    ) -> Result<(f64, &'a mut [f32]), BackendError> {
        let member_count = self.member_count;
        if member_count == 1 {
            return computer.compute_gradients(parameters, batch);
        }
        // The layout is all trunks, then each member's rows of the output weight, then the shared
        // bias.
        let output_weight = self.member.layer_tensors(self.member.layers().len() - 1)[0].range();
        let trunk_length = output_weight.start;
        let get_trunk_range = |member: usize| member * trunk_length..(member + 1) * trunk_length;
        let get_weight_range = |member: usize| {
            let start = member_count * trunk_length + member * output_weight.len();
            start..start + output_weight.len()
        };
        let bias_start = member_count * output_weight.end;

        self.member_parameters.clear();
        for member in 0..member_count {
            self.member_parameters
                .extend_from_slice(&parameters[get_trunk_range(member)]);
            let weights = &parameters[get_weight_range(member)];
            self.member_parameters
                .extend(weights.iter().map(|weight| weight * member_count as f32));
            self.member_parameters
                .extend_from_slice(&parameters[bias_start..]);
        }
        let (loss, gradients) = computer.compute_gradients(&self.member_parameters, batch)?;

        self.gradient.resize(parameters.len(), 0.0);
        self.gradient[bias_start..].fill(0.0);
        for (member, member_gradient) in gradients.chunks(self.member.storage_len()).enumerate() {
            self.gradient[get_trunk_range(member)]
                .copy_from_slice(&member_gradient[..trunk_length]);
            self.gradient[get_weight_range(member)]
                .copy_from_slice(&member_gradient[output_weight.clone()]);
            let bias_gradient = &member_gradient[output_weight.end..];
            for (sum, value) in self.gradient[bias_start..].iter_mut().zip(bias_gradient) {
                *sum += value;
            }
        }
        Ok((loss / member_count as f64, &mut self.gradient))
    }
}

/// Returns the member and the member count from which [`build_ensemble`] would build `network`.
fn extract_member(network: &Network) -> Option<(Network, usize)> {
    let Layer::Dense {
        sources,
        width,
        relu,
    } = network.layers().last()?
    else {
        return None;
    };
    let mut layers = network.layers()[..sources[0].node].to_vec();
    layers.push(Layer::Dense {
        sources: sources[..1].to_vec(),
        width: *width,
        relu: *relu,
    });
    let member = network.with_layers(layers).ok()?;
    (build_ensemble(&member, sources.len()).ok()? == *network).then_some((member, sources.len()))
}
