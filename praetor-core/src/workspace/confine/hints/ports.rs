//! Failures that come from an allowed `HOST:PORT` itself, or from sharing the machine's ports.

use std::net::SocketAddr;

use praetor_sandbox::Level;

use super::{has_any, names};
use crate::base::text;

/// What programs print when their port is taken.
const TAKEN: &[&str] = &["already in use", "address in use", "addrinuse"];

/// What they print when Landlock or Seatbelt stops a connection.
const DENIED: &[&str] = &["permission denied", "eacces", "not permitted", "eperm"];

/// `forwarded` has each allowed `HOST:PORT`, and the address that stands for it at level `full`.
pub(super) fn hint(
    level: Level,
    forwarded: &[(String, SocketAddr)],
    output: &str,
) -> Option<String> {
    let (output, is_full) = (output.to_lowercase(), level == Level::Full);
    let shares_ports = level == Level::Seatbelt;
    if shares_ports && has_any(&output, TAKEN) {
        return Some(format!(
            "at level {level}, tasks share this machine's ports with each other and with your own \
             programs; let the server choose a free port, or pass `--max-parallel 1`"
        ));
    }
    let line = output.lines().rfind(|line| has_any(line, if is_full { TAKEN } else { DENIED }))?;
    let is_suspect = |inside: &SocketAddr| match inside.ip().is_loopback() {
        true => !shares_ports,
        false => !is_full,
    };
    let suspects = || forwarded.iter().filter(|(_, inside)| is_suspect(inside));
    let is_named = |inside: &SocketAddr| names(&output, &inside.port().to_string());
    let mut blamed: Vec<_> = suspects().filter(|(_, inside)| is_named(inside)).collect();
    // Python names no port. A line with a number that could be one is about another port.
    let has_port = line.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 3);
    if blamed.is_empty() && !has_port && (is_full || output.contains("connect")) {
        blamed.extend(suspects());
    }
    let mut entries: Vec<_> = blamed.into_iter().map(|(entry, _)| entry.clone()).collect();
    entries.dedup();
    let entries = text::enumerate(&Some(entries).filter(|entries| !entries.is_empty())?);
    Some(match is_full {
        true => format!(
            "`allow-host` lists {entries}, so inside the sandbox that port is taken and leads to \
             your machine; give the task's own server another port, or remove the entry"
        ),
        false => format!(
            "at level {level}, only clients that use the proxy reach {entries}, since a port cannot \
             be opened for one address alone; plain TCP needs level full"
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_seatbelt_a_taken_port_is_explained_and_a_local_entry_is_not_blamed() {
        let taken = "Error: listen EADDRINUSE: address already in use :::3000";
        assert!(hint(Level::Seatbelt, &[], taken).unwrap().contains("choose a free port"));
        assert_eq!(hint(Level::Full, &[], taken), None);

        let entry = |name: &str, inside: &str| [(name.to_owned(), inside.parse().unwrap())];
        let (local, denied) = (entry("localhost:5432", "127.0.0.1:5432"), "connect EPERM :5432");
        assert_eq!(hint(Level::Seatbelt, &local, denied), None);
        assert!(hint(Level::Landlock, &local, denied).is_some());
        assert!(hint(Level::Seatbelt, &entry("db.test:5432", "10.0.0.9:5432"), denied).is_some());
    }
}
