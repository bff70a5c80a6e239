//! spec-kit's `tasks.md`: a checklist of numbered tasks, in phases. A model writes it, so its form drifts.

mod order;
mod references;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use praetor_core::{Priority, Result, TaskId};

use self::order::{Phase, Step};
use self::references::Ids;
use super::document::Document;
use super::item::{Item, State, add_paragraph, digest, folded};
use super::markdown::{Bullet, Outline};
use super::reading::Reading;
use super::{file_name, paths_in};

const TASKS: &str = "tasks.md";
const DESIGN_DOCUMENTS: &[&str] =
    &["spec.md", "plan.md", "research.md", "data-model.md", "quickstart.md", "contracts"];

/// The task list of each feature in a folder of features.
pub(super) fn files(specs: &Path) -> Result<Vec<PathBuf>> {
    let lists = paths_in(specs)?.into_iter().map(|feature| feature.join(TASKS));
    Ok(lists.filter(|path| path.is_file()).collect())
}

/// Whether a Markdown file is spec-kit's: most of its checkboxes have ids, or some do in a feature's folder.
pub(super) fn is_task_list(file: &Document) -> Result<bool> {
    let outline = Outline::of(file)?;
    let boxes = outline.bullets.iter().filter(|it| it.mark.is_some());
    let (tasks, others): (Vec<_>, Vec<_>) =
        boxes.partition(|it| Line::parse(outline.line(it)).is_some());
    let others = others.iter().filter(|it| it.parent.is_none()).count();
    let is_in_specs = file.path().ancestors().nth(2).is_some_and(|above| above.ends_with("specs"));
    Ok(!tasks.is_empty() && (tasks.len() >= others || is_in_specs))
}

pub(super) fn read(file: &Rc<Document>) -> Result<Reading> {
    let mut reading = Reading::default();
    add_feature(file, &mut reading)?;
    Ok(reading)
}

pub(super) fn read_all(root: &Path, specs: &Path) -> Result<Reading> {
    let mut reading = Reading::default();
    for path in files(specs)? {
        let before = reading.items.len();
        if let Err(fault) =
            Document::read(root, &path).and_then(|file| add_feature(&file.into(), &mut reading))
        {
            reading.items.truncate(before);
            reading.faults.push(fault);
        }
    }
    Ok(reading)
}

/// The first line of a task, as in `T014 [P] [US1] Add the model`.
struct Line<'a> {
    id: &'a str,
    tags: Vec<&'a str>,
    title: &'a str,
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut tags = Vec::new();
        let rest = take_tags(line, &mut tags);
        let opened = rest.trim_start_matches(['*', '_', '`', '~', '[']);
        let id = references::leading_id(opened)?;
        let opening = &rest[..rest.len() - opened.len()];
        let rest = opened[id.len()..].trim_start_matches([':', '.']);
        let rest = rest
            .trim_start_matches(|c| opening.contains(c) || c == ']')
            .trim_start_matches([':', '.']);
        let title = take_tags(rest, &mut tags);
        let title = ["- ", "– ", "— ", ":", "** "]
            .iter()
            .find_map(|it| title.strip_prefix(it))
            .unwrap_or(title);
        Some(Self { id, tags, title: title.trim() })
    }

    fn story(&self) -> Option<u64> {
        self.tags.iter().find_map(|tag| references::stories(tag).next())
    }
}

/// Moves the words in brackets from the start of a text to `tags`, and returns the rest.
fn take_tags<'a>(mut text: &'a str, tags: &mut Vec<&'a str>) -> &'a str {
    loop {
        text = text.trim_start();
        let inside =
            text.trim_start_matches(['*', '`']).strip_prefix('[').and_then(|it| it.split_once(']'));
        let is_tag = |(tag, rest): &(&str, &str)| {
            tag.len() <= 24 && !rest.starts_with('(') && references::leading_id(tag).is_none()
        };
        let Some((tag, rest)) = inside.filter(is_tag) else { return text };
        tags.push(tag.trim());
        text = if text.starts_with('[') { rest } else { rest.trim_start_matches(['*', '`']) };
    }
}

fn add_feature(file: &Rc<Document>, reading: &mut Reading) -> Result<()> {
    let outline = Outline::of(file)?;
    outline.warn_of_lookalikes(&mut reading.warnings);
    let lines = outline
        .bullets
        .iter()
        .map(|it| it.mark.as_ref().and_then(|_| Line::parse(outline.line(it))));
    let lines: Vec<_> = lines.collect();
    warn_of_bullets(&outline, &lines, reading);

    let (first, feature, documents) =
        (reading.items.len(), feature_name(file), design_documents(file));
    let phase_level = phase_level(&outline);
    let (mut phases, mut last): (Vec<Phase>, Option<(&Bullet, bool)>) = (Vec::new(), None);
    let mut context = String::new();
    let tasks = outline
        .bullets
        .iter()
        .zip(&lines)
        .filter_map(|(bullet, line)| Some((bullet, line.as_ref()?)));
    for (bullet, line) in tasks {
        let heading =
            outline.above(bullet.heading).find(|it| outline.headings[*it].level <= phase_level);
        let title = heading.map_or("", |heading| &outline.headings[heading].text);
        let is_same_section = last.is_some_and(|(last, _)| last.heading == bullet.heading);
        if !is_same_section {
            context = section(&outline, heading, bullet.heading, &documents);
        }
        if phases.last().is_none_or(|phase| phase.heading != heading) {
            phases.push(Phase { heading, story: story_of(title, line), steps: Vec::new() });
        }
        let mut item = read_task(file, &outline, bullet, line, |nested| lines[nested].is_some());
        item.id = format!("{feature}{}", line.id.to_lowercase().replace('-', ""));
        item.priority = priority(title);
        item.context.clone_from(&context);

        let is_parallel = line.tags.iter().any(|tag| tag.eq_ignore_ascii_case("P"));
        let Some(phase) = phases.last_mut() else { continue };
        if references::stories(title).next().is_none() && line.story() != phase.story {
            phase.story = None;
        }
        // A heading or a paragraph between two tasks starts a new group.
        let joins = is_parallel
            && last.is_some_and(|(last, was_parallel)| {
                was_parallel && outline.outermost(last).list == outline.outermost(bullet).list
            });
        match phase.steps.last_mut() {
            Some(step) if joins => step.push(reading.items.len()),
            _ => phase.steps.push(Step::from([reading.items.len()])),
        }
        last = Some((bullet, is_parallel));
        reading.items.push(item);
    }
    let ids = Ids::new(reading.index(first, references::canonical)?);
    references::link_stated(reading, first, &ids);
    let story_needs = references::link_prose(&outline, reading, &ids);
    order::link_implied(reading, first, &phases, &story_needs);
    Ok(())
}

fn read_task(
    file: &Rc<Document>,
    outline: &Outline,
    bullet: &Bullet,
    line: &Line,
    is_task: impl Fn(usize) -> bool,
) -> Item {
    let mut item = Item::new(file, bullet.content, line.id, line.title);
    (item.text, item.state, item.finish) =
        (outline.details(bullet, is_task), outline.state(bullet), bullet.tick());
    for tag in &line.tags {
        match folded(tag).as_str() {
            "p" | "" => {}
            "done" | "complete" | "completed" | "skipped" | "cancelled" | "canceled" | "na" => {
                item.state = State::Finished
            }
            "wip" | "inprogress" | "blocked" | "deferred" | "onhold"
                if item.state == State::Open =>
            {
                item.state = State::taken(tag)
            }
            word if word.starts_with("depends") || word.starts_with("after") => {
                add_paragraph(&mut item.text, tag)
            }
            _ => item.labels.push((*tag).into()),
        }
    }
    let criteria = item.text.lines().filter_map(references::criterion);
    item.acceptance = criteria.map(String::from).collect();
    item
}

/// Warns of unticked checkboxes without an id, and of ids without a checkbox, outside any task.
fn warn_of_bullets(outline: &Outline, lines: &[Option<Line>], reading: &mut Reading) {
    let mut is_in_task = vec![false; lines.len()];
    for (index, bullet) in outline.bullets.iter().enumerate() {
        is_in_task[index] =
            lines[index].is_some() || bullet.parent.is_some_and(|it| is_in_task[it]);
        let message = match bullet.mark {
            _ if is_in_task[index] => continue,
            Some(_) if outline.state(bullet) != State::Finished => {
                "this checkbox has no id such as `T014`, so it is left out"
            }
            None if Line::parse(outline.line(bullet)).is_some()
                && !references::is_about_order(outline, bullet.heading) =>
            {
                "this line has no checkbox, so it is left out"
            }
            _ => continue,
        };
        reading.warnings.at("lines that are left out", outline.file, bullet.content, message);
    }
    for heading in outline.headings.iter().filter(|heading| Line::parse(&heading.text).is_some()) {
        let message = "this heading has an id and is no checkbox, so it is left out";
        reading.warnings.at("lines that are left out", outline.file, heading.range.start, message);
    }
}

/// The level of the headings that name phases. The template has them at the second.
fn phase_level(outline: &Outline) -> usize {
    let names_phase = pattern!(r"(?i)^\W*(?:phase\s+[0-9]|(?:user\s+)?story\s+[0-9]|US[0-9])");
    let count = |level| {
        outline
            .headings
            .iter()
            .filter(|it| it.level == level && names_phase.is_match(&it.text))
            .count()
    };
    (1..=4).find(|level| count(*level) > 1).unwrap_or(2)
}

/// The one story that a phase is for, by its heading or else by the label of its first task.
fn story_of(title: &str, first: &Line) -> Option<u64> {
    let mut named = references::stories(title);
    let is_shared = || pattern!(r"(?i)setup|foundation|polish|integration").is_match(title);
    match named.next() {
        Some(story) => named.all(|other| other == story).then_some(story),
        None => first.story().filter(|_| !is_shared()),
    }
}

fn priority(phase: &str) -> Priority {
    match pattern!(r"(?-u:\b)P([0-9])(?-u:\b)").captures(phase).as_ref().map(|found| &found[1]) {
        Some("0" | "1") => Priority::High,
        Some("2") | None => Priority::Normal,
        Some(_) => Priority::Low,
    }
}

/// What the ids of a file's tasks start with.
fn feature_name(file: &Document) -> String {
    let path = Path::new(&file.name);
    let name = match file_name(path) {
        TASKS => path.parent().map_or("", file_name),
        _ => path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default(),
    };
    match name {
        "" => String::new(),
        _ if name.is_ascii() => TaskId::slug(name) + "-",
        _ => format!("{}-{}-", TaskId::slug(name), digest(name)),
    }
}

/// A sentence that points to the documents beside a task list.
fn design_documents(file: &Document) -> String {
    let beside = DESIGN_DOCUMENTS.iter().filter(|name| file.path().with_file_name(name).exists());
    let paths: Vec<_> = beside
        .map(|name| format!("`{}`", Path::new(&file.name).with_file_name(name).display()))
        .collect();
    let mut text = format!(
        "This is one task of `{}`. Do only this one, and leave its checkbox as it is.",
        file.name
    );
    if !paths.is_empty() {
        text += &format!(" First read the feature's design: {}.", paths.join(", "));
    }
    text
}

/// The context of the tasks under a heading, which holds their phase's goal and test.
fn section(
    outline: &Outline,
    phase: Option<usize>,
    heading: Option<usize>,
    documents: &str,
) -> String {
    let mut context = documents.to_owned();
    let headings: Vec<_> =
        outline.above(heading).take_while(|it| phase.is_none_or(|phase| *it >= phase)).collect();
    for &heading in headings.iter().rev() {
        add_paragraph(&mut context, &format!("### {}", outline.headings[heading].text));
        add_paragraph(&mut context, &outline.introduction(Some(heading)));
    }
    context
}
