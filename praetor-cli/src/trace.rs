//! `tracing` output, on stderr, for `-v` and `PRAETOR_LOG`.

use std::io;

use praetor_core::{Error, ErrorKind, Result};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::terminal::Text;

pub(crate) fn start(verbosity: u8) -> Result<()> {
    let chosen = std::env::var("PRAETOR_LOG").ok().filter(|filter| !filter.is_empty());
    let ours = |level| Targets::new().with_target("praetor", level);
    let filter = match (verbosity, chosen) {
        (0, None) => return Ok(()),
        (0, Some(filter)) => filter.parse().map_err(|why| {
            Error::new(ErrorKind::Usage, format!("PRAETOR_LOG cannot be read: {why}"))
                .with_hint("write a level, or a list such as `warn,praetor_sandbox=debug`")
        })?,
        (1, _) => ours(Level::INFO),
        (2, _) => ours(Level::DEBUG),
        _ => ours(Level::TRACE),
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(|| SanitizedStderr);
    let started = tracing_subscriber::registry().with(lines).with(filter).try_init();
    started.map_err(|why| Error::new(ErrorKind::Host, why.to_string()))
}

/// Makes control codes harmless, since a log record may quote a task. Each write is one record.
struct SanitizedStderr;

impl io::Write for SanitizedStderr {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        let text = praetor_core::printable(String::from_utf8_lossy(record).trim_end());
        Text::new().line(text.replace('\n', "\n  ")).eprint();
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
