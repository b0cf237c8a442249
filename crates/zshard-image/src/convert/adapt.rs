//! Showing an array as an image of one level, and a file of several pictures as a collection.

use zarr_meta::{Attributes, Document, Format, Json, NodeKind};
use zshard_engine::folder::Folder;
use zshard_engine::{Error, Options, Result};
use zshard_source::chunks::Chunks;
use zshard_source::source::{Detail, Input, Revision, Source};

use crate::ome::{self, Axis, AxisKind, Channel, Dataset, Multiscale};
use crate::ranges::Ranges;
use crate::shrink::{Method, Shrink};

/// The axes that an image may have, the last first.
const AXES: [&str; 5] = ["x", "y", "z", "c", "t"];

struct Adapted {
    inner: Box<dyn Source>,
    inner_nodes: Vec<(String, Document)>,
    nodes: Vec<(String, Document)>,
    /// The path of each array here, and in `inner`.
    arrays: Vec<(String, String)>,
}

/// `source` as OME-Zarr, if it is one array or a file of pictures. Any other hierarchy stays as it is.
pub fn adapt(source: Box<dyn Source>) -> Result<Box<dyn Source>> {
    let inner_nodes = source.nodes()?;
    let is_picture =
        |(path, node): &(String, Document)| node.kind() == NodeKind::Array && source.picture(path).is_some();
    let group = |attributes| Document::group(Format::V3, attributes);
    let (mut nodes, mut arrays) = (Vec::new(), Vec::new());
    let pictures = match &inner_nodes[..] {
        [(_, only)] if only.kind() == NodeKind::Array => &inner_nodes[..],
        [(_, root), members @ ..] if !members.is_empty() && members.iter().all(is_picture) => {
            nodes.push((
                String::new(),
                group(with_field(root.attributes().clone(), "bioformats2raw.layout", 3.into())),
            ));
            members
        }
        _ => return Ok(source),
    };
    for (path, document) in pictures {
        let attributes = describe(&source.array(path, document)?, source.picture(path).unwrap_or(Json::Null));
        let attributes = attributes.map_err(|fault| {
            Error::InvalidArgument(format!("{} cannot become an image: {fault}", source.name()))
        })?;
        nodes.extend([(path.clone(), group(attributes)), (ome::join(path, "0"), document.clone())]);
        arrays.push((ome::join(path, "0"), path.clone()));
    }
    if nodes[0].1.attributes().get("ome").is_some_and(|ome| ome.get("multiscales").is_none()) {
        let mut series: Vec<_> = pictures.iter().map(|(path, _)| path.as_str()).collect();
        series.sort_by_key(|path| (path.len(), *path));
        nodes.push(("OME".into(), group(with_field(Attributes::new(), "series", series.into()))));
    }
    Ok(Box::new(Adapted { inner: source, inner_nodes, nodes, arrays }))
}

fn with_field(mut attributes: Attributes, key: &str, value: Json) -> Attributes {
    ome::fields_mut(&mut attributes, Format::V3).insert(key.into(), value);
    attributes
}

/// The attributes of the image whose finest level is `array`, of which its source knows `picture`.
fn describe(array: &Chunks, picture: Json) -> Result<Attributes, ome::Fault> {
    let metadata = array.metadata();
    Shrink::new(metadata.data_type(), Method::Mean).map_err(|error| error.to_string())?;
    if !(2..=AXES.len()).contains(&metadata.shape().len()) {
        return Err(format!("it has the shape {:?}, and an image has from 2 to 5 axes", metadata.shape()));
    }
    let mut axes = axes(metadata.dimension_names().unwrap_or_else(|| vec![None; metadata.shape().len()]));
    let mut scale = Vec::new();
    for axis in &mut axes {
        let fact = |name| picture.get(name)?.get(&axis.name.to_lowercase());
        scale.push(fact("scale").and_then(Json::as_f64).unwrap_or(1.0));
        *axis = fact("units").and_then(Json::as_str).into_iter().fold(axis.clone(), Axis::with_unit);
    }
    let count =
        axes.iter().position(|axis| axis.kind == AxisKind::Channel).map_or(1, |axis| metadata.shape()[axis]);
    let image =
        Multiscale::new(axes, Dataset { path: "0".into(), translation: vec![0.0; scale.len()], scale });
    image.check()?;
    let mut attributes = Attributes::new();
    image.write(&mut attributes, Format::V3);
    if let Some(ranges) = Ranges::new(&image.axes, metadata) {
        let listed = |name, number: usize| {
            picture.get(name)?.as_array().filter(|list| list.len() as u64 == count)?.get(number)?.as_str()
        };
        let channel = |number| Channel {
            name: listed("channels", number).map(str::to_owned),
            color: listed("colors", number).and_then(Channel::parse_color),
            ..Channel::default()
        };
        Channel::write(&(0..count as usize).map(channel).collect::<Vec<_>>(), &mut attributes, Format::V3);
        ranges.write(&mut attributes, Format::V3);
    }
    Ok(attributes)
}

/// An axis whose name says nothing is taken to be the next, going from the last, of x, y, z, c and t.
fn axes(names: Vec<Option<String>>) -> Vec<Axis> {
    let place = |axis: &Axis| {
        let initial = axis.name.to_lowercase().chars().next();
        AXES.iter().position(|name| axis.kind != AxisKind::Other && name.chars().next() == initial)
    };
    let given: Vec<_> = names.iter().map(|name| name.as_deref().map(Axis::named)).collect();
    let taken: Vec<_> = given.iter().flatten().filter_map(place).collect();
    let (mut axes, mut next) = (Vec::new(), 0);
    for axis in given.into_iter().rev() {
        let free = (next..AXES.len()).find(|place| !taken.contains(place));
        let own = axis.as_ref().and_then(place).or(free);
        let guess = Axis::named(own.map_or("other", |own| AXES[own]));
        next = own.map_or(next, |own| own + 1);
        axes.push(axis.map_or_else(|| guess.clone(), |axis| Axis::new(&axis.name, guess.kind)));
    }
    axes.into_iter().rev().collect()
}

/// OME-XML for pixels that are stored elsewhere: one `MetadataOnly` takes the place of each run of `TiffData`.
fn without_planes(xml: &str) -> String {
    const CLOSING: &str = "</TiffData>";
    let (mut kept, mut rest) = (String::new(), xml);
    while let Some((before, element)) = rest.split_once("<TiffData") {
        let end = match element.find('>') {
            Some(end) if element[..end].ends_with('/') => Some(end + 1),
            _ => element.find(CLOSING).map(|start| start + CLOSING.len()),
        };
        let Some(end) = end else { break };
        if kept.is_empty() || !before.trim().is_empty() {
            kept += before;
            kept += "<MetadataOnly/>";
        }
        rest = &element[end..];
    }
    kept + rest
}

impl Adapted {
    /// The path in `inner` of an array, or of the root for anything else.
    fn inner_path(&self, path: &str) -> &str {
        self.arrays.iter().find(|(own, _)| own == path).map_or("", |(_, inner)| inner)
    }
}

impl Source for Adapted {
    fn name(&self) -> String {
        self.inner.name()
    }

    fn options(&self) -> &Options {
        self.inner.options()
    }

    fn detail(&self) -> Detail {
        self.inner.detail()
    }

    fn nodes(&self) -> Result<Vec<(String, Document)>> {
        Ok(self.nodes.clone())
    }

    fn folder(&self, path: &str) -> Result<Folder> {
        self.inner.folder(self.inner_path(path))
    }

    fn inputs(&self, _: &[(String, Document)]) -> Result<Vec<Input>> {
        self.inner.inputs(&self.inner_nodes)
    }

    fn revision(&self, path: &str) -> Result<Revision> {
        self.inner.revision(self.inner_path(path))
    }

    fn array(&self, path: &str, document: &Document) -> Result<Chunks> {
        self.inner.array(self.inner_path(path), document)
    }

    fn picture(&self, _: &str) -> Option<Json> {
        let picture = self.inner.picture(&self.arrays[0].1)?;
        Some(Json::object([("xml", without_planes(picture.get("xml")?.as_str()?).into())]))
    }
}
