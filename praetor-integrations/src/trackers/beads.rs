//! The export of beads: one JSON object on each line.

use std::collections::HashSet;
use std::rc::Rc;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use praetor_core::Result;

use super::document::Document;
use super::item::{Item, State, add_paragraph, folded};
use super::json::{Json, Node, Object};
use super::markdown;
use super::reading::Reading;

/// The types of issue that are work for an agent.
const WORK: &[&str] = &["", "task", "bug", "feature", "chore", "story", "spike"];
/// The kinds of edge that have no bearing on when an issue is ready.
const INERT: &[&str] = &[
    "related",
    "relates-to",
    "discovered-from",
    "replies-to",
    "duplicates",
    "supersedes",
    "tracks",
    "until",
    "caused-by",
    "validates",
    "delegated-from",
    "authored-by",
    "assigned-to",
    "approved-by",
    "attests",
];
/// How many ancestors of an issue are looked at.
const MAX_ANCESTORS: usize = 50;

struct Edge {
    /// The item whose record holds it.
    from: usize,
    to: String,
    kind: String,
    at: usize,
    /// For `waits-for`: one finished child is enough.
    needs_any: bool,
}

struct Export<'a> {
    file: &'a Rc<Document>,
    now: Timestamp,
    reading: Reading,
    edges: Vec<Edge>,
    deleted: HashSet<String>,
    /// For each item, whether it is blocked or deferred in a way that holds up its children.
    holds_children: Vec<bool>,
    /// The offset of each record that is deleted or is no issue.
    skipped: Vec<usize>,
}

pub(super) fn read(file: &Rc<Document>, now: Timestamp) -> Result<Reading> {
    file.refuse_conflict(|_| false)?;
    let (reading, edges, deleted, holds_children, skipped) = Default::default();
    let mut export = Export { file, now, reading, edges, deleted, holds_children, skipped };
    if file.text.trim_start().starts_with('[') {
        let json = Json::parse(file, 0..file.text.len())?;
        json.root().elements().into_iter().try_for_each(|record| export.add(record.object()?))?;
    } else {
        for (at, line) in file.lines().filter(|(_, line)| !line.trim().is_empty()) {
            export.add(Json::parse(file, at..at + line.len())?.root().object()?)?;
        }
    }
    if let Some(&first) = export.skipped.first() {
        let count = export.skipped.len();
        let message = format!("records that are deleted or are memories are left out: {count}");
        export.reading.warnings.at("records", file, first, &message);
    }
    export.connect()?;
    Ok(export.reading)
}

impl Export<'_> {
    fn add(&mut self, record: Object) -> Result<()> {
        match record.text("_type")? {
            "" | "issue" => {}
            "memory" => {
                self.skipped.push(record.at());
                return Ok(());
            }
            other => {
                let message =
                    format!("this record is of the type `{other:.60}`, so it is left out");
                self.reading.warnings.at(
                    "records that are no issues",
                    self.file,
                    record.at(),
                    &message,
                );
                return Ok(());
            }
        }
        let (id, status) = (record.id()?, record.text("status")?);
        if status == "tombstone" {
            self.skipped.push(record.at());
            self.deleted.insert(id.into());
            return Ok(());
        }
        let mut item = Item::new(self.file, record.at(), id, record.text("title")?);
        item.state = match folded(status).as_str() {
            "" | "open" => State::Open,
            "closed" => State::Finished,
            _ => State::taken(status),
        };
        item.finish = Some(record.status_edit("closed"));
        item.labels = record.texts("labels")?.into_iter().map(String::from).collect();
        self.reading.set_priority(&mut item, record.text("priority")?);
        describe(&mut item, record)?;

        let kind = record.text("issue_type")?;
        if !WORK.contains(&folded(kind).as_str()) {
            item.withhold(format!("its type is `{kind:.60}`"));
        }
        for (flag, why) in [
            ("ephemeral", "it is ephemeral"),
            ("pinned", "it is pinned"),
            ("is_template", "it is a template"),
        ] {
            if record.flag(flag)? {
                item.withhold(why);
            }
        }
        let until = record.get("defer_until").map(time).transpose()?.flatten();
        let until = until.filter(|until| *until > self.now);
        if let Some(until) = until {
            item.withhold(format!("it is deferred until {until}"));
            self.reading.expires = Some(self.reading.expires.map_or(until, |it| it.min(until)));
        }
        if record.get("dependencies").is_none()
            && !matches!(record.text("dependency_count")?, "" | "0")
        {
            item.withhold("it has dependencies that this file does not name; use `bd export`");
        }
        for edge in record.list("dependencies") {
            self.edges.push(read_edge(edge, id, self.reading.items.len())?);
        }
        let is_held = matches!(folded(status).as_str(), "blocked" | "deferred") || until.is_some();
        self.holds_children.push(is_held || record.flag("is_template")?);
        self.reading.items.push(item);
        Ok(())
    }

    fn connect(&mut self) -> Result<()> {
        let Self { reading, edges, deleted, holds_children, file, .. } = self;
        let index = reading.index(0, str::to_owned)?;
        let mut parents = vec![Vec::new(); reading.items.len()];
        let (mut children, mut gates) = (parents.clone(), Vec::new());
        for Edge { from, to, kind, at, needs_any } in edges.iter() {
            match (kind.as_str(), index.get(to)) {
                (kind, _) if INERT.contains(&kind) => {}
                ("blocks", Some(&to)) => reading.items[*from].after.push(to),
                ("waits-for", Some(&to)) => gates.push((*from, to, *needs_any)),
                ("parent-child", Some(&to)) => {
                    parents[*from].push(to);
                    children[to].push(*from);
                }
                ("conditional-blocks", _) => {
                    reading.items[*from]
                        .withhold(format!("it is to run only if `{to:.100}` fails"));
                    holds_children[*from] = true;
                }
                ("blocks", None) if to.starts_with("external:") => {
                    reading.items[*from].withhold(format!("it waits for `{to:.100}`"));
                    holds_children[*from] = true;
                }
                ("blocks" | "waits-for" | "parent-child", None) if deleted.contains(to) => {}
                ("blocks" | "waits-for" | "parent-child", None) => {
                    reading.warn_of_unknown(*from, *at, to)
                }
                _ => {
                    let message = format!("a dependency of the type `{kind:.60}` holds nothing up");
                    reading.warnings.at("unknown types of dependency", file, *at, &message);
                }
            }
        }
        for (from, to, needs_any) in gates {
            if !(needs_any && children[to].iter().any(|child| reading.items[*child].is_finished()))
            {
                reading.items[from]
                    .after
                    .extend(children[to].iter().filter(|child| **child != from));
            }
        }
        inherit(&mut reading.items, &parents, holds_children);
        Ok(())
    }
}

/// A child waits for whatever holds up an unfinished ancestor, but not for the ancestor.
fn inherit(items: &mut [Item], parents: &[Vec<usize>], holds_children: &[bool]) {
    let ancestors_of = |item: usize| {
        let (mut found, mut next) = (vec![item], 0);
        while let Some(&child) = found.get(next) {
            for &parent in parents[child].iter().take(MAX_ANCESTORS) {
                if found.len() <= MAX_ANCESTORS
                    && !items[parent].is_finished()
                    && !found.contains(&parent)
                {
                    found.push(parent);
                }
            }
            next += 1;
        }
        found.split_off(1)
    };
    let ancestors: Vec<_> = (0..items.len()).map(ancestors_of).collect();
    // An epic often waits for its own children, who must not then wait for themselves.
    let passed_on = |(parent, item): (usize, &Item)| -> Vec<usize> {
        let holds_up = |it: &usize| !items[*it].is_finished() && !ancestors[*it].contains(&parent);
        item.after.iter().copied().filter(holds_up).collect()
    };
    let passed_on: Vec<_> = items.iter().enumerate().map(passed_on).collect();
    for (child, ancestors) in ancestors.iter().enumerate() {
        for &parent in parents[child].iter().take(MAX_ANCESTORS) {
            let Item { key, title, text, .. } = &items[parent];
            let context = format!("It is a part of {key}: {title:.500}\n\n{text:.2000}");
            add_paragraph(&mut items[child].context, &context);
        }
        for &ancestor in ancestors {
            items[child].after.extend(&passed_on[ancestor]);
            if holds_children[ancestor] {
                let why = format!("it is a part of `{}`, which is held up", items[ancestor].key);
                items[child].withhold(why);
            }
        }
    }
}

fn describe(item: &mut Item, record: Object) -> Result<()> {
    add_paragraph(&mut item.text, record.text("description")?);
    item.add_section("Design", record.text("design")?);
    let criteria = record.texts("acceptance_criteria")?.join("\n");
    item.add_section("Acceptance criteria", &criteria);
    item.acceptance = markdown::criteria(&criteria);
    item.add_section("Notes", record.text("notes")?);
    let mut comments = String::new();
    for comment in record.list("comments") {
        let text =
            if comment.is_object() { comment.object()?.text("text") } else { comment.text() };
        add_paragraph(&mut comments, text?);
    }
    item.add_section("Comments", &comments);
    item.add_section(
        "See also",
        [record.text("spec_id")?, record.text("external_ref")?].join("\n").trim(),
    );
    Ok(())
}

/// Reads an edge as `bd export` writes it, or as `bd show --json` does.
fn read_edge(node: Node, owner: &str, from: usize) -> Result<Edge> {
    let edge = node.object()?;
    if let Some(dependent) = edge.get("issue_id")
        && ![owner, ""].contains(&dependent.text()?)
    {
        return Err(dependent.expected(&format!("this issue's own id, `{owner:.100}`,")));
    }
    let to = edge.get("depends_on_id").or_else(|| edge.get("id"));
    let to = to.ok_or_else(|| node.expected("a `depends_on_id`"))?;
    let kind = edge
        .get("type")
        .or_else(|| edge.get("dependency_type"))
        .map_or(Ok("blocks"), Node::text)?;
    Ok(Edge {
        from,
        to: to.text()?.trim().into(),
        kind: kind.trim().to_lowercase().replace('_', "-"),
        at: to.at(),
        needs_any: edge.get("metadata").is_some_and(|it| {
            !it.is_object()
                && !it.is_list()
                && it.text().is_ok_and(|it| it.contains("any-children"))
        }),
    })
}

/// A time. One without an offset is in UTC.
fn time(node: Node) -> Result<Option<Timestamp>> {
    let text = node.text()?.trim();
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>()?);
    let time = (!text.is_empty()).then(|| text.parse().or_else(in_utc)).transpose();
    time.map_err(|_| node.expected("a time such as 2030-01-31T09:00:00Z"))
}
