//! The repository. git2 handles objects; the `git` program handles whatever depends on the user's
//! configuration or on the repository's format.

mod checkout;
mod diff;
mod filters;
mod history;
mod layout;
mod merge;
mod objects;
mod packing;
mod pool;
mod program;
mod refs;
mod remote;
mod transaction;
mod transfer;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use pool::{Pool, Pooled};

use crate::base::{Cannot, Error, Lock, Result, digest, files};
use crate::config::{Environment, Project};
use crate::model::Id;

pub(crate) use checkout::{Advance, obstacles};
pub(crate) use diff::FileDiff;
pub(crate) use filters::Filters;
pub(crate) use history::{CHECKS_TRAILER, TASK_TRAILER};
pub(crate) use layout::{check_repository, layout_warnings};
pub(crate) use merge::{Merged, has_markers};
pub(crate) use objects::{Change, Entry, Objects};
pub(crate) use program::Git;
pub(crate) use refs::{Branch, is_of_task};
pub(crate) use remote::{Pushed, Remote};

/// Who commits when the user's configuration names nobody.
const NAME: &str = "Praetor";
const EMAIL: &str = "praetor@local";

const VIEW_CONFIG: &str =
    "[core]\nrepositoryformatversion = 0\nbare = true\nfsyncObjectFiles = true\n";

/// The right to commit, move a branch and push. Every function that does so asks for it.
///
/// Its one implementation is private to `delivery`, so no other module can obtain one.
pub(crate) trait Authority {}

/// A project's objects and refs.
///
/// git2 never opens the user's repository, whose format it may not know. It opens a bare *view*
/// in the praetor home, whose `objects` is a link to the real ones. Without git, the view holds the
/// objects itself.
pub(crate) struct Repo {
    environment: Environment,
    view: PathBuf,
    git: Option<Git>,
    handles: Pool<Objects>,
    listed_refs: Mutex<Option<(Instant, Arc<str>)>>,
    known_history: Mutex<history::KnownHistory>,
    submodules: Mutex<HashMap<PathBuf, Arc<Repo>>>,
}

impl Repo {
    pub(crate) fn open(project: &Project) -> Result<Self> {
        project.create_state()?;
        let git = project.has_git().then(|| Git::open(project.environment(), project.checkout()));
        let view = project.state("git").join(if git.is_some() { "view" } else { "private" });
        Self::with_view(project.environment(), git.transpose()?, view)
    }

    fn with_view(environment: &Environment, git: Option<Git>, view: PathBuf) -> Result<Self> {
        let _lock = Lock::take(&view.with_extension("lock"))?;
        files::create_folder(&view.join("refs"))?;
        if !view.join("HEAD").exists() {
            files::replace(&view.join("config"), VIEW_CONFIG.as_bytes(), true)?;
            files::replace(&view.join("HEAD"), b"ref: refs/heads/none\n", true)?;
        }
        match &git {
            None => files::create_folder(&view.join("objects/pack"))?,
            Some(git) => {
                for name in ["objects", "shallow"] {
                    let (link, real) = (view.join(name), git.common_folder.join(name));
                    if fs::read_link(&link).ok().as_ref() != Some(&real) {
                        files::remove(&link)?;
                        std::os::unix::fs::symlink(real, &link).cannot_at("create", &link)?;
                    }
                }
            }
        }
        Ok(Self {
            environment: environment.clone(),
            view,
            git,
            handles: Pool::default(),
            listed_refs: Mutex::default(),
            known_history: Mutex::default(),
            submodules: Mutex::default(),
        })
    }

    pub(crate) fn objects(&self) -> Result<Pooled<'_, Objects>> {
        self.handles.take(|| {
            // `open_bare` would ignore the `shallow` file, and look for commits that are not there.
            let here = git2::RepositoryOpenFlags::NO_SEARCH | git2::RepositoryOpenFlags::BARE;
            let opened = git2::Repository::open_ext(&self.view, here, None::<&Path>);
            opened.map(Objects).cannot("open the object store")
        })
    }

    /// Lets go of the open files and the processes that are kept for reuse.
    pub(crate) fn close_handles(&self) {
        self.handles.clear();
        if let Some(git) = &self.git {
            git.ref_updaters.clear();
        }
    }

    pub(crate) fn git(&self) -> Option<&Git> {
        self.git.as_ref()
    }

    pub(crate) fn require_git(&self) -> Result<&Git> {
        self.git().ok_or_else(|| {
            Error::unavailable("this needs a git repository")
                .with_hint("run `git init` and commit, or use one session, which works without git")
        })
    }

    /// A folder for short-lived files, beside the view.
    pub(crate) fn scratch(&self) -> Result<tempfile::TempDir> {
        let parent = self.view.with_file_name("scratch");
        files::create_folder(&parent)?;
        tempfile::tempdir_in(&parent).cannot_at("create a folder in", &parent)
    }

    /// The object folder, then those that it borrows from.
    pub(crate) fn object_folders(&self) -> Vec<PathBuf> {
        let mut folders: Vec<_> = fs::canonicalize(self.view.join("objects")).into_iter().collect();
        let mut next = 0;
        while let Some(folder) = folders.get(next).cloned() {
            let listed = fs::read_to_string(folder.join("info/alternates")).unwrap_or_default();
            for other in listed.lines().filter_map(|line| fs::canonicalize(folder.join(line)).ok())
            {
                if !folders.contains(&other) {
                    folders.push(other);
                }
            }
            next += 1;
        }
        folders
    }

    /// A file of the user's own that applies to every repository, such as `ignore`.
    fn user_file(&self, key: &str, name: &str) -> Option<PathBuf> {
        let (git, environment) = (self.git()?, &self.environment);
        let configured = git.config(key).map(|path| environment.expand(path, &git.checkout));
        let folder = environment.path("XDG_CONFIG_HOME");
        let folder = folder.or_else(|| Some(environment.path("HOME")?.join(".config")));
        configured.or_else(|| Some(folder?.join("git").join(name)))
    }

    /// The ignore rules from outside the tree. A folder without git gets the usual ones.
    pub(crate) fn excludes(&self) -> Vec<u8> {
        let Some(git) = self.git() else {
            return b"node_modules/\n.venv/\nvenv/\ntarget/\n__pycache__/\n.env\n".into();
        };
        let files = [
            self.user_file("core.excludesfile", "ignore"),
            Some(git.common_folder.join("info/exclude")),
        ];
        files
            .iter()
            .flatten()
            .filter_map(|path| fs::read(path).ok())
            .collect::<Vec<_>>()
            .join(&b'\n')
    }

    /// The attributes from outside the tree: the user's for every repository, and this one's own.
    pub(crate) fn outside_attributes(&self) -> [Vec<u8>; 2] {
        let own = self.git().map(|git| git.common_folder.join("info/attributes"));
        [self.user_file("core.attributesfile", "attributes"), own]
            .map(|path| path.and_then(|path| fs::read(path).ok()).unwrap_or_default())
    }

    /// The folder that has the user's hooks.
    pub(crate) fn hook_folder(&self) -> Option<PathBuf> {
        let git = self.git()?;
        let configured = git.config("core.hookspath");
        let configured = configured.map(|path| self.environment.expand(path, &git.checkout));
        let mut folder = configured.unwrap_or_else(|| git.common_folder.join("hooks"));
        // Husky points git at generated stubs in `_`, which call the scripts one folder up.
        if folder.ends_with("_") {
            folder.pop();
        }
        Some(folder)
    }

    /// The folders and files of the checkout that git runs as hooks.
    pub(crate) fn hook_paths(&self) -> Vec<PathBuf> {
        let Some((git, folder)) = self.git().zip(self.hook_folder()) else { return Vec::new() };
        let paths = files::list(&folder).into_iter().chain([folder.clone()]);
        let paths = paths.filter_map(|path| fs::canonicalize(path).ok()).chain([folder]);
        let inside =
            paths.filter_map(|path| Some(path.strip_prefix(&git.checkout).ok()?.to_owned()));
        inside.filter(|path| !path.as_os_str().is_empty()).collect()
    }

    /// The repository of a submodule that the user has checked out.
    pub(crate) fn submodule(&self, path: &Path) -> Result<Option<Arc<Self>>> {
        let checkout = self.git().map(|git| git.checkout.join(path));
        let Some(checkout) = checkout.filter(|folder| folder.join(".git").exists()) else {
            return Ok(None);
        };
        let mut known = self.submodules.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(path) {
            let name = format!("module-{:.12}", digest(checkout.as_os_str().as_encoded_bytes()));
            let git = Git::open(&self.environment, &checkout)?;
            let repo =
                Self::with_view(&self.environment, Some(git), self.view.with_file_name(name))?;
            known.insert(path.to_owned(), Arc::new(repo));
        }
        Ok(known.get(path).cloned())
    }

    /// In a partial clone, fetches what is missing of a tree or commit. git2 cannot.
    pub(crate) fn fetch_missing(&self, object: Id) -> Result<()> {
        let Some(git) = self.git() else { return Ok(()) };
        let Some(remote) = git.promisor() else { return Ok(()) };
        let mut asked = String::new();
        loop {
            let list = git.call(["rev-list", "--objects", "--no-walk", "--missing=print"]);
            let listed = list.arg(object.to_string()).text()?;
            let missing = listed.lines().filter_map(|line| line.strip_prefix('?'));
            let missing: String = missing.flat_map(|id| [id, "\n"]).collect();
            if missing.is_empty() || missing == asked {
                return Ok(());
            }
            git.call(["-c", "fetch.negotiationAlgorithm=noop", "fetch", remote, "--stdin"])
                .args(["--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--filter=blob:none"])
                .arg("--recurse-submodules=no")
                .input(missing.as_str())
                .run()
                .cannot("fetch the files that this partial clone lacks")?;
            asked = missing;
        }
    }

    /// The name and the address that praetor's commits carry.
    pub(crate) fn identity(&self) -> Result<(&str, &str)> {
        let git = self.require_git()?;
        let person = |variable, key, default| {
            let from_variable = self.environment.var(variable).and_then(|value| value.to_str());
            from_variable.or(git.config(key).filter(|value| !value.is_empty())).unwrap_or(default)
        };
        let name = person("GIT_COMMITTER_NAME", "user.name", NAME);
        Ok((name, person("GIT_COMMITTER_EMAIL", "user.email", EMAIL)))
    }

    /// A commit in the user's name, signed if their configuration says so.
    pub(crate) fn commit(
        &self,
        _: &impl Authority,
        tree: Id,
        parents: &[Id],
        message: &str,
        sign_limit: Option<Duration>,
    ) -> Result<Id> {
        let git = self.require_git()?;
        let (name, email) = self.identity()?;
        if !git.config_is_on("commit.gpgsign") {
            let author =
                git2::Signature::now(name, email).cannot("use git's user.name and user.email")?;
            return self.objects()?.commit(tree, parents, message, &author);
        }
        let identity = [format!("user.name={name}"), format!("user.email={email}")];
        git.call(["-c", &identity[0], "-c", &identity[1], "commit-tree", "-S", &tree.to_string()])
            .args(parents.iter().flat_map(|parent| ["-p".into(), parent.to_string()]))
            .input(message)
            .within(sign_limit)
            .id()
            .cannot("sign the commit")
    }
}
