//! The model files of all meters.

use std::collections::HashMap;

use log::{info, warn};
use wattsplit_models::SplitOptions;
use wattsplit_signal::Result;

use crate::config::MeterConfig;
use crate::meter::check_model;
use crate::model_file::ModelFile;

pub struct ModelSet {
    /// One for each distinct path.
    files: Vec<ModelFile>,
    /// For each meter, the index in `files`.
    file_indices: Vec<Option<usize>>,
}

impl ModelSet {
    /// A model that fails to load is an error, unless the meter also records.
    pub fn open(meters: &[MeterConfig], options: &SplitOptions) -> Result<Self> {
        let mut files = Vec::new();
        let mut file_indices = vec![None; meters.len()];
        let mut indices_by_path = HashMap::new();
        for (meter_index, meter) in meters.iter().enumerate() {
            let Some(path) = &meter.model_path else {
                continue;
            };
            let file_index = *indices_by_path.entry(path).or_insert_with(|| {
                files.push(ModelFile::open(path.clone(), options));
                files.len() - 1
            });
            file_indices[meter_index] = Some(file_index);
            let file = &mut files[file_index];
            file.meter_indices.push(meter_index);
            match (&file.model, &file.error) {
                (Some(model), _) => check_model(model, &meter.inputs, meter.peak.as_ref())
                    .map_err(|error| error.at(format!("meter {:?}", meter.name)))?,
                (None, Some(error)) if meter.recording_directory.is_none() => {
                    return Err(error.clone());
                }
                (None, Some(error)) if path.exists() => {
                    warn!("{}: only recording, since {error}", meter.id)
                }
                (None, _) => warn!(
                    "{}: only recording, until there is a model at {}",
                    meter.id,
                    path.display()
                ),
            }
        }
        Ok(Self {
            files,
            file_indices,
        })
    }

    pub fn get_file(&self, meter_index: usize) -> Option<&ModelFile> {
        Some(&self.files[self.file_indices[meter_index]?])
    }

    pub fn get_file_mut(&mut self, meter_index: usize) -> Option<&mut ModelFile> {
        Some(&mut self.files[self.file_indices[meter_index]?])
    }

    /// Returns the indices of the meters that have a new model.
    pub fn reload_changed_files(&mut self) -> Vec<usize> {
        let mut meter_indices = Vec::new();
        for file in &mut self.files {
            if !file.reload_if_changed() {
                continue;
            }
            if let Some(error) = &file.error {
                warn!("ignoring the changed model file: {error}");
            } else {
                info!("loaded the model {}", file.path.display());
                meter_indices.extend(&file.meter_indices);
            }
        }
        meter_indices
    }
}
