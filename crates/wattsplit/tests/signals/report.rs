use crate::*;

/// A Friday and a Saturday in which a heater draws 1 kW throughout, beside 100 W of other load.
fn steady() -> Folder {
    let folder = Folder::new();
    let row = |hour: u32| {
        format!(
            "2024-01-{:02}T{:02}:00:00Z,1000,100\n",
            5 + hour / 24,
            hour % 24
        )
    };
    folder.write(
        "estimate.csv",
        "time,heater,other\n".to_owned() + &(0..48).map(row).collect::<String>(),
    );
    folder
}

#[test]
fn a_tariff_prices_each_hour_by_the_homes_clock() {
    let folder = steady();
    for (options, heater) in [
        ("--tariff 0.25", "12.00"),
        ("--tariff 1,23:00-07:00=0", "32.00"),
        ("--tariff 1,sat-sun=0", "24.00"),
        ("--tariff 1,sat-sun=0 --timezone Asia/Tokyo", "15.00"),
        ("--tariff 1,sat-sun=0 --timezone Asia/Kolkata", "18.50"),
        ("--tariff 1,sat=0,12-13=-2 --currency €", "€19.00"),
    ] {
        folder.run(&format!("report estimate.csv {options} -o page.html"));
        let page = String::from_utf8(folder.read("page.html")).unwrap();
        assert!(
            page.contains(&format!("<td>48.0\u{a0}kWh</td><td>{heater}</td>")),
            "{options}"
        );
    }
}

#[test]
fn what_cannot_be_reported_is_refused_with_the_reason() {
    let folder = steady();
    folder.write(
        "mains.csv",
        "time,mains\n2024-01-05T00:00:00Z,5\n2024-01-05T01:00:00Z,5\n",
    );
    folder.write(
        "amperes.csv",
        "time,oven.i\n2024-01-05T00:00:00Z,5\n2024-01-05T01:00:00Z,5\n",
    );
    folder.write(
        "later.csv",
        "time,heater\n2025-01-05T00:00:00Z,5\n2025-01-05T01:00:00Z,5\n",
    );
    for (arguments, cause) in [
        ("mains.csv", "no appliance columns"),
        ("amperes.csv --tariff 0.3", "prices kWh"),
        ("estimate.csv later.csv", "later.csv"),
        ("estimate.csv --tariff 0,30", "decimal comma"),
        (
            "estimate.csv --tariff 07:00-23:00=0.3",
            "no price on monday at 00:00",
        ),
        (
            "estimate.csv --tariff 0.3,night=0.1",
            "not days, hours or both",
        ),
        ("estimate.csv --timezone Mars/Olympus", "Mars/Olympus"),
    ] {
        folder.refuses(&format!("report {arguments} -o page.html"), cause);
    }
}
