//! Evaluates exported graphs with a reference interpreter, and compares them with `Model::split`.

mod custom_architecture;
mod interpreter;
mod proto;
mod tensor;

use std::collections::HashMap;
use std::ops::ControlFlow;

use interpreter::run_graph;
use prost::Message;
use tensor::Tensor;
use wattsplit_models::{Model, Precision, SplitOptions};
use wattsplit_onnx::{Form, export};
use wattsplit_signal::{SECOND, Table};
use wattsplit_simulator::{Household, simulate};
use wattsplit_train::{ModelKind, TrainOptions, train};

const ROW_COUNT: usize = 60;
const TOLERANCE_WATTS: f64 = 0.1;

fn simulate_home() -> Table {
    simulate(&Household {
        days: 3.0,
        seed: 1,
        ..Household::default()
    })
    .unwrap()
}

fn train_model(home: &Table, options: &TrainOptions) -> Model {
    train(std::slice::from_ref(home), options, &mut |_| {
        ControlFlow::Continue(())
    })
    .unwrap()
    .model
}

fn build_options(model: ModelKind, lookahead_minutes: i64) -> TrainOptions {
    TrainOptions {
        model,
        steps: Some(30),
        batch: Some(2),
        widths: vec![8],
        depth: Some(3),
        members: (model == ModelKind::Wattnet).then_some(2),
        inputs: vec!["p".to_owned(), "q".to_owned()],
        lookahead: Some(lookahead_minutes * 60 * SECOND),
        ..TrainOptions::default()
    }
}

/// Returns `ROW_COUNT` rows around the peak of the mains.
fn select_busy_rows(home: &Table) -> Table {
    let mains = home.column(&"mains.p".into()).unwrap();
    let peak_row = (ROW_COUNT..home.len() - ROW_COUNT)
        .max_by(|a, b| mains[*a].total_cmp(&mains[*b]))
        .unwrap();
    home.rows(peak_row - ROW_COUNT / 2..peak_row + ROW_COUNT / 2)
}

/// Returns the columns of `table` that `names` lists, as a `[rows, columns]` tensor.
fn to_tensor(table: &Table, names: &[wattsplit_signal::Name]) -> Tensor {
    Tensor::from_fn(vec![table.len(), names.len()], |index| {
        table.column(&names[index[1]]).unwrap()[index[0]].into()
    })
}

fn build_inputs(model: &Model, table: &Table) -> HashMap<String, Tensor> {
    let clock = Tensor::from_fn(vec![table.len()], |index| {
        (table.times()[index[0]] / SECOND % 86_400) as f64
    });
    HashMap::from([
        ("mains".to_owned(), to_tensor(table, &model.card().inputs)),
        ("clock".to_owned(), clock),
    ])
}

fn export_graph(model: &Model, form: Form) -> proto::Graph {
    proto::Model::decode(&export(model, form).unwrap()[..])
        .unwrap()
        .graph
}

fn run_step_form(model: &Model, table: &Table) -> Vec<f64> {
    let graph = export_graph(model, Form::Step);
    let state_shape = graph
        .input
        .iter()
        .find(|input| input.name == "state")
        .unwrap()
        .get_shape();
    let mut state = Tensor::from_fn(state_shape, |_| 0.0);
    let mut estimates = Vec::new();
    for row in 0..table.len() {
        let mut inputs = build_inputs(model, &table.rows(row..row + 1));
        inputs.insert("state".to_owned(), state);
        let mut outputs = run_graph(&graph, inputs);
        state = outputs.remove("next_state").unwrap();
        if row >= model.card().lookahead {
            estimates.extend(&outputs["estimate"].values);
        }
    }
    estimates
}

#[track_caller]
fn assert_both_forms_match_split(model: &Model, home: &Table) {
    let table = select_busy_rows(home);
    let card = model.card();
    let estimate = model
        .split(
            &table,
            &SplitOptions {
                precision: Some(Precision::F32),
                ..Default::default()
            },
        )
        .unwrap();
    let expected = to_tensor(&estimate, &card.appliance_names().collect::<Vec<_>>());
    assert!(
        expected
            .values
            .iter()
            .any(|watts| *watts > 100.0 * TOLERANCE_WATTS),
        "the estimates are all near 0"
    );

    let batch = run_graph(
        &export_graph(model, Form::Batch),
        build_inputs(model, &table),
    )
    .remove("estimate")
    .unwrap();
    assert_eq!(batch.shape, expected.shape);
    let steps = run_step_form(model, &table);
    assert_eq!(
        steps.len(),
        (ROW_COUNT - card.lookahead) * card.appliances.len()
    );
    for (form, values) in [("batch", batch.values), ("step", steps)] {
        for (index, (actual, expected)) in values.iter().zip(&expected.values).enumerate() {
            assert!(
                (actual - expected).abs() <= TOLERANCE_WATTS,
                "{form} form, value {index}: {actual} for {expected}"
            );
        }
    }
}

#[test]
fn wattnet_with_a_clock_and_lookahead_matches_split() {
    let home = simulate_home();
    let model = train_model(&home, &build_options(ModelKind::Wattnet, 5));
    assert!(model.network().unwrap().0.encoder.uses_clock());
    assert_both_forms_match_split(&model, &home);
}

#[test]
fn denoised_wattnet_matches_split() {
    let home = simulate_home();
    let options = TrainOptions {
        denoised: true,
        inputs: vec!["p".to_owned()],
        ..build_options(ModelKind::Wattnet, 0)
    };
    assert_both_forms_match_split(&train_model(&home, &options), &home.denoised(&[]).unwrap());
}

#[test]
fn wavenilm_matches_split() {
    let home = simulate_home();
    assert_both_forms_match_split(
        &train_model(&home, &build_options(ModelKind::Wavenilm, 0)),
        &home,
    );
}

#[test]
fn sshmm_export_is_rejected() {
    let model = train_model(
        &simulate_home(),
        &TrainOptions {
            model: ModelKind::Sshmm,
            ..Default::default()
        },
    );
    assert!(
        export(&model, Form::Batch)
            .unwrap_err()
            .to_string()
            .contains("has no ONNX form")
    );
}
