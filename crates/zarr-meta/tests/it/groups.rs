use zarr_meta::{Attributes, Consolidated, Document, Format, NodeKind};

use crate::{json, v2_json, v3_json};

fn hierarchy(format: Format) -> Consolidated {
    let group = |name: &str| Document::group(format, Attributes::from([("name".into(), name.into())]));
    let array = Document::from_json(if format == Format::V2 { v2_json("") } else { v3_json("") }).unwrap();
    let mut copy = Consolidated::new(&group("root"));
    copy.insert("a/x", &array);
    copy.insert("a-b", &group("a-b"));
    copy.insert("a", &group("a"));
    copy
}

#[test]
fn snapshot_of_consolidated_metadata() {
    for format in [Format::V2, Format::V3] {
        insta::assert_snapshot!(
            format!("consolidated_{format}"),
            format!("{:#}", hierarchy(format).to_json())
        );
    }
}

#[test]
fn consolidated_metadata_reads_back_and_removes_whole_branches() {
    for format in [Format::V2, Format::V3] {
        let mut copy = Consolidated::from_json(format, hierarchy(format).to_json()).unwrap().unwrap();
        assert_eq!(copy.paths(), ["a", "a/x", "a-b"]);
        assert_eq!(copy.get("").unwrap().unwrap().attributes()["name"], "root".into());
        assert_eq!(copy.get("a/x").unwrap().unwrap().kind(), NodeKind::Array);
        copy.remove("a");
        assert_eq!(copy.paths(), ["a-b"]);
        assert_eq!(copy.get("a/x"), Ok(None));
    }
}

#[test]
fn a_null_copy_is_none_and_is_kept() {
    let stored =
        json(r#"{"zarr_format": 3, "node_type": "group", "consolidated_metadata": null, "attributes": {}}"#);
    assert_eq!(Consolidated::from_json(Format::V3, stored.clone()), Ok(None));
    assert_eq!(Document::from_json(stored.clone()).unwrap().to_json(), stored);
}

#[test]
fn a_bad_entry_harms_no_other() {
    let stored = r#"{"metadata": {"../up/.zgroup": {"zarr_format": 2}, "bad/.zarray": 1, "ok/.zgroup": {"zarr_format": 2}}}"#;
    let copy = Consolidated::from_json(Format::V2, json(stored)).unwrap().unwrap();
    assert_eq!(copy.paths(), ["bad", "ok"]);
    assert_eq!(
        copy.get("bad").unwrap_err().to_string(),
        "consolidated entry \"bad\": expected an object, found 1"
    );
    assert!(copy.get("ok").unwrap().is_some());
}
