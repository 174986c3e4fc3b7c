//! How the commands read estimates, mapped meter ids and held values.

use super::*;

/// Returns a directory with `rec/home.csv` and a `model` trained on it.
fn create_trained_home() -> Desk {
    let desk = Desk(TempDir::new().unwrap());
    fs::create_dir(desk.0.path().join("rec")).unwrap();
    desk.output("simulate --days 3 --period 5m -o rec/home.csv");
    desk.output("train rec --model sshmm --inputs p --appliances fridge -o model");
    desk
}

#[test]
fn estimate_in_the_data_directory_is_neither_label_nor_truth() {
    let desk = create_trained_home();
    let expected_table = desk.output("convert rec -o -");
    desk.output("split model rec -o estimate.csv");
    let expected_score = desk.output("score estimate.csv rec --json");
    // Its name sorts first, so its cells would win over the measured ones.
    fs::rename(
        desk.0.path().join("estimate.csv"),
        desk.0.path().join("rec/estimate.csv"),
    )
    .unwrap();
    desk.output("split model rec --totals day -o totals.parquet");
    fs::rename(
        desk.0.path().join("totals.parquet"),
        desk.0.path().join("rec/totals.parquet"),
    )
    .unwrap();
    assert!(desk.output("convert rec -o -") == expected_table);
    assert_eq!(
        desk.output("score rec/estimate.csv rec --json"),
        expected_score
    );
    desk.output("report rec/estimate.csv rec -o report.html");
}

#[test]
fn mapped_meter_column_gives_all_meters() {
    let desk = create_trained_home();
    let home = desk.output("convert rec --appliances fridge -o -");
    let (header, rows) = home.split_once('\n').unwrap();
    let rows: String = rows
        .lines()
        .map(|row| format!("a,{row}\nb,{row}\n"))
        .collect();
    fs::write(
        desk.0.path().join("plain.csv"),
        format!("meter_id,{header}\n{rows}"),
    )
    .unwrap();
    fs::write(
        desk.0.path().join("long.csv"),
        format!("service_point,{header}\n{rows}"),
    )
    .unwrap();
    fs::write(
        desk.0.path().join("mapping.toml"),
        "columns.meter_id = 'service_point'",
    )
    .unwrap();
    for command in ["split model", "convert"] {
        let expected = desk.output(&format!("{command} plain.csv -o -"));
        assert!(expected.contains("\na,") && expected.contains("\nb,"));
        for flag in ["--column meter_id=service_point", "--mapping mapping.toml"] {
            assert!(
                desk.output(&format!("{command} long.csv {flag} -o -")) == expected,
                "{command} {flag}"
            );
        }
    }
    desk.output("train plain.csv --model sshmm -o plain-model");
    desk.output("train long.csv --column meter_id=service_point --model sshmm -o long-model");
    assert!(desk.output("split long-model rec") == desk.output("split plain-model rec"));
}
