//! The images of a turn's prompt and of its tools.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::Turn;
use crate::{Image, Launcher, Message, Tool, ToolSpec};

impl Turn<'_> {
    /// The images that come with [this turn's prompt](Turn::prompt), less any that compaction dropped.
    pub fn images(&self) -> Vec<&Image> {
        let mut images = self.images_of_all_prompts();
        images.retain(|image| self.setup.images.contains(image));
        images
    }

    /// The images of this prompt and of the earlier ones.
    #[doc(hidden)]
    pub fn images_of_all_prompts(&self) -> Vec<&Image> {
        let images = self.messages().iter().filter_map(|message| match message {
            Message::Image(image) if !self.is_text_only => Some(image),
            _ => None,
        });
        images.collect()
    }

    /// Has the prompts and the tools give no more images, until another agent takes the turn over.
    /// Returns false if that was so already.
    #[doc(hidden)]
    pub fn go_on_without_images(&mut self) -> bool {
        !std::mem::replace(&mut self.is_text_only, true)
    }

    /// Adds the prompt's images to the conversation. A prompt that is repeated does not add them again.
    pub(super) fn attach_images(&mut self) {
        for image in self.setup.images {
            if !self.images_of_all_prompts().contains(&image) {
                self.conversation.messages.push(Message::Image(image.clone()));
            }
        }
        self.conversation.limit_images();
    }

    pub(super) fn for_model(&self, tool: &Arc<dyn Tool>) -> Arc<dyn Tool> {
        if self.is_text_only { Arc::new(TextOnly(tool.clone())) } else { tool.clone() }
    }
}

/// A tool that names its images and returns none.
struct TextOnly(Arc<dyn Tool>);

#[async_trait]
impl Tool for TextOnly {
    fn spec(&self) -> ToolSpec {
        self.0.spec()
    }

    async fn call(&self, input: &Value, sandbox: &dyn Launcher) -> Result<String, String> {
        self.0.call(input, sandbox).await
    }
}
