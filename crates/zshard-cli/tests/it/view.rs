use std::fs::File;
use std::io::BufReader;

use insta::assert_snapshot;
use png::ColorType;
use zshard::ndarray::{Array2, arr2, arr3};
use zshard::{ArrayBuilder, DataType};

use crate::support::{Folder, options};

fn picture(folder: &Folder, arguments: &str) -> (u32, ColorType, Vec<u8>) {
    folder.json(&format!("view {arguments} -o x.png"));
    let mut reader =
        png::Decoder::new(BufReader::new(File::open(folder.path("x.png")).unwrap())).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut pixels).unwrap();
    (frame.width, frame.color_type, pixels)
}

#[test]
fn the_selection_is_stretched_from_black_to_white() {
    let folder = Folder::with_group();
    assert_eq!(
        picture(&folder, "old.zarr/heat --at -4,:2,:3"),
        (3, ColorType::Grayscale, vec![0, 26, 51, 204, 230, 255])
    );
    assert_eq!(picture(&folder, "old.zarr/heat --at :2,0,::-4 --range 0,255").2, [8, 4, 56, 52]);
    assert_eq!(picture(&folder, "old.zarr/heat --at 3").2, [0; 48]);
}

#[test]
fn outliers_do_not_set_the_contrast_and_nan_is_transparent() {
    let folder = Folder::new();
    let mut values = Array2::from_shape_fn((40, 51), |(_, x)| x as f32);
    (values[[0, 0]], values[[0, 1]], values[[0, 2]]) = (f32::NAN, 1e30, f32::NEG_INFINITY);
    let array = ArrayBuilder::new(&[40, 51], DataType::Float32).create(folder.path("a"), &options()).unwrap();
    array.write(.., &values).unwrap();
    let (_, colours, pixels) = picture(&folder, "a");
    assert_eq!(colours, ColorType::GrayscaleAlpha);
    assert_eq!(pixels[..8], [0, 0, 255, 255, 0, 255, 15, 255]);

    array.write(.., &arr2(&[[0f32]])).and_then(|()| array.write([0..1, 0..1], &arr2(&[[1f32]]))).unwrap();
    assert_eq!(picture(&folder, "a").2[..2], [255, 0]);
}

#[test]
fn three_channels_are_colours() {
    let folder = Folder::new();
    let array = ArrayBuilder::new(&[3, 1, 2], DataType::UInt8).create(folder.path("a"), &options()).unwrap();
    array.write(.., &arr3(&[[[255u8, 0]], [[10, 20]], [[30, 40]]])).unwrap();
    assert_eq!(picture(&folder, "a --at :,:,:"), (2, ColorType::Rgb, vec![255, 10, 30, 0, 20, 40]));
}

#[test]
fn snapshot_of_messages() {
    let folder = Folder::with_group();
    ArrayBuilder::new(&[1 << 20, 1 << 20], DataType::UInt8).create(folder.path("huge"), &options()).unwrap();
    ArrayBuilder::new(&[2, 2], DataType::String).create(folder.path("words"), &options()).unwrap();
    assert_snapshot!(folder.session(&[
        "view old.zarr -o x.png",
        "view old.zarr/heat --at 9,:,: -o x.png",
        "view old.zarr/heat --at 0,0 -o x.png",
        "view old.zarr/heat --at 0,0:0 -o x.png",
        "view old.zarr/axes -o x.png",
        "view old.zarr/heat -o old.zarr/.zgroup",
        "view old.zarr/heat -o nowhere/x.png",
        "view huge -o x.png",
        "view words -o x.png",
    ]));
}
