//! Turns the labelled issues, and those that they wait for, into tasks.

use std::collections::BTreeMap;

use praetor_core::task_sources::{Listed, Listing};
use praetor_core::{Result, Status, Task, TaskId};

use super::Issues;
use crate::forge::{self, Blocker, Distrust, Forge, IssueState, IssueText, Reading};

/// The labelled issues, by their numbers.
pub(super) type Found = BTreeMap<u64, Item>;

pub(super) enum Item {
    Taken {
        text: IssueText,
        labels: Vec<String>,
        blockers: Vec<Blocker>,
    },
    /// Why it is not to be run.
    Withheld(String),
}

pub(super) fn find(forge: &dyn Forge, label: &str) -> forge::Result<Found> {
    let mut found = Found::new();
    for issue in forge.labelled(label)? {
        let user = if issue.assignees.is_empty() { String::new() } else { forge.user()? };
        let item = match issue.assignees.iter().find(|login| **login != user) {
            Some(other) => Item::Withheld(format!("it is assigned to {other}")),
            None => match forge.read_issue(&issue, label)? {
                Reading::Untrusted(distrust) => Item::Withheld(explain(distrust, label)),
                Reading::Trusted(text) => {
                    Item::Taken { text, blockers: forge.blockers(&issue)?, labels: issue.labels }
                }
            },
        };
        found.insert(issue.number, item);
    }
    withhold_circles(&mut found);
    Ok(found)
}

fn explain(distrust: Distrust, label: &str) -> String {
    let again = format!("read it, then remove the label `{label}` and add it again");
    match distrust {
        Distrust::Label => format!("it was not labelled by someone with write access; {again}"),
        Distrust::Edited => {
            format!("someone without write access edited it after it was labelled; {again}")
        }
        Distrust::EditsHidden => "someone without write access opened it, and Gitea shows when \
            it was edited only where no login is needed; describe the work in an issue of \
            your own, and label that"
            .to_owned(),
    }
}

/// A forge lets issues wait for one another in a circle, which must not stop all the others.
fn withhold_circles(found: &mut Found) {
    let mut waits: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    for (number, item) in found.iter() {
        if let Item::Taken { blockers, .. } = item {
            let here = blockers.iter().filter(|blocker| blocker.elsewhere.is_none());
            waits.insert(*number, here.map(|blocker| blocker.number).collect());
        }
    }
    let blocker_among = |waits: &BTreeMap<u64, Vec<u64>>, number: &u64| {
        waits.get(number)?.iter().copied().find(|blocker| waits.contains_key(blocker))
    };
    while let Some(free) = waits.keys().copied().find(|it| blocker_among(&waits, it).is_none()) {
        waits.remove(&free);
    }
    for number in waits.keys() {
        if let Some(blocker) = blocker_among(&waits, number) {
            let why = format!(
                "it waits for #{blocker}, whose blockers lead in a circle; remove one of them"
            );
            found.insert(*number, Item::Withheld(why));
        }
    }
}

/// The repository's own issues come first, oldest first.
pub(super) fn of(issues: &Issues, found: Found) -> Result<Listing> {
    let mut listed = BTreeMap::new();
    let mut all_blockers = Vec::new();
    for (number, item) in found {
        let task = |body| task(issues, number, None, body);
        let entry = match item {
            Item::Withheld(why) => Listed::withheld(task(String::new())?, why),
            Item::Taken { text, labels, blockers } => {
                let mut task = labels.iter().fold(task(body(&text))?, Task::label);
                if !text.title.is_empty() {
                    task = task.with_title(text.title);
                }
                for blocker in &blockers {
                    let id = id(blocker.number, blocker.elsewhere.as_deref());
                    if !task.get_depends_on().contains(&id) {
                        task = task.after(id);
                    }
                }
                all_blockers.extend(blockers);
                Listed::pending(task)
            }
        };
        listed.insert((None, number), entry);
    }
    // Two repositories can have one slug, and then the unfinished blocker counts.
    all_blockers.sort_by_key(|blocker| blocker.state == IssueState::Completed);
    for blocker in all_blockers {
        let key = (blocker.elsewhere.as_deref().map(TaskId::slug), blocker.number);
        listed.entry(key).or_insert(unlabelled(issues, &blocker)?);
    }
    Ok(listed.into_values().collect())
}

/// A blocker that is not among the labelled issues.
fn unlabelled(issues: &Issues, blocker: &Blocker) -> Result<Listed> {
    let task = task(issues, blocker.number, blocker.elsewhere.as_deref(), String::new())?;
    let why = match blocker.state {
        IssueState::Completed => return Ok(Listed::new(task, Status::Done)),
        IssueState::Dropped => {
            "it was closed without being done; reopen it, or remove it as a blocker".to_owned()
        }
        IssueState::Open if blocker.elsewhere.is_some() => "it is in another repository".to_owned(),
        IssueState::Open if blocker.is_pull_request => "it is an open pull request".to_owned(),
        IssueState::Open => format!("it does not have the label `{}`", issues.label),
    };
    Ok(Listed::withheld(task, why))
}

fn id(number: u64, elsewhere: Option<&str>) -> String {
    match elsewhere {
        Some(repository) => format!("issue-{number}-of-{}", TaskId::slug(repository)),
        None => format!("issue-{number}"),
    }
}

/// A task whose title says only which issue it is.
fn task(issues: &Issues, number: u64, elsewhere: Option<&str>, body: String) -> Result<Task> {
    let title = format!("Issue {}#{number}", elsewhere.unwrap_or_default());
    let task = Task::new(&id(number, elsewhere), body)?;
    Ok(task.with_title(title).origin(issues.origin(number, elsewhere)))
}

fn body(text: &IssueText) -> String {
    let mut body = text.body.trim().to_owned();
    for comment in &text.comments {
        body += &format!("\n\n## Comment by {}\n\n{}", comment.author, comment.text.trim());
    }
    body.trim_start().to_owned()
}
