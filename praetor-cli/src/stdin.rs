//! Text that is piped in.

use std::io::Read;

use praetor_core::{Error, ErrorKind, Result};

const LIMIT: u64 = 8 << 20;

/// Reads standard input to its end. Input over the limit is an error, so a prompt is never cut short.
pub(crate) fn read() -> Result<String> {
    let mut bytes = Vec::new();
    if std::io::stdin().take(LIMIT + 1).read_to_end(&mut bytes)? as u64 > LIMIT {
        let message = format!("standard input is over the limit of {} MiB", LIMIT >> 20);
        return Err(Error::new(ErrorKind::Invalid, message)
            .with_hint("put long material in a file of the project, and name that"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
