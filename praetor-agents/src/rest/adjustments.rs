//! Changes a request that a server refused or cut short, so that it can be sent again.
//!
//! Servers that share a format still differ in the fields that they demand and refuse, and most say
//! so only in an error.

use praetor_turn::{AgentError, ErrorKind, Image, Message};

use super::service::{Model, Service};
use crate::failure::is_about_images;

/// How a turn's requests differ from the usual ones. Each change goes one way, so the tries end.
#[derive(Clone, Default)]
pub(super) struct Adjustments {
    /// Images that are named in place of being sent.
    pub(super) refused_images: Vec<Image>,
    pub(super) omits_caching: bool,
    /// Whether the reply's limit goes by the other of its two names.
    pub(super) renames_limit: bool,
    /// A higher limit for the reply than the model's usual one.
    pub(super) max_output: Option<u64>,
    /// Whether calls without a thought signature, such as another model's, get a stand-in.
    pub(super) fills_signatures: bool,
    /// Whether replies without `reasoning_content` get a stand-in.
    pub(super) fills_reasoning: bool,
    pub(super) omits_reasoning: bool,
}

/// Adjustments to try, and what the log says of them.
pub(super) type Remedy = (Adjustments, &'static str);

impl Adjustments {
    /// What might make a server take the request, the likeliest first.
    pub(super) fn after_refusal(
        &self,
        error: &AgentError,
        service: Service,
        messages: &[Message],
    ) -> Vec<Remedy> {
        let is_refusal = matches!(error.kind, ErrorKind::Failed | ErrorKind::Unavailable);
        let said = error.message.to_lowercase();
        let names = |fields: &[&str]| is_refusal && fields.iter().any(|it| said.contains(it));
        let mut remedies = Vec::new();
        let mut offer = |applies: bool, what, change: &dyn Fn(&mut Self)| {
            if applies {
                let mut changed = self.clone();
                change(&mut changed);
                remedies.push((changed, what));
            }
        };
        offer(names(&["max_completion_tokens"]), "with the limit's other name", &|it| {
            it.renames_limit = true;
        });
        offer(names(&["thought_signature", "thought signature"]), "with signatures", &|it| {
            it.fills_signatures = true;
        });
        offer(names(&["reasoning_content"]), "with reasoning for every reply", &|it| {
            it.fills_reasoning = true;
        });
        let reasoning = ["reasoning", "thinking", "signature", "extra_content"];
        offer(names(&reasoning), "without earlier reasoning", &|it| it.omits_reasoning = true);

        // A declared endpoint may not say which field it does not know.
        let blames_images = is_about_images(error);
        let is_vague = is_refusal && service == Service::Compatible && !blames_images;
        offer(is_vague || names(&["cache_control"]), "without caching", &|it| {
            it.omits_caching = true;
        });
        // The images since the model last spoke come first, since the server took the others.
        let spoke = |it: &Message| matches!(it, Message::Assistant(_) | Message::Call(_));
        for from in [messages.iter().rposition(spoke).unwrap_or(0), 0] {
            offer(is_refusal || blames_images, "with images named and not shown", &|it| {
                let images = messages[from..].iter().flat_map(Message::images);
                it.refused_images.extend(images.cloned());
            });
        }
        remedies
    }

    /// What might let a reply finish that was cut at a limit of praetor's own choice.
    pub(super) fn after_cut(&self, model: &Model) -> Option<Remedy> {
        let raised = self.max_output.or(model.max_output)?.saturating_mul(4);
        let max_output = Some(raised.min(model.output_ceiling?));
        Some((Self { max_output, ..self.clone() }, "with a higher limit"))
    }
}
