//! Estimates a reading at a time. A step takes microseconds, so this class has no Python wrapper.

use jiff::tz::TimeZone;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDateTime, PyDict, PyInt, PyString, PyTzInfo};
use wattsplit::api::{Event, Now, get_model_timezone};
use wattsplit::signal::{Name, Role, SECOND, Time, parse_time};
use wattsplit::{Error, SplitOptions, StreamSession};

use crate::error::Raising;
use crate::flags::{SplitFlags, parse};
use crate::model::Model;

/// The Unix seconds that Python's datetime can hold, from 1970 on.
const SECONDS: std::ops::Range<f64> = 0.0..253e9;

/// One meter's live estimates. `Model.stream` makes one.
#[pyclass(module = "wattsplit")]
pub struct Stream {
    session: StreamSession,
    /// The model and its options, until the first reading shows whether the mains is given for `other`.
    unstarted: Option<(wattsplit::Model, SplitOptions)>,
    zone: TimeZone,
    /// Each keyword seen so far, and its input column if the session reads it.
    keywords: Vec<(String, Option<usize>)>,
    columns: Vec<Py<PyString>>,
    /// A row with all its keys, which is copied faster than a new one grows.
    blank_row: Py<PyDict>,
    estimates: Estimates,
    readings: Vec<f32>,
}

#[derive(Default)]
struct Estimates {
    times: Vec<Time>,
    values: Vec<f32>,
}

impl Estimates {
    fn handle_event(&mut self, event: Event) {
        if let Event::Estimate { time, values } = event {
            self.times.push(time);
            self.values.extend(values);
        }
    }
}

#[pymethods]
impl Stream {
    #[new]
    fn new(py: Python<'_>, model: &Model, flags: Vec<String>) -> Raising<Self> {
        let SplitFlags {
            reading, options, ..
        } = parse(&flags)?;
        let card = model.0.card();
        let zone = reading.global.timezone.or_else(|| get_model_timezone(card));
        Ok(Self {
            session: StreamSession::new(&model.0, &options, card.inputs.clone())?,
            unstarted: Some((model.0.clone(), options)),
            zone: zone.unwrap_or(TimeZone::UTC),
            keywords: Vec::new(),
            columns: Vec::new(),
            blank_row: PyDict::new(py).unbind(),
            estimates: Estimates::default(),
            readings: Vec::new(),
        })
    }

    /// Takes a reading, as in `push(time, p=434.0, q=115.0)`, and returns the rows that are now known.
    ///
    /// `time` is a datetime, a NumPy datetime64, RFC 3339 text or Unix seconds. Each row is a dict of
    /// `time` and the estimates. There is usually one; none for the first reading, while the model looks
    /// ahead or while a period is still filling. A channel left out, None or NaN is unmeasured.
    #[pyo3(signature = (time, /, **readings))]
    fn push<'py>(
        &mut self,
        time: &Bound<'py, PyAny>,
        readings: Option<&Bound<'py, PyDict>>,
    ) -> Raising<Vec<Bound<'py, PyDict>>> {
        let py = time.py();
        let timestamp = self.parse_timestamp(time)?;
        if self.unstarted.is_some() {
            // A bad first timestamp is a usage error rather than a garbled row.
            timestamp.clone()?;
            self.start_session(py, readings)?;
        }
        let value_error = self.parse_readings(readings)?;
        let Self {
            session,
            readings,
            estimates,
            ..
        } = self;
        py.detach(|| {
            let now = Now::read();
            let mut emit = |event: Event| estimates.handle_event(event);
            match (timestamp, value_error) {
                (Ok(time), None) => session.push(time, readings, 0, now, &mut emit),
                (Ok(time), Some(error)) => {
                    session.push_malformed(error, Some((time, readings)), now, &mut emit)
                }
                (Err(error), _) => session.push_malformed(error, None, now, &mut emit),
            }
            session.catch_up(emit);
            session.validate(false)
        })?;
        Ok(self.take_rows(py)?)
    }

    /// Returns the rows that are still held back. A later reading starts a new segment.
    fn flush<'py>(&mut self, py: Python<'py>) -> Raising<Vec<Bound<'py, PyDict>>> {
        let Self {
            session, estimates, ..
        } = self;
        py.detach(|| session.flush(Now::read(), |event| estimates.handle_event(event)));
        if self.estimates.times.is_empty() {
            self.session.validate(true)?;
        }
        Ok(self.take_rows(py)?)
    }

    /// The number of readings that were late, repeated, misdated or garbled.
    #[getter]
    fn dropped(&self) -> usize {
        self.session.dropped_count()
    }

    /// Descriptions of the readings that were not used, and of why estimates are paused, if they are.
    #[getter]
    fn notes(&self) -> Vec<String> {
        self.session
            .describe_outage()
            .into_iter()
            .chain(self.session.collect_notes())
            .collect()
    }
}

/// Returns the columns that `keyword` can name: `p`, `l1_p`, `temperature` or a column's full name.
fn expand_keyword(keyword: &str) -> [Name; 3] {
    [
        keyword.to_owned(),
        format!("mains.{}", keyword.replace('_', ".")),
        format!("extra.{keyword}"),
    ]
    .map(Name::from)
}

impl Stream {
    /// Fixes the session's columns and the keys of a row, given the first reading.
    fn start_session(
        &mut self,
        py: Python<'_>,
        readings: Option<&Bound<'_, PyDict>>,
    ) -> Raising<()> {
        let Some((model, options)) = self.unstarted.take() else {
            return Ok(());
        };
        let card = model.card();
        let mains = Name::mains(card.target);
        let names_mains = |(keyword, _): (Bound<'_, PyAny>, _)| {
            expand_keyword(&keyword.to_string()).contains(&mains)
        };
        if card.mains_inputs().is_empty() && readings.into_iter().flatten().any(names_mains) {
            self.session =
                StreamSession::new(&model, &options, [&card.inputs[..], &[mains]].concat())?;
        }
        self.readings = vec![f32::NAN; self.session.input_columns().len()];
        let intern_name = |name: &Name| PyString::intern(py, &name.to_string()).unbind();
        self.columns = self
            .session
            .output_columns()
            .iter()
            .map(intern_name)
            .collect();
        let blank_row = self.blank_row.bind(py);
        blank_row.set_item(intern!(py, "time"), py.None())?;
        Ok(self
            .columns
            .iter()
            .try_for_each(|name| blank_row.set_item(name, py.None()))?)
    }

    /// The inner error says that `time` is not a timestamp.
    fn parse_timestamp(&self, time: &Bound<'_, PyAny>) -> PyResult<wattsplit::Result<Time>> {
        let py = time.py();
        let seconds: f64 = if let Ok(whole) = time.cast_exact::<PyInt>() {
            whole
                .extract::<i64>()
                .map_or(f64::NAN, |seconds| seconds as f64)
        } else if time.is_instance_of::<PyDateTime>()
            && !time.getattr(intern!(py, "tzinfo"))?.is_none()
        {
            time.call_method0(intern!(py, "timestamp"))?.extract()?
        } else if time.is_instance_of::<PyString>() || time.is_instance_of::<PyDateTime>() {
            return Ok(parse_time(time.str()?.to_str()?, &self.zone));
        } else if time.get_type().name()? == "datetime64" {
            return Ok(parse_time(time.str()?.to_str()?, &TimeZone::UTC));
        } else {
            time.extract().unwrap_or(f64::NAN)
        };
        if !SECONDS.contains(&seconds) {
            return Ok(Err(Error::input(
                format!("{time} is not a time"),
                "give a datetime, or Unix seconds",
            )));
        }
        Ok(Ok((seconds * SECOND as f64).round() as Time))
    }

    /// Fills `self.readings`. A value that is not a number is unmeasured, and gives the returned error.
    fn parse_readings(&mut self, readings: Option<&Bound<'_, PyDict>>) -> Raising<Option<Error>> {
        self.readings.fill(f32::NAN);
        let mut has_input = false;
        let mut value_error = None;
        for (keyword, value) in readings.into_iter().flatten() {
            let Some(index) = self.find_input_index(keyword.extract()?)? else {
                continue;
            };
            has_input = true;
            match value
                .extract::<Option<f32>>()
                .or_else(|_| value.to_string().trim().parse().map(Some))
            {
                Ok(number) => self.readings[index] = number.unwrap_or(f32::NAN),
                Err(_) => {
                    value_error = Some(Error::input(
                        format!("{keyword}={value} is not a number"),
                        "give a float",
                    ))
                }
            }
        }
        if has_input {
            Ok(value_error)
        } else {
            Err(self.misnamed("none of the model's inputs is given").into())
        }
    }

    /// A mains quantity that the model does not read is ignored.
    fn find_input_index(&mut self, keyword: &str) -> Raising<Option<usize>> {
        if let Some((_, index)) = self.keywords.iter().find(|(known, _)| known == keyword) {
            return Ok(*index);
        }
        let names = expand_keyword(keyword);
        let index = self
            .session
            .input_columns()
            .iter()
            .position(|input| names.contains(input));
        if index.is_none() && !names.iter().any(|name| name.role() == Role::Mains) {
            return Err(self
                .misnamed(&format!("{keyword:?} is not an input"))
                .into());
        }
        self.keywords.push((keyword.to_owned(), index));
        Ok(index)
    }

    fn misnamed(&self, cause: &str) -> Error {
        let inputs: Vec<String> = self
            .session
            .input_columns()
            .iter()
            .take(8)
            .map(Name::to_string)
            .collect();
        Error::input(
            cause,
            format!(
                "the model reads {}; write mains.p as p=434.0",
                inputs.join(", ")
            ),
        )
    }

    fn take_rows<'py>(&mut self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let (utc, mut values) = (PyTzInfo::utc(py)?, self.estimates.values.drain(..));
        let row = |time: Time| {
            let row = self.blank_row.bind(py).copy()?;
            let time = PyDateTime::from_timestamp(py, time as f64 / SECOND as f64, Some(&utc))?;
            row.set_item(intern!(py, "time"), time)?;
            self.columns
                .iter()
                .zip(&mut values)
                .try_for_each(|(name, value)| row.set_item(name, value))?;
            Ok(row)
        };
        self.estimates.times.drain(..).map(row).collect()
    }
}
