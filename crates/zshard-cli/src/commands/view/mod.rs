//! `zshard view`: choosing what to show, and saving it.

mod plane;

mod image;

use zshard::Json;
use zshard::image::ome::{self, Tree};

use self::plane::Drawn;
use super::{Outcome, Report};
use crate::args::{Common, View};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::{picture, text};

pub(super) fn run(common: &Common, args: &View) -> Outcome {
    // It also keeps a slip of the hand from replacing data.
    if !args.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png")) {
        return Err(Failure::wrong_call("the name of the picture must end in .png"));
    }
    let _progress = Progress::new("reading");
    let Drawn { path, pixels, span, ranges } = draw(common, args)?;
    let output = args.output.display().to_string();
    let failed = |error: &dyn std::fmt::Display| Failure::failed(format!("{output}: {error}"));
    let file = picture::encode(pixels.view(), span).map_err(|error| failed(&error))?;
    std::fs::write(&args.output, file).map_err(|error| failed(&error))?;

    let (height, width, _) = pixels.dim();
    // As an `f64`, the `f32` 0.1 would have seventeen digits.
    let short = |value: f64| match value as f32 {
        short if f64::from(short) == value => format!("{short:?}"),
        _ => format!("{value:?}"),
    };
    let shown =
        ranges.iter().map(|&(black, white)| format!(", black {}, white {}", short(black), short(white)));
    let line =
        format!("wrote {output}: {width}x{height} pixels of {}{}", text::node(&path), text::join(shown, ""));
    let ranges: Vec<_> = ranges.into_iter().map(<[f64; 2]>::from).collect();
    let mut fields = vec![
        ("output", output.as_str().into()),
        ("path", path.into()),
        ("width", width.into()),
        ("height", height.into()),
        ("range", ranges.first().copied().into()),
    ];
    fields.extend((ranges.len() > 1).then(|| ("ranges", ranges.into())));
    Ok(Report { lines: vec![line], json: Json::object(fields), is_good: true })
}

/// Draws the first image, which comes before its labels, or else the first array that has a plane.
fn draw(common: &Common, args: &View) -> Result<Drawn, Failure> {
    let inspector = common.inspect(&args.path)?;
    let nodes = inspector.nodes()?;
    let tree = Tree::new(&nodes);
    let Some((path, group)) = nodes.iter().find(|(path, _)| tree.is_image(path)) else {
        if args.level.is_some() || args.labels.is_some() {
            return Err(Failure::wrong_call(
                "--level and --labels are for OME-Zarr images, and there is none",
            ));
        }
        let found = nodes.iter().find(|(_, node)| node.summary().shape.is_some_and(|shape| shape.len() >= 2));
        let (path, _) =
            found.ok_or_else(|| Failure::wrong_call("there is no array of two or more axes to show"))?;
        return plane::draw(path, &inspector.array(path)?, args);
    };
    let labels = args.labels.as_deref().map(|name| {
        let at = ome::join(path, &format!("labels/{name}"));
        tree.get(&at, "").map(|labels| (at, labels.attributes())).ok_or_else(|| {
            let names =
                tree.get(path, "labels").map(|list| ome::label_names(list.attributes())).unwrap_or_default();
            Failure::wrong_call(format!("the image has no labels {name:?}")).hint(format!("it has {names:?}"))
        })
    });
    let labels = labels.transpose()?;
    image::draw(
        &inspector,
        (path, group.attributes()),
        labels.as_ref().map(|(at, own)| (at.as_str(), *own)),
        args,
    )
}
