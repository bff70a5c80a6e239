//! The notice that a subscription's usage limit is reached, which a program may pass off as an answer.

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use praetor_turn::{AgentError, ErrorKind};

const OPENINGS: &[&str] = &[
    "you've hit your",
    "you've reached your",
    "claude ai usage limit reached",
    "claude usage limit reached",
    "usage limit reached",
    "5-hour limit reached",
    "weekly limit reached",
];

/// The error that `text` stands for, if it is such a notice and nothing else. A model's answer may
/// well speak of limits.
pub(crate) fn limit_notice(text: &str, now: Timestamp) -> Option<AgentError> {
    let text = Some(text.trim()).filter(|text| text.len() < 400 && !text.contains('\n'))?;
    let lower = text.to_lowercase().replace('’', "'");
    let words = lower.trim_start_matches("error: ");
    let is_notice = OPENINGS.iter().any(|it| words.starts_with(it)) && words.contains(" limit");
    let mut error = is_notice.then(|| AgentError::new(ErrorKind::RateLimit, text))?;
    let end = in_seconds(words).or_else(|| resets(words, now)).or_else(|| try_again(words, now));
    error.resets_at = end.and_then(|time| time.try_into().ok());
    Some(error)
}

/// Claude Code's "…|1900000000".
fn in_seconds(words: &str) -> Option<Timestamp> {
    Timestamp::from_second(words.rsplit_once('|')?.1.parse().ok()?).ok()
}

/// Claude Code's "resets 4pm (utc)". In any other zone, only its own event tells the time.
fn resets(words: &str, now: Timestamp) -> Option<Timestamp> {
    let time = words.split_once("resets ")?.1.split_once(" (utc)")?.0;
    let time = Time::strptime("%I:%M%p", time).or_else(|_| Time::strptime("%I%p", time)).ok()?;
    let today = TimeZone::UTC.to_datetime(now).date().to_datetime(time);
    let today = TimeZone::UTC.to_timestamp(today).ok()?;
    if today > now { Some(today) } else { today.checked_add(24.hours()).ok() }
}

/// Codex's "try again at 4:05 pm" or "try again at jan 2nd, 2027 4:05 pm". Only a login has such
/// limits, and Codex with a login is run in UTC.
pub(crate) fn try_again(words: &str, now: Timestamp) -> Option<Timestamp> {
    let when = words.split_once("try again at ")?.1.split('.').next()?;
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
