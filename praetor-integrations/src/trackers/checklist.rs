//! A plain Markdown checklist, in which each checkbox is an item.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use praetor_core::{Result, TaskId};

use super::document::Document;
use super::item::{Item, State, add_paragraph, digest, one_line};
use super::markdown::{Bullet, Outline};
use super::reading::Reading;

/// The most of an item's text that its id repeats.
const MAX_SLUG: usize = 48;

pub(super) fn read(file: &Rc<Document>) -> Result<Reading> {
    let outline = Outline::of(file)?;
    let mut reading = Reading::default();
    outline.warn_of_lookalikes(&mut reading.warnings);
    let is_item = |bullet: usize| {
        let bullet = &outline.bullets[bullet];
        bullet.mark.is_some() && !outline.line(bullet).is_empty()
    };
    let (mut ids, mut sections) = (Ids::default(), HashMap::new());
    let mut items: Vec<Option<usize>> = vec![None; outline.bullets.len()];
    for (index, bullet) in outline.bullets.iter().enumerate().filter(|(it, _)| is_item(*it)) {
        let parents = std::iter::successors(bullet.parent, |it| outline.bullets[*it].parent);
        let parents: Vec<_> = parents.take(8).collect();
        let id = ids.next(&outline, bullet, &parents);
        let mut item = Item::new(file, bullet.content, &id, outline.line(bullet));
        (item.text, item.state) = (outline.details(bullet, is_item), outline.state(bullet));
        item.finish = bullet.tick();
        item.plain_title = Some(words(&outline, bullet));
        for heading in outline.above(bullet.heading) {
            item.setting += &format!("#{:.500}\n", outline.headings[heading].text);
        }
        for &parent in &parents {
            item.setting += &format!("{:.500}\n", words(&outline, &outline.bullets[parent]));
        }
        let section =
            sections.entry(bullet.heading).or_insert_with(|| section(&outline, bullet.heading));
        item.context.clone_from(section);
        for &parent in parents.iter().rev() {
            let line = outline.line(&outline.bullets[parent]);
            add_paragraph(&mut item.context, &format!("It is a part of: {line:.500}"));
            let Some(parent) = items[parent].map(|parent| &reading.items[parent]) else { continue };
            add_paragraph(&mut item.context, &format!("{:.2000}", parent.text));
            if matches!(parent.state, State::Withheld(_)) {
                item.withhold(format!("it is a part of `{}`", parent.id));
            }
        }
        let parts = bullet.children.iter().filter(|child| is_item(**child));
        let parts: String =
            parts.map(|it| format!("\n- {}", outline.line(&outline.bullets[*it]))).collect();
        if !parts.is_empty() {
            let note = "Its parts were tasks of their own. Check that they add up to the whole, and do what is left:";
            add_paragraph(&mut item.context, &format!("{note}\n{parts}"));
        }
        items[index] = Some(reading.items.len());
        reading.items.push(item);
    }
    warn_of_bullets(&outline, &items, &mut reading);
    order(&outline, &items, &mut reading);
    let mut text =
        file.lines().filter(|(_, line)| !(line.trim().is_empty() || line.starts_with('#')));
    match text.next() {
        Some((at, _)) if outline.bullets.iter().all(|bullet| bullet.mark.is_none()) => Err(file
            .invalid(at, "this file has no checklist, and is no tracker's file that praetor knows")
            .with_hint(
                "write each item as `- [ ] text`; for a plain list, use `praetor add --each-line`",
            )),
        _ => Ok(reading),
    }
}

/// The headings above an item, each with its introduction.
fn section(outline: &Outline, heading: Option<usize>) -> String {
    let mut context = outline.introduction(None);
    for heading in outline.above(heading).collect::<Vec<_>>().into_iter().rev() {
        add_paragraph(
            &mut context,
            &format!("It is listed under: {}", outline.headings[heading].text),
        );
        add_paragraph(&mut context, &outline.introduction(Some(heading)));
    }
    context
}

/// Makes ids from text alone, so that they outlast changes to the other items.
#[derive(Default)]
struct Ids {
    /// How often each description has been used.
    uses: HashMap<String, usize>,
    taken: HashSet<String>,
}

impl Ids {
    fn next(&mut self, outline: &Outline, bullet: &Bullet, parents: &[usize]) -> String {
        let own = words(outline, bullet);
        let slug = format!("{:.MAX_SLUG$}", TaskId::slug(&own));
        let slug = slug.trim_end_matches('-');
        let mut description = own;
        for parent in parents {
            description += &format!("\n{:.500}", words(outline, &outline.bullets[*parent]));
        }
        // Only a repeat depends on its heading, so that an item can move to another section.
        if self.uses.contains_key(&description) {
            let heading = bullet.heading.map_or("", |heading| &outline.headings[heading].text);
            description += &format!("\n#{heading}");
        }
        let says_all = slug.replace('-', " ") == description;
        let uses = self.uses.entry(description.clone()).or_default();
        loop {
            *uses += 1;
            let id = match *uses {
                1 if says_all => slug.into(),
                _ => format!("{slug}-{}", digest(&format!("{description}\n{uses}"))),
            };
            if self.taken.insert(id.clone()) {
                return id;
            }
        }
    }
}

/// A bullet's first line without its number, its case and any striking out.
fn words(outline: &Outline, bullet: &Bullet) -> String {
    let line = outline.line(bullet);
    let line = line[written_number(line).map_or(0, |(length, _)| length)..].trim_matches('~');
    one_line(line).to_lowercase()
}

/// The length and the last part of a number that follows the checkbox, as in `- [ ] 2.1 Text`.
fn written_number(line: &str) -> Option<(usize, u64)> {
    let found = pattern!(r"^(?:([0-9]+)[.)]|(?:[0-9]+\.)+([0-9]+)\.?)\s+").captures(line)?;
    Some((found.get(0)?.end(), found.get(1).or(found.get(2))?.as_str().parse().ok()?))
}

/// Warns of bullets whose text reaches no task: as an item, inside one, or as an introduction.
fn warn_of_bullets(outline: &Outline, items: &[Option<usize>], reading: &mut Reading) {
    let mut holds_item: Vec<_> = items.iter().map(Option::is_some).collect();
    // Where the introduction ends, for each heading that has items at or below it.
    let mut introductions = HashMap::from([(None, usize::MAX)]);
    for (index, bullet) in outline.bullets.iter().enumerate().rev() {
        match bullet.parent {
            _ if !holds_item[index] => {}
            Some(parent) => holds_item[parent] = true,
            None => {
                for heading in outline.above(bullet.heading) {
                    introductions.entry(Some(heading)).or_insert(usize::MAX);
                }
                introductions.insert(bullet.heading, bullet.list);
            }
        }
    }
    let mut is_in_item = vec![false; items.len()];
    for (index, bullet) in outline.bullets.iter().enumerate() {
        is_in_item[index] = bullet.parent.is_some_and(|it| is_in_item[it] || items[it].is_some());
        let message = match bullet.mark {
            _ if holds_item[index] || is_in_item[index] => continue,
            Some(_) => "this checkbox has no text beside it, so it is left out",
            None if introductions.get(&bullet.heading).is_some_and(|end| bullet.list < *end) => {
                continue;
            }
            None => "this line has no checkbox, so it is left out",
        };
        reading.warnings.at("lines that are left out", outline.file, bullet.content, message);
    }
}

/// An item waits for those nested in it. A numbered one, with all that is nested in it, waits for
/// all of the numbers before it.
fn order(outline: &Outline, items: &[Option<usize>], reading: &mut Reading) {
    // The unfinished items with which each bullet ends, and those of them that have no parts.
    let mut ends = vec![Vec::new(); items.len()];
    let mut is_leaf = vec![false; items.len()];
    for (index, bullet) in outline.bullets.iter().enumerate().rev() {
        let parts = bullet.children.iter().flat_map(|child| &ends[*child]).copied().collect();
        ends[index] = match items[index].filter(|item| !reading.items[*item].is_finished()) {
            Some(item) => {
                reading.items[item].after = parts;
                is_leaf[index] = reading.items[item].after.is_empty();
                vec![item]
            }
            None => parts,
        };
    }
    // The bullet that each waits for, and under each parent the last numbered one with work left.
    let mut awaited: Vec<Option<usize>> = vec![None; items.len()];
    let (mut last, mut waiting) = (HashMap::new(), vec![Vec::new(); items.len()]);
    for (index, bullet) in outline.bullets.iter().enumerate() {
        awaited[index] = bullet.parent.and_then(|parent| awaited[parent]);
        let written = || written_number(outline.line(bullet)).map(|(_, number)| number);
        if let Some(number) = bullet.number.or_else(written) {
            // Numbers that go on after a paragraph or a heading continue their list.
            if number <= 1
                && last
                    .get(&bullet.parent)
                    .is_some_and(|it: &usize| outline.bullets[*it].list != bullet.list)
            {
                last.remove(&bullet.parent);
            }
            awaited[index] = last.get(&bullet.parent).copied().or(awaited[index]);
            if !ends[index].is_empty() {
                last.insert(bullet.parent, index);
            }
        }
        if let Some(awaited) = awaited[index].filter(|_| is_leaf[index]) {
            waiting[awaited].extend(items[index]);
        }
    }
    for (before, group) in ends.iter().zip(&waiting) {
        reading.link(before, group);
    }
}
