//! The `@path` imports of an instruction file.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

const MAX_PATH_BYTES: usize = 1024;

/// Each word that starts with `@` and is not in code, as the paths that it may mean: first as it is
/// written, and last without a `#fragment` or the punctuation of its sentence.
pub(super) fn imports(markdown: &str) -> Vec<[String; 2]> {
    if !markdown.contains('@') {
        return Vec::new();
    }
    let code = Parser::new(markdown).into_offset_iter().filter(|(event, _)| {
        matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))))
    });
    let (mut prose, mut from) = (String::new(), 0);
    for (_, range) in code {
        prose.extend([markdown.get(from..range.start).unwrap_or_default(), " "]);
        from = range.end;
    }
    prose += markdown.get(from..).unwrap_or_default();
    // No text has a NUL, so it can stand for an escaped space while words are split.
    let prose = prose.replace("\\ ", "\0");
    let words = prose.split_whitespace().filter(|word| word.len() <= MAX_PATH_BYTES);
    let paths = words.filter_map(|word| {
        let written = word.trim_start_matches(['(', '[', '*', '_', '>']).strip_prefix('@')?;
        let bare = written.split('#').next()?.trim_end_matches(|c| ".,;:!?)]*_\"'".contains(c));
        (!bare.is_empty()).then(|| [written, bare].map(|path| path.replace('\0', " ")))
    });
    paths.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_are_found_in_prose_and_not_in_code_or_addresses() {
        let text =
            "@a.md, (@b/c.md#top) **@d\\ e.md** me@f.md `@g.md` @ é@\n```\n@h.md\n```\n- @i.";
        let bare: Vec<_> = imports(text).into_iter().map(|[_, bare]| bare).collect();
        assert_eq!(bare, ["a.md", "b/c.md", "d e.md", "i"]);
    }
}
