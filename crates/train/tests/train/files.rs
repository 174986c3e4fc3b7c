//! The model file.

use std::collections::HashMap;

use safetensors::SafeTensors;
use serde_json::{Value, json};
use wattsplit_models::{Model, SplitOptions};
use wattsplit_signal::ErrorKind;

use crate::support::*;

fn read_document(bytes: &[u8]) -> Value {
    let (_, header) = SafeTensors::read_metadata(bytes).unwrap();
    serde_json::from_str(&header.metadata().as_ref().unwrap()["wattsplit"]).unwrap()
}

/// Returns `bytes` with the metadata at the JSON `pointer` replaced by `value`.
fn replace_json_value(bytes: &[u8], pointer: &str, value: Value) -> Vec<u8> {
    let mut document = read_document(bytes);
    *document.pointer_mut(pointer).unwrap() = value;
    let metadata = HashMap::from([("wattsplit".to_owned(), document.to_string())]);
    safetensors::serialize(
        SafeTensors::deserialize(bytes).unwrap().tensors(),
        Some(metadata),
    )
    .unwrap()
}

/// Appends the JSON pointers of `value` and all descendants to `found`.
fn collect_pointers(value: &Value, pointer: String, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, item)| collect_pointers(item, format!("{pointer}/{key}"), found)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| collect_pointers(item, format!("{pointer}/{index}"), found)),
        _ => {}
    }
    found.push(pointer);
}

#[test]
fn save_and_load_round_trips() {
    let directory = tempfile::tempdir().unwrap();
    let table = build_home(2, 50);
    let path = directory.path().join("model.safetensors");
    for model in MODELS.iter() {
        model.save(&path).unwrap();
        let loaded = Model::load(&path).unwrap();
        assert!(loaded.card() == model.card() && loaded.to_bytes() == model.to_bytes());
        assert_eq!(split_table(&loaded, &table), split_table(model, &table));
    }
    assert_rejected(
        Model::load(directory.path().join("absent")),
        "absent: cannot read",
    );
    assert_rejected(
        MODELS[0].save(directory.path().join("absent/model")),
        "cannot write",
    );
}

#[test]
fn truncated_foreign_newer_or_inconsistent_file_is_rejected() {
    let bytes = MODELS[0].to_bytes();
    for length in (0..bytes.len()).step_by(997).chain([1, 8, bytes.len() - 1]) {
        assert_rejected(Model::from_bytes(&bytes[..length]), "truncated");
    }
    assert_rejected(
        Model::from_bytes(&[&[0xff; 8], &bytes[8..]].concat()),
        "corrupt",
    );
    assert_rejected(
        Model::from_bytes(&[&bytes[..bytes.len() - 4], &f32::NAN.to_le_bytes()].concat()),
        "not finite",
    );
    let foreign =
        safetensors::serialize(SafeTensors::deserialize(&bytes).unwrap().tensors(), None).unwrap();
    assert_rejected(Model::from_bytes(&foreign), "another program");
    assert_rejected(
        Model::from_bytes(&replace_json_value(&bytes, "/format", json!(99))),
        "upgrade",
    );
    for (pointer, value, expected) in [
        ("/card/kind", json!("../sshmm"), "card.kind must be"),
        (
            "/card/inputs/0",
            json!("heater"),
            "card.inputs cannot contain",
        ),
        (
            "/card/appliances/0/name",
            json!("time"),
            "card.appliances cannot contain",
        ),
        (
            "/card/appliances/0/name",
            json!("pump"),
            "card.appliances contains pump twice",
        ),
        ("/card/fallbacks", json!([]), "card.fallbacks must have"),
        ("/card/lookahead", json!(1_u64 << 40), "card.lookahead is"),
        ("/card/max_gap", json!(i64::MAX), "card.max_gap is"),
        ("/card/timezone", json!("../../etc"), "card.timezone is"),
        (
            "/neural/encoder/lags",
            json!([1]),
            "neural.encoder does not match",
        ),
        (
            "/neural/decoder/head/loads",
            json!([]),
            "neural.decoder does not match",
        ),
    ] {
        assert_rejected(
            Model::from_bytes(&replace_json_value(&bytes, pointer, value)),
            expected,
        );
    }
}

#[test]
fn estimates_do_not_depend_on_the_architecture_name() {
    let table = build_home(2, 50);
    for model in MODELS.iter() {
        for kind in ["sshmm", "cnn", "future-model"] {
            let bytes = replace_json_value(&model.to_bytes(), "/card/kind", json!(kind));
            assert_eq!(
                split_table(&Model::from_bytes(&bytes).unwrap(), &table),
                split_table(model, &table)
            );
        }
    }
}

#[test]
fn mutated_file_is_rejected_or_gives_finite_estimates() {
    let numbers = [
        json!(0),
        json!(1),
        json!(3),
        json!(-1),
        json!(1e39),
        json!(1e-44),
        json!(1_u64 << 31),
        json!(u64::MAX),
    ];
    let table = build_irregular_home(120).rows(60..85);
    let mut random = fastrand::Rng::with_seed(1);
    for (model, trial_count) in MODELS.iter().zip([600, 300, 60, 200]) {
        let bytes = model.to_bytes();
        let mut pointers = Vec::new();
        let mut accepted = 0;
        let document = read_document(&bytes);
        collect_pointers(&document, String::new(), &mut pointers);
        for _ in 0..trial_count {
            let pointer = &pointers[random.usize(..pointers.len())];
            let value = match document.pointer(pointer).unwrap() {
                Value::Number(_) => numbers[random.usize(..numbers.len())].clone(),
                Value::Array(items) => items
                    .iter()
                    .cycle()
                    .take(random.usize(..items.len() + 2))
                    .cloned()
                    .collect(),
                Value::Bool(is_set) => json!(!is_set),
                _ => document
                    .pointer(&pointers[random.usize(..pointers.len())])
                    .unwrap()
                    .clone(),
            };
            let mut malformed = replace_json_value(&bytes, pointer, value);
            let byte = malformed.len() - 1 - random.usize(..64);
            malformed[byte] = random.u8(..);
            match Model::from_bytes(&malformed)
                .and_then(|model| model.split(&table, &SplitOptions::default()))
            {
                Ok(estimate) => {
                    accepted += 1;
                    assert!(
                        estimate
                            .columns()
                            .iter()
                            .flat_map(|item| &item.values)
                            .all(|value| value.is_finite()),
                        "{pointer}"
                    );
                }
                Err(error) => assert_eq!(error.kind(), ErrorKind::Input, "{pointer}"),
            }
        }
        assert!(
            (1..trial_count).contains(&accepted),
            "{}: {accepted}",
            model.card().kind
        );
    }
}
