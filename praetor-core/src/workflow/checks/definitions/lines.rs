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

/// `old`, with those of the edits in `new` that the code needs. `moved` has the [stem] of each file
/// that the result adds or removes.
pub(super) fn restore(old: &str, new: &str, moved: &HashSet<&str>) -> String {
    let [before, after] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let known: HashSet<_> = words(old).collect();
    let targets = split_new_rules(&after, &known).0.into_iter().filter_map(target).collect();
    let (mut restored, mut place) = (String::new(), 0);
    for (removed, added) in hunks(old, new) {
        let (Some(between), Some(gone), Some(come)) =
            (before.get(place..removed.start), before.get(removed.clone()), after.get(added))
        else {
            return old.into();
        };
        restored.extend(between.iter().copied());
        let (rules, rest) = split_new_rules(come, &known);
        let is_needed =
            only_names(gone, &rest, moved, &targets) || gone.is_empty() && is_dependency(&rest);
        match is_needed {
            true => restored.extend(come.iter().copied()),
            false => restored.extend(gone.iter().chain(&rules).copied()),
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

/// Whether the two sides differ only in comments, and in words that name these files or targets.
fn only_names(
    gone: &[&str],
    come: &[&str],
    moved: &HashSet<&str>,
    targets: &HashSet<&str>,
) -> bool {
    let is_name = |word: &str| {
        let is_path = word.chars().all(|c| c.is_alphanumeric() || "-_./$(){}".contains(c));
        // A file named `true.c` must not make the command `true` a name.
        let is_file = word.contains(['.', '/']) && moved.contains(stem(word.trim_end_matches(')')));
        is_path && !word.starts_with('-') && (is_file || targets.contains(word))
    };
    let [before, after] = [gone, come].map(|lines| {
        let lines = lines.iter().filter(|it| !it.starts_with("# ") && !it.starts_with(".PHONY"));
        let words = lines.flat_map(|line| words(line)).filter(|word| !is_name(word));
        words.filter(|word| *word != ")").map(|word| word.trim_end_matches(')')).collect::<Vec<_>>()
    });
    before == after
}

fn is_dependency(lines: &[&str]) -> bool {
    let first = lines.iter().map(|line| line.trim()).find(|line| !line.is_empty());
    first.is_some_and(|line| DEPENDENCY_WORDS.iter().any(|word| line.contains(word)))
}
