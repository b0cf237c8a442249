//! What a conversion takes from its source: all of the data, in any format.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use zshard::inspect::Inspector;
use zshard::meta::Document;
use zshard::store::{MemoryStore, Operation, Store, Watched};
use zshard::{
    Array, ArrayBuilder, ArrayMetadata, Conversion, ConvertOptions, DataType, Error, Format, GroupBuilder,
    Json, Location, Options, convert,
};
use zshard_engine::folder::Folder;
use zshard_source::source::{Detail, Input, Revision, Source};

use crate::support::{all, numbered, writable};

fn layout(format: Format) -> ArrayBuilder {
    ArrayBuilder::new(&[4, 2], DataType::UInt16).chunks(&[2, 2]).unsharded().compressor("none").format(format)
}

/// A group with arrays at `a` and `B/3/image`.
fn plate(format: Format) -> (Arc<MemoryStore>, Location) {
    let store = Arc::new(MemoryStore::new());
    let at = Location::in_store(store.clone(), "");
    let root = GroupBuilder::new().format(format).create(&at, &writable()).unwrap();
    for path in ["a", "B/3/image"] {
        root.create_array(path, &layout(format)).unwrap().write(.., &numbered(&[4, 2], 0)).unwrap();
    }
    (store, at)
}

fn inspect(at: &Location) -> Inspector {
    Inspector::open(at, &Options::new()).unwrap()
}

fn damaged(at: &Location) -> Vec<String> {
    inspect(at).verify().unwrap().damage.into_iter().map(|damage| damage.key).collect()
}

#[test]
fn arrays_below_missing_groups_are_copied_compared_and_verified() {
    for (format, key) in [(Format::V2, ".zgroup"), (Format::V3, "zarr.json")] {
        for missing in [&["B"][..], &["B/3"], &["B", "B/3"]] {
            let ((store, source), target) = (plate(format), Location::memory());
            let mut keys: Vec<_> = missing.iter().map(|path| format!("{path}/{key}")).collect();
            keys.iter().for_each(|key| store.delete(key).unwrap());
            keys.sort();
            assert_eq!((damaged(&source), inspect(&source).verify().unwrap().arrays), (keys, 2));

            assert_eq!(convert(&source, &target, &ConvertOptions::new()).unwrap().len(), 2);
            let root = zshard::Group::open(&target, &writable()).unwrap();
            assert_eq!(root.walk().unwrap().len(), 4);
            assert_eq!(all(&root.array("B/3/image").unwrap()), numbered(&[4, 2], 0));
            assert_eq!(inspect(&source).diff(&inspect(&target)).unwrap(), []);
            root.delete("B").unwrap();
            assert_eq!(inspect(&source).diff(&inspect(&target)).unwrap().len(), 3);
        }
    }
}

#[test]
fn keys_that_look_like_data_stop_a_copy_and_a_comparison_and_are_named() {
    let strays = [
        (Format::V2, "a/1/0"),
        (Format::V2, "a/0.0.0"),
        (Format::V2, "a/c/0/0"),
        (Format::V2, "a/inner/.zarray"),
        (Format::V2, "lost/0.0"),
        (Format::V2, "0.0"),
        (Format::V3, "a/0.0"),
        (Format::V3, "a/c.0.0"),
        (Format::V3, "B/far/lost/c/0/0"),
    ];
    for (format, key) in strays {
        let ((store, source), (_, same)) = (plate(format), plate(format));
        store.put(key, b"values").unwrap();
        let target = Arc::new(MemoryStore::new());
        let refusals = [
            convert(&source, Location::in_store(target.clone(), ""), &ConvertOptions::new()).unwrap_err(),
            inspect(&source).diff(&inspect(&same)).unwrap_err(),
            inspect(&same).diff(&inspect(&source)).unwrap_err(),
        ];
        for error in refusals {
            assert!(matches!(&error, Error::Corrupt { key: named, .. } if named.ends_with(key)), "{error}");
        }
        assert_eq!((damaged(&source), target.list("").unwrap()), (vec![key.to_owned()], vec![]));
    }
}

#[test]
fn other_files_beside_the_data_are_passed_over() {
    let (store, source) = plate(Format::V2);
    let others = [
        "README.md",
        "OME/METADATA.ome.xml",
        "a/.DS_Store",
        "a/0.0.1f3a.partial",
        "a/9.0",
        ".git/objects/12/34",
        ".ipynb_checkpoints/a/.zarray",
        "half/0.0",
        "half/~zshard-removing",
    ];
    others.iter().for_each(|key| store.put(key, b"other").unwrap());
    assert_eq!(convert(&source, Location::memory(), &ConvertOptions::new()).unwrap().len(), 2);
    assert_eq!(damaged(&source), [""; 0]);
}

/// A format that is not Zarr: chunks that cannot be listed, and no stored document.
#[derive(Clone)]
struct Foreign {
    chunks: Folder,
    metadata: ArrayMetadata,
    revision: Revision,
}

impl Source for Foreign {
    fn name(&self) -> String {
        "scan.foreign".to_owned()
    }

    fn options(&self) -> &Options {
        &self.chunks.options
    }

    fn detail(&self) -> Detail {
        Detail::Labels
    }

    fn nodes(&self) -> zshard::Result<Vec<(String, Document)>> {
        Ok(vec![(String::new(), self.metadata.as_document().clone())])
    }

    fn folder(&self, _path: &str) -> zshard::Result<Folder> {
        Ok(self.chunks.clone())
    }

    fn inputs(&self, _nodes: &[(String, Document)]) -> zshard::Result<Vec<Input>> {
        Ok(Vec::new())
    }

    fn revision(&self, _path: &str) -> zshard::Result<Revision> {
        Ok(self.revision.clone())
    }
}

#[test]
fn a_source_of_another_format_is_converted_resumed_and_compared() {
    let (store, opened) = (Arc::new(MemoryStore::new()), Arc::new(AtomicU64::new(0)));
    let metadata = layout(Format::V3).dimension_names(["y", "x"]).metadata().unwrap();
    let raw =
        Array::with_metadata(Location::in_store(store.clone(), ""), metadata.clone(), &writable()).unwrap();
    raw.write(.., &numbered(&[4, 2], 0)).unwrap();
    let count = opened.clone();
    let store = Watched::new(store, move |operation, key| {
        count.fetch_add(u64::from(operation == Operation::Open), Relaxed);
        if operation == Operation::List {
            Err(zshard::store::Error::unsupported(key, "no keys"))
        } else {
            Ok(())
        }
    });
    let chunks = Folder::new(Location::in_store(Arc::new(store), ""), &Options::new()).unwrap();
    let source =
        |revision| Box::new(Foreign { chunks: chunks.clone(), metadata: metadata.clone(), revision });
    let (target, stamp) = (Location::memory(), |byte| Revision::Stamp(vec![byte]));
    let begin = |revision| Conversion::begin_from(source(revision), &target, &ConvertOptions::new());

    assert!(!begin(stamp(1)).unwrap().is_resumed());
    assert!(begin(stamp(2)).unwrap_err().to_string().contains("has changed"));
    assert!(begin(Revision::Unknown).unwrap_err().to_string().contains("cannot tell"));
    assert!(begin(stamp(1)).unwrap().is_resumed());
    Conversion::open_from(source(stamp(1)), &target, &ConvertOptions::new()).unwrap().complete().unwrap();
    assert_eq!(opened.load(Relaxed), 2);

    let copy = Array::open(&target, &Options::new()).unwrap();
    assert_eq!((all(&copy), copy.chunk_shape()), (numbered(&[4, 2], 0), Some(vec![4, 2])));
    assert_eq!(copy.metadata().dimension_names(), metadata.dimension_names());
    let foreign = Inspector::of(source(stamp(1))).unwrap();
    assert_eq!((foreign.diff(&inspect(&target)).unwrap(), foreign.verify().unwrap().chunks), (vec![], 2));
}

/// Journals that are on users' disks hold these numbers.
#[test]
fn the_fingerprints_in_a_journal_never_change() {
    let (source, target) = (Location::memory(), Arc::new(MemoryStore::new()));
    layout(Format::V2).create(&source, &writable()).unwrap();
    Conversion::begin(&source, Location::in_store(target.clone(), ""), &ConvertOptions::new().unsharded())
        .unwrap();
    let state = Json::parse(target.get(".zshard-convert.json", u64::MAX).unwrap().unwrap()).unwrap();
    let prints = ["settings", "contents"].map(|name| state.get(name).and_then(Json::as_u64).unwrap());
    assert_eq!(prints, [3980551877974643002, 8478892597278651116]);
}
