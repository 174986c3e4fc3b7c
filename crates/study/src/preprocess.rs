//! Median filtering and noise injection, applied to a table before a model reads the table.

use wattsplit_imaging::{add_noise, median_filter};
use wattsplit_signal::{Column, Name, Quantity, Result, Table};

use crate::frames::Frames;

/// Returns a copy of `table` with the values of each column replaced by `transform(column)`.
fn map_columns(table: &Table, mut transform: impl FnMut(&Column) -> Vec<f32>) -> Table {
    let columns = table
        .columns()
        .iter()
        .map(|column| Column::new(column.name.clone(), transform(column)))
        .collect();
    Table::new(table.period(), table.times().to_vec(), columns)
        .expect("`transform` preserves the column length")
}

/// Filters every column with a window of `window_length` rows. The window never spans a time gap.
pub fn apply_median_filter(table: &Table, window_length: usize) -> Table {
    let is_consecutive = |previous: &i64, next: &i64| next - previous == table.period().micros();
    map_columns(table, |column| {
        let mut filtered = Vec::with_capacity(table.len());
        for segment in table.times().chunk_by(is_consecutive) {
            let values = &column.values[filtered.len()..][..segment.len()];
            filtered.extend(median_filter(values, window_length));
        }
        filtered
    })
}

/// Adds Gaussian noise of `percent` of the RMS to each input column. If `table` has waveforms, the
/// noise is added to the current and the voltage instead, and the active power is updated to match.
pub fn add_input_noise(table: &Table, percent: f32, seed: u64) -> Result<Table> {
    let mut channel_index = 0;
    let mut add_channel_noise = |signal: &mut [f32]| {
        // The generator's streams for adjacent seeds are correlated, so the index is scrambled.
        let channel_seed =
            seed.rotate_left(32) ^ 0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(channel_index);
        add_noise(signal, percent, channel_seed);
        channel_index += 1;
    };
    let clean_frames = Frames::from_table(table);
    if clean_frames.width == 0 {
        return Ok(map_columns(table, |column| {
            let mut values = column.values.clone();
            if column.name.is_input() {
                add_channel_noise(&mut values);
            }
            values
        }));
    }

    let mut noisy_frames = clean_frames.clone();
    for channel in &mut noisy_frames.channels {
        add_channel_noise(channel);
    }
    let mut table = table.clone();
    noisy_frames.write_to_table(&mut table)?;

    let power_name = Name::mains(Quantity::P);
    let active_power = table
        .column(&power_name)
        .unwrap_or_default()
        .iter()
        .enumerate()
        .map(|(row, watts)| {
            watts + noisy_frames.compute_active_power(row) - clean_frames.compute_active_power(row)
        })
        .collect();
    table.set_column(Column::new(power_name, active_power))?;
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_is_independent_between_channels() {
        use wattsplit_signal::{Column, Period};

        let row_count = 10_000;
        let times = (0..row_count as i64).map(|row| row * Period::MINUTE.micros());
        let columns = ["mains.p", "mains.q"].map(|name| Column::new(name, vec![10.0; row_count]));
        let table = Table::new(Period::MINUTE, times.collect(), columns.into()).unwrap();
        for seed in 0..4 {
            // The noise has a standard deviation of 1, so its covariance is its correlation.
            let noisy = add_input_noise(&table, 10.0, seed).unwrap();
            let pairs = noisy.columns()[0]
                .values
                .iter()
                .zip(&noisy.columns()[1].values);
            let covariance =
                pairs.map(|(p, q)| (p - 10.0) * (q - 10.0)).sum::<f32>() / row_count as f32;
            assert!(covariance.abs() < 0.05, "seed {seed}: {covariance}");
        }
    }
}
