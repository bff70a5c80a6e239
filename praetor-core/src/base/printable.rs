//! Text from a task, as it may be shown to people.

use std::fmt::Write;

/// Makes text from a task safe to print.
///
/// Colour codes are dropped. Every other control or direction-changing character, apart from line
/// ends and tabs, is spelt out, as in `\x1b`.
pub fn printable(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(character) = rest.chars().next() {
        let after_colour = rest.strip_prefix("\x1b[").and_then(|code| {
            code.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m')
        });
        rest = after_colour.unwrap_or(&rest[character.len_utf8()..]);
        let code = u32::from(character);
        let _ = match character {
            _ if after_colour.is_some() => Ok(()),
            '\r' if rest.starts_with('\n') => Ok(()),
            '\n' | '\r' => clean.write_char('\n'),
            '\t' => clean.write_char('\t'),
            _ if character.is_control() => write!(clean, "\\x{code:02x}"),
            '\u{61c}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => {
                write!(clean, "\\u{code:04x}")
            }
            _ => clean.write_char(character),
        };
    }
    clean
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn colours_go_and_other_codes_are_spelt_out() {
        let text = "\x1b[1;31m赤\x1b[0m\r\n\x1b]0;title\x07\u{9b}\0\u{202e}";
        assert_eq!(printable(text), "赤\n\\x1b]0;title\\x07\\x9b\\x00\\u202e");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn nothing_printable_is_a_control_code(text in r"(\x1b\[?|[0-9;m\r\n\x00-\x9f語])*") {
            prop_assert!(printable(&text).chars().all(|c| !c.is_control() || c == '\n' || c == '\t'));
        }
    }
}
