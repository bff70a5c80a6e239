//! Recognises the notice that a subscription's usage limit is reached. A program may print it as if
//! it were the model's answer.

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use praetor_turn::{AgentError, ErrorKind};

use crate::failure::kind_of_account_fault;

const NOTICE_PREFIXES: &[&str] = &[
    "you've hit your",
    "you've reached your",
    "claude ai usage limit reached",
    "claude usage limit reached",
    "usage limit reached",
    "5-hour limit reached",
    "weekly limit reached",
];

/// A rate-limit error if all of `text` is such a notice. An answer that merely mentions limits is
/// not one.
pub(crate) fn limit_notice(text: &str, now: Timestamp) -> Option<AgentError> {
    let text = Some(text.trim()).filter(|text| text.len() < 400 && !text.contains('\n'))?;
    let lower = text.to_lowercase().replace('’', "'");
    let notice = lower.trim_start_matches("error: ");
    let is_notice =
        NOTICE_PREFIXES.iter().any(|it| notice.starts_with(it)) && notice.contains(" limit");
    // A spending limit is worded alike, but does not end within hours.
    let is_notice = is_notice && kind_of_account_fault(notice).is_none();
    let mut error = is_notice.then(|| AgentError::new(ErrorKind::RateLimit, text))?;
    let end = reset_from_epoch(notice)
        .or_else(|| reset_from_time_of_day(notice, now))
        .or_else(|| try_again(notice, now));
    error.resets_at = end.and_then(|time| time.try_into().ok());
    Some(error)
}

/// Reads the Unix time in Claude Code's "…|1900000000".
fn reset_from_epoch(notice: &str) -> Option<Timestamp> {
    Timestamp::from_second(notice.rsplit_once('|')?.1.parse().ok()?).ok()
}

/// Reads Claude Code's "resets 4pm (utc)". In other time zones, the time comes only from its
/// `rate_limit_event`.
fn reset_from_time_of_day(notice: &str, now: Timestamp) -> Option<Timestamp> {
    let time = notice.split_once("resets ")?.1.split_once(" (utc)")?.0;
    let time = Time::strptime("%I:%M%p", time).or_else(|_| Time::strptime("%I%p", time)).ok()?;
    let today = TimeZone::UTC.to_datetime(now).date().to_datetime(time);
    let today = TimeZone::UTC.to_timestamp(today).ok()?;
    if today > now { Some(today) } else { today.checked_add(24.hours()).ok() }
}

/// Reads Codex's "try again at 4:05 pm" or "try again at jan 2nd, 2027 4:05 pm". Only a login has
/// such limits, and Codex with a login is run in UTC.
pub(crate) fn try_again(notice: &str, now: Timestamp) -> Option<Timestamp> {
    let when = notice.split_once("try again at ")?.1.split('.').next()?;
    let time = match when.split_once(", ") {
        Some((day, rest)) => {
            let day = day.trim_end_matches(char::is_alphabetic);
            DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok()?
        }
        None => {
            let today = TimeZone::UTC.to_datetime(now).date();
            today.to_datetime(Time::strptime("%I:%M %p", when).ok()?)
        }
    };
    // The seconds are cut off, so the limit may last until the next minute.
    TimeZone::UTC.to_timestamp(time).ok()?.checked_add(1.minute()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_says_when_it_ends_and_an_answer_is_none() {
        let now = "2030-05-06T07:00:00Z".parse().unwrap();
        let end = |text| {
            let end = limit_notice(text, now)?.resets_at;
            Some(end.map_or(String::new(), |at| Timestamp::try_from(at).unwrap().to_string()))
        };
        for (text, expected) in [
            ("Claude AI usage limit reached|86400", Some("1970-01-02T00:00:00Z")),
            ("You've hit your session limit · resets 4pm (UTC)", Some("2030-05-06T16:00:00Z")),
            ("You've hit your limit · resets 6:30am (UTC)", Some("2030-05-07T06:30:00Z")),
            ("You’ve hit your usage limit. Try again at 4:05 PM.", Some("2030-05-06T16:06:00Z")),
            ("5-hour limit reached ∙ resets 語 (|", Some("")),
            ("I added the message \"Usage limit reached\".", None),
            ("Usage limit reached is now shown.\nThe tests pass.", None),
        ] {
            assert_eq!(end(text).as_deref(), expected, "{text}");
        }
    }
}
