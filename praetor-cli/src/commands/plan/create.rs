//! `praetor plan create`.

use std::io;

use clap::Args;
use praetor_core::{
    Cancel, CreatedPlan, Error, ErrorKind, Event, PlanDraft, Project, Result, Runtime, Urgency,
};

use crate::exit::Exit;
use crate::flags::{self, Flags};
use crate::terminal::{self, Text, say};
use crate::wiring::Wiring;
use crate::{menu, progress, stdin};

#[derive(Args)]
pub(crate) struct Create {
    /// What the plan is for. With no brief, a terminal asks for one, and for the agents
    #[arg(conflicts_with_all = ["from_file", "stdin"])]
    brief: Option<String>,
    /// Read the brief from a file
    #[arg(long, value_name = "FILE", conflicts_with = "stdin")]
    from_file: Option<String>,
    /// Read the brief from standard input
    #[arg(long)]
    stdin: bool,
    /// Render a template, and ask no agent
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from_file", "stdin", "no_agent"])]
    from_template: Option<String>,
    /// A variable of the template; may be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "from_template")]
    var: Vec<String>,
    /// Make the brief the plan's only task, and ask no agent
    #[arg(long)]
    no_agent: bool,
    /// Print the plan, and do not save it
    #[arg(long)]
    dry_run: bool,
    /// What commands will call the plan; by default it is made from the plan's name
    #[arg(long)]
    slug: Option<String>,
    /// Replace a plan of the same slug
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    flags: Flags<flags::Planning>,
}

pub(super) async fn create(wiring: &Wiring, project: Project, create: Create) -> Result<Exit> {
    let mut flags = create.flags.0;
    let brief = match (create.brief, &create.from_file) {
        (Some(brief), _) => brief,
        (None, Some(file)) => project.environment().read_file(file)?,
        (None, None) if create.from_template.is_some() => String::new(),
        (None, None) if create.stdin || !menu::is_interactive() => stdin::read()?,
        (None, None) => {
            let short_timeout = [&flags[..], &[("check-timeout", "10s".into())]].concat();
            choose_agents(
                &wiring.runtime(project.clone(), &short_timeout)?,
                !create.no_agent,
                &mut flags,
            )
            .await?;
            ask_for_brief()?
        }
    };
    let mut draft = PlanDraft::new(brief).force(create.force).dry_run(create.dry_run);
    if let Some(slug) = create.slug {
        draft = draft.slug(slug);
    }
    draft = create.from_template.into_iter().fold(draft, PlanDraft::template);
    draft = if create.no_agent { draft.one_task() } else { draft };
    for pair in &create.var {
        let wrong = || {
            Error::new(ErrorKind::Usage, format!("`--var {pair}` has no value"))
                .with_hint("write NAME=VALUE")
        };
        let (name, value) = pair.split_once('=').ok_or_else(wrong)?;
        draft = draft.var(name.trim(), value);
    }
    let cancel = Cancel::new();
    let runtime = wiring.runtime_for_work(project, &flags, cancel.clone())?;
    let CreatedPlan { slug, path, text, tasks, .. } = make(&runtime, &cancel, draft).await?;
    if create.dry_run {
        terminal::print_json(&text)?;
    } else {
        let tasks = if tasks == 1 { "1 task".into() } else { format!("{tasks} tasks") };
        say(format!(
            "Created plan {slug}, with {tasks}, in {}\nNext: `praetor plan run {slug}`",
            path.display()
        ))?;
    }
    Ok(Exit::SUCCESS)
}

pub(super) async fn make(
    runtime: &Runtime,
    cancel: &Cancel,
    draft: PlanDraft,
) -> Result<CreatedPlan> {
    let show = |event: &Event| progress::print_notice(&event.kind, None);
    progress::follow(
        runtime.subscribe(),
        cancel,
        Urgency::NextPhase,
        show,
        runtime.create_plan(draft),
    )
    .await
}

/// Offers the agents that can run, for each role that no flag has filled.
async fn choose_agents(
    runtime: &Runtime,
    plans: bool,
    flags: &mut Vec<(&'static str, String)>,
) -> Result<()> {
    terminal::note("looking for agents that can run here");
    let checkups = runtime.probe_agents().await?;
    let usable = checkups.iter().filter(|agent| agent.health.is_ok() && agent.name != "mock");
    let usable: Vec<_> = usable.map(|agent| agent.name.as_str()).collect();
    if usable.is_empty() {
        return Err(Error::new(ErrorKind::Unavailable, "no agent can run here")
            .with_hint("`praetor doctor` says why"));
    }
    let reviewers = [&usable[..], &["none"]].concat();
    let questions = [
        ("planner", "Who writes the plan?", &usable, "claude"),
        ("agent", "Who does the work?", &usable, "codex"),
        ("reviewer", "Who reviews it?", &reviewers, "claude"),
    ];
    for (key, question, options, preferred) in questions.into_iter().skip(usize::from(!plans)) {
        if flags.iter().all(|(given, _)| *given != key) {
            flags.push((key, menu::choose_one(question, options, preferred)?));
        }
    }
    Ok(())
}

fn ask_for_brief() -> Result<String> {
    Text::new().line("What is the plan for? End with two empty lines, or Ctrl-D.").eprint();
    let mut brief = String::new();
    while io::stdin().read_line(&mut brief)? > 0 && !brief.ends_with("\n\n\n") {}
    Ok(brief)
}
