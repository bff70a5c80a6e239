//! Everything that is printed passes through here, and is cleaned of control codes on the way.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};
use praetor_core::{Error, Result, Status, printable};
use rustix::event::{PollFd, PollFlags, poll};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::footer;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();

/// How many errors of one command are shown.
const ERRORS_SHOWN: usize = 20;

pub(crate) fn colour(status: Status) -> Style {
    match status {
        Status::Done => GOOD,
        Status::Running => AnsiColor::Cyan.on_default(),
        Status::PendingMerge => WARNING,
        Status::Failed | Status::Blocked | Status::MergeFailed => BAD,
        _ => Style::new(),
    }
}

/// Text in which the only control codes are our own colours.
#[derive(Default)]
#[must_use]
pub(crate) struct Text(String);

impl Text {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn plain(self, text: impl Display) -> Self {
        self.styled(Style::new(), text)
    }

    pub(crate) fn styled(mut self, style: Style, text: impl Display) -> Self {
        let _ = write!(self.0, "{style}{}{style:#}", printable(&text.to_string()));
        self
    }

    pub(crate) fn then(self, more: Self) -> Self {
        Self(self.0 + &more.0)
    }

    /// Ends a line.
    pub(crate) fn line(self, text: impl Display) -> Self {
        self.plain(text).plain('\n')
    }

    /// Adds details under the previous line. They are indented, so that a task's text cannot be
    /// mistaken for praetor's own.
    pub(crate) fn detail(self, text: &str) -> Self {
        let text = printable(text);
        text.lines().fold(self, |all, line| all.styled(DIM, format!("  {line}")).line(""))
    }

    pub(crate) fn note(self, message: impl Display) -> Self {
        let message = printable(&message.to_string()).replace('\n', "\n  ");
        self.styled(BOLD, "note: ").line(message)
    }

    /// Prints a command's answer. A reader that has gone away is no error.
    pub(crate) fn print(self) -> Result<()> {
        let mut stdout = anstream::stdout().lock();
        ignore_broken_pipe(stdout.write_all(self.0.as_bytes()).and_then(|()| stdout.flush()))
            .map(drop)
    }

    /// Prints on stderr. A failed write is ignored, so that it cannot stop a run.
    pub(crate) fn eprint(self) {
        footer::write_above(&self.for_stderr());
    }

    fn for_stderr(self) -> Vec<u8> {
        self.encode(stderr_colours())
    }

    pub(crate) fn encode(self, colours: anstream::ColorChoice) -> Vec<u8> {
        let mut stream = anstream::AutoStream::new(Vec::new(), colours);
        let _ = stream.write_all(self.0.as_bytes());
        stream.into_inner()
    }

    /// Keeps the first `rows` lines, each cut to `columns`.
    pub(crate) fn fit(self, columns: usize, rows: usize) -> Self {
        let mut fitted = String::new();
        for line in self.0.lines().take(rows) {
            let line = line.replace('\t', " ");
            let is_long = anstream::adapter::strip_str(&line).to_string().width() > columns;
            let (mut used, mut in_code) = (usize::from(is_long), false);
            for character in line.chars() {
                in_code |= character == '\x1b';
                used += if in_code { 0 } else { character.width().unwrap_or(0) };
                fitted.extend((in_code || used <= columns).then_some(character));
                in_code &= character != 'm';
            }
            fitted += if is_long { "…\n" } else { "\n" };
        }
        Self(fitted)
    }
}

fn stderr_colours() -> anstream::ColorChoice {
    anstream::AutoStream::choice(&io::stderr())
}

/// Replaces the footer. An empty text removes it.
pub(crate) fn show_footer(text: Text) {
    let (columns, rows) = footer::size();
    footer::replace(text.fit(columns, rows.saturating_sub(1)).for_stderr());
}

/// Prints one line of a command's answer.
pub(crate) fn say(line: impl Display) -> Result<()> {
    Text::new().line(line).print()
}

/// False once stdout is a pipe that nobody reads, even if nothing is written to it.
pub(crate) fn has_reader() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    !matches!(poll(&mut watched, Some(&Default::default())), Ok(1..))
}

/// Prints bytes as they are. Returns whether anyone still reads.
pub(crate) fn print_raw(bytes: &[u8]) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    ignore_broken_pipe(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

/// Prints a value as one line of JSON.
pub(crate) fn print_serialized(value: &impl serde::Serialize) -> Result<()> {
    print_json(&(serde_json::to_string(value).map_err(io::Error::from)? + "\n"))
}

/// Prints JSON, with the control codes that JSON leaves bare escaped too.
pub(crate) fn print_json(json: &str) -> Result<()> {
    if json.is_ascii() && !json.contains('\x7f') {
        return print_raw(json.as_bytes()).map(drop);
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                escaped += &format!("\\u{:04x}", u32::from(character))
            }
            _ => escaped.push(character),
        }
    }
    print_raw(escaped.as_bytes()).map(drop)
}

fn ignore_broken_pipe(outcome: io::Result<()>) -> Result<bool> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        other => Ok(other.map(|()| true)?),
    }
}

pub(crate) fn report(error: &Error) {
    let mut errors = error.all();
    for (position, error) in errors.by_ref().take(ERRORS_SHOWN).enumerate() {
        let gap = Text::new().plain(if position == 0 { "" } else { "\n" });
        diagnostic(gap.styled(BAD.bold(), "error:"), error).eprint();
    }
    if let more @ 1.. = errors.count() {
        Text::new().line(format!("\n… and {more} more errors")).eprint();
    }
}

pub(crate) fn warn(warning: &Error) {
    diagnostic(Text::new().styled(WARNING.bold(), "warning:"), warning).eprint();
}

pub(crate) fn note(message: impl Display) {
    Text::new().note(message).eprint();
}

fn diagnostic(label: Text, error: &Error) -> Text {
    let mut text = label.line(format!(" {}", error.message()));
    if let Some(place) = error.place() {
        let path = relative_path(&place.path).display();
        text = text.line(format!(" --> {path}:{}:{}", place.line, place.column));
    }
    match error.hint().filter(|hint| !hint.is_empty()) {
        Some(hint) => text.styled(BOLD, "help: ").line(hint.trim_end()),
        None => text,
    }
}

/// The path relative to the working folder, or unchanged if it lies outside.
pub(crate) fn relative_path(path: &Path) -> &Path {
    let here = std::env::current_dir().ok();
    here.and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path)
}
