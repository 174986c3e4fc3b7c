//! The batch form, in which earlier rows are in the same tensor.

use super::HistoryAccess;
use crate::graph::{Operand, TensorRef, concat};
use crate::proto::{FLOAT, int_attribute};

/// A recurrence processes all blocks of this many rows in parallel.
const BLOCK_ROWS: usize = 16;
/// After this many time constants, the weight of a recurrence's earlier state is 1e-7.
const TIME_CONSTANTS: f32 = 16.0;

pub struct BatchHistory<'g> {
    /// The number of input rows, before padding by the look-ahead.
    input_row_count: TensorRef<'g>,
    count: TensorRef<'g>,
}

impl<'g> BatchHistory<'g> {
    pub fn new(input: TensorRef<'g>, lookahead: usize) -> Self {
        let input_row_count = count_rows(input);
        Self {
            input_row_count,
            count: input_row_count + lookahead,
        }
    }

    /// Repeats an input's last row through the look-ahead.
    pub fn pad_rows(&self, input: TensorRef<'g>) -> TensorRef<'g> {
        input.gather(
            0,
            add_range(self.count, 1).apply_binary("Min", self.input_row_count - 1),
        )
    }

    /// Extends `clock` through the look-ahead, in steps of `period_seconds`.
    pub fn pad_clock(&self, clock: TensorRef<'g>, period_seconds: f32) -> TensorRef<'g> {
        let beyond = (add_range(self.count, 1) + 1 - self.input_row_count)
            .apply_binary("Max", 0)
            .cast(FLOAT);
        let day = 86_400.0.into_tensor(clock.graph);
        (self.pad_rows(clock) + beyond * period_seconds).apply(
            "Mod",
            &[day],
            &[int_attribute("fmod", 1)],
        )
    }
}

fn count_rows(value: TensorRef) -> TensorRef {
    value.apply_unary("Shape").gather(0, 0)
}

fn add_range(end: TensorRef, step: usize) -> TensorRef {
    0.into_tensor(end.graph)
        .apply("Range", &[end, step.into_tensor(end.graph)], &[])
}

/// Returns `max(row - delay, 0)` for each of `count` rows.
fn compute_delayed_indices(count: TensorRef, delay: usize) -> TensorRef {
    (add_range(count, 1) - delay).apply_binary("Max", 0)
}

impl<'g> HistoryAccess<'g> for BatchHistory<'g> {
    fn gather_taps(
        &mut self,
        value: TensorRef<'g>,
        width: usize,
        delays: &[usize],
    ) -> TensorRef<'g> {
        let rows = concat(
            1,
            delays
                .iter()
                .map(|delay| compute_delayed_indices(self.count, *delay).reshape(&[-1, 1])),
        );
        value
            .gather(0, rows)
            .reshape(&[-1, (delays.len() * width) as i64])
    }

    fn compute_rolling_minimum(
        &mut self,
        mut value: TensorRef<'g>,
        _: usize,
        window: usize,
    ) -> TensorRef<'g> {
        let mut covered = 1;
        while covered < window {
            let delay = covered.min(window - covered);
            value = value.apply_binary(
                "Min",
                value.gather(0, compute_delayed_indices(self.count, delay)),
            );
            covered += delay;
        }
        value
    }

    /// A parallel scan, because a loop over the rows would take longer than all other layers
    /// together. Any run of rows is the affine map `decay * state + increment`.
    fn compute_moving_average(
        &mut self,
        input: TensorRef<'g>,
        width: usize,
        rate: TensorRef<'g>,
        min_rate: f32,
    ) -> TensorRef<'g> {
        let graph = input.graph;
        let decay = 1.0.into_tensor(graph) - rate;
        let increment = rate * input;
        let row_of_blocks = |row: usize| {
            let rows =
                (add_range(self.count, BLOCK_ROWS) + row).apply_binary("Min", self.count - 1);
            (decay.gather(0, rows), increment.gather(0, rows))
        };
        let rows: Vec<_> = (0..BLOCK_ROWS).map(row_of_blocks).collect();
        let compose_maps =
            |(decay, increment), &(next_decay, next_increment): &(TensorRef<'g>, TensorRef<'g>)| {
                (next_decay * decay, next_decay * increment + next_increment)
            };
        let (decay, increment) = rows[1..].iter().fold(rows[0], compose_maps);

        // A leading block with zero decay sets the initial state, and terminates every longer run.
        let mut decay = concat(0, [graph.add_floats(&[1, width], vec![0.0; width]), decay]);
        let mut increment = concat(0, [input.slice(0, 0, 1), increment]);
        let count = count_rows(decay);
        let doublings = (TIME_CONSTANTS / min_rate / BLOCK_ROWS as f32)
            .log2()
            .ceil() as usize;
        for doubling in 0..doublings {
            if doubling > 0 {
                decay =
                    decay * decay.gather(0, compute_delayed_indices(count, 1 << (doubling - 1)));
            }
            increment = decay * increment.gather(0, compute_delayed_indices(count, 1 << doubling))
                + increment;
        }

        let states = rows
            .iter()
            .scan(increment.slice(0, 0, -1), |state, &(decay, increment)| {
                *state = decay * *state + increment;
                Some(*state)
            });
        let bounds = [graph.add_integers(&[0]), self.count.reshape(&[1])];
        concat(1, states)
            .reshape(&[-1, width as i64])
            .apply("Slice", &bounds, &[])
    }
}
