//! The handle on an image.

use zarr_meta::{Attributes, Format};
use zshard_engine::{Array, Error, Group, Location, Node, Options, Result};

use crate::ome::{self, Axis, Channel, Multiscale};
use crate::steps::Steps;

/// An OME-Zarr image: a group with an array for each level of resolution.
///
/// It has the levels that there were when it was opened. Clones share their arrays.
#[derive(Debug, Clone)]
pub struct Image {
    pub(crate) group: Group,
    pub(crate) multiscale: Multiscale,
    pub(crate) levels: Vec<Array>,
}

impl Image {
    /// Opens the image at `location`, or the only one in a collection there.
    ///
    /// # Errors
    /// If there is no image or there are several, or the metadata does not fit the arrays.
    pub fn open(location: impl Into<Location>, options: &Options) -> Result<Self> {
        let group = open_group(location.into(), options)?;
        let mut found = image_groups(&group)?;
        if found.len() > 1 {
            let paths: Vec<_> = found.iter().take(3).map(|(path, _)| path).collect();
            let (location, count) = (group.location(), found.len());
            return Err(Error::InvalidArgument(format!(
                "{location} holds {count} images, such as {paths:?}: add the path of one"
            )));
        }
        Self::from_group(found.pop().map_or(group, |(_, only)| only))
    }

    /// The image that `group` is.
    ///
    /// # Errors
    /// If it is none, or the metadata does not fit the arrays.
    pub fn from_group(group: Group) -> Result<Self> {
        let multiscale = multiscale(group.location(), group.format(), &group.attributes()?)?;
        Self::of(group, multiscale)
    }

    pub(crate) fn of(group: Group, multiscale: Multiscale) -> Result<Self> {
        let level = |dataset: &ome::Dataset| {
            let array = group.array(&dataset.path)?;
            let (rank, axes) = (array.shape().len(), multiscale.axes.len());
            let fault = || format!("level {:?} has {rank} axes, and the image {axes}", dataset.path);
            if rank == axes { Ok(array) } else { Err(blame(group.location(), group.format(), fault())) }
        };
        let levels = multiscale.datasets.iter().map(level).collect::<Result<_>>()?;
        Ok(Self { group, multiscale, levels })
    }

    /// The group that it is.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// The arrays, the finest first. There is at least one.
    pub fn levels(&self) -> &[Array] {
        &self.levels
    }

    /// The axes.
    pub fn axes(&self) -> &[Axis] {
        &self.multiscale.axes
    }

    /// The spacing of a level's elements along each axis, in the axis's unit.
    ///
    /// # Panics
    /// If there is no such level.
    pub fn scale(&self, level: usize) -> Vec<f64> {
        self.multiscale.scale(level)
    }

    /// Where the centre of a level's first element lies.
    ///
    /// # Panics
    /// If there is no such level.
    pub fn translation(&self, level: usize) -> Vec<f64> {
        self.multiscale.translation(level)
    }

    /// How viewers show each channel. Empty if the metadata does not say.
    pub fn channels(&self) -> Result<Vec<Channel>> {
        Ok(Channel::read(&self.group.attributes()?))
    }

    /// The names of its label images.
    pub fn label_names(&self) -> Result<Vec<String>> {
        match self.group.group("labels") {
            Err(Error::NotFound { .. }) => Ok(Vec::new()),
            labels => Ok(ome::label_names(&labels?.attributes()?)),
        }
    }

    /// Opens the label image called `name`.
    pub fn labels(&self, name: &str) -> Result<Self> {
        Self::from_group(self.group.group(&format!("labels/{name}"))?)
    }

    /// The steps between its levels.
    pub(crate) fn steps(&self) -> Result<Steps> {
        let own = |fault| blame(self.group.location(), self.group.format(), fault);
        ome::check_axes(self.axes()).map_err(own)?;
        Steps::of(&self.multiscale).ok_or_else(|| self.needs_pyramid())
    }

    pub(crate) fn needs_pyramid(&self) -> Error {
        let location = self.group.location();
        Error::InvalidArgument(format!(
            "the levels of {location} are not halves of each other: rebuild them with pyramid"
        ))
    }
}

/// The groups that are images, with their paths: `root` itself, or else those below it, without their labels.
pub(crate) fn image_groups(root: &Group) -> Result<Vec<(String, Group)>> {
    if ome::is_image(&root.attributes()?) {
        return Ok(vec![(String::new(), root.clone())]);
    }
    let mut found: Vec<(String, Group)> = Vec::new();
    for (path, node) in root.walk()? {
        let is_inside = found.last().is_some_and(|(image, _)| path.starts_with(&format!("{image}/")));
        if let (false, Ok(group)) = (is_inside, node.into_group())
            && ome::is_image(&group.attributes()?)
        {
            found.push((path, group));
        }
    }
    Ok(found)
}

/// The image that the attributes of the group at `location` describe.
pub(crate) fn multiscale(location: &Location, format: Format, attributes: &Attributes) -> Result<Multiscale> {
    let found = Multiscale::read(attributes).map_err(|fault| blame(location, format, fault))?;
    found.ok_or_else(|| no_image(location))
}

pub(crate) fn no_image(location: &Location) -> Error {
    Error::InvalidArgument(format!(
        "{location} is no OME-Zarr image: convert an array to NAME.ome.zarr to make one"
    ))
}

/// The group at `location`. An array there is refused with the way to make an image of it.
pub(crate) fn open_group(location: Location, options: &Options) -> Result<Group> {
    match zshard_engine::open(location, options)? {
        Node::Group(group) => Ok(group),
        Node::Array(array) => Err(no_image(array.location())),
    }
}

/// The file that has a group's attributes.
pub(crate) fn attributes_key(format: Format) -> &'static str {
    if format == Format::V2 { ".zattrs" } else { "zarr.json" }
}

pub(crate) fn blame(location: &Location, format: Format, fault: ome::Fault) -> Error {
    Error::metadata(format!("{location}/{}", attributes_key(format)), fault)
}
