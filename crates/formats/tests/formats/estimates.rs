//! The output of `split` is never read as measurements.

use wattsplit_formats::{TableWriter, write};

use super::fleets::read_meters;
use super::*;

fn format_constant_rows(labels: &str, cells: &str) -> String {
    format_lines(labels, 3, MINUTE, |_, time| format!("{time},{cells}"))
}

fn build_measurements() -> Fixture {
    create_fixture(format_lines(
        "time,mains.p,fridge",
        3,
        MINUTE,
        |row, time| format!("{time},500,{}", ["90", "", ""][row as usize]),
    ))
}

#[test]
fn estimate_among_measurements_is_left_out() {
    let expected = build_measurements().read_table();
    for (labels, cells) in [
        ("time,fridge,other", "70,430"),
        ("time,fridge,fridge.on,fridge.low,fridge.high", "70,1,60,80"),
        ("time,hours,fridge_kwh,other_kwh", "24,1,9"),
    ] {
        let estimate = create_fixture(format_constant_rows(labels, cells));
        let (_, times, _) = expected.clone().into_parts();
        let values = cells.split(',').map(|cell| vec![cell.parse().unwrap(); 3]);
        let columns = labels
            .split(',')
            .skip(1)
            .zip(values)
            .map(|(name, values)| wattsplit_signal::Column::new(name, values));
        let table = Table::new(expected.period(), times, columns.collect()).unwrap();
        assert_eq!(estimate.read_table().len(), 3);
        for name in ["a.csv", "a.csv.gz", "a.parquet", "a.jsonl"] {
            let explicit = build_measurements().with_file(name, "");
            write(&explicit.paths[1], &table).unwrap();
            assert_eq!(explicit.read_table(), expected, "{labels} in {name}");
            let directory = explicit.with_directory_input();
            assert_eq!(directory.read_table(), expected, "{labels} in {name}");
            directory.assert_warning(&format!("{name}: it is an estimate"));
        }
    }
}

#[test]
fn estimate_in_a_fleet_directory_is_no_meter() {
    let fixture = create_named_fixture("a.parquet", "")
        .with_file("b.parquet", "")
        .with_file("0-estimate.parquet", "");
    fixture.paths[..2]
        .iter()
        .for_each(|path| write(path, &build_measurements().read_table()).unwrap());
    let mut writer = TableWriter::create(&fixture.paths[2]).unwrap();
    writer
        .write_meter(
            "a",
            &create_fixture(format_constant_rows("time,fridge,other", "70,430")).read_table(),
        )
        .unwrap();
    writer.finish().unwrap();
    let fixture = fixture
        .with_file("failures.csv", "meter_id,reason\nc,too coarse\n")
        .with_directory_input();
    assert_eq!(
        read_meters(&fixture),
        ["a", "b"].map(|id| (id.to_owned(), Ok(vec![500.0; 3])))
    );
}

#[test]
fn plug_files_and_estimates_alone_are_read() {
    let with_plug = build_measurements()
        .with_file("plug.csv", format_constant_rows("time,kettle", "5"))
        .with_directory_input();
    assert_column(&with_plug.read_table(), "kettle", &[5.0; 3]);
    let with_measured_remainder =
        create_fixture(format_constant_rows("time,mains.p,other", "500,400"))
            .with_file("plug.csv", format_constant_rows("time,kettle", "5"));
    assert_eq!(
        list_names(&with_measured_remainder.read_table()),
        ["mains.p", "other", "kettle"]
    );
    let estimates =
        create_named_fixture("a.csv", format_constant_rows("time,fridge,other", "70,430"))
            .with_file("b.csv", format_constant_rows("time,kettle,other", "5,430"));
    assert_eq!(
        list_names(&estimates.with_directory_input().read_table()),
        ["fridge", "other", "kettle"]
    );
}
