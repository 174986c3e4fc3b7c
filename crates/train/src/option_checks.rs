//! Validation of [`TrainOptions`] that does not depend on the data.

use wattsplit_engine::Precision;
use wattsplit_signal::{Error, Quantity, Result};

use crate::architectures::{ModelFamily, get_waveform_width, validate_image_options};
use crate::options::TrainOptions;

impl TrainOptions {
    /// Returns the number of samples per mains cycle at which to read waveforms, or `None` if the
    /// model does not use images.
    pub fn waveform_width(&self) -> Option<usize> {
        match &self.continue_from {
            Some(base_model) => base_model.card().frame_width(),
            None => ModelFamily::from_kind(self.model)
                .properties()
                .uses_images
                .then(|| get_waveform_width(self)),
        }
    }

    /// Rejects values that are out of range or that do not apply to the model.
    pub fn validate(&self) -> Result<()> {
        self.validate_for(ModelFamily::from_options(self)?)
    }

    pub(crate) fn validate_for(&self, family: ModelFamily) -> Result<()> {
        self.validate_ranges()?;
        self.validate_applicability(family)?;
        self.device
            .validate_support(matches!(family, ModelFamily::Network(_)), self.precision)
    }

    fn validate_ranges(&self) -> Result<()> {
        validate_count("steps", self.steps, 1 << 40)?;
        validate_count("epochs", self.epochs, 1 << 20)?;
        validate_count("batch", self.batch.map(|size| size as u64), 1 << 16)?;
        validate_count("depth", self.depth.map(|depth| depth as u64), 14)?;
        validate_count("members", self.members.map(|count| count as u64), 8)?;
        for width in &self.widths {
            validate_count("widths", Some(*width as u64), 2_048)?;
        }
        validate_image_options(self)?;
        if self.time_limit.is_some_and(|limit| limit <= 0) {
            return Err(Error::input(
                "--time-limit must be positive",
                "give a duration such as 60s",
            ));
        }
        if self
            .learning_rate
            .is_some_and(|rate| !(rate > 0.0 && rate <= 1.0))
        {
            return Err(Error::input(
                "--learning-rate is out of range",
                "give a number above 0, and at most 1",
            ));
        }
        if self
            .precision
            .is_some_and(|precision| !matches!(precision, Precision::F32 | Precision::Bf16))
        {
            return Err(Error::input(
                "training needs floating point",
                "train in f32 or bf16; any precision can then split",
            ));
        }
        if self.target == Some(Quantity::V) {
            return Err(Error::input(
                "voltage does not add up over appliances",
                "use --target p, q, s or i",
            ));
        }
        Ok(())
    }

    fn validate_applicability(&self, family: ModelFamily) -> Result<()> {
        let properties = family.properties();
        let name = properties.name;
        let is_sshmm = matches!(family, ModelFamily::Sshmm);
        let has_image_options =
            !self.images.is_empty() || self.frame_width.is_some() || self.square_kernels;
        if has_image_options && !properties.uses_images {
            return Err(Error::input(
                format!("{name} uses no images"),
                "add --model cnn",
            ));
        }
        if !properties.has_blocks && (!self.widths.is_empty() || self.depth.is_some()) {
            return Err(Error::input(
                format!("{name} has no configurable blocks"),
                "leave --widths and --depth out",
            ));
        }
        if !properties.is_ensemble && self.members.is_some() {
            return Err(Error::input(
                format!("{name} is not an ensemble"),
                "leave --members out",
            ));
        }
        if is_sshmm && self.lookahead.is_some_and(|duration| duration > 0) {
            return Err(Error::input(
                "sshmm cannot look ahead",
                "leave --lookahead out, or train the default model",
            ));
        }
        let Some(base_model) = &self.continue_from else {
            return Ok(());
        };
        if is_sshmm || base_model.network().is_none() {
            return Err(Error::input(
                "an sshmm cannot be trained further",
                "train a new one on all the data",
            ));
        }
        if base_model.card().kind != name {
            return Err(Error::input(
                format!(
                    "the base model is a {}, not a {name}",
                    base_model.card().kind
                ),
                "fine-tune with the base model's architecture",
            ));
        }
        Ok(())
    }
}

fn validate_count(flag: &str, count: Option<u64>, max_count: u64) -> Result<()> {
    match count {
        Some(count) if !(1..=max_count).contains(&count) => Err(Error::input(
            format!("--{flag} cannot be {count}"),
            format!("give it 1 to {max_count}"),
        )),
        _ => Ok(()),
    }
}
