//! Tests that a network description from a model file is either rejected or runs.

use serde_json::{Value, json};
use wattsplit_engine::{CompiledNetwork, Layer, Network, Precision, Shape, SimdLevel, Trainer};

use crate::samples::{self, SquaredErrorExample};
use crate::support::{compute_gradient, run_new_stream};

fn parse_network(side: usize, width: usize, layers: Value) -> Result<Network, serde_json::Error> {
    serde_json::from_value(json!({"input": {"side": side, "width": width}, "layers": layers}))
}

fn build_dense_json(node: usize, delays: &[usize], width: usize) -> Value {
    let source = json!({"value": node, "delays": delays});
    json!({"op": "dense", "sources": [source], "width": width, "relu": true})
}

#[test]
fn description_round_trips() {
    for seed in 0..9 {
        let (network, ..) = samples::sample_network(seed, 0.1);
        assert_eq!(
            serde_json::from_str::<Network>(&serde_json::to_string(&network).unwrap()).unwrap(),
            network
        );
    }
}

#[test]
fn malformed_descriptions_are_rejected() {
    let first = build_dense_json(0, &[0], 4);
    let conv = |kernel: [usize; 2], width: usize| {
        json!({
            "op": "conv2d", "input": 0, "kernel": kernel, "width": width, "relu": true
        })
    };
    let pool = |input: usize, size: usize| json!({"op": "max_pool", "input": input, "size": size});
    let norm = |input: usize| json!({"op": "batch_norm", "input": input});
    assert!(
        parse_network(1, 4, json!([first])).is_ok()
            && parse_network(8, 4, json!([conv([3, 3], 4), pool(1, 2)])).is_ok()
    );
    let chain: Vec<Value> = (0..2_000)
        .map(|node| build_dense_json(node, &[0], 1))
        .collect();
    let vectors = [
        ("no layers", json!([])),
        ("too many layers", json!(chain)),
        ("an unknown layer", json!([{"op": "attention"}])),
        (
            "an unknown field",
            json!([{"op": "rms_norm", "input": 0, "scale": 2}]),
        ),
        ("a self-reference", json!([build_dense_json(1, &[0], 4)])),
        (
            "a node index out of range",
            json!([build_dense_json(usize::MAX, &[0], 4)]),
        ),
        ("an unused layer", json!([first, first])),
        (
            "no sources",
            json!([{"op": "dense", "sources": [], "width": 4, "relu": true}]),
        ),
        ("no delays", json!([build_dense_json(0, &[], 4)])),
        (
            "too many taps",
            json!([build_dense_json(0, &[0; 1_000], 4)]),
        ),
        ("a long delay", json!([build_dense_json(0, &[1 << 40], 4)])),
        (
            "the maximum delay",
            json!([build_dense_json(0, &[usize::MAX], 4)]),
        ),
        ("no width", json!([build_dense_json(0, &[0], 0)])),
        (
            "the maximum width",
            json!([build_dense_json(0, &[0], usize::MAX)]),
        ),
        (
            "too many weights",
            json!([
                build_dense_json(0, &[0], 1 << 15),
                build_dense_json(1, &[0], 1 << 15)
            ]),
        ),
        (
            "unequal widths",
            json!([build_dense_json(0, &[0], 5), {"op": "add", "input": 1, "skip": 0, "delay": 0}]),
        ),
        (
            "a node gating itself",
            json!([{"op": "gate", "signal": 0, "gate": 0, "dropout": 0.0}]),
        ),
        (
            "a dropout rate of 1",
            json!([first, {"op": "gate", "signal": 0, "gate": 1, "dropout": 1.0}]),
        ),
        (
            "a minimum update rate of 0",
            json!([first, {"op": "recurrence", "input": 0, "gate": 1, "floor": 0.0}]),
        ),
        ("pooling a vector", json!([pool(0, 2)])),
    ];
    for (case, layers) in vectors {
        assert!(parse_network(1, 4, layers).is_err(), "{case}");
    }
    let images = [
        ("an image as the output", json!([conv([3, 3], 4)])),
        ("a dense layer on an image", json!([first])),
        ("an empty kernel", json!([conv([0, 3], 4), pool(1, 2)])),
        (
            "a huge kernel",
            json!([conv([3, usize::MAX], 4), pool(1, 2)]),
        ),
        (
            "too many channels",
            json!([conv([3, 3], 1 << 20), pool(1, 2)]),
        ),
        ("two norms in a row", json!([norm(0), norm(1), pool(2, 2)])),
        (
            "an image read twice",
            json!([pool(0, 2), pool(0, 2), {"op": "add", "input": 1, "skip": 2, "delay": 0}]),
        ),
        ("an empty pool", json!([pool(0, 0)])),
        ("a huge pool", json!([pool(0, usize::MAX)])),
    ];
    for (case, layers) in images {
        assert!(parse_network(8, 4, layers).is_err(), "{case}");
    }
    for (side, width) in [
        (0, 1),
        (2, 0),
        (usize::MAX, 1),
        (2, usize::MAX),
        (256, 1 << 20),
    ] {
        assert!(
            parse_network(side, width, json!([pool(0, 2)])).is_err(),
            "an input of {side} and {width}"
        );
    }
}

#[test]
fn a_very_wide_network_runs_in_small_blocks() {
    let network = parse_network(
        1,
        1,
        json!([
            build_dense_json(0, &[0], 1 << 20),
            build_dense_json(1, &[0], 1)
        ]),
    )
    .unwrap();
    let compiled = CompiledNetwork::new(
        &network,
        &vec![0.0; network.storage_len()],
        Precision::F32,
        SimdLevel::detect(),
    );
    let memory = allocation_counter::measure(|| {
        assert_eq!(run_new_stream(&compiled, &[1.0; 40]), [0.0; 40])
    });
    assert!(memory.bytes_max < 1 << 26, "{memory:?}");
}

fn collect_numbers<'a>(value: &'a mut Value, numbers: &mut Vec<&'a mut Value>) {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| collect_numbers(item, numbers)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| collect_numbers(field, numbers)),
        Value::Number(_) => numbers.push(value),
        _ => {}
    }
}

#[test]
fn corrupt_description_is_rejected_or_runs() {
    let mut accepted = 0;
    for seed in 0..900 {
        let (network, _, mut rng) = samples::sample_network(seed, 0.1);
        let mut description = serde_json::to_value(network).unwrap();
        let mut numbers = Vec::new();
        collect_numbers(&mut description, &mut numbers);
        *rng.choice(numbers).unwrap() = json!(rng.choice([0, 1, 2, 3, 7, 16, 1 << 31, u64::MAX]));
        let Ok(network) = serde_json::from_value::<Network>(description) else {
            continue;
        };
        let parameters = network.initialise_parameters(0);
        let batch = [SquaredErrorExample::new_random(&mut rng, &network, 5)];
        let output = run_new_stream(
            &CompiledNetwork::new(&network, &parameters, Precision::F32, SimdLevel::detect()),
            &batch[0].input,
        );
        let (_, gradient) = compute_gradient(
            &mut Trainer::new(&network, Precision::F32, SimdLevel::detect()),
            &parameters,
            0,
            &batch,
        );
        assert!(
            output
                .iter()
                .chain(&gradient)
                .all(|value| value.is_finite()),
            "seed {seed}"
        );
        accepted += 1;
    }
    assert!((100..800).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn convolution_too_large_for_fourier_domain_is_rejected() {
    let network = |width| {
        let convolution = |input| Layer::Conv2d {
            input,
            kernel: [1, 1],
            channel_count: width,
            relu: true,
        };
        let layers = vec![
            convolution(0),
            convolution(1),
            Layer::MaxPool { input: 2, size: 2 },
        ];
        Network::new(
            Shape {
                side: 2,
                channel_count: 1,
            },
            layers,
        )
    };
    assert!(network(1_024).is_ok());
    assert!(
        network(2_048)
            .unwrap_err()
            .to_string()
            .contains("too large")
    );
}
