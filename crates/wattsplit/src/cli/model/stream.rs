//! `stream`.

use std::io::{self, BufRead, StdoutLock, stdin, stdout};
use std::path::PathBuf;

use clap::Args;
use wattsplit_api::{Event, Now, StreamSession, get_split_read_options};
use wattsplit_formats::{ReadOptions, RowFormat, RowReader, RowWriter};
use wattsplit_models::{Model, SplitOptions};
use wattsplit_signal::{Error, Name, Result, Table, Time};

use super::waveform_options;
use crate::cli::Global;
use crate::cli::data::DataArgs;
use crate::cli::signals::WaveformArgs;

const INPUT_NAME: &str = "standard input";

#[derive(Args)]
#[command(
    after_help = "Standard input is CSV with a header, or JSON Lines, and the output is of the same kind. \
    It may also be WAV or FLAC, which gives CSV."
)]
pub struct Stream {
    /// What `train` wrote
    model: PathBuf,
    #[command(flatten)]
    options: SplitOptions,
    #[command(flatten)]
    reading: DataArgs,
    #[command(flatten)]
    waveforms: WaveformArgs,
}

impl Stream {
    pub fn run(self, global: &Global) -> Result<()> {
        let model = Model::load(&self.model)?;
        let read_options = get_split_read_options(model.card(), self.reading.options(global)?)?;
        let is_audio = |head: &[u8]| head.starts_with(b"RIFF") || head.starts_with(b"fLaC");
        if model.card().frame_width().is_some() || stdin().lock().fill_buf().is_ok_and(is_audio) {
            self.stream_waveforms(&model, global)
        } else {
            self.stream_rows(&model, &read_options, global)
        }
    }

    fn stream_rows(&self, model: &Model, options: &ReadOptions, global: &Global) -> Result<()> {
        let inputs = &model.card().inputs;
        let optional = list_optional_columns(model);
        let mut reader = RowReader::with_options(stdin().lock(), inputs, &optional, options)
            .map_err(locate_in_input)?;
        let columns = inputs
            .iter()
            .chain(optional.iter().filter(|name| reader.has_column(name)))
            .cloned()
            .collect();
        let session = StreamSession::new(model, &self.options, columns)?;
        let mut output = StreamWriter::new(session, reader.format(), global);
        let is_selected = |time: Time| {
            options.from.is_none_or(|from| time >= from)
                && options.until.is_none_or(|until| time < until)
        };
        let mut process_rows = || loop {
            // Rows that have arrived together run together. Nothing waits for a row that has not arrived.
            if !reader.has_buffered_row() {
                output.catch_up()?;
            }
            let Some(row) = reader.next_row().map_err(locate_in_input)? else {
                return Ok(());
            };
            let reading = row.reading.filter(|(time, _)| is_selected(*time));
            output.push(reading, row.error)?;
        };
        // The rows before an error are still estimated.
        let outcome = process_rows();
        outcome.and(output.finish())
    }

    fn stream_waveforms(&self, model: &Model, global: &Global) -> Result<()> {
        let names = [&model.card().inputs[..], &list_optional_columns(model)].concat();
        let session = StreamSession::new(model, &self.options, names.clone())?;
        let mut output = StreamWriter::new(session, RowFormat::Csv, global);
        let mut values = vec![f32::NAN; names.len()];
        let mut process_chunk = |chunk: Table| {
            let get_column = |name: &Name| {
                chunk.column(name).ok_or_else(|| {
                    let cause = format!("the model reads {name}, which a recording lacks");
                    locate_in_input(Error::input(cause, "send rows that have it"))
                })
            };
            let columns: Vec<&[f32]> = names.iter().map(get_column).collect::<Result<_>>()?;
            for (row, time) in chunk.times().iter().enumerate() {
                values
                    .iter_mut()
                    .zip(&columns)
                    .for_each(|(value, column)| *value = column[row]);
                output.push(Some((*time, &values)), None)?;
            }
            output.catch_up()
        };
        let options = waveform_options(model.card(), &self.waveforms, global)?;
        let notes = wattsplit_waveforms::read_stream(stdin(), &options, &mut process_chunk)?;
        notes.iter().for_each(|note| global.note(note));
        output.finish()
    }
}

/// Returns the mains, for `other`, if the model does not read it.
fn list_optional_columns(model: &Model) -> Vec<Name> {
    let card = model.card();
    card.mains_inputs()
        .is_empty()
        .then(|| Name::mains(card.target))
        .into_iter()
        .collect()
}

fn locate_in_input(error: Error) -> Error {
    error.at(INPUT_NAME)
}

/// A session whose estimates go to standard output.
struct StreamWriter<'a> {
    session: StreamSession,
    sink: EstimateSink,
    global: &'a Global,
    /// Read after each wait for input, since a burst of rows arrives at one time.
    now: Option<Now>,
    /// Whether the current outage, and the first dropped row, have been reported.
    is_outage_reported: bool,
    is_drop_reported: bool,
}

struct EstimateSink {
    writer: RowWriter<StdoutLock<'static>>,
    error: Option<io::Error>,
}

impl EstimateSink {
    fn handle_event(&mut self, event: Event) {
        if let (Event::Estimate { time, values }, None) = (event, &self.error) {
            self.error = self.writer.write(time, values).err();
        }
    }

    fn flush(&mut self) -> Result<()> {
        let outcome = self.error.take().map_or_else(|| self.writer.flush(), Err);
        outcome.map_err(|cause| Error::writing("standard output", cause))
    }
}

impl<'a> StreamWriter<'a> {
    fn new(session: StreamSession, format: RowFormat, global: &'a Global) -> Self {
        let writer = RowWriter::new(stdout().lock(), format, session.output_columns());
        let sink = EstimateSink {
            writer,
            error: None,
        };
        Self {
            session,
            sink,
            global,
            now: None,
            is_outage_reported: false,
            is_drop_reported: false,
        }
    }

    fn push(&mut self, reading: Option<(Time, &[f32])>, parse_error: Option<Error>) -> Result<()> {
        let now = *self.now.get_or_insert_with(Now::read);
        let emit = |event: Event| self.sink.handle_event(event);
        match (reading, parse_error) {
            (_, Some(error)) => self.session.push_malformed(error, reading, now, emit),
            (Some((time, values)), None) => self.session.push(time, values, 0, now, emit),
            (None, None) => {}
        }
        self.session.validate(false).map_err(locate_in_input)
    }

    /// Writes the estimates that are known. A live stream has no end, so problems are reported as they start.
    fn catch_up(&mut self) -> Result<()> {
        self.session.catch_up(|event| self.sink.handle_event(event));
        self.now = None;
        let outage = self.session.describe_outage();
        if let Some(cause) = outage.as_ref().filter(|_| !self.is_outage_reported) {
            self.global.note(format!("estimates are paused: {cause}"));
        }
        self.is_outage_reported = outage.is_some();
        if self.session.dropped_count() > 0 && !std::mem::replace(&mut self.is_drop_reported, true)
        {
            self.global.note(
                "some rows are late, repeated or garbled; they are dropped, and counted at the end",
            );
        }
        self.sink.flush()
    }

    fn finish(mut self) -> Result<()> {
        self.session
            .flush(Now::read(), |event| self.sink.handle_event(event));
        self.sink.flush()?;
        self.session.validate(true).map_err(locate_in_input)?;
        self.session
            .collect_notes()
            .iter()
            .for_each(|note| self.global.note(note));
        Ok(())
    }
}
