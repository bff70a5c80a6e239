//! The variables and working folder that a runtime uses in place of the process's own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::base::{Cannot, Result, files};

/// Variables and a working folder. Nothing in this crate reads the process's own.
#[derive(Clone)]
pub struct Environment {
    vars: BTreeMap<OsString, OsString>,
    folder: PathBuf,
}

impl Environment {
    /// An environment with no variables.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { vars: BTreeMap::new(), folder: folder.into() }
    }

    /// A copy of this process's variables and working folder.
    pub fn capture() -> Result<Self> {
        let folder = std::env::current_dir().cannot("find the current folder")?;
        Ok(Self { vars: std::env::vars_os().collect(), folder })
    }

    /// Sets a variable.
    #[must_use]
    pub fn with_var(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.vars.insert(name.as_ref().to_owned(), value.as_ref().to_owned());
        self
    }

    /// Changes the working folder.
    #[must_use]
    pub fn in_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    /// A variable, unless it is unset or empty.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.vars.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// The working folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A path as a person types it: `~` is their home, and it may be relative to the working folder.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.expand(path, &self.folder)
    }

    /// Reads a text file that a person names, however it was saved.
    #[doc(hidden)]
    pub fn read_file(&self, path: &str) -> Result<String> {
        crate::base::text::read(&self.resolve(path))
    }

    /// Every variable.
    pub fn variables(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.vars().iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    pub(crate) fn vars(&self) -> &BTreeMap<OsString, OsString> {
        &self.vars
    }

    /// A variable that names a path.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        self.var(name).map(|value| self.folder.join(value))
    }

    /// A path as a person writes it in a setting: `~` is their home, and it may be relative.
    pub(crate) fn expand(&self, path: &str, base: &Path) -> PathBuf {
        match (Path::new(path).strip_prefix("~"), self.path("HOME")) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => base.join(path),
        }
    }

    /// The absolute folders on `PATH`. Relative ones would find programs that a task wrote.
    pub(crate) fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        let path = self.var("PATH").unwrap_or(OsStr::new("/usr/local/bin:/usr/bin:/bin"));
        std::env::split_paths(path).filter(|folder| folder.is_absolute())
    }

    pub(crate) fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.search_path().map(|folder| folder.join(name)).find(|path| files::is_executable(path))
    }
}
