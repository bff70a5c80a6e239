//! The fields of JSON objects, with their places. Numbers stay as they were written.

use std::ops::Range;

use jsonc_parser::ast::{self, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use praetor_core::{Error, Result};

use super::document::Document;
use super::item::Edit;

const STRICT: ParseOptions = ParseOptions {
    allow_comments: false,
    allow_loose_object_property_names: false,
    allow_trailing_commas: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// One JSON value that was parsed from a range of a file.
pub(super) struct Json<'a> {
    file: &'a Document,
    start: usize,
    value: Value<'a>,
}

impl<'a> Json<'a> {
    pub(super) fn parse(file: &'a Document, range: Range<usize>) -> Result<Self> {
        let start = range.start;
        let invalid = |at: usize, why: &dyn std::fmt::Display| {
            let error = file.invalid(start + at, format!("this is not valid JSON: {why}"));
            error.with_hint("correct it, or have the tracker write the file again")
        };
        let parsed = parse_to_ast(&file.text[range], &CollectOptions::default(), &STRICT)
            .map_err(|error| invalid(error.range().start, error.kind()))?;
        let value = parsed.value.ok_or_else(|| invalid(0, &"it is empty"))?;
        Ok(Self { file, start, value })
    }

    pub(super) fn root(&self) -> Node<'_> {
        Node { json: self, value: &self.value, name: "" }
    }
}

/// A value, and the name of the field that holds it.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    json: &'a Json<'a>,
    value: &'a Value<'a>,
    name: &'a str,
}

impl<'a> Node<'a> {
    pub(super) fn at(self) -> usize {
        self.json.start + self.value.start()
    }

    pub(super) fn expected(self, what: &str) -> Error {
        let within =
            if self.name.is_empty() { String::new() } else { format!(" in `{}`", self.name) };
        let error = self.json.file.invalid(self.at(), format!("expected {what}{within}"));
        error.with_hint("correct it, or have the tracker write the file again")
    }

    /// A string, or a number as it was written, so that `1.10` is not `1.1`.
    pub(super) fn text(self) -> Result<&'a str> {
        match self.value {
            Value::StringLit(text) => Ok(&text.value),
            Value::NumberLit(number) => Ok(number.value.strip_suffix(".0").unwrap_or(number.value)),
            _ => Err(self.expected("text or a number")),
        }
    }

    pub(super) fn is_list(self) -> bool {
        self.value.as_array().is_some()
    }

    pub(super) fn is_object(self) -> bool {
        self.value.as_object().is_some()
    }

    /// The elements of a list. Any other value counts as a list of one.
    pub(super) fn elements(self) -> Vec<Self> {
        match self.value {
            Value::Array(list) => {
                list.elements.iter().map(|value| Self { value, ..self }).collect()
            }
            _ => vec![self],
        }
    }

    /// Fails on a repeated key, since programs disagree on which of its values counts.
    pub(super) fn object(self) -> Result<Object<'a>> {
        let object = self.value.as_object().ok_or_else(|| self.expected("an object"))?;
        let mut keys: Vec<_> =
            object.properties.iter().map(|it| (it.name.as_str(), it.start())).collect();
        keys.sort_unstable();
        if let Some([_, (key, at)]) = keys.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let error =
                self.json.file.invalid(self.json.start + at, format!("`{key:.60}` is given twice"));
            return Err(error.with_hint("remove one of them"));
        }
        Ok(Object { node: self, object })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Object<'a> {
    node: Node<'a>,
    object: &'a ast::Object<'a>,
}

impl<'a> Object<'a> {
    pub(super) fn at(self) -> usize {
        self.node.at()
    }

    pub(super) fn fields(self) -> impl Iterator<Item = (&'a str, Node<'a>)> {
        self.object.properties.iter().map(move |field| {
            let name = field.name.as_str();
            (name, Node { value: &field.value, name, ..self.node })
        })
    }

    fn field(self, name: &str) -> Option<Node<'a>> {
        let exact = self.fields().find(|(key, _)| *key == name);
        let found =
            exact.or_else(|| self.fields().find(|(key, _)| key.trim().eq_ignore_ascii_case(name)));
        found.map(|(_, node)| node)
    }

    /// A field that is there and is not null.
    pub(super) fn get(self, name: &str) -> Option<Node<'a>> {
        self.field(name).filter(|node| node.value.as_null_keyword().is_none())
    }

    /// A field's text, which is empty if the field is missing.
    pub(super) fn text(self, name: &str) -> Result<&'a str> {
        self.get(name).map_or(Ok(""), Node::text)
    }

    pub(super) fn id(self) -> Result<&'a str> {
        let id = Some(self.text("id")?).filter(|id| !id.trim().is_empty());
        id.ok_or_else(|| self.node.expected("an item with an `id`"))
    }

    pub(super) fn list(self, name: &str) -> Vec<Node<'a>> {
        self.get(name).map(Node::elements).unwrap_or_default()
    }

    /// The texts of a field that is a list of them, or just one.
    pub(super) fn texts(self, name: &str) -> Result<Vec<&'a str>> {
        self.list(name).into_iter().map(Node::text).collect()
    }

    pub(super) fn flag(self, name: &str) -> Result<bool> {
        let Some(node) = self.get(name) else { return Ok(false) };
        node.value.as_boolean_lit().map(|it| it.value).ok_or_else(|| node.expected("true or false"))
    }

    /// The change that sets its `status`.
    pub(super) fn status_edit(self, status: &str) -> Edit {
        match self.field("status") {
            Some(old) => Edit {
                range: old.at()..old.at() + old.value.width(),
                text: format!("\"{status}\""),
            },
            None => Edit {
                range: self.at() + 1..self.at() + 1,
                text: format!("\"status\":\"{status}\","),
            },
        }
    }
}
