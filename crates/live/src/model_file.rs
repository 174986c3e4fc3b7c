//! Model files. Each file is loaded once for all meters, and reloaded after a change.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use wattsplit_models::SplitOptions;
use wattsplit_signal::Error;

use crate::model::LoadedModel;

#[derive(PartialEq)]
struct Fingerprint {
    modified_at: SystemTime,
    byte_count: u64,
}

pub struct ModelFile {
    pub path: PathBuf,
    /// The last model that loaded successfully from `path`.
    pub model: Option<Arc<LoadedModel>>,
    /// The reason that the current content of the file is not in use.
    pub error: Option<Error>,
    pub meter_indices: Vec<usize>,
    options: SplitOptions,
    fingerprint: Option<Fingerprint>,
}

impl ModelFile {
    pub fn open(path: PathBuf, options: &SplitOptions) -> Self {
        let mut file = Self {
            path,
            model: None,
            error: None,
            meter_indices: Vec::new(),
            options: options.clone(),
            fingerprint: None,
        };
        file.load_model();
        file
    }

    /// Returns whether the file has changed since the last attempt to load.
    pub fn reload_if_changed(&mut self) -> bool {
        let has_changed = self.read_fingerprint() != self.fingerprint;
        if has_changed {
            self.load_model();
        }
        has_changed
    }

    fn load_model(&mut self) {
        // The fingerprint is read first, so that a partly copied file is loaded again later.
        self.fingerprint = self.read_fingerprint();
        match LoadedModel::load(&self.path, &self.options) {
            Ok(model) => {
                self.model = Some(Arc::new(model));
                self.error = None;
            }
            Err(error) => self.error = Some(error),
        }
    }

    fn read_fingerprint(&self) -> Option<Fingerprint> {
        let metadata = std::fs::metadata(&self.path).ok()?;
        Some(Fingerprint {
            modified_at: metadata.modified().ok()?,
            byte_count: metadata.len(),
        })
    }
}
