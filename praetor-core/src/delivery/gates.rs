//! Which gates a result must pass: those given now, those committed on the base branch, and those
//! that it ran under. None of them replaces another, and only `drop-gate` removes one.

use std::collections::BTreeSet;

use super::Job;
use crate::base::{Error, Result, files, text};
use crate::config::{FOLDER, checks_in, keys};
use crate::delivery::Context;
use crate::model::{Candidate, Check, EventKind, Gate, Id, Layer, Target, Task, TaskId, Unjudged};
use crate::sources::Source;
use crate::steps::{Globs, redefines};

/// What tells a result's own version of a gate from others of that name.
const OF_RESULT: &str = "result";

/// The gates that apply to one tree.
#[derive(Default)]
pub(crate) struct Gates {
    listed: Vec<Listed>,
    /// The `setup` command: the one given now, else the result's, else the base branch's.
    pub(crate) setup: Option<String>,
    /// The labels of the gates that `drop-gate` took away.
    pub(crate) dropped: Vec<String>,
    /// Why the gates of the base branch are not among them, if they are not.
    pub(crate) unreadable: Option<Error>,
}

struct Listed {
    gate: Gate,
    /// Its name, or `NAME@WHERE` if an earlier gate has that name and another command.
    label: String,
    /// Where it comes from, unless it is given now.
    origin: Option<String>,
}

impl Gates {
    /// For a result that goes on top of the commit `base`. `earlier` are the task's results so far.
    pub(crate) fn of<'c>(
        job: &Job<'_>,
        base: Id,
        earlier: impl IntoIterator<Item = &'c Candidate>,
    ) -> Result<Self> {
        let (cx, mut gates) = (job.cx, Self::default());
        let (committed, committed_setup) = match &job.target {
            Target::Branch(_) | Target::PullRequest(_) => {
                committed(cx, base).unwrap_or_else(|error| {
                    gates.unreadable = Some(error);
                    Default::default()
                })
            }
            Target::Checkout => Default::default(),
        };
        gates.setup = job.settings.text(&keys::SETUP).map(Into::into);
        given(job).into_iter().for_each(|gate| gates.add(gate, None));
        for gate in committed.into_iter().filter(|gate| gate.required) {
            let branch = job.branch_name();
            gates.add(gate, Some((branch, format!("that gate is committed on {branch}"))));
        }
        for result in earlier {
            for gate in ran_under(cx, job.source, &job.task.id, result)? {
                gates.add(gate, Some((OF_RESULT, "the result ran under that gate".into())));
            }
            gates.setup = gates.setup.or_else(|| result.setup.clone());
        }
        gates.setup = gates.setup.or(committed_setup);

        let drops = job.settings.list(&keys::DROP_GATE);
        let is_dropped = |it: &mut Listed| {
            it.gate.layer != Layer::Flag
                && [&it.label, &it.gate.name].iter().any(|it| drops.contains(it))
        };
        gates.dropped = gates.listed.extract_if(.., is_dropped).map(|it| it.label).collect();
        Ok(gates)
    }

    fn add(&mut self, gate: Gate, from: Option<(&str, String)>) {
        if let Some(known) = self.listed.iter_mut().find(|known| known.gate.is_same_check(&gate)) {
            known.gate.tighten(&gate);
            return;
        }
        let is_taken = self.listed.iter().any(|known| known.gate.name == gate.name);
        let label = match &from {
            Some((place, _)) if is_taken => format!("{}@{place}", gate.name),
            _ => gate.name.clone(),
        };
        self.listed.push(Listed { gate, label, origin: from.map(|(_, words)| words) });
    }

    /// Leaves out what the checkout's settings give only since they are still those of the commit
    /// `old`, if people have changed or removed it by the commit `new`.
    pub(crate) fn drop_superseded(&mut self, cx: &Context, old: Id, new: Id) {
        let (Ok(old), Ok(new)) = (committed(cx, old), committed(cx, new)) else { return };
        self.listed.retain(|Listed { gate, .. }| {
            let is_in = |gates: &[Gate]| gates.iter().any(|it| it.is_same_check(gate));
            gate.layer != Layer::Repository || !is_in(&old.0) || is_in(&new.0)
        });
        if cx.settings.layer(&keys::SETUP) == Layer::Repository && self.setup == old.1 {
            self.setup = new.1;
        }
    }

    /// The required gates, which are stored with a result.
    pub(crate) fn required(&self) -> Vec<Gate> {
        let required = self.listed.iter().filter(|it| it.gate.required);
        required.map(|it| Gate { layer: Layer::Default, ..it.gate.clone() }).collect()
    }

    /// Leaves out the gates whose `paths` and own definition are the same in the two trees.
    pub(crate) fn narrow(&mut self, cx: &Context, before: Id, after: Id) -> Result<()> {
        if self.listed.iter().all(|it| it.gate.paths.is_empty()) {
            return Ok(());
        }
        let (changes, prefix) =
            (cx.repo()?.objects()?.changes(before, after)?, cx.project().prefix());
        let mut applying = Vec::new();
        for listed in std::mem::take(&mut self.listed) {
            let globs = Globs::new(&listed.gate.paths)?;
            let mut changed = changes.iter().filter_map(|it| it.path.strip_prefix(prefix).ok());
            if listed.gate.paths.is_empty()
                || changed.any(|path| globs.covers(path))
                || redefines(cx, (before, after), &listed.gate.command, self.setup.as_deref())?
            {
                applying.push(listed);
            }
        }
        self.listed = applying;
        Ok(())
    }

    /// Leaves out the gates that wait for the merge queue. Returns whether one of them is required.
    /// An optional one never runs there, so it stays.
    pub(crate) fn defer_to_merge(&mut self) -> bool {
        self.listed.extract_if(.., |it| it.gate.at_merge && it.gate.required).count() > 0
    }

    /// The task's `verify`, then the required gates, then the optional ones.
    pub(crate) fn with_verify(&self, task: &Task) -> Vec<Check> {
        let verify = Check::verify_of("verify".into(), task);
        let mut checks: Vec<_> = verify.into_iter().chain(self.checks()).collect();
        checks.sort_by_key(|check| !check.required);
        checks
    }

    pub(crate) fn checks(&self) -> impl Iterator<Item = Check> {
        self.listed.iter().map(|Listed { gate, label, origin }| Check {
            name: label.clone(),
            command: gate.command.clone(),
            required: gate.required,
            // A gate belongs to the project. A task's variables must not be able to switch it off.
            env: Default::default(),
            is_gate: true,
            timeout: gate.timeout,
            bash: gate.bash,
            view: gate.view,
            pool: gate.pool.clone(),
            origin: origin.as_ref().map(|it| format!("{it}, and `--drop-gate {label}` drops it")),
            ..Check::default()
        })
    }
}

/// The gates of the settings. Work in the checkout follows the checkout's file as it is by now.
fn given(job: &Job<'_>) -> Vec<Gate> {
    let mut gates = job.settings.gates().to_vec();
    if job.target != Target::Checkout || job.settings.is_single_prompt {
        return gates;
    }
    let path = job.cx.project().file("config.toml");
    let bytes = files::read_limited(&path, text::TEXT_LIMIT).unwrap_or_default();
    // A file that is half edited changes nothing.
    for gate in checks_in(&bytes, &path).unwrap_or_default().0 {
        match gates.iter_mut().find(|known| known.name == gate.name) {
            Some(known) if known.layer > Layer::Repository => {}
            Some(known) => *known = gate,
            None => gates.push(gate),
        }
    }
    gates
}

/// The gates and the `setup` command in a commit's own settings file.
fn committed(cx: &Context, commit: Id) -> Result<(Vec<Gate>, Option<String>)> {
    let (objects, path) =
        (cx.repo()?.objects()?, cx.project().prefix().join(FOLDER).join("config.toml"));
    match objects.file(objects.tree_of(commit)?, &path) {
        Some(bytes) => checks_in(&bytes, &path),
        None => Ok(Default::default()),
    }
}

/// The required gates of a result. A store of schema 1 has only their names with the result, and
/// their commands among the task's events.
fn ran_under(cx: &Context, source: &Source, id: &TaskId, result: &Candidate) -> Result<Vec<Gate>> {
    if !result.gates.is_empty() || result.checks.iter().all(|name| name == "verify") {
        return Ok(result.gates.clone());
    }
    let tree = result.work.tree.to_string();
    let ran = cx.store().events(source.name(), id.as_str())?.into_iter().filter_map(|event| {
        let EventKind::Checked(check) = event.kind else { return None };
        let counts = check.required && check.tree == tree && check.name != "verify";
        Some(check).filter(|check| counts && result.checks.contains(&check.name))
    });
    ran.map(|check| {
        Ok(Gate { bash: source.plan().is_some(), ..Gate::new(&check.name, &check.command)? })
    })
    .collect()
}

/// Adds the gates of this command to a result's own, so that they still apply if another command
/// finishes its merge.
pub(crate) fn keep_gates(
    cx: &Context,
    source: &Source,
    id: &TaskId,
    result: &mut Candidate,
) -> Result<()> {
    let mut gates = Gates::default();
    let flagged = cx.settings.gates().iter().filter(|gate| gate.layer == Layer::Flag).cloned();
    ran_under(cx, source, id, result)?
        .into_iter()
        .chain(flagged)
        .for_each(|it| gates.add(it, None));
    result.gates = gates.required();
    Ok(())
}

/// Refuses a `--drop-gate` that names no gate, which is most likely a misspelling.
pub(crate) fn require_known_drops<'c>(
    cx: &Context,
    source: &Source,
    base: impl FnOnce() -> Option<Id>,
    results: impl Iterator<Item = (&'c TaskId, &'c Candidate)>,
    kept: impl Iterator<Item = &'c Unjudged>,
) -> Result<()> {
    if cx.settings.layer(&keys::DROP_GATE) != Layer::Flag {
        return Ok(());
    }
    let mut gates = cx.settings.gates().to_vec();
    gates.extend(base().and_then(|tip| committed(cx, tip).ok()).unwrap_or_default().0);
    gates.extend(kept.flat_map(|work| work.flagged_gates.iter().cloned()));
    for (id, result) in results {
        gates.extend(ran_under(cx, source, id, result)?);
    }
    let names: BTreeSet<_> = gates.iter().map(|gate| gate.name.as_str()).collect();
    let is_known = |drop: &&String| {
        names.contains(drop.as_str())
            || drop.rsplit_once('@').is_some_and(|(it, _)| names.contains(it))
    };
    let Some(unknown) = cx.settings.list(&keys::DROP_GATE).iter().find(|it| !is_known(it)) else {
        return Ok(());
    };
    Err(Error::usage(format!("there is no gate `{unknown}` to drop")).with_hint(
        match names.is_empty() {
            true => "no gate applies here; leave --drop-gate out".into(),
            false => text::suggest(unknown, &Vec::from_iter(names)),
        },
    ))
}
