//! Notes on a result that has passed its checks what should make its reader careful.

use std::collections::BTreeSet;

use crate::base::Result;
use crate::delivery::Job;
use crate::git::Change;
use crate::model::{Doubt, EventKind, Paths, Step, Work};
use crate::steps::{Globs, OwnTests};

pub(super) fn of(
    job: &Job<'_>,
    work: &Work,
    changes: &[Change],
    tests: &OwnTests,
) -> Result<Vec<Doubt>> {
    let doubts = [
        flaky(job, work)?,
        repaired(job, work),
        Paths::of(tests.changed.iter().map(|path| path.display())).map(Doubt::TestsChanged),
        strayed(job, changes).map(Doubt::Strayed),
    ];
    Ok(doubts.into_iter().flatten().collect())
}

/// A pass may be remembered from an earlier judging of this tree, so the task's events decide.
fn flaky(job: &Job<'_>, work: &Work) -> Result<Option<Doubt>> {
    let events = job.cx.store().events(job.source.name(), job.task.id.as_str())?;
    let tree = work.tree.to_string();
    let names = BTreeSet::from_iter(events.into_iter().filter_map(|event| match event.kind {
        EventKind::Checked(check) if check.flaky && check.tree == tree => Some(check.name),
        _ => None,
    }));
    Ok((!names.is_empty()).then(|| Doubt::Flaky(names.into_iter().collect())))
}

/// A repair stays in whatever is later made of that result.
fn repaired(job: &Job<'_>, work: &Work) -> Option<Doubt> {
    let progress = &job.record.progress;
    let feedback = progress.rework.iter().flat_map(|rework| &rework.feedback);
    let bounces: Vec<_> = feedback.filter(|it| it.step == Step::Merge).collect();
    let files: BTreeSet<_> = (bounces.iter().flat_map(|it| it.conflicts.clone()))
        .chain(work.conflicts.iter().map(|path| path.display().to_string()))
        .collect();
    let mut earlier = progress.candidate.iter().flat_map(|result| &result.doubts);
    (Paths::of(files).or_else(|| bounces.first().map(|_| Paths::default())).map(Doubt::Repaired))
        .or_else(|| earlier.find(|doubt| matches!(doubt, Doubt::Repaired(_))).cloned())
}

/// The changed files that the task's `paths` do not cover, if it has any.
fn strayed(job: &Job<'_>, changes: &[Change]) -> Option<Paths> {
    // Unlike a line of a .gitignore, a plain name among `paths` counts from the project's folder.
    let anchored = job.task.paths.iter().map(|path| match path.trim_start_matches("./") {
        "." | "" => "*".into(),
        path if path.starts_with(['*', '/']) => path.into(),
        path => format!("/{path}"),
    });
    let lines: Vec<String> = anchored.collect();
    // `paths` only guides the scheduler, so a pattern that cannot be read fails nothing.
    let declared = Globs::new(&lines).ok().filter(|_| !lines.is_empty())?;
    let is_declared = |change: &&Change| {
        let inside = change.path.strip_prefix(job.cx.project().prefix());
        // Brackets may be meant as they are, as in `app/[id].js`.
        inside.is_ok_and(|path| {
            declared.covers(path) || job.task.paths.iter().any(|plain| path.starts_with(plain))
        })
    };
    Paths::of(changes.iter().filter(|it| !is_declared(it)).map(|it| it.path.display()))
}
