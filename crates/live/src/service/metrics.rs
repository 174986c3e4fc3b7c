//! The content of `/metrics`, in Prometheus' text format. Label values are ids and need no
//! escaping.

use std::fmt::{Display, Write};

use super::state::Service;
use crate::input::{RejectReason, Source};
use crate::meter::Meter;

struct MeterMetric {
    name: &'static str,
    help: &'static str,
    /// Returns `None` if the metric does not apply to the meter.
    get_value: fn(&Meter) -> Option<u64>,
}

const METER_METRICS: [MeterMetric; 10] = [
    MeterMetric {
        name: "meter_up",
        help: "Whether usable readings are arriving",
        get_value: |meter| Some(meter.is_available().into()),
    },
    MeterMetric {
        name: "model_warm",
        help: "Whether the meter has a model that is ready",
        get_value: |meter| Some((meter.model().is_some() && !meter.needs_warm_up()).into()),
    },
    MeterMetric {
        name: "messages_total",
        help: "Messages received",
        get_value: |meter| Some(sum_over_sources(meter, |source| source.message_count)),
    },
    MeterMetric {
        name: "readings_total",
        help: "Readings of the mains that were used",
        get_value: |meter| Some(meter.reading_count),
    },
    MeterMetric {
        name: "estimates_total",
        help: "Periods estimated",
        get_value: |meter| Some(meter.estimate_count),
    },
    MeterMetric {
        name: "missed_periods_total",
        help: "Periods without a reading in gaps that the model bridged",
        get_value: |meter| meter.session.missed_period_count(),
    },
    MeterMetric {
        name: "model_restarts_total",
        help: "Gaps too long for the model to bridge",
        get_value: |meter| meter.session.restart_count(),
    },
    MeterMetric {
        name: "spikes_total",
        help: "Implausible values that counted as unmeasured",
        get_value: |meter| Some(meter.session.spike_count() as u64),
    },
    MeterMetric {
        name: "recorded_rows_total",
        help: "Rows written to the recording",
        get_value: |meter| Some(meter.recorder.as_ref()?.written_row_count),
    },
    MeterMetric {
        name: "lost_rows_total",
        help: "Rows dropped because writes failed",
        get_value: |meter| Some(meter.recorder.as_ref()?.lost_row_count),
    },
];

pub fn format_metrics(service: &Service) -> String {
    let mut text = String::new();
    write_service_metrics(&mut text, service);
    write_meter_metrics(&mut text, &service.meters);
    write_sensor_metrics(&mut text, &service.meters);
    text
}

fn write_service_metrics(text: &mut String, service: &Service) {
    let can_store = service.iter_storage_errors().next().is_none();
    for (name, help, value) in [
        (
            "broker_up",
            "Whether the broker is connected",
            service.is_connected().into(),
        ),
        (
            "connections_total",
            "Connections made to the broker",
            service.connection_count,
        ),
        (
            "storage_up",
            "Whether state and recordings can be written",
            can_store.into(),
        ),
        (
            "queue_bytes",
            "Messages received and not yet handled",
            service.inbox.queued_bytes() as u64,
        ),
        (
            "unsent_total",
            "Messages dropped while disconnected from the broker",
            service.outbox.unsent_count(),
        ),
        (
            "clock_steps_total",
            "Jumps of the system clock",
            service.clock_step_count,
        ),
    ] {
        write_family(text, name, help, [(String::new(), value)]);
    }
}

fn write_meter_metrics(text: &mut String, meters: &[Meter]) {
    for MeterMetric {
        name,
        help,
        get_value,
    } in METER_METRICS
    {
        let build_sample =
            |meter: &Meter| Some((format!("{{meter=\"{}\"}}", meter.id), get_value(meter)?));
        write_family(text, name, help, meters.iter().filter_map(build_sample));
    }
    let rejection_samples = meters.iter().flat_map(|meter| {
        RejectReason::ALL.map(|reason| {
            let labels = format!("{{meter=\"{}\",reason=\"{}\"}}", meter.id, reason.as_str());
            let count = sum_over_sources(meter, |source| source.rejection_counts[reason as usize]);
            (labels, count)
        })
    });
    write_family(
        text,
        "dropped_total",
        "Messages not used, by reason",
        rejection_samples,
    );
}

fn write_sensor_metrics(text: &mut String, meters: &[Meter]) {
    let format_labels = |meter: &Meter, sensor_id: &str| {
        format!("{{meter=\"{}\",appliance=\"{sensor_id}\"}}", meter.id)
    };
    let power_samples = meters
        .iter()
        .filter(|meter| meter.is_available())
        .flat_map(|meter| {
            meter
                .last_estimate
                .iter()
                .filter(|estimate| estimate.model.has_energy())
                .flat_map(|estimate| estimate.iter_sensors())
                .map(move |(sensor, estimate)| (format_labels(meter, &sensor.id), estimate.value))
        });
    write_family(text, "power_watts", "The last estimate", power_samples);
    let energy_samples = meters.iter().flat_map(|meter| {
        meter
            .energy
            .totals
            .iter()
            .map(move |(sensor_id, total)| (format_labels(meter, sensor_id), total.stored_kwh))
    });
    write_family(text, "energy_kwh_total", "Estimated energy", energy_samples);
}

/// Each of `samples` is a formatted label set and a value.
fn write_family(
    text: &mut String,
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, impl Display)>,
) {
    let metric_type = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    *text += &format!("# HELP wattsplit_{name} {help}.\n# TYPE wattsplit_{name} {metric_type}\n");
    for (labels, value) in samples {
        writeln!(text, "wattsplit_{name}{labels} {value}")
            .expect("writing to a String cannot fail");
    }
}

fn sum_over_sources(meter: &Meter, get_count: impl Fn(&Source) -> u64) -> u64 {
    meter.inputs.sources.iter().map(get_count).sum()
}
