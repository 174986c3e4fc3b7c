//! Fine-tuning: training that starts from a base model.

use wattsplit_engine::{Layer, Network, NetworkError};
use wattsplit_models::{Card, Decoder, Head, Model, NetworkSpec, SplitOptions};
use wattsplit_signal::{Column, Error, Name, Result, Table};

use crate::dataset::Dataset;
use crate::heads::{fit_state_mixture_head, initialise_parameters, linear, state_mixture};

#[derive(Debug, thiserror::Error)]
enum ResizeError {
    #[error("the output layer is not Dense")]
    NoOutputWeights,
    #[error(transparent)]
    Network(#[from] NetworkError),
}

/// Returns the indices of the appliances of `card` that no home measures.
pub fn find_unmeasured_appliances(card: &Card, homes: &[Table]) -> Vec<usize> {
    let is_measured = |name: &Name| {
        homes
            .iter()
            .filter_map(|home| home.column(name))
            .flatten()
            .any(|value| value.is_finite())
    };
    card.appliance_names()
        .enumerate()
        .filter(|(_, name)| !is_measured(name))
        .map(|(index, _)| index)
        .collect()
}

/// Labels `appliance_indices` in `home` with the estimates of `base_model`, to prevent forgetting.
pub fn add_pseudo_labels(
    base_model: &Model,
    card: &Card,
    appliance_indices: &[usize],
    home: &mut Table,
) -> Result<()> {
    let estimate = base_model.split(home, &SplitOptions::default())?;
    for name in appliance_indices
        .iter()
        .filter_map(|index| card.appliance_names().nth(*index))
    {
        let values = estimate
            .column(&name)
            .expect("only the base model's appliances can be unmeasured");
        let find_value = |time| {
            estimate
                .times()
                .binary_search(time)
                .map_or(f32::NAN, |row| values[row])
        };
        home.set_column(Column::new(
            name,
            home.times().iter().map(find_value).collect(),
        ))?;
    }
    Ok(())
}

/// Returns the network of `base_model` with an output layer for the appliances of `card`, and the
/// parameters. Appliances of the base model keep the trained output weights.
pub fn initialise_from_model(
    base_model: &Model,
    card: &Card,
    data: &Dataset,
) -> Result<(NetworkSpec, Vec<f32>)> {
    let (base_spec, base_parameters) = base_model
        .network()
        .expect("option validation requires a neural base model");
    let base_appliances = &base_model.card().appliances;
    let mut base_indices: Vec<Option<usize>> = card
        .appliances
        .iter()
        .map(|appliance| {
            base_appliances
                .iter()
                .position(|base| base.name == appliance.name)
        })
        .collect();
    let reference = base_spec.decoder.reference.clone();
    let head = match &base_spec.decoder.head {
        Head::Mask => Head::Mask,
        Head::Linear(base_head) => Head::Linear(linear::adapt_head(base_head, data, &base_indices)),
        Head::StateMixture(base_head) => {
            let mut head = fit_state_mixture_head(data, card, &reference);
            state_mixture::reuse_base_states(&mut head, base_head, &mut base_indices);
            Head::StateMixture(head)
        }
    };
    let output_count = head.outputs_per_appliance();
    let network = resize_output_layer(&base_spec.network, output_count * data.appliance_count)
        .map_err(|error| {
            Error::input(
                format!("this model cannot be fine-tuned: {error}"),
                "train a new one",
            )
        })?;
    let output_layer = network.layers().len() - 1;
    let spec = NetworkSpec {
        encoder: base_spec.encoder.clone(),
        network,
        decoder: Decoder { head, reference },
    };

    let mut parameters = initialise_parameters(&spec, data, card.training.seed);
    for (tensor, base_tensor) in spec
        .network
        .tensors()
        .iter()
        .zip(base_spec.network.tensors())
    {
        let base_values = base_tensor.read_values(base_parameters);
        if tensor.layer < output_layer {
            tensor.write_values(&mut parameters, base_values);
            continue;
        }
        let base_rows = base_values.chunks_exact(base_tensor.column_count);
        for (row, base_row) in tensor.rows_mut(&mut parameters).zip(base_rows) {
            for (weights, base_index) in row.chunks_exact_mut(output_count).zip(&base_indices) {
                if let Some(index) = base_index {
                    weights.copy_from_slice(&base_row[index * output_count..][..output_count]);
                }
            }
        }
    }
    Ok((spec, parameters))
}

fn resize_output_layer(
    network: &Network,
    output_width: usize,
) -> std::result::Result<Network, ResizeError> {
    let mut layers = network.layers().to_vec();
    let Some(Layer::Dense { width, .. }) = layers.last_mut() else {
        return Err(ResizeError::NoOutputWeights);
    };
    *width = output_width;
    Ok(network.with_layers(layers)?)
}
