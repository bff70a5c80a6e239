//! Failures that come from an allowed `HOST:PORT` itself.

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
    let line = output.lines().rfind(|line| has_any(line, if is_full { TAKEN } else { DENIED }))?;
    let suspects = || forwarded.iter().filter(|(_, inside)| !is_full || inside.ip().is_loopback());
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
