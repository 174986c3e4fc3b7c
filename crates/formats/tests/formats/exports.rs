//! The export layout of each supported product.

use std::io::Write;

use super::*;

#[test]
fn reads_emporia_export() {
    let text = "Time Bucket (America/New_York),My-Home-Mains_A (kWatts),My-Home-Mains_B (kWatts),My-Home-Mains_C (kWatts),\
                My-Home-Heat Pump-Heat Pump (kWatts),My-Home-Other-desk lamp? (kWatts),My-Home-Circuit_5 (kWatts)\n\
                03/08/2026 01:59:00,1.25,0.5,No CT,1.1,0.01,0\n03/08/2026 03:00:00,1.5,0.5,No CT,1.2,0.02,0\n";
    let table = create_fixture(text).read_table();
    assert_eq!(
        list_names(&table),
        [
            "mains.p",
            "mains.l1.p",
            "mains.l2.p",
            "heat_pump",
            "desk_lamp",
            "circuit_5"
        ]
    );
    assert_eq!(
        table
            .times()
            .iter()
            .map(|time| format_time(*time))
            .collect::<Vec<_>>(),
        ["2026-03-08T06:59:00Z", "2026-03-08T07:00:00Z"]
    );
    assert_column(&table, "mains.p", &[1750.0, 2000.0]);
    assert_column(
        &create_fixture(text.replace("kWatts", "kWhs")).read_table(),
        "heat_pump",
        &[66e3, 72e3],
    );
}

/// Six buckets of ten minutes at 600 W, and then twenty of a minute at 120 W, in blocks out of
/// order.
fn format_shelly_export(phase: &str) -> String {
    let row = |minute: i64, wh: i64| {
        format!(
            "2024-03-01 {:02}:{:02},{wh},0.00\n",
            minute / 60,
            minute % 60
        )
    };
    let (long, short): (String, String) = (
        (0..6).map(|n| row(10 * n, 100)).collect(),
        (60..80).map(|n| row(n, 2)).collect(),
    );
    format!(
        "Date/time UTC,Active energy Wh ({phase}),Returned energy Wh ({phase})\n{short}{long}{long}"
    )
}

#[test]
fn shelly_intervals_are_never_upsampled() {
    let fixture = create_fixture(format_shelly_export("A"));
    assert_eq!(list_minutes(&fixture.read_table()), Vec::from_iter(60..80));
    assert_column(&fixture.read_table(), "mains.p", &[120.0; 20]);
    fixture.assert_warning("too coarse for a period of 1m");
    let actual = fixture.inspect();
    let resolutions: Vec<_> = actual
        .resolutions
        .iter()
        .map(|actual| (actual.seconds, actual.rows, actual.in_table))
        .collect();
    assert_eq!(
        (resolutions, actual.duplicates),
        (vec![(Some(60.0), 20, true), (Some(600.0), 6, false)], 6)
    );
    assert_close(fixture.measure_kwh("mains.p"), 0.64);
    let phases = fixture
        .with_file("b.csv", format_shelly_export("B"))
        .with_period("10m")
        .read_table();
    assert_column(
        &phases,
        "mains.p",
        &[1200.0, 1200.0, 1200.0, 1200.0, 1200.0, 1200.0, 240.0, 240.0],
    );
}

#[test]
fn reads_shelly_pro_export() {
    let columns = [
        "total_act_energy",
        "total_act_ret_energy",
        "lag_react_energy",
        "lead_react_energy",
        "avg_voltage",
        "avg_current",
    ];
    let header: String = ["a", "b"]
        .iter()
        .flat_map(|phase| columns.map(|column| format!(",{phase}_{column}")))
        .collect();
    let text = format_lines(&format!("timestamp{header}"), 2, MINUTE, |row, _| {
        format!(
            "{},10,1,2,0.5,230,3,5,0,0,0,231,1",
            START / SECOND + 60 * row
        )
    });
    let table = create_fixture(text).read_table();
    for (name, value) in [
        ("mains.p", 840.0),
        ("mains.q", 90.0),
        ("mains.i", 4.0),
        ("mains.l2.v", 231.0),
    ] {
        assert_column(&table, name, &[value; 2]);
    }
}

#[test]
fn reads_homewizard_and_dsmr_reader_export() {
    let counters = "time,Import T1 kWh,Import T2 kWh,Export T1 kWh,Export T2 kWh\n\
                    2024-03-01 01:00,88350.274,10,20,30\n2024-03-01 01:15,88350.385,10.1,20,30\n2024-03-01 01:30,88350.385,10.1,20.5,30\n";
    create_fixture(counters).assert_rejected(&["--timezone"]);
    let table = create_fixture(counters)
        .with_timezone("Europe/Amsterdam")
        .read_table();
    assert_eq!(list_minutes(&table), [0, 15]);
    assert_column(&table, "mains.p", &[844.0, -2000.0]);
    let header = "Hour Start,Electricity 1 (Low),Electricity 2 (Normal),Electricity 1 Returned (Low),Electricity 2 Returned (Normal),Gas";
    let table = create_fixture(format_lines(header, 2, HOUR, |_, time| {
        format!("{time},0.2,0.1,0,0.05,7")
    }))
    .read_table();
    assert_eq!(list_names(&table), ["mains.p"]);
    assert_column(&table, "mains.p", &[250.0; 2]);
}

pub fn format_history(rows: &[(&str, &str, Time)]) -> String {
    let row = |(entity, state, second): &(&str, &str, Time)| {
        format!(
            "sensor.{entity},{state},{}\n",
            format_time(START + second * SECOND)
        )
    };
    format!(
        "entity_id,state,last_changed\n{}",
        rows.iter().map(row).collect::<String>()
    )
}

#[test]
fn home_assistant_holds_values_until_they_are_unavailable() {
    let fixture = create_fixture(
        format_history(&[
            ("house_power", "100", 0),
            ("house_power", "300", 90),
            ("house_power", "unavailable", 180),
            ("house_power", "500", 300),
            ("house_power", "500", 359),
            ("fridge_power", "90", 60),
            ("fridge_energy", "12.5", 60),
            ("hall_temperature", "19", 0),
        ]) + "light.hall,on,2024-03-01T00:00:10Z,ragged\n",
    );
    let table = fixture.with_period("1m").read_table();
    assert_eq!(list_names(&table), ["mains.p", "fridge"]);
    assert_column(&table, "mains.p", &[100.0, 200.0, 300.0, NAN, NAN, 500.0]);
    assert_column(&table, "fridge", &[NAN, 90.0, 90.0, 90.0, 90.0, 90.0]);
    let in_kw = create_fixture(format_history(&[
        ("house_power", "1.2", 0),
        ("house_power", "2.5", 60),
    ]));
    in_kw.assert_rejected(&["sensor.house_power", "--unit"]);
    assert_column(
        &in_kw.with_mapping("units.'*' = 'kW'").read_table(),
        "mains.p",
        &[1200.0, 2500.0],
    );
}

#[test]
fn home_assistant_hourly_means_are_never_upsampled() {
    let means = (1..=5).map(|hour| ("house_power", "1000", 3_600 * hour - hour % 2 * 20));
    let states = (0..=30).map(|minute| ("house_power", "600", 18_000 + 420 + 60 * minute));
    let fixture = create_fixture(format_history(&means.chain(states).collect::<Vec<_>>()));
    assert_eq!(
        list_minutes(&fixture.read_table()),
        Vec::from_iter(307..=337)
    );
    let resolutions: Vec<_> = fixture
        .inspect()
        .resolutions
        .iter()
        .map(|actual| (actual.seconds, actual.rows))
        .collect();
    assert_eq!(resolutions, [(None, 31), (Some(3_600.0), 5)]);
    assert_close(fixture.measure_kwh("mains.p"), 5.3);
    assert_column(
        &fixture.with_period("1h").read_table(),
        "mains.p",
        &[1000.0, 1000.0, 1000.0, 1000.0, 1000.0, 600.0],
    );
}

#[test]
fn iotawatt_and_emoncms_without_a_header() {
    let text = "1709251200, 500.5, null\n1709251260, 600, 90\nLimit exceeded at 1709251320\n";
    let fixture = create_fixture(text).with_mapping("header = ['time', 'mains', 'fridge']");
    assert_column(&fixture.read_table(), "fridge", &[NAN, 90.0]);
    fixture.assert_warning("cut this export short");
    assert_column(
        &create_fixture("1709251200000,500\n1709251210000,null\n1709251220000,70\n").read_table(),
        "mains.p",
        &[500.0, NAN, 70.0],
    );
    let counter: String = (0..20)
        .map(|row| format!("{},{}\n", 1_709_251_200 + 60 * row, 5_000 + row))
        .collect();
    create_fixture(counter).assert_rejected(&["counter", "--unit"]);
}

#[test]
fn influx_tables_have_separate_headers() {
    let text = "#group,false,false,false,false,true\n#datatype,string,long,dateTime:RFC3339,double,string\n#default,_result,,,,\n\
                ,result,table,_time,_value,_field\n,,0,2024-03-01T00:00:00Z,500,mains\n,,0,2024-03-01T00:01:00Z,600,mains\n\n\
                #default,_result,,fridge,,\n,result,table,_field,_value,_time\n,,1,,90,2024-03-01T00:01:00Z\n";
    for line_end in ["\n", "\r\n", "\r"] {
        let table = create_fixture(text.replace('\n', line_end)).read_table();
        assert_column(&table, "mains.p", &[500.0, 600.0]);
        assert_column(&table, "fridge", &[NAN, 90.0]);
    }
}

#[test]
fn influx_runs_end_where_a_tag_changes() {
    let line = |minute: usize, value: &str, plug: &str| {
        format!(",,0,2024-03-01T00:0{minute}:00Z,{value},W,{plug}\n")
    };
    let text = [
        ",result,table,_time,_value,_measurement,entity_id\n".to_owned(),
        line(0, "500", "mains"),
        line(1, "\"600\"", "mains"),
        line(2, "", "mains"),
        line(3, " 800 ", "mains"),
        line(0, "on", "door"),
        line(1, "off", "door"),
        line(1, "90", "mains_fridge"),
        line(2, "80", "mains_fridge"),
    ];
    let table = create_fixture(text.concat())
        .with_mapping("columns.fridge = 'mains_fridge'")
        .read_table();
    assert_eq!(list_names(&table), ["mains.p", "fridge"]);
    assert_column(&table, "mains.p", &[500.0, 600.0, NAN, 800.0]);
    assert_column(&table, "fridge", &[NAN, 90.0, 80.0, NAN]);
}

/// Quotes disable the fast path, so the quoted table is the reference.
#[test]
fn runs_in_a_long_table_read_as_single_lines_do() {
    let mut random = fastrand::Rng::with_seed(0);
    let values = [
        "5",
        "-12.5",
        "1234.5678",
        "123456789012345678",
        "1e3",
        "",
        " 7 ",
        "nan",
        "0.000001",
        "08",
    ];
    for case in 0..24 {
        let separator = [",", ";", "\t"][case % 3];
        let line_end = ["\n", "\r\n"][case / 3 % 2];
        let mut order = [0, 1, 2, 3];
        random.shuffle(&mut order);
        let mut rows = vec![["time", "name", "value", "unit"].map(String::from)];
        for minute in 0..60 {
            let time = match random.u8(..8) {
                0 => format!("2024-03-01T01:{minute:02}:00+01:00"),
                1 => format!("2024-03-01 00:{minute:02}:00.000Z"),
                _ => format!("2024-03-01T00:{minute:02}:00Z"),
            };
            let name = if minute % 20 < 12 { "mains" } else { "mains_2" };
            rows.push([
                time,
                name.into(),
                random.choice(values).unwrap().into(),
                "W".into(),
            ]);
        }
        let [plain, quoted] = ["", "\""].map(|quote| {
            let line = |row: &[String; 4]| {
                order
                    .map(|index| format!("{quote}{}{quote}", row[index]))
                    .join(separator)
            };
            let text: String = rows.iter().map(|row| line(row) + line_end).collect();
            format!(
                "{:?}",
                create_fixture(text)
                    .with_mapping("columns.fridge = 'mains_2'")
                    .read_table()
            )
        });
        assert_eq!(plain, quoted, "case {case}");
    }
}

#[test]
fn an_influx_table_may_change_between_the_blocks_of_a_large_file() {
    const ROWS: usize = 50_000;
    let times = || (0..ROWS).map(|row| (1_709_251_200 + 60 * row, row % 97));
    let mut text = ",result,table,_time,_value,_field\n".to_owned();
    text.extend(times().map(|(time, watts)| format!(",_result,0,{time},{},mains\n", 100 + watts)));
    text += "\n#default,_result,,fridge,,\n,result,table,_field,_time,_value\n";
    text.extend(times().map(|(time, watts)| format!(",_result,1,,{time},{watts}\n")));
    let table = create_fixture(text).read_table();
    assert_eq!(list_names(&table), ["mains.p", "fridge"]);
    for (name, base) in [("mains.p", 100), ("fridge", 0)] {
        assert_column(
            &table,
            name,
            &Vec::from_iter(times().map(|(_, watts)| (base + watts) as f32)),
        );
    }
}

#[test]
fn ampds2_in_both_layouts() {
    let meter = |watts: i32| {
        format!(
            "unix_ts,V,I,f,DPF,APF,P,Pt,Q,Qt,S,St\n1709251200,240,2,60,1,1,{watts},7,30,8,250,9\n"
        )
    };
    let by_meter = create_named_fixture("Electricity_WHE.csv", meter(900))
        .with_file("Electricity_HPE.csv", meter(200))
        .with_file("Water_WHW.csv", "x")
        .with_directory_input();
    let table = by_meter
        .with_mapping("columns.heat_pump = 'hpe'")
        .read_table();
    assert_eq!(
        list_names(&table),
        [
            "mains.p",
            "mains.q",
            "mains.s",
            "mains.i",
            "mains.v",
            "heat_pump",
            "heat_pump.q",
            "heat_pump.s",
            "heat_pump.i"
        ]
    );
    assert_column(&table, "heat_pump", &[200.0]);
    let wide = "UNIX_TS,WHE,MHE,HPE,UNE\n1709251200,900,800,200,5\n";
    let table = create_named_fixture("Electricity_P.csv", wide)
        .with_file("Electricity_Q.csv", wide.replace("200,5", "30,5"))
        .read_table();
    assert_eq!(list_names(&table), ["mains.p", "mains.q", "hpe", "hpe.q"]);
    assert_column(&table, "hpe.q", &[30.0]);
}

#[test]
fn reads_refit_export() {
    let header = (1..=9).fold("Time,Unix,Aggregate".to_owned(), |header, number| {
        format!("{header},Appliance{number}")
    }) + ",Issues";
    let text = format_lines(&header, 2, SECOND, |row, _| {
        format!(
            "2024-03-01 01:00:0{0},170925120{0},500,1,2,3,4,5,6,7,8,9,0",
            8 * row
        )
    });
    let houses = create_named_fixture("CLEAN_House1.csv", &text)
        .with_file("CLEAN_House2.csv", text.replace(",500,", ",700,"))
        .with_directory_input();
    houses.assert_rejected(&["1, 2", "--house"]);
    let table = houses.with_mapping("house = 2").read_table();
    assert_eq!(
        (table.times(), table.columns().len()),
        (&[START, START + 8 * SECOND][..], 10)
    );
    assert_column(&table, "mains.p", &[700.0; 2]);
}

#[test]
fn redd_reads_from_a_directory_and_from_a_zip_archive() {
    let channel = |step: usize, watts: i32| {
        (0..12)
            .step_by(step)
            .rev()
            .map(|second| format!("{} {watts}.00\n", 1_709_251_200 + second))
            .collect::<String>()
    };
    let labels = "1 mains\n2 mains\n3 lighting\n4 lighting\n".to_owned();
    let entries = [
        ("labels.dat", labels),
        ("channel_1.dat", channel(1, 300)),
        ("channel_2.dat", channel(1, 200)),
        ("channel_3.dat", channel(3, 10)),
        ("channel_4.dat", channel(3, 60)),
    ];
    let mut directory = create_named_fixture("README.txt", "REDD");
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in &entries {
        directory = directory.with_file(&format!("house_1/{name}"), text);
        zip.start_file(
            format!("low_freq/house_1/{name}"),
            zip::write::SimpleFileOptions::default(),
        )
        .unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    let table = directory.with_directory_input().read_table();
    assert_eq!(
        list_names(&table),
        [
            "mains.p",
            "mains.l1.p",
            "mains.l2.p",
            "lighting_1",
            "lighting_2"
        ]
    );
    assert_column(&table, "mains.p", &[500.0; 4]);
    assert_column(&table, "lighting_2", &[60.0; 4]);
    assert_eq!(
        create_named_fixture("redd.zip", zip.finish().unwrap().into_inner()).read_table(),
        table
    );
}

#[test]
fn uk_dale_prefers_its_whole_house_meter() {
    let house = create_named_fixture("labels.dat", "1 aggregate\n2 kettle\n")
        .with_file("channel_1.dat", "1709251200 999\n1709251206 999\n")
        .with_file("channel_2.dat", "1709251200 0\n1709251206 2000\n")
        .with_file("channel_2_button_press.dat", "1709251200 1\n");
    let house = house.with_directory_input();
    assert_column(&house.read_table(), "mains.p", &[999.0; 2]);
    let mains: String = (0..12)
        .map(|second| {
            format!(
                "{}.1 {} 640.5 241.2\n",
                1_709_251_200 + second,
                500 + second / 6
            )
        })
        .collect();
    let table = house
        .with_file("mains.dat", mains)
        .with_directory_input()
        .read_table();
    assert_column(&table, "mains.p", &[500.0, 501.0]);
    assert_column(&table, "mains.s", &[640.5; 2]);
}
