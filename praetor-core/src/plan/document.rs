//! A plan's JSON: read against the published schema, with a place for every fault, and written back.

use std::path::Path;
use std::sync::LazyLock;

use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde_json::{Map, Value};

use crate::{Error, Result, settings, text};

pub(super) const SCHEMA: &str = include_str!("plan.schema.json");
static RULES: LazyLock<Value> = LazyLock::new(|| serde_json::from_str(SCHEMA).unwrap_or_default());

/// Finding a place takes a pass over the text, so only so many faults get one.
const FAULTS: usize = 100;

pub(super) struct Document<'a> {
    path: &'a Path,
    source: &'a str,
    top: Node<'a>,
    /// Each with its offset in the text.
    faults: Vec<(usize, Error)>,
}

impl<'a> Document<'a> {
    pub(super) fn parse(source: &'a str, path: &'a Path) -> Result<Self> {
        let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        let broken = |why: String, at| {
            let error = Error::invalid(format!("this is not JSON: {why}"));
            error
                .at(path, text::position(source, at))
                .with_hint("check the quotes, commas and brackets")
        };
        let parsed = parse_to_ast(source, &CollectOptions::default(), &options)
            .map_err(|error| broken(error.kind().to_string(), error.range().start))?;
        let top = parsed.value.ok_or_else(|| broken("it is empty".into(), 0))?;
        Ok(Self { path, source, top, faults: Vec::new() })
    }

    /// The plan with its keys spelt as in the schema, less what is null or at fault.
    pub(super) fn value(&mut self) -> Value {
        conform(&self.top, &RULES, "the plan", &mut self.faults).unwrap_or_default()
    }

    /// Notes a fault at the value that a pointer such as `tasks/2/id` leads to, or as near as it gets.
    pub(super) fn fault(&mut self, pointer: &str, error: Error) {
        let mut node = &self.top;
        for step in pointer.split('/') {
            let inner = match node {
                Node::Array(list) => step.parse().ok().and_then(|n: usize| list.elements.get(n)),
                Node::Object(object) => (object.properties.iter())
                    .find(|field| field.name.as_str().eq_ignore_ascii_case(step))
                    .map(|field| &field.value),
                _ => None,
            };
            node = inner.unwrap_or(node);
        }
        self.faults.push((node.start(), error));
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.faults.sort_by_key(|(offset, _)| *offset);
        let faults = self.faults.into_iter().take(FAULTS);
        Error::gather(
            faults.map(|(at, error)| error.at(self.path, text::position(self.source, at))),
        )
    }
}

/// Applies the few keywords that the schema uses. Letter case in keys does not count.
fn conform(
    node: &Node<'_>,
    rule: &Value,
    name: &str,
    faults: &mut Vec<(usize, Error)>,
) -> Option<Value> {
    let reference = rule["$ref"].as_str().and_then(|to| RULES.pointer(to.trim_start_matches('#')));
    let rule = reference.unwrap_or(rule);
    let mut fault = |message: String, hint: &str| {
        faults.push((node.start(), Error::invalid(format!("{name} {message}")).with_hint(hint)));
        None
    };
    match (rule["type"].as_str().unwrap_or_default(), node) {
        ("boolean", Node::BooleanLit(switch)) => Some(switch.value.into()),
        ("string", Node::StringLit(text)) => match text.value.trim() {
            "" if rule["pattern"].is_string() => fault("is blank".into(), "fill it in"),
            time if rule["format"].is_string()
                && !time.is_empty()
                && settings::duration(time).is_err() =>
            {
                fault("is not a length of time".into(), "give a unit, as in \"90s\" or \"1h30m\"")
            }
            _ if text.value.contains('\0') => fault("holds a NUL character".into(), "remove it"),
            _ => Some(text.value.as_ref().into()),
        },
        ("integer", Node::NumberLit(number)) => match number.value.parse::<u32>() {
            Ok(count) => Some(count.into()),
            Err(_) => fault(format!("cannot be {}", number.value), "use a whole number, 0 or more"),
        },
        ("number", Node::NumberLit(number)) => match number.value.parse::<f64>() {
            Ok(share) if (0.0..=1.0).contains(&share) => Some(share.into()),
            _ => fault(format!("cannot be {}", number.value), "use a number from 0 to 1"),
        },
        ("array", Node::Array(list)) => {
            match (list.elements.len() as u64, rule["maxItems"].as_u64()) {
                (0, _) if rule["minItems"].is_u64() => {
                    fault("is empty".into(), "list at least one")
                }
                (count, Some(most)) if count > most => {
                    fault(format!("is over the limit of {most}"), "split the plan")
                }
                _ => {
                    let name = format!("an item of {name}");
                    let items = list
                        .elements
                        .iter()
                        .map(|item| conform(item, &rule["items"], &name, faults));
                    // A faulty item keeps its place, so that pointers still lead to the others.
                    Some(items.map(Option::unwrap_or_default).collect())
                }
            }
        }
        ("object", Node::Object(object)) => Some(conform_object(object, rule, name, faults).into()),
        (kind, _) => {
            let wanted = match kind {
                "string" => "text in double quotes",
                "boolean" => "true or false",
                "array" => "a list in [ ]",
                "object" => "an object in { }",
                _ => "a number",
            };
            fault(format!("must be {wanted}"), "`praetor plan schema` prints the format")
        }
    }
}

fn conform_object(
    object: &jsonc_parser::ast::Object<'_>,
    rule: &Value,
    name: &str,
    faults: &mut Vec<(usize, Error)>,
) -> Map<String, Value> {
    let known = || rule["properties"].as_object().into_iter().flatten();
    let (mut fields, mut given) = (Map::new(), Vec::new());
    for field in
        object.properties.iter().filter(|field| !matches!(field.value, Node::NullKeyword(_)))
    {
        let key = field.name.as_str();
        let found = known().find(|(known, _)| known.eq_ignore_ascii_case(key));
        let free = Some((key, &rule["additionalProperties"])).filter(|(_, rule)| rule.is_object());
        let fault = match found.map(|(key, rule)| (key.as_str(), rule)).or(free) {
            Some((key, _)) if given.contains(&key) => {
                Error::invalid(format!("the key `{key}` is given twice")).with_hint("remove one")
            }
            Some((key, rule)) => {
                given.push(key);
                let value = conform(&field.value, rule, &format!("`{key}`"), faults);
                fields.extend(value.map(|value| (key.into(), value)));
                continue;
            }
            None => {
                let names: Vec<_> = known().map(|(key, _)| key.as_str()).collect();
                Error::invalid(format!("unknown key `{key}` in {name}"))
                    .with_hint(text::suggest(key, &names))
            }
        };
        faults.push((field.start(), fault));
    }
    let required = rule["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    for key in required.filter(|key| !given.contains(key)) {
        faults.push((
            object.start(),
            Error::invalid(format!("{name} lacks `{key}`")).with_hint("add it"),
        ));
    }
    fields
}

/// Indented, with keys in the order in which the schema first names them.
pub(super) fn write(plan: &Value) -> String {
    fn lines(value: &Value, after: usize, indent: &str) -> String {
        let inner = format!("{indent}  ");
        let (open, items, close): (_, Vec<_>, _) = match value {
            Value::Array(items) if !items.is_empty() => {
                ('[', items.iter().map(|item| lines(item, after, &inner)).collect(), ']')
            }
            Value::Object(fields) if !fields.is_empty() => {
                let place = |key: &str| {
                    SCHEMA[after..].find(&format!("\"{key}\": {{")).map(|at| after + at)
                };
                let mut fields: Vec<_> =
                    fields.iter().map(|(key, value)| (place(key), key, value)).collect();
                fields.sort_by_key(|(place, ..)| place.unwrap_or(usize::MAX));
                let field = |(place, key, value): (Option<usize>, &String, _)| {
                    format!(
                        "{}: {}",
                        Value::from(&**key),
                        lines(value, place.unwrap_or(after), &inner)
                    )
                };
                ('{', fields.into_iter().map(field).collect(), '}')
            }
            plain => return plain.to_string(),
        };
        format!("{open}\n{inner}{}\n{indent}{close}", items.join(&format!(",\n{inner}")))
    }
    lines(plan, 0, "") + "\n"
}
