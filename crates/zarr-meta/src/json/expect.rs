//! Taking typed values out of JSON, with errors that name the field and show what was found.

use std::fmt::{self, Write};

use super::{Attributes, Json};
use crate::error::{Error, Result, invalid};

/// The value as JSON, cut to a length that suits an error message.
pub(crate) fn brief(value: &Json) -> String {
    struct Short(String);
    impl Write for Short {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let room = 80usize.saturating_sub(self.0.len());
            self.0.push_str(&text[..text.floor_char_boundary(room)]);
            if text.len() > room { Err(fmt::Error) } else { Ok(()) }
        }
    }
    let mut out = Short(String::new());
    if write!(out, "{value}").is_err() {
        out.0.push_str("...");
    }
    out.0
}

impl Json {
    pub(crate) fn expected(&self, what: &str) -> Error {
        invalid!("expected {what}, found {}", brief(self))
    }

    pub(crate) fn text(&self) -> Result<&str> {
        self.as_str().ok_or_else(|| self.expected("a string"))
    }

    /// Some writers spell booleans 0 and 1, and GDAL stores its options as they were typed.
    pub(crate) fn flag(&self) -> Result<bool> {
        match self.as_str().map(str::to_ascii_lowercase).as_deref() {
            Some("yes" | "true" | "on") => Ok(true),
            Some("no" | "false" | "off") => Ok(false),
            _ => {
                let number = || self.integer::<u8>().ok().filter(|&n| n <= 1).map(|n| n == 1);
                self.as_bool().or_else(number).ok_or_else(|| self.expected("true or false"))
            }
        }
    }

    /// NCZarr writes the numbers in a codec's settings as strings, and n5-zarr its fill values.
    pub(crate) fn integer<T: TryFrom<i128>>(&self) -> Result<T> {
        let value = match self {
            Self::String(text) => {
                text.parse().ok().or_else(|| Json::parse(text).ok()?.as_number()?.as_i128())
            }
            _ => self.as_number().and_then(|number| number.as_i128()),
        };
        let value = value.ok_or_else(|| self.expected("an integer"))?;
        T::try_from(value).map_err(|_| invalid!("{value} is out of range"))
    }

    pub(crate) fn float(&self) -> Result<f64> {
        self.as_f64().or_else(|| self.as_str()?.parse().ok()).ok_or_else(|| self.expected("a number"))
    }

    pub(crate) fn list<'a, T>(&'a self, item: impl FnMut(&'a Json) -> Result<T>) -> Result<Vec<T>> {
        self.as_array().ok_or_else(|| self.expected("a list"))?.iter().map(item).collect()
    }

    pub(crate) fn integers<T: TryFrom<i128>>(&self) -> Result<Vec<T>> {
        self.list(Json::integer)
    }

    pub(crate) fn fields(&self) -> Result<Fields<'_>> {
        self.as_object().map(Fields::of).ok_or_else(|| self.expected("an object"))
    }

    pub(crate) fn into_object(self) -> Result<Attributes> {
        match self {
            Self::Object(members) => Ok(members),
            other => Err(other.expected("an object")),
        }
    }

    /// A v3 extension point: a bare name, or an object with a name and perhaps a configuration.
    pub(crate) fn named(&self) -> Result<(&str, Fields<'_>)> {
        match self {
            Self::String(name) => Ok((name, Fields::default())),
            Self::Object(members) => {
                let fields = Fields::of(members);
                Ok((
                    fields.need("name", Json::text)?,
                    fields.or("configuration", Fields::default(), Json::fields)?,
                ))
            }
            _ => Err(self.expected("a name, or an object with a name")),
        }
    }
}

/// The members of an object, which may be absent altogether.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fields<'a>(Option<&'a Attributes>);

impl<'a> Fields<'a> {
    pub(crate) fn of(members: &'a Attributes) -> Self {
        Self(Some(members))
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = (&'a String, &'a Json)> {
        self.0.into_iter().flatten()
    }

    pub(crate) fn raw(self, key: &str) -> Option<&'a Json> {
        self.0?.get(key)
    }

    /// A member that must be there.
    pub(crate) fn need<T>(self, key: &str, read: impl FnOnce(&'a Json) -> Result<T>) -> Result<T> {
        let value = self.raw(key).ok_or_else(|| invalid!("the key \"{key}\" is missing"))?;
        read(value).map_err(|error| error.within(key))
    }

    /// A member that may be absent or `null`.
    pub(crate) fn maybe<T>(self, key: &str, read: impl FnOnce(&'a Json) -> Result<T>) -> Result<Option<T>> {
        self.raw(key).filter(|value| !value.is_null()).map(|_| self.need(key, read)).transpose()
    }

    pub(crate) fn or<T>(self, key: &str, default: T, read: impl FnOnce(&'a Json) -> Result<T>) -> Result<T> {
        Ok(self.maybe(key, read)?.unwrap_or(default))
    }
}
