//! `serve`.

use std::path::PathBuf;

use clap::Subcommand;
use wattsplit_live::Config;
use wattsplit_models::{Precision, SplitOptions};
use wattsplit_signal::{Error, Result};

use super::Global;
use super::console::print;

#[derive(Subcommand)]
pub enum Command {
    /// Run the live service: MQTT in, Home Assistant sensors out
    #[command(after_help = "A complete configuration:\n\n  \
        [mqtt]\n  url = \"mqtt://127.0.0.1:1883\"\n\n  \
        [[meter]]\n  name = \"home\"\n  model = \"home.safetensors\"\n  topic = \"meter\"\n  \
        fields = { time = \"time\", p = \"watts\" }")]
    Serve {
        /// The configuration, in TOML
        config: PathBuf,
        /// Check the configuration and its models, say what would run, and stop
        #[arg(long)]
        check: bool,
        /// The arithmetic [default: the fastest that kept the model's validation score]
        #[arg(long)]
        precision: Option<Precision>,
    },
}

impl Command {
    pub fn run(self, global: &Global) -> Result<()> {
        let Self::Serve {
            config,
            check,
            precision,
        } = self;
        if global.period.is_some() || global.from()?.is_some() || global.until()?.is_some() {
            let remedy = "leave it out; the service takes every reading, at its model's period";
            return Err(Error::input(
                "--period, --from and --until do not apply to serve",
                remedy,
            ));
        }
        wattsplit_live::log_to_stderr(global.quiet);
        let config = Config::load(&config, global.timezone.clone())?;
        let options = SplitOptions {
            precision,
            ..SplitOptions::default()
        };
        if check {
            return print(wattsplit_live::check_config(&config, &options)?);
        }
        wattsplit_live::serve(config, &options, &*wattsplit_live::stop_on_signals()?)
    }
}
