//! Keeps the base branch and its remote together, for `--push`.
//!
//! The `outgoing` commits are what has landed, with no more of the user's own than that needs.
//! `incoming` ones are brought in first, once the tree that results has passed the `checks`. No lock
//! is held while the network is waited for.

mod checks;
mod hook;
mod incoming;
mod outgoing;
mod tasks;
mod unpushed;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use praetor_turn::Urgency;

use self::incoming::Incoming;
use self::outgoing::{Outgoing, named};
use super::{Context, Host, journal};
use crate::base::{Error, ErrorKind, Result, locked};
use crate::config::keys;
use crate::git::{Pushed, Remote};
use crate::model::{Id, Target};
use crate::sources::Source;

pub(crate) use self::hook::mention_hook;
pub use self::unpushed::Unpushed;

/// How long the first tasks wait for the fetch before them. A later fetch holds nothing up.
const FIRST_FETCH: Duration = Duration::from_secs(10);
/// How often one push is tried while the remote keeps moving.
const TRIES: usize = 5;

/// What a command remembers from one push to the next.
#[derive(Default)]
pub(super) struct Pushes {
    /// The last thing that it said, so that a loop does not repeat itself.
    said: Mutex<Option<String>>,
    has_pushed: AtomicBool,
    failed_check: Mutex<Option<checks::Failed>>,
}

impl Context {
    /// Tells of a push, unless that is what was told last.
    pub(crate) fn tell_of_push(&self, source: &Source, message: String) {
        if locked(&self.pushes.said).replace(message.clone()).as_ref() != Some(&message) {
            self.store().notice(source.name(), None, message);
        }
    }
}

/// The base branch and its remote.
struct Exchange<'a> {
    cx: &'a Context,
    source: &'a Source,
    base: &'a str,
    remote: Remote<'a>,
}

/// Before a run or a merge that is to push: fetches, says if the base branch is behind, and brings
/// it up to date if it can. Returns whether it moved. Nothing that goes wrong here stops the work.
pub(crate) fn fetch_first(cx: &Context, source: &Source, target: &Target) -> Result<bool> {
    let Target::Branch(base) = target else { return Ok(false) };
    let Some(exchange) = Exchange::if_wanted(cx, source, base)? else { return Ok(false) };
    mention_hook(cx, source)?;
    let git = cx.repo()?.require_git()?;
    let (before, settings) = (git.base(base)?.tip, exchange.settings_files());
    match git.remote_of(base).unless(&cx.cancel).within(FIRST_FETCH).fetch(base) {
        Ok(theirs) => exchange.follow(theirs, true)?,
        Err(error) => exchange.say_unfetched(&error),
    }
    if exchange.settings_files() != settings {
        let message = format!("{} has changed the project's settings", exchange.upstream());
        let hint = format!("{base} has them now; run the command again");
        return Err(Error::new(ErrorKind::Outdated, message).with_hint(hint));
    }
    Ok(git.base(base)?.tip != before)
}

/// Pushes the base branch up to its last landing, if the settings say so and the remote lacks one.
pub(super) fn push(cx: &Context, source: &Source, base: &str) -> Result<()> {
    let Some(exchange) = Exchange::if_wanted(cx, source, base)? else { return Ok(()) };
    // Before the tip is read, since another result may land during the push.
    let has_landed = cx.has_landed.swap(false, Relaxed);
    let settings = exchange.settings_files();
    let outcome = exchange.push(has_landed);
    if exchange.settings_files() != settings {
        exchange.say(format!(
            "{} has changed the project's settings. Its required gates count from now on, and the \
             rest from the next command",
            exchange.upstream()
        ));
    }
    cx.has_landed.fetch_or(has_landed && outcome.is_err(), Relaxed);
    // `status` can do without it.
    let _ = unpushed::note_outcome(cx, base, outcome.as_ref().err());
    outcome
}

pub(super) fn refused(remote: &Remote<'_>, branch: &str, why: &str) -> Error {
    Error::host(format!("{} refused the push of {branch}: {why}", remote.name))
}

impl<'a> Exchange<'a> {
    fn if_wanted(cx: &'a Context, source: &'a Source, base: &'a str) -> Result<Option<Self>> {
        if !cx.settings.is_on(&keys::PUSH) || cx.cancel.is(Urgency::NextPhase) {
            return Ok(None);
        }
        let remote = cx.repo()?.require_git()?.remote_of(base).unless(&cx.cancel);
        Ok(Some(Self { cx, source, base, remote }))
    }

    fn push(&self, has_landed: bool) -> Result<()> {
        let Self { cx, base, remote, .. } = self;
        let (repo, name) = (cx.repo()?, remote.name);
        let is_kept = format!("the work has landed on {base} here, and a later --push sends it");
        // A remote may take pushes at another address than the one that could not be fetched from.
        let fetched = remote.fetch(base);
        let is_deleted = matches!(fetched, Ok(None)) && remote.tracking(base).is_some();
        let mut theirs = fetched.clone().unwrap_or_else(|_| remote.tracking(base));
        for _ in 0..TRIES {
            let tip = || Ok::<_, Error>(repo.require_git()?.base(base)?.tip);
            let lock = match theirs {
                Some(theirs) if !repo.contains(tip()?, theirs)? => {
                    Some(journal::lock_branch(cx, base)?)
                }
                _ => None,
            };
            let mut outgoing = Outgoing::of(&*repo.objects()?, tip()?, theirs, has_landed)?;
            let Some(mut last) = outgoing.last else {
                drop(lock);
                self.require_nothing_left(&outgoing, theirs)?;
                self.say_nothing_goes(&outgoing, theirs)?;
                return fetched
                    .inspect_err(|error| self.say_unfetched(error))
                    .map_or(Ok(()), |_| self.follow(theirs, false));
            };
            if is_deleted {
                return Err(Error::host(format!("{base} has been deleted on {name}")).with_hint(
                    format!("`git push {name} {base}` makes it again; the work is kept here"),
                ));
            }
            if let Some(theirs) = theirs {
                self.require_no_rewrite(last, theirs)?;
                if !repo.contains(last, theirs)? {
                    let incoming =
                        Incoming { exchange: self, tip: outgoing.tip, ours: last, theirs };
                    let brought = if lock.is_some() { incoming.bring_in()? } else { None };
                    let Some(combined) = brought else { continue };
                    last = combined;
                } else if cx.store().landing(last)?.is_none() {
                    last = self.checked_by_now(last, outgoing.tip, theirs)?;
                    outgoing.last = Some(last);
                }
            }
            drop(lock);
            theirs.map_or(Ok(()), |theirs| self.require_parents(last, theirs))?;
            let pushed = remote.push(&Host, base, last, &[]);
            match pushed.map_err(|error| error.with_hint(&is_kept))? {
                Pushed::Accepted(_) => {
                    let own = outgoing.own_commits(&*repo.objects()?)?;
                    // It may be the same words as the last time, and is news all the same.
                    locked(&cx.pushes.said).take();
                    cx.pushes.has_pushed.store(true, Relaxed);
                    self.say(format!("pushed {base} to {name}{own}"));
                    return Ok(());
                }
                Pushed::Refused(why) => match remote.fetch(base) {
                    Ok(now) if now != theirs => theirs = now,
                    _ => return Err(refused(remote, base, &why).with_hint(is_kept)),
                },
            }
        }
        let message =
            format!("nothing is pushed, since {base} moved again at each of {TRIES} tries");
        Err(Error::host(message).with_hint(is_kept))
    }

    /// What to push when the user has merged, rebased or amended the work, so that nobody has checked
    /// `last`. If that fails, their later commits up to `tip` may be what mends it.
    fn checked_by_now(&self, last: Id, tip: Id, theirs: Id) -> Result<Id> {
        let objects = self.cx.repo()?.objects()?;
        let check = |commit| checks::pass(self, (commit, theirs), objects.tree_of(commit)?);
        match check(last) {
            Err(_) if last != tip => check(tip).map(|_| tip),
            outcome => outcome.map(|_| last),
        }
    }

    /// What the checkout has of the files that a command reads once, as it starts.
    fn settings_files(&self) -> [Option<Vec<u8>>; 2] {
        let project = self.cx.project();
        [Some(project.file("config.toml")), project.script()].map(|path| std::fs::read(path?).ok())
    }

    /// Brings in what the remote has, unless that would mix it with the user's own latest commits.
    fn follow(&self, theirs: Option<Id>, is_first: bool) -> Result<()> {
        let Self { cx, base, .. } = *self;
        let (git, objects) = (cx.repo()?.require_git()?, cx.repo()?.objects()?);
        let Some(theirs) = theirs else { return Ok(()) };
        let count = objects.commits_since(git.base(base)?.tip, theirs)?.len();
        if count == 0 {
            return Ok(());
        }
        let behind = format!("{base} is {} behind {}", commits(count), self.upstream());
        if is_first {
            self.say(behind.clone());
        }
        let _lock = journal::lock_branch(cx, base)?;
        let tip = git.base(base)?.tip;
        let outgoing = Outgoing::of(&objects, tip, Some(theirs), false)?;
        let outcome = if objects.contains(tip, theirs)? {
            Ok(())
        } else if outgoing.last == Some(tip) || objects.contains(theirs, tip)? {
            let incoming = Incoming { exchange: self, tip, ours: tip, theirs };
            self.require_no_rewrite(tip, theirs).and_then(|()| incoming.bring_in()).map(drop)
        } else if outgoing.own.is_empty() {
            Err(Error::host("it has a merge of your own").with_hint("`git pull` joins the two"))
        } else {
            let own = named(&objects, &outgoing.own);
            Err(Error::host(format!("it has your own {own}")).with_hint("`git pull` joins the two"))
        };
        if let Err(error) = outcome {
            let start = if is_first { base.into() } else { behind + ", and" };
            self.say(format!("{start} stays where it is: {}", error.brief()));
        }
        Ok(())
    }

    /// What somebody has taken off the remote by force must not return with a push.
    fn require_no_rewrite(&self, ours: Id, theirs: Id) -> Result<()> {
        let objects = self.cx.repo()?.objects()?;
        let shared = self.remote.fork_point(self.base, ours);
        let dropped = shared.map(|it| objects.commits_since(theirs, it)).transpose()?;
        let Some(dropped) = dropped.filter(|commits| !commits.is_empty()) else { return Ok(()) };
        let (upstream, base, dropped) = (self.upstream(), self.base, named(&objects, &dropped));
        Err(Error::host(format!(
            "{upstream} was rewritten, and no longer has {dropped}, which {base} has"
        ))
        .with_hint("`git pull --rebase` drops them here too; `git push` puts them back"))
    }

    fn say_nothing_goes(&self, outgoing: &Outgoing, theirs: Option<Id>) -> Result<()> {
        let (name, objects) = (self.remote.name, self.cx.repo()?.objects()?);
        let why = match &outgoing.own[..] {
            [_, ..] if theirs.is_some() => format!(
                "no work has landed that {name} lacks; your own {} stay here",
                named(&objects, &outgoing.own)
            ),
            _ => format!("no work has landed that {name} lacks"),
        };
        if !self.cx.pushes.has_pushed.load(Relaxed) && self.cx.is_first_mention(&why) {
            self.cx.store().notice(
                self.source.name(),
                None,
                format!("nothing is pushed, since {why}"),
            );
        }
        Ok(())
    }

    fn say_unfetched(&self, error: &Error) {
        self.say(format!("{} could not be fetched, and work goes on: {error}", self.upstream()));
    }

    fn say(&self, message: String) {
        self.cx.tell_of_push(self.source, message);
    }

    fn upstream(&self) -> String {
        format!("{}/{}", self.remote.name, self.base)
    }
}

fn commits(count: usize) -> String {
    if count == 1 { "1 commit".into() } else { format!("{count} commits") }
}
