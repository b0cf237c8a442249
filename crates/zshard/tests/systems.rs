//! What must hold on every operating system, with real files and real processes.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, thread};

use zshard::inspect::Inspector;
use zshard::ndarray::{Array2, arr0, s};
use zshard::store::{FileStore, Store};
use zshard::{Array, ArrayBuilder, ConvertOptions, DataType, Location, Options};

const WRITERS: usize = 4;
const ROUNDS: usize = 16;

fn writable() -> Options {
    Options::new().writable(true)
}

fn create(location: impl Into<Location>) -> (Array, Array2<u16>) {
    let values = Array2::from_shape_fn((40, 50), |(y, x)| (y * 50 + x) as u16);
    let builder = ArrayBuilder::new(&[40, 50], DataType::UInt16).chunks(&[8, 8]).shards(&[32, 32]);
    let array = builder.overwrite(true).create(location, &Options::new()).unwrap();
    array.write(.., &values).unwrap();
    (array, values)
}

fn read(location: impl Into<Location>) -> Array2<u16> {
    Array::open(location, &Options::new()).unwrap().read::<u16>(..).unwrap().into_dimensionality().unwrap()
}

/// This program again, running only the ignored test `name`.
fn process(name: &str, path: &Path) -> Command {
    let runner = env::var("ZSHARD_TEST_RUNNER").unwrap_or_default();
    let mut words = runner.split_whitespace().map(PathBuf::from).chain([env::current_exe().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args([name, "--exact", "--ignored", "--nocapture"]).env("TEST_PATH", path);
    command.stdout(Stdio::piped());
    command
}

#[test]
fn an_array_is_created_changed_replaced_and_converted() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.zarr");
    create(&path);
    let (array, mut values) = create(&path);
    array.write([4..12, 30..34], &arr0(7u16)).unwrap();
    values.slice_mut(s![4..12, 30..34]).fill(7);
    assert_eq!(read(&path), values);

    let mut source = path;
    for name in ["b.zarr", "c.npy", "d.zarr"] {
        let target = folder.path().join(name);
        for _ in 0..2 {
            zshard::convert(&source, &target, &ConvertOptions::new().overwrite(true)).unwrap();
        }
        source = target;
    }
    assert_eq!(read(&source), values);
    assert!(Inspector::open(&source, &Options::new()).unwrap().verify().unwrap().damage.is_empty());
}

#[test]
fn every_spelling_of_a_long_path_names_the_same_array() {
    let folder = tempfile::tempdir().unwrap();
    let path =
        (0..8).fold(folder.path().to_owned(), |path, _| path.join("fifty letters é ".repeat(3).trim()));
    let (_, values) = create(&path);
    let slashes = path.to_str().unwrap().replace('\\', "/");
    let url = format!("file:///{}", slashes.trim_start_matches('/').replace(' ', "%20"));
    // Wine gives the canonical form only of a short path.
    let canonical = folder.path().canonicalize().unwrap().join(path.strip_prefix(&folder).unwrap());
    for spelling in [slashes.into(), url.into(), path.join("zarr.json").into(), Location::from(&canonical)] {
        assert_eq!(read(&spelling), values, "{spelling}");
    }
    assert_eq!(
        read(Location::from(canonical.parent().unwrap()).join(path.file_name().unwrap().to_str().unwrap())),
        values
    );
}

#[test]
#[ignore = "a process of `racing_writers_lose_nothing`"]
fn racing_writer() {
    let array = Array::open(env::var("TEST_PATH").unwrap(), &writable()).unwrap();
    let row: usize = env::var("TEST_ROW").unwrap().parse().unwrap();
    thread::scope(|scope| {
        for half in 0..2 {
            let array = &array;
            scope.spawn(move || {
                for column in (half..ROUNDS).step_by(2) {
                    let at = [row as u64..row as u64 + 1, column as u64..column as u64 + 1];
                    array.write(at, &arr0(9999u16)).unwrap();
                }
            });
        }
    });
}

#[test]
fn racing_writers_lose_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (array, before) = create(folder.path());
    let writers: Vec<_> = (0..WRITERS)
        .map(|row| process("racing_writer", folder.path()).env("TEST_ROW", row.to_string()).spawn().unwrap())
        .collect();
    let done = AtomicBool::new(false);
    let outcomes: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                let seen = array.read::<u16>(..).unwrap();
                assert!(seen.iter().zip(&before).all(|(&seen, &old)| seen == old || seen == 9999));
                thread::sleep(std::time::Duration::from_millis(5));
            }
        });
        let outcomes = writers.into_iter().map(|writer| writer.wait_with_output()).collect();
        done.store(true, Relaxed);
        outcomes
    });
    assert!(outcomes.iter().all(|outcome| outcome.as_ref().unwrap().status.success()), "{outcomes:?}");
    let mut expected = before;
    expected.slice_mut(s![..WRITERS, ..ROUNDS]).fill(9999);
    assert_eq!(read(folder.path()), expected);
}

#[test]
#[ignore = "a process of `a_dead_process_holds_no_lock`"]
fn stuck_writer() {
    let store = FileStore::new(env::var("TEST_PATH").unwrap());
    let mut update = store.update("key").unwrap();
    update.write(&[1; 1 << 20]).unwrap();
    println!("locked");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

#[test]
fn a_dead_process_holds_no_lock() {
    let folder = tempfile::tempdir().unwrap();
    let store = FileStore::new(folder.path());
    store.put("key", b"old").unwrap();
    let mut writer = process("stuck_writer", folder.path()).stdin(Stdio::piped()).spawn().unwrap();
    assert!(
        BufReader::new(writer.stdout.take().unwrap()).lines().any(|line| line.unwrap().ends_with("locked"))
    );
    assert!(store.is_locked("key").unwrap());
    assert_eq!(store.get("key", 9).unwrap().unwrap(), b"old");
    writer.kill().unwrap();
    writer.wait().unwrap();
    store.put("key", b"new").unwrap();
    assert_eq!(store.get("key", 9).unwrap().unwrap(), b"new");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_value_that_is_being_read_is_replaced_and_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let store = FileStore::new(folder.path());
    store.put("key", b"old").unwrap();
    let reader = store.open("key").unwrap().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| store.put("key", b"new").unwrap());
        // Either the write is done, or it waits for this reader.
        while !store.is_locked("key").unwrap() && store.get("key", 9).unwrap().unwrap() == b"old" {}
        let mut bytes = [0; 3];
        reader.read(0, &mut bytes).unwrap();
        assert_eq!(&bytes, b"old");
        drop(reader);
    });
    let _reader = store.open("key").unwrap().unwrap();
    assert_eq!(store.get("key", 9).unwrap().unwrap(), b"new");
    store.delete("key").unwrap();
    assert!(store.open("key").unwrap().is_none());
    assert!(store.list("").unwrap().is_empty());
}

#[test]
fn a_key_is_its_own_file_or_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let store = FileStore::new(folder.path().join("store"));
    for key in [r"..\outside", "C:x", "a:stream", "nul", "COM1.txt", "dot.", "space "] {
        match store.put(key, b"value") {
            Ok(()) => assert!(store.list("").unwrap().contains(&key.to_owned())),
            Err(error) => {
                assert!(cfg!(windows) && error.to_string().contains("no file on Windows"), "{error}")
            }
        }
    }
    assert!(!folder.path().join("outside").exists());
}

#[test]
fn a_member_is_deleted_and_made_again() {
    let folder = tempfile::tempdir().unwrap();
    let group = zshard::GroupBuilder::new().create(folder.path(), &writable()).unwrap();
    for _ in 0..2 {
        let (_, values) = create(folder.path().join("member"));
        assert_eq!(read(folder.path().join("member")), values);
        group.delete("member").unwrap();
        assert!(zshard::open(folder.path().join("member"), &writable()).is_err());
    }
}
