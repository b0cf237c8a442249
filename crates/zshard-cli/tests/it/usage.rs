use insta::assert_snapshot;

use crate::support::Folder;

#[test]
fn snapshot_of_help() {
    assert_snapshot!(Folder::new().session(&["--help", "convert --help", "view --help"]));
}

#[test]
fn every_command_has_an_example() {
    for command in ["info", "shard", "verify", "convert", "diff", "compact", "view"] {
        assert!(
            Folder::new()
                .session(&[&format!("{command} --help")])
                .contains(&format!("\n  zshard {command} "))
        );
    }
}

#[test]
fn snapshot_of_wrong_calls() {
    assert_snapshot!(Folder::new().session(&[
        "infos x",
        "info missing.zarr",
        "verify missing.zarr --json",
        "compact missing.npy",
        "convert a b --chunks 64,0",
        "convert a b --shards big",
        "convert a b --memory lots",
        "convert a b --zarr-format 4",
        "view a --at 1,::0 -o x.png",
    ]));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::with_group();
    for (line, status) in [("info old.zarr", 0), ("--help", 0), ("diff --json old.zarr old.zarr/heat", 1)] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = folder.command(line).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(status), Vec::new()));
    }
}
