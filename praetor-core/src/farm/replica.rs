//! A worker's copy of one project: a repository with no files checked out, and the project's state.
//!
//! A job is signed, and still names nothing on this machine outside the replica's folder.

use std::fs::{self, File};
use std::io::Seek;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use super::Exchange;
use super::exchange::Blob;
use super::protocol::{Link, Rules, Setup, Snapshot};
use crate::base::{Cannot, Error, Lock, Result, digest, files};
use crate::config::{Project, Settings};
use crate::git::{Git, Repo};
use crate::model::Id;
use crate::workspace::CHECKOUT_SETTINGS;

/// What a job may set in the replica's git configuration, besides the settings for line ends.
pub(super) const GIT_SETTINGS: [&str; 2] = ["init.defaultbranch", "remote.origin.url"];
/// It overrides whatever the worker's own user has set for ignore rules and line ends.
const BASE_CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = false\n\
    \texcludesfile = /dev/null\n\tautocrlf = false\n\teol = native\n";
/// How many of the tips that have arrived whole are remembered.
const TIPS_KEPT: usize = 512;

pub(crate) struct Replica {
    folder: PathBuf,
}

/// A path that stays inside the folder that it is joined to, and outside any repository's own.
fn inside(path: &Path) -> Result<&Path> {
    let is_plain =
        |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    match path.components().all(is_plain) {
        true => Ok(path),
        false => Err(Error::invalid(format!("a job may not name the path {}", path.display()))),
    }
}

pub(super) fn require_id(id: &str) -> Result<()> {
    match id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok(()),
        false => Err(Error::invalid("its id is none that praetor makes")),
    }
}

/// Stores the objects of a pack that is in the store.
pub(super) fn fetch(exchange: &Exchange, repo: &Repo, pack: &Blob) -> Result<()> {
    let mut file = repo.scratch_file()?;
    exchange.get_blob(pack, &mut file)?;
    file.rewind().cannot("read a pack")?;
    repo.take_pack(file)
}

/// Gives a file these contents. With none, there is no file.
fn update(path: &Path, contents: &[u8]) -> Result<()> {
    if fs::read(path).unwrap_or_default() == contents {
        return Ok(());
    }
    files::create_folder(path.parent().unwrap_or(path))?;
    if contents.is_empty() { files::remove(path) } else { files::replace(path, contents, true) }
}

impl Snapshot {
    /// Differs whenever a worker needs another runtime for the project.
    pub(crate) fn edition(&self) -> Result<String> {
        Ok(digest(&serde_json::to_vec(&self.setup).cannot("describe a project")?))
    }

    pub(crate) fn settings(&self, workers_own: &Settings) -> Result<Settings> {
        workers_own.for_run_elsewhere(&self.setup.settings, &self.setup.prices)
    }
}

impl Replica {
    fn parent(worker: &Project) -> PathBuf {
        worker.home().join("worker")
    }

    /// The copy of the project with this id, which is marked as in use.
    pub(crate) fn open(worker: &Project, id: &str) -> Result<Self> {
        require_id(id)?;
        let (parent, mut builder) = (Self::parent(worker), fs::DirBuilder::new());
        let folder = parent.join(id);
        std::os::unix::fs::DirBuilderExt::mode(builder.recursive(true), 0o700);
        builder.create(&folder).cannot_at("create", &folder)?;
        let replica = Self { folder: folder.canonicalize().cannot_at("open", &folder)? };
        File::create(replica.folder.join("used")).cannot_at("write in", &folder)?;
        Ok(replica)
    }

    pub(crate) fn all(worker: &Project) -> impl Iterator<Item = Self> {
        files::list(&Self::parent(worker)).into_iter().map(|folder| Self { folder })
    }

    /// A person may have removed the folder to free the disk.
    pub(crate) fn is_set_up(&self) -> bool {
        self.checkout().join(".git/HEAD").exists()
    }

    /// Held while the repository changes, since several workers may share one home.
    pub(crate) fn lock(&self) -> Result<Lock> {
        Ok(Lock::take(&self.folder.join("lock"))?.lasting(true))
    }

    fn checkout(&self) -> PathBuf {
        self.folder.join("checkout")
    }

    /// Makes the repositories, and gives them the project's settings and script.
    pub(crate) fn set_up(
        &self,
        exchange: &Exchange,
        worker: &Project,
        snapshot: &Snapshot,
    ) -> Result<Project> {
        let Setup { name, prefix, git_config, rules, absent, script, .. } = &snapshot.setup;
        let script = script.as_ref().map(|blob| self.write_script(exchange, blob)).transpose()?;
        let (checkout, state) = (self.checkout(), self.folder.join("state"));
        let project =
            worker.replica((&checkout, inside(prefix)?), state, inside(name)?, script.flatten());
        let mut config = String::from(BASE_CONFIG);
        // The disk of this machine decides the other settings that a sandbox is shown.
        let is_allowed = |name: &str| {
            GIT_SETTINGS.contains(&name)
                || name.strip_prefix("core.").is_some_and(|it| CHECKOUT_SETTINGS[..2].contains(&it))
        };
        for (name, value) in git_config.iter().filter(|(name, _)| is_allowed(name)) {
            let (section, key) = name.rsplit_once('.').unwrap_or_default();
            let section =
                section.split_once('.').map_or(section.into(), |(a, b)| format!("{a} \"{b}\""));
            if !value.contains(|c: char| c.is_control() || "\"\\".contains(c)) {
                config += &format!("[{section}]\n\t{key} = \"{value}\"\n");
            }
        }
        for path in absent.iter().filter(|path| *path != "") {
            files::remove(&checkout.join(inside(path)?))?;
        }
        for (path, Rules { excludes, attributes: [users, own], shallow }) in rules {
            let folder = checkout.join(inside(path)?);
            Git::create(project.environment(), &folder)?;
            let ends: String = shallow.iter().map(|commit| format!("{commit}\n")).collect();
            let for_all = folder.join(".git/attributes").to_string_lossy().into_owned();
            let for_all = for_all.replace('\\', "\\\\").replace('"', "\\\"");
            let config = format!("{config}[core]\n\tattributesfile = \"{for_all}\"\n");
            for (name, text) in [
                ("shallow", &ends),
                ("config", &config),
                ("info/exclude", excludes),
                ("info/attributes", own),
                ("attributes", users),
            ] {
                update(&folder.join(".git").join(name), text.as_bytes())?;
            }
        }
        files::create_folder(project.root())?;
        Ok(project)
    }

    /// Each edition has a folder of its own, so that none changes under a job. Returns the entry.
    fn write_script(&self, exchange: &Exchange, blob: &Blob) -> Result<Option<PathBuf>> {
        let folder = self.folder.join("scripts").join(&digest(blob.0.concat().as_bytes())[..16]);
        let script: Vec<(PathBuf, Vec<u8>)> = exchange.get_json(blob)?;
        for (path, contents) in &script {
            let path = folder.join(inside(path)?);
            files::create_folder(path.parent().unwrap_or(&path))?;
            if !path.exists() {
                files::replace(&path, contents, true)?;
            }
        }
        Ok(script.first().map(|(entry, _)| folder.join(entry)))
    }

    /// Fetches whatever `repo` and its submodules lack of the project's history and refs.
    pub(crate) fn catch_up(
        &self,
        exchange: &Exchange,
        repo: &Repo,
        snapshot: &Snapshot,
    ) -> Result<()> {
        for (path, links) in &snapshot.histories {
            match repo.submodule(inside(path)?)?.filter(|_| path != "") {
                Some(module) => follow_chain(exchange, &module, links)?,
                None => follow_chain(exchange, repo, links)?,
            }
        }
        let Setup { refs, tags, .. } = &snapshot.setup;
        let (folder, edition) = (self.checkout().join(".git"), format!("{refs:?} {tags:?}"));
        if fs::read(folder.join("praetor-refs")).unwrap_or_default() != edition.as_bytes() {
            tags.as_ref().map(|pack| fetch(exchange, repo, pack)).transpose()?;
            let mut lines = Vec::new();
            exchange.get_blob(refs, &mut lines)?;
            update(&folder.join("packed-refs"), &lines)?;
            update(&folder.join("praetor-refs"), edition.as_bytes())?;
        }
        Ok(())
    }

    /// Removes the replica if no job has used it for `unused`, and else packs its objects.
    pub(crate) fn tidy(&self, worker: &Project, unused: Duration) -> Result<()> {
        let is_old = |path: &Path| {
            let used = fs::metadata(path).and_then(|it| it.modified());
            used.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > unused))
        };
        if is_old(&self.folder.join("used")) {
            return files::remove(&self.folder);
        }
        // What a worker left that was killed.
        for lock in
            files::list(&self.folder.join("state/jobs")).iter().map(|it| it.with_extension("lock"))
        {
            if let Some(_lock) = Lock::try_take(&lock)? {
                files::remove(&lock.with_extension(""))?;
            }
        }
        if self.is_set_up() {
            let project = worker.replica(
                (&self.checkout(), Path::new("")),
                PathBuf::new(),
                Path::new(""),
                None,
            );
            let git = Git::open(project.environment(), project.checkout())?;
            git.call([
                "-c",
                "gc.autoDetach=false",
                "-c",
                "gc.packRefs=false",
                "gc",
                "--auto",
                "--quiet",
            ])
            .run()?;
        }
        Ok(())
    }
}

/// A tip may be there without its history, if its pack was cut off. So those that are whole are
/// listed.
fn follow_chain(exchange: &Exchange, repo: &Repo, links: &[Link]) -> Result<()> {
    let (objects, folder) = (repo.objects()?, &repo.require_git()?.common_folder);
    let listed = fs::read_to_string(folder.join("praetor-tips")).unwrap_or_default();
    let mut whole: Vec<Id> = listed.lines().filter_map(|line| line.parse().ok()).collect();
    let is_here = |link: &Link| whole.contains(&link.tip) && objects.has_commit(link.tip);
    for link in &links[links.iter().rposition(is_here).map_or(0, |last| last + 1)..] {
        fetch(exchange, repo, &link.pack)?;
        update(&folder.join("refs/praetor/shared"), format!("{}\n", link.tip).as_bytes())?;
        whole.push(link.tip);
        let latest = whole[whole.len().saturating_sub(TIPS_KEPT)..].iter();
        update(
            &folder.join("praetor-tips"),
            latest.map(|tip| format!("{tip}\n")).collect::<String>().as_bytes(),
        )?;
    }
    Ok(())
}
