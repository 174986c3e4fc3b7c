//! Protection of input files from being overwritten by result files.

use std::path::{Path, PathBuf};

use wattsplit_files::check_outputs;
use wattsplit_signal::Result;
use wattsplit_waveforms::list_input_files;

use crate::experiment::Experiment;
use crate::results::{FIGURE_DIRECTORY, RESULT_FILES};

impl Experiment {
    /// Fails if a result file in `output_directory` is write-protected, or is one of the
    /// experiment's data, label or mapping files or of `other_inputs`.
    pub fn check_outputs(&self, output_directory: &Path, other_inputs: &[PathBuf]) -> Result<()> {
        if !output_directory.is_dir() {
            return Ok(());
        }
        let entries = output_directory
            .join(FIGURE_DIRECTORY)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let figures = entries
            .map(|entry| entry.path())
            .filter(|path| path.extension() == Some("svg".as_ref()));
        let outputs: Vec<PathBuf> = RESULT_FILES
            .iter()
            .map(|name| output_directory.join(name))
            .chain(figures)
            .collect();
        let home_inputs = self
            .homes
            .iter()
            .flat_map(|home| home.data.iter().chain(&home.labels));
        let inputs = self
            .data
            .iter()
            .chain(&self.labels)
            .chain(&self.mapping)
            .chain(home_inputs);
        check_outputs(
            &outputs,
            inputs
                .chain(other_inputs)
                .flat_map(|path| list_input_files(path)),
        )
    }
}
