//! Puts what all of a project's jobs share into the store: its history, its refs and its script.
//!
//! The history is a chain of packs. Each has a tip, a commit made for the purpose, so a worker needs
//! only the packs after the last tip that it has.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Exchange;
use super::exchange::Blob;
use super::protocol::{Link, Rules, Setup, Snapshot, Spec};
use super::replica::GIT_SETTINGS;
use crate::base::{Cannot, Lock, Result, digest, files};
use crate::config::keys;
use crate::git::Repo;
use crate::model::Id;
use crate::workspace::{CHECKOUT_SETTINGS, Machine, without_login};

/// At three times this many links, older ones are joined. This many of the newest always stay as they
/// are, for workers that are not far behind.
const LINKS_KEPT: usize = 24;
/// How many of the latest commits are remembered as shared. Sharing one again costs an empty pack.
const COMMITS_KEPT: usize = 256;

/// What the store has of this project. It is only a cache: without it, all is sent again.
#[derive(Default, Serialize, Deserialize)]
struct Published {
    id: String,
    chains: BTreeMap<PathBuf, Chain>,
    /// By their purpose: the digest of what each was made from, and the blob.
    blobs: BTreeMap<String, (String, Blob)>,
}

#[derive(Default, Serialize, Deserialize)]
struct Chain {
    links: Vec<Link>,
    commits: Vec<Id>,
    /// The commits at which its history ends. If they change, the chain begins anew.
    shallow: Vec<Id>,
}

/// One process at a time has this.
pub(super) struct Publisher<'a> {
    machine: &'a Machine,
    exchange: &'a Exchange,
    published: Published,
    /// The state as it is on disk.
    saved: Vec<u8>,
    _lock: Lock,
}

fn state_file(machine: &Machine) -> PathBuf {
    machine.project().state("git/published.json")
}

impl<'a> Publisher<'a> {
    pub(super) fn open(machine: &'a Machine, exchange: &'a Exchange) -> Result<Self> {
        machine.repo()?;
        let _lock = Lock::take(&state_file(machine).with_extension("lock"))?.lasting(true);
        let saved = fs::read(state_file(machine)).unwrap_or_default();
        let mut published: Published = serde_json::from_slice(&saved).unwrap_or_default();
        if published.id.is_empty() {
            published.id = uuid::Uuid::new_v4().simple().to_string();
        }
        Ok(Self { machine, exchange, published, saved, _lock })
    }

    fn folder(&self) -> String {
        format!("projects/{}", self.published.id)
    }

    fn save(&mut self) -> Result<()> {
        let text = serde_json::to_vec(&self.published).cannot("describe what workers have")?;
        if text != self.saved {
            files::replace(&state_file(self.machine), &text, false)?;
            self.saved = text;
        }
        Ok(())
    }

    /// Forgets what the store has lost, and what `complaint` names as wrong there. Removes what has
    /// been replaced for a day, and marks the rest as in use.
    pub(super) fn reconcile(&mut self, complaint: &str) -> Result<()> {
        let mark = format!("{}/used", self.folder());
        self.exchange.write(&mark, &())?;
        let stored = self.exchange.list(&self.folder())?;
        let sound: HashSet<_> =
            stored.iter().map(|it| &it.name).filter(|name| !complaint.contains(*name)).collect();
        let is_whole = |blob: &Blob| blob.0.iter().all(|name| sound.contains(name));
        let Published { chains, blobs, .. } = &mut self.published;
        chains.retain(|_, chain| chain.links.iter().all(|link| is_whole(&link.pack)));
        // The refs and the tags lead into the history.
        blobs.retain(|_, (_, blob)| is_whole(blob) && chains.contains_key(Path::new("")));
        let packs = chains.values().flat_map(|chain| &chain.links).map(|link| &link.pack);
        let needed: HashSet<_> =
            packs.chain(blobs.values().map(|(_, blob)| blob)).flat_map(|it| &it.0).collect();
        let now = stored.iter().map(|it| it.modified).max().unwrap_or(std::time::UNIX_EPOCH);
        let is_spent =
            |it: &&super::Stored| !needed.contains(&it.name) && it.age(now) > super::sweep::DAY;
        self.exchange
            .remove(&Vec::from_iter(stored.iter().filter(is_spent).map(|it| it.name.clone())))?;
        self.save()
    }

    /// Sends whatever the store lacks for this job. Returns the project, and the tip of its history.
    pub(super) fn publish(
        &mut self,
        spec: &Spec,
        script: &[(PathBuf, Vec<u8>)],
    ) -> Result<(Snapshot, Id)> {
        let (machine, commits) = (self.machine, spec.shared_commits());
        let (project, repo) = (machine.project(), machine.repo()?);
        let git = repo.require_git()?;
        let (refs, tags, tip) = self.share_with_refs(&spec.step().base, &commits)?;
        let mut rules = Vec::from([(PathBuf::new(), Some(self.rules(repo, Path::new(""))))]);
        self.share_submodules(repo, Path::new(""), commits[0], &mut rules)?;
        let script =
            match script {
                [] => None,
                files => {
                    let text = serde_json::to_vec(files).cannot("describe the script")?;
                    Some(self.blob("script", &digest(&text), |it, folder| {
                        it.put_blob(folder, &text[..])
                    })?)
                }
            };
        self.save()?;

        let names = CHECKOUT_SETTINGS[..2].iter().map(|name| format!("core.{name}"));
        let names = names.chain(GIT_SETTINGS.map(Into::into));
        let git_config = names.filter_map(|name| {
            let value = git.config(&name)?;
            let value = if name.ends_with(".url") { without_login(value)? } else { value.into() };
            Some((name, value))
        });
        let (present, absent): (Vec<_>, Vec<_>) =
            rules.into_iter().partition(|(_, it)| it.is_some());
        let history =
            |path: &PathBuf| Some((path.clone(), self.published.chains.get(path)?.links.clone()));
        let histories = present.iter().filter_map(|(path, _)| history(path)).collect();
        let setup = Setup {
            name: project
                .checkout()
                .file_name()
                .unwrap_or("project".as_ref())
                .to_string_lossy()
                .into_owned()
                .into(),
            prefix: project.prefix().into(),
            settings: machine.settings.for_job()?,
            prices: machine.settings.table(&keys::PRICES).into(),
            git_config: git_config.collect(),
            rules: present.into_iter().filter_map(|(path, it)| Some((path, it?))).collect(),
            absent: absent.into_iter().map(|(path, _)| path).collect(),
            refs,
            tags,
            script,
        };
        Ok((Snapshot { id: self.published.id.clone(), setup, histories }, tip))
    }

    fn rules(&self, repo: &Repo, path: &Path) -> Rules {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Rules {
            excludes: text(repo.excludes()),
            attributes: repo.outside_attributes().map(text),
            shallow: self
                .published
                .chains
                .get(path)
                .map(|it| it.shallow.clone())
                .unwrap_or_default(),
        }
    }

    /// A blob that is sent again only when `source` changes.
    fn blob(
        &mut self,
        purpose: &str,
        source: &str,
        send: impl FnOnce(&Exchange, &str) -> Result<Blob>,
    ) -> Result<Blob> {
        if let Some((_, blob)) = self.published.blobs.get(purpose).filter(|(it, _)| it == source) {
            return Ok(blob.clone());
        }
        let blob = send(self.exchange, &self.folder())?;
        self.published.blobs.insert(purpose.into(), (source.into(), blob.clone()));
        Ok(blob)
    }

    /// Shares `commits` and the user's refs, apart from the base branch, which each job brings.
    /// Returns the refs, their tags, and the tip.
    fn share_with_refs(&mut self, base: &str, commits: &[Id]) -> Result<(Blob, Option<Blob>, Id)> {
        let (repo, top) = (self.machine.repo()?, Path::new(""));
        let (objects, listed) = (repo.objects()?, repo.listed_refs()?);
        let remote = repo.require_git()?.remote_of(base).name.to_owned();
        let own = [
            format!("refs/heads/{base}"),
            format!("refs/remotes/{remote}/{base}"),
            format!("refs/remotes/{remote}/HEAD"),
        ];
        let refs = listed.lines().filter_map(|line| line.split_once(' '));
        let refs: Vec<_> = refs.filter(|(_, name)| !own.iter().any(|it| it == name)).collect();
        self.drop_if_outdated(repo, top)?;
        let source = digest(format!("{refs:?}").as_bytes());
        let known = self.published.blobs.get("refs").filter(|(it, _)| *it == source);
        if let Some((_, refs)) = known.cloned() {
            let tags = self.published.blobs.get("tags").map(|(_, blob)| blob.clone());
            return Ok((refs, tags, self.share(repo, top, commits)?));
        }
        let (mut lines, mut all, mut tags) = (String::new(), Vec::new(), Vec::new());
        for (id, name) in refs {
            let id: Id = id.parse()?;
            let Some(commit) = objects.commit_behind(id) else { continue };
            lines += &format!("{id} {name}\n");
            all.push(commit);
            tags.extend((commit != id).then_some(id));
        }
        all.extend(commits);
        let tip = self.share(repo, top, &all)?;
        let send_tags =
            |it: &Exchange, folder: &str| it.put_blob(folder, repo.pack_for(&tags, &[tip])?);
        let tags = match tags.is_empty() {
            true => self.published.blobs.remove("tags").and(None),
            false => Some(self.blob("tags", &digest(format!("{tags:?}").as_bytes()), send_tags)?),
        };
        Ok((
            self.blob("refs", &source, |it, folder| it.put_blob(folder, lines.as_bytes()))?,
            tags,
            tip,
        ))
    }

    /// Those that the user has checked out, as far down as they go. Any other has no rules.
    fn share_submodules(
        &mut self,
        repo: &Repo,
        at: &Path,
        commit: Id,
        found: &mut Vec<(PathBuf, Option<Rules>)>,
    ) -> Result<()> {
        let objects = repo.objects()?;
        for (path, commit) in objects.submodules(objects.tree_of(commit)?) {
            let (module, path) = (repo.submodule(&path)?, at.join(path));
            let Some(module) = module else {
                found.push((path, None));
                continue;
            };
            if !module.objects()?.has_commit(commit) {
                return Err(crate::workspace::lacks_commit(&path, commit));
            }
            self.drop_if_outdated(&module, &path)?;
            self.share(&module, &path, &[commit])?;
            found.push((path.clone(), Some(self.rules(&module, &path))));
            self.share_submodules(&module, &path, commit, found)?;
        }
        Ok(())
    }

    /// Begins a chain anew if the user's `gc` has removed its tip, or a fetch has deepened the history.
    fn drop_if_outdated(&mut self, repo: &Repo, path: &Path) -> Result<()> {
        let listed = fs::read_to_string(repo.require_git()?.common_folder.join("shallow"));
        let shallow =
            listed.unwrap_or_default().lines().map(str::parse).collect::<Result<Vec<Id>>>()?;
        let (objects, chain) =
            (repo.objects()?, self.published.chains.entry(path.into()).or_default());
        if chain.shallow != shallow
            || !chain.links.last().is_some_and(|it| objects.has_commit(it.tip))
        {
            *chain = Chain { shallow, ..Chain::default() };
            self.published.blobs.retain(|_, _| path != "");
        }
        Ok(())
    }

    /// Adds a link with these commits, unless the chain has them all. Returns its tip.
    fn share(&mut self, repo: &Repo, path: &Path, commits: &[Id]) -> Result<Id> {
        let (folder, exchange, objects) = (self.folder(), self.exchange, repo.objects()?);
        let chain = self.published.chains.entry(path.into()).or_default();
        let link = |tip: Id, before: Option<&Link>| {
            let pack = repo.pack_for(&[tip], before.map(|it| it.tip).as_slice())?;
            let bytes = pack.metadata().cannot("read a pack")?.len();
            Result::<_>::Ok(Link { tip, pack: exchange.put_blob(&folder, pack)?, bytes })
        };
        let mut seen: HashSet<_> = chain.commits.iter().copied().collect();
        let new: Vec<_> = commits.iter().copied().filter(|commit| seen.insert(*commit)).collect();
        let last = chain.links.last().map(|link| link.tip);
        if let (Some(tip), true) = (last, new.is_empty()) {
            return Ok(tip);
        }
        let parents: Vec<_> = last.into_iter().chain(new.iter().copied()).collect();
        // The message makes it differ from any tip of an earlier chain, whose history may be shorter.
        let message = format!("praetor: shared with workers, {}\n", uuid::Uuid::new_v4());
        let tip = objects.keep_tree(objects.empty_tree()?, &parents, &message)?;
        chain.links.push(link(tip, chain.links.last())?);
        chain.commits.extend(new);
        chain.commits.drain(..chain.commits.len().saturating_sub(COMMITS_KEPT));
        if let Some(older) = to_join(&Vec::from_iter(chain.links.iter().map(|link| link.bytes))) {
            let before = older.start.checked_sub(1).map(|place| &chain.links[place]);
            let joined = link(chain.links[older.end - 1].tip, before)?;
            chain.links.splice(older, [joined]);
        }
        Ok(tip)
    }
}

/// Which links of these sizes are to become one. A link is taken in only by at least half its own
/// size, so the chain stays short, and each object is sent again only a few times.
fn to_join(sizes: &[u64]) -> Option<std::ops::Range<usize>> {
    let end = sizes.len().checked_sub(LINKS_KEPT).filter(|older| *older >= 2 * LINKS_KEPT)?;
    let mut start = end - LINKS_KEPT;
    let mut joined: u64 = sizes[start..end].iter().sum();
    while start > 0 && sizes[start - 1] <= 2 * joined {
        start -= 1;
        joined += sizes[start];
    }
    Some(start..end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_stays_short_and_its_first_pack_is_not_sent_again_for_small_changes() {
        let (mut sizes, mut sent) = (vec![1 << 30], 0);
        for _ in 0..100_000 {
            sizes.push(1000);
            if let Some(older) = to_join(&sizes) {
                let joined = sizes[older.clone()].iter().sum();
                sent += joined;
                sizes.splice(older, [joined]);
            }
            assert!(sizes.len() < 3 * LINKS_KEPT && sizes[0] == 1 << 30);
        }
        assert!(sent < 20 * 100_000 * 1000, "{sent}");
    }
}
