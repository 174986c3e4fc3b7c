//! The content of `/status.json` and `/healthz`.

use serde_json::{Map, Value, json};
use wattsplit_signal::format_time;

use super::state::Service;
use crate::clock::{Now, to_local_time};
use crate::input::{RejectReason, Source};
use crate::model_file::ModelFile;

/// The web UI offers a search box for larger fleets.
const MAX_LISTED_METERS: usize = 20;
const MAX_LISTED_STORAGE_ERRORS: usize = 3;

/// Returns the broker and storage errors. An unavailable meter does not make the service unhealthy.
pub fn list_problems(service: &Service) -> Vec<String> {
    let broker_problem = service.connection_error.as_ref().map(|cause| {
        format!(
            "no connection to the broker at {}: {cause}",
            service.broker_address
        )
    });
    let storage_problems = service
        .iter_storage_errors()
        .take(MAX_LISTED_STORAGE_ERRORS)
        .map(ToString::to_string);
    broker_problem.into_iter().chain(storage_problems).collect()
}

/// Lists only the meters whose id contains `id_filter`.
pub fn build_status(service: &Service, id_filter: &str) -> Value {
    let now = Now::read();
    let matching_indices =
        (0..service.meters.len()).filter(|index| service.meters[*index].id.contains(id_filter));
    let meters: Vec<Value> = matching_indices
        .clone()
        .take(MAX_LISTED_METERS)
        .map(|index| build_meter_status(service, index, now))
        .collect();
    json!({
        "problems": list_problems(service),
        "broker": service.broker_address,
        "today": to_local_time(now.wall, &service.site.timezone).date().to_string(),
        "total": service.meters.len(),
        "matching": matching_indices.count(),
        "meters": meters,
    })
}

fn build_meter_status(service: &Service, meter_index: usize, now: Now) -> Value {
    let meter = &service.meters[meter_index];
    let is_available = meter.is_available();
    let model = meter.model();
    let estimate = meter
        .last_estimate
        .as_ref()
        .filter(|estimate| is_available && meter.uses_model(&estimate.model));
    let has_energy = model.is_some_and(|model| model.has_energy());
    let sensors = model.iter().flat_map(|model| &model.sensors);
    let appliances = sensors.enumerate().map(|(sensor_index, sensor)| {
        let sensor_estimate = estimate.map(|estimate| &estimate.sensors[sensor_index]);
        let total = meter
            .energy
            .totals
            .get(&sensor.id)
            .cloned()
            .unwrap_or_default();
        json!({
            "name": sensor.name,
            "value": sensor_estimate.map(|estimate| estimate.value),
            "on": sensor.threshold.and(sensor_estimate).map(|estimate| estimate.is_on),
            "day_kwh": has_energy.then_some(total.day_kwh),
            "total_kwh": has_energy.then_some(total.total_kwh),
        })
    });
    let model_problem = service
        .models
        .get_file(meter_index)
        .and_then(describe_model_problem);
    let problems = model_problem
        .into_iter()
        .chain(meter.describe_input_problem());
    let inputs = meter
        .inputs
        .sources
        .iter()
        .map(|source| build_source_status(source, now));
    json!({
        "name": meter.name,
        "id": meter.id,
        "live": is_available,
        "last_reading": meter.session.validator().last_time().map(format_time),
        "last_estimate": estimate.map(|estimate| format_time(estimate.time)),
        "period": model.map(|model| model.period()),
        "unit": model.map(|model| model.card().target.unit()),
        "day": meter.energy.date,
        "recorded_rows": meter.recorder.as_ref().map(|recorder| recorder.written_row_count),
        "problems": problems.collect::<Vec<_>>(),
        "appliances": appliances.collect::<Vec<_>>(),
        "inputs": inputs.collect::<Vec<_>>(),
    })
}

fn describe_model_problem(file: &ModelFile) -> Option<String> {
    let error = file.error.as_ref()?;
    Some(if file.path.exists() {
        format!("the model file is ignored: {error}")
    } else {
        format!("there is no model at {}", file.path.display())
    })
}

fn build_source_status(source: &Source, now: Now) -> Value {
    let rejection_counts = RejectReason::ALL.map(|reason| {
        (
            reason.as_str().to_owned(),
            source.rejection_counts[reason as usize].into(),
        )
    });
    json!({
        "topic": source.topic,
        "plug": source.plug_name,
        "has_value": source.is_alive(now) && source.has_value(),
        "seconds_ago": source.last_received_at.map(|instant| now.since(instant).as_secs()),
        "messages": source.message_count,
        "dropped": Map::from_iter(rejection_counts),
        "problem": source.describe_problem(),
    })
}
