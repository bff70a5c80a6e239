//! The patterns by which a person names paths, as in `protect` and `may_change`.

use std::path::Path;

use gix_ignore::Search;

use super::covers;
use crate::base::{Error, Result};
use crate::workspace::patterns;

/// How many patterns the braces of one line may be expanded into on the way.
const MAX_EXPANSIONS: usize = 4096;

/// Lines in `.gitignore` syntax, in which `{a,b}` also stands for `a` and for `b`.
pub(crate) struct Globs(Search);

impl Globs {
    pub(crate) fn new(lines: &[String]) -> Result<Self> {
        compile(lines).map(Self)
    }

    /// Whether they name a file or a folder above it. `path` counts from the project's folder.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        covers(&self.0, path)
    }
}

fn compile(lines: &[String]) -> Result<Search> {
    let mut all = Vec::new();
    for line in lines {
        // In a .gitignore, `./src` matches nothing.
        let line = line.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(line);
        let line = if matches!(line.trim(), "." | "/") { "*" } else { line };
        all.push(line.to_owned());
        if first_group(line).is_none() || line.starts_with('#') {
            continue;
        }
        let (sign, body) = line.split_at(usize::from(line.starts_with('!')));
        // A slash in any alternative ties them all to the top folder.
        let top = if body.trim_end().trim_end_matches('/').contains('/') { "/" } else { "**/" };
        let expanded = expand_braces(body.strip_prefix('/').unwrap_or(body)).ok_or_else(|| {
            Error::invalid(format!("the pattern `{line:.200}` has too many alternatives"))
                .with_hint("split it into several patterns, or use `*`")
        })?;
        all.extend(expanded.into_iter().map(|pattern| format!("{sign}{top}{pattern}")));
    }
    Ok(patterns(all.iter().map(String::as_str)))
}

/// Every pattern that the braces stand for, unless there are too many.
pub(crate) fn expand_braces(pattern: &str) -> Option<Vec<String>> {
    let (mut done, mut pending, mut made) = (Vec::new(), vec![pattern.to_owned()], 0);
    while let Some(pattern) = pending.pop() {
        let Some(marks) = first_group(&pattern) else {
            done.push(pattern);
            continue;
        };
        made += marks.len() - 1;
        if made > MAX_EXPANSIONS {
            return None;
        }
        let (head, tail) = (&pattern[..*marks.first()?], &pattern[marks.last()? + 1..]);
        let choices = marks.windows(2).map(|pair| &pattern[pair[0] + 1..pair[1]]);
        pending.extend(choices.map(|choice| format!("{head}{choice}{tail}")));
    }
    Some(done)
}

/// Where the first pair of braces and the commas directly inside it are.
fn first_group(pattern: &str) -> Option<Vec<usize>> {
    let (mut marks, mut depth, mut bytes) = (Vec::new(), 0_usize, pattern.bytes().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match (byte, depth) {
            (b'\\', _) => drop(bytes.next()),
            (b'[', _) => drop(bytes.find(|&(_, byte)| byte == b']')),
            (b'{', _) => {
                marks.extend((depth == 0).then_some(at));
                depth += 1;
            }
            (b',', 1) => marks.push(at),
            (b'}', 1) => return Some([marks, vec![at]].concat()),
            (b'}', 2..) => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_protect_each_alternative_and_the_name_as_written() {
        for (lines, protected, free) in [
            ("*.{js,map}", "a.js web/a.map a.{js,map}", "a.ts"),
            ("{src,lib}/", "src/a web/lib/a", "src other/a"),
            ("{src/a,b}", "src/a b", "web/b web/src/a"),
            ("./{a,b{c,d}}.{x,y}", "a.x bc.y bd.x", "b.x web/a.x"),
            ("**/t/{a,b}", "t/a web/t/b", "t/c"),
            ("src/ !src/{a,b}", "src/c", "src/a src/b"),
            (r"\{a,b} [{]c,d} {e", "{a,b} {c,d} {e", "a c e"),
        ] {
            let globs =
                Globs::new(&lines.split(' ').map(String::from).collect::<Vec<_>>()).unwrap();
            for (paths, expected) in [(protected, true), (free, false)] {
                for path in paths.split(' ') {
                    assert_eq!(globs.covers(Path::new(path)), expected, "{lines}: {path}");
                }
            }
        }
    }

    #[test]
    fn a_pattern_with_endless_alternatives_is_refused() {
        let error = compile(&["{a,b}".repeat(40)]).unwrap_err();
        assert!(error.to_string().contains("too many alternatives"));
    }
}
