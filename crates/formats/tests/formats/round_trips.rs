//! Written tables round-trip, whole and in chunks.

use wattsplit_formats::{TableWriter, csv_cell, read_chunks, write};
use wattsplit_signal::{Column, Period};

use super::*;

fn random_table(seed: u64, rows: usize, names: &[&str]) -> Table {
    let mut random = fastrand::Rng::with_seed(seed);
    let period = Period::new([20_000, SECOND, MINUTE, HOUR][seed as usize % 4]).unwrap();
    let mut time = START;
    let mut next_time = || {
        time += period.micros()
            * if random.u8(..20) == 0 {
                random.i64(2..500)
            } else {
                1
            };
        time
    };
    let times = (0..rows).map(|_| next_time()).collect();
    let mut value = || {
        [
            NAN,
            0.0,
            1e-7,
            -3e2,
            random.f32() * 4e2,
            random.u8(..).into(),
        ][random.usize(..6)]
    };
    let columns = names
        .iter()
        .map(|name| Column::new(*name, (0..rows).map(|_| value()).collect()))
        .collect();
    Table::new(period, times, columns).unwrap()
}

#[test]
fn every_format_reads_back_exactly() {
    let names = [
        "mains.p",
        "mains.l1.p",
        "extra.wind",
        "café",
        "café.on",
        "total",
        "a,\"b\"",
        "=1+1",
        "pump.i",
        "other",
    ];
    for (seed, name) in (0..).zip(["t.csv", "t.csv.gz", "t.parquet", "t.jsonl"].repeat(3)) {
        let table = random_table(seed + seed / 4, 200, &names);
        let fixture = create_named_fixture(name, "");
        write(&fixture.paths[0], &table).unwrap();
        assert_eq!(super::list_names(&fixture.read_table()), names, "{name}");
        assert!(fixture.read_table() == table, "{name}");
    }
}

#[test]
fn appliances_without_the_mains_keep_their_names_and_their_watts() {
    let table = create_fixture(format_lines(
        "time,desk_power,battery",
        2,
        MINUTE,
        |_, time| format!("{time},5,1.5"),
    ))
    .read_table();
    assert_eq!(list_names(&table), ["desk_power", "battery"]);
    assert_column(&table, "battery", &[1.5; 2]);
}

#[test]
fn names_cannot_become_formulas() {
    assert_eq!(
        ["=A1", "+1", "-1", "@x", " =A1", "fridge"].map(csv_cell),
        ["'=A1", "'+1", "'-1", "'@x", "' =A1", "fridge"]
    );
    let fixture = create_fixture("");
    write(
        &fixture.paths[0],
        &random_table(0, 1, &["mains.p", "=sum(a1;a2)"]),
    )
    .unwrap();
    assert!(
        std::fs::read_to_string(&fixture.paths[0])
            .unwrap()
            .starts_with("time,mains.p,\"'=sum(a1;a2)\"\n")
    );
}

#[test]
fn chunks_of_shuffled_rows_make_the_whole() {
    let table = random_table(2, 70_000, &["mains.p", "fridge"]);
    let fixture = create_fixture("");
    write(&fixture.paths[0], &table).unwrap();
    let text = std::fs::read_to_string(&fixture.paths[0]).unwrap();
    let mut rows: Vec<&str> = text.split_inclusive('\n').collect();
    fastrand::Rng::with_seed(3).shuffle(&mut rows[1..]);
    let fixture = create_fixture(rows.concat());
    let mut chunks = Vec::new();
    read_chunks(&fixture.paths, &fixture.options, &mut |chunk| {
        chunks.push(chunk);
        Ok(())
    })
    .unwrap();
    let mut whole = chunks[0].clone();
    chunks[1..]
        .iter()
        .for_each(|chunk| whole.append(chunk).unwrap());
    assert!(chunks.len() > 1 && whole == table);
}

#[test]
fn an_unfinished_writer_leaves_the_old_file() {
    let fixture = create_fixture("old");
    TableWriter::create(&fixture.paths[0])
        .unwrap()
        .write(&random_table(0, 5, &["mains.p"]))
        .unwrap();
    assert_eq!(std::fs::read_to_string(&fixture.paths[0]).unwrap(), "old");
    assert_eq!(
        std::fs::read_dir(fixture.directory.path()).unwrap().count(),
        1
    );
}
