//! The state of the meter thread, and the write-before-publish commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use log::info;
use wattsplit_signal::{Error, Result, Time};

use super::model_set::ModelSet;
use super::routes::Routes;
use crate::clock::Now;
use crate::config::MeterConfig;
use crate::discovery::DeviceCleanup;
use crate::meter::{Meter, SiteConfig};
use crate::queue::{Inbox, Outbox};
use crate::store::{StateLog, WriteStatus};
use crate::topics::{OFFLINE, ONLINE, Topics};

pub struct ServiceParts {
    pub broker_address: String,
    pub site: SiteConfig,
    pub meter_configs: Vec<MeterConfig>,
    pub models: ModelSet,
    pub topics: Topics,
    pub state_log: StateLog,
    pub inbox: Inbox,
    pub outbox: Outbox,
}

pub struct Service {
    pub broker_address: String,
    /// `None` while connected.
    pub connection_error: Option<String>,
    pub connection_count: u64,
    /// The number of jumps of the system clock.
    pub clock_step_count: u64,
    /// The arrival time assigned to the last message.
    pub last_arrival_time: Time,
    pub site: Arc<SiteConfig>,
    pub meters: Vec<Meter>,
    pub models: ModelSet,
    pub topics: Topics,
    pub routes: Routes,
    pub cleanup: DeviceCleanup,
    pub inbox: Inbox,
    pub outbox: Outbox,
    /// The indices of the meters that may have something to save or publish.
    pub dirty_meters: BTreeSet<usize>,
    /// The indices of the meters whose discovery config is wrong at the broker. Correcting the
    /// config once a second bounds the traffic if another client keeps overwriting the topic.
    pub outdated_discovery_meters: BTreeSet<usize>,
    state_log: StateLog,
    state_log_status: WriteStatus,
}

impl Service {
    pub fn new(parts: ServiceParts) -> Result<Self> {
        let ServiceParts {
            broker_address,
            site,
            meter_configs,
            models,
            topics,
            state_log,
            inbox,
            outbox,
        } = parts;
        let site = Arc::new(site);
        let mut meters = meter_configs
            .into_iter()
            .map(|config| Meter::restore(config, site.clone(), &state_log))
            .collect::<Result<Vec<_>>>()?;
        let mut routes = Routes::default();
        for (index, meter) in meters.iter_mut().enumerate() {
            let model_file = models.get_file(index);
            if let Some(model) = model_file.and_then(|file| file.model.as_ref()) {
                meter.set_model(model)?;
            }
            routes.add_meter(index, meter, model_file.is_some(), &topics);
        }
        let configured_meters = meters
            .iter()
            .enumerate()
            .filter(|(index, _)| models.get_file(*index).is_some())
            .map(|(_, meter)| (meter.id.as_str(), meter.model().is_some()));
        let cleanup = DeviceCleanup::open(
            &site.state_directory,
            &topics,
            configured_meters,
            state_log.iter_ids(),
        )?;
        Ok(Self {
            broker_address,
            connection_error: Some("not connected yet".to_owned()),
            connection_count: 0,
            clock_step_count: 0,
            last_arrival_time: 0,
            site,
            meters,
            models,
            topics,
            routes,
            cleanup,
            inbox,
            outbox,
            dirty_meters: BTreeSet::new(),
            outdated_discovery_meters: BTreeSet::new(),
            state_log,
            state_log_status: WriteStatus::default(),
        })
    }

    pub fn is_connected(&self) -> bool {
        self.connection_error.is_none()
    }

    /// Returns the current write errors of the state log and of every meter.
    pub fn iter_storage_errors(&self) -> impl Iterator<Item = &Error> {
        let meter_errors = self.meters.iter().flat_map(Meter::iter_storage_errors);
        self.state_log_status
            .error()
            .into_iter()
            .chain(meter_errors)
    }

    /// Publishes every meter's discovery config, and then the service's `online` status.
    pub fn publish_discovery(&mut self) {
        self.dirty_meters.extend(0..self.meters.len());
        self.meters.iter_mut().for_each(Meter::invalidate_discovery);
        self.commit_estimates();
        self.outbox
            .publish_retained(self.topics.format_status(), ONLINE);
    }

    pub fn commit_estimates(&mut self) {
        self.commit_meters(Meter::has_pending_estimates);
    }

    /// Saves the dirty meters for which `should_save` is true, and only then publishes all dirty
    /// meters.
    pub fn commit_meters(&mut self, should_save: impl Fn(&Meter) -> bool) {
        let dirty_indices = std::mem::take(&mut self.dirty_meters);
        let save_indices: Vec<usize> = dirty_indices
            .iter()
            .copied()
            .filter(|index| should_save(&self.meters[*index]))
            .collect();
        let has_new_totals = save_indices
            .iter()
            .any(|index| self.meters[*index].has_pending_estimates());
        if !save_indices.is_empty() {
            for &index in &save_indices {
                self.meters[index].save_state(&mut self.state_log);
            }
            self.state_log_status.record_result(self.state_log.commit());
            let now = Now::read();
            for &index in &save_indices {
                self.meters[index].handle_commit(self.state_log_status.is_ok(), now);
            }
        }
        for index in dirty_indices {
            self.meters[index].publish_changes(&self.topics, &mut self.outbox);
        }
        self.outbox.flush();
        if !save_indices.is_empty() {
            self.state_log.compact_or_sync(has_new_totals);
        }
    }

    /// Saves everything and publishes `offline`. Dropping the outbox then ends the network thread.
    pub fn shut_down(mut self) -> Result<()> {
        for meter in &mut self.meters {
            meter.flush_recording(None);
        }
        self.dirty_meters.extend(0..self.meters.len());
        self.commit_meters(|_| true);
        self.outbox
            .publish_retained(self.topics.format_status(), OFFLINE);
        self.outbox.flush();
        info!("stopped");
        self.state_log_status.error().cloned().map_or(Ok(()), Err)
    }
}
