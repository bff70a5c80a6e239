//! Shortens a conversation that no longer fits its model.

use serde_json::Value;

use crate::tool::withdraw;
use crate::{Conversation, Image, Message};

/// The size to which an old result or a long argument is shortened.
const SHORTENED_BYTES: usize = 1024;
/// About what a wire format adds to each message.
const FRAME_BYTES: usize = 32;

impl Message {
    /// About how many bytes the message takes in a request. An image counts as
    /// [the text that would cost as much](Image::size).
    pub fn size(&self) -> usize {
        FRAME_BYTES
            + self.images().iter().map(Image::size).sum::<usize>()
            + match self {
                Self::User(text) | Self::Assistant(text) => text.len(),
                Self::Call(call) => call.name.len() + call.input.to_string().len(),
                Self::Result(result) => result.output.len(),
                Self::Image(_) => 0,
                Self::Reasoning(reasoning) => reasoning.fields.to_string().len(),
            }
    }

    fn is_prompt(&self) -> bool {
        matches!(self, Self::User(_) | Self::Image(_))
    }

    /// Prompts are never shortened: they hold the task.
    fn shorten(&mut self, bytes: usize) {
        match self {
            Self::User(_) | Self::Image(_) | Self::Reasoning(_) => {}
            Self::Assistant(text) => cut(text, bytes),
            Self::Call(call) => cut_strings(&mut call.input, bytes),
            Self::Result(result) => {
                if result.images.iter().map(Image::size).sum::<usize>() > bytes {
                    withdraw(&mut result.images, &mut result.output);
                }
                cut(&mut result.output, bytes);
            }
        }
    }
}

impl Conversation {
    pub(crate) fn size(&self) -> usize {
        self.messages.iter().map(Message::size).sum()
    }

    fn size_of_prompts(&self) -> usize {
        self.messages.iter().filter(|message| message.is_prompt()).map(Message::size).sum()
    }

    /// Withdraws the oldest images of tools until one request can hold the rest.
    pub(crate) fn limit_images(&mut self) {
        while !Image::fit_together(self.messages.iter().flat_map(Message::images)) {
            let oldest = self.messages.iter_mut().find_map(|message| match message {
                Message::Result(result) if !result.images.is_empty() => Some(result),
                _ => None,
            });
            let Some(result) = oldest else { return };
            withdraw(&mut vec![result.images.remove(0)], &mut result.output);
        }
    }

    pub(crate) fn last_prompt(&self) -> Option<usize> {
        self.messages.iter().rposition(|message| matches!(message, Message::User(_)))
    }

    /// Shrinks the messages other than prompts to half their size, or to half of the `room` that
    /// the prompts leave. The oldest are dropped first. Returns whether anything was freed.
    pub(crate) fn compact(&mut self, room: Option<usize>) -> bool {
        let before = self.size();
        // The prompts' images give way only if they leave the work too little room.
        while self.size_of_prompts() > room.unwrap_or(before).min(before) / 4 * 3
            && let Some(last) = self.messages.iter().rposition(|it| matches!(it, Message::Image(_)))
        {
            self.messages.remove(last);
        }
        let (prompts, mut size) = (self.size_of_prompts(), self.size());
        let goal = prompts + room.unwrap_or(before).min(before).saturating_sub(prompts) / 2;
        let mut rounds = rounds(std::mem::take(&mut self.messages));
        let is_prompt = |round: &[Message]| matches!(round, [only] if only.is_prompt());
        let newest = rounds.iter().rposition(|round| !is_prompt(round)).unwrap_or(0);
        let size_of = |round: &[Message]| round.iter().map(Message::size).sum::<usize>();

        // The newest round is shortened first, so that one huge result does not push out all
        // earlier ones.
        let mut shorten = |round: &mut Vec<Message>, bytes| {
            if size > goal {
                size -= size_of(round);
                round.iter_mut().for_each(|message| message.shorten(bytes));
                size += size_of(round);
            }
        };
        if let Some(round) = rounds.get_mut(newest) {
            shorten(round, (goal - prompts) / 2 / round.len().div_ceil(2).max(1));
        }
        rounds.iter_mut().take(newest).for_each(|round| shorten(round, SHORTENED_BYTES));
        for round in rounds.iter_mut().take(newest).filter(|round| !is_prompt(round)) {
            if size > goal {
                size -= size_of(&std::mem::take(round));
            }
        }
        self.messages = rounds.concat();
        // An agent that keeps a history of its own starts anew from the messages.
        let had_history = !self.state.take().is_null() && self.messages.len() > 1;
        size < before || had_history
    }
}

/// Splits messages where no call is waiting for its result.
fn rounds(messages: Vec<Message>) -> Vec<Vec<Message>> {
    let (mut rounds, mut round, mut open) = (Vec::new(), Vec::new(), 0_usize);
    for message in messages {
        match message {
            _ if message.is_prompt() && !round.is_empty() => {
                rounds.push(std::mem::take(&mut round))
            }
            Message::Call(_) => open += 1,
            Message::Result(_) => open = open.saturating_sub(1),
            _ => {}
        }
        let ends = open == 0 && !matches!(message, Message::Assistant(_) | Message::Reasoning(_));
        round.push(message);
        if ends {
            rounds.push(std::mem::take(&mut round));
        }
    }
    rounds.extend(Some(round).filter(|round| !round.is_empty()));
    rounds
}

/// Takes the middle out of a text, if that makes it shorter.
fn cut(text: &mut String, bytes: usize) {
    let kept = (bytes / 2).min(text.len() / 2);
    let (from, to) = (text.floor_char_boundary(kept), text.ceil_char_boundary(text.len() - kept));
    let gap = format!("\n[{} bytes left out]\n", to - from);
    if to - from > 2 * gap.len() {
        text.replace_range(from..to, &gap);
    }
}

fn cut_strings(value: &mut Value, bytes: usize) {
    match value {
        Value::String(text) => cut(text, bytes),
        Value::Array(items) => items.iter_mut().for_each(|item| cut_strings(item, bytes)),
        Value::Object(fields) => fields.values_mut().for_each(|field| cut_strings(field, bytes)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{ToolCall, ToolResult};

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn prompts_stay_calls_keep_their_results_and_the_rest_shrinks(
            shape in prop::collection::vec(
                prop::collection::vec(prop_oneof![0..50usize, 0..40_000usize], 0..4),
                1..12,
            ),
            room in prop::option::of(4000..100_000usize),
        ) {
            let mut messages = vec![Message::User("the task".into())];
            for (round, sizes) in shape.iter().enumerate() {
                messages.push(Message::Assistant("so".into()));
                let id = |call| format!("{round}.{call}");
                let calls = (0..sizes.len()).map(|call| ToolCall::new(id(call), "t", Value::Null));
                messages.extend(calls.map(Message::Call));
                messages.extend(sizes.iter().enumerate().map(|(call, size)| {
                    Message::Result(ToolResult::new(id(call), Ok("語".repeat(*size))))
                }));
                messages.extend(sizes.is_empty().then(|| Message::User("feedback".into())));
            }
            let mut after = Conversation { messages: messages.clone(), state: Value::Null };
            let before = after.size();
            let freed = after.compact(room);

            prop_assert_eq!(freed, after.size() < before);
            prop_assert!(after.size() <= room.unwrap_or(before).min(before) / 2 + 1000);
            let ids = |all: &[Message], of: fn(&Message) -> Option<&String>| {
                all.iter().filter_map(of).cloned().collect::<Vec<_>>()
            };
            let prompt: fn(&Message) -> Option<&String> = |m| if let Message::User(t) = m { Some(t) } else { None };
            prop_assert_eq!(ids(&after.messages, prompt), ids(&messages, prompt));
            prop_assert_eq!(
                ids(&after.messages, |m| if let Message::Call(c) = m { Some(&c.id) } else { None }),
                ids(&after.messages, |m| if let Message::Result(r) = m { Some(&r.id) } else { None })
            );
        }
    }
}
