//! An error is a kind, a cause, a place and a remedy.

use std::any::Any;
use std::panic::{AssertUnwindSafe, RefUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use praetor_turn::AgentError;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request makes no sense as given.
    Usage,
    /// A task or a settings file is wrong.
    Invalid,
    /// Another process holds what is needed.
    Busy,
    /// The host or the repository lacks something: a sandbox level, a program, a key.
    Unavailable,
    /// The disk is full.
    DiskFull,
    /// The store cannot be read.
    Damaged,
    /// Anything else that went wrong on the host.
    Host,
    /// The host has no more descriptors or processes to give.
    Exhausted,
    /// A fetch has changed the project's settings, before any work began. Read them again.
    Outdated,
}

/// A position in a file that a person wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The file.
    pub path: PathBuf,
    /// The line, from 1.
    pub line: usize,
    /// The column in characters, from 1.
    pub column: usize,
}

/// Why a command could not be carried out. A task that fails is an outcome, not an error.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    place: Option<Place>,
    hint: Option<String>,
    others: Vec<Error>,
    /// It is only ever read, so a panic cannot leave it half changed.
    source: Option<Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>>,
    /// What the command had achieved before it failed.
    attached: Option<Arc<dyn Attachment>>,
}

trait Attachment: Any + fmt::Debug + Send + Sync + RefUnwindSafe {}

impl<T: Any + fmt::Debug + Send + Sync + RefUnwindSafe> Attachment for T {}

impl Error {
    /// An error with no place or hint.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let remedy = match kind {
            ErrorKind::DiskFull => Some("free some space"),
            ErrorKind::Exhausted => Some("raise the limit with `ulimit`"),
            _ => None,
        };
        let hint = remedy.map(|remedy| {
            format!("{remedy} and run the command again; it goes on where it stopped")
        });
        let (message, (place, others, source, attached)) = (message.into(), Default::default());
        Self(Box::new(Details { kind, message, place, hint, others, source, attached }))
    }

    /// Adds the remedy.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds the position at fault.
    #[must_use]
    pub fn at(mut self, path: &Path, (line, column): (usize, usize)) -> Self {
        self.0.place = Some(Place { path: path.to_owned(), line, column });
        self
    }

    /// Keeps the error that caused this one, for [`std::error::Error::source`]. The message should
    /// still say all that a person needs.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(Box::new(source))));
        self
    }

    /// The class.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where it is wrong.
    pub fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }

    /// What to do about it.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// This error, then any others that were found with it.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.0.others)
    }

    pub(crate) fn attach(
        mut self,
        value: impl Any + fmt::Debug + Send + Sync + RefUnwindSafe,
    ) -> Self {
        self.0.attached = Some(Arc::new(value));
        self
    }

    pub(crate) fn attached<T: Any>(&self) -> Option<&T> {
        (self.0.attached.as_deref()? as &dyn Any).downcast_ref()
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// For causes that arrive only as text, from git and its library.
    pub(crate) fn host(message: impl Into<String>) -> Self {
        let message = message.into();
        Self::new(Self::kind_in(&message), message)
    }

    pub(crate) fn is_shortage(&self) -> bool {
        matches!(self.kind(), ErrorKind::DiskFull | ErrorKind::Exhausted)
    }

    /// The shortage that the system's own words in `text` name, or else [`ErrorKind::Host`].
    pub(crate) fn kind_in(text: &str) -> ErrorKind {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        if says(&["No space left on device", "Disk quota exceeded", "Out of diskspace"]) {
            ErrorKind::DiskFull
        } else if says(&["Too many open files", "Resource temporarily unavailable (os error"]) {
            ErrorKind::Exhausted
        } else {
            ErrorKind::Host
        }
    }

    /// Fails with all of `errors`, if there are any.
    pub(crate) fn gather(errors: impl IntoIterator<Item = Self>) -> Result<()> {
        let mut flat = errors.into_iter().flat_map(|mut error| {
            let others = std::mem::take(&mut error.0.others);
            std::iter::once(error).chain(others)
        });
        let Some(mut first) = flat.next() else { return Ok(()) };
        first.0.others = flat.collect();
        Err(first)
    }

    /// The error and its remedy on one line, for a task's reason or a warning.
    pub(crate) fn brief(&self) -> String {
        self.hint().map_or_else(|| self.to_string(), |hint| format!("{self}; {hint}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { path, line, column }) = self.place() {
            write!(f, "{}:{line}:{column}: ", path.display())?;
        }
        f.write_str(self.message())
    }
}

/// The source is the error of the system, an agent, the sandbox or a library, where there was one.
/// Which libraries praetor uses may change.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0.source.as_ref()?.0)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::host(error.to_string()).with_source(error)
    }
}

impl From<AgentError> for Error {
    fn from(error: AgentError) -> Self {
        let mut converted = Self::unavailable(&error.message);
        converted.0.hint.clone_from(&error.hint);
        converted.with_source(error)
    }
}

/// If the host cannot give the level, the hint lists the ways forward.
impl From<praetor_sandbox::Error> for Error {
    fn from(error: praetor_sandbox::Error) -> Self {
        let converted = Self::host(error.to_string());
        // The kernel reports its limit on namespaces as a full disk.
        let converted = match error.ways_forward() {
            Some(ways) if converted.kind() != ErrorKind::Exhausted => {
                Self::unavailable(error.to_string()).with_hint(ways)
            }
            _ => converted,
        };
        converted.with_source(error)
    }
}

/// Causes from libraries whose types stay out of the public interface.
pub(crate) trait Cause {
    fn into_error(self) -> Error;
}

impl Cause for Error {
    fn into_error(self) -> Error {
        self
    }
}

impl Cause for io::Error {
    fn into_error(self) -> Error {
        self.into()
    }
}

impl Cause for rustix::io::Errno {
    fn into_error(self) -> Error {
        io::Error::from(self).into()
    }
}

impl Cause for git2::Error {
    fn into_error(self) -> Error {
        Error::host(self.message()).with_source(self)
    }
}

impl Cause for serde_json::Error {
    fn into_error(self) -> Error {
        Error::host(self.to_string()).with_source(self)
    }
}

/// Says what was being done when a lower layer failed.
pub(crate) trait Cannot<T> {
    /// "cannot ACT: cause"
    fn cannot(self, act: &str) -> Result<T>;
    /// "cannot ACT PATH: cause"
    fn cannot_at(self, act: &str, path: &Path) -> Result<T>;
}

impl<T, E: Cause> Cannot<T> for Result<T, E> {
    fn cannot(self, act: &str) -> Result<T> {
        self.map_err(|cause| {
            let mut error = cause.into_error();
            error.0.message = format!("cannot {act}: {}", error.0.message);
            error
        })
    }

    fn cannot_at(self, act: &str, path: &Path) -> Result<T> {
        self.or_else(|cause| Err(cause).cannot(&format!("{act} {}", path.display())))
    }
}
