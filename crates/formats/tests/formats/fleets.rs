//! Many meters in one table or directory.

use wattsplit_formats::{
    FleetMeter, TableWriter, Values, is_fleet, open_frame_fleet, read_fleet_chunks, write,
};

use super::*;

/// Returns the mains or the error of each meter.
pub fn read_meters(fixture: &Fixture) -> Vec<(String, Result<Vec<f32>, String>)> {
    assert!(is_fleet(&fixture.paths, &fixture.options));
    let mut actual = Vec::new();
    read_fleet_chunks(&fixture.paths, &fixture.options, &mut |meter, chunk| {
        actual.push((
            meter.to_owned(),
            chunk
                .map(|table| table.columns()[0].values.clone())
                .map_err(|error| error.to_string()),
        ));
        Ok(())
    })
    .unwrap();
    actual
}

#[test]
fn failed_meter_does_not_affect_other_meters() {
    let fixture = create_fixture(format_lines(
        "meter_id,time,mains.p",
        2,
        MINUTE,
        |row, time| format!("007,{time},10{row}\nbad,{time},x{row}\nc,{time},30{row}"),
    ));
    let actual = read_meters(&fixture);
    assert_eq!(
        [&actual[0], &actual[2]],
        [
            &("007".into(), Ok(vec![100.0, 101.0])),
            &("c".into(), Ok(vec![300.0, 301.0]))
        ]
    );
    assert!(actual[1].1.as_ref().unwrap_err().contains("line 3"));
    fixture.assert_rejected(&["several meters", "--meter"]);
    assert_column(
        &fixture.with_mapping("meter = 'c'").read_table(),
        "mains.p",
        &[300.0, 301.0],
    );
}

#[test]
fn a_fleet_reads_back_from_parquet() {
    let table = create_fixture(format_series("mains", MINUTE, &[100.0, 200.0])).read_table();
    let fixture = create_named_fixture("fleet.parquet", "");
    let mut writer = TableWriter::create(&fixture.paths[0]).unwrap();
    ["a", "b"]
        .iter()
        .for_each(|meter| writer.write_meter(meter, &table).unwrap());
    writer.finish().unwrap();
    assert_eq!(
        read_meters(&fixture),
        ["a", "b"].map(|meter| (meter.to_owned(), Ok(vec![100.0, 200.0])))
    );
}

fn build_parquet_directory(names: &[&str]) -> Fixture {
    let mut fixture = create_named_fixture("_SUCCESS", "");
    for (name, watts) in names.iter().zip(100..) {
        fixture = fixture.with_file(name, "");
        write(
            fixture.paths.last().unwrap(),
            &create_fixture(format_series("mains", MINUTE, &[watts.into()])).read_table(),
        )
        .unwrap();
    }
    fixture
}

#[test]
fn parquet_directory_has_one_meter_per_file() {
    let fixture = build_parquet_directory(&["a.parquet", "c.parquet"])
        .with_file("b.parquet", "PAR1 cut off")
        .with_directory_input();
    let actual = read_meters(&fixture);
    assert_eq!(
        (&actual[0].1, actual[1].1.is_err(), &actual[2]),
        (&Ok(vec![100.0]), true, &("c".into(), Ok(vec![101.0])))
    );
    fixture.assert_rejected(&["a, b, c", "--meter"]);
    assert_column(
        &fixture.with_mapping("meter = 'c'").read_table(),
        "mains.p",
        &[101.0],
    );
    let partitioned =
        build_parquet_directory(&["meter_id=7/part-0.parquet", "meter_id=8/part-0.parquet"])
            .with_directory_input();
    assert_eq!(
        read_meters(&partitioned),
        [("7".into(), Ok(vec![100.0])), ("8".into(), Ok(vec![101.0]))]
    );
    for names in [
        ["house_1.parquet", "house_2.parquet"],
        ["house_1/power.parquet", "house_2/power.parquet"],
    ] {
        let homes = read_meters(&build_parquet_directory(&names).with_directory_input());
        assert_eq!(
            homes,
            [
                ("house_1".into(), Ok(vec![100.0])),
                ("house_2".into(), Ok(vec![101.0]))
            ]
        );
    }
    let monthly =
        build_parquet_directory(&["2024/03/a.parquet", "2024/04/a.parquet"]).with_directory_input();
    assert_eq!(read_meters(&monthly), [("a".into(), Ok(vec![100.0]))]);
    let daily = build_parquet_directory(&["2024-03-01.parquet", "2024-03-02.parquet"])
        .with_directory_input();
    assert!(!is_fleet(&daily.paths, &daily.options));
}

#[test]
fn mapping_names_the_meter_column() {
    let mapping = "columns.meter_id = 'service_point'";
    let expected = [
        ("7".to_owned(), Ok(vec![100.0, 101.0])),
        ("8".to_owned(), Ok(vec![200.0, 201.0])),
    ];
    let text = format_lines("Service Point,time,mains.p", 2, MINUTE, |row, time| {
        format!("7,{time},10{row}\n8,{time},20{row}")
    });
    assert_eq!(
        read_meters(&create_fixture(&text).with_mapping(mapping)),
        expected
    );
    assert_column(
        &create_fixture(&text)
            .with_mapping(&format!("meter = '8'\n{mapping}"))
            .read_table(),
        "mains.p",
        &[200.0, 201.0],
    );
    create_fixture(&text)
        .with_mapping("columns.meter_id = 'customer'")
        .assert_rejected(&["customer", "Service Point"]);

    let partitioned = build_parquet_directory(&[
        "service_point=7/part-0.parquet",
        "service_point=8/part-0.parquet",
    ]);
    assert_eq!(
        read_meters(&partitioned.with_directory_input().with_mapping(mapping)),
        [("7".into(), Ok(vec![100.0])), ("8".into(), Ok(vec![101.0]))]
    );

    let labels = ["service_point", "time", "mains.p"].map(String::from);
    let columns = [
        Values::Integers(&[7, 8, 7, 8]),
        Values::Instants(&[START, START, START + MINUTE, START + MINUTE]),
        Values::Singles(&[100.0, 200.0, 101.0, 201.0]),
    ];
    let options = create_fixture("").with_mapping(mapping).options;
    let (frame_meters, _) = open_frame_fleet(&labels, &columns, &options).unwrap();
    let read_meter = |meter: FleetMeter| {
        (
            meter.id.clone(),
            Ok(meter.read_whole(None).unwrap().table.columns()[0]
                .values
                .clone()),
        )
    };
    assert_eq!(
        Vec::from_iter(frame_meters.into_iter().map(read_meter)),
        expected
    );
}
