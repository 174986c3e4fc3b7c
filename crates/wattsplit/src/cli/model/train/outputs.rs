//! The files that `train` writes.

use std::fs;
use std::path::{Path, PathBuf};

use wattsplit_files::is_same_file;
use wattsplit_signal::{Error, Result};

use crate::cli::Global;

pub struct TrainOutputs {
    model: PathBuf,
    checkpoint: PathBuf,
    /// The result of an interrupted run, if `model` exists. A model directory ignores this extension.
    interrupted_model: PathBuf,
}

impl TrainOutputs {
    /// `base_model` may be the file `model`, which only a finished run replaces.
    pub fn new(model: &Path, base_model: Option<&Path>) -> Self {
        let mut interrupted_model = model.with_added_extension("interrupted");
        if base_model.is_some_and(|base_model| is_same_file(base_model, &interrupted_model)) {
            interrupted_model.add_extension("interrupted");
        }
        Self {
            model: model.to_owned(),
            checkpoint: model.with_added_extension("checkpoint"),
            interrupted_model,
        }
    }

    /// Fails if a file cannot be written, or is one of the files in `data`.
    pub fn check(&self, data: &[PathBuf], global: &Global) -> Result<()> {
        if self.is_regular_file() {
            global.check_outputs(
                &[&self.model, &self.checkpoint, &self.interrupted_model],
                data,
            )
        } else {
            global.check_outputs(&[&self.model], data)
        }
    }

    /// A model on standard output or on a device has no files beside it.
    fn is_regular_file(&self) -> bool {
        let is_stream =
            self.model == Path::new("-") || self.model.parent().is_some_and(is_device_directory);
        !is_stream && (self.model.is_file() || !self.model.exists())
    }

    pub fn get_checkpoint_path(&self) -> Option<&Path> {
        self.is_regular_file().then_some(&self.checkpoint)
    }

    pub fn read_checkpoint(&self) -> Result<Vec<u8>> {
        fs::read(&self.checkpoint).map_err(|cause| {
            Error::reading(self.checkpoint.display(), cause)
                .with_remedy("there is nothing to resume; leave --resume out")
        })
    }

    /// Returns the path for the result of an interrupted run, which never replaces an existing model.
    pub fn get_interrupted_model_path(&self) -> &Path {
        if self.is_regular_file() && self.model.exists() {
            &self.interrupted_model
        } else {
            &self.model
        }
    }

    /// Removes the files that a finished run supersedes. Most runs have left none.
    pub fn remove_superseded_files(&self, is_resumed: bool) {
        let _ = fs::remove_file(&self.checkpoint);
        if is_resumed {
            let _ = fs::remove_file(&self.interrupted_model);
        }
    }
}

/// `/dev/stdout` and `/dev/fd/3` resolve to regular files when they are redirected.
fn is_device_directory(directory: &Path) -> bool {
    directory == Path::new("/dev") || directory == Path::new("/dev/fd")
}
