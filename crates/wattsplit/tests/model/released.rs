//! The model files of every release must go on giving the estimates that they gave then.
//!
//! Each folder in `released` holds a release's tiny models of a simulated home, and beside each what
//! `split` made of `mains.csv`. Add a folder when the format grows, and never rewrite one.

use std::path::{Path, PathBuf};

use crate::Folder;

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

#[test]
fn released_models_give_the_same_estimates() {
    let (folder, mut checked) = (Folder::new(), 0);
    let files = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/model/released"))
        .flat_map(|release| entries(&release));
    for model in files.filter(|file| {
        file.extension()
            .is_some_and(|ending| ending == "safetensors")
    }) {
        for (name, file) in [
            ("model", &model),
            ("mains.csv", &model.with_file_name("mains.csv")),
            ("then.csv", &model.with_extension("csv")),
        ] {
            folder.write(name, std::fs::read(file).unwrap());
        }
        let uncertainty = if folder.text("then.csv").contains(".on,") {
            " --uncertainty"
        } else {
            ""
        };
        folder.run(&format!(
            "split model mains.csv --precision f32{uncertainty} -o now.csv"
        ));
        let (then, now) = (folder.table("then.csv"), folder.table("now.csv"));
        assert!(
            then.times() == now.times() && then.names().eq(now.names()),
            "{model:?}"
        );
        for (then, now) in then.columns().iter().zip(now.columns()) {
            // Another CPU rounds differently.
            let is_same =
                |(then, now): (&f32, &f32)| (then - now).abs() <= 0.05 + 1e-3 * then.abs();
            assert!(
                then.values.iter().zip(&now.values).all(is_same),
                "{model:?}: {}",
                then.name
            );
        }
        checked += 1;
    }
    assert!(checked >= 4);
}
