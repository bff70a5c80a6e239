//! The layout of Cargo's `target` folder: removing all but what a fingerprint accounts for.
//!
//! Cargo builds again whatever is missing, so anything unknown or doubtful is simply removed. That
//! includes the programs at the top of a profile, which are links that Cargo makes again at no cost.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::base::{Result, files};

const FINGERPRINTS: &str = ".fingerprint";
const STARTED: &str = "invoked.timestamp";
/// How deep a profile's folder may be, as in `target/TOOL/TRIPLE/debug`.
const MAX_PROFILE_DEPTH: usize = 3;
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// One run of the compiler or of a build script that finished.
pub(super) struct Unit {
    pub(super) package: String,
    /// The hash in its folder names, which are `PACKAGE-HASH`.
    hash: String,
    /// The name of its fingerprint, such as `lib-serde`.
    kind: String,
    /// When Cargo wrote the fingerprint, which is after all of the unit's files.
    finished: SystemTime,
}

impl Unit {
    pub(super) fn is_script_run(&self) -> bool {
        self.kind.starts_with("run-")
    }

    fn folder_name(&self) -> String {
        format!("{}-{}", self.package, self.hash)
    }
}

/// A folder such as `target/debug`.
pub(super) struct Profile {
    folder: PathBuf,
    /// Whether any procedural macro was built into this `target`.
    pub(super) has_macros: bool,
    /// The modification times of the files in `target` that Cargo did not write.
    foreign_file_times: Vec<SystemTime>,
    /// For each package, the compiler's lists of the sources of its build script.
    script_sources: HashMap<String, String>,
}

/// An entry of a folder. Links are never followed.
struct Node {
    path: PathBuf,
    name: String,
    status: Metadata,
}

impl Node {
    fn at(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().into_owned();
        Some(Self { status: path.symlink_metadata().ok()?, name, path })
    }

    fn is_folder(&self) -> bool {
        self.status.is_dir() && self.status.mode() & 0o700 == 0o700
    }

    fn is_file(&self) -> bool {
        self.status.is_file() && self.status.mode() & 0o600 == 0o600
    }

    fn modified(&self) -> SystemTime {
        self.status.modified().unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// Whether it is a file as `unit` wrote it. Linking a file moves its change time, so the
    /// modification time is used.
    fn is_output_of(&self, unit: &Unit) -> bool {
        let is_runnable = self.name.contains('.') || self.status.mode() & 0o100 != 0;
        self.is_file() && is_runnable && self.modified() <= unit.finished
    }
}

/// The entries of a real folder; none for anything else.
fn nodes(folder: &Path) -> Vec<Node> {
    let is_folder = Node::at(folder.to_owned()).is_some_and(|node| node.is_folder());
    let paths = if is_folder { files::list(folder) } else { Vec::new() };
    paths.into_iter().filter_map(Node::at).collect()
}

fn retain(folder: &Path, mut stays: impl FnMut(&Node) -> Result<bool>) -> Result<()> {
    for node in nodes(folder) {
        if !stays(&node)? {
            files::remove(&node.path)?;
        }
    }
    Ok(())
}

fn text(path: &Path) -> String {
    String::from_utf8_lossy(&files::read_limited(path, MAX_TEXT_BYTES).unwrap_or_default()).into()
}

/// Removes from `target` all but the finished, untouched units that are not outdated.
pub(super) fn prune(target: &Path, is_outdated: &dyn Fn(&Profile, &Unit) -> bool) -> Result<()> {
    let (mut folders, mut strays) = (Vec::new(), Vec::new());
    if !find_profiles(target, 0, &mut folders, &mut strays) {
        return files::remove(target);
    }
    // A profile for another platform uses the host's macros. Other shared libraries have no hash.
    let is_macro = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.contains('-') && (name.ends_with(".so") || name.ends_with(".dylib"))
    };
    let has_macros = folders.iter().any(|it| files::list(&it.join("deps")).iter().any(is_macro));
    let is_cargos = |node: &&Node| {
        node.status.is_file() && (node.status.nlink() > 1 || node.name.ends_with(".d"))
            || node.name.starts_with(".cargo-")
            || ["doc", "tmp"].contains(&&*node.name)
    };
    let foreign_file_times: Vec<_> =
        strays.iter().filter(|it| !is_cargos(it)).map(Node::modified).collect();
    let mut script_sources = HashMap::<_, String>::new();
    for unit in folders.iter().flat_map(|folder| nodes(&folder.join("build"))) {
        let Some((package, _)) = unit.name.rsplit_once('-') else { continue };
        let lists = nodes(&unit.path).into_iter().filter(|node| node.name.ends_with(".d"));
        script_sources
            .entry(package.to_owned())
            .or_default()
            .extend(lists.map(|it| text(&it.path)));
    }
    let mut profile =
        Profile { folder: PathBuf::new(), has_macros, foreign_file_times, script_sources };
    for folder in folders {
        profile.folder = folder;
        profile.prune(is_outdated)?;
    }
    strays.iter().try_for_each(|stray| files::remove(&stray.path))
}

/// Finds the profiles at and below `folder`, and what belongs to none. Returns whether it has any.
fn find_profiles(
    folder: &Path,
    depth: usize,
    profiles: &mut Vec<PathBuf>,
    strays: &mut Vec<Node>,
) -> bool {
    let (entries, earlier) = (nodes(folder), (profiles.len(), strays.len()));
    let is_profile = !nodes(&folder.join(FINGERPRINTS)).is_empty();
    profiles.extend(is_profile.then(|| folder.to_owned()));
    for node in entries {
        let stays = match &*node.name {
            FINGERPRINTS | "build" | "deps" | "examples" | "incremental" if is_profile => {
                node.is_folder()
            }
            // The compiler's version, under a fingerprint of its own, and the mark for backup tools.
            ".rustc_info.json" | "CACHEDIR.TAG" => node.is_file(),
            _ => {
                let may_hold_profiles = !is_profile && depth < MAX_PROFILE_DEPTH;
                may_hold_profiles && find_profiles(&node.path, depth + 1, profiles, strays)
            }
        };
        strays.extend((!stays).then_some(node));
    }
    let has_profiles = profiles.len() > earlier.0;
    if !has_profiles {
        strays.truncate(earlier.1);
    }
    has_profiles
}

impl Profile {
    /// The paths that a build script declared with `rerun-if-changed`, relative to its package's
    /// folder.
    pub(super) fn declared_inputs(&self, run: &Unit) -> Vec<PathBuf> {
        let output = text(&self.build_folder(run).join("output"));
        let path = |line: &str| {
            let instruction = line.trim().strip_prefix("cargo:")?.trim_start_matches(':');
            instruction.strip_prefix("rerun-if-changed=").map(PathBuf::from)
        };
        output.lines().filter_map(path).collect()
    }

    /// Whether a build script is compiled from a file of this name.
    pub(super) fn is_script_source(&self, run: &Unit, source: &Path) -> bool {
        let name = source.file_name().unwrap_or_default().to_string_lossy();
        self.script_sources.get(&run.package).is_none_or(|sources| sources.contains(&*name))
    }

    /// Whether something that is about to be removed from `target` appeared while a script ran.
    pub(super) fn may_have_written_stray_files(&self, run: &Unit) -> bool {
        let started = Node::at(self.build_folder(run).join(STARTED)).map(|node| node.modified());
        self.foreign_file_times.iter().any(|time| Some(*time) >= started && *time <= run.finished)
    }

    fn build_folder(&self, unit: &Unit) -> PathBuf {
        self.folder.join("build").join(unit.folder_name())
    }

    fn prune(&self, is_outdated: &dyn Fn(&Self, &Unit) -> bool) -> Result<()> {
        let mut units = HashMap::new();
        // Fingerprints are removed first, so that after a crash none is left for a unit that has
        // lost some files.
        retain(&self.folder.join(FINGERPRINTS), |node| {
            let unit = fingerprint(node)?.filter(|unit| self.is_untouched(unit));
            let unit = unit.filter(|unit| !is_outdated(self, unit));
            Ok(unit.map(|unit| units.insert(unit.hash.clone(), unit)).is_some())
        })?;
        let unit_of = |node: &Node| node.name.split(['-', '.']).find_map(|part| units.get(part));
        for name in ["deps", "examples"] {
            retain(&self.folder.join(name), |node| {
                let unit = unit_of(node).or_else(|| unhashed_unit(node, name, &units));
                Ok(unit.is_some_and(|unit| node.is_output_of(unit)))
            })?;
        }
        retain(&self.folder.join("build"), |node| {
            let unit = unit_of(node).filter(|unit| node.name == unit.folder_name());
            let Some(unit) = unit.filter(|_| node.is_folder()) else { return Ok(false) };
            if !unit.is_script_run() {
                retain(&node.path, |file| Ok(file.is_output_of(unit)))?;
            }
            Ok(true)
        })?;
        prune_incremental(&self.folder.join("incremental"))
    }

    /// Whether nothing has changed in a build script's folder since it ran. Cargo does not check
    /// this.
    fn is_untouched(&self, unit: &Unit) -> bool {
        if !unit.is_script_run() {
            return true;
        }
        let is_older = |node: &Node| {
            let (seconds, nanos) = (node.status.ctime() as u64, node.status.ctime_nsec() as u32);
            let changed = SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, nanos));
            changed.is_some_and(|changed| changed <= unit.finished)
        };
        let top = Node::at(self.build_folder(unit)).filter(Node::is_folder);
        let Some(mut pending) = top.map(|top| vec![top]) else { return false };
        while let Some(node) = pending.pop() {
            if !is_older(&node) {
                return false;
            }
            if node.status.is_dir() {
                let Ok(entries) = fs::read_dir(&node.path) else { return false };
                pending.extend(entries.flatten().filter_map(|entry| Node::at(entry.path())));
            }
        }
        true
    }
}

/// Reads the folder of one fingerprint, and removes from it what Cargo did not write.
fn fingerprint(folder: &Node) -> Result<Option<Unit>> {
    let entries = nodes(&folder.path);
    let names: HashSet<_> = entries.iter().map(|node| &*node.name).collect();
    // Cargo empties the file before it builds, and fills it after a success.
    let record = entries.iter().find(|node| {
        node.is_file() && node.status.len() > 0 && names.contains(&*format!("{}.json", node.name))
    });
    let (Some(record), Some((package, hash))) = (record, folder.name.rsplit_once('-')) else {
        return Ok(None);
    };
    let (kind, finished) = (record.name.clone(), record.modified());
    let own = [
        STARTED.into(),
        kind.clone(),
        format!("{kind}.json"),
        format!("dep-{kind}"),
        format!("output-{kind}"),
    ];
    // With a fingerprint dated in the future, no source would ever count as newer.
    let now = SystemTime::now();
    for node in &entries {
        if !own.contains(&node.name) {
            files::remove(&node.path)?;
        } else if !node.is_file() || node.modified() > now {
            return Ok(None);
        }
    }
    Ok(Some(Unit { package: package.into(), hash: hash.into(), kind, finished }))
}

/// The unit of a file whose name has no hash, as those of a `cdylib` crate have none.
fn unhashed_unit<'a>(
    node: &Node,
    folder: &str,
    units: &'a HashMap<String, Unit>,
) -> Option<&'a Unit> {
    let (stem, extension) = node.name.split_once('.').filter(|_| folder == "deps")?;
    let stem = if extension == "d" { stem } else { stem.strip_prefix("lib")? };
    let built = units.values().filter(|unit| unit.kind.strip_prefix("lib-") == Some(stem));
    built.max_by_key(|unit| unit.finished)
}

/// Prunes the compiler's incremental cache, `CRATE-HASH/s-SESSION/FILE`, which it checks against
/// the source's contents.
fn prune_incremental(folder: &Path) -> Result<()> {
    const KINDS: [&str; 6] = ["bc", "bin", "dwo", "o", "rmeta", "wasm"];
    let is_cached = |file: &Node| {
        file.is_file() && file.name.rsplit_once('.').is_some_and(|(_, kind)| KINDS.contains(&kind))
    };
    retain(folder, |of_crate| {
        let mut has_session = false;
        retain(&of_crate.path, |session| {
            let stays = session.name.starts_with("s-")
                && (session.is_folder() || session.is_file() && session.name.ends_with(".lock"));
            has_session |= stays;
            retain(&session.path, |file| Ok(is_cached(file))).map(|()| stays)
        })?;
        Ok(has_session)
    })
}
