//! Starts the service, and runs the meter thread.

mod dispatch;
mod event_loop;
mod metrics;
mod model_set;
mod routes;
mod state;
mod status;

use std::sync::atomic::{AtomicBool, Ordering};

use event_loop::EventLoop;
use model_set::ModelSet;
use state::{Service, ServiceParts};
use wattsplit_models::SplitOptions;
use wattsplit_signal::{Error, Result};

use crate::config::Config;
use crate::meter::SiteConfig;
use crate::mqtt;
use crate::queue::{Inbox, Outbox};
use crate::store::StateLog;
use crate::web::WebServer;

/// The inbox is sized for a fast replay, plus several seconds of every meter's readings.
const INBOX_BASE_BYTES: usize = 10 << 20;
const INBOX_BYTES_PER_METER: usize = 4 << 10;

/// Validates the models of `config`, and returns a summary of what [`serve`] would do.
///
/// Opens no connection and writes no file.
pub fn check_config(config: &Config, options: &SplitOptions) -> Result<String> {
    ModelSet::open(&config.meters, options)?;
    let mut lines = vec![
        format!("broker {}", config.broker.format_address()),
        format!("state in {}", config.state_directory.display()),
    ];
    if let Some(http) = &config.http {
        lines.push(format!("web UI at http://{}/", http.address));
    }
    for meter in &config.meters {
        let columns: Vec<String> = meter
            .inputs
            .columns
            .iter()
            .map(ToString::to_string)
            .collect();
        lines.push(format!("meter {}: {}", meter.id, columns.join(", ")));
        for source in &meter.inputs.sources {
            lines.push(format!("  reads {}", source.topic));
        }
        if let Some(directory) = &meter.recording_directory {
            lines.push(format!("  records to {}", directory.display()));
        }
        if meter.model_path.is_some() {
            lines.push(format!(
                "  publishes {}",
                config.topics.format_state(&meter.id)
            ));
        }
    }
    Ok(lines.join("\n"))
}

/// Runs the service until `stop_flag` is set. After start-up, no I/O error stops the service.
pub fn serve(config: Config, options: &SplitOptions, stop_flag: &AtomicBool) -> Result<()> {
    let Config {
        state_directory,
        timezone,
        broker,
        topics,
        http,
        meters,
    } = config;
    let models = ModelSet::open(&meters, options)?;
    let state_log = StateLog::open(&state_directory)?;
    let web_server = http.map(WebServer::bind).transpose()?;
    let (inbox, inbox_receiver) =
        Inbox::new(INBOX_BASE_BYTES + INBOX_BYTES_PER_METER * meters.len());
    let (outbox, outbox_receiver) = Outbox::new();
    let service = Service::new(ServiceParts {
        broker_address: broker.format_address(),
        site: SiteConfig {
            state_directory,
            timezone,
        },
        meter_configs: meters,
        models,
        topics,
        state_log,
        inbox: inbox.clone(),
        outbox,
    })?;

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Error::failure)?;
    let network_thread = std::thread::spawn(move || {
        if let Some(web_server) = web_server {
            runtime.spawn(web_server.accept_connections(inbox.clone()));
        }
        runtime.block_on(mqtt::run_client(broker, inbox, outbox_receiver));
        runtime.shutdown_background();
    });
    let mut event_loop = EventLoop::new(service, inbox_receiver);
    while !stop_flag.load(Ordering::Relaxed) && !network_thread.is_finished() {
        event_loop.run_once();
    }
    let result = event_loop.shut_down();
    network_thread
        .join()
        .map_err(|_| Error::failure("the network thread panicked"))?;
    result
}
