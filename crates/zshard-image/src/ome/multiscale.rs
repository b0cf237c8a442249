//! The levels of an image and where they lie in space: the field `multiscales`.

use zarr_meta::{Attributes, Format, Json};

use super::axis::{Axis, check_axes};
use super::{Fault, fields, fields_mut, version};

pub(super) const TRANSFORMS: &str = "coordinateTransformations";

/// One entry of `multiscales`.
#[derive(Debug, Clone, PartialEq)]
pub struct Multiscale {
    pub name: Option<String>,
    pub axes: Vec<Axis>,
    /// The finest first. There is at least one.
    pub datasets: Vec<Dataset>,
    /// How the levels were made: the field `type`.
    pub method: Option<String>,
    /// The scale and the translation that follow those of each level.
    pub outer: (Vec<f64>, Vec<f64>),
}

/// One level. The centre of its element `i` lies at `i * scale + translation`, with a number for each axis.
#[derive(Debug, Clone, PartialEq)]
pub struct Dataset {
    pub path: String,
    pub scale: Vec<f64>,
    pub translation: Vec<f64>,
}

impl Multiscale {
    /// An image of one level.
    pub fn new(axes: Vec<Axis>, finest: Dataset) -> Self {
        let outer = (vec![1.0; axes.len()], vec![0.0; axes.len()]);
        Self { name: None, axes, datasets: vec![finest], method: None, outer }
    }

    /// The first of a group with these attributes, which is the one that viewers show. `None` if it is no image.
    pub fn read(attributes: &Attributes) -> Result<Option<Self>, Fault> {
        let Some(list) = fields(attributes).get("multiscales") else { return Ok(None) };
        let first = list.as_array().and_then(<[Json]>::first).ok_or("multiscales must list an image")?;
        Self::parse(first).map(Some)
    }

    pub fn parse(json: &Json) -> Result<Self, Fault> {
        let text = |key| json.get(key).and_then(Json::as_str).map(str::to_owned);
        let axes: Vec<_> = match json.get("axes") {
            // Before version 0.3 there were always these five.
            None => ["t", "c", "z", "y", "x"].map(Axis::named).into(),
            Some(axes) => {
                let axes = axes.as_array().ok_or("the axes must be a list")?;
                axes.iter().map(Axis::parse).collect::<Result<_, _>>()?
            }
        };
        let dataset = |json: &Json| {
            let path = json.get("path").and_then(Json::as_str).ok_or("a dataset has no path")?.to_owned();
            let (scale, translation) =
                transforms(json, axes.len()).map_err(|fault| format!("dataset {path:?}: {fault}"))?;
            Ok(Dataset { path, scale, translation })
        };
        let listed = json.get("datasets").and_then(Json::as_array).filter(|listed| !listed.is_empty());
        let datasets = listed.ok_or("the datasets must list a level")?.iter().map(dataset);
        let datasets = datasets.collect::<Result<_, Fault>>()?;
        let outer = transforms(json, axes.len())?;
        Ok(Self { name: text("name"), axes, datasets, method: text("type"), outer })
    }

    /// The spacing of a level along each axis, in the axes' units.
    pub fn scale(&self, level: usize) -> Vec<f64> {
        self.datasets[level].scale.iter().zip(&self.outer.0).map(|(own, outer)| own * outer).collect()
    }

    /// Where the centre of a level's first element lies.
    pub fn translation(&self, level: usize) -> Vec<f64> {
        let (own, (scale, shift)) = (&self.datasets[level].translation, &self.outer);
        (0..own.len()).map(|axis| own[axis] * scale[axis] + shift[axis]).collect()
    }

    /// Whether it may be written.
    pub fn check(&self) -> Result<(), Fault> {
        check_axes(&self.axes)?;
        for Dataset { scale, translation, .. } in &self.datasets {
            let rank = self.axes.len();
            if scale.len() != rank || !scale.iter().all(|step| step.is_finite() && *step > 0.0) {
                return Err(format!(
                    "the scale {scale:?} must be {rank} positive numbers, one for each axis"
                ));
            }
            if translation.len() != rank || !translation.iter().all(|shift| shift.is_finite()) {
                return Err(format!(
                    "the translation {translation:?} must be {rank} numbers, one for each axis"
                ));
            }
        }
        Ok(())
    }

    /// Makes this the image of a group. Of one that is there, only the levels and the method change.
    pub fn write(&self, attributes: &mut Attributes, format: Format) {
        let list = fields_mut(attributes, format).entry("multiscales".into()).or_insert(Json::Null);
        if list.as_array().and_then(|list| list.first()?.as_object()).is_none() {
            *list = Json::array([self.heading(format)]);
        }
        let Json::Array(list) = list else { return };
        let Some(Json::Object(own)) = list.first_mut() else { return };
        let dataset = |Dataset { path, scale, translation }: &Dataset| {
            Json::object([("path", path.as_str().into()), (TRANSFORMS, spell(scale, translation))])
        };
        own.insert("datasets".into(), Json::array(self.datasets.iter().map(dataset)));
        if let Some(method) = &self.method {
            own.insert("type".into(), method.as_str().into());
            own.insert("metadata".into(), Json::object([("method", "zshard.pyramid".into())]));
        }
    }

    fn heading(&self, format: Format) -> Attributes {
        let (scale, translation) = &self.outer;
        let moves = scale.iter().any(|&step| step != 1.0) || translation.iter().any(|&shift| shift != 0.0);
        let members = [
            ("version", (format == Format::V2).then(|| version(format).into())),
            ("name", self.name.as_deref().map(Json::from)),
            ("axes", Some(Json::array(self.axes.iter().map(Axis::to_json)))),
            (TRANSFORMS, moves.then(|| spell(scale, translation))),
        ];
        members.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }
}

/// The one scale and translation that the transformations of `owner` come to.
fn transforms(owner: &Json, rank: usize) -> Result<(Vec<f64>, Vec<f64>), Fault> {
    let (mut scale, mut translation) = (vec![1.0; rank], vec![0.0; rank]);
    for step in owner.get(TRANSFORMS).and_then(Json::as_array).unwrap_or_default() {
        let kind = match step.get("type").and_then(Json::as_str) {
            Some("identity") => continue,
            Some(kind @ ("scale" | "translation")) => kind,
            _ => return Err(format!("the transformation {step} is no scale or translation")),
        };
        let numbers = step.get(kind).and_then(|list| list.as_array()?.iter().map(Json::as_f64).collect());
        let numbers: Vec<f64> = numbers
            .filter(|numbers: &Vec<f64>| numbers.len() == rank)
            .ok_or_else(|| format!("the {kind} must list {rank} numbers, one for each axis"))?;
        for (axis, number) in numbers.into_iter().enumerate() {
            match kind {
                "scale" => {
                    (scale[axis], translation[axis]) = (scale[axis] * number, translation[axis] * number)
                }
                _ => translation[axis] += number,
            }
        }
    }
    Ok((scale, translation))
}

pub(super) fn spell(scale: &[f64], translation: &[f64]) -> Json {
    let step =
        |kind: &str, numbers: &[f64]| Json::object([("type", kind.into()), (kind, numbers.to_vec().into())]);
    Json::array([step("scale", scale), step("translation", translation)])
}
