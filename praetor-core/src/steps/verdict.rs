//! Reads what an agent says of a result. Anything but a clear pass is not a pass.

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, PartialEq)]
pub(crate) struct Verdict {
    pub(crate) passed: bool,
    pub(crate) unreadable: bool,
    pub(crate) reason: String,
    pub(crate) hints: Vec<String>,
}

impl Verdict {
    pub(crate) fn unclear(why: &str) -> Self {
        Self { passed: false, unreadable: true, reason: why.into(), hints: Vec::new() }
    }

    /// The first verdict in JSON, else the last in plain form, provided that all of them agree.
    pub(crate) fn read(answer: &str) -> Self {
        let whole = answer.trim().trim_start_matches("```json").trim_matches('`');
        if let Some(verdict) = Self::from_json(whole).filter(|verdict| !verdict.unreadable) {
            return verdict;
        }
        let in_json: Vec<_> = answer.lines().filter_map(Self::from_json).collect();
        let is_plain = in_json.is_empty();
        let dissents = |first: &Self, line: &str| {
            // A bare `PASS` may be quoted from a test run, beside a rejection that we cannot read.
            let is_bare = is_plain && first.reason.is_empty();
            line.split(|c: char| !c.is_alphabetic()).any(|word| word == "FAIL")
                && (is_bare || line.contains("\"decision\""))
                && !Self::from_json(line).or(Self::from_line(line)).is_some_and(|it| it.passed)
        };
        let plain = answer.lines().rev().filter_map(Self::from_line);
        let mut verdicts =
            in_json.into_iter().chain(Self::from_json(whole).filter(|_| is_plain)).chain(plain);
        match verdicts.next() {
            None => Self::unclear("the reviewer gave no verdict"),
            Some(first)
                if first.passed
                    && (verdicts.any(|other| !other.passed)
                        || answer.lines().any(|line| dissents(&first, line))) =>
            {
                Self::unclear("the reviewer's verdicts disagree")
            }
            Some(first) => first,
        }
    }

    fn from_json(text: &str) -> Option<Self> {
        // A map would take a repeated key for its last value alone.
        #[derive(Deserialize)]
        struct Fields {
            decision: String,
            reason: Option<String>,
            hints: Option<Vec<String>>,
        }
        let text = undecorated(text);
        if !text.starts_with('{') || !text.contains("\"decision\"") {
            return None;
        }
        let is_alone = text.matches("\"decision\"").count() == 1;
        let read = || {
            let fields: Fields = serde_json::from_str(text).ok().filter(|_| is_alone)?;
            let (reason, hints) =
                (fields.reason.unwrap_or_default(), fields.hints.unwrap_or_default());
            Some(Self { passed: decision(&fields.decision)?, unreadable: false, reason, hints })
        };
        Some(read().unwrap_or_else(|| Self::unclear("the reviewer's verdict is malformed")))
    }

    /// `PASS|reason` or `FAIL|reason|HINT:text|…`
    fn from_line(line: &str) -> Option<Self> {
        let mut parts = undecorated(line).split('|').map(str::trim);
        let passed = decision(undecorated(parts.next()?))?;
        let (hints, reason): (Vec<_>, Vec<_>) = parts.partition(|part| part.starts_with("HINT:"));
        let hints =
            hints.iter().map(|hint| hint.trim_start_matches("HINT:").trim().into()).collect();
        Some(Self { passed, unreadable: false, reason: reason.join("; "), hints })
    }
}

/// Only in capitals: a line of quoted Python may well be `pass`.
fn decision(word: &str) -> Option<bool> {
    ["FAIL", "PASS"].iter().position(|known| *known == word.trim()).map(|position| position == 1)
}

/// A line without the Markdown that models put around it.
pub(super) fn undecorated(line: &str) -> &str {
    line.trim_matches(|c: char| c.is_whitespace() || "*_`#".contains(c))
}

/// An executor's answer on one line and without its `RESULT:` line, as `: TEXT` to end a reason with.
pub(crate) fn quoted(answer: &str) -> String {
    const MOST_CHARS: usize = 1000;
    let words = answer.lines().filter(|line| !is_bare_result(line)).flat_map(str::split_whitespace);
    match words.collect::<Vec<_>>().join(" ") {
        text if text.is_empty() => text,
        text if text.chars().count() > MOST_CHARS => format!(": {text:.MOST_CHARS$}…"),
        text => format!(": {text}"),
    }
}

/// An executor's answer without its `RESULT:` line, cut to a length that suits a commit message.
/// One that seems to hold a secret is left out whole, since no screen comes after it.
pub(crate) fn summary(answer: &str) -> String {
    const MOST_CHARS: usize = 4000;
    let lines = answer.lines().filter(|line| !is_bare_result(line));
    match lines.collect::<Vec<_>>().join("\n").trim() {
        text if super::screen::has_secret(&crate::base::printable(text)) => String::new(),
        text if text.chars().count() > MOST_CHARS => format!("{text:.MOST_CHARS$}…"),
        text => text.into(),
    }
}

fn is_bare_result(line: &str) -> bool {
    reported(line).is_some() && line.split_whitespace().count() < 3
}

/// Whether an executor's answer says that it passed or that it failed, if it says either.
pub(crate) fn reported(answer: &str) -> Option<bool> {
    let in_json = answer.lines().find_map(|line| {
        let value = serde_json::from_str::<Value>(undecorated(line)).ok()?;
        decision(&value.get("result")?.as_str()?.to_uppercase())
    });
    let in_text = || {
        answer.lines().find_map(|line| {
            let line = undecorated(line).to_uppercase();
            let rest = undecorated(undecorated(line.strip_prefix("RESULT")?).strip_prefix(':')?);
            decision(rest.split(|c: char| !c.is_alphabetic()).next()?)
        })
    };
    in_json.or_else(in_text)
}

/// A rejection in any form, before or after any other text, keeps an answer from passing.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    quoted(&text);
    let Verdict { passed, unreadable, .. } = Verdict::read(&text);
    assert!(!(passed && unreadable));
    assert!(!passed || text.contains("PASS") || text.contains("\\u"));
    for rejection in ["FAIL|no", r#"{"decision":"FAIL"}"#, "{\n  \"decision\": \"FAIL\"\n}"] {
        assert!(!Verdict::read(&format!("{text}\n{rejection}")).passed);
        assert!(!Verdict::read(&format!("{rejection}\n{text}")).passed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_pass_passes() {
        for answer in [
            r#"{"decision":"PASS","reason":"fine","hints":[]}"#,
            "The test that printed FAIL is mended.\nPASS|all green",
            "Looks right.\n```json\n{\"decision\": \"PASS\"}\n```",
            "```json\n{\n  \"decision\": \"PASS\",\n  \"reason\": \"fine\"\n}\n```",
            "PASS|fine",
            "PASS|it used to FAIL",
            "It used to FAIL.\n{\"decision\":\"PASS\",\"reason\":\"no FAIL now\"}",
            "I read it.\n**PASS**\n",
            "{\"decision\":\"PASS\"}\nPASS",
        ] {
            assert!(Verdict::read(answer).passed, "{answer}");
        }
        for answer in [
            "",
            "I would PASS this.",
            "    pass",
            "PASSABLE|fine",
            r#"{"decision":"MAYBE"}"#,
            r#"{"decision":true}"#,
            r#"{"decision":"PASS","hints":"none"}"#,
            r#"{"decision":"PASS""#,
            r#"{"decision":"FAIL","decision":"PASS"}"#,
            "{\"decision\":\"PASS\"}\nFAIL|on second thought",
            "{\"decision\":\"PASS\"}\n{\"decision\":\"FAIL\"}",
            "FAIL|wrong\nPASS|fine",
            "The tests print:\nPASS\nBut:\n```json\n{\n  \"decision\": \"FAIL\"\n}\n```",
            "The tests print:\nPASS\nMy verdict: FAIL",
            "{\"decision\":\"PASS\"}\nOr rather {\"decision\":\"FAIL\"}",
            r#"{"decision":"FAIL","\u0064ecision":"PASS"}"#,
            "{\"decision\":\"FAIL\", \"reason\": \nPASS",
        ] {
            assert!(!Verdict::read(answer).passed, "{answer}");
        }
    }

    #[test]
    fn a_rejection_keeps_its_reason_and_hints() {
        let expected = Verdict {
            passed: false,
            unreadable: false,
            reason: "off by one".into(),
            hints: vec!["use <".into()],
        };
        assert_eq!(Verdict::read("FAIL|off by one|HINT: use <"), expected);
        assert_eq!(
            Verdict::read(r#"{"decision":"FAIL","reason":"off by one","hints":["use <"]}"#),
            expected
        );
    }

    #[test]
    fn an_executor_fails_only_by_saying_so() {
        for answer in ["RESULT: FAIL", "**Result:** fail, sadly", "ok\n{\"result\":\"FAIL\"}"] {
            assert_eq!(reported(answer), Some(false), "{answer}");
        }
        for answer in
            ["", "**RESULT: PASS**", "RESULT: PASS\nRESULT: FAIL", "Result: failure fixed"]
        {
            assert_ne!(reported(answer), Some(false), "{answer}");
        }
    }
}
