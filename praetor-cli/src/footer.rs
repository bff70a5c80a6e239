//! Lines at the bottom of a terminal that are redrawn in place, while others scroll above them.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};

use terminal_size::{Height, Width, terminal_size_of};

/// What is drawn on stderr now.
static FOOTER: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// Whether a stream is a terminal whose cursor can be moved.
pub(crate) fn can_redraw(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_some_and(|kind| kind != "dumb")
}

/// Whether a footer can be shown. With tracing on, log lines would be drawn over.
pub(crate) fn is_possible() -> bool {
    can_redraw(&io::stderr())
        && tracing::level_filters::LevelFilter::current() < tracing::Level::INFO
}

/// The columns and rows of stderr.
pub(crate) fn size() -> (usize, usize) {
    size_of(io::stderr()).unwrap_or((80, 24))
}

pub(crate) fn size_of(stream: impl std::os::fd::AsFd) -> Option<(usize, usize)> {
    terminal_size_of(stream).map(|(Width(columns), Height(rows))| (columns.into(), rows.into()))
}

/// The terminal codes that erase lines which were just written.
pub(crate) fn erase_codes(drawn: &[u8]) -> Vec<u8> {
    match drawn.iter().filter(|byte| **byte == b'\n').count() {
        0 => Vec::new(),
        lines => format!("\r\x1b[{lines}A\x1b[J").into_bytes(),
    }
}

/// Replaces the footer with lines that fit the terminal.
pub(crate) fn replace(new: Vec<u8>) {
    let mut drawn = FOOTER.lock().unwrap_or_else(PoisonError::into_inner);
    if *drawn != new {
        let _ = io::stderr().write_all(&[&erase_codes(&drawn), &new[..]].concat());
        *drawn = new;
    }
}

pub(crate) fn write_above(lines: &[u8]) {
    let drawn = FOOTER.lock().unwrap_or_else(PoisonError::into_inner);
    let _ = io::stderr().write_all(&[&erase_codes(&drawn), lines, &drawn].concat());
}
