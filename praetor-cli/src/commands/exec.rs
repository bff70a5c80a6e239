//! `praetor exec`: one prompt, with the answer as it comes.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use clap::Args;
use praetor_core::turn::{Recorder, TurnEvent};
use praetor_core::{Cancel, Environment, Error, ErrorKind, Project, Result, Spending, Urgency};

use crate::exit::Exit;
use crate::flags::{self, Flags};
use crate::table::cell;
use crate::terminal::{self, DIM, Text};
use crate::wiring::{self, Wiring};
use crate::{locate, progress, stdin};

/// The Go plan runner's `exec` has the same default.
const DEFAULT_AGENT: &str = "codex";

#[derive(Args)]
pub(crate) struct Exec {
    /// The prompt; without one, standard input is read
    prompt: Option<String>,
    /// Run the agent on the host, with no sandbox and all your rights
    #[arg(long, conflicts_with = "role")]
    unconfined: bool,
    /// Deprecated: `reviewer` means --unconfined, and `executor` is the default
    #[arg(long, default_value = "executor", value_parser = ["executor", "reviewer"])]
    role: String,
    /// Print only the answer
    #[arg(short, long)]
    quiet: bool,
    /// Stop the agent after this long
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
    #[command(flatten)]
    flags: Flags<flags::Exec>,
}

pub(crate) async fn exec(wiring: &Wiring, environment: Environment, exec: Exec) -> Result<Exit> {
    let Exec { prompt, unconfined, role, quiet, timeout, flags } = exec;
    let prompt = match prompt.filter(|prompt| prompt != "-") {
        Some(prompt) => prompt,
        None if std::io::stdin().is_terminal() => {
            return Err(Error::new(ErrorKind::Usage, "there is no prompt")
                .with_hint("give it as an argument, or on standard input"));
        }
        None => stdin::read()?,
    };
    if role == "reviewer" {
        let deprecated = "`--role reviewer` is deprecated; it runs the agent with no sandbox";
        terminal::warn(&Error::new(ErrorKind::Usage, deprecated).with_hint("write --unconfined"));
    }
    let unconfined = unconfined || role == "reviewer";
    let mut flags = flags.0;
    flags.extend(timeout.map(|limit| ("attempt-timeout", limit)));
    let (project, _scratch) = prepare(environment, unconfined, &mut flags)?;
    let (cancel, began) = (Cancel::new(), Instant::now());
    let runtime = wiring.runtime_for_work(project, &flags, cancel.clone())?;
    let printer = Arc::new(Printer { quiet, is_mid_paragraph: false.into() });
    let work = async {
        match unconfined {
            true => runtime.exec_unconfined(&prompt, printer).await,
            false => runtime.exec_in_sandbox(&prompt, printer).await,
        }
    };
    let mut agent = runtime.settings().agent().to_owned();
    let show = |event: &praetor_core::Event| {
        if let praetor_core::EventKind::Switched { to, .. } = &event.kind {
            agent.clone_from(to);
        }
        progress::print_notice(&event.kind, None);
    };
    let charges = match progress::follow(
        runtime.subscribe(),
        &cancel,
        Urgency::NextPhase,
        show,
        work,
    )
    .await
    {
        Err(_) if cancel.is(Urgency::Drain) => return Ok(Exit::INTERRUPTED),
        charges => charges?,
    };
    if !quiet {
        let cost: Spending = charges.iter().map(|charge| charge.spent).sum();
        let model = runtime.settings().model().filter(|_| agent == runtime.settings().agent());
        let (model, seconds) = (model.unwrap_or("default"), began.elapsed().as_secs_f64());
        terminal::say(format!(
            "provider={agent} model={model} duration={seconds:.1}s cost={cost}"
        ))?;
    }
    Ok(Exit::SUCCESS)
}

/// Finds the project that a single prompt works on, and adds the default agent to `flags`.
/// The project may lie in the returned scratch folder, which must be kept until the end.
pub(super) fn prepare(
    environment: Environment,
    unconfined: bool,
    flags: &mut Vec<(&str, String)>,
) -> Result<(Project, tempfile::TempDir)> {
    let (mut project, scratch) = (locate::nearest(environment)?, tempfile::tempdir()?);
    if !unconfined && let Some(substitute) = project.scratch_substitute(scratch.path())? {
        terminal::note("there is no repository or queue here, so it works in an empty folder");
        project = substitute;
    }
    if !wiring::settings(&project, flags)?.is_set("agent") {
        flags.push(("agent", DEFAULT_AGENT.into()));
    }
    Ok((project, scratch))
}

/// The answer goes to stdout, and what the agent does meanwhile to stderr.
struct Printer {
    quiet: bool,
    is_mid_paragraph: AtomicBool,
}

impl Recorder for Printer {
    fn event(&self, event: TurnEvent<'_>) {
        let text = match event {
            TurnEvent::Fragment(text) => {
                self.is_mid_paragraph.store(true, Ordering::Relaxed);
                Text::new().plain(text)
            }
            TurnEvent::Text(_) | TurnEvent::Retrying { .. } | TurnEvent::Switched { .. }
                if self.is_mid_paragraph.swap(false, Ordering::Relaxed) =>
            {
                Text::new().line("")
            }
            TurnEvent::Text(text) => Text::new().line(text.trim_end()),
            TurnEvent::Call(call) if !self.quiet => {
                let call = cell(&format!("> {} {}", call.name, call.input), 100);
                return Text::new().styled(DIM, call).line("").eprint();
            }
            _ => return,
        };
        // A closed stdout must not stop the agent.
        let _ = text.print();
    }
}
