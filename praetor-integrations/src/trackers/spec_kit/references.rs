//! What spec-kit's prose names: tasks, stories and files, and which of them come first.

use std::collections::{BTreeMap, HashMap};

use crate::trackers::item::Item;
use crate::trackers::markdown::Outline;
use crate::trackers::reading::Reading;

/// The most edges that one sentence about the order of tasks may add.
const MAX_EDGES: usize = 10_000;
/// The endings by which a word without a folder is known as a file's name.
const EXTENSIONS: &[&str] = &[
    "c", "cfg", "cpp", "cs", "csproj", "css", "dart", "ex", "go", "gradle", "h", "html", "ini",
    "java", "js", "json", "jsx", "kt", "lock", "md", "mod", "php", "py", "rb", "rs", "scss", "sh",
    "sln", "sql", "svelte", "swift", "tf", "toml", "ts", "tsx", "txt", "vue", "xml", "yaml", "yml",
];

/// The id with which a text starts, such as `T014`, `T-003` or `T020a`.
pub(super) fn leading_id(text: &str) -> Option<&str> {
    let found =
        pattern!(r"^[Tt]-?[0-9]+(?:\.[0-9]+)*(?:[A-Za-z][0-9]*|-[A-Za-z0-9])?").find(text)?;
    let goes_on = text[found.end()..].starts_with(|c: char| c.is_ascii_alphanumeric());
    (!goes_on).then_some(found.as_str())
}

/// An id without its case, its hyphen and its leading zeros.
pub(super) fn canonical(id: &str) -> String {
    id.trim_start_matches(['T', 't', '-']).trim_start_matches('0').to_lowercase()
}

/// Orders canonical ids by their number, then by what follows it.
fn rank(id: &str) -> (u64, String) {
    let (number, rest) = id.split_at(id.find(|c: char| !c.is_ascii_digit()).unwrap_or(id.len()));
    (if number.is_empty() { 0 } else { number.parse().unwrap_or(u64::MAX) }, rest.into())
}

/// The tasks of one file, by their ids.
pub(super) struct Ids(BTreeMap<(u64, String), usize>);

impl Ids {
    pub(super) fn new(index: HashMap<String, usize>) -> Self {
        Self(index.into_iter().map(|(id, item)| (rank(&id), item)).collect())
    }

    /// The tasks that a text names, singly or in ranges, and the ids in it that no task has.
    fn named<'a>(&self, text: &'a str) -> (Vec<usize>, Vec<&'a str>) {
        let ids = pattern!(
            r"(?-u:\b)(T-?[0-9]+(?:\.[0-9]+)*[A-Za-z]?)(?:[*`]*\s*(?:[-–—~]|\.\.\.?|…|to|through)\s*[*`]*(T-?[0-9]+[A-Za-z]?|[0-9]{3,}))?(?-u:\b)"
        );
        let (mut tasks, mut unknown) = (Vec::new(), Vec::new());
        for found in ids.captures_iter(text) {
            let (from, to) =
                (rank(&canonical(&found[1])), found.get(2).map(|to| rank(&canonical(to.as_str()))));
            let (to, before) = (to.unwrap_or_else(|| from.clone()), tasks.len());
            tasks.extend(self.0.range((&from).min(&to)..=(&from).max(&to)).map(|(_, task)| *task));
            if tasks.len() == before {
                unknown.extend(found.get(0).map(|whole| whole.as_str()));
            }
        }
        (tasks, unknown)
    }
}

/// The numbers of the user stories that a text names.
pub(super) fn stories(text: &str) -> impl Iterator<Item = u64> {
    let named = pattern!(r"(?-u:\b)(?:US-?|(?i:story)\s*)([0-9]+)").captures_iter(text);
    named.filter_map(|found| found[1].parse().ok())
}

/// The criterion on a line such as `- **AC**: it builds`.
pub(super) fn criterion(line: &str) -> Option<&str> {
    let label = pattern!(r"(?i)^[\s*+_-]*(?:AC|acceptance(?: criteria)?|done when)[*_]*:[*_]*\s*")
        .find(line)?;
    Some(line[label.end()..].trim()).filter(|text| !text.is_empty())
}

/// The files that a task names, other than in its criteria. It only reads the design documents.
pub(super) fn files(item: &Item) -> Vec<String> {
    let lines =
        item.text.lines().filter(|line| criterion(line).is_none()).chain([item.title.as_str()]);
    let words = lines.flat_map(|line| {
        line.split(|c: char| !(c.is_ascii_alphanumeric() || "_-./@[]".contains(c)))
    });
    let file = |word: &str| {
        let path = word.trim_end_matches('.').trim_start_matches("./").trim_start_matches('/');
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_file = match name.rsplit_once('.') {
            _ if super::DESIGN_DOCUMENTS.contains(&name) => false,
            Some((_, extension)) if name != path => extension.starts_with(char::is_alphabetic),
            // Node.js and its like are not files.
            Some((stem, "js")) => !stem.starts_with(char::is_uppercase),
            Some((stem, extension)) => {
                stem.is_empty() && extension.len() > 2 && extension != "NET"
                    || EXTENSIONS.contains(&extension)
            }
            None => matches!(name, "Makefile" | "Dockerfile" | "Gemfile"),
        };
        is_file.then(|| path.to_owned())
    };
    words.filter_map(file).collect()
}

fn is_denied(before: &str) -> bool {
    pattern!(r"(?i)(?:\b(?:no|not|never|without)|n't)\W+(?:\w+\W+)?$").is_match(before)
}

/// Adds the dependencies that tasks state themselves, as in `(depends on T012, T013)`.
pub(super) fn link_stated(reading: &mut Reading, first: usize, ids: &Ids) {
    let phrase = pattern!(
        r"(?i)(?-u:\b)(depend(?:s|ing|ent)?(?:\s(?:up)?on)?|dependenc(?:y|ies)|deps?|requires|prerequisites?|blocked\sby|after|needs|blocks)(?-u:\b)|依赖于?|依存"
    );
    // A list of ids with a remark on each, which may start on the next line or be a nested list.
    let list = pattern!(
        r"^(?:[\s*_`:：,、&+/~–—….\[\]-]|and|to|through|tasks?|both|completion of|[0-9]{3,}|T-?[0-9]+[A-Za-z]?(?:\.[0-9]+)?(?:[*`]* ?\([^()\n]*\))?)*"
    );
    for this in first..reading.items.len() {
        let Item { title, text, at, .. } = &reading.items[this];
        let (text, at) = (format!("{title}\n{text}"), *at);
        let phrases: Vec<_> = phrase.find_iter(&text).collect();
        for (position, found) in phrases.iter().enumerate() {
            let rest = &text
                [found.end()..phrases.get(position + 1).map_or(text.len(), |next| next.start())];
            let word = found.as_str().to_lowercase();
            let mut length = list.find(rest).map_or(0, |list| list.end());
            if word.starts_with("depends") || word.starts_with("blocked") {
                length = length.max(
                    rest.split([')', ';', '\n'])
                        .next()
                        .and_then(|it| it.split(". ").next())
                        .map_or(0, str::len),
                );
            }
            let (tasks, unknown) = ids.named(&rest[..length]);
            if tasks.is_empty() && unknown.is_empty()
                || is_denied(
                    &text
                        [text.floor_char_boundary(found.start().saturating_sub(40))..found.start()],
                )
            {
                continue;
            }
            for other in tasks.into_iter().filter(|other| *other != this) {
                let (later, earlier) = if word == "blocks" { (other, this) } else { (this, other) };
                reading.items[later].after.push(earlier);
            }
            for id in unknown {
                reading.warn_of_unknown(this, at, id);
            }
        }
    }
}

/// Whether a heading is, or is under, one such as "Dependencies & Execution Order".
pub(super) fn is_about_order(outline: &Outline, heading: Option<usize>) -> bool {
    let about_order =
        pattern!(r"(?i)^\W*(?:\w+ ){0,2}(?:dependencies|execution order|parallel|critical path)");
    let headings = outline.above(heading).map(|heading| &outline.headings[heading]);
    headings.filter(|heading| heading.level > 1).any(|heading| about_order.is_match(&heading.text))
}

/// Adds the dependencies that a section on the order of tasks states, as in `T008 blocks T009`.
/// Returns the earlier stories that each story needs.
pub(super) fn link_prose(
    outline: &Outline,
    reading: &mut Reading,
    ids: &Ids,
) -> HashMap<u64, Vec<u64>> {
    let relation = pattern!(
        r"(?i)(?-u:\b)(?:(before|blocks?)|depends?\son|blocked\sby|requires?|after)(?-u:\b)|(→|->)|依赖"
    );
    let mut story_needs: HashMap<_, Vec<_>> = HashMap::new();
    let is_prose: Vec<_> =
        (0..outline.headings.len()).map(|it| is_about_order(outline, Some(it))).collect();
    for (at, line) in outline.file.lines() {
        let heading =
            outline.headings.partition_point(|heading| heading.range.end <= at).checked_sub(1);
        if !heading.is_some_and(|heading| is_prose[heading])
            || line.contains("[ ]")
            || line.contains("[x]")
            || line.contains("[X]")
        {
            continue;
        }
        let subject = line.split([':', '：']).next().and_then(|subject| stories(subject).next());
        for clause in pattern!(r"[;；。]|\. | - ").split(line) {
            let relations: Vec<_> = relation
                .captures_iter(clause)
                .filter_map(|it| Some((it.get(0)?, it.get(1).or(it.get(2)).is_some())))
                .collect();
            for (position, (found, left_is_first)) in relations.iter().enumerate() {
                let left = &clause
                    [position.checked_sub(1).map_or(0, |it| relations[it].0.end())..found.start()];
                let right = &clause[found.end()
                    ..relations.get(position + 1).map_or(clause.len(), |it| it.0.start())];
                if is_denied(left) {
                    continue;
                }
                if let Some(story) =
                    subject.filter(|_| !left_is_first && !clause.contains("independent"))
                {
                    story_needs.entry(story).or_default().extend(stories(right));
                }
                let (mut earlier, mut later) = (ids.named(left).0, ids.named(right).0);
                if !left_is_first {
                    (earlier, later) = (later, earlier);
                }
                earlier.retain(|task| !reading.items[*task].is_finished());
                if earlier.len() * later.len() > MAX_EDGES {
                    let message = "this line names too many tasks, so only their phases order them";
                    reading.warnings.at(
                        "lines that name too many tasks",
                        outline.file,
                        at,
                        message,
                    );
                    continue;
                }
                // A clause with several relations is easily misread, so it cannot overrule the list.
                for &task in &later {
                    let counts = |other: &&usize| {
                        **other < task || relations.len() == 1 && !later.contains(other)
                    };
                    reading.items[task].after.extend(earlier.iter().filter(counts));
                }
            }
        }
    }
    story_needs
}
