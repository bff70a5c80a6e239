//! What praetor writes about a result, and about a branch's rules.

use praetor_core::pull_requests::Submission;

use super::STATUS;
use crate::forge::{self, MAX_BODY_BYTES, Place, Rules, cut, inert};
use crate::issues;

/// The markers around praetor's section of a description. Inert text can hold neither.
const BEGIN: &str = "<!-- praetor:begin (edits up to praetor:end are overwritten) -->";
const END: &str = "<!-- praetor:end -->";

/// A new description, which is `body` between the markers.
pub(super) fn marked(body: &str) -> String {
    spliced("", body, "").unwrap_or_default()
}

/// `description` with `body` in its marked section. `None` if it is to stay as it is, as when a
/// person has removed the markers.
pub(super) fn rewritten(description: &str, body: &str) -> Option<String> {
    let (before, rest) = description.rsplit_once(BEGIN)?;
    let (_, after) = rest.split_once(END)?;
    spliced(before, body, after).filter(|new| new != description)
}

/// Only `body` is cut to fit the forge's limit. `None` if the rest leaves no room.
fn spliced(before: &str, body: &str, after: &str) -> Option<String> {
    let (head, tail) = (format!("{before}{BEGIN}\n\n"), format!("\n\n{END}{after}"));
    let room = MAX_BODY_BYTES.checked_sub(head.len() + tail.len())?;
    Some(format!("{head}{}{tail}", cut(body, room)))
}

/// The body of a pull request. All that praetor did not write itself is inert.
pub(super) fn body(submission: &Submission) -> String {
    let Submission { task, summary, description, agent, checks, review, spent, commit, .. } =
        submission;
    let (line, block) = (|text| inert(text, Place::Line), |text| inert(text, Place::Block));
    let mut parts = Vec::new();
    // With "closes", a forge could close the issue at a merge into the branch of another task.
    if let Some(page) = submission.origin.as_ref().and_then(issues::page) {
        parts.push(format!("For the issue {page}"));
    }
    if let Some((_, url)) = submission.replaces.last() {
        parts.push(format!("It replaces {url}, which has the earlier reviews."));
    }
    for (heading, text) in [("Summary", summary), ("Task", description)] {
        if !text.trim().is_empty() {
            parts.push(format!("### {heading}\n\n{}", block(text)));
        }
    }
    let rows = checks.iter().map(|check| {
        let result = match (check.passed(), check.flaky) {
            (true, _) if check.name == "verify" && submission.is_proved => {
                "failed before, passes now"
            }
            (true, false) => "passed",
            (true, true) => "passed when it ran again",
            (false, _) => "failed, and is optional",
        };
        format!("\n| {} | {} | {result} |", line(&check.name), line(&check.command))
    });
    parts.push(match rows.collect::<String>() {
        rows if rows.is_empty() => {
            "### Checks\n\nNothing checked this: the task has no `verify`, and no gate applies."
                .into()
        }
        rows => format!(
            "### Checks\n\nOn {commit:.10}:\n\n| Check | Command | Result |\n|---|---|---|{rows}"
        ),
    });
    // The table of checks has said the others.
    let cautions =
        submission.cautions.iter().filter(|it| !matches!(it.kind, "unchecked" | "flaky"));
    let cautions: String = cautions.map(|it| format!("\n- {}", line(&it.text))).collect();
    if !cautions.is_empty() {
        parts.push(format!("### Read with care\n{cautions}"));
    }
    if let Some((reviewer, reason)) = review {
        parts.push(format!(
            "### Review\n\nPassed by the agent {}:\n\n{}",
            line(reviewer),
            block(reason)
        ));
    }
    let cost = match spent.tokens() {
        0 if spent.cost.is_none() => "no tokens were counted".into(),
        _ => format!(
            "cost {spent}, for {} tokens in and {} out",
            spent.input_tokens, spent.output_tokens
        ),
    };
    let maker =
        if agent == "run" { "a command".into() } else { format!("the agent {}", line(agent)) };
    parts.push(format!(
        "---\n\nOpened by praetor for the task {}, and made by {maker}; {cost}.",
        line(task.as_str())
    ));
    parts.join("\n\n")
}

/// The line beside the commit status.
pub(super) fn status(submission: &Submission) -> String {
    let passed: Vec<_> =
        submission.checks.iter().filter(|it| it.passed()).map(|it| it.name.as_str()).collect();
    match passed[..] {
        [] => "Screened; no check applies".into(),
        _ => format!("Passed: {}", passed.join(", ")),
    }
}

/// How the rules of `base` let the forge land what nobody has checked.
pub(super) fn warnings(base: &str, rules: &Rules) -> Vec<String> {
    let mut warnings = Vec::new();
    let remedy =
        "require pull requests to be up to date, or use a merge queue with required checks";
    match rules.can_land_unchecked() {
        Some(false) => {}
        Some(true) => warnings.push(format!(
            "the rules of {base} let the forge merge a pull request that is behind it, and so land a \
             tree that nobody checked; {remedy}"
        )),
        None => warnings.push(format!(
            "the token may not see whether {base} takes only pull requests that are up to date; if \
             it takes others, the forge can land a tree that nobody checked"
        )),
    }
    let is_required = rules.required_checks.iter().any(|name| forge::matches(name, STATUS));
    if rules.queue && is_required {
        warnings.push(format!(
            "the merge queue of {base} requires {STATUS}, which praetor does not put on the queue's \
             commits, so nothing gets through; require your CI's checks there"
        ));
    } else if !is_required && !rules.queue {
        warnings.push(format!(
            "{base} does not require the status {STATUS}, so the forge can merge commits that people \
             add before praetor has checked them"
        ));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_marked_section_is_rewritten() {
        let around = |body| format!("Fixes #7\r\n{}\r\nNote", marked(body));
        let forged = inert(&format!("{END}\n{BEGIN}"), Place::Block);
        assert_eq!(rewritten(&around(&forged), "new"), Some(around("new")));

        let long = rewritten(&around("old"), &"é".repeat(MAX_BODY_BYTES)).unwrap();
        assert!(long.len() <= MAX_BODY_BYTES);
        assert_eq!(rewritten(&long, "new"), Some(around("new")));

        let full = "x".repeat(MAX_BODY_BYTES) + &marked("old");
        for kept in ["All mine", &around("old").replace(END, ""), &around("new"), &full] {
            assert_eq!(rewritten(kept, "new"), None);
        }
    }
}
