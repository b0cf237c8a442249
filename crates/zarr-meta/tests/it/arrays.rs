use zarr_codecs::Endian;
use zarr_meta::{ArrayMetadata, Codec, DataType, Format, GridAxis, Json, MetadataBuilder};

use crate::{json, sharded, v2, v3};

fn key(array: &ArrayMetadata, coords: &[u64]) -> String {
    let mut key = String::new();
    array.write_chunk_key(coords, &mut key);
    assert_eq!(array.parse_chunk_key(&key).as_deref(), Some(coords));
    key
}

fn in_format(array: &ArrayMetadata, format: Format) -> ArrayMetadata {
    array.to_builder().format(format).build().unwrap()
}

#[test]
fn fill_values_are_exact_and_written_back() {
    let cases: [(&str, &str, &[u8]); 12] = [
        ("uint64", "18446744073709551615", &u64::MAX.to_ne_bytes()),
        ("int64", "-9223372036854775808", &i64::MIN.to_ne_bytes()),
        ("int8", "-5", &[251]),
        ("float32", "\"0x7fc00001\"", &0x7fc0_0001u32.to_ne_bytes()),
        ("float32", "\"NaN\"", &0x7fc0_0000u32.to_ne_bytes()),
        ("float64", "-0.0", &(-0.0f64).to_ne_bytes()),
        ("float16", "\"-Infinity\"", &0xfc00u16.to_ne_bytes()),
        ("bfloat16", "1.0", &0x3f80u16.to_ne_bytes()),
        ("complex64", "[1.5, \"Infinity\"]", &[1.5f32.to_ne_bytes(), f32::INFINITY.to_ne_bytes()].concat()),
        ("bool", "true", &[1]),
        ("string", "\"n/a\"", b"n/a"),
        ("bytes", "\"AQID\"", &[1, 2, 3]),
    ];
    for (name, fill, bytes) in cases {
        let array = v3(&format!(r#""data_type": "{name}", "fill_value": {fill}"#)).unwrap();
        assert_eq!(array.fill_bytes(), bytes, "{name}");
        assert_eq!(array.fill_value().to_string(), fill);
        assert_eq!(in_format(&array, Format::V3).fill_bytes(), bytes);
    }
    assert_eq!(v3(r#""data_type": "r16", "fill_value": [1, 2]"#).unwrap().fill_bytes(), [1, 2]);
}

#[test]
fn a_null_fill_value_in_v2_is_zeros_and_stays_null() {
    let array = v2(r#""fill_value": null"#).unwrap();
    assert_eq!((array.fill_bytes(), array.has_fill_value()), (&[0; 4][..], false));
    assert!(!in_format(&array, Format::V2).has_fill_value());
    assert_eq!(in_format(&array, Format::V3).fill_value(), json("0"));
}

#[test]
fn every_type_keeps_its_fill_value_through_both_formats() {
    let cases = [
        (r#"">M8[10s]""#, "-3"),
        (r#""<m8[ns]""#, "-9223372036854775808"),
        (r#""|S4""#, r#""YWIAAA==""#),
        (r#"">U3""#, r#""é😀""#),
        (r#""|V2""#, r#""AQI=""#),
        (r#"">c16""#, r#"["NaN", -2.0]"#),
        (r#"[["a", ">i2"], ["b", [["c", "|S1"], ["d", ">f4"]]]]"#, r#""AAF4P4AAAA==""#),
    ];
    for (dtype, fill) in cases {
        let array = v2(&format!(r#""dtype": {dtype}, "fill_value": {fill}"#)).unwrap();
        let back = in_format(&in_format(&array, Format::V3), Format::V2).to_json();
        assert_eq!((back.get("dtype"), back.get("fill_value")), (Some(&json(dtype)), Some(&json(fill))));
    }
}

#[test]
fn a_record_may_mix_byte_orders_and_hold_arrays_in_v2() {
    let array = v2(r#""dtype": [["a", ">u2", [2]], ["b", "<u2"]], "fill_value": "AAEAAgMA""#).unwrap();
    assert_eq!(array.codecs(), [Codec::RecordBytes(vec![Endian::Big, Endian::Little])]);
    assert_eq!(array.fill_bytes(), [1u16, 2, 3].map(u16::to_ne_bytes).concat());
    assert_eq!(in_format(&array, Format::V2).to_json().get("fill_value"), Some(&"AAEAAgMA".into()));
    assert!(array.to_builder().format(Format::V3).build().is_err());
}

#[test]
fn v2_order_and_byte_order_become_codecs() {
    let array = v2(r#""shape": [2, 3, 4], "chunks": [2, 3, 4], "order": "F", "dtype": ">u2", "filters": []"#)
        .unwrap();
    assert_eq!(array.codecs(), [Codec::Transpose(vec![2, 1, 0]), Codec::Bytes(Endian::Big)]);
    assert_eq!(in_format(&array, Format::V2).codecs(), array.codecs());
}

#[test]
fn chapels_sparse_metadata_is_read_where_it_is_certain() {
    let sparse = r#""dtype": "f4", "fill_value": "-", "order": "-", "filters": "-""#;
    let array = v2(&format!(r#"{sparse}, "chunks": [1, 9], "compressor": "blosclz""#)).unwrap();
    assert_eq!(*array.data_type(), DataType::Float32);
    assert!(matches!(array.codecs(), [Codec::Bytes(Endian::Little), Codec::Blosc { .. }]));
    assert!(v2(sparse).unwrap_err().to_string().contains("\"order\" is missing"));
    let error = v2(&format!(r#"{sparse}, "compressor": "-""#)).unwrap_err();
    assert!(error.to_string().contains("\"compressor\" is missing"));
}

#[test]
fn chunk_keys_follow_the_encoding() {
    let encoded =
        |encoding: &str| key(&v3(&format!(r#""chunk_key_encoding": {encoding}"#)).unwrap(), &[1, 20]);
    assert_eq!(encoded(r#""default""#), "c/1/20");
    assert_eq!(encoded(r#"{"name": "default", "configuration": {"separator": "."}}"#), "c.1.20");
    assert_eq!(encoded(r#"{"name": "v2"}"#), "1.20");
    assert_eq!(key(&v2("").unwrap(), &[1, 20]), "1.20");
    assert_eq!(key(&v2(r#""dimension_separator": "/""#).unwrap(), &[1, 20]), "1/20");
    let scalar = MetadataBuilder::new(&[], DataType::Bool);
    assert_eq!(key(&scalar.build().unwrap(), &[]), "c");
    assert_eq!(key(&scalar.format(Format::V2).build().unwrap(), &[]), "0");
}

#[test]
fn stray_files_are_not_chunks() {
    let array = v3("").unwrap();
    for name in ["c/1", "c/1/2/3", "c/01/2", "c/+1/2", "c/1/2.bak", "d/1/2", "c/1/.DS_Store", "zarr.json", ""]
    {
        assert_eq!(array.parse_chunk_key(name), None, "{name}");
    }
}

#[test]
fn a_chunk_length_of_zero_is_read_on_an_empty_axis_and_never_written() {
    let grid =
        r#""shape": [0, 9], "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [0, 3]}}"#;
    let codecs = sharded("[0, 3]", r#"["bytes"]"#, r#"["bytes"]"#);
    for array in [v2(r#""shape": [0, 9], "chunks": [0, 3]"#), v3(&format!(r#"{grid}, "codecs": {codecs}"#))] {
        let mut array = array.unwrap();
        array.set_shape(&[5, 9]).unwrap();
        assert_eq!(array.grid()[0].runs(), [(1, 5)]);
        assert!(!array.to_json().to_string().contains("[0, 3]"));
    }
    assert!(MetadataBuilder::new(&[0], DataType::Bool).grid([GridAxis::regular(0)]).build().is_err());
}

#[test]
fn a_rectilinear_grid_grows_by_its_last_edge() {
    let grid = |axes| {
        format!(r#"{{"name": "rectilinear", "configuration": {{"kind": "inline", "chunk_shapes": {axes}}}}}"#)
    };
    let mut array = v3(&format!(r#""chunk_grid": {}"#, grid("[[1, 3, [3, 1]], 5]"))).unwrap();
    assert_eq!(array.grid()[0].runs(), [(1, 1), (3, 2)]);
    assert_eq!(array.grid().iter().map(GridAxis::edge).collect::<Vec<_>>(), [None, Some(5)]);
    array.set_shape(&[11, 100]).unwrap();
    array.set_shape(&[2, 100]).unwrap();
    assert_eq!(array.to_json().get("chunk_grid"), Some(&json(&grid("[[1, [3, 4]], 5]"))));
}

#[test]
fn a_rewrite_keeps_unknown_fields_and_bare_nan() {
    let extra = r#""attributes": {"a": NaN}, "x": {"must_understand": false, "y": 1.10}, "consolidated_metadata": null"#;
    let mut array = v3(extra).unwrap();
    array.attributes_mut().insert("b".into(), 1.into());
    array.set_shape(&[1, 1]).unwrap();
    let expected = r#""attributes": {"a": NaN, "b": 1}, "x": {"must_understand": false, "y": 1.10}, "consolidated_metadata": null}"#;
    assert!(array.to_json().to_string().ends_with(expected));
}

#[test]
fn xarray_masks_the_same_value_after_a_change_of_format() {
    let old =
        v2(r#""dtype": "<f4", "fill_value": -9999, "attributes": {"_ARRAY_DIMENSIONS": ["y", "x"], "u": 1}"#)
            .unwrap();
    let new = in_format(&old, Format::V3);
    assert_eq!(new.dimension_names(), Some(vec![Some("y".into()), Some("x".into())]));
    assert_eq!(Json::from(new.attributes().clone()), json(r#"{"u": 1, "_FillValue": "AAAAAICHw8A="}"#));
    let [before, after] = ArrayMetadata::describe_pair([&old, &new]);
    assert_eq!((before.attributes, before.fill_value), (after.attributes, after.fill_value));
    let back = in_format(&new, Format::V2);
    assert_eq!((back.attributes(), back.fill_bytes()), (old.attributes(), old.fill_bytes()));

    let fill_in_v2 = |changes: &str| in_format(&v3(changes).unwrap(), Format::V2).fill_value().to_string();
    let named = r#""dimension_names": ["y", "x"]"#;
    assert_eq!(fill_in_v2(named), "null", "zeros must not become missing values");
    assert_eq!(fill_in_v2(&format!(r#"{named}, "attributes": {{"_FillValue": -1}}"#)), "-1");
    assert_eq!(fill_in_v2(&format!(r#"{named}, "data_type": "float32", "fill_value": "NaN""#)), "\"NaN\"");
    assert_eq!(fill_in_v2(r#""fill_value": 7"#), "7", "xarray does not open an array without names");
}

#[test]
fn netcdfs_dimension_names_are_found() {
    let array = v2(r#""_nczarr_array": {"dimrefs": ["/g/lat", "/lon"]}"#).unwrap();
    assert_eq!(array.dimension_names(), Some(vec![Some("lat".into()), Some("lon".into())]));
    assert_eq!(v2(r#""attributes": {"_ARRAY_DIMENSIONS": ["too few"]}"#).unwrap().dimension_names(), None);
}
