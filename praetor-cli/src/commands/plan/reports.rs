//! `diagnose` and `eval`, for a plan, the queue or the whole project.

use anstyle::Style;
use clap::{Args, ValueEnum};
use praetor_core::{DiagnoseQuery, Error, ErrorKind, Result, Runtime, Settings, Source};
use serde_json::Value;

use crate::exit::Exit;
use crate::table::{self, Row, cell};
use crate::terminal::{self, Text};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum QueryArgument {
    All,
    Errors,
    Stalls,
    Fallbacks,
    Costs,
    Actors,
    Summary,
    Regressions,
}

#[derive(Args)]
#[group(skip)]
pub(crate) struct Diagnose {
    /// A run's id, in place of the latest
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    /// What to show; `costs` is the size of each prompt
    #[arg(long, default_value = "all")]
    query: QueryArgument,
    /// With `json`, nothing else goes to stdout
    #[arg(long, default_value = "table")]
    format: Format,
    /// An earlier summary in JSON, for `regressions`
    #[arg(long, value_name = "FILE")]
    baseline: Option<String>,
}

impl Diagnose {
    pub(crate) fn execute(self, runtime: &Runtime, source: &Source) -> Result<()> {
        let query = match (self.query, self.baseline) {
            (QueryArgument::All, _) => DiagnoseQuery::All,
            (QueryArgument::Errors, _) => DiagnoseQuery::Errors,
            (QueryArgument::Stalls, _) => DiagnoseQuery::Stalls,
            (QueryArgument::Fallbacks, _) => DiagnoseQuery::Fallbacks,
            (QueryArgument::Costs, _) => DiagnoseQuery::Prompts,
            (QueryArgument::Actors, _) => DiagnoseQuery::Totals,
            (QueryArgument::Summary, _) => DiagnoseQuery::Summary,
            (QueryArgument::Regressions, Some(file)) => {
                DiagnoseQuery::Regressions(runtime.project().environment().resolve(&file))
            }
            (QueryArgument::Regressions, None) => {
                return Err(Error::new(ErrorKind::Usage, "there is nothing to compare with")
                    .with_hint(
                        "add --baseline FILE, with the JSON of an earlier `--query summary`",
                    ));
            }
        };
        match (runtime.diagnose(source, self.run_id.as_deref(), &query)?, self.format) {
            (Value::Array(rows), Format::Json) if rows.is_empty() => terminal::say("{}"),
            (Value::Array(rows), Format::Json) => {
                rows.iter().try_for_each(terminal::print_serialized)
            }
            (object, Format::Json) => terminal::print_serialized(&object),
            (Value::Array(rows), _) if rows.is_empty() => {
                terminal::say("Nothing of that kind happened")
            }
            (rows, _) if query == DiagnoseQuery::Prompts => columns(
                &rows,
                ["iteration", "phase", "prompt_chars", "estimated_tokens", "sections_truncated"],
                "",
            )
            .print(),
            (rows @ Value::Array(_), _) => events(&rows).print(),
            (object, _) if object["checks"].is_array() => {
                let checks =
                    columns(&object["checks"], ["metric", "baseline", "current", "status"], "");
                checks.line(format!("\nVerdict: {}", cell_text(&object["verdict"]))).print()
            }
            (object, _) => fields(Text::new(), &object, "").print(),
        }
    }
}

#[derive(Args)]
pub(crate) struct EvalOutput {
    /// With `json`, nothing else goes to stdout
    #[arg(long, default_value = "table")]
    format: Format,
    /// Exit with 1 if the verdict is `fail`
    #[arg(long)]
    fail_on_fail: bool,
}

impl EvalOutput {
    pub(super) fn show(&self, report: &Value) -> Result<Exit> {
        if self.format == Format::Json {
            terminal::print_serialized(report)?;
        } else {
            let rows = match report.get("tasks") {
                Some(tasks) => {
                    let keys = [
                        "task_id",
                        "status",
                        "attempts",
                        "accepted",
                        "observed_required_gates",
                        "cost_usd",
                    ];
                    columns(tasks, keys, "failure_reasons")
                }
                None => columns(
                    &report["plans"],
                    ["plan_slug", "verdict", "outcome", "acceptance_rate", "run_id"],
                    "",
                ),
            };
            fields(rows.line(""), &report["summary"], "").print()?;
        }
        Ok(if self.fail_on_fail && report["summary"]["verdict"] == "fail" {
            Exit::ERROR
        } else {
            Exit::SUCCESS
        })
    }
}

#[derive(Args)]
pub(crate) struct Eval {
    /// How far back to look; 0 is all
    #[arg(long, value_name = "TIME", default_value = "168h")]
    window: String,
    /// Judge the queue's latest run, task by task
    #[arg(long, conflicts_with = "window")]
    queue: bool,
    #[command(flatten)]
    output: EvalOutput,
}

impl Eval {
    pub(crate) fn execute(self, runtime: &Runtime) -> Result<Exit> {
        self.output.show(&match self.queue {
            true => runtime.evaluate(&Source::queue(), None)?,
            false => runtime.evaluate_project(Settings::parse_limit(&self.window)?)?,
        })
    }
}

fn cell_text(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell_text).collect::<Vec<_>>().join("; "),
        Value::Number(number) if number.is_f64() => {
            let fixed = format!("{:.4}", number.as_f64().unwrap_or_default());
            fixed.trim_end_matches('0').trim_end_matches('.').into()
        }
        other => other.to_string(),
    }
}

fn columns<const N: usize>(rows: &Value, keys: [&str; N], detail: &str) -> Text {
    let rows = rows.as_array().into_iter().flatten().map(|row| Row {
        cells: keys.map(|key| (cell(&cell_text(&row[key]), 60), Style::new())),
        detail: row.get(detail).map(cell_text),
    });
    table::render(keys, rows.collect())
}

/// A table of events, with each one's details joined into the column `what`.
fn events(lines: &Value) -> Text {
    let mut lines = lines.clone();
    for line in lines.as_array_mut().into_iter().flatten() {
        let data = &line["data"];
        let parts = [
            &data["gate"],
            &data["status"],
            &data["to"],
            &line["action"],
            &line["error"],
            &line["message"],
        ];
        line["what"] = parts
            .into_iter()
            .filter(|part| !part.is_null())
            .map(cell_text)
            .collect::<Vec<_>>()
            .join(" ")
            .into();
    }
    columns(&lines, ["timestamp", "type", "task_id", "agent", "what"], "")
}

fn fields(text: Text, object: &Value, indent: &str) -> Text {
    object.as_object().into_iter().flatten().fold(text, |text, (key, value)| match value {
        Value::Object(_) => {
            fields(text.line(format!("{indent}{key}")), value, &format!("{indent}  "))
        }
        _ => text.line(
            format!("{:<30}{}", format!("{indent}{key}"), cell(&cell_text(value), 200)).trim_end(),
        ),
    })
}
