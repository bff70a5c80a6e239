//! Task lists that other tools keep in files. `docs/trackers.md` says what each format maps to.

/// A regular expression that is compiled on first use.
macro_rules! pattern {
    ($source:expr) => {{
        #[allow(clippy::expect_used)]
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("a valid pattern"));
        &*PATTERN
    }};
}

mod backlog;
mod beads;
mod checklist;
mod document;
mod find;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod identity;
mod item;
mod json;
mod markdown;
mod reading;
mod spec_kit;
mod task_master;
mod yaml;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use praetor_core::task_sources::{Listing, Origin, StatusUpdate, TaskSource};
use praetor_core::{Error, ErrorKind, Project, Result, Status};

use self::document::Document;
use self::item::State;
use self::reading::Reading;

/// How often a status is written again when the file changes between reading and writing.
const WRITE_ATTEMPTS: usize = 5;

/// The tasks in the files of beads, Task Master, spec-kit or Backlog.md, or in a Markdown checklist.
#[derive(Debug)]
pub(crate) struct Tracker {
    format: Format,
    /// The file or folder, with links resolved.
    path: PathBuf,
    name: String,
    /// The second at which the last listing goes out of date although no file has changed.
    expires: AtomicI64,
}

#[derive(Clone, Debug)]
enum Format {
    Beads,
    TaskMaster(task_master::Tag),
    SpecKit,
    Backlog,
    Checklist,
}

impl Format {
    fn kind(&self) -> &'static str {
        match self {
            Self::Beads => "beads",
            Self::TaskMaster(_) => "task-master",
            Self::SpecKit => "spec-kit",
            Self::Backlog => "backlog-md",
            Self::Checklist => "checklist",
        }
    }

    fn ids_may_shift(&self) -> bool {
        !matches!(self, Self::Beads | Self::Backlog)
    }

    /// Reads a file that stands alone.
    fn read(&self, file: Document) -> Result<Reading> {
        match self {
            Self::Beads => beads::read(&file.into(), Timestamp::now()),
            Self::TaskMaster(tag) => task_master::read(&file.into(), tag),
            Self::SpecKit => spec_kit::read(&file.into()),
            Self::Backlog => backlog::read_alone(file),
            Self::Checklist => checklist::read(&file.into()),
        }
    }
}

impl Tracker {
    /// Recognises the tracker at an absolute path: a file, a tracker's own folder, or a project's
    /// folder that holds just one tracker. A path to Task Master's tasks may end in `#tag`.
    pub(crate) fn find(project: &Project, path: &Path) -> Result<Self> {
        let (format, path) = find::find(project.root(), path)?;
        let mut name = document::name(project.root(), &path);
        if let Format::TaskMaster(tag) = &format {
            name = format!("{name}#{}", tag.name);
        }
        Ok(Self { format, path, name, expires: AtomicI64::new(i64::MAX) })
    }

    /// Its path, from the project's root if it is inside the project, with `#tag` for Task Master.
    /// Every way to name one tracker gives the same name, and [`Tracker::find`] opens it again.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// `beads`, `task-master`, `spec-kit`, `backlog-md` or `checklist`: the `source` of each origin.
    pub(crate) fn kind(&self) -> &'static str {
        self.format.kind()
    }

    fn read(&self, project: &Project) -> Result<Reading> {
        match &self.format {
            Format::Backlog => backlog::read(project.root(), &self.path),
            Format::SpecKit if self.path.is_dir() => spec_kit::read_all(project.root(), &self.path),
            format => format.read(Document::read(project.root(), &self.path)?),
        }
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        match &self.format {
            Format::Backlog => backlog::files(&self.path),
            Format::SpecKit if self.path.is_dir() => spec_kit::files(&self.path),
            _ => Ok(vec![self.path.clone()]),
        }
    }

    fn mark_done(&self, project: &Project, origin: &Origin, update: &StatusUpdate) -> Result<bool> {
        let reading = self.read(project)?;
        let item = match &*update.fingerprints {
            [] => identity::find_by_title(&reading.items, origin, update.task.title()),
            known => identity::find(&reading.items, &self.format, &origin.location, known),
        };
        let Some(item) = item else {
            // A fault may hide it.
            return reading.faults.first().cloned().map_or(Ok(false), Err);
        };
        if item.state == State::Finished {
            return Ok(true);
        }
        let refusal = |why: &str| {
            let error =
                item.file.invalid(item.at, format!("cannot mark `{}` done: {why}", item.key));
            error.with_hint("mark it yourself")
        };
        if !fs::canonicalize(item.file.path())?.starts_with(&self.path) {
            return Err(refusal("its file is a link to another place"));
        }
        let edit = item.finish.as_ref().ok_or_else(|| refusal("it has no plain `status` line"))?;
        item.file.write(update, edit.range.clone(), &edit.text).map(|()| true)
    }
}

impl TaskSource for Tracker {
    fn list(&self, project: &Project) -> Result<Listing> {
        let reading = self.read(project)?;
        let expires = reading.expires.map_or(i64::MAX, |time| time.as_second());
        self.expires.store(expires, Ordering::Relaxed);
        let mut listing = reading.into_listing(&self.format)?;
        if listing.tasks.is_empty() && listing.faults.is_empty() {
            let warning = Error::new(ErrorKind::Invalid, format!("{} has no items", self.name));
            listing.warnings.push(warning);
        }
        Ok(listing)
    }

    fn stamp(&self, _: &Project) -> u64 {
        let mut hasher = DefaultHasher::new();
        (Timestamp::now().as_second() > self.expires.load(Ordering::Relaxed)).hash(&mut hasher);
        for path in self.files().unwrap_or_default() {
            let metadata = fs::metadata(&path).ok();
            let state = metadata.map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
            (path, state).hash(&mut hasher);
        }
        hasher.finish()
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn write_status(&self, project: &Project, update: &StatusUpdate) -> Result<bool> {
        if update.to != Status::Done {
            return Ok(true);
        }
        let origin = update.task.get_origin().filter(|origin| origin.source == self.kind());
        let Some(origin) = origin.filter(|_| self.path.exists()) else { return Ok(false) };
        for _ in 1..WRITE_ATTEMPTS {
            match self.mark_done(project, origin, update) {
                Err(error) if error.kind() == ErrorKind::Busy => {}
                outcome => return outcome,
            }
        }
        self.mark_done(project, origin, update)
    }
}

/// The paths in a folder that are not hidden, sorted. A folder that does not exist has none.
fn paths_in(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let names = fs::read_dir(folder).and_then(|all| all.map(|it| Ok(it?.file_name())).collect());
    let mut names: Vec<_> = names.map_err(|error| cannot_open(folder, error))?;
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.sort();
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

fn cannot_open(path: &Path, error: std::io::Error) -> Error {
    let message = format!("cannot open {}: {error}", path.display());
    Error::new(ErrorKind::Usage, message).with_source(error)
}

/// The last part of a path.
fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
