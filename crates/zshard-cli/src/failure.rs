//! Errors as the user sees them: what went wrong, what to do, and the exit status.

use std::io::{self, Write};

use zshard::{Error, Json};

use crate::args::Common;
use crate::import::Refusal;
use crate::text::escape;

pub(crate) struct Failure {
    message: String,
    hint: Option<String>,
    pub(crate) status: u8,
}

impl Failure {
    pub(crate) fn wrong_call(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, status: 2 }
    }

    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self { status: 1, ..Self::wrong_call(message) }
    }

    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub(crate) fn print(&self, common: &Common) {
        let hint = self.hint.as_deref().map(|hint| format!("hint: {}\n", escape(hint))).unwrap_or_default();
        _ = write!(io::stderr(), "error: {}\n{hint}", escape(&self.message));
        if common.json {
            let fields = [("error", self.message.as_str().into()), ("hint", self.hint.as_deref().into())];
            _ = writeln!(io::stdout(), "{}", crate::document(&Json::object(fields)));
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::NotFound { .. } => Self::wrong_call(message)
                .hint("give the folder that holds zarr.json, .zarray or .zgroup; an unfinished conversion has none yet"),
            Error::AlreadyExists { .. } | Error::ReadOnly { .. } | Error::OutOfBounds(_) | Error::InvalidArgument(_) => {
                Self::wrong_call(message)
            }
            Error::Corrupt { .. } => Self::failed(message).hint("`zshard verify` lists all that is damaged"),
            _ => Self::failed(message),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::WrongCall(message) => Self::wrong_call(message),
            Refusal::Failed(message) => Self::failed(message),
        }
    }
}
