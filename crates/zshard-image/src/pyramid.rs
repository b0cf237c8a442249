//! Adding or rebuilding the levels of a stored image.
//!
//! One change of the group's attributes takes the old levels off the list and adds a journal. Another lists the new
//! levels and removes it. In between, the image is valid with its finest level alone.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use zarr_meta::{Attributes, Format, Json};
use zshard_engine::call::Access;
use zshard_engine::folder::Folder;
use zshard_engine::node::{self, Existing};
use zshard_engine::{Error, Group, Location, Monitor, Options, Result};
use zshard_source::chunks::{Cells, Chunks};
use zshard_source::settle::{open_settled, settling_deadline};

use crate::image::{self, Image, image_groups};
use crate::ome::{self, Multiscale};
use crate::pass::{Finest, Pass};
use crate::ranges::Ranges;
use crate::shrink::{Method, Shrink};
use crate::steps::Steps;

/// The attribute that an image has while its levels are being made.
const JOURNAL: &str = "zshard_unfinished_pyramid";

/// How the levels of an image are made.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct PyramidOptions {
    pub(crate) levels: Option<usize>,
    pub(crate) method: Method,
    pub(crate) memory: Option<u64>,
    pub(crate) monitor: Option<Monitor>,
}

impl PyramidOptions {
    /// Every default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many levels there are, with the finest. By default they go on until one fits a chunk.
    pub fn levels(self, levels: usize) -> Self {
        Self { levels: Some(levels), ..self }
    }

    /// Sets the method. The default is [`Method::Mean`], in whose place labels take [`Method::Mode`].
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Bounds the memory that values take. It must hold a few chunks for each level. The default is 1 GiB.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Follows the work, in bytes of the finest level, and can stop it.
    pub fn monitor(self, monitor: Monitor) -> Self {
        Self { monitor: Some(monitor), ..self }
    }
}

/// Adds or rebuilds the levels of the image at `location`, or of each image in a collection there, and of their labels.
///
/// The finest level is read once, and must not be written meanwhile. After a kill or a failure the image has that
/// level alone, and the same call resumes. It gives the images with their paths, of which there is at least one.
///
/// # Errors
/// If there is no image, the settings do not suit one, its data is damaged, or the store fails.
pub fn pyramid(
    location: impl Into<Location>,
    pyramid: &PyramidOptions,
    options: &Options,
) -> Result<Vec<(String, Image)>> {
    let options = options.clone().writable(true).use_consolidated(false);
    let root = image::open_group(location.into(), &options)?;
    let groups = image_groups(&root)?;
    if groups.is_empty() {
        return Err(image::no_image(root.location()));
    }
    groups.into_iter().map(|(path, group)| Ok((path, rebuild(group, pyramid)?))).collect()
}

/// Rebuilds one image and its labels.
pub(crate) fn rebuild(group: Group, options: &PyramidOptions) -> Result<Image> {
    let (multiscale, finest) = finest(&group)?;
    let steps = Steps::choose(&multiscale, &finest.layout, options.levels)?;
    let method =
        if ome::is_labels(&group.attributes()?) { options.method.for_labels() } else { options.method };
    build(&group, &multiscale, finest, &steps, method, options)?;
    let image = Image::from_group(group)?;
    for name in image.label_names()? {
        let group = image.group.group(&format!("labels/{name}"))?;
        let (own, finest) = self::finest(&group)?;
        // Labels must have the image's levels, and may lack some of its axes.
        let place = |name: &str| multiscale.axes.iter().position(|axis| axis.name == name);
        let step = |factors: &[u64]| {
            let is_space = |axis: &ome::Axis| axis.kind == ome::AxisKind::Space;
            own.axes
                .iter()
                .map(|axis| place(&axis.name).filter(|_| is_space(axis)).map_or(1, |axis| factors[axis]))
                .collect()
        };
        let steps = Steps(steps.0.iter().map(|factors| step(factors)).collect());
        let method = if method == Method::Nearest { method } else { Method::Mode };
        build(&group, &own, finest, &steps, method, options)?;
    }
    Ok(image)
}

/// An image's metadata and finest level. The other levels need not open.
fn finest(group: &Group) -> Result<(Multiscale, Chunks)> {
    let multiscale = image::multiscale(group.location(), group.format(), &group.attributes()?)?;
    let alone = Multiscale { datasets: multiscale.datasets[..1].to_vec(), ..multiscale.clone() };
    alone.check().map_err(|fault| image::blame(group.location(), group.format(), fault))?;
    let array = Image::of(group.clone(), alone)?.levels.remove(0);
    let names: Vec<_> = multiscale.axes.iter().map(|axis| Some(axis.name.clone())).collect();
    // Version 0.5 needs them, and the new levels take them from this one.
    if group.format() != Format::V2 && array.metadata().dimension_names().as_ref() != Some(&names) {
        array.set_dimension_names(names)?;
    }
    let metadata = array.metadata();
    let finest =
        Chunks::new(level_folder(group.folder(), &multiscale.datasets[0].path)?, (*metadata).clone())?;
    if finest.layout.shards.iter().any(|cuts| cuts.edge().is_none()) {
        let key = node::array_key(&finest.folder, &metadata);
        return Err(Error::unsupported(
            key,
            "a pyramid needs a regular grid: convert the image with a chunk shape",
        ));
    }
    Ok((multiscale, finest))
}

/// The pass reads back chunks that it may not have stored.
pub(crate) fn level_folder(image: &Folder, path: &str) -> Result<Folder> {
    Ok(Folder {
        options: Arc::new(Options::clone(&image.options).read_missing_chunks(true)),
        ..image.child(path)?
    })
}

fn build(
    group: &Group,
    old: &Multiscale,
    finest: Chunks,
    steps: &Steps,
    method: Method,
    options: &PyramidOptions,
) -> Result<()> {
    let (attributes, format, monitor) = (group.attributes()?, group.format(), options.monitor.as_ref());
    let (new, arrays) = (steps.describe(old, method), steps.arrays(&finest.layout)?);
    let shrink = Shrink::new(finest.metadata().data_type(), method)?;
    let ranges = Ranges::new(&old.axes, finest.metadata()).filter(|_| !ome::is_labels(&attributes));
    let cells = finest.all_cells()?;
    let pass = Pass::new(&finest, Finest::Stored(&cells), steps, options.memory)?;
    let stamp = if pass.rounds() > 1 {
        stamp(&finest, &cells, (steps, method, options.memory), monitor)?
    } else {
        None
    };

    let mut journal = Journal::read(&attributes);
    let paths = |image: &Multiscale| -> Vec<String> {
        image.datasets[1..].iter().map(|level| level.path.clone()).collect()
    };
    journal.owned.extend(paths(old));
    check_paths(group, &attributes, &journal.owned, &new)?;
    let resumes = stamp.is_some() && journal.stamp == stamp && old.datasets.len() == 1 && journal.rounds > 0;
    let mut levels = vec![finest];
    for (path, metadata) in paths(&new).iter().zip(arrays) {
        levels.push(Chunks::new(level_folder(group.folder(), path)?, metadata)?);
    }
    let is_intact =
        |level: &Chunks| node::load_array(&level.folder).is_ok_and(|own| own.stores_like(level.metadata()));
    if resumes && levels[1..].iter().all(is_intact) {
        ranges.iter().for_each(|ranges| ranges.restore(&journal.ranges));
    } else {
        journal = Journal { stamp, owned: [journal.owned, paths(&new)].concat(), ..Journal::default() };
        journal.owned.sort_unstable();
        journal.owned.dedup();
        let alone = Multiscale { datasets: old.datasets[..1].to_vec(), method: None, ..old.clone() };
        group.update_attributes(|attributes| {
            alone.write(attributes, format);
            journal.write(attributes);
        })?;
        for path in &journal.owned {
            match group.delete(path) {
                Ok(()) | Err(Error::NotFound { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        let create =
            |level: &Chunks| node::create(&level.folder, level.metadata().as_document(), Existing::Refuse);
        levels[1..].iter().try_for_each(create)?;
    }

    while journal.rounds < pass.rounds() {
        pass.run(journal.rounds, &levels, (shrink, ranges.as_ref()), monitor)?;
        (journal.rounds, journal.ranges) = (journal.rounds + 1, ranges.as_ref().map(Ranges::to_json).into());
        if journal.rounds < pass.rounds() {
            group.update_attributes(|attributes| journal.write(attributes))?;
        }
    }
    ranges.iter().for_each(|ranges| ranges.see_rest(levels[0].layout.shape()));
    group.update_attributes(|attributes| {
        new.write(attributes, format);
        ranges.iter().for_each(|ranges| ranges.write(attributes, format));
        attributes.shift_remove(JOURNAL);
    })
}

/// Refuses to delete or replace anything but arrays that are this image's alone.
fn check_paths(group: &Group, attributes: &Attributes, owned: &[String], new: &Multiscale) -> Result<()> {
    let others = ome::fields(attributes).get("multiscales").and_then(Json::as_array).unwrap_or_default();
    let others = others
        .iter()
        .skip(1)
        .filter_map(|json| Multiscale::parse(json).ok())
        .flat_map(|image| image.datasets);
    let kept: Vec<_> = others.map(|level| level.path).chain([new.datasets[0].path.clone()]).collect();
    for path in owned {
        let is_kept = kept.iter().any(|kept| kept.trim_matches('/') == path.trim_matches('/'));
        if is_kept || group.group(path).is_ok() {
            let fault = format!("the level {path:?} cannot be rebuilt: it is a group, or is listed twice");
            return Err(image::blame(group.location(), group.format(), fault));
        }
    }
    for level in new.datasets[1..].iter().filter(|level| !owned.contains(&level.path)) {
        let folder = group.folder().child(&level.path)?;
        if node::is_node(&folder)? {
            return Err(Error::occupied(&folder.location, "no level of the image, but in the way of one"));
        }
    }
    Ok(())
}

/// Stands for the settings and the finest level; `None` if its store cannot tell when that changes.
///
/// Another release may hash differently, and then begins again.
fn stamp(
    finest: &Chunks,
    cells: &Cells,
    settings: impl Hash,
    monitor: Option<&Monitor>,
) -> Result<Option<String>> {
    fn hash(value: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        hasher.finish()
    }
    let sum =
        AtomicU64::new(hash((settings, finest.metadata().to_json().to_string(), env!("CARGO_PKG_VERSION"))));
    let (call, deadline, is_known) =
        (finest.call(monitor, Access::Read), settling_deadline(), AtomicBool::new(true));
    cells.for_each(&call, |address| {
        if let Some(object) = call.io(|| open_settled(&*finest.folder.store, &address.key, deadline))? {
            sum.fetch_add(hash((&address.coords, object.size(), object.version())), Relaxed);
            is_known.fetch_and(object.version().is_some(), Relaxed);
        }
        Ok(())
    })?;
    Ok(is_known.into_inner().then(|| format!("{:016x}", sum.into_inner())))
}

struct Journal {
    /// The paths of old and new levels, which may be deleted.
    owned: Vec<String>,
    stamp: Option<String>,
    /// How many are stored.
    rounds: usize,
    ranges: Json,
}

impl Default for Journal {
    fn default() -> Self {
        Self { owned: Vec::new(), stamp: None, rounds: 0, ranges: Json::Null }
    }
}

impl Journal {
    fn read(attributes: &Attributes) -> Self {
        let field = |name| attributes.get(JOURNAL)?.get(name);
        let owned = field("owned").and_then(Json::as_array).unwrap_or_default();
        Self {
            owned: owned.iter().filter_map(Json::as_str).map(str::to_owned).collect(),
            stamp: field("stamp").and_then(Json::as_str).map(str::to_owned),
            rounds: field("rounds").and_then(Json::as_u64).unwrap_or(0) as usize,
            ranges: field("ranges").cloned().unwrap_or(Json::Null),
        }
    }

    fn write(&self, attributes: &mut Attributes) {
        let fields = [
            ("owned", self.owned.clone().into()),
            ("stamp", self.stamp.as_deref().into()),
            ("rounds", self.rounds.into()),
            ("ranges", self.ranges.clone()),
        ];
        attributes.insert(JOURNAL.into(), Json::object(fields));
    }
}
