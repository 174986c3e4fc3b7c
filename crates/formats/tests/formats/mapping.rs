//! Selecting, naming and summing columns, and merging files.

use wattsplit_formats::{Mapping, draft_mapping};

use super::*;

fn build_solar_fixture() -> Fixture {
    create_fixture(format_lines(
        "when,in-1,out,pv,Plug A,Plug B,Outside (°C)",
        2,
        MINUTE,
        |_, time| format!("{time},1.5,0.25,2,60,40,7"),
    ))
}

const SOLAR: &str =
    "units = {'in-1' = 'kW', out = 'kW', pv = 'kW'}\n[columns]\nmains = 'in-1 - out + PV'\n";

#[test]
fn the_mains_as_a_sum() {
    let table = build_solar_fixture()
        .with_mapping(&format!(
            "{SOLAR}lights = 'plug *'\n'extra.temperature' = 'outside'"
        ))
        .read_table();
    assert_eq!(
        list_names(&table),
        ["mains.p", "lights", "extra.temperature"]
    );
    for (name, value) in [
        ("mains.p", 3250.0),
        ("lights", 100.0),
        ("extra.temperature", 7.0),
    ] {
        assert_column(&table, name, &[value; 2]);
    }
}

#[test]
fn columns_are_picked_and_dropped() {
    assert_eq!(
        list_names(
            &build_solar_fixture()
                .with_mapping(&format!("only = true\n{SOLAR}fridge = 'plug_b'"))
                .read_table()
        ),
        ["mains.p", "fridge"]
    );
    assert_eq!(
        list_names(
            &build_solar_fixture()
                .with_mapping(&format!("drop = ['plug a']\n{SOLAR}"))
                .read_table()
        ),
        ["mains.p", "plug_b"]
    );
    let mut inputs = build_solar_fixture().with_mapping(SOLAR);
    inputs.options.inputs_only = true;
    assert_eq!(list_names(&inputs.read_table()), ["mains.p"]);
    assert_column(&inputs.read_table(), "mains.p", &[3250.0; 2]);
}

#[test]
fn solar_from_another_file_is_added_to_the_net_mains() {
    let fixture = create_named_fixture("net.csv", format_series("mains", MINUTE, &[-300.0; 2]))
        .with_file("roof.csv", format_series("solar (kW)", MINUTE, &[1.0; 2]));
    let table = fixture
        .with_mapping("columns.mains = 'mains + solar'")
        .read_table();
    assert_eq!(list_names(&table), ["mains.p"]);
    assert_column(&table, "mains.p", &[700.0; 2]);
}

#[test]
fn mapping_error_names_the_setting() {
    build_solar_fixture()
        .with_mapping("columns.mains = 'in-1 - exprt'")
        .assert_rejected(&["exprt", "Plug A"]);
    build_solar_fixture()
        .with_mapping("units.plug_c = 'kW'")
        .assert_rejected(&["plug_c", "Plug A"]);
    build_solar_fixture()
        .with_mapping("drop = ['plug_c']")
        .assert_rejected(&["plug_c"]);
    build_solar_fixture()
        .with_mapping("units.pv = 'horses'")
        .assert_rejected(&["horses", "kW"]);
    build_solar_fixture()
        .with_mapping("kinds.pv = 'counter'")
        .assert_rejected(&["pv", "unit"]);

    let unknown = create_named_fixture("mapping.toml", "timzone = 'UTC'");
    assert!(
        Mapping::load(&unknown.paths[0])
            .unwrap_err()
            .to_string()
            .contains("timzone")
    );
}

#[test]
fn two_mains_candidates_are_rejected() {
    let fixture = create_fixture(format_lines(
        "time,Grid (W),House (W)",
        2,
        MINUTE,
        |_, time| format!("{time},100,900"),
    ));
    fixture.assert_rejected(&["Grid (W), House (W)", "--mains"]);
    let table = fixture
        .with_mapping("columns.mains = 'House (W)'")
        .read_table();
    assert_eq!(list_names(&table), ["mains.p"]);
    assert_column(&table, "mains.p", &[900.0; 2]);
}

#[test]
fn draft_mapping_reads_previously_rejected_input() {
    let fixture = create_fixture(
        "date,power,boiler energy\n01/03/2024 01:00,1.5,7.0\n01/03/2024 02:00,2.5,7.5\n01/03/2024 03:00,2.5,8.5\n",
    );
    fixture.assert_rejected(&[]);
    let toml = draft_mapping(&fixture.paths, &fixture.options).unwrap();
    let fixture = fixture.with_mapping(&toml);
    assert_column(&fixture.read_table(), "mains.p", &[1500.0, 2500.0, 2500.0]);
    assert_column(&fixture.read_table(), "boiler", &[500.0, 1000.0, NAN]);
    let table = fixture.read_table();
    assert_eq!(
        fixture
            .with_mapping(&toml.replace("# \"", "\""))
            .read_table(),
        table
    );
}

#[test]
fn a_draft_holds_labels_with_quotes_and_backslashes() {
    let fixture = create_fixture(format_lines(
        r#"time,power (W),Bob's 55" TV\hifi (W)"#,
        2,
        MINUTE,
        |_, time| format!("{time},500,90"),
    ));
    let table = fixture.read_table();
    let toml = draft_mapping(&fixture.paths, &fixture.options).unwrap();
    assert_eq!(fixture.with_mapping(&toml).read_table(), table);
}

#[test]
fn files_of_different_periods_merge_and_are_named_after_themselves() {
    let fixture = create_named_fixture(
        "house.csv",
        format_series("power", 10 * SECOND, &[500.0; 18]),
    )
    .with_file(
        "kettle_2024-03.csv",
        format_series("power", MINUTE, &[0.0, 2000.0]),
    );
    assert_column(&fixture.read_table(), "mains.p", &[500.0; 3]);
    assert_column(&fixture.read_table(), "kettle", &[0.0, 2000.0, NAN]);
    let fixture = create_named_fixture("a.csv", format_series("power", MINUTE, &[500.0; 2]))
        .with_file("b.csv", format_series("power", MINUTE, &[90.0; 2]));
    fixture.assert_rejected(&["a.csv", "b.csv", "--column"]);
    let table = fixture
        .with_mapping("columns = {mains = 'a', fridge = 'b:power'}")
        .read_table();
    assert_column(&table, "mains.p", &[500.0; 2]);
    assert_column(&table, "fridge", &[90.0; 2]);
}

#[test]
fn overlapping_exports_and_daily_files_are_one_table() {
    let text = format_lines("time,mains.p,fridge", 100, 10 * SECOND, |row, time| {
        format!("{time},{},{}", 100 + row, row % 7)
    });
    let rows: Vec<&str> = text.split_inclusive('\n').collect();
    let part = |range: std::ops::Range<usize>| rows[0].to_owned() + &rows[range].concat();
    let parts = create_named_fixture("2024-03-02.csv", part(40..100))
        .with_file("2024-03-01.csv", part(1..52))
        .with_file("2024-03-03.csv", part(100..101));
    let parts = parts
        .with_file("2024-03-04.csv", part(1..1))
        .with_file("2024-03-05.csv", "")
        .with_file(".hidden.csv", "x")
        .with_directory_input()
        .with_period("1m");
    assert_eq!(
        parts.read_table(),
        create_fixture(&text).with_period("1m").read_table()
    );
    parts.assert_warning("dropped 12 duplicate rows");
}

#[test]
fn a_long_table_with_units() {
    let text = "time,sensor,value,unit\n2024-03-01T00:00:00Z,mains,1.5,kW\n2024-03-01T00:00:00Z,fridge,90,W\n2024-03-01T00:00:00Z,hall,19,°C\n";
    let table = create_fixture(text).read_table();
    assert_eq!(list_names(&table), ["mains.p", "fridge"]);
    assert_column(&table, "mains.p", &[1500.0]);
}
