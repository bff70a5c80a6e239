//! `praetor demo`: five tasks in a scratch project, through the same runtime as any others.

mod narration;
mod shop;
mod stand_in;

use std::path::Path;
use std::process::{Command, Stdio};

use praetor_core::sandbox::{self, Level};
use praetor_core::{Cancel, Environment, Error, ErrorKind, Project, Result, Source, Urgency};

use crate::commands::summary::summarize;
use crate::exit::Exit;
use crate::progress;
use crate::terminal::{self, Text};
use crate::wiring::Wiring;

const GRAPH: &str = "
  fetch ──┐
          ├──> test ──┐
  lint ───┘           ├──> ship
              audit ──┘
";

pub(crate) async fn run(
    wiring: &Wiring,
    environment: Environment,
    mut flags: Vec<(&'static str, String)>,
    keep: bool,
) -> Result<Exit> {
    let given = |name| flags.iter().any(|(flag, _)| *flag == name);
    let (scripted, level_given) = (!given("agent"), given("sandbox"));
    if scripted {
        flags.push(("agent", stand_in::NAME.into()));
    }
    // Only the scripted agent may fall back to a weaker sandbox. A real agent never gets a weaker level than was asked for.
    if scripted && !level_given {
        flags.push(("sandbox", strongest_level().await.to_string()));
    }
    flags.extend([("max-parallel", "3".into()), ("merge-strategy", "auto".into())]);

    let mut scratch = tempfile::Builder::new().prefix("praetor-demo-").tempdir()?;
    scratch.disable_cleanup(keep);
    let (folder, home) = (scratch.path().join("shop"), scratch.path().join("home"));
    shop::write(&folder)?;
    create_repository(&folder)?;
    let environment = environment.in_folder(&folder).with_var("PRAETOR_HOME", &home);
    let project = Project::here(environment.with_var("PRAETOR_CONFIG", ""))?;
    let (cancel, queue) = (Cancel::new(), Source::queue());
    let runtime = wiring.runtime_for_work(project, &flags, cancel.clone())?;
    runtime.register(stand_in::NAME, stand_in::StandIn)?;
    runtime.init()?;
    shop::tasks()?.into_iter().try_for_each(|task| runtime.add(task).map(drop))?;

    let agent = match scripted {
        true => "The agent is scripted: it calls no model. Everything else is real.",
        false => "A real agent does the work, on your account.",
    };
    let level = runtime.settings().sandbox()?;
    let opening =
        format!("Five tasks in a scratch project, three at a time, at sandbox level {level}.");
    Text::new().line(opening).line(agent).line(GRAPH).print()?;
    let summary = progress::follow(
        runtime.subscribe(),
        &cancel,
        Urgency::Drain,
        narration::narrate,
        runtime.run(&queue),
    )
    .await?;

    let landed = git(&folder, &["log", "--first-parent", "--reverse", "--format=  %h %s"])?;
    Text::new().line("\nOn main, each checked as merged:").line(landed).print()?;
    summarize(&summary, &queue).print()?;
    terminal::say(match keep {
        true => format!(
            "To look around: cd {} && export PRAETOR_HOME={} && praetor show test",
            folder.display(),
            home.display()
        ),
        false => {
            "The scratch project is removed; --keep keeps it. In your own: `praetor init`.".into()
        }
    })?;
    Ok(Exit::from(summary.outcome()))
}

async fn strongest_level() -> Level {
    for level in
        [Level::Full, Level::Landlock, Level::Seatbelt].into_iter().filter(|l| l.is_native())
    {
        match sandbox::probe(level).await {
            Ok(()) => return level,
            Err(why) => terminal::note(format!(
                "{why}. The demo goes on at a weaker level, which a real run never does by \
                 itself; `praetor sandbox check` prints the ways forward."
            )),
        }
    }
    Level::Off
}

fn create_repository(folder: &Path) -> Result<()> {
    let steps: [&[&str]; 6] = [
        &["init", "--quiet", "--initial-branch=main", "--template=", "--object-format=sha1"],
        &["config", "user.name", "Praetor demo"],
        &["config", "user.email", "demo@praetor.local"],
        &["config", "commit.gpgSign", "false"],
        &["add", "--all", "--force"],
        &["-c", "core.hooksPath=/dev/null", "commit", "--quiet", "--message=Start the shop"],
    ];
    steps.into_iter().try_for_each(|args| git(folder, args).map(drop))
}

fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    // Inside a git hook, these would point at the user's own repository.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"] {
        command.env_remove(name);
    }
    let failed = |why: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Unavailable, format!("cannot run git: {why}"))
            .with_hint("the demo needs git 2.34 or newer")
    };
    let output = command.args(args).current_dir(folder).stdin(Stdio::null()).output();
    let output = output.map_err(|why| failed(&why))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(failed(&String::from_utf8_lossy(&output.stderr).trim())),
    }
}
