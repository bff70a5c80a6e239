//! Reduces a stranger's Markdown to what its page shows, which is what a maintainer has read.
//!
//! The text is written anew from what the parser finds, so whatever has no rule here is lost: the
//! addresses and titles of links, attributes, unused definitions and cells beyond a table's edge.

use std::borrow::Cow;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use super::text::pattern;

const LEFT_OUT: &str = "[hidden text is left out]";

/// Elements whose content is folded away, removed, or shown only by old browsers.
const HIDING: &str = "applet audio canvas datalist details dialog frameset head iframe math noembed \
    noframes noscript nostyle object rp script select style svg template textarea title video xmp";
/// Elements that have no content, and the link, whose content shows whatever its attributes are.
const HARMLESS: &str = "a br hr img input source wbr";
/// The languages of code blocks that a forge draws in place of showing them.
const DRAWN: &str = "geojson math mermaid stl topojson";

static INVISIBLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cf}\p{Co}\p{Cn}--\n\t]"));
/// A comment, a declaration, or a tag with its slash, name and attributes. Else the start of one.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?xs) <!--.*?--> | <(?:\?|![^-]|/[^a-zA-Z])[^>]*>
        | <(?<end>/?)(?<name>[a-zA-Z][^\s/>]*)
            (?<attributes>(?:[^>"'=]|=\s*"[^"]*"|=\s*'[^']*'|=\s*[^\s>"']+)*)>
        | (?<unfinished><[a-zA-Z!?/])"#,
    )
});
/// The commands with which a formula can hold text that is not seen.
static HIDING_FORMULA: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\[a-zA-Z]|%"));

/// `text` without the characters that have no shape, or that reorder others.
pub(super) fn characters(text: &str) -> Cow<'_, str> {
    INVISIBLE.replace_all(text, "")
}

/// What a reader sees of `text`, as Markdown.
pub(super) fn markdown(text: &str) -> String {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_MATH
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let mut page = Page::default();
    let mut events = Parser::new_ext(text, options);
    while let Some(event) = events.next() {
        match event {
            Event::Start(Tag::HtmlBlock) => {
                page.html(&content(&mut events));
                page.end_lines(2);
            }
            Event::Start(Tag::CodeBlock(kind)) => page.code_block(&kind, &content(&mut events)),
            Event::Start(
                Tag::Image { .. } | Tag::FootnoteDefinition(_) | Tag::MetadataBlock(_),
            ) => {
                content(&mut events);
                page.write(LEFT_OUT);
            }
            Event::Start(Tag::Heading { level, .. }) => {
                page.write(&format!("{} ", "#".repeat(level as usize)));
            }
            Event::Start(Tag::List(_)) => page.depth += 1,
            Event::End(TagEnd::List(_)) => {
                page.depth = page.depth.saturating_sub(1);
                page.end_lines(if page.depth == 0 { 2 } else { 1 });
            }
            Event::Start(Tag::Item) => {
                page.end_lines(1);
                page.write(&format!("{}- ", "  ".repeat(page.depth.clamp(1, 10) - 1)));
            }
            Event::Start(Tag::BlockQuote(_)) => page.write("> "),
            Event::Start(Tag::Table(_)) => page.tag("table", true, false),
            Event::End(TagEnd::Table) => {
                page.tag("table", false, false);
                page.end_lines(2);
            }
            Event::Start(Tag::TableCell) => page.write("| "),
            Event::End(TagEnd::TableCell) => page.write(" "),
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => page.write("|\n"),
            Event::End(TagEnd::Paragraph | TagEnd::Heading(_)) | Event::Rule => {
                page.end_lines(2);
            }
            Event::SoftBreak | Event::HardBreak => page.end_lines(1),
            Event::Text(text) => page.write(&text),
            Event::Code(code) => page.write(&format!("`{code}`")),
            Event::InlineMath(formula) | Event::DisplayMath(formula) => {
                match HIDING_FORMULA.is_match(&formula) {
                    true => page.write(LEFT_OUT),
                    // A forge may see no formula here, but Markdown.
                    false if formula.contains(['<', '[', ']']) => page.write(LEFT_OUT),
                    false => page.write(&format!("${formula}$")),
                }
            }
            Event::InlineHtml(html) => page.html(&html),
            _ => {}
        }
    }
    page.text.trim().to_owned()
}

/// Takes the events up to the end of the element that has just begun, and returns their text.
fn content<'a>(events: &mut impl Iterator<Item = Event<'a>>) -> String {
    let (mut text, mut depth) = (String::new(), 0usize);
    for event in events {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) if depth == 0 => break,
            Event::End(_) => depth -= 1,
            Event::Text(part) | Event::Html(part) => text.push_str(&part),
            _ => {}
        }
    }
    text
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

#[derive(Default)]
struct Page {
    text: String,
    /// How many lists are open.
    depth: usize,
    /// The elements that must end, innermost last, before text shows again.
    hidden_by: Vec<String>,
}

impl Page {
    fn write(&mut self, text: &str) {
        if self.hidden_by.is_empty() {
            self.text.push_str(&characters(text));
        }
    }

    fn end_lines(&mut self, count: usize) {
        let ended = self.text.bytes().rev().take(count).take_while(|byte| *byte == b'\n').count();
        self.write(&"\n".repeat(count - ended));
    }

    fn code_block(&mut self, kind: &CodeBlockKind<'_>, code: &str) {
        let is_drawn = matches!(kind, CodeBlockKind::Fenced(info)
            if DRAWN.split(' ').any(|language| info.to_ascii_lowercase().contains(language)));
        let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        self.end_lines(1);
        match is_drawn {
            true => self.write(LEFT_OUT),
            false => self.write(&format!("{fence}\n{}\n{fence}", code.trim_end_matches('\n'))),
        }
        self.end_lines(2);
    }

    fn html(&mut self, html: &str) {
        let mut at = 0;
        for markup in MARKUP.captures_iter(html) {
            let whole = markup.get_match();
            self.write(&html[at..whole.start()]);
            at = whole.end();
            if markup.name("unfinished").is_some() {
                // It swallows the blocks that follow. No tag has this name, so nothing ends it.
                self.write(LEFT_OUT);
                self.hidden_by.push(String::new());
                return;
            }
            if let Some(name) = markup.name("name") {
                let has_attributes = !markup["attributes"].trim_matches([' ', '/']).is_empty();
                self.tag(name.as_str(), markup["end"].is_empty(), has_attributes);
            }
        }
        self.write(&html[at..]);
    }

    fn tag(&mut self, written: &str, is_start: bool, has_attributes: bool) {
        let name = written.to_ascii_lowercase();
        let hides = is_among(HIDING, &name) || has_attributes && !is_among(HARMLESS, &name);
        let innermost = self.hidden_by.last();
        // A browser ignores an end tag that stands in a table which began later.
        let nests = innermost.is_some_and(|open| *open == name || name == "table");
        if is_start && (hides || nests) {
            self.write(LEFT_OUT);
            self.hidden_by.push(name);
        } else if !is_start && innermost == Some(&name) {
            self.hidden_by.pop();
        } else if is_among("br p div li tr", &name) {
            self.end_lines(1);
        }
    }
}

/// No invisible character comes through, and no text keeps a comment or a fold from hiding.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(bytes: &[u8]) {
    const CANARY: &str = "CANARY";
    let text = String::from_utf8_lossy(bytes);
    let shown = markdown(&text);
    assert!(!INVISIBLE.is_match(&shown), "{text:?}");
    // A fence that is left open shows all that follows it.
    if shown.contains(CANARY) || [CANARY, "```", "~~~"].iter().any(|it| text.contains(it)) {
        return;
    }
    assert!(!markdown(&format!("{text}\n\n<!-- {CANARY} -->")).contains(CANARY), "{text:?}");
    if !text.to_ascii_lowercase().contains("</details") {
        assert_eq!(markdown(&format!("<details>\n\n{text}")), LEFT_OUT, "{text:?}");
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_a_page_hides_is_left_out() {
        for hiding in [
            "<!-- SECRET -->",
            "a <!-- SECRET --> b",
            "<!--\n\nSECRET\n\n-->",
            "<div><!--\n\nSECRET",
            "<div title='\n\nSECRET\n\n'>",
            "<div title=\"a>SECRET\">",
            "<?x SECRET ?>",
            "<![CDATA[ SECRET ]]>",
            "<SECRET>",
            "[//]: # (SECRET)",
            "[a](http://x.test/SECRET 'SECRET')",
            "![SECRET](x)",
            "<img alt=\"SECRET\">",
            "[^1]: SECRET",
            "<details><details></details>\n\nSECRET\n\n</details>",
            "<details><textarea></details></textarea>SECRET",
            "<details>\n\n| </details> |\n|---|\n\nSECRET",
            "a <span hidden>SECRET</span>",
            "a <VIDEO>SECRET</VIDEO>",
            "```rust SECRET\n```",
            "```mermaid\n%% SECRET\n```",
            "$\\phantom{SECRET}$",
            "$a <!-- SECRET --> b$",
            "| a |\n|---|\n| b | SECRET |",
            "---\nkey: SECRET\n---",
        ] {
            let shown = markdown(&format!("Before\n\n{hiding}"));
            assert!(shown.starts_with("Before") && !shown.contains("SECRET"), "{hiding}: {shown}");
        }
        assert_eq!(markdown("a\u{e0041}\u{200b}\u{202e}\u{fe0f}&#xe0042;\u{1b}b"), "ab");
    }

    #[test]
    fn what_a_page_shows_is_kept() {
        let plain = "## Steps\n\n- Run `x <!-- y -->`\n  - [ ] twice\n- See https://x.test/a\n\n\
                     ````\n<b>```</b>\n````\n\n> It costs $5, ~~not~~ a < b.";
        assert_eq!(markdown(plain), plain);
        let folded = "<details>\n\n| a |\n|---|\n\n</details>\n\nAfter";
        assert_eq!(markdown(folded), format!("{LEFT_OUT}\n\nAfter"));
        assert_eq!(
            markdown("<!-- Say why -->\n\nPress <kbd>q</kbd>, <i hidden>x</i> [then](y) wait."),
            format!("Press q, {LEFT_OUT} then wait.")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_text_brings_hidden_text_to_light(text in "(<|>|!--|--|/|details|pre|\\?|\u{200b}|\"|=|\\[|\\]|`|\\$|\\||- |\n| |é|a){0,40}") {
            fuzz(text.as_bytes());
        }
    }
}
