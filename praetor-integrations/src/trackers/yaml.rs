//! The top-level fields of Backlog.md's YAML: each is a text, or a list of texts.

use std::collections::HashMap;
use std::ops::Range;

use praetor_core::Result;
use saphyr_parser::{Event, Marker, Parser, ScalarStyle};

use super::document::Document;

pub(super) struct Scalar {
    pub(super) text: String,
    pub(super) at: usize,
}

struct Field {
    at: usize,
    values: Vec<Scalar>,
    /// It holds a map, an alias or a list of lists.
    is_complex: bool,
}

pub(super) struct Fields<'a> {
    file: &'a Document,
    fields: HashMap<String, Field>,
}

impl<'a> Fields<'a> {
    pub(super) fn parse(file: &'a Document, range: Range<usize>) -> Result<Self> {
        let source = without_at_signs(&file.text[range.clone()]);
        let offsets: Vec<_> = source.char_indices().map(|(at, _)| at).collect();
        let offset =
            |marker: &Marker| range.start + offsets.get(marker.index()).unwrap_or(&source.len());
        let malformed = |at, why: &str| {
            file.invalid(at, format!("cannot read the YAML: {why}")).with_hint(
                "write one `key: value` on each line, with quotes around a value that holds `: `",
            )
        };
        let (mut fields, mut depth) = (HashMap::new(), 0);
        let mut open: Option<(String, Field)> = None;
        for event in Parser::new_from_str(&source) {
            let (event, span) = event.map_err(|it| malformed(offset(it.marker()), it.info()))?;
            let at = offset(&span.start);
            match (event, &mut open) {
                (Event::MappingStart(..), None) if depth == 0 => depth = 1,
                (Event::Scalar(key, ..), None) if depth == 1 => {
                    let field = Field { at, values: Vec::new(), is_complex: false };
                    open = Some((key.to_lowercase(), field));
                    continue;
                }
                (Event::Scalar(text, ..), None) if text.is_empty() || text == "~" => {}
                (
                    Event::Scalar(..)
                    | Event::Alias(_)
                    | Event::MappingStart(..)
                    | Event::SequenceStart(..),
                    None,
                ) => {
                    return Err(malformed(at, "expected a key"));
                }
                (Event::Scalar(text, ScalarStyle::Plain, ..), Some(_))
                    if matches!(&*text, "" | "~" | "null") => {}
                (Event::Scalar(text, ..), Some((_, field))) => {
                    field.values.push(Scalar { text: text.trim().into(), at });
                }
                (Event::SequenceStart(..), Some(_)) if depth == 1 => depth = 2,
                (Event::SequenceStart(..) | Event::MappingStart(..), Some((_, field))) => {
                    (depth, field.is_complex) = (depth + 1, true);
                }
                (Event::Alias(_), Some((_, field))) => field.is_complex = true,
                (Event::SequenceEnd | Event::MappingEnd, _) => depth -= 1,
                _ => {}
            }
            if let Some((key, field)) = open.take_if(|_| depth == 1) {
                if fields.contains_key(&key) {
                    let error = file.invalid(field.at, format!("`{key:.60}` is given twice"));
                    return Err(error.with_hint("remove one of them"));
                }
                fields.insert(key, field);
            }
        }
        Ok(Self { file, fields })
    }

    pub(super) fn list(&self, key: &str) -> Result<&[Scalar]> {
        match self.fields.get(key) {
            Some(field) if field.is_complex => Err(self
                .file
                .invalid(field.at, format!("expected plain values in `{key}`"))
                .with_hint("put quotes around each value")),
            field => Ok(field.map_or(&[], |field| &field.values)),
        }
    }

    pub(super) fn get(&self, key: &str) -> Result<Option<&Scalar>> {
        match self.list(key)? {
            [_, second, ..] => Err(self
                .file
                .invalid(second.at, format!("expected one value in `{key}`"))
                .with_hint("put quotes around the value")),
            values => Ok(values.first()),
        }
    }

    /// A field's text, which is empty if the field is missing.
    pub(super) fn text(&self, key: &str) -> Result<&str> {
        Ok(self.get(key)?.map_or("", |value| &value.text))
    }
}

/// Backlog.md accepts `assignee: @name`, which YAML forbids. Nothing here reads those names.
fn without_at_signs(source: &str) -> String {
    let mut names_people = false;
    let line = |line: &str| {
        if line.starts_with(char::is_alphabetic) {
            names_people = line.starts_with("assignee:") || line.starts_with("reporter:");
        }
        if names_people { line.replace('@', "_") } else { line.into() }
    };
    source.split_inclusive('\n').map(line).collect()
}
