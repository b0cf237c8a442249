//! How viewers show each channel: the field `omero`.

use zarr_meta::{Attributes, Format, Json};

/// How viewers show one channel.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Channel {
    /// Such as `DAPI`.
    pub name: Option<String>,
    /// Red, green and blue.
    pub color: Option<[u8; 3]>,
    /// The display range.
    pub window: Option<Window>,
    /// Whether it is shown at first.
    pub active: bool,
}

/// A display range.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Window {
    /// The value that is shown as black.
    pub start: f64,
    /// The value that is shown in full colour.
    pub end: f64,
    /// The low end of a viewer's slider.
    pub min: f64,
    /// The high end.
    pub max: f64,
}

impl Window {
    /// Shows the values from `start` to `end`.
    pub fn new(start: f64, end: f64) -> Self {
        Self { start, end, min: start, max: end }
    }

    fn parse(json: &Json) -> Option<Self> {
        let number = |key| json.get(key).and_then(Json::as_f64);
        let (start, end) = (number("start").or(number("min"))?, number("end").or(number("max"))?);
        Some(Self { start, end, min: number("min").unwrap_or(start), max: number("max").unwrap_or(end) })
    }

    fn to_json(self) -> Json {
        let ends = [("min", self.min), ("max", self.max), ("start", self.start), ("end", self.end)];
        Json::object(ends.map(|(key, value)| (key, value.into())))
    }
}

impl Default for Channel {
    fn default() -> Self {
        Self { name: None, color: None, window: None, active: true }
    }
}

impl Channel {
    /// A channel whose colour and display range are left to be chosen.
    pub fn named(name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::default() }
    }

    /// Sets the colour.
    #[must_use]
    pub fn with_color(self, color: [u8; 3]) -> Self {
        Self { color: Some(color), ..self }
    }

    /// The colour that six hexadecimal digits spell, with or without `#`.
    #[doc(hidden)]
    pub fn parse_color(text: &str) -> Option<[u8; 3]> {
        let digits = text.strip_prefix('#').unwrap_or(text);
        let is_color = digits.len() == 6 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        let [_, color @ ..] = u32::from_str_radix(digits, 16).ok().filter(|_| is_color)?.to_be_bytes();
        Some(color)
    }

    /// The colour of channel `number` of `count` that has none of its own.
    #[doc(hidden)]
    pub fn default_color(number: usize, count: usize) -> [u8; 3] {
        const ON: u8 = u8::MAX;
        let colors: &[[u8; 3]] = match count {
            0 | 1 => &[[ON; 3]],
            // Colour-blind readers can tell these two apart.
            2 => &[[0, ON, 0], [ON, 0, ON]],
            _ => &[[ON, 0, 0], [0, ON, 0], [0, 0, ON], [ON, 0, ON], [0, ON, ON], [ON, ON, 0]],
        };
        colors[number % colors.len()]
    }

    /// Those of a group with these attributes. They are only hints, so what makes no sense is left out.
    #[doc(hidden)]
    pub fn read(attributes: &Attributes) -> Vec<Self> {
        let listed =
            super::fields(attributes).get("omero").and_then(|omero| omero.get("channels")?.as_array());
        let parse = |json: &Json| Self {
            name: json.get("label").and_then(Json::as_str).map(str::to_owned),
            color: json.get("color").and_then(Json::as_str).and_then(Self::parse_color),
            window: json.get("window").and_then(Window::parse),
            active: json.get("active").and_then(Json::as_bool).unwrap_or(true),
        };
        listed.unwrap_or_default().iter().map(parse).collect()
    }

    /// Makes `channels` those of a group. What else it says of each, and of all, stays.
    pub(crate) fn write(channels: &[Self], attributes: &mut Attributes, format: Format) {
        let fields = super::fields_mut(attributes, format);
        let mut omero = fields.get("omero").and_then(Json::as_object).cloned().unwrap_or_default();
        let old = omero.get("channels").and_then(Json::as_array).unwrap_or_default();
        let entry = |(number, channel): (usize, &Self)| {
            let mut entry = old.get(number).and_then(Json::as_object).cloned().unwrap_or_default();
            let [red, green, blue] = channel.color.unwrap_or(Self::default_color(number, channels.len()));
            entry.extend(channel.name.as_deref().map(|name| ("label".into(), name.into())));
            entry.insert("color".into(), format!("{red:02X}{green:02X}{blue:02X}").into());
            entry.insert("active".into(), channel.active.into());
            entry.extend(channel.window.map(|window| ("window".into(), window.to_json())));
            Json::from(entry)
        };
        let list = Json::array(channels.iter().enumerate().map(entry));
        omero.insert("channels".into(), list);
        // Some viewers fail without it.
        omero.entry("rdefs".into()).or_insert_with(|| Json::object([("model", "color".into())]));
        fields.insert("omero".into(), omero.into());
    }
}
