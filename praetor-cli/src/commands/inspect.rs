//! Commands that show what a task left.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use praetor_core::{Result, Runtime, Source, printable};

use crate::terminal::{self, say};

/// A log's line may be as long as the log, so it is read in pieces of this size.
const PIECE_BYTES: u64 = 1 << 20;

pub(super) fn logs(runtime: &Runtime, source: &Source, name: &str) -> Result<()> {
    let (id, path) = runtime.log(source, name)?;
    let mut log = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return say(format!("No log found for {id}"));
        }
        opened => BufReader::new(opened?),
    };
    loop {
        let mut piece = Vec::new();
        log.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)?;
        log.by_ref().take(PIECE_BYTES).read_until(b'\n', &mut piece)?;
        let text = printable(&String::from_utf8_lossy(&piece));
        if piece.is_empty() || !terminal::print_raw(text.as_bytes())? {
            return Ok(());
        }
    }
}

pub(super) async fn diff(runtime: &Runtime, source: &Source, name: &str, raw: bool) -> Result<()> {
    let diff = runtime.diff(source, name).await?;
    if raw {
        return terminal::print_raw(diff.as_bytes()).map(drop);
    }
    let lines = diff.lines().fold(terminal::Text::new(), |text, line| {
        let style = match line.as_bytes() {
            [b'd', ..] | [b'@', b'@', ..] => terminal::BOLD,
            [b'+', ..] => terminal::GOOD,
            [b'-', ..] => terminal::BAD,
            _ => anstyle::Style::new(),
        };
        // A reviewer must see every byte that is there, colour codes and bare returns included.
        text.styled(style, line.replace('\x1b', r"\x1b").replace('\r', r"\x0d")).line("")
    });
    lines.print()
}

pub(super) async fn open(runtime: &Runtime, source: &Source, name: &str) -> Result<()> {
    say(runtime.open(source, name).await?.display())
}
