use crate::*;

fn npy(shape: &str, values: &[f32]) -> Vec<u8> {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape}), }}");
    let data = values.iter().flat_map(|value| value.to_le_bytes());
    b"\x93NUMPY\x01\x00\x76\x00"
        .iter()
        .copied()
        .chain(format!("{header:117}\n").bytes())
        .chain(data)
        .collect()
}

fn minutes(folder: &Folder, name: &str, rows: &[(u32, f32)]) {
    let lines = rows
        .iter()
        .map(|(minute, watts)| format!("2024-01-01T00:{minute:02}:00Z,{watts}\n"));
    folder.write(name, "time,mains\n".to_owned() + &lines.collect::<String>());
}

#[test]
fn frames_hold_the_voltage_first_but_p_first() {
    let folder = Folder::new();
    folder.write("in.npy", npy("1, 3, 2", &[10.0, 1.0, 20.0, 2.0, 30.0, 4.0]));
    folder.run("image in.npy --method rec,pq -o out.npy");
    let (rec, pq) = (
        [0., 1., 3., 1., 0., 2., 3., 2., 0.],
        [10., 20., 30., 20., 40., 60., 40., 80., 120.],
    );
    assert_eq!(
        folder.read("out.npy"),
        npy("1, 2, 3, 3", [rec, pq].as_flattened())
    );
    let slow = folder
        .output("image in.npy --slow --method rec -o -")
        .stdout;
    assert_eq!(
        slow,
        npy("1, 3, 3", &[0., 10., 20., 10., 0., 10., 20., 10., 0.])
    );
}

#[test]
fn a_frame_ends_at_its_row_and_does_not_reach_across_a_gap() {
    let folder = Folder::new();
    minutes(
        &folder,
        "home.csv",
        &[
            (0, 1.0),
            (1, 2.0),
            (2, 4.0),
            (3, 8.0),
            (30, 100.0),
            (31, 50.0),
        ],
    );
    let all = [
        1., 1., 1., 1., 1., 2., 1., 2., 4., 2., 4., 8., 100., 100., 100., 100., 100., 50.,
    ];
    let every_third = [1., 1., 1., 2., 4., 8.];
    for (step, frames) in [(1, &all[..]), (3, &every_third)] {
        folder.write(
            "frames.npy",
            npy(&format!("{}, 3", frames.len() / 3), frames),
        );
        folder.run("image frames.npy --method rec -o right.npy");
        folder.run(&format!(
            "image home.csv --method rec --width 3 --step {step} -o out.npy"
        ));
        assert_eq!(folder.read("out.npy"), folder.read("right.npy"));
    }
}

#[test]
fn without_a_method_all_that_apply_are_drawn() {
    let folder = Folder::new();
    folder.run("simulate --days 0.02 -o home.wav");
    folder.run("simulate --days 0.02 -o home.csv");
    minutes(&folder, "plain.csv", &[(0, 1.0), (1, 2.0)]);
    for (data, methods, rows) in [
        ("home.wav", "vi, pq, dfia, rec, gaf, mtf", 2),
        ("home.csv", "pq, dfia, rec, gaf, mtf", 2),
        ("plain.csv", "rec, gaf, mtf", 1),
    ] {
        assert!(
            folder
                .run(&format!("image {data} -o all.npy"))
                .contains(&format!("writing {methods} of"))
        );
        folder.run(&format!("image {data} -o sheet.png"));
        let png = folder.read("sheet.png");
        let height = u32::from_be_bytes(png[20..24].try_into().unwrap());
        assert!(
            png.starts_with(b"\x89PNG") && height / 350 == rows,
            "{data}: {height}"
        );
    }
}

#[test]
fn what_cannot_be_drawn_is_refused_with_the_reason() {
    let folder = Folder::new();
    minutes(&folder, "home.csv", &[(0, 1.0), (1, 2.0)]);
    folder.write("current.npy", npy("1, 3", &[1.0, 2.0, 3.0]));
    folder.write("nan.npy", npy("2, 3", &[1.0, 2.0, 3.0, 4.0, f32::NAN, 6.0]));
    folder.write("cut.npy", npy("2, 3", &[1.0, 2.0, 3.0]));
    folder.write("narrow.npy", npy("1, 2", &[1.0, 2.0]));
    folder.write("text.npy", "1,2,3");
    folder.write("empty.wav", "");
    for (arguments, cause) in [
        ("home.csv --method vi", "voltage"),
        ("home.csv --method pq", "reactive power"),
        ("home.csv --method spectrogram", "not an image method"),
        ("home.csv --method mtf --bins 1", "bins"),
        ("home.csv --method rec --threshold -1", "threshold"),
        ("current.npy --method vi", "voltage"),
        ("current.npy --width 9", "as they are"),
        ("nan.npy", "nan.npy: frame 1"),
        ("cut.npy", "cut off"),
        ("narrow.npy", "frames of 2 samples"),
        ("text.npy", "not a NumPy array"),
        ("empty.wav", "empty.wav"),
        ("missing.wav", "missing.wav"),
    ] {
        folder.refuses(&format!("image {arguments} -o out.npy"), cause);
    }
    folder.refuses("image current.npy --frame 1 -o out.png", "no frame 1");
    folder.refuses("image current.npy -o out.jpg", ".npy or .png");
}
