//! Prompt templates, in Go's syntax: the built-in ones, and the user's overlays that replace them.

mod manifest;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gotmpl::{MissingKey, TemplateError};
use serde_json::{Value, json};

use crate::base::{Error, Result, files, text};
use crate::config::Project;

pub(crate) use manifest::{CONTEXT_PLACEHOLDER, context, context_file};

macro_rules! stock {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("stock/", $name, ".tmpl")))),*] };
}

const STOCK: &[(&str, &str)] = stock![
    "executor.system",
    "executor.task",
    "reviewer.system",
    "reviewer.task",
    "reviewer.choice",
    "planner.system",
    "planner.task",
    "adapter.plan",
    "adapter.plan.claude"
];

const SENTINEL: &str = "the end";

pub(crate) struct Template {
    parsed: gotmpl::Template,
    source: String,
    path: PathBuf,
}

impl Template {
    pub(crate) fn parse(source: &str, path: &Path) -> Result<Self> {
        let template = gotmpl::Template::new("template")
            .missing_key(MissingKey::Error)
            .max_range_iters(1 << 20);
        let text = |value: &gotmpl::Value| value.to_string();
        let template = template
            .func("add", |numbers| {
                let terms = numbers
                    .iter()
                    .map(|n| n.as_int().ok_or(TemplateError::Exec("`add` takes numbers".into())));
                terms
                    .collect::<Result<Vec<_>, _>>()
                    .map(|terms| gotmpl::Value::Int(terms.into_iter().fold(0, i64::saturating_add)))
            })
            .func("fenced", move |texts| {
                Ok(gotmpl::Value::String(
                    fenced(&texts.iter().map(text).collect::<String>()).into(),
                ))
            })
            .func("join", move |lists| {
                let items =
                    if let [gotmpl::Value::List(items)] = lists { &items[..] } else { lists };
                Ok(gotmpl::Value::String(
                    items.iter().map(text).collect::<Vec<_>>().join(", ").into(),
                ))
            });
        let broken = |message: &str, at| {
            let error = Error::invalid(format!("this template is broken: {message}"));
            error.at(path, at).with_hint("the syntax is that of Go's text/template")
        };
        let parsed = template.parse(source).map_err(|error| match error {
            TemplateError::Parse { line, col, message, .. }
            | TemplateError::Lex { line, col, message, .. } => broken(&message, (line, col)),
            other => broken(&other.to_string(), (1, 1)),
        })?;
        // The parser silently stops at a surplus `end`, and lets an unclosed block run to the end
        // of the text. To detect both, append a definition and see whether the parser reaches it.
        let reads_past = |added: &str| {
            let probe = format!("{source}{added}{{{{define {SENTINEL:?}}}}}.{{{{end}}}}");
            gotmpl::Template::new("probe")
                .parse(&probe)
                .is_ok_and(|all| all.lookup(SENTINEL).is_some())
        };
        if !reads_past("") || reads_past("{{end}}") {
            let end = text::position(source, source.trim_end().len());
            return Err(broken("each `if`, `range` and `with` needs exactly one `end`", end));
        }
        Ok(Self { parsed, source: source.into(), path: path.into() })
    }

    /// Renders the template. `hint_for` makes the hint for a variable that the template uses and
    /// `data` lacks.
    pub(crate) fn render(&self, data: &Value, hint_for: impl Fn(&str) -> String) -> Result<String> {
        let rendered = gotmpl::to_value(data).and_then(|data| self.parsed.execute_to_string(&data));
        rendered.map_err(|error| match error {
            TemplateError::MissingKey { key } => {
                let at =
                    text::position(&self.source, self.source.find(&format!(".{key}")).unwrap_or(0));
                Error::invalid(format!("the variable `{key}` has no value"))
                    .at(&self.path, at)
                    .with_hint(hint_for(&key))
            }
            other => {
                Error::invalid(format!("this template is broken: {other}")).at(&self.path, (1, 1))
            }
        })
    }
}

/// The templates that a project's prompts are made from.
pub(crate) struct Prompts(BTreeMap<&'static str, Template>);

impl Prompts {
    /// Fails if any overlay is broken, so that no agent is asked in words that the user did not choose.
    pub(crate) fn load(project: &Project) -> Result<Self> {
        let overlays = [project.file("prompts"), project.home().join("prompts")]
            .map(|folder| overlays(&folder))
            .concat();
        let names: Vec<_> = STOCK.iter().map(|(name, _)| *name).collect();
        for (name, path) in overlays.iter().filter(|(name, _)| !names.contains(&name.as_str())) {
            if let Some(meant) = text::nearest(name, names.iter().copied()) {
                let unknown =
                    Error::invalid(format!("there is no prompt `{name}`")).at(path, (1, 1));
                return Err(unknown.with_hint(format!("did you mean `{meant}.tmpl`?")));
            }
        }
        let mut prompts = Self(BTreeMap::new());
        for (name, stock) in STOCK {
            let Some((_, path)) = overlays.iter().find(|(known, _)| known == name) else {
                prompts.0.insert(name, Template::parse(stock, Path::new(name))?);
                continue;
            };
            prompts.0.insert(name, Template::parse(&text::read(path)?, path)?);
            prompts
                .render(name, &sample(false))
                .and_then(|_| prompts.render(name, &sample(true)))?;
        }
        Ok(prompts)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Renders a prompt. `data` needs only the variables that mean something for this prompt. The
    /// others are empty.
    pub(crate) fn render(&self, name: &str, data: &Value) -> Result<String> {
        let mut all = sample(false);
        for (key, value) in data.as_object().into_iter().flatten() {
            all[key] = value.clone();
        }
        let known: Vec<_> =
            all.as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect();
        let template =
            self.0.get(name).ok_or_else(|| Error::host(format!("there is no prompt `{name}`")))?;
        template
            .render(&all, |missing| text::suggest(missing, &known))
            .map(|text| text.trim().into())
    }
}

/// Every variable, either empty or filled, so that an overlay is tried with each branch taken.
fn sample(filled: bool) -> Value {
    let texts = "ProjectContext TaskTitle TaskID TaskDependsOn TaskDescription TaskAcceptance Statement PlanFile \
                 PlanName PlanProgress Workdir EvidenceFormat ExecutorOutput GitDiff Objective WorkspaceContext";
    let lists = "AllowedTools DeniedTools GatesRequired Protected Checks ChangedFiles";
    let (text, list) =
        if filled { (json!("text"), json!(["item"])) } else { (json!(""), json!([])) };
    let feedback = json!({
        "TaskID": "", "Attempt": 1, "Phase": "", "Actor": {"Role": "", "Agent": "", "Model": ""},
        "Verdict": "", "Reason": "", "Hints": list, "GateOutput": text, "Timestamp": "",
    });
    let mut all = json!({
        "IsRetry": filled, "StandardsGateEnabled": filled, "Strict": filled, "RetryAttempt": 0, "TaskIndex": 0,
        "PreviousFeedback": Vec::from_iter(filled.then_some(feedback)),
    });
    texts.split_whitespace().for_each(|name| all[name] = text.clone());
    lists.split_whitespace().for_each(|name| all[name] = list.clone());
    all
}

/// The `.tmpl` files at any depth, each with its name.
fn overlays(folder: &Path) -> Vec<(String, PathBuf)> {
    let inner = files::list(folder).into_iter().flat_map(|path| {
        let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".tmpl"));
        match name.filter(|name| !name.starts_with('.')).map(String::from) {
            Some(name) => vec![(name, path)],
            None if path.is_symlink() => Vec::new(),
            None => overlays(&path),
        }
    });
    inner.collect()
}

/// Puts text in a code fence that nothing in the text can close.
pub(crate) fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_template_renders_or_fails_at_a_place(
            source in r#"(\{\{-?|-?\}\}| |if |else|end|range |with |define |add |\$i|:=|,|\.Checks|\(|\)|\||"|`|1|語){0,24}"#,
        ) {
            let template = Template::parse(&source, Path::new("t"));
            let rendered = template.and_then(|template| template.render(&sample(true), |_| String::new()));
            prop_assert!(rendered.err().is_none_or(|error| error.place().is_some()));
        }
    }
}
