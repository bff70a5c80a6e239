//! Where a stacked result's parents stand, and so what its pull request may merge into.

use crate::base::{Result, text};
use crate::delivery::{Job, missing_parent};
use crate::model::{Id, MergedAs, Pull, Reason, Record, Status};

/// The parents that a result was stacked on, as they are now.
#[derive(Default)]
pub(super) struct Lineage {
    /// Those that are on the remote, and not on the base branch yet.
    pub(super) open: Vec<Parent>,
    /// The commits by which the others have reached the base branch.
    pub(super) merges: Vec<Id>,
    /// Why the result cannot be pushed, if it holds work of a parent that is not to be seen there.
    pub(super) hindrance: Option<Reason>,
    /// A parent whose result was thrown away.
    pub(super) lost: Option<String>,
}

pub(super) struct Parent {
    pub(super) id: String,
    /// The branch on the remote that has its work.
    pub(super) branch: String,
    /// Its latest commit there.
    pub(super) head: Id,
    /// Whether nothing new of it is on the way.
    pub(super) is_settled: bool,
}

impl Lineage {
    /// `base` is the tip of the base branch on the remote.
    pub(super) fn of(job: &Job<'_>, base: Id) -> Result<Self> {
        let objects = job.cx.repo()?.objects()?;
        let is_in = |commit, ancestor| objects.contains(commit, ancestor).unwrap_or(false);
        let (mut lineage, mut unpushed) = (Self::default(), Vec::new());
        let mut open = parents(job, &job.record)?;
        while let Some((id, built_on, record)) = open.pop() {
            let (status, result) = (record.status, record.progress.candidate.as_deref());
            let pull = record.progress.pull.as_deref();
            let is_among = |commits: &[Id]| commits.iter().any(|it| is_in(*it, built_on));
            // The parent's work goes on, with another history.
            let was_superseded = is_among(record.progress.superseded_commits());
            let pull = pull.filter(|it| was_superseded || is_among(&it.passed));
            match (status, pull) {
                (Status::Done, Some(pull)) => {
                    lineage.merges.extend(pull.merged.as_ref().map(|it| it.commit))
                }
                _ if is_in(base, built_on) && status == Status::Done => {}
                (Status::Done, None) => lineage.lost = Some(id),
                (Status::Cancelled, _) => {
                    let name = id.parse().map_or(id.clone(), |id| job.source.qualify(&id));
                    lineage.hindrance = Some(Reason::ParentCancelled { parent: id, name });
                }
                // Its work is in the branch of its own parent now, which takes its place.
                (_, Some(Pull { merged: Some(merged), .. })) => match carrier(job, &id, merged)? {
                    Some((id, record)) if record.status != Status::Done => {
                        open.push((id, merged.commit, record))
                    }
                    _ => unpushed.push(id),
                },
                _ if lineage.open.iter().any(|known| known.id == id) => {}
                (_, Some(Pull { branch, passed, number, published, .. }))
                    if number.is_some() || published.is_some() =>
                {
                    let is_latest = result.is_some_and(|it| Some(it.commit()) == *published);
                    lineage.open.push(Parent {
                        id,
                        branch: branch.clone(),
                        head: passed.last().copied().unwrap_or(built_on),
                        is_settled: is_latest
                            && matches!(status, Status::PendingMerge | Status::MergeFailed),
                    });
                }
                // A pull request that lacks it has yet to take in a child that was merged there.
                (_, None)
                    if record.progress.pull.is_none()
                        && !was_superseded
                        && result.is_some_and(|it| !is_in(it.commit(), built_on)) =>
                {
                    lineage.lost = Some(id)
                }
                _ => unpushed.push(id),
            }
        }
        if lineage.hindrance.is_none() && !unpushed.is_empty() {
            lineage.hindrance =
                Some(Reason::ParentNotPushed { parents: text::enumerate(unpushed) });
        }
        if lineage.hindrance.is_none() {
            let base = (job.branch_name(), base);
            lineage.hindrance = missing_parent(job.cx, job.source, &job.parents, base, None)?;
        }
        // A parent that another one is stacked on is part of that one's line.
        let mut below = Vec::new();
        for parent in &lineage.open {
            below.extend(ancestors(job, &parent.id)?.into_iter().map(|(id, _)| id));
        }
        lineage.open.retain(|parent| !below.contains(&parent.id));
        Ok(lineage)
    }

    /// Why no pull request can be opened yet.
    pub(super) fn why_not_open(&self) -> Option<Reason> {
        let parents = text::enumerate(self.open.iter().map(|parent| &parent.id));
        // A pull request into either branch would carry the other's work past its review.
        self.hindrance
            .clone()
            .or((self.open.len() > 1).then_some(Reason::SeveralParents { parents }))
    }

    /// What people call its open parents' heads, or those together `with_base`.
    pub(super) fn side(&self, job: &Job<'_>, with_base: bool) -> String {
        let base = (with_base || self.open.is_empty()).then(|| job.branch_name().to_owned());
        let parents = self.open.iter().map(|parent| format!("the branch of {}", parent.id));
        base.into_iter().chain(parents).collect::<Vec<_>>().join(" or ")
    }

    pub(super) fn heads(&self) -> Vec<Id> {
        self.open.iter().map(|parent| parent.head).collect()
    }
}

/// The parents that `record` was stacked on, each with the commit that it took of them. One that
/// changed nothing has no pull request, and stands for its own.
fn parents(job: &Job<'_>, record: &Record) -> Result<Vec<(String, Id, Record)>> {
    let (mut open, mut seen, mut found) =
        (record.progress.stacked_on.clone(), Vec::new(), Vec::new());
    while let Some((id, commit)) = open.pop() {
        if seen.contains(&id) {
            continue;
        }
        seen.push(id.clone());
        let record = job.cx.store().record(job.source.name(), &id)?.unwrap_or_default();
        let progress = &record.progress;
        let is_empty = progress.candidate.as_ref().is_some_and(|it| it.unchanged.is_some());
        match is_empty && progress.pull.is_none() {
            true => open.extend(progress.stacked_on.iter().cloned()),
            false => found.push((id, commit, record)),
        }
    }
    Ok(found)
}

/// The task into whose branch the one with this id was merged, unless that is the base branch.
pub(super) fn carrier(
    job: &Job<'_>,
    id: &str,
    merged: &MergedAs,
) -> Result<Option<(String, Record)>> {
    let has_branch =
        |record: &Record| record.progress.pull.as_ref().is_some_and(|it| it.branch == merged.into);
    Ok(ancestors(job, id)?.into_iter().find(|(_, record)| has_branch(record)))
}

/// Every task that the one with this id is stacked on, at any depth.
pub(super) fn ancestors(job: &Job<'_>, id: &str) -> Result<Vec<(String, Record)>> {
    let record = job.cx.store().record(job.source.name(), id)?.unwrap_or_default();
    let (mut open, mut found) = (vec![record], Vec::<(String, Record)>::new());
    while let Some(child) = open.pop() {
        for (id, _, record) in parents(job, &child)? {
            if found.iter().all(|(known, _)| *known != id) {
                open.push(record.clone());
                found.push((id, record));
            }
        }
    }
    Ok(found)
}
