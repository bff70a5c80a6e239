//! Reads a reviewer's choice among changes. Anything but one clear choice is none.

use serde_json::{Value, json};

use super::verdict::undecorated;
use crate::model::Preference;

/// A reason is shown in one line of a table.
const REASON_CHARS: usize = 1000;

pub(super) fn schema(choices: &[String]) -> Value {
    json!({
        "type": "object",
        "properties": {"choice": {"type": "string", "enum": choices}, "reason": {"type": "string"}},
        "required": ["choice", "reason"],
        "additionalProperties": false,
    })
}

/// The choice in an answer, or why there is none.
pub(super) fn read(answer: &str, choices: &[String]) -> Result<Preference, &'static str> {
    let whole = answer.trim().trim_start_matches("```json");
    let parse = |text| serde_json::from_str::<Preference>(undecorated(text)).ok();
    let mut all = [whole].into_iter().chain(answer.lines()).filter_map(parse).map(|it| {
        let reason = it.reason.split_whitespace().collect::<Vec<_>>().join(" ");
        Preference {
            choice: it.choice.trim().to_uppercase(),
            reason: format!("{reason:.REASON_CHARS$}"),
        }
    });
    match all.next() {
        None => Err("the reviewer gave no choice"),
        Some(first) if all.any(|it| it.choice != first.choice) => {
            Err("the reviewer's choices disagree")
        }
        Some(first) if choices.contains(&first.choice) => Ok(first),
        Some(_) => Err("the reviewer chose a change that it was not shown"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_clear_choice_of_a_shown_change_counts() {
        let choices = ["A", "B"].map(String::from);
        for (answer, expected) in [
            ("Thinking.\n`{\"choice\": \"b\", \"reason\": \"tidy\"}`", Ok("B")),
            ("```json\n{\n  \"choice\": \"A\"\n}\n```", Ok("A")),
            ("{\"choice\": \"A\"}\n{\"choice\": \"B\"}", Err("disagree")),
            ("{\"choice\": \"A\", \"choice\": \"B\"}", Err("no choice")),
            ("{\"choice\": \"C\"}", Err("not shown")),
            ("A is the best.", Err("no choice")),
        ] {
            match (read(answer, &choices), expected) {
                (Ok(found), Ok(choice)) => assert_eq!(found.choice, choice),
                (Err(why), Err(words)) => assert!(why.contains(words), "{answer}: {why}"),
                (found, _) => panic!("{answer}: {found:?}"),
            }
        }
    }
}
