//! A streaming model and the sensors for the output columns.

use std::path::Path;

use wattsplit_models::{Card, Model, SplitOptions};
use wattsplit_signal::{Error, Period, Quantity, Result};

use crate::id::to_id;

/// One output column of a model.
pub struct Sensor {
    pub name: String,
    pub id: String,
    /// The value above which the appliance is on. `None` for the `other` column.
    pub threshold: Option<f32>,
}

/// A model that is known to support streaming with `options`.
pub struct LoadedModel {
    model: Model,
    options: SplitOptions,
    pub sensors: Vec<Sensor>,
}

impl LoadedModel {
    pub fn load(path: &Path, options: &SplitOptions) -> Result<Self> {
        let model = Model::load(path)?;
        let stream = model
            .stream(options)
            .map_err(|error| error.at(path.display()))?;
        let mut sensors: Vec<Sensor> = Vec::new();
        for (index, column) in stream.columns().iter().enumerate() {
            let mut id = to_id(column.subject());
            while sensors.iter().any(|sensor| sensor.id == id) {
                id += "_2";
            }
            let threshold = model
                .card()
                .appliances
                .get(index)
                .map(|appliance| appliance.threshold);
            sensors.push(Sensor {
                name: column.subject().to_owned(),
                id,
                threshold,
            });
        }
        Ok(Self {
            model,
            options: options.clone(),
            sensors,
        })
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn options(&self) -> &SplitOptions {
        &self.options
    }

    pub fn card(&self) -> &Card {
        self.model.card()
    }

    pub fn period(&self) -> Period {
        self.card().period
    }

    /// Only active power integrates to kWh.
    pub fn has_energy(&self) -> bool {
        self.card().target == Quantity::P
    }

    pub fn history_row_count(&self) -> usize {
        self.model.history_row_count()
    }

    /// Checks that the model estimates an appliance with the same id as `name`.
    pub fn check_appliance(&self, name: &str) -> Result<()> {
        let appliances = self
            .sensors
            .iter()
            .filter(|sensor| sensor.threshold.is_some());
        if appliances.clone().any(|sensor| sensor.id == to_id(name)) {
            return Ok(());
        }
        let known_names: Vec<&str> = appliances.map(|sensor| sensor.name.as_str()).collect();
        Err(Error::input(
            format!("the model has no appliance {name:?}"),
            format!("use one of {}", known_names.join(", ")),
        ))
    }
}
