//! Optimiser hyperparameters.

/// The hyperparameters of an [`Optimiser`](crate::Optimiser) that are constant during training.
#[derive(Clone, Debug)]
pub struct OptimiserSettings {
    /// Adam's decay rates for the first and the second moment.
    pub betas: [f32; 2],
    /// Decoupled decay of the weights, per unit of learning rate.
    pub weight_decay: f32,
    /// The gradient is clipped to this L2 norm.
    pub max_gradient_norm: f32,
    /// The indices of the layers whose weights are updated by Muon instead of Adam.
    pub muon_layers: Vec<usize>,
    /// The last layer's learning rate, relative to the other layers'.
    pub last_layer_lr_multiplier: f32,
}

impl Default for OptimiserSettings {
    /// Plain Adam.
    fn default() -> Self {
        Self {
            betas: [0.9, 0.999],
            weight_decay: 0.0,
            max_gradient_norm: f32::INFINITY,
            muon_layers: Vec::new(),
            last_layer_lr_multiplier: 1.0,
        }
    }
}
