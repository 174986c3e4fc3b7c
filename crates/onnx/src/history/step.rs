//! The one-step form, in which the history is one state tensor that the caller passes back.
//!
//! The state has a ring buffer for each tensor that is read with a delay. One `Gather` reads all
//! rings and one `ScatterND` writes all rings, so a runtime copies the state once per step.

use super::HistoryAccess;
use crate::graph::{Graph, TensorName, TensorRef, concat};
use crate::proto::INT64;

/// The number of floats in a cell, which is one row of the state. A tensor occupies whole cells.
const CELL_WIDTH: usize = 16;
/// The step counter wraps from twice this value, the limit of exact f32 integers, to this value.
/// Every ring's length is a divisor.
const COUNTER_WRAP: f32 = (1 << 23) as f32;

const READ_TENSOR_NAMES: [&str; 4] = ["read_delays", "read_lengths", "read_strides", "read_starts"];

#[derive(Clone, Copy)]
struct Ring {
    start: usize,
    length: usize,
    cells: usize,
}

impl Ring {
    /// Iterates over the cells of the row written `delay` steps ago, as arguments of
    /// [`compute_cell_indices`].
    fn iter_row_cells(self, delay: usize) -> impl Iterator<Item = [usize; 4]> {
        (0..self.cells).map(move |cell| [delay, self.length, self.cells, self.start + cell])
    }
}

/// Returns the indices of cells after `age` steps. Delays before the first row are clamped to that
/// row.
fn compute_cell_indices<'g>(
    age: TensorRef<'g>,
    [delays, lengths, strides, starts]: [TensorRef<'g>; 4],
) -> TensorRef<'g> {
    (age - delays)
        .apply_binary("Max", 0)
        .apply_binary("Mod", lengths)
        * strides
        + starts
}

fn transpose_cells(cells: &[[usize; 4]]) -> [Vec<usize>; 4] {
    [0, 1, 2, 3].map(|column| cells.iter().map(|cell| cell[column]).collect())
}

/// The state starts with the number of steps so far, so that zeros mean a new stream.
pub struct StepHistory<'g> {
    state: TensorRef<'g>,
    age: TensorRef<'g>,
    is_started: TensorRef<'g>,
    /// The concatenated cells of `reads`.
    read: TensorRef<'g>,
    reads: Vec<[usize; 4]>,
    rings: Vec<(TensorName, Ring)>,
    /// The new row of each ring.
    written: Vec<TensorRef<'g>>,
    size: usize,
}

impl<'g> StepHistory<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let state = graph.get_named_tensor("state");
        let count = state.gather(0, 0).gather(0, 0);
        let age = count.cast(INT64);
        let is_started = count.apply_binary("Greater", 0.0);
        let read = state
            .gather(
                0,
                compute_cell_indices(
                    age,
                    READ_TENSOR_NAMES.map(|name| graph.get_named_tensor(name)),
                ),
            )
            .reshape(&[1, -1]);
        let mut step = Self {
            state,
            age,
            is_started,
            read,
            reads: Vec::new(),
            rings: Vec::new(),
            written: Vec::new(),
            size: 0,
        };
        let next = count
            .apply_binary("Less", 2.0 * COUNTER_WRAP - 1.0)
            .select_where(count + 1.0, COUNTER_WRAP);
        step.store_history(next.reshape(&[1, 1]), 1, 1);
        step
    }

    pub fn finish(self) {
        let graph = self.state.graph;
        let sizes = [Some(self.size), Some(CELL_WIDTH)];
        READ_TENSOR_NAMES
            .into_iter()
            .zip(transpose_cells(&self.reads))
            .for_each(|(name, column)| graph.define_indices(name, &column));
        let writes: Vec<_> = self
            .rings
            .iter()
            .flat_map(|(_, ring)| ring.iter_row_cells(0))
            .collect();
        let rows = concat(1, self.written.iter().copied()).reshape(&[-1, CELL_WIDTH as i64]);
        let next = self.state.apply(
            "ScatterND",
            &[self.add_cell_indices(&writes).reshape(&[-1, 1]), rows],
            &[],
        );
        graph.declare_input("state", &sizes);
        graph.declare_output("next_state", &sizes, next);
    }

    fn add_cell_indices(&self, cells: &[[usize; 4]]) -> TensorRef<'g> {
        compute_cell_indices(
            self.age,
            transpose_cells(cells).map(|column| self.state.graph.add_indices(&column)),
        )
    }

    /// Returns the ring that [`Self::store_history`] will allocate next.
    fn next_ring(&self, width: usize, history_row_count: usize) -> Ring {
        Ring {
            start: self.size,
            length: history_row_count.next_power_of_two(),
            cells: width.div_ceil(CELL_WIDTH),
        }
    }

    /// Returns a ring with the last `history_row_count` rows of `value`.
    fn store_history(
        &mut self,
        value: TensorRef<'g>,
        width: usize,
        history_row_count: usize,
    ) -> Ring {
        let existing = self
            .rings
            .iter()
            .find(|(name, ring)| *name == value.name && ring.length >= history_row_count);
        if let Some((_, ring)) = existing {
            return *ring;
        }
        let ring = self.next_ring(width, history_row_count);
        let padding = ring.cells * CELL_WIDTH - width;
        self.written.push(value);
        self.written.extend(
            (padding > 0).then(|| value.graph.add_floats(&[1, padding], vec![0.0; padding])),
        );
        self.rings.push((value.name, ring));
        self.size += ring.length * ring.cells;
        ring
    }

    /// Returns the row of `ring` from `delay` steps ago, or `first` in the first step.
    fn read_history(
        &mut self,
        ring: Ring,
        width: usize,
        delay: usize,
        first: TensorRef<'g>,
    ) -> TensorRef<'g> {
        let row: Vec<_> = ring.iter_row_cells(delay).collect();
        let index = self
            .reads
            .iter()
            .position(|cell| *cell == row[0])
            .unwrap_or(self.reads.len());
        if index == self.reads.len() {
            self.reads.extend(row);
        }
        self.is_started.select_where(
            self.read.slice(
                1,
                (index * CELL_WIDTH) as i64,
                (index * CELL_WIDTH + width) as i64,
            ),
            first,
        )
    }
}

impl<'g> HistoryAccess<'g> for StepHistory<'g> {
    fn gather_taps(
        &mut self,
        value: TensorRef<'g>,
        width: usize,
        delays: &[usize],
    ) -> TensorRef<'g> {
        let ring = self.store_history(value, width, delays.iter().copied().fold(1, usize::max));
        let tap = |delay: &usize| {
            if *delay == 0 {
                value
            } else {
                self.read_history(ring, width, *delay, value)
            }
        };
        concat(1, delays.iter().map(tap))
    }

    fn compute_rolling_minimum(
        &mut self,
        value: TensorRef<'g>,
        width: usize,
        window: usize,
    ) -> TensorRef<'g> {
        if window == 1 {
            return value;
        }
        let ring = self.store_history(value, width, window - 1);
        let cells: Vec<_> = (1..window)
            .flat_map(|delay| ring.iter_row_cells(delay))
            .collect();
        let rows = self
            .state
            .gather(0, self.add_cell_indices(&cells))
            .reshape(&[window as i64 - 1, -1]);
        let minimum = rows.reduce("ReduceMin", 0).slice(1, 0, width as i64);
        self.is_started
            .select_where(minimum.apply_binary("Min", value), value)
    }

    fn compute_moving_average(
        &mut self,
        input: TensorRef<'g>,
        width: usize,
        rate: TensorRef<'g>,
        _: f32,
    ) -> TensorRef<'g> {
        let last = self.read_history(self.next_ring(width, 1), width, 1, input);
        let state = last + rate * (input - last);
        self.store_history(state, width, 1);
        state
    }
}
