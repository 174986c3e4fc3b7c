//! Access to the waveform columns of a table, where each row holds one mains cycle (a frame).

use wattsplit_imaging::{CycleResampler, frame_column_names};
use wattsplit_signal::{Column, Result, Table};

#[derive(Clone)]
pub struct Frames {
    /// The current and the voltage, each in row-major order with `width` samples per row.
    pub channels: [Vec<f32>; 2],
    /// Zero if the table has no waveforms.
    pub width: usize,
}

impl Frames {
    pub fn from_table(table: &Table) -> Self {
        let width = table
            .names()
            .filter(|name| name.subject().starts_with("extra.current_"))
            .count();
        let channels = frame_column_names(width).map(|names| {
            let columns: Vec<&[f32]> = names.iter().filter_map(|name| table.column(name)).collect();
            (0..table.len())
                .flat_map(|row| columns.iter().map(move |column| column[row]))
                .collect()
        });
        Self { channels, width }
    }

    pub fn write_to_table(&self, table: &mut Table) -> Result<()> {
        for (names, samples) in frame_column_names(self.width)
            .into_iter()
            .zip(&self.channels)
        {
            for (sample_index, name) in names.into_iter().enumerate() {
                let values = samples
                    .iter()
                    .skip(sample_index)
                    .step_by(self.width)
                    .copied()
                    .collect();
                table.set_column(Column::new(name, values))?;
            }
        }
        Ok(())
    }

    /// Returns the mean of current times voltage over the frame of `row`.
    pub fn compute_active_power(&self, row: usize) -> f32 {
        let [current, voltage] = &self.channels;
        let indices = row * self.width..(row + 1) * self.width;
        indices
            .map(|index| current[index] * voltage[index])
            .sum::<f32>()
            / self.width as f32
    }
}

/// Resamples the frames of `table` to `width` samples, or removes the frames if `width` is `None`.
pub fn resample_frames(table: &mut Table, width: Option<usize>) -> Result<()> {
    let source = Frames::from_table(table);
    if width == Some(source.width) {
        return Ok(());
    }
    let source_names = frame_column_names(source.width).concat();
    table.retain_columns(|name| !source_names.contains(name));
    let Some(width) = width else { return Ok(()) };

    let resampler = CycleResampler::new(source.width, width);
    let channels = source.channels.map(|samples| {
        let mut resampled = vec![0.0; table.len() * width];
        for (input, output) in samples
            .chunks(source.width)
            .zip(resampled.chunks_mut(width))
        {
            resampler.apply(input, output);
        }
        resampled
    });
    Frames { channels, width }.write_to_table(table)
}
