//! The linear contribution of each appliance to each input.

use wattsplit_models::Card;
use wattsplit_signal::Role;

use crate::dataset::Dataset;

/// Differences span several rows, so that a lag between the meters attenuates the coefficients
/// less.
const DIFFERENCE_SPAN: usize = 3;

/// Returns the change of each input per unit of each appliance, indexed by appliance and then by
/// input. Uses ridge regression of the inputs' differences on the labels' differences.
pub fn fit_input_coefficients(data: &Dataset, card: &Card) -> Vec<Vec<f32>> {
    let mut system = build_normal_equations(data);
    for (index, equation) in system.iter_mut().enumerate() {
        equation[index] += 1e3 * f64::from(card.units_per_watt()).powi(2);
    }
    solve_in_place(&mut system);
    let mains_indices = card.mains_inputs();
    let solutions = system.into_iter().map(|equation| {
        let mut coefficients: Vec<f32> = equation[data.appliance_count..]
            .iter()
            .map(|value| *value as f32)
            .collect();
        // The true coefficient of the mains in the target quantity is 1, whatever the meters'
        // timing.
        let mains_sum: f32 = mains_indices.iter().map(|input| coefficients[*input]).sum();
        match mains_indices[..] {
            _ if (0.3..2.0).contains(&mains_sum) => coefficients
                .iter_mut()
                .for_each(|value| *value /= mains_sum),
            [index] if card.inputs[index].role() == Role::Mains => coefficients[index] = 1.0,
            _ => {}
        }
        coefficients
    });
    solutions.collect()
}

/// Returns the augmented matrix `[XᵀX | XᵀY]` for label differences `X` and input differences `Y`.
fn build_normal_equations(data: &Dataset) -> Vec<Vec<f64>> {
    let column_count = data.appliance_count + data.rows.channel_count;
    let mut system = vec![vec![0.0; column_count]; data.appliance_count];
    let mut differences = vec![0.0; column_count];
    let iter_values = |row: usize| {
        data.get_labels(row..row + 1)
            .iter()
            .chain(data.rows.get_row(row))
    };
    for row in data
        .labelled_rows
        .iter()
        .map(|row| *row as usize)
        .filter(|row| *row >= DIFFERENCE_SPAN)
    {
        let pairs = iter_values(row).zip(iter_values(row - DIFFERENCE_SPAN));
        for (difference, (current, previous)) in differences.iter_mut().zip(pairs) {
            let value = f64::from(current - previous);
            *difference = if value.is_nan() { 0.0 } else { value };
        }
        for (equation, label_difference) in system.iter_mut().zip(&differences) {
            if *label_difference != 0.0 {
                for (sum, difference) in equation.iter_mut().zip(&differences) {
                    *sum += label_difference * difference;
                }
            }
        }
    }
    system
}

/// Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix.
fn solve_in_place(system: &mut [Vec<f64>]) {
    for index in 0..system.len() {
        let pivot_row: Vec<f64> = system[index]
            .iter()
            .map(|value| value / system[index][index])
            .collect();
        for equation in system.iter_mut() {
            let factor = equation[index];
            for (value, pivot_value) in equation.iter_mut().zip(&pivot_row) {
                *value -= factor * pivot_value;
            }
        }
        system[index] = pivot_row;
    }
}
