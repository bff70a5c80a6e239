//! Restores a script or a settings file hunk by hunk.

use std::collections::HashSet;
use std::ops::Range;

/// Words by which a line that is only added declares a dependency.
const DEPENDENCY_WORDS: &[&str] = &[
    "<dependency>",
    "implementation",
    "Implementation",
    "compileOnly",
    "runtimeOnly",
    "api(",
    "find_package(",
    "target_link_libraries(",
    "dependency(",
];

/// The [stem] of each file that a result removes, and of each that it adds.
pub(super) struct Moved<'a> {
    pub(super) removed: HashSet<&'a str>,
    pub(super) added: HashSet<&'a str>,
}

/// `old`, with those of the edits in `new` that the code needs.
pub(super) fn restore(old: &str, new: &str, moved: &Moved<'_>) -> String {
    let [before, after] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let known: HashSet<_> = words(old).collect();
    let targets = split_new_rules(&after, &known).0.into_iter().filter_map(target).collect();
    let (mut restored, mut place) = (String::new(), 0);
    for (removed, added) in hunks(old, new) {
        let (Some(between), Some(removed_lines), Some(added_lines)) =
            (before.get(place..removed.start), before.get(removed.clone()), after.get(added))
        else {
            return old.into();
        };
        restored.extend(between.iter().copied());
        let (mut rules, mut rest) = split_new_rules(added_lines, &known);
        // The first rule of a makefile is what a plain `make` runs.
        if before.iter().take(removed.start).all(|line| target(line).is_none()) {
            (rules, rest) = (Vec::new(), added_lines.to_vec());
        }
        let is_needed = differs_only_in_names(removed_lines, &rest, moved, &targets)
            || removed_lines.is_empty() && declares_dependency(&rest, new);
        match is_needed {
            true => restored.extend(added_lines.iter().copied()),
            false => restored.extend(removed_lines.iter().chain(&rules).copied()),
        }
        place = removed.end;
    }
    restored.extend(before.iter().skip(place).copied());
    restored
}

/// For each run of changed lines, where it is in `old` and where in `new`.
fn hunks(old: &str, new: &str) -> Vec<(Range<usize>, Range<usize>)> {
    let mut options = git2::DiffOptions::new();
    let options = Some(options.context_lines(0).force_text(true));
    let Ok(patch) = git2::Patch::from_buffers(old.as_bytes(), None, new.as_bytes(), None, options)
    else {
        return Vec::new();
    };
    // Lines count from 1, but an empty range names the line before it.
    let range = |start: u32, count: u32| {
        let start = start.saturating_sub(count.min(1)) as usize;
        start..start + count as usize
    };
    let hunks = (0..patch.num_hunks()).filter_map(|number| Some(patch.hunk(number).ok()?.0));
    hunks
        .map(|it| (range(it.old_start(), it.old_lines()), range(it.new_start(), it.new_lines())))
        .collect()
}

/// A file's name without its folder and its endings, which `parser.c` and `build/parser.o` share.
pub(super) fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.split('.').find(|part| !part.is_empty()).unwrap_or(name)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || ",:\\\"'".contains(c)).filter(|word| !word.is_empty())
}

/// The plain target that a line of a makefile begins a rule for.
fn target(line: &str) -> Option<&str> {
    let (name, rest) = line.split_once(':')?;
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
    Some(name).filter(|_| is_plain && !rest.contains('='))
}

/// The lines of rules for targets that the old text never names, and the other lines.
fn split_new_rules<'a>(lines: &[&'a str], known: &HashSet<&str>) -> (Vec<&'a str>, Vec<&'a str>) {
    let (mut rules, mut rest, mut is_in_rule) = (Vec::new(), Vec::new(), false);
    for (number, &line) in lines.iter().enumerate() {
        let has_recipe = lines.get(number + 1).is_some_and(|next| next.starts_with('\t'));
        is_in_rule = is_in_rule && line.starts_with('\t')
            || has_recipe && target(line).is_some_and(|name| !known.contains(name));
        if is_in_rule { rules.push(line) } else { rest.push(line) }
    }
    (rules, rest)
}

/// Whether the two sides differ only in comments, libraries, and words that name moved files or new
/// targets.
fn differs_only_in_names(
    removed_lines: &[&str],
    added_lines: &[&str],
    moved: &Moved<'_>,
    targets: &HashSet<&str>,
) -> bool {
    let [before, after] = [removed_lines, added_lines].map(|lines| lines.concat());
    // A word that both sides have is no part of the edit.
    let is_name = |word: &str, files: &HashSet<&str>, other: &str| {
        let is_path = word.chars().all(|c| c.is_alphanumeric() || "-_./$(){}".contains(c));
        // A file named `true.c` must not make the command `true` a name.
        let is_file = word.contains(['.', '/']) && files.contains(stem(word.trim_end_matches(')')));
        let is_library = word.starts_with("-l") && word.len() > 2;
        let is_named = is_library || !word.starts_with('-') && (is_file || targets.contains(word));
        is_path && is_named && words(other).all(|known| known != word)
    };
    let rest = |text: &str, files, other| {
        let lines = text.lines().filter(|it| !it.starts_with("# ") && !it.starts_with(".PHONY"));
        let lines = lines.map(|line| {
            let words = words(line).filter(|word| !is_name(word, files, other) && *word != ")");
            words.map(|word| word.trim_end_matches(')').to_owned()).collect::<Vec<_>>()
        });
        // `OBJECTS += new.o` leaves nothing but the variable.
        let is_emptied = |words: &Vec<String>| match &words[..] {
            [_, sign] => sign == "+=" || sign == "=" && words[0].ends_with("LIBS"),
            _ => false,
        };
        lines.filter(|words| !is_emptied(words)).flatten().collect::<Vec<_>>()
    };
    rest(&before, &moved.removed, &after) == rest(&after, &moved.added, &before)
}

/// Whether added lines declare a dependency, or a marker for tests, in the file `text`.
fn declares_dependency(lines: &[&str], text: &str) -> bool {
    let mut lines = lines.iter().filter(|line| !line.trim().is_empty()).peekable();
    let is_dependency =
        lines.peek().is_some_and(|line| DEPENDENCY_WORDS.iter().any(|word| line.contains(word)));
    let is_marker = |line: &&str| {
        let name = line.trim().split(':').next().unwrap_or_default();
        line.starts_with("markers")
            || line.starts_with(' ') && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    is_dependency || text.contains("\nmarkers") && lines.all(is_marker)
}

/// The plain targets of a makefile.
pub(super) fn targets(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(target)
}
