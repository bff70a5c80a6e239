//! Where a project's files are, in the checkout and in the praetor home.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::Context;
use crate::{Environment, Error, Result, files};

/// The folder of praetor's files within a project.
pub(crate) const FOLDER: &str = ".praetor";

const IGNORED: &str = "\
# Run-time files of praetor. The rest of this folder may be committed.
/.gitignore
/exports/
/logs/
/run.lock
/state.json
/worktrees/
";

/// A folder that praetor works on, with or without git.
#[derive(Clone)]
pub struct Project {
    environment: Environment,
    root: PathBuf,
    /// The top of the git checkout that holds `root`.
    git_top: Option<PathBuf>,
    home: PathBuf,
    state: PathBuf,
}

impl Project {
    /// The project whose root is the environment's working folder.
    pub fn here(environment: Environment) -> Result<Self> {
        let folder = environment.folder();
        let root = fs::canonicalize(folder).cannot_at("open", folder)?;
        Self::at(environment, root)
    }

    /// The nearest project with a task queue, at or above the working folder, up to the top of the
    /// git checkout.
    pub fn discover(environment: Environment) -> Result<Self> {
        let here = Self::here(environment)?;
        let top = here.git_top.as_deref().unwrap_or(Path::new("/"));
        let mut above = here.root.ancestors().take_while(|folder| folder.starts_with(top));
        match above.find(|folder| folder.join(FOLDER).join("tasks").is_dir()) {
            Some(root) => Self::at(here.environment.clone(), root.to_owned()),
            None => Err(Error::usage(format!("no task queue in {}", here.root.display()))
                .with_hint("run `praetor init` in your project")),
        }
    }

    /// The project at the top of the git checkout that holds the working folder, as plans have it.
    pub fn repository(environment: Environment) -> Result<Self> {
        let here = Self::here(environment)?;
        let top = here.git_top.clone().ok_or_else(|| {
            Error::usage(format!("{} is not in a git repository", here.root.display()))
                .with_hint("plans need one; run `git init` and commit")
        })?;
        Self::at(here.environment, top)
    }

    /// What an executor's single prompt works on in place of this project, if it has neither git
    /// nor a queue: such a folder may be as large as a home folder, and was not meant to be worked
    /// on. The stand-in lies in the `empty` folder, state and all, and has the user's settings.
    #[doc(hidden)]
    pub fn stand_in(&self, empty: &Path) -> Result<Option<Self>> {
        if self.has_git() || self.file("tasks").is_dir() {
            return Ok(None);
        }
        let environment = self.environment.clone().with_var("PRAETOR_HOME", empty.join(FOLDER));
        let environment = environment.with_var("PRAETOR_CONFIG", self.user_config());
        Self::here(environment.in_folder(empty)).map(Some)
    }

    fn at(environment: Environment, root: PathBuf) -> Result<Self> {
        let home = (environment.path("PRAETOR_HOME"))
            .or_else(|| Some(environment.path("XDG_CONFIG_HOME")?.join("praetor")))
            .or_else(|| Some(environment.path("HOME")?.join(FOLDER)))
            .ok_or_else(|| {
                Error::unavailable("there is no home folder to keep praetor's state in")
                    .with_hint("set HOME or PRAETOR_HOME")
            })?;
        let is_top = |folder: &&Path| {
            let git = folder.join(".git");
            git.is_file() || git.join("HEAD").exists()
        };
        let git_top = root.ancestors().find(is_top).map(Path::to_owned);
        let state = home.join("projects").join(key(&root));
        Ok(Self { environment, root, git_top, home, state })
    }

    /// The folder that holds `.praetor/`.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The environment that the project was opened with.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// A path inside `.praetor/`.
    #[doc(hidden)]
    pub fn file(&self, name: &str) -> PathBuf {
        self.root.join(FOLDER).join(name)
    }

    /// The top of the git checkout, or without git the project itself. A workspace mirrors it.
    #[doc(hidden)]
    pub fn checkout(&self) -> &Path {
        self.git_top.as_deref().unwrap_or(&self.root)
    }

    /// Whether it lies in a git checkout.
    #[doc(hidden)]
    pub fn has_git(&self) -> bool {
        self.git_top.is_some()
    }

    /// The root, relative to the checkout.
    pub(crate) fn prefix(&self) -> &Path {
        self.root.strip_prefix(self.checkout()).unwrap_or(Path::new(""))
    }

    /// The praetor home, which holds the user's settings and every project's state.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// A path in this project's part of the praetor home.
    pub(crate) fn state(&self, name: impl AsRef<Path>) -> PathBuf {
        self.state.join(name)
    }

    pub(crate) fn user_config(&self) -> PathBuf {
        self.environment.path("PRAETOR_CONFIG").unwrap_or_else(|| self.home.join("config.toml"))
    }

    /// Makes the state folder, for this user only: it holds source code and conversations.
    pub(crate) fn create_state(&self) -> Result<()> {
        let mut builder = fs::DirBuilder::new();
        builder.recursive(true).mode(0o700).create(&self.state).cannot_at("create", &self.state)
    }

    /// Makes `.praetor/` ready for run-time files, which git is told to ignore.
    pub(crate) fn create_folder(&self) -> Result<()> {
        files::create_folder(&self.file("logs"))?;
        self.create_file(".gitignore", IGNORED.as_bytes())
    }

    /// Writes a file in `.praetor/` unless it is there.
    pub(crate) fn create_file(&self, name: &str, contents: &[u8]) -> Result<()> {
        let path = self.file(name);
        if path.symlink_metadata().is_ok() {
            Ok(())
        } else {
            files::replace(&path, contents, false)
        }
    }
}

/// Lower-case hexadecimal SHA-256.
pub(crate) fn digest(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The project's folder name in the praetor home. The plan runner of the same name uses it too.
pub(crate) fn key(root: &Path) -> String {
    let name = root.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_matches('.').replace(['/', '\\', ' ', ':', '\t', '\r', '\n'], "-");
    let name = if name.is_empty() { "project" } else { &name };
    format!("{name}-{:.12}", digest(root.as_os_str().as_bytes()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_key_is_the_cleaned_name_and_a_hash_of_the_path() {
        assert_eq!(super::key("/srv/.my app".as_ref()), "my-app-54ede9aed1ba");
    }
}
