//! Edge detection: the switching events in a series of readings.

use std::ops::Range;

use crate::Table;

/// Two edges match if their sizes differ by at most this fraction.
const SIZE_TOLERANCE: f32 = 0.25;

/// A change of level. A switch within a period spreads over two row differences, which form one edge.
#[derive(Clone, Copy)]
pub struct Edge {
    /// The row that ends the larger of the two differences.
    pub row: usize,
    /// The centroid of the two differences, in periods since the table's first row.
    pub position: f64,
    /// Positive for a rising edge.
    pub size: f32,
}

impl Edge {
    /// Whether this edge has the sign of `size`, and its magnitude within [`SIZE_TOLERANCE`].
    pub fn has_size(&self, size: f32) -> bool {
        (self.size - size).abs() <= SIZE_TOLERANCE * size.abs()
    }
}

/// Returns the edges of at least `min_size` in `values`, which has one value for each row of `table`,
/// ordered by position. No edge spans a gap or an unmeasured row.
pub fn find_edges(table: &Table, values: &[f32], min_size: f32) -> Vec<Edge> {
    let (times, period) = (table.times(), table.period().micros());
    let get_difference = |row: usize| {
        if row >= values.len() || times[row] - times[row - 1] != period {
            return 0.0;
        }
        let difference = values[row] - values[row - 1];
        if difference.is_finite() {
            difference
        } else {
            0.0
        }
    };
    let (mut edges, mut previous, mut current) = (Vec::new(), 0.0_f32, get_difference(1));
    for row in 1..values.len() {
        let next = get_difference(row + 1);
        let magnitude = current.abs();
        if 2.0 * magnitude >= min_size {
            let sign = current.signum();
            let (before, after) = ((sign * previous).max(0.0), (sign * next).max(0.0));
            let (neighbour, direction) = if before > after {
                (before, -1.0)
            } else {
                (after, 1.0)
            };
            let size = magnitude + neighbour;
            if magnitude > before && magnitude >= after && size >= min_size {
                let periods = ((times[row] - times[0]) / period) as f64;
                edges.push(Edge {
                    row,
                    position: periods + direction * f64::from(neighbour / size),
                    size: sign * size,
                });
            }
        }
        (previous, current) = (current, next);
    }
    edges
}

/// Returns the part of the ordered `edges` whose positions are within `positions`.
pub fn select_edges(edges: &[Edge], positions: Range<f64>) -> &[Edge] {
    let edges = &edges[edges.partition_point(|edge| edge.position < positions.start)..];
    &edges[..edges.partition_point(|edge| edge.position < positions.end)]
}
