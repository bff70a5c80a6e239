//! Which refused hosts a failure is due to. Programs report usage and look for updates all the
//! time, so a refusal counts only if the output shows that it mattered.

use super::{ASIDES, has_any, last_failure, names, prose, remedy};
use crate::base::text;
use crate::config::registries::{REGISTRIES, Registry};
use crate::workspace::Machine;

/// What programs print when a proxy turns them down, often with no host's name.
#[rustfmt::skip]
const REFUSALS: &[&str] = &[
    "403 forbidden", "403: forbidden", "e403", "error: 403", "error 403", "response 403", "(403)",
    "tunnel", "proxyerror", "fetch failed", "the sandbox's list of hosts",
];

/// Words of any complaint about a host.
#[rustfmt::skip]
const COMPLAINTS: &[&str] = &[
    "403", "cannot", "could not", "couldn't", "denied", "error", "fail", "forbidden", "refused",
    "unable", "unreachable",
];

/// What programs print that know nothing of the proxy, and so find no host at all.
const NO_DNS: &[&str] = &[
    "unknown host",
    "unknownhost",
    "name resolution",
    "service not known",
    "eai_again",
    "enotfound",
];

/// Marks of a request that no build depends on, in a host's name or in a line about it.
#[rustfmt::skip]
const CHATTER: &[&str] = &[
    "analytics", "telemetry", "metrics", "sentry", "statsig", "for update", "update check",
    "update-check", "updates.", "new version", "newer version", "latest version", "version check",
];

/// The hint for the refused hosts that mattered, and for a registry whose tool was kept offline.
pub(super) fn hint(machine: &Machine, refused: &[String], output: &str) -> Option<String> {
    let is_about_network =
        |line: &str| has_any(line, REFUSALS) || refused.iter().any(|entry| names_host(line, entry));
    let lines: Vec<_> = last_failure(output, is_about_network).into_iter().map(|it| it.0).collect();
    let is_aside = |line: &str| has_any(&prose(line), ASIDES) || has_any(line, CHATTER);
    let serious = || lines.iter().enumerate().filter(|(_, line)| !is_aside(line));
    let says = |messages| lines.iter().any(|line| has_any(line, messages));

    let mattered = |entry: &&String| {
        let is_named = serious().any(|(at, line)| {
            let cause_follows = lines[at..].iter().take(6).any(|next| has_any(next, REFUSALS));
            names_host(line, entry) && (has_any(line, COMPLAINTS) || cause_follows)
        });
        is_named || registry_of(machine, entry).is_some_and(|it| says(it.failure_messages))
    };
    let mut blamed: Vec<_> = refused.iter().filter(mattered).cloned().collect();
    // A script that goes on after curl has failed, and then fails a test, did not need the answer.
    let was_survived = |at: usize| {
        lines[at].starts_with("curl:") && lines[at + 1..].iter().any(|it| it.contains("fail"))
    };
    if blamed.is_empty() && serious().any(|(at, line)| has_any(line, REFUSALS) && !was_survived(at))
    {
        let is_chatter = |entry: &String| {
            has_any(entry, CHATTER) || lines.iter().any(|it| names_host(it, entry) && is_aside(it))
        };
        blamed.extend(refused.iter().filter(|entry| !is_chatter(entry)).cloned());
    }
    if !blamed.is_empty() {
        return Some(describe(machine, &blamed));
    }

    let environment = machine.project().environment();
    let is_needed = |registry: &&Registry| {
        let is_not_found = |line: &str| {
            has_any(line, NO_DNS)
                && registry.own_hosts(environment).iter().any(|it| names(line, it))
        };
        (says(registry.offline_messages) || serious().any(|(_, line)| is_not_found(line)))
            && !machine.allows_registry(registry.name)
    };
    let needed: Vec<_> = REGISTRIES.iter().filter(is_needed).map(|it| it.name).collect();
    (!needed.is_empty()).then(|| {
        format!(
            "tasks cannot reach the {} registry; {}",
            needed.join(" or the "),
            remedy(machine, needed)
        )
    })
}

/// The hint for every refused host, whether or not it mattered.
pub(crate) fn any_refusal(machine: &Machine, refused: &[String]) -> Option<String> {
    (!refused.is_empty()).then(|| describe(machine, refused))
}

fn describe(machine: &Machine, entries: &[String]) -> String {
    let words = entries.iter().map(|it| registry_of(machine, it).map_or(&**it, |it| it.name));
    format!("the sandbox refused {}; {}", text::enumerate(entries), remedy(machine, words))
}

/// The registry whose name would allow a host.
fn registry_of(machine: &Machine, entry: &String) -> Option<&'static Registry> {
    REGISTRIES.iter().find(|it| it.own_hosts(machine.project().environment()).contains(entry))
}

/// Whether a line names `HOST`, or both parts of `HOST:PORT`.
fn names_host(line: &str, entry: &str) -> bool {
    match entry.rsplit_once(':').filter(|_| !entry.ends_with(']')) {
        Some((host, port)) => names(line, host) && names(line, port),
        None => names(line, entry),
    }
}
