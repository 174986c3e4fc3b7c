//! An output file is complete or unchanged.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};

use wattsplit::files::write_atomically;

use crate::fixture::{Fixture, HOME, MODEL};

#[test]
fn a_failed_write_changes_no_file() {
    let fixture = Fixture::new();
    let snapshot = fixture.take_snapshot();
    for name in ["home.csv", "new.csv"] {
        let result = write_atomically(fixture.get_path(name), |file| {
            file.write_all(&vec![b'x'; 1 << 20])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(
            result.is_err() && fixture.take_snapshot() == snapshot,
            "{name}"
        );
    }
    fixture.assert_rejected("convert home.csv -o absent/", "cannot write");
}

#[test]
fn tables_and_models_are_written_through_links_and_keep_the_mode() {
    let fixture = Fixture::new();
    fixture.write_file("private", "earlier");
    fs::set_permissions(fixture.get_path("private"), Permissions::from_mode(0o600)).unwrap();
    for target in ["private", "absent"] {
        let link = fixture.get_path(&format!("link-to-{target}"));
        symlink(target, &link).unwrap();
        MODEL.save(&link).unwrap();
        assert!(fixture.read_file(target) == MODEL.to_bytes());
        wattsplit::write(&link, &HOME).unwrap();
        assert!(fixture.read_file(target) == fixture.read_file("home.csv") && link.is_symlink());
    }
    assert_eq!(
        fixture
            .get_path("private")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}
