//! The commands that steer a runtime from another terminal.

use clap::{Args, Subcommand};
use praetor_core::{Environment, EventKind, Result, Runtime, Source, Status, TaskFilter, TaskId};

use crate::flags::{self, Flags};
use crate::locate::SourceName;
use crate::terminal::{self, BOLD, Text, say};
use crate::wiring::Wiring;

#[derive(Subcommand)]
pub(crate) enum Steer {
    /// Stop a task and its processes, and keep its result from landing
    Cancel {
        /// The task
        #[arg(required_unless_present = "labels")]
        id: Option<String>,
        /// Cancel every task with this label that is not done; may be repeated
        #[arg(long = "label", value_name = "LABEL", conflicts_with = "id")]
        labels: Vec<String>,
        #[command(flatten)]
        flags: Flags<flags::Forge>,
    },
    /// Start no further attempts in the live run; those under way finish
    Pause(Run),
    /// Let the live run start tasks again
    Resume(Run),
    /// Give a task's agent a message
    Tell(Message),
    /// Answer the question that a task waits with
    Answer(Message),
    /// Show the tasks that agents have proposed
    Proposals {
        /// Print one line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Put a proposed task into the queue
    Accept {
        /// The proposal
        id: String,
    },
    /// Drop a proposed task
    Dismiss {
        /// The proposal
        id: String,
    },
}

#[derive(Args)]
pub(crate) struct Run {
    /// The run of this plan, in place of the queue's
    #[arg(long, value_name = "SLUG")]
    plan: Option<String>,
}

#[derive(Args)]
pub(crate) struct Message {
    /// The task
    id: String,
    /// What to say; `-` reads it from standard input
    #[arg(allow_hyphen_values = true)]
    text: String,
}

pub(crate) async fn steer(
    wiring: &Wiring,
    environment: Environment,
    mut command: Steer,
) -> Result<()> {
    let source_name = match &mut command {
        Steer::Cancel { id: Some(id), .. }
        | Steer::Tell(Message { id, .. })
        | Steer::Answer(Message { id, .. }) => SourceName::strip_from([id])?,
        Steer::Pause(run) | Steer::Resume(run) => SourceName(run.plan.take()),
        _ => SourceName(None),
    };
    let project = source_name.project(environment)?;
    let flags = if let Steer::Cancel { flags, .. } = &command { &flags.0[..] } else { &[] };
    let runtime = wiring.runtime(project, flags)?;
    let source = source_name.source(&runtime)?;
    let read = |text: String| if text == "-" { crate::stdin::read() } else { Ok(text) };
    match command {
        Steer::Cancel { id: None, labels, .. } => cancel_labelled(&runtime, &source, &labels).await,
        Steer::Cancel { id: Some(id), .. } => {
            let mut events = runtime.subscribe();
            let (id, was) = runtime.cancel(&source, &id).await?;
            let mut is_done = false;
            while let Some(event) = events.try_next() {
                is_done |= matches!(event.kind, EventKind::Status { to: Status::Done, .. });
                crate::progress::print_notice(&event.kind, event.task.as_deref());
            }
            match is_done {
                true => say(format!("{id} is done: it was too late to cancel it")),
                false => say(format!("Cancelled {id} (was: {was})")),
            }
        }
        Steer::Pause(_) => {
            runtime.pause(&source)?;
            say("Paused; attempts under way finish, and `praetor resume` goes on")
        }
        Steer::Resume(_) => runtime.resume(&source).and_then(|()| say("Resumed")),
        Steer::Tell(Message { id, text }) => {
            let id = runtime.tell(&source, &id, &read(text)?).await?;
            confirm(&runtime, &source, "Told", &id)
        }
        Steer::Answer(Message { id, text }) => {
            let id = runtime.answer(&source, &id, &read(text)?).await?;
            confirm(&runtime, &source, "Answered", &id)
        }
        Steer::Proposals { json: true } => terminal::print_serialized(&runtime.proposals()?),
        Steer::Proposals { json: false } => proposals(&runtime),
        Steer::Accept { id } => say(format!("Created task {}", runtime.accept(&id)?.id)),
        Steer::Dismiss { id } => say(format!("Dismissed {}", runtime.dismiss(&id)?.id)),
    }
}

async fn cancel_labelled(runtime: &Runtime, source: &Source, labels: &[String]) -> Result<()> {
    let mut events = runtime.subscribe();
    let filter = labels.iter().fold(TaskFilter::default(), TaskFilter::label);
    let cancelled = runtime.cancel_all(source, filter).await;
    std::iter::from_fn(|| events.try_next())
        .for_each(|event| crate::progress::print_notice(&event.kind, event.task.as_deref()));
    super::queue::list_changed("Cancelled", &cancelled?, "Nothing to cancel")?;
    // A broken task file keeps the count from being known, and has not kept tasks from being cancelled.
    let overview = runtime.overview(source).and_then(|overview| overview.labelled(labels));
    let done = overview.ok().and_then(|overview| overview.counts.get(Status::Done.name()).copied());
    done.map_or(Ok(()), |done| say(format!("Left alone: {done} done")))
}

fn confirm(runtime: &Runtime, source: &Source, verb: &str, id: &TaskId) -> Result<()> {
    let when = if runtime.is_running(source)? { "at its next step" } else { "in the next run" };
    say(format!("{verb} {id}; its agent hears it {when}"))
}

fn proposals(runtime: &Runtime) -> Result<()> {
    let proposals = runtime.proposals()?;
    if proposals.is_empty() {
        return say("No proposals");
    }
    let text = proposals.iter().fold(Text::new(), |text, proposal| {
        let heading = text.styled(BOLD, &proposal.id).line(format!(", after {}", proposal.after));
        heading.detail(&proposal.body).line("")
    });
    text.line("Next: `praetor accept ID` or `praetor dismiss ID`").print()
}
