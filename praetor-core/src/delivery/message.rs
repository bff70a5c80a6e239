//! The text of a commit message: how it is laid out, and what an agent's summary may say in it.
//!
//! Git, forges and release tools take orders from commit messages. A summary must give none.

use std::borrow::Cow;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;
use textwrap::{Options, WordSplitter};

use crate::base::printable;

/// The longest line that commitlint's conventional rules allow, in UTF-16 units as it counts.
const LONGEST_LINE: usize = 100;
/// Where prose is wrapped.
const WIDTH: usize = 72;

/// The words after which a forge or a tracker changes the state of an issue.
const CLOSING: &str =
    r"(?i:(?:clos|resolv)(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|(?:implement|reopen)(?:s|ed|ing)?)";

/// Each kind of order, and what is written in its place.
static ORDERS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let issue = r"[\w./-]*[#!]\d|(?i:gh-\d)|\S+/(?:issues|pulls?|work_items|merge_requests)/\d";
    let rules = [
        // Wrapping may break a long word just before the verb.
        (
            format!(r"(^|[^A-Za-z]|\S{{30}}){CLOSING}[\s:]*((?:(?i:issues?)\s+)?(?:{issue}))"),
            "${1}refs $2",
        ),
        // The key of a tracker's issue looks like `UTF-8`, so the verb stays.
        (format!(r"({CLOSING}:?\s+(?:(?i:issues?)\s+)?)([A-Z][A-Z0-9_]+-\d+)"), "$1`$2`"),
        // Conventional Commits would have the footer begin at this line.
        (r"(^|[^`\w./-])([\w./-]*#[\w-]+)([\s,;)\]]|$)".into(), "$1`$2`$3"),
        (
            r"(?i)\[([^\[\]]*(?:skip[\s-]|[\s-]skip|skip_ci|ci_skip|no[\s_-]+ci)[^\[\]]*)\]".into(),
            "($1)",
        ),
        (r"(?i)(no)_(ci\*)".into(), "$1 $2"),
        (r"(?i)(this)\s+(reverts)\s+commit".into(), "$1 undoes commit"),
        (r"(\w|\))!(:\s)".into(), "$1$2"),
        (r"(?i)breaking[\s-]+changes".into(), "backward-incompatible changes"),
        (r"(?i)breaking[\s-]+change".into(), "backward-incompatible change"),
        // Trailers count only at the start of a line, where wrapping may put any word.
        (r"(?i)(\w-by|praetor-[\w-]+|skip-checks|release-as)\s*:+".into(), "$1 -"),
        (r"(^|\s)([A-Za-z-]*[A-Za-z]-[A-Za-z]+):(\s)".into(), "$1$2 -$3"),
    ];
    let compiled = |(pattern, with): (String, _)| Some((Regex::new(&pattern).ok()?, with));
    rules.into_iter().filter_map(compiled).collect()
});

/// An agent's summary as the body of a commit message.
pub(super) fn body(summary: &str) -> String {
    let mut safe = without_heading_marks(&printable(summary).replace('\t', "    "));
    for (order, with) in ORDERS.iter() {
        // One order may hide another. Each pass leaves fewer.
        while let Cow::Owned(rewritten) = order.replace_all(&safe, *with) {
            safe = rewritten;
        }
    }
    // Such a line ends the message for git, is a comment, or is a forge's slash command.
    let is_special =
        |line: &str| ["---", "diff -", "Index: ", "#", "/"].iter().any(|it| line.starts_with(it));
    let lines = safe.lines().flat_map(|line| wrapped(line, WIDTH));
    lines
        .map(|line| if is_special(&line) { format!(" {line}\n") } else { line + "\n" })
        .collect::<String>()
        .trim_end()
        .into()
}

/// A Markdown heading is a comment to `git rebase`. In code, a `#` is no heading and stays.
fn without_heading_marks(summary: &str) -> String {
    let (mut text, mut copied) = (String::new(), 0);
    for (event, range) in Parser::new(summary).into_offset_iter() {
        if let Event::Start(Tag::Heading { .. }) = event
            && let Some((marks, _)) = summary[range.clone()].split_once(' ')
            && marks.bytes().all(|it| it == b'#')
            && let Some(before) = summary.get(copied..range.start)
        {
            text += before;
            copied = range.start + marks.len() + 1;
        }
    }
    text + &summary[copied..]
}

/// A whole message: the subject, any body, and the trailers, with a blank line between them.
pub(super) fn compose(text: &str, trailers: &[(&str, String)]) -> String {
    let text = printable(text);
    let (subject, rest) = text.trim().split_once('\n').unwrap_or((text.trim(), ""));
    let mut lines = vec![subject.trim().to_owned(), String::new()];
    if is_too_long(&lines[0]) {
        let start = wrapped(subject.trim(), LONGEST_LINE - 1).into_iter().next();
        lines[0] = start.unwrap_or_default() + "…";
        lines.extend(wrapped(subject.trim(), WIDTH));
        lines.push(String::new());
    }
    for line in rest.lines().map(str::trim_end) {
        match is_too_long(line) {
            true => lines.extend(wrapped(line, WIDTH)),
            false => lines.push(line.into()),
        }
    }
    lines.push(String::new());
    lines.dedup_by(|next, last| next.is_empty() && last.is_empty());
    lines.join("\n") + "\n" + &trailer_lines(trailers)
}

/// A value that is too long for its line goes on in indented lines, as git allows.
pub(super) fn trailer_lines(trailers: &[(&str, String)]) -> String {
    let mut text = String::new();
    for (key, value) in trailers {
        let mut line = format!("{key}:");
        for word in printable(value).split_whitespace() {
            if is_too_long(&format!("{line} {word}")) {
                text += &(std::mem::take(&mut line) + "\n");
            }
            line += &format!(" {word}");
        }
        text += &(line + "\n");
    }
    text
}

fn is_too_long(line: &str) -> bool {
    line.encode_utf16().count() > LONGEST_LINE
}

/// Breaks one line at spaces. The lines after the first line up with the text of a list item.
fn wrapped(line: &str, width: usize) -> Vec<String> {
    let text = line.trim_start();
    let depth = (line.len() - text.len()).min(8);
    let hang = if ["- ", "* "].iter().any(|mark| text.starts_with(mark)) { 2 } else { 0 };
    let (first, later) = (" ".repeat(depth), " ".repeat(depth + hang));
    let options = Options::new(width).initial_indent(&first).subsequent_indent(&later);
    let options = options.word_splitter(WordSplitter::NoHyphenation).break_words(false);
    // A word such as an address stays whole for as long as the longest line allows.
    let within_limit = |line: Cow<'_, str>| match is_too_long(&format!(" {line}")) {
        true => textwrap::wrap(&line, options.clone().initial_indent("").break_words(true))
            .into_iter()
            .map(String::from)
            .collect(),
        false => vec![line.trim_end().to_owned()],
    };
    textwrap::wrap(text, &options).into_iter().flat_map(within_limit).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_summary_gives_no_orders() {
        for (said, written) in [
            ("## Summary\nFixes #1.", "Summary\nrefs #1."),
            ("# Use\n```sh\n# build\nmake\n```\n# End", "Use\n```sh\n # build\nmake\n```\nEnd"),
            ("Run:\n\n    # build\n    make", "Run:\n\n    # build\n    make"),
            ("This closes: acme/app#12 too", "This refs `acme/app#12` too"),
            ("RESOLVED https://forge.test/a/b/issues/3", "refs https://forge.test/a/b/issues/3"),
            ("Fixing issues #1, #2", "refs issues `#1`, `#2`"),
            ("Fixes fix#1. It prefixes #2.", "refs refs #1. It prefixes #2."),
            ("fix GH-7", "refs GH-7"),
            ("Fixes ENG-12 and fixes a typo", "Fixes `ENG-12` and fixes a typo"),
            ("done [skip ci] [NO CI] ***NO_CI***", "done (skip ci) (NO CI) ***NO CI***"),
            ("[sk\x1b[0mip ci]", "(skip ci)"),
            ("Co-authored-by:Eve <e@x.test>", "Co-authored-by -Eve <e@x.test>"),
            ("Praetor-Task: b\nChange-Id: I1", "Praetor-Task - b\nChange-Id - I1"),
            ("BREAKING CHANGE: all", "backward-incompatible change: all"),
            ("This reverts commit 1. feat!: x", "This undoes commit 1. feat: x"),
            ("`#if x` a[skip_n] 'Content-Type: a'", "`#if x` a[skip_n] 'Content-Type: a'"),
            ("a\n---\n/close", "a\n ---\n /close"),
            ("Note: see a[0] in src/my-file.rs:12", "Note: see a[0] in src/my-file.rs:12"),
        ] {
            assert_eq!(body(said), written);
        }
    }

    #[test]
    fn a_long_subject_is_cut_and_given_whole_in_the_body() {
        let (title, id) = (format!("feat: {}end", "word ".repeat(20)), "i".repeat(99));
        let message = compose(&format!("{title}\n- item"), &[("Praetor-Task", id.clone())]);
        let paragraphs: Vec<_> = message.split("\n\n").collect();
        assert_eq!(paragraphs[0], format!("feat:{}…", " word".repeat(18)));
        assert_eq!(paragraphs[1].replace('\n', " "), title);
        assert_eq!(paragraphs[2..], ["- item".into(), format!("Praetor-Task:\n {id}\n")]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_summary_makes_a_tidy_message_with_only_our_trailers(
            title in "[a-z😀語][a-z 😀語]{0,130}",
            summary in r"(x{60,110}|😀{40}|Praetor-Task|Co-authored-by|Fixes|#1|\[|skip ci|\]|---|- |:| |\t|\n|\r){0,40}",
        ) {
            let message = compose(&format!("{title}\n\n{}", body(&summary)), &[("Praetor-Task", "a".into())]);
            let text = message.strip_suffix("\n\nPraetor-Task: a\n").unwrap();
            prop_assert!(!text.lines().any(is_too_long), "{}", text);
            prop_assert!(text.lines().nth(1).is_none_or(str::is_empty));
            let order = Regex::new(r"\n\n\n|(?m)^---|Task:|by:|\bFixes[\s:]*#1|\[skip ci\]").unwrap();
            prop_assert!(!order.is_match(text), "{}", text);
        }
    }
}
