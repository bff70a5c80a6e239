//! Installs each distinct set of dependencies once, for all the sandboxes that need it.
//!
//! An install runs code of the tree that it is made from. So it is made from the trusted tree if that
//! asks for the same set, and it is kept under a digest of the set, so that it serves no other.

mod audit;
mod checkout;
mod essence;
mod npm_lock;
mod run;
mod set;
mod store;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use praetor_turn::{Command, Urgency, countdown};

pub(super) use self::checkout::installed_folder;
use self::checkout::{Held, Seen};
use self::set::Listing;
pub(super) use self::set::Set;
pub(super) use self::store::Install;
pub(crate) use self::store::remove_idle_installs;
use self::store::{Draft, Failure, Record};
use super::ecosystems::{UNINSTALL, When};
use super::{Opening, is_free};
use crate::base::{Result, digest, locked, text};
use crate::config::keys;
use crate::model::{Hint, Id};
use crate::workspace::{Ignores, Inventory};

/// An install that has failed this often, or for a reason that is known, is not tried again until
/// the pause is over.
const TRIES: u32 = 2;
const PAUSE: Duration = Duration::from_secs(5 * 60);
/// The longest that a registry is waited for. An install's own script can print the same words.
const LONGEST_OUTAGE: Duration = Duration::from_secs(30 * 60);

/// The installs that have failed in one command, by their keys.
#[derive(Default)]
pub(crate) struct FailedInstalls(Mutex<HashMap<String, Failed>>);

struct Failed {
    install: Arc<Install>,
    tries: u32,
    at: Instant,
}

/// The installs that serve one sandbox.
#[derive(Default)]
pub(super) struct Provided {
    pub(super) installs: Vec<Arc<Install>>,
    /// The installs to repeat on top of the kept one, since their scripts write to the tree or have
    /// read a file that is different in this one.
    pub(super) repeated: Vec<Command>,
    /// Why a result is to be held: a fresh clone would not get the dependencies of this sandbox.
    pub(super) hold: OnceLock<String>,
    /// What would mend a failed install of dependencies that the sandbox surely lacks.
    pub(super) remedy: Hint,
}

/// One set, as it is to be installed.
struct Wanted<'a> {
    set: &'a Set,
    key: String,
    /// The name of the root's folder of dependencies.
    name: &'static str,
    /// Whether the user surely has not installed it.
    is_missing: bool,
    /// Whether the install begins with a folder of the checkout.
    has_older: bool,
    /// The Python packages to remove from that folder.
    unwanted: Vec<String>,
}

impl Wanted<'_> {
    fn command(&self, inside: &Path) -> Command {
        let uninstall = if self.unwanted.is_empty() { "" } else { UNINSTALL };
        Command::shell(format!("cd \"$2\" || exit\n{uninstall}{}", self.set.recipe.script))
            .env("UNWANTED", self.unwanted.join(" "))
            .args(["sh", self.name])
            .arg(inside.join(&self.set.root))
    }
}

impl Opening<'_> {
    /// Finds or makes an install for each set of the tree that the checkout does not hold.
    pub(super) fn provide(&self, inventory: &Inventory, manifests: &[&Path]) -> Result<Provided> {
        let mut provided = Provided::default();
        if manifests.is_empty() {
            return Ok(provided);
        }
        let (repo, objects) = (self.machine.repo()?, self.machine.repo()?.objects()?);
        let read = |path: &Path| objects.file(self.layout.tree, path);
        let mut ignores = Ignores::of_tree(repo, &objects, self.trusted);
        let listing = Listing { paths: inventory.paths().collect(), read: &read };
        let mut unlocked = None;
        for set in listing.sets(manifests) {
            let found = self.install_for(&set, &mut ignores)?;
            unlocked = unlocked.or(self.newly_unlocked(&set)?);
            let Some((wanted, install)) = found else { continue };
            let Record { writes_to_tree, read, listed, .. } = &install.record;
            let is_as_read = |(path, id): &(PathBuf, Id)| {
                objects.entry(self.layout.tree, path).is_some_and(|entry| entry.id == *id)
            };
            let is_as_listed =
                |(folder, names): &(PathBuf, String)| run::names_in(inventory, folder) == *names;
            if *writes_to_tree || !read.iter().all(is_as_read) || !listed.iter().all(is_as_listed) {
                provided.repeated.push(wanted.command(&self.inside()));
            }
            if let Some(failure) = install.failure.as_ref().filter(|_| wanted.has_older)
                && self.layout.tree != self.trusted
                && !self.is_trusted(&set)?
            {
                let file = set.root.join(set.recipe.file);
                let remedy = match failure {
                    Failure::Refused(Hint { network: Some(remedy), .. }) => remedy,
                    Failure::Outage => "a registry is down",
                    _ => "its log says why",
                };
                let _ = provided.hold.set(format!(
                    "was checked with the old dependencies, since those of {} could not be \
                     installed: {remedy}",
                    file.display()
                ));
            }
            // A tool that only fills a cache asks again by itself, if it needs to.
            if let (Some(Failure::Refused(remedy)), true) =
                (&install.failure, wanted.is_missing && !set.ecosystem.folders.is_empty())
            {
                provided.remedy = remedy.clone();
            }
            provided.installs.push(install);
        }
        if let Some(hold) = unlocked {
            let _ = provided.hold.set(hold);
        }
        Ok(provided)
    }

    /// The hold for a tree whose npm lock file lacks what that of the trusted tree did not.
    fn newly_unlocked(&self, set: &Set) -> Result<Option<String>> {
        if self.layout.tree == self.trusted || set.ecosystem.name != "node" {
            return Ok(None);
        }
        let objects = self.machine.repo()?.objects()?;
        let unlocked_in = |tree| npm_lock::unlocked(set, &|path| objects.file(tree, path));
        let mut names = unlocked_in(self.layout.tree);
        if !names.is_empty() {
            names = &names - &unlocked_in(self.trusted);
        }
        Ok((!names.is_empty()).then(|| {
            let names = text::enumerate(&names);
            format!("breaks `npm ci`, since the lock file has no fitting version of {names}")
        }))
    }

    fn install_for<'a>(
        &self,
        set: &'a Set,
        ignores: &mut Ignores<'_>,
    ) -> Result<Option<(Wanted<'a>, Arc<Install>)>> {
        let (machine, project, names) =
            (self.machine, self.machine.project(), set.ecosystem.folders);
        let tree = self.workspace.mirror().folder;
        let mut free = names.iter().filter(|name| is_free(&tree, &set.root.join(name))).peekable();
        let can_keep =
            if names.is_empty() { self.level.remaps_paths() } else { free.peek().is_some() };
        if !can_keep {
            return Ok(None);
        }
        let first = free.peek().map_or("", |name| **name);
        let by_hand = free.find_map(|name| {
            Some((*name, installed_folder(project.checkout(), &set.root.join(name), ignores)?))
        });
        let seen =
            by_hand.as_ref().map(|(_, folder)| Seen::of(machine, set, folder)).transpose()?;
        let by_hand = by_hand.map(|(name, folder)| (name, checkout::stamp(&folder)));
        let unwanted = seen.as_ref().map(|seen| seen.unwanted(machine, set)).unwrap_or_default();
        let held = seen.filter(|_| unwanted.is_empty()).map_or(Held::No, |seen| seen.holds(set));
        // With no registry, an install that may be outdated is the best that there is.
        if held == Held::Yes || held == Held::Perhaps && machine.is_offline() {
            return Ok(None);
        }
        let passed = machine.settings.list(&keys::PASS_ENV).iter();
        let passed: Vec<_> = passed.map(|name| project.environment().var(name)).collect();
        let setting = (self.level, project.checkout(), project.environment().var("PATH"), passed);
        let key =
            format!("{} {} {by_hand:?} {unwanted:?} {setting:?}", set.digest, set.recipe.script);
        let name = by_hand.map_or(first, |(name, _)| name);
        let is_missing = match by_hand {
            Some(_) => held == Held::No,
            None => !names.is_empty() || self.layout.tree != self.trusted,
        };
        let wanted = Wanted {
            set,
            key: digest(key.as_bytes()),
            name,
            is_missing,
            has_older: by_hand.is_some(),
            unwanted,
        };
        let install = match self.kept(&wanted.key)? {
            None if self.layout.writable && (by_hand.is_some() || self.is_worth_making(set)?) => {
                self.install_once(&wanted)?
            }
            kept => kept,
        };
        Ok(install.map(|install| (wanted, install)))
    }

    /// Whether to install a set for which the checkout has no folder.
    fn is_worth_making(&self, set: &Set) -> Result<bool> {
        let (machine, settings) = (self.machine, &self.machine.settings);
        let gates = settings.gates().iter().map(|gate| gate.command.as_str());
        let mut commands = gates.chain(settings.text(&keys::SETUP));
        let is_usual = match set.recipe.when {
            When::Never => false,
            When::Always => true,
            When::Online => !machine.is_offline(),
            When::OnlineAndNamed(word) => {
                !machine.is_offline() && commands.any(|command| command.contains(word))
            }
        };
        if !is_usual || set.packages.iter().any(|package| package == machine.project().prefix()) {
            return Ok(is_usual);
        }
        // Deeper manifests are often only fixtures. A worker has no checkout to tell by, and takes a
        // lock file for the sign of a real package.
        Ok(match machine.project().is_replica() {
            true => {
                let is_lock =
                    |file: &PathBuf| set.ecosystem.locks.iter().any(|it| file.ends_with(it));
                set.files.iter().any(is_lock)
                    || self.layout.tree != self.trusted && !self.is_trusted(set)?
            }
            false => checkout::digest_of(machine, set) != set.digest,
        })
    }

    /// The whole install with this key, or a failed one that is not to be tried again yet.
    fn kept(&self, key: &str) -> Result<Option<Arc<Install>>> {
        if let Some(install) = Install::open(store::folder_of(self.machine.project(), key))? {
            return Ok(Some(Arc::new(install)));
        }
        let mut failed = locked(&self.machine.failed_installs.0);
        failed.retain(|_, failed| failed.at.elapsed() < PAUSE);
        Ok(failed.get(key).filter(|it| it.tries >= TRIES).map(|it| Arc::clone(&it.install)))
    }

    /// Installs, or waits for whoever is doing so. Returns `None` if it is cancelled.
    fn install_once(&self, wanted: &Wanted<'_>) -> Result<Option<Arc<Install>>> {
        let project = self.machine.project();
        let draft = loop {
            match Draft::begin(project, &wanted.key)? {
                Some(draft) => break draft,
                None if self.cancel.is(Urgency::NextPhase) => return Ok(None),
                None => std::thread::sleep(Duration::from_millis(50)),
            }
        };
        if let Some(install) = self.kept(&wanted.key)? {
            return Ok(Some(install));
        }
        let Some(install) = self.install_patiently(wanted, &draft)?.map(Arc::new) else {
            return Ok(None);
        };
        if let Some(failure) = &install.failure {
            let mut all = locked(&self.machine.failed_installs.0);
            let before = all.get(&wanted.key).map_or(0, |failed| failed.tries);
            let tries = if matches!(failure, Failure::Other) { before + 1 } else { TRIES };
            let failed = Failed { install: Arc::clone(&install), tries, at: Instant::now() };
            all.insert(wanted.key.clone(), failed);
        }
        drop(draft);
        store::prune(project)?;
        Ok(Some(install))
    }

    /// Waits out a registry's outage, unless the checkout's own folders may well do.
    fn install_patiently(&self, wanted: &Wanted<'_>, draft: &Draft) -> Result<Option<Install>> {
        let (machine, began) = (self.machine, Instant::now());
        let most =
            machine.settings.limit(&keys::MAX_WAIT).unwrap_or(Duration::MAX).min(LONGEST_OUTAGE);
        loop {
            let install = self.install(wanted, draft)?;
            let is_down =
                install.as_ref().is_some_and(|it| matches!(it.failure, Some(Failure::Outage)));
            let left = most.saturating_sub(began.elapsed());
            if !is_down || left.is_zero() || !wanted.is_missing {
                return Ok(install);
            }
            let pause = (began.elapsed() / 2).max(Duration::from_secs(1)).min(left);
            self.log.line(&format!("praetor: a registry is down; the next try is in {pause:.0?}"));
            let cancelled = countdown::timeout(pause, self.cancel.reached(Urgency::NextPhase));
            if machine.wait(cancelled).is_some() {
                return Ok(None);
            }
        }
    }

    /// Whether the trusted tree asks for the same set.
    fn is_trusted(&self, set: &Set) -> Result<bool> {
        let objects = self.machine.repo()?.objects()?;
        let changes = objects.changes_since(None, self.trusted)?;
        let mut paths: Vec<PathBuf> = changes.into_iter().map(|change| change.path).collect();
        paths.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
        let read = |path: &Path| objects.file(self.trusted, path);
        let listing = Listing { paths: paths.iter().map(PathBuf::as_path).collect(), read: &read };
        let sets = listing.sets(&super::manifests(listing.paths.iter().copied()));
        Ok(sets.iter().any(|own| own.digest == set.digest))
    }
}
