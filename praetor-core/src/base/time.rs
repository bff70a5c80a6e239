//! Times as text.

use std::time::SystemTime;

use jiff::Timestamp;

/// A time as task files and `status --json` write it: in UTC, with microseconds or none.
pub(crate) fn format_time(time: Timestamp) -> String {
    if time.subsec_microsecond() == 0 { format!("{time:.0}") } else { format!("{time:.6}") }
}

/// A time for people: in UTC, to the second.
pub(crate) fn format_instant(time: SystemTime) -> String {
    format!("{:.0}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}
