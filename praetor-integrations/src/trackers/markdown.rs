//! The headings, lists and checkboxes of a Markdown file.

use std::collections::HashSet;
use std::ops::Range;

use praetor_core::Result;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use super::document::Document;
use super::item::{Edit, State, one_line};
use super::reading::Warnings;

/// The most of a section's introduction that each of its tasks repeats.
const MAX_INTRODUCTION: usize = 2000;

pub(super) struct Heading {
    pub(super) level: usize,
    pub(super) text: String,
    pub(super) range: Range<usize>,
    pub(super) parent: Option<usize>,
}

/// An item of a list, with or without a checkbox.
pub(super) struct Bullet {
    pub(super) range: Range<usize>,
    /// The offset of its text, after the bullet and any checkbox.
    pub(super) content: usize,
    /// What stands between the brackets of its checkbox.
    pub(super) mark: Option<Range<usize>>,
    /// Its number, in a numbered list, counted as a renderer counts.
    pub(super) number: Option<u64>,
    /// The offset of its list.
    pub(super) list: usize,
    pub(super) parent: Option<usize>,
    pub(super) children: Vec<usize>,
    pub(super) heading: Option<usize>,
}

pub(super) struct Outline<'a> {
    pub(super) file: &'a Document,
    /// The offset after any front matter.
    pub(super) start: usize,
    pub(super) headings: Vec<Heading>,
    /// In the order of the file, so a parent comes before its children. Quoted lists are left out.
    pub(super) bullets: Vec<Bullet>,
    fences: Vec<Range<usize>>,
}

impl<'a> Outline<'a> {
    /// Fails on a merge conflict.
    pub(super) fn of(file: &'a Document) -> Result<Self> {
        let start = file.front_matter().map_or(0, |(_, body)| body);
        let mut outline =
            Self { file, start, headings: Vec::new(), bullets: Vec::new(), fences: Vec::new() };
        let (mut lists, mut open, mut quotes) = (Vec::new(), Vec::new(), 0);
        for (event, range) in Parser::new(&file.text[start..]).into_offset_iter() {
            let range = start + range.start..start + range.end;
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                    outline.fences.push(range)
                }
                Event::Start(Tag::BlockQuote(_)) => quotes += 1,
                Event::End(TagEnd::BlockQuote(_)) => quotes -= 1,
                _ if quotes > 0 => {}
                Event::Start(Tag::Heading { level, .. }) if open.is_empty() => {
                    outline.add_heading(level as usize, range);
                }
                Event::Start(Tag::List(number)) => lists.push((range.start, number)),
                Event::End(TagEnd::List(_)) => drop(lists.pop()),
                Event::Start(Tag::Item) => {
                    let Some((list, number)) = lists.last_mut() else { continue };
                    outline.add_bullet(range, *list, *number, open.last().copied());
                    *number = number.map(|number| number + 1);
                    open.push(outline.bullets.len() - 1);
                }
                Event::End(TagEnd::Item) => drop(open.pop()),
                _ => {}
            }
        }
        file.refuse_conflict(|at| outline.is_fenced(at))?;
        Ok(outline)
    }

    fn add_heading(&mut self, level: usize, range: Range<usize>) {
        let line = self.file.text[range.clone()].lines().next().unwrap_or_default();
        let text = format!("{:.200}", one_line(line.trim().trim_start_matches('#')));
        let parent = self
            .above(self.headings.len().checked_sub(1))
            .find(|it| self.headings[*it].level < level);
        self.headings.push(Heading { level, text, range, parent });
    }

    fn add_bullet(
        &mut self,
        range: Range<usize>,
        list: usize,
        number: Option<u64>,
        parent: Option<usize>,
    ) {
        let source = &self.file.text[range.clone()];
        let text = source.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
        let text = text
            .strip_prefix(['-', '*', '+', '.', ')'])
            .unwrap_or(text)
            .trim_start_matches([' ', '\t']);
        let at = range.end - text.len();
        let mark = checkbox(text).map(|length| at + 1..at + 1 + length);
        let content = mark.as_ref().map_or(at, |mark| mark.end + 1);
        let (index, heading) = (self.bullets.len(), self.headings.len().checked_sub(1));
        if let Some(parent) = parent {
            self.bullets[parent].children.push(index);
        }
        self.bullets.push(Bullet {
            range,
            content,
            mark,
            number,
            list,
            parent,
            children: Vec::new(),
            heading,
        });
    }

    /// A heading, then the headings that it is under.
    pub(super) fn above(&self, heading: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(heading, |heading| self.headings[*heading].parent)
    }

    /// The top-level bullet that a bullet is, or is nested in.
    pub(super) fn outermost<'b>(&'b self, mut bullet: &'b Bullet) -> &'b Bullet {
        while let Some(parent) = bullet.parent {
            bullet = &self.bullets[parent];
        }
        bullet
    }

    pub(super) fn is_fenced(&self, at: usize) -> bool {
        let fence = self.fences.get(self.fences.partition_point(|fence| fence.end <= at));
        fence.is_some_and(|fence| fence.contains(&at))
    }

    /// The first line of a bullet's text.
    pub(super) fn line(&self, bullet: &Bullet) -> &'a str {
        // A nested list can start on the same line.
        let end =
            bullet.children.first().map_or(bullet.range.end, |it| self.bullets[*it].range.start);
        let text = self.file.text.get(bullet.content..end).unwrap_or_default();
        text.lines().next().unwrap_or_default().trim()
    }

    /// A bullet's text after its first line, without its indentation and without the nested bullets
    /// that are items of their own.
    pub(super) fn details(&self, bullet: &Bullet, is_item: impl Fn(usize) -> bool) -> String {
        let text = &self.file.text;
        let first_line = text[bullet.content..bullet.range.end].find('\n');
        let mut from = first_line.map_or(bullet.range.end, |length| bullet.content + length);
        let mut kept = String::new();
        let mut nested: Vec<_> = bullet.children.iter().rev().copied().collect();
        while let Some(index) = nested.pop() {
            let Bullet { range, children, .. } = &self.bullets[index];
            if is_item(index) {
                kept.push_str(
                    text.get(from..range.start).unwrap_or_default().trim_end_matches([' ', '\t']),
                );
                from = from.max(range.end);
            } else {
                nested.extend(children.iter().rev());
            }
        }
        kept.push_str(text.get(from..bullet.range.end).unwrap_or_default());
        let indentation = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let shared = kept.lines().filter(|line| !line.trim().is_empty()).map(indentation).min();
        let lines = kept.lines().map(|line| line.get(shared.unwrap_or(0)..).unwrap_or_default());
        lines.collect::<Vec<_>>().join("\n").trim_start_matches('\n').trim_end().into()
    }

    /// The prose between a heading, or the top of the file, and the next heading or list of checkboxes.
    pub(super) fn introduction(&self, heading: Option<usize>) -> String {
        let start = heading.map_or(self.start, |heading| self.headings[heading].range.end);
        let next = self.headings.get(heading.map_or(0, |heading| heading + 1));
        let end = next.map_or(self.file.text.len(), |next| next.range.start);
        let first = self.bullets.partition_point(|bullet| bullet.range.start < start);
        let mut within = self.bullets[first..].iter().take_while(|bullet| bullet.range.start < end);
        let boxed = within.find(|bullet| bullet.mark.is_some()).map(|it| self.outermost(it));
        let text = self.file.text.get(start..boxed.map_or(end, |bullet| bullet.list));
        let text =
            pattern!(r"(?s)<!--.*?-->|(?m:^---+$)").replace_all(text.unwrap_or_default(), "");
        let text = text.trim();
        match text.floor_char_boundary(MAX_INTRODUCTION) {
            end if end < text.len() => format!("{} […]", &text[..end]),
            _ => text.into(),
        }
    }

    /// The state that a bullet's checkbox shows. One that is struck out is finished.
    pub(super) fn state(&self, bullet: &Bullet) -> State {
        let line = self.line(bullet);
        let struck = line.strip_prefix("~~").and_then(|rest| rest.strip_suffix("~~"));
        match self.file.text[bullet.mark.clone().unwrap_or_default()]
            .trim()
            .trim_end_matches('\u{fe0f}')
        {
            "x" | "X" | "✓" | "✔" | "✅" => State::Finished,
            _ if struck.is_some_and(|text| !text.contains("~~")) => State::Finished,
            "" => State::Open,
            mark => State::Withheld(format!("it is marked `[{mark}]`")),
        }
    }

    /// Warns of lines that look like checkboxes and are none.
    pub(super) fn warn_of_lookalikes(&self, warnings: &mut Warnings) {
        let marks = self.bullets.iter().filter_map(|bullet| bullet.mark.as_ref());
        let boxes: HashSet<_> = marks.map(|mark| mark.start - 1).collect();
        let lookalike = pattern!(
            r"^[\s>|#*+•◦–—.)0-9\\-]*(?:<!--[\s*+-]*)?(\[ *[^\]P0-9]? *\\?\](?:$|[^(:\[])|[☐☑☒□⬜])"
        );
        for (start, line) in self.file.lines() {
            let lead = line.find(['[', '☐', '☑', '☒', '□', '⬜']).map(|at| start + at);
            let Some(at) = lead.filter(|at| !boxes.contains(at) && lookalike.is_match(line)) else {
                continue;
            };
            // In code, brackets with no bullet before them are only brackets.
            if self.is_fenced(at) && line.trim_start().starts_with('[') {
                continue;
            }
            warnings.add("checkboxes that are not items", || {
                if self.is_fenced(at) {
                    return self.file.invalid(at, "this checkbox is in a code block, so it is not an item");
                }
                self.file.invalid(at, "this checkbox is not an item of a list, so it is left out").with_hint(
                    "to import it, write it as `- [ ] text` after an empty line, outside any comment, quote or indented block",
                )
            });
        }
    }
}

impl Bullet {
    /// The change that ticks its checkbox.
    pub(super) fn tick(&self) -> Option<Edit> {
        self.mark.clone().map(|range| Edit { range, text: "x".into() })
    }
}

/// The length of the mark, if the text starts with a checkbox and not with a link or a tag.
fn checkbox(text: &str) -> Option<usize> {
    let inside = text.strip_prefix('[')?;
    let (length, _) = inside.char_indices().take(5).find(|(_, c)| *c == ']')?;
    let mut marks = inside[..length].chars().filter(|c| !" \t\u{fe0f}".contains(*c));
    let is_mark =
        marks.next().is_none_or(|c| "xX".contains(c) || !(c.is_alphanumeric() || c == '\n'));
    let rest = &inside[length + 1..];
    (is_mark && marks.next().is_none() && !rest.starts_with(['(', ':'])).then_some(length)
}

/// The criteria in a text: one for each item of a list, or else for each line.
pub(super) fn criteria(text: &str) -> Vec<String> {
    let bullet = pattern!(r"^\s*(?:[-*+•]|[0-9]+[.)])\s+(?:\[[ xX]\]\s*)?(?:#[0-9]+\s+)?");
    let (mut criteria, mut in_bullet) = (Vec::<String>::new(), false);
    for line in text.lines() {
        let start = bullet.find(line).map(|found| found.end());
        let text = line[start.unwrap_or(0)..].trim();
        match criteria.last_mut() {
            _ if text.is_empty() => in_bullet = false,
            Some(last) if in_bullet && start.is_none() => last.extend([" ", text]),
            _ => {
                in_bullet = start.is_some();
                criteria.push(text.into());
            }
        }
    }
    criteria
}
