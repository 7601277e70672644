//! The one error type: a cause, a place and a next step.

use std::fmt;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Grade, Map, Origin, Value};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as far as callers and exit codes tell it apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    Other,
    /// A flag or a setting is wrong.
    Usage,
    /// A file does not parse, or does not have the shape that its use calls for.
    Parse,
    /// A template read a variable that does not exist.
    Undefined,
    /// No key opens a secret, or it is damaged.
    Secret,
    Unreachable,
    /// No URL or no playbook was given or found.
    NothingToRun,
    /// The source, or the ref asked for, could not be fetched.
    Fetch,
    /// The revision failed verification.
    Refused,
    /// Another run holds the lock.
    Locked,
    /// A task outlasted its `timeout`.
    TimedOut,
    /// The deadline passed, or a signal came.
    Interrupted,
    /// An audit has met a task that cannot answer without the network.
    NeedsNetwork,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<Fault>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub kind: ErrorKind,
    /// haler's own words.
    pub message: String,
    /// Words from elsewhere, such as a program's standard error. They are withheld when `secret` is set.
    pub detail: Option<String>,
    pub secret: bool,
    pub hint: Option<String>,
    pub errno: Option<i32>,
    #[serde(skip)]
    pub origin: Origin,
    /// The variable that does not exist, as a template spells it.
    #[serde(skip)]
    pub undefined: Option<String>,
    /// The message names the lookup that failed, so no filter around it takes the blame.
    #[serde(skip)]
    pub is_from_lookup: bool,
    /// Entries for the failed task's result, such as `rc`.
    #[serde(skip)]
    pub fields: Map,
}

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::value::Error::new(format!($($message)*))) };
}

impl Error {
    pub fn new(message: impl Into<String>) -> Error {
        Error::of(ErrorKind::Other, message)
    }

    pub fn of(kind: ErrorKind, message: impl Into<String>) -> Error {
        let message = message.into();
        let origin = Origin::UNKNOWN;
        let fields = Map::new();
        Error(Box::new(Fault {
            kind,
            message,
            detail: None,
            secret: false,
            hint: None,
            errno: None,
            undefined: None,
            is_from_lookup: false,
            origin,
            fields,
        }))
    }

    pub fn parse(message: impl Into<String>, origin: Origin) -> Error {
        Error::of(ErrorKind::Parse, message).at(origin)
    }

    /// For `map_err`: `Error::io("read", path)` gives "cannot read PATH: the system's reason".
    pub fn io<E: Into<io::Error>>(verb: &str, path: &Path) -> impl Fn(E) -> Error {
        move |cause| {
            Error::from(cause.into()).context(format_args!("cannot {verb} {}", path.display()))
        }
    }

    /// Gives the error a place, unless it has one: the innermost is the most exact.
    pub fn at(mut self, origin: Origin) -> Error {
        if !self.origin.is_known() {
            self.origin = origin;
        }
        self
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Error {
        self.kind = kind;
        self
    }

    /// Puts what was being done before the message.
    pub fn context(mut self, doing: impl fmt::Display) -> Error {
        self.message = format!("{doing}: {}", self.message);
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Error {
        self.hint = Some(hint.into());
        self
    }

    /// Hints at the name that was probably meant, if one is close.
    pub fn suggest<'a>(self, wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
        match closest(wrong, known) {
            Some(name) => self.hint(format!("did you mean '{name}'?")),
            None => self,
        }
    }

    pub fn detail(mut self, detail: impl Into<String>) -> Error {
        self.detail = Some(detail.into()).filter(|detail| !detail.is_empty());
        self
    }

    /// Says that the detail may hold a credential in a form that cannot be found.
    pub fn secret_if(mut self, secret: bool) -> Error {
        self.secret |= secret;
        self
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Error {
        self.fields.set(field, value);
        self
    }

    pub fn is(&self, kind: ErrorKind) -> bool {
        self.kind == kind
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self.errno, Some(libc::ENOENT | libc::ENOTDIR))
    }

    pub fn is_disk_full(&self) -> bool {
        matches!(self.errno, Some(libc::ENOSPC | libc::EDQUOT))
    }

    /// The message and the detail, for a task's `msg`.
    pub fn to_value(&self) -> Value {
        let text = self.detail.as_ref().map_or_else(
            || self.message.clone(),
            |detail| format!("{}: {detail}", self.message),
        );
        if self.secret {
            Value::from(text).marked_whole(Grade::Credential)
        } else {
            text.into()
        }
    }
}

/// The known name nearest to a mistyped one.
pub fn closest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distances = known
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(wrong, name), name));
    distances
        .filter(|&(distance, _)| distance <= (wrong.len() / 3).clamp(1, 3))
        .min()
        .map(|(_, name)| name)
}

impl std::ops::Deref for Error {
    type Target = Fault;

    fn deref(&self) -> &Fault {
        &self.0
    }
}

impl std::ops::DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Fault {
        &mut self.0
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Error {
        // One of our own may have passed through a reader.
        let cause = match cause.downcast() {
            Ok(own) => return own,
            Err(cause) => cause,
        };
        let errno = cause.raw_os_error();
        let mut error = Error::new(errno.map_or_else(
            || cause.to_string(),
            |errno| nix::errno::Errno::from_raw(errno).desc().into(),
        ));
        error.errno = errno;
        error
    }
}

/// The cause alone, safe to print. `report` adds the place and the hint.
impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.detail {
            Some(_) if self.secret => {
                write!(
                    formatter,
                    "{} (the details may hold a secret, and are withheld)",
                    self.message
                )
            }
            Some(detail) => write!(formatter, "{}: {detail}", self.message),
            None => formatter.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}
