//! Where a project's files are, in the checkout and in the praetor home.

mod identity;
mod layout;
mod legacy;
mod links;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use self::identity::State;
use crate::base::{Cannot, Error, Result, digest, files};
use crate::config::Environment;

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
    /// The project's state folder, which is looked up on first use.
    state: Arc<OnceLock<State>>,
    replica: Option<Arc<Replica>>,
}

/// What sets a worker's copy of a project apart from a checkout.
struct Replica {
    /// Where sandboxes show it. That is the same on every worker, since agent programs file their
    /// conversations under it.
    shown_at: PathBuf,
    state: PathBuf,
    script: Option<PathBuf>,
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

    /// The project at the top of the git checkout that holds the working folder, which is where
    /// plans run.
    pub fn repository(environment: Environment) -> Result<Self> {
        let here = Self::here(environment)?;
        let top = here.git_top.clone().ok_or_else(|| {
            Error::usage(format!("{} is not in a git repository", here.root.display()))
                .with_hint("plans need one; run `git init` and commit")
        })?;
        Self::at(here.environment, top)
    }

    /// A substitute project for a single prompt, if this one has neither git nor a queue: such a folder may
    /// be as large as a home folder, and was not meant to be worked on. The substitute and its
    /// state are in the folder `empty`, and it uses the user's settings.
    pub fn scratch_substitute(&self, empty: &Path) -> Result<Option<Self>> {
        if self.has_git() || self.file("tasks").is_dir() {
            return Ok(None);
        }
        let environment = self.environment.clone().with_var("PRAETOR_HOME", empty.join(FOLDER));
        let environment = environment.with_var("PRAETOR_CONFIG", self.user_config());
        // A repository above the folder for temporary files has nothing to do with the prompt.
        Ok(Some(Self { git_top: None, ..Self::here(environment.in_folder(empty))? }))
    }

    fn at(environment: Environment, root: PathBuf) -> Result<Self> {
        let home = (environment.path("PRAETOR_HOME"))
            .or_else(|| Some(environment.path("XDG_CONFIG_HOME")?.join("praetor")))
            .or_else(|| Some(environment.path("HOME")?.join(FOLDER)))
            .ok_or_else(|| {
                Error::unavailable("there is no home folder to keep praetor's state in")
                    .with_hint("set HOME or PRAETOR_HOME")
            })?;
        let git_top = layout::git_top(&environment, &root);
        Ok(Self { environment, root, git_top, home, state: Arc::default(), replica: None })
    }

    /// A worker's copy of another machine's project, in the repository `checkout`. Its state is in
    /// the folder `state`, and sandboxes show it in a folder called `name`.
    pub(crate) fn replica(
        &self,
        (checkout, prefix): (&Path, &Path),
        state: PathBuf,
        name: &Path,
        script: Option<PathBuf>,
    ) -> Self {
        // How git treats the project's files is for the other machine to say.
        let environment = self.environment.clone().with_var("GIT_CONFIG_GLOBAL", "/dev/null");
        let shown_at = Path::new("/run/praetor/project").join(name);
        Self {
            environment: environment.with_var("GIT_CONFIG_NOSYSTEM", "1"),
            root: checkout.join(prefix).components().collect(),
            git_top: Some(checkout.into()),
            home: self.home.clone(),
            state: Arc::default(),
            replica: Some(Arc::new(Replica { shown_at, state, script })),
        }
    }

    pub(crate) fn is_replica(&self) -> bool {
        self.replica.is_some()
    }

    /// The path at which a sandbox that remaps paths shows a workspace.
    pub(crate) fn shown_at(&self) -> &Path {
        self.replica.as_ref().map_or(self.checkout(), |replica| &replica.shown_at)
    }

    /// The folder that holds `.praetor/`.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The environment that the project was opened with.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// The project's script, if it has one: `.praetor/hooks.ts`, or else `.praetor/hooks.js`.
    pub fn script(&self) -> Option<PathBuf> {
        if let Some(replica) = &self.replica {
            return replica.script.clone();
        }
        ["hooks.ts", "hooks.js"].into_iter().map(|name| self.file(name)).find(|path| path.exists())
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

    /// Whether the project is in a git checkout.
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
        self.state_folder().join(name)
    }

    fn state_folder(&self) -> &Path {
        self.replica.as_ref().map_or_else(|| &self.found_state().folder, |replica| &replica.state)
    }

    fn found_state(&self) -> &State {
        self.state.get_or_init(|| State::find(self))
    }

    pub(crate) fn user_config(&self) -> PathBuf {
        self.environment.path("PRAETOR_CONFIG").unwrap_or_else(|| self.home.join("config.toml"))
    }

    /// Makes the state folder, for this user only: it holds source code and conversations.
    pub(crate) fn create_state(&self) -> Result<()> {
        if !self.is_replica() && self.found_state().needs_claim() {
            self.claim_state()
        } else {
            self.create_state_folder()
        }
    }

    /// Makes the state folder and records that it belongs to this project. For commands that change
    /// the state.
    pub(crate) fn claim_state(&self) -> Result<()> {
        self.create_state_folder()?;
        if self.is_replica() { Ok(()) } else { self.found_state().claim(self) }
    }

    fn create_state_folder(&self) -> Result<()> {
        let folder = self.state_folder();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).cannot_at("create", folder)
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

/// The name of a new project's folder in the praetor home. The Go plan runner uses the same name.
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
