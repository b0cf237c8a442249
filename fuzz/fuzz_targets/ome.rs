//! Any attributes as those of an OME-Zarr group: read them, check them, and restate them in the other version.
#![no_main]

use libfuzzer_sys::fuzz_target;
use zarr_meta::{Document, Format, Json};
use zshard::image::ome::{Channel, Multiscale, Tree, faults, label_names, restate};

fuzz_target!(|bytes: &[u8]| {
    let Ok(Json::Object(attributes)) = Json::parse(bytes) else { return };
    Channel::read(&attributes);
    label_names(&attributes);
    if let Ok(Some(multiscale)) = Multiscale::read(&attributes) {
        let _ = multiscale.check();
        (0..multiscale.datasets.len())
            .for_each(|level| drop((multiscale.scale(level), multiscale.translation(level))));
    }
    for (from, to) in [(Format::V2, Format::V3), (Format::V3, Format::V2)] {
        let nodes = [(String::new(), Document::group(from, attributes.clone()))];
        faults(&nodes);
        let _ = restate(&Tree::new(&nodes), "", &attributes, to);
    }
});
