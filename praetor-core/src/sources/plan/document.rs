//! A plan's JSON: read against the published schema, with a position for every error, and written
//! back.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, parse_to_ast};
use serde_json::{Map, Value};

use crate::base::{Error, Result, text};
use crate::config::settings;
use crate::sources::MAX_TASKS;

pub(super) const SCHEMA: &str = include_str!("plan.schema.json");
static RULES: LazyLock<Value> = LazyLock::new(|| serde_json::from_str(SCHEMA).unwrap_or_default());

/// The most errors that are reported. Finding each one's position takes a pass over the text.
const MAX_FAULTS: usize = 100;
/// The most values in a plan: fifty for each task of the largest plan. A value takes far more
/// memory than its text.
const MAX_VALUES: usize = 50 * MAX_TASKS;

/// The first faults in the text, each with its offset.
#[derive(Default)]
struct Faults(Vec<(usize, Error)>);

impl Faults {
    fn add(&mut self, offset: usize, fault: impl FnOnce() -> Error) {
        let place = self.0.partition_point(|(known, _)| *known <= offset);
        if place < MAX_FAULTS {
            self.0.insert(place, (offset, fault()));
            self.0.truncate(MAX_FAULTS);
        }
    }
}

pub(super) struct Document<'a> {
    path: &'a Path,
    source: &'a str,
    top: Node<'a>,
    faults: Faults,
}

impl<'a> Document<'a> {
    pub(super) fn parse(source: &'a str, path: &'a Path) -> Result<Self> {
        check_size(source, path)?;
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
        Ok(Self { path, source, top, faults: Faults::default() })
    }

    /// The plan with its keys spelt as in the schema, without null and invalid values.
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
        self.faults.add(node.start(), || error);
    }

    pub(super) fn finish(self) -> Result<()> {
        let faults = self.faults.0.into_iter();
        Error::gather(
            faults.map(|(at, error)| error.at(self.path, text::position(self.source, at))),
        )
    }
}

/// Refuses a text that is past a limit, before a tree is made of it. Any other fault is left to
/// the parser.
fn check_size(source: &str, path: &Path) -> Result<()> {
    let mut scanner = Scanner::new(source, &ScannerOptions::default());
    // Where each open list or object starts, and how many items it has so far.
    let (mut open, mut values, mut is_next) = (Vec::<(usize, usize)>::new(), 0, false);
    let refuse = |what: String, at| {
        Err(Error::invalid(what).at(path, text::position(source, at)).with_hint("split the plan"))
    };
    while let Ok(Some(token)) = scanner.scan() {
        match token {
            Token::CommentLine(_) | Token::CommentBlock(_) => continue,
            Token::CloseBrace | Token::CloseBracket => _ = open.pop(),
            _ if is_next && let Some((start, items)) = open.last_mut() => {
                *items += 1;
                values += 1;
                if *items > MAX_TASKS {
                    return refuse(format!("this is over the limit of {MAX_TASKS} items"), *start);
                }
                if values > MAX_VALUES {
                    return refuse(format!("the plan is over the limit of {MAX_VALUES} values"), 0);
                }
            }
            _ => {}
        }
        let opens = matches!(token, Token::OpenBrace | Token::OpenBracket);
        open.extend(opens.then(|| (scanner.token_start(), 0)));
        is_next = opens || token == Token::Comma;
    }
    Ok(())
}

/// Applies the few keywords that the schema uses. Letter case in keys does not count.
fn conform(node: &Node<'_>, rule: &Value, name: &str, faults: &mut Faults) -> Option<Value> {
    let reference = rule["$ref"].as_str().and_then(|to| RULES.pointer(to.trim_start_matches('#')));
    let rule = reference.unwrap_or(rule);
    let mut fault = |message: String, hint: &str| {
        faults.add(node.start(), || Error::invalid(format!("{name} {message}")).with_hint(hint));
        None
    };
    // Of two shapes, the second is a list.
    let shape = rule["anyOf"].get(usize::from(matches!(node, Node::Array(_))));
    let rule = shape.unwrap_or(rule);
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
        ("array", Node::Array(list)) if list.elements.is_empty() && rule["minItems"].is_u64() => {
            fault("is empty".into(), "list at least one")
        }
        ("array", Node::Array(list)) => {
            let name = format!("an item of {name}");
            let items = list.elements.iter().map(|it| conform(it, &rule["items"], &name, faults));
            // A faulty item keeps its place, so that pointers still lead to the others.
            Some(items.map(Option::unwrap_or_default).collect())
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
    faults: &mut Faults,
) -> Map<String, Value> {
    let known = || rule["properties"].as_object().into_iter().flatten();
    let (mut fields, mut given) = (Map::new(), HashSet::new());
    for field in
        object.properties.iter().filter(|field| !matches!(field.value, Node::NullKeyword(_)))
    {
        let key = field.name.as_str();
        let found = known().find(|(known, _)| known.eq_ignore_ascii_case(key));
        let free = Some((key, &rule["additionalProperties"])).filter(|(_, rule)| rule.is_object());
        match found.map(|(key, rule)| (key.as_str(), rule)).or(free) {
            Some((key, _)) if !given.insert(key) => faults.add(field.start(), || {
                Error::invalid(format!("the key `{key}` is given twice")).with_hint("remove one")
            }),
            Some((key, rule)) => {
                let value = conform(&field.value, rule, &format!("`{key}`"), faults);
                fields.extend(value.map(|value| (key.into(), value)));
            }
            None => faults.add(field.start(), || {
                let names: Vec<_> = known().map(|(key, _)| key.as_str()).collect();
                Error::invalid(format!("unknown key `{key}` in {name}"))
                    .with_hint(text::suggest(key, &names))
            }),
        }
    }
    let required = rule["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    for key in required.filter(|key| !given.contains(key)) {
        faults.add(object.start(), || {
            Error::invalid(format!("{name} lacks `{key}`")).with_hint("add it")
        });
    }
    fields
}

/// Writes a plan as indented JSON, with keys in the order in which the schema first names them.
pub(crate) fn write(plan: &Value) -> String {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schema_says_nothing_that_is_not_checked() {
        fn visit(rule: &Value) {
            for (keyword, value) in rule.as_object().unwrap() {
                match keyword.as_str() {
                    "properties" | "$defs" => value.as_object().unwrap().values().for_each(visit),
                    "items" => visit(value),
                    "anyOf" => {
                        assert!(value[1]["type"] == "array" && value[2].is_null());
                        value.as_array().unwrap().iter().for_each(visit);
                    }
                    "additionalProperties" if *value != false => visit(value),
                    "$ref" => assert!(RULES.pointer(&value.as_str().unwrap()[1..]).is_some()),
                    "pattern" => assert_eq!(value, r"\S"),
                    "format" => assert_eq!(value, "go-duration"),
                    "minimum" => assert_eq!(value, 0),
                    "maximum" | "minItems" => assert_eq!(value, 1),
                    "maxItems" => assert_eq!(value, MAX_TASKS),
                    "type" | "required" | "additionalProperties" => {}
                    "$schema" | "title" | "description" | "examples" => {}
                    other => panic!("`conform` does not know `{other}`"),
                }
            }
        }
        visit(&RULES);
    }

    #[test]
    fn a_list_may_reach_the_limit_and_not_pass_it() {
        let list = |items| format!("[{} /* , */]", "[0],".repeat(items));
        assert!(check_size(&list(MAX_TASKS), Path::new("p")).is_ok());
        assert!(check_size(&list(MAX_TASKS + 1), Path::new("p")).is_err());
    }
}
