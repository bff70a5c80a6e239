//! Text that is piped in.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use praetor_core::{Error, ErrorKind, Result};

const LIMIT: u64 = 8 << 20;

/// Reads standard input to its end. Input over the limit is an error, so a prompt is never cut short.
pub(crate) fn read() -> Result<String> {
    let bytes = read_limited(
        io::stdin(),
        "standard input",
        "put long material in a file of the project, and name that",
    )?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Reads a list from a file, from a named pipe, or without a path from standard input.
pub(crate) fn read_list(path: Option<&Path>) -> Result<Vec<u8>> {
    let hint = "split the list, and add each part";
    let Some(path) = path else { return read_limited(io::stdin(), "standard input", hint) };
    let name = path.display().to_string();
    read_limited(File::open(path).map_err(|why| unreadable(&name, &why))?, &name, hint)
}

fn read_limited(input: impl Read, name: &str, hint: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = input.take(LIMIT + 1).read_to_end(&mut bytes);
    if read.map_err(|why| unreadable(name, &why))? as u64 > LIMIT {
        let message = format!("{name} is over the limit of {} MiB", LIMIT >> 20);
        return Err(Error::new(ErrorKind::Invalid, message).with_hint(hint));
    }
    Ok(bytes)
}

fn unreadable(name: &str, why: &io::Error) -> Error {
    Error::new(ErrorKind::Host, format!("cannot read {name}: {why}"))
}
