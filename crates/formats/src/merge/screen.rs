//! Removes stuck mains readings and outlier timestamps from a table's chunks.

use std::collections::VecDeque;

use wattsplit_signal::{Column, Name, Period, SECOND, StuckDetector, Time, format_time};

const DAY: Time = 86_400 * SECOND;
/// The maximum number of rows at either end of the data that count as outliers.
const MAX_STRAY_ROWS: usize = 4;
/// The minimum number of rows that must remain after the outliers are removed.
const MIN_REMAINING_ROWS: usize = 5 * MAX_STRAY_ROWS;
/// A clock that has not been set is behind by more than this.
const MIN_UNSET_CLOCK_ERROR: Time = 5 * 365 * DAY;

pub struct Chunk {
    pub times: Vec<Time>,
    pub columns: Vec<Column>,
}

impl Chunk {
    fn remove_rows(&mut self, rows: std::ops::Range<usize>) {
        self.times.drain(rows.clone());
        self.columns
            .iter_mut()
            .for_each(|column| drop(column.values.drain(rows.clone())));
    }
}

struct StuckColumn {
    column_index: usize,
    name: Name,
    detector: StuckDetector,
    /// The index in the whole table of the current run's first row.
    run_start: usize,
    row_count: usize,
    /// The value and the start of the first stuck run.
    first_run: Option<(f32, Time)>,
}

/// Buffers each chunk for as long as a later row can invalidate one of the chunk's rows.
pub struct TableScreen {
    period: Period,
    chunks: VecDeque<Chunk>,
    /// The index in the whole table of the first buffered row, and of the next row.
    first_row: usize,
    next_row: usize,
    stuck_columns: Vec<StuckColumn>,
    stray_times: Vec<Time>,
}

impl TableScreen {
    pub fn new<'a>(period: Period, names: impl Iterator<Item = &'a Name>) -> Self {
        let create_column = |(column_index, name): (usize, &Name)| {
            let detector = StuckDetector::for_column(name, period)?;
            Some(StuckColumn {
                column_index,
                name: name.clone(),
                detector,
                run_start: 0,
                row_count: 0,
                first_run: None,
            })
        };
        let stuck_columns = names.enumerate().filter_map(create_column).collect();
        Self {
            period,
            chunks: VecDeque::new(),
            first_row: 0,
            next_row: 0,
            stuck_columns,
            stray_times: Vec::new(),
        }
    }

    pub fn push(&mut self, mut chunk: Chunk) {
        if self.next_row == 0 && chunk.times.len() >= MAX_STRAY_ROWS + MIN_REMAINING_ROWS {
            let is_jump =
                |row: &usize| chunk.times[*row] - chunk.times[row - 1] > MIN_UNSET_CLOCK_ERROR;
            let stray_count = (1..=MAX_STRAY_ROWS).rfind(is_jump).unwrap_or(0);
            self.stray_times.extend(&chunk.times[..stray_count]);
            chunk.remove_rows(0..stray_count);
        }
        for column in &mut self.stuck_columns {
            let mut confirmed_runs = Vec::new();
            for (offset, value) in chunk.columns[column.column_index]
                .values
                .iter_mut()
                .enumerate()
            {
                let is_stuck = column.detector.push(*value);
                if column.detector.run_length() == 1 && !value.is_nan() {
                    column.run_start = self.next_row + offset;
                }
                if is_stuck {
                    if column.detector.run_length() == column.detector.min_row_count() {
                        confirmed_runs.push((column.run_start..self.next_row + offset, *value));
                    }
                    column.row_count += 1;
                    *value = f32::NAN;
                }
            }
            for (rows, value) in confirmed_runs {
                let chunks = self.chunks.iter_mut().chain([&mut chunk]);
                let cells = chunks.flat_map(|chunk| {
                    chunk
                        .times
                        .iter()
                        .zip(&mut chunk.columns[column.column_index].values)
                });
                let skipped = rows.start.saturating_sub(self.first_row);
                for (time, cell) in cells.take(rows.end - self.first_row).skip(skipped) {
                    column.first_run.get_or_insert((value, *time));
                    column.row_count += usize::from(!std::mem::replace(cell, f32::NAN).is_nan());
                }
            }
        }
        self.next_row += chunk.times.len();
        self.chunks.push_back(chunk);
    }

    /// Returns the next chunk that no later row can change.
    pub fn pop_final(&mut self) -> Option<Chunk> {
        let end = self.first_row + self.chunks.front()?.times.len();
        let is_undecided = |column: &StuckColumn| {
            let detector = &column.detector;
            // Empty cells do not end a run, so the number of buffered rows needs a separate bound.
            let is_recent = self.next_row - column.run_start <= 4 * detector.min_row_count();
            column.run_start < end
                && is_recent
                && detector.is_candidate()
                && detector.run_length() < detector.min_row_count()
        };
        if self.next_row - end <= MAX_STRAY_ROWS || self.stuck_columns.iter().any(is_undecided) {
            return None;
        }
        self.first_row = end;
        self.chunks.pop_front()
    }

    /// Returns the remaining chunks and the warnings. A few last rows more than a day after `now`
    /// are dropped.
    pub fn finish(mut self, now: Time) -> (VecDeque<Chunk>, Vec<String>) {
        let last_times = self
            .chunks
            .iter()
            .rev()
            .flat_map(|chunk| chunk.times.iter().rev());
        let last_times: Vec<Time> = last_times.take(MAX_STRAY_ROWS + 1).copied().collect();
        let future_count = last_times
            .iter()
            .take_while(|time| **time > now + DAY)
            .count();
        if last_times
            .get(future_count)
            .is_some_and(|time| *time <= now + self.period.micros())
        {
            for time in last_times[..future_count].iter().rev() {
                self.stray_times.push(*time);
                self.chunks.retain(|chunk| !chunk.times.is_empty());
                let chunk = self.chunks.back_mut().expect("the row is buffered");
                chunk.remove_rows(chunk.times.len() - 1..chunk.times.len());
            }
        }
        let mut warnings = Vec::from_iter(self.stuck_columns.iter().filter_map(|column| {
            let (value, start) = column.first_run?;
            Some(format!(
                "{} is stuck: it is unchanged for hours, first at {value} from {}, so {} rows count as unmeasured",
                column.name,
                format_time(start),
                column.row_count
            ))
        }));
        warnings.extend(self.stray_times.first().map(|time| {
            format!(
                "dropped {} misdated row(s) far from all others, such as {}",
                self.stray_times.len(),
                format_time(*time)
            )
        }));
        self.chunks.retain(|chunk| !chunk.times.is_empty());
        (self.chunks, warnings)
    }
}
