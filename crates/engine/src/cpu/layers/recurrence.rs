//! The gated linear recurrence.

use fearless_simd::prelude::*;

use super::matrix::{InputGradient, MatrixMut, MatrixRef};
use crate::cpu::math::sigmoid_vector;
use crate::cpu::simd::{load, store, store_or_add, vector_offsets};

/// The inputs of a [`Layer::Recurrence`](crate::Layer::Recurrence).
#[derive(Clone, Copy)]
pub struct Recurrence<'a> {
    pub input: MatrixRef<'a>,
    pub gate: MatrixRef<'a>,
    pub min_update_rate: f32,
}

impl Recurrence<'_> {
    /// `initial_state` is the state before row 0, and defaults to the first input row.
    #[inline(always)]
    pub fn forward<S: Simd>(
        self,
        simd: S,
        row_count: usize,
        initial_state: Option<&[f32]>,
        mut out: MatrixMut,
    ) {
        let Self {
            input,
            gate,
            min_update_rate,
        } = self;
        for offset in vector_offsets(simd, out.layout.channel_count) {
            let mut state = load(simd, initial_state.unwrap_or(input.get_row(0)), offset);
            for row in 0..row_count {
                let rate = sigmoid_vector(simd, load(simd, gate.get_row(row), offset))
                    .mul_add(1.0 - min_update_rate, min_update_rate);
                state = rate.mul_add(load(simd, input.get_row(row), offset) - state, state);
                store(simd, out.get_row(row), offset, state);
            }
        }
    }

    #[inline(always)]
    pub fn backward<S: Simd>(
        self,
        simd: S,
        row_count: usize,
        states: MatrixRef,
        output_gradient: MatrixRef,
        mut input_gradient: InputGradient,
        mut gate_gradient: InputGradient,
    ) {
        let Self {
            input,
            gate,
            min_update_rate,
        } = self;
        let accumulate_input = input_gradient.begin_write(&(0..row_count), 0);
        let accumulate_gate = gate_gradient.begin_write(&(0..row_count), 0);
        for offset in vector_offsets(simd, input.layout.channel_count) {
            let mut state_gradient = load(simd, output_gradient.get_row(row_count - 1), offset);
            for row in (1..row_count).rev() {
                let sigmoid = sigmoid_vector(simd, load(simd, gate.get_row(row), offset));
                let input_term =
                    state_gradient * sigmoid.mul_add(1.0 - min_update_rate, min_update_rate);
                let difference = load(simd, input.get_row(row), offset)
                    - load(simd, states.get_row(row - 1), offset);
                store_or_add(
                    simd,
                    input_gradient.matrix.get_row(row),
                    offset,
                    input_term,
                    accumulate_input,
                );
                store_or_add(
                    simd,
                    gate_gradient.matrix.get_row(row),
                    offset,
                    state_gradient
                        * difference
                        * (sigmoid - sigmoid * sigmoid)
                        * (1.0 - min_update_rate),
                    accumulate_gate,
                );
                state_gradient = state_gradient - input_term
                    + load(simd, output_gradient.get_row(row - 1), offset);
            }
            // The state at row 0 equals the input, regardless of the gate.
            store_or_add(
                simd,
                input_gradient.matrix.get_row(0),
                offset,
                state_gradient,
                accumulate_input,
            );
            store_or_add(
                simd,
                gate_gradient.matrix.get_row(0),
                offset,
                state_gradient * 0.0,
                accumulate_gate,
            );
        }
    }
}
