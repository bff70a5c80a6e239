//! Puts items into a shell command, each as one quoted word.
//!
//! The command is read only as far as is needed to know which quotes surround each `{item}`. Where
//! `sh` would not take a quoted word as it is, or where shells differ, `{item}` is refused.

use std::ops::Range;

use super::{Item, PLACEHOLDER, placeholders};
use crate::base::{Error, Result};

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "su"];
/// Words after which the name of a command is still to come.
const PRELUDES: &[&str] =
    &["!", "{", "builtin", "command", "do", "elif", "else", "if", "then", "time", "until", "while"];
const USE_VARIABLE: &str =
    "begin the command with `item={item};` and write \"$item\" there; for backticks, use `$(...)`";

/// A command, with the places of its items.
pub(super) struct Command<'a> {
    text: &'a str,
    /// The words that hold `{item}`, by their start.
    words: Vec<Word>,
}

#[derive(Default)]
struct Word {
    range: Range<usize>,
    holes: Vec<Hole>,
    /// Whether the shell expects exactly one word here, as after `>`.
    is_single: bool,
}

/// One `{item}`, with any quote that only opens before it or closes after it.
struct Hole {
    range: Range<usize>,
    /// What closes the surrounding quotes, and what opens them again.
    around: (&'static str, &'static str),
    /// Whether a program could take an item here for an option.
    leads: bool,
}

impl<'a> Command<'a> {
    /// `name` is what errors call the command. With `several`, it must suit a list of items.
    pub(super) fn parse(name: &str, text: &'a str, several: bool) -> Result<Self> {
        let refuse = |Refusal { place, hint }| {
            Error::usage(format!("in `{name}`, an item cannot be quoted safely {place}"))
                .with_hint(hint)
        };
        let mut words = Reader::new(text).read().map_err(refuse)?;
        words.sort_by_key(|word| word.range.start);
        let is_nested = words.windows(2).any(|pair| pair[1].range.start < pair[0].range.end);
        if several && (is_nested || words.iter().any(|word| word.is_single)) {
            let message = format!("in `{name}`, {PLACEHOLDER} stands where only one word fits");
            return Err(Error::usage(message)
                .with_hint("with --chunk, write `for item in {item}; do ... \"$item\"; done`"));
        }
        Ok(Self { text, words })
    }

    pub(super) fn names_item(&self) -> bool {
        !self.words.is_empty()
    }

    /// The command, in which each word that holds `{item}` is repeated for each of the items.
    pub(super) fn fill(&self, items: &[Item]) -> String {
        if let [item] = items {
            let mut holes: Vec<_> = self.words.iter().flat_map(|word| &word.holes).collect();
            holes.sort_by_key(|hole| hole.range.start);
            return self.filled(0..self.text.len(), holes, item);
        }
        let (mut command, mut done) = (String::new(), 0);
        for Word { range, holes, .. } in &self.words {
            let copies = items.iter().map(|item| self.filled(range.clone(), holes, item));
            command += &self.text[done..range.start];
            command += &copies.collect::<Vec<_>>().join(" ");
            done = range.end;
        }
        command + &self.text[done..]
    }

    fn filled<'h>(
        &self,
        part: Range<usize>,
        holes: impl IntoIterator<Item = &'h Hole>,
        item: &Item,
    ) -> String {
        let (mut filled, mut done) = (String::new(), part.start);
        // Even plain text gets quotes: bare, it could be a keyword, or lengthen a variable's name.
        let quoted = item.text.replace('\'', r"'\''");
        for Hole { range, around: (before, after), leads } in holes {
            let is_option = *leads && item.is_file && quoted.starts_with(['-', '+']);
            let folder = if is_option { "./" } else { "" };
            filled +=
                &format!("{}{before}'{folder}{quoted}'{after}", &self.text[done..range.start]);
            done = range.end;
        }
        filled + &self.text[done..part.end]
    }
}

struct Refusal {
    place: &'static str,
    hint: &'static str,
}

/// The whole command, or what a `$(` has opened.
#[derive(Default)]
struct Level {
    /// The open quote, and where it is.
    quote: Option<(u8, usize)>,
    word: Option<Word>,
    /// The words of the present simple command, from its name on and without quotes.
    earlier: Vec<String>,
    /// The redirection that the next word belongs to.
    redirection: Option<Redirection>,
    parentheses: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Redirection {
    File,
    HereDocument,
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    level: Level,
    outer: Vec<Level>,
    words: Vec<Word>,
    has_here_document: bool,
    /// Where the backslash is that was last read as an ordinary character.
    backslash: Option<usize>,
}

/// Why the rest of a command cannot be read.
enum Stop {
    /// No `{item}` may follow. The words say where one would stand.
    Lost(&'static str),
    Refused(Refusal),
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Self {
        let (at, level, outer, words, has_here_document, backslash) = Default::default();
        Self { text, at, level, outer, words, has_here_document, backslash }
    }

    fn read(mut self) -> Result<Vec<Word>, Refusal> {
        let mut outcome = Ok(());
        while outcome.is_ok() && self.at < self.text.len() {
            outcome = self.step();
        }
        let is_open = self.level.quote.is_some() || !self.outer.is_empty();
        match outcome.and_then(|()| if is_open { Ok(()) } else { self.end_word() }) {
            Err(Stop::Refused(refusal)) => return Err(refusal),
            Err(Stop::Lost(place)) if placeholders(self.text).any(|at| at >= self.at) => {
                return Err(Refusal { place, hint: USE_VARIABLE });
            }
            Ok(()) if is_open && placeholders(self.text).next().is_some() => {
                let place = "while a quote or a `$(` is left open";
                return Err(Refusal { place, hint: "close it" });
            }
            _ => {}
        }
        // A word that was being read at a stop has no known end, and so cannot be repeated.
        self.at = self.text.len();
        loop {
            self.level.word.iter_mut().for_each(|word| word.is_single = true);
            if let Err(Stop::Refused(refusal)) = self.end_word() {
                return Err(refusal);
            }
            let Some(level) = self.outer.pop() else { return Ok(self.words) };
            self.level = level;
        }
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn previous(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at.checked_sub(1)?).copied()
    }

    /// Takes this many bytes as part of a word.
    fn take(&mut self, bytes: usize) {
        self.level.word.get_or_insert(Word { range: self.at..self.at, ..Word::default() });
        self.at = (self.at + bytes).min(self.text.len());
    }

    fn step(&mut self) -> Result<(), Stop> {
        let (rest, quote) = (self.rest(), self.level.quote.map(|(quote, _)| quote));
        match (quote, rest) {
            (Some(b'\''), [b'$', b'{', ..]) => self.take(2),
            _ if rest.starts_with(PLACEHOLDER.as_bytes()) => return self.hole(),
            (Some(open), [next, ..]) if open == *next => {
                self.level.quote = None;
                self.take(1);
            }
            (Some(b'\''), _) => self.take(1),
            (_, [b'\\', b'\n', ..]) if matches!(self.previous(), Some(b'$' | b'<' | b'(')) => {
                return Err(Stop::Lost("after an operator that is split over two lines"));
            }
            (_, [b'\\', b'\n', ..]) => self.at += 2,
            (Some(_), [b'\\', b'{', ..]) => {
                self.backslash = Some(self.at);
                self.take(1);
            }
            (_, [b'\\', ..]) => self.take(2),
            (_, [b'`', ..]) => return self.skip(1, b'`', b"\\", "in or after backticks"),
            // bash takes the second `$` for the start of something while it looks for a quote's end.
            (_, [b'$', b'$', b'(' | b'{' | b'[' | b'\\', ..])
            | (None, [b'$', b'$', b'\'' | b'"', ..]) => {
                return Err(Stop::Lost("after this `$$`, which shells read in different ways"));
            }
            (_, [b'$', b'$', ..]) => self.take(2),
            (_, [b'$', b'{', ..]) => {
                return self.skip(2, b'}', b"'\"`\\({\n", "in or after this `${...}`");
            }
            (_, [b'$', b'(', b'(', ..]) | (None, [b'(', b'(', ..]) => return self.arithmetic(),
            (_, [b'$', b'[', ..]) => return Err(Stop::Lost("in or after `$[...]`")),
            (None, [b'$', b'\'', ..]) => return self.skip(2, b'\'', b"\\", "in or after `$'...'`"),
            (None, [b'$', b'"', ..]) => return Err(Stop::Lost("in or after `$\"...\"`")),
            (_, [b'$', b'(', ..]) => {
                self.take(2);
                self.outer.push(std::mem::take(&mut self.level));
            }
            (None, [open @ (b'\'' | b'"'), ..]) => {
                self.level.quote = Some((*open, self.at));
                self.take(1);
            }
            (None, [b'#', ..]) if self.level.word.is_none() => {
                self.at += rest.iter().position(|byte| *byte == b'\n').unwrap_or(rest.len());
            }
            (None, [separator, ..]) if b" \t\n;&|<>()".contains(separator) => {
                return self.separator(*separator);
            }
            _ => self.take(1),
        }
        Ok(())
    }

    fn separator(&mut self, separator: u8) -> Result<(), Stop> {
        self.end_word()?;
        let (rest, follows_arrow) = (self.rest(), matches!(self.previous(), Some(b'<' | b'>')));
        match separator {
            b' ' | b'\t' => {}
            b'\n' if self.has_here_document => {
                return Err(Stop::Lost("in or after a here-document"));
            }
            b'<' if rest.starts_with(b"<<") => {
                (self.level.redirection, self.has_here_document) =
                    (Some(Redirection::HereDocument), true);
                self.at += 1;
            }
            b'<' | b'>' => _ = self.level.redirection.get_or_insert(Redirection::File),
            b'&' | b'|' if follows_arrow => {}
            b')' if self.level.parentheses == 0 => {
                self.level = self.outer.pop().unwrap_or_default();
            }
            _ => {
                let parentheses = self.level.parentheses + usize::from(separator == b'(')
                    - usize::from(separator == b')');
                self.level = Level { parentheses, ..Level::default() };
            }
        }
        self.at += 1;
        Ok(())
    }

    /// Passes over a part that ends at `close`, unless it holds `{item}` or one of the `doubtful` bytes.
    fn skip(
        &mut self,
        opening: usize,
        close: u8,
        doubtful: &[u8],
        place: &'static str,
    ) -> Result<(), Stop> {
        let inside = self.rest().get(opening..).unwrap_or_default();
        let end = inside.iter().position(|byte| *byte == close || doubtful.contains(byte));
        let end = end.filter(|end| inside[*end] == close).ok_or(Stop::Lost(place))?;
        if placeholders(&self.text[self.at + opening..][..end]).next().is_some() {
            return Err(Stop::Lost(place));
        }
        self.take(opening + end + 1);
        Ok(())
    }

    fn arithmetic(&mut self) -> Result<(), Stop> {
        let mut depth = 0;
        for (length, byte) in (1..).zip(self.rest()) {
            match byte {
                b'(' => depth += 1,
                b')' if depth == 1 => {
                    self.take(length);
                    return Ok(());
                }
                b')' => depth -= 1,
                b'\'' | b'"' | b'`' | b'\\' | b'{' | b'#' | b'\n' => break,
                _ => {}
            }
        }
        Err(Stop::Lost("in or after arithmetic"))
    }

    fn hole(&mut self) -> Result<(), Stop> {
        if self.level.redirection == Some(Redirection::HereDocument) {
            return Err(Stop::Lost("in or after a here-document"));
        }
        let start = self.level.word.as_ref().map_or(self.at, |word| word.range.start);
        let lead = self.text[start..self.at].trim_end_matches(['\'', '"']);
        let leads = lead.is_empty() || lead.ends_with('=');
        let mut hole = Hole { range: self.at..self.at, around: ("", ""), leads };
        self.take(PLACEHOLDER.len());
        if let Some((open, opened_at)) = self.level.quote {
            let quote = if open == b'"' { "\"" } else { "'" };
            hole.around = (quote, quote);
            if opened_at + 1 == hole.range.start {
                (hole.range.start, hole.around.0) = (opened_at, "");
            } else if self.backslash.is_some_and(|at| at + 1 == hole.range.start) {
                // That backslash must not escape the closing quote.
                hole.around.0 = "\\\"";
            }
            if self.rest().first() == Some(&open) {
                (self.level.quote, hole.around.1) = (None, "");
                self.take(1);
            }
        }
        hole.range.end = self.at;
        self.level.word.get_or_insert_default().holes.push(hole);
        Ok(())
    }

    fn end_word(&mut self) -> Result<(), Stop> {
        let Some(mut word) = self.level.word.take() else { return Ok(()) };
        word.range.end = self.at;
        let bare = self.text[word.range.clone()].replace("\\\n", "").replace(['\'', '"'], "");
        let is_target = self.level.redirection.take().is_some();
        let earlier = &mut self.level.earlier;
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let assigns = bare.split_once('=').is_some_and(|(name, _)| is_name(name));
        if !word.holes.is_empty() {
            if !is_target && is_read_again(earlier, bare == PLACEHOLDER) {
                return Err(Stop::Refused(Refusal {
                    place: "in text that a shell reads once more",
                    hint: "pass it as an argument, as in `sh -c 'wc \"$@\"' sh {item}`",
                }));
            }
            let program = earlier.first().map(String::as_str);
            word.is_single |=
                is_target || assigns && matches!(program, None | Some("export" | "env"));
            self.words.push(word);
        }
        // A pattern's `)` cannot be told from the end of a `$(` without the whole grammar.
        if bare == "case" && !self.outer.is_empty() {
            return Err(Stop::Lost("after a `case` within `$(...)`"));
        }
        let is_prelude = earlier.is_empty() && (assigns || PRELUDES.contains(&bare.as_str()));
        if !is_target && !is_prelude {
            earlier.push(bare);
        }
        Ok(())
    }
}

/// Whether the word after the `earlier` ones is code for a shell, in which an item would be mixed
/// with other text. An item that is the `whole` of the code is meant to be run.
fn is_read_again(earlier: &[String], whole: bool) -> bool {
    let mut options =
        earlier.iter().rev().take_while(|it| it.starts_with('-') || *it == "pipefail");
    let program = earlier.iter().rev().nth(options.clone().count());
    let is_shell =
        program.and_then(|it| it.rsplit('/').next()).is_some_and(|it| SHELLS.contains(&it));
    match earlier {
        [name, rest @ ..] if name == "eval" || name == "trap" => !(whole && rest.is_empty()),
        _ => !whole && is_shell && options.any(|it| !it.starts_with("--") && it.contains('c')),
    }
}

/// Filling a command changes it only if it names the item, and the item leaves no quote or bracket
/// open: what follows the command is read the same after any item.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(bytes: &[u8]) {
    const AWKWARD: &str = "% ' \" $(x ` ${x ;#\n<<x ) } \\";
    let template = String::from_utf8_lossy(bytes);
    for count in [1, 2] {
        let Ok(command) = Command::parse("run", &template, count > 1) else { continue };
        let [plain, awkward] = ["%", AWKWARD].map(|text| {
            let item = |_| Item { text: text.into(), is_file: true };
            let filled = command.fill(&(0..count).map(item).collect::<Vec<_>>());
            assert_eq!(filled != template, command.names_item());
            let words = Reader::new(&format!("{filled}\nx {PLACEHOLDER}")).read();
            words.map(|words| words.len()).map_err(|refusal| refusal.place)
        });
        assert_eq!(plain, awkward, "{template:?}");
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const AWKWARD: &str = "a  b'c\"d $(echo RAN) `echo RAN` $x \\ * ;#\n{item} é)}\\";

    fn items(texts: &[&str]) -> Vec<Item> {
        texts.iter().map(|text| Item { text: (*text).into(), is_file: true }).collect()
    }

    /// What the real shell prints, where `p` prints each of its arguments in brackets.
    fn printed(template: &str, texts: &[&str]) -> String {
        let filled = Command::parse("run", template, texts.len() > 1).unwrap().fill(&items(texts));
        let script = format!("p() {{ printf '[%s]' \"$@\"; }}; x=X; item=own\n{filled}");
        let output = std::process::Command::new("/bin/sh").args(["-c", &script]).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    #[test]
    fn the_shell_sees_an_item_as_one_word_in_any_quotes() {
        for (template, expected) in [
            (r#"p {item} "{item}" '{item}'"#, "[@][@][@]"),
            (
                r#"p d/{item}.t "a {item} b" 'a {item}{item}' "{item}"'{item}'"#,
                "[d/@.t][a @ b][a @@][@@]",
            ),
            (
                r#"p $x{item} "$x{item}" "${x}{item}" \${item} "\{item}" "\\{item}""#,
                r"[X@][X@][X@][$@][\@][\@]",
            ),
            (
                r#"p ${item} "${item}" '${item}' \{item} {item} # {item}"#,
                "[own][own][${item}][{item}][@]",
            ),
            (
                r#"p "<$(p {item} "{item}")>" "it's {item}" '"{item}"'"#,
                r#"[<[@][@]>][it's @]["@"]"#,
            ),
            (r#"p `echo "'"` $((1+(2))) a#{item} "$( (p {item}) ) {item}""#, "['][3][a#@][[@] @]"),
            ("f={item}; cat <<E; p {item}\n$f\nE", "@\n[@]"),
            ("case a in a) p \\\n{item};; esac # '\np {item}", "[@][@]"),
            (r#"sh -c 'printf "[%s]" "$1"' sh d/{item}; p eval a{item}"#, "[d/@][eval][a@]"),
        ] {
            assert_eq!(printed(template, &[AWKWARD]), expected.replace('@', AWKWARD), "{template}");
        }
    }

    #[test]
    fn a_word_is_repeated_for_several_items_and_no_file_is_an_option() {
        let template = r#"p {item} d/{item}.t --in="{item}" "$(p '{item}')""#;
        let expected = "[./-a][b c][d/-a.t][d/b c.t][--in=./-a][--in=b c][[./-a][b c]]";
        assert_eq!(printed(template, &["-a", "b c"]), expected);
        for template in ["p > {item}.out", "f={item}; p", "p {item}$(p {item})"] {
            assert!(Command::parse("run", template, false).is_ok(), "{template}");
            assert!(Command::parse("run", template, true).is_err(), "{template}");
        }
    }

    #[test]
    fn a_place_where_quotes_would_not_hold_is_refused() {
        for (template, place) in [
            ("cat <<E\n{item}\nE", "here-document"),
            ("cat <<-{item}", "here-document"),
            ("p \"`cat {item}`\"", "backticks"),
            ("p ${x:-{item}}", "${...}"),
            ("p $(({item} + 1))", "arithmetic"),
            (r"p $'\'' {item}", "$'...'"),
            ("p \"$(case a in a) p {item};; esac)\"", "`case`"),
            ("p \"$\\\n(p {item})\"", "two lines"),
            ("p \"$$(p {item})\"", "`$$`"),
            ("p \"{item}", "left open"),
            ("find . -exec /bin/sh -ec 'cat {item}' ;", "once more"),
            ("bash -euo pipefail -c \"cat {item} ${x:-\"\"}\"", "once more"),
            ("if true; then eval cat {item}; fi", "once more"),
        ] {
            let error = Command::parse("run", template, false).err().expect(template);
            assert!(error.message().contains(place), "{template}: {error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_item_changes_how_the_rest_of_a_command_is_read(
            template in r##"(\{item\}|\$\(|\$\{|<<|case |sh -c |[ -$'();<>=\\`{}\n語a]){0,14}"##,
        ) {
            fuzz(template.as_bytes());
        }
    }
}
