//! A Markdown file with front matter, read as leniently as the agent programs read it.

use std::path::Path;

use crate::base::front_matter::{self, Node, Value};

pub(super) struct Document<'a> {
    /// Each key, with its value or the items of its list.
    fields: Vec<(String, Vec<String>)>,
    pub(super) body: &'a str,
}

impl<'a> Document<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let unnamed = Path::new("");
        let Ok(front_matter::Layout { yaml: Some(yaml), body }) =
            front_matter::split(text, unnamed)
        else {
            return Self { fields: Vec::new(), body: text };
        };
        let field = |(key, value): (Node, Node)| (texts(key).concat(), texts(value));
        let fields = match front_matter::parse(text, yaml.clone(), unnamed) {
            Ok(pairs) => pairs.into_iter().map(field).collect(),
            Err(_) => fields_by_line(&text[yaml]),
        };
        Self { fields, body: &text[body..] }
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.fields.iter().any(|(name, _)| name == key)
    }

    pub(super) fn text(&self, key: &str) -> Option<String> {
        let (_, values) = self.fields.iter().find(|(name, _)| name == key)?;
        Some(values.join(", ").trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub(super) fn is_on(&self, key: &str) -> bool {
        self.text(key).is_some_and(|it| matches!(&*it.to_lowercase(), "true" | "yes" | "on" | "1"))
    }

    /// The items of a list, or of a text with commas.
    pub(super) fn list(&self, key: &str) -> Vec<String> {
        let text = self.text(key).unwrap_or_default();
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
    }
}

fn texts(node: Node) -> Vec<String> {
    match node.value {
        Value::Text(text) => vec![text],
        Value::List(items) => items.into_iter().flat_map(texts).collect(),
        Value::Null | Value::Map(_) => Vec::new(),
    }
}

/// Reads what is not quite YAML, such as a description with a colon or a bare `**/*.rs`.
fn fields_by_line(yaml: &str) -> Vec<(String, Vec<String>)> {
    let bare = |value: &str| value.trim().trim_matches(['"', '\'']).to_owned();
    let mut fields = Vec::<(String, Vec<String>)>::new();
    for line in yaml.lines() {
        let key = line.split_once(':').filter(|_| line.starts_with(char::is_alphabetic));
        match (key, fields.last_mut()) {
            (Some((key, value)), _) => fields.push((key.trim().into(), vec![bare(value)])),
            (None, Some((_, values))) => values.push(bare(line.trim().trim_start_matches("- "))),
            (None, None) => {}
        }
    }
    for (_, values) in &mut fields {
        values.retain(|value| !matches!(&**value, "" | ">" | ">-" | "|" | "|-"));
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_matter_that_is_not_quite_yaml_is_read_all_the_same() {
        let text = "---\ndescription: Use when: always\npaths:\n  - **/*.rs\n  - 'a/*'\n---\nBody";
        let document = Document::parse(text);
        assert_eq!(document.text("description").unwrap(), "Use when: always");
        assert_eq!(document.list("paths"), ["**/*.rs", "a/*"]);
        assert_eq!(document.body, "Body");
        assert_eq!(Document::parse("---\nnever closed").body, "---\nnever closed");
    }
}
