//! `inert`, as a Markdown parser and a reader of raw text see it. `gitea::text` has the real forge.

use praetor_integrations::forge::{Place, inert};
use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag};

const PIECES: &[&str] = &[
    "@", "me", "#", "1", "!", "GH-", "<", ">", "<!--", "-->", "img", "&", "#64;", "commat;", "[",
    "]", "(", ")", ":", "/", "https://", "www.", "close ", "`", "```", "~~~", "\\", "*", "|", " ",
    "\t", "\n", "\r", "\n\n", "\u{2060}", "\0", "é", "- ", "    ",
];

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2_000))]

    #[test]
    fn nothing_active_is_left(pieces in prop::collection::vec(prop::sample::select(PIECES), 0..24)) {
        for place in [Place::Title, Place::Line, Place::Block] {
            let safe = inert(&pieces.concat(), place);
            let page = format!("{safe}\n\n**after**");
            let events: Vec<_> = Parser::new_ext(&page, Options::ENABLE_TABLES).collect();
            let mut shown = String::new();
            for event in &events {
                match event {
                    Event::Text(text) => shown += text,
                    Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. }) => {
                        prop_assert!(false, "{safe:?} has {event:?}");
                    }
                    _ => shown += " ",
                }
            }
            for active in ["@me", "#1", "!1", "GH-1", "://", "www.me", "<!--", "/1"] {
                prop_assert!(!safe.contains(active) && !shown.contains(active), "{safe:?}");
            }
            prop_assert!(!safe.lines().any(|line| line.trim_start().starts_with("/close")));
            if place != Place::Title {
                prop_assert!(events.contains(&Event::Start(Tag::Strong)), "{safe:?}");
            }
        }
    }
}

#[test]
fn ordinary_text_is_unchanged_and_any_text_reads_the_same() {
    let title = "fix(parser): accept a < b && c in src/lib.rs!";
    assert_eq!(inert(title, Place::Title), title);
    assert_eq!(inert("## Done\r\n\r\n- `one`\n", Place::Block), "> ## Done\n> \n> - `one`");
    let text = "Ask @me about #1, Vec<u8> and https://example.test/a";
    assert_eq!(inert(text, Place::Line).replace('\u{2060}', ""), text);
    assert_eq!(inert("a | b\nc", Place::Line), r"a \| b c");
}

#[test]
fn a_title_is_one_line_that_makes_no_draft() {
    for (title, prefix) in
        [(" WIP: a", "WIP"), ("[wip] a", "[wip]"), ("Draft: a", "Draft"), ("(Draft) a", "(Draft)")]
    {
        let safe = inert(title, Place::Title);
        assert!(!safe.starts_with(prefix), "{safe}");
        assert_eq!(inert(&safe, Place::Title), safe);
    }
    assert_eq!(inert(" \n", Place::Title), "Untitled");
    for (place, limit) in [(Place::Title, 250), (Place::Line, 1_000), (Place::Block, 16_000)] {
        let safe = inert(&"é@é\n".repeat(10_000), place);
        assert!((limit - 4..=limit).contains(&safe.len()) && safe.ends_with('…'));
    }
}
