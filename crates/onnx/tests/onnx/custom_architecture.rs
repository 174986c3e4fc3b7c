//! An architecture that no library crate knows is trained, saved, loaded, fine-tuned and exported.

use std::ops::ControlFlow;

use wattsplit_engine::{Layer, OptimiserSettings};
use wattsplit_models::{
    Card, Decoder, Encoder, Head, Model, NetworkSpec, ScaledFeatures, SplitOptions,
};
use wattsplit_signal::{Result, Table};
use wattsplit_train::architectures::{
    Architecture, Dataset, NetworkBuilder, Properties, TrainingConfig, fit_reference_signal,
    fit_state_mixture_head,
};
use wattsplit_train::{TrainOptions, train_architecture};

use crate::{assert_both_forms_match_split, simulate_home};

/// Combines WaveNILM's features with wattnet's head, which no built-in architecture does.
struct ResidualMlp;

impl Architecture for ResidualMlp {
    fn properties(&self) -> Properties {
        Properties::new("residual-mlp")
    }

    fn build_network(
        &self,
        card: &Card,
        _options: &TrainOptions,
        data: &Dataset,
    ) -> Result<NetworkSpec> {
        let mut builder = NetworkBuilder::default();
        let skip = builder.add_convolution(NetworkBuilder::INPUT, &[2, 1, 0], 16);
        let input = builder.add_hidden_layer(skip, 16);
        let output = builder.add_layer(Layer::Add {
            input,
            skip,
            delay: 0,
        });
        let encoder = Encoder::Scaled(ScaledFeatures {
            scales: vec![1_000.0; card.inputs.len()],
            uses_clock: false,
        });
        let reference = fit_reference_signal(data, card);
        let head = Head::StateMixture(fit_state_mixture_head(data, card, &reference));
        builder.build_spec(&[output], card, encoder, Decoder { head, reference })
    }

    fn get_training_config(
        &self,
        _card: &Card,
        _spec: &NetworkSpec,
        options: &TrainOptions,
        _data: &Dataset,
    ) -> TrainingConfig {
        TrainingConfig {
            optimiser: OptimiserSettings::default(),
            learning_rate: 0.01,
            batch_size: options.batch.unwrap_or(4),
            loss_row_count: 256,
            context_row_count: 2,
            uses_augmentation: false,
            default_step_count: Some(100),
            early_stopping: None,
        }
    }
}

/// Returns the model, and the loss of each step.
fn train_residual_mlp(home: &Table, options: &TrainOptions) -> (Model, Vec<f64>) {
    let mut losses = Vec::new();
    let trained = train_architecture(
        &ResidualMlp,
        std::slice::from_ref(home),
        options,
        &mut |progress| {
            losses.push(progress.loss);
            ControlFlow::Continue(())
        },
    );
    (trained.unwrap().model, losses)
}

#[test]
fn new_architecture_trains_saves_loads_and_exports() {
    let home = simulate_home();
    let (model, losses) = train_residual_mlp(&home, &TrainOptions::default());
    assert_eq!(losses.len(), 100);
    assert!(
        losses[80..].iter().sum::<f64>() < losses[..20].iter().sum::<f64>(),
        "{losses:?}"
    );

    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("model.safetensors");
    model.save(&path).unwrap();
    let loaded_model = Model::load(&path).unwrap();
    assert_eq!(loaded_model.card().kind, "residual-mlp");
    let options = SplitOptions {
        uncertainty: true,
        ..Default::default()
    };
    assert_eq!(
        loaded_model.split(&home, &options).unwrap(),
        model.split(&home, &options).unwrap()
    );
    assert_both_forms_match_split(&loaded_model, &home);
}

#[test]
fn fine_tuning_a_new_architecture_requires_the_implementation() {
    let home = simulate_home();
    let mut options = TrainOptions {
        steps: Some(2),
        ..Default::default()
    };
    options.continue_from = Some(train_residual_mlp(&home, &options).0);
    assert!(
        options
            .validate()
            .unwrap_err()
            .to_string()
            .contains("residual-mlp, is not built in")
    );
    assert_eq!(
        train_residual_mlp(&home, &options).0.card().kind,
        "residual-mlp"
    );
}
