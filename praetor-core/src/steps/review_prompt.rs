//! What a reviewer is told.

use praetor_turn::Message;
use serde_json::Value;

use super::ConversationDir;
use super::prompt::{Briefing, Prompt, variables};
use crate::base::{Result, text};
use crate::config::keys;
use crate::config::prompts::fenced;
use crate::git::Change;
use crate::model::{CheckResult, Review, Work};

/// Room for the notice of a cut.
const NOTICE_BYTES: usize = 120;
/// How much of the executor's answer a template can show.
const ANSWER_BYTES: usize = 16 << 10;
const LISTED_FILES: usize = 2000;

pub(crate) fn for_reviewer(
    briefing: &Briefing<'_>,
    work: &Work,
    checks: &[CheckResult],
) -> Result<Prompt> {
    let (objects, prompts) = (briefing.machine.repo()?.objects()?, briefing.machine.prompts()?);
    let before = objects.tree_of(work.start)?;
    let checks = checks.iter().map(|check| match check.passed() {
        true => format!("{} (`{}`): passed", check.name, check.command),
        false => format!(
            "{} (`{}`): failed, but is optional\n{}",
            check.name,
            check.command,
            fenced(&check.output)
        ),
    });
    let changes = objects.changes(before, work.tree)?;
    let listed = changes.iter().take(LISTED_FILES).map(|Change { path, old, new }| {
        let how = match (old, new) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "edited",
        };
        format!("{how} {}", path.display().to_string().escape_debug())
    });
    let more =
        changes.len().checked_sub(LISTED_FILES + 1).map(|more| format!("and {} more", more + 1));
    let conversation = ConversationDir::of_attempt(briefing.machine.project(), &briefing.attempt)
        .load(briefing.executor);
    let answer = conversation.messages().iter().rev().find_map(|message| match message {
        Message::Assistant(text) => {
            Some(&text[text.ceil_char_boundary(text.len().saturating_sub(ANSWER_BYTES))..])
        }
        _ => None,
    });
    let mut data = variables(briefing);
    (data["Checks"], data["ChangedFiles"]) = (checks.collect(), listed.chain(more).collect());
    data["ProjectContext"] = super::guidance::context(briefing.machine, work.start)?.into();
    data["Strict"] = (briefing.settings.review() == Review::Strict).into();
    data["ExecutorOutput"] = answer.unwrap_or_default().into();
    let render = |data: &Value| -> Result<String> {
        Ok(format!(
            "{}\n\n{}",
            prompts.render("reviewer.system", data)?,
            prompts.render("reviewer.task", data)?
        ))
    };

    let (diff, rest) = (objects.patch(before, work.tree)?, render(&data)?.len() + NOTICE_BYTES);
    let shown = &diff[..diff.floor_char_boundary(budget(briefing).saturating_sub(rest))];
    data["GitDiff"] = shown.into();
    let (mut text, mut cut) = (render(&data)?, Vec::new());
    // Outside the templates, so that no overlay can hide it.
    if shown.len() < diff.len() {
        let (shown, all) = (shown.len(), diff.len());
        text += &format!(
            "\n\nThis was cut: the diff shows {shown} of {all} bytes. Read the changed files for the rest."
        );
        cut.push("git_diff".into());
    }
    Ok(Prompt { text, cut, ..Prompt::default() })
}

/// Asks which of several changes is the best. It has their labels and their diffs, and nothing of
/// who made them: not even their summaries, in which agents may name themselves.
pub(crate) fn for_choice(briefing: &Briefing<'_>, changes: &[(&str, &Work)]) -> Result<Prompt> {
    let (objects, prompts) = (briefing.machine.repo()?.objects()?, briefing.machine.prompts()?);
    let mut data = variables(briefing);
    if let Some((_, work)) = changes.first() {
        data["ProjectContext"] = super::guidance::context(briefing.machine, work.start)?.into();
    }
    let mut prompt =
        Prompt { text: prompts.render("reviewer.choice", &data)?, ..Prompt::default() };
    let room = budget(briefing).saturating_sub(prompt.text.len()) / changes.len().max(1);
    for (label, work) in changes {
        let diff = objects.patch(objects.tree_of(work.start)?, work.tree)?;
        let shown = &diff[..diff.floor_char_boundary(room.saturating_sub(NOTICE_BYTES))];
        prompt.text += &format!("\n\nChange {label}:\n{}", fenced(shown));
        if let (shown, all) = (shown.len(), diff.len())
            && shown < all
        {
            prompt.text += &format!("\nThis was cut: the diff shows {shown} of {all} bytes.");
            prompt.cut = vec!["git_diff".into()];
        }
    }
    // Outside the template, since no other answer can be read.
    prompt.text += "\n\nEnd with your choice, once, as one line of JSON with the keys \"choice\" \
        (the letter of one change) and \"reason\" (one or two sentences that name no letter).";
    Ok(prompt)
}

fn budget(briefing: &Briefing<'_>) -> usize {
    match briefing.settings.count(&keys::REVIEWER_PROMPT) {
        0 => text::TEXT_LIMIT as usize,
        set => set.min(text::TEXT_LIMIT) as usize,
    }
}
