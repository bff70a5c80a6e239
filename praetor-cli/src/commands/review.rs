//! `praetor review`: a person reads each result that waits, and decides.

use std::collections::HashSet;
use std::io::{self, BufRead, IsTerminal};

use clap::Args;
use praetor_core::{
    Diff, DiffKind, DiffQuery, Environment, Error, ErrorKind, History, LineComment, Merge,
    Rejection, Result, Runtime, Side, Source, Status, TaskId, TaskStatus,
};
use rustix::termios::{QueueSelector, tcflush};
use tokio::signal::unix::{SignalKind, signal};

use super::{merge, reject, show};
use crate::exit::Exit;
use crate::flags::{self, Flags};
use crate::locate::SourceName;
use crate::table::cell;
use crate::terminal::{self, BOLD, Text, WARNING, say};
use crate::wiring::Wiring;
use crate::{diff_text, menu, pager};

#[derive(Args)]
pub(crate) struct ReviewCommand {
    /// Keep to the tasks with this label; may be repeated
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    /// Review this plan's results, in place of the queue's
    #[arg(long, value_name = "SLUG")]
    plan: Option<String>,
    #[command(flatten)]
    flags: Flags<flags::Merge>,
}

/// A result that a person wants merged.
struct Approved {
    id: TaskId,
    commit: String,
    releases_hold: bool,
}

/// What follows a decision.
enum Next {
    Result,
    Merge,
    /// The person has pressed Ctrl-C.
    Stop,
}

enum Typed {
    Line(String),
    End,
    Interrupt,
}

struct Review {
    runtime: Runtime,
    source: Source,
    /// They are merged at the end, so that nobody waits for checks between two results.
    approved: Vec<Approved>,
}

impl ReviewCommand {
    pub(crate) async fn execute(self, wiring: &Wiring, environment: Environment) -> Result<Exit> {
        if !menu::is_interactive() || !io::stdout().is_terminal() {
            return Err(Error::new(ErrorKind::Usage, "`praetor review` needs a terminal")
                .with_hint(
                    "`praetor status` lists what waits and `praetor diff ID` shows it; then use \
                 `praetor merge ID@COMMIT` or `praetor reject ID -m TEXT`",
                ));
        }
        let name = SourceName(self.plan);
        let project = name.project(environment)?;
        let runtime = wiring.runtime(project.clone(), &self.flags.0)?;
        let source = name.source(&runtime)?;
        let mut tasks = runtime.graph(&source)?.tasks;
        if !self.labels.is_empty() {
            let chosen = runtime.overview(&source)?.labelled(&self.labels)?.tasks;
            let chosen: HashSet<_> = chosen.into_iter().map(|task| task.id).collect();
            tasks.retain(|task| chosen.contains(&task.id));
        }
        tasks.retain(waits);
        if tasks.is_empty() {
            return say("Nothing waits for a review").map(|()| Exit::SUCCESS);
        }
        let mut review = Review { runtime, source, approved: Vec::new() };
        let mut exit = Exit::SUCCESS;
        for (number, task) in (1..).zip(&tasks) {
            match review.decide(&task.id, &format!("{number} of {}", tasks.len())).await {
                Ok(Next::Result) => {}
                Ok(Next::Merge) => break,
                Ok(Next::Stop) => return review.leave().map(|()| Exit::INTERRUPTED),
                // One result that cannot be read must not undo the decisions on the others.
                Err(error) => {
                    terminal::report(&error);
                    exit = Exit::ERROR;
                }
            }
        }
        if review.drop_outdated().await? {
            exit = Exit::ERROR;
        }
        while let Some(batch) = review.batches().into_iter().next() {
            let names = batch.iter().map(|it| format!("{}@{}", it.id, it.commit));
            let order = Merge::tasks(names).retry(true).accept_held(batch[0].releases_hold);
            let count = batch.len();
            match merge::merge(wiring, project.clone(), &name, &self.flags.0, order).await {
                Ok(Exit::SUCCESS) => {}
                Ok(Exit::INTERRUPTED) => return review.leave().map(|()| Exit::INTERRUPTED),
                Ok(failed) => exit = failed,
                Err(error) => return review.leave().and(Err(error)),
            }
            review.approved.drain(..count);
        }
        Ok(exit)
    }
}

fn waits(task: &TaskStatus) -> bool {
    matches!(task.status, Status::PendingMerge | Status::MergeFailed)
}

impl Review {
    /// Shows one result, and asks until the person has decided.
    async fn decide(&mut self, id: &TaskId, place: &str) -> Result<Next> {
        let history = self.runtime.history(&self.source, id.as_str())?;
        let task = &history.task;
        if !waits(task) {
            return say(format!("\nSkipping {id}: it is {} now", task.status))
                .map(|()| Next::Result);
        }
        let whole = DiffQuery::task(id.as_str());
        let (mut diff, mut was_shown) =
            self.show(&history, place, whole.clone().since_review()).await?;
        let (unmerged, is_held) = (self.unmerged_parents(task)?, !task.held.is_empty());
        if !unmerged.is_empty() {
            terminal::note(format!("{id} cannot be merged before {}", unmerged.join(", ")));
        }
        let approval = match is_held {
            _ if !unmerged.is_empty() => None,
            true => Some(("h", "h release and merge, ")),
            false => Some(("m", "m merge, ")),
        };
        loop {
            if !was_shown {
                terminal::note("the pager was interrupted, so the diff does not count as read");
            }
            let (key, offer) = approval.filter(|_| was_shown).unzip();
            let again = if diff.kind == DiffKind::Since { "d whole diff" } else { "d diff again" };
            let question =
                format!("{id}: {}r reject, s skip, {again}, q quit? ", offer.unwrap_or(""));
            let answer = match ask(&question).await? {
                Typed::Line(line) => line.trim().to_lowercase(),
                Typed::End => return Ok(Next::Merge),
                Typed::Interrupt => return Ok(Next::Stop),
            };
            match answer.as_str() {
                "s" | "skip" => return Ok(Next::Result),
                "q" | "quit" => return Ok(Next::Merge),
                "d" | "diff" => {
                    let now = self.runtime.history(&self.source, id.as_str())?;
                    let commit = diff.commit;
                    (diff, was_shown) = self.show(&now, place, whole.clone()).await?;
                    // The offer above was for the holds of the earlier commit.
                    if diff.commit != commit {
                        say(format!("Skipping {id}: its result has changed meanwhile"))?;
                        return Ok(Next::Result);
                    }
                }
                "r" | "reject" => {
                    if let Some(next) = self.reject(&history, &diff).await? {
                        return Ok(next);
                    }
                }
                answer if Some(answer) == key || answer == "merge" && key == Some("m") => {
                    let (id, commit) = (id.clone(), diff.commit);
                    say(format!("Approved {id} as {commit:.10}; it is merged when you finish"))?;
                    self.approved.push(Approved { id, commit, releases_hold: is_held });
                    return Ok(Next::Result);
                }
                _ => terminal::note("type one of the letters, and Enter"),
            }
        }
    }

    /// Pages the summary, the evidence and the diff. Returns also whether the pager showed them.
    async fn show(&self, history: &History, place: &str, query: DiffQuery) -> Result<(Diff, bool)> {
        let (diff, task) = (self.runtime.changes(&self.source, query).await?, &history.task);
        let title = format!("[{place}] {}: {}", task.id, cell(&task.title, 200));
        let mut text = Text::new().line("").styled(BOLD, title).line("").detail(&history.summary);
        let reason = task.reason.iter().filter(|_| !task.awaits_only_merge && task.held.is_empty());
        text = reason.fold(text, |text, reason| text.note(reason));
        for cause in &task.held {
            text = text.styled(WARNING, "held: ").line(cell(cause, 2000));
        }
        for caution in &task.cautions {
            text = text.styled(WARNING, "careful: ").line(cell(&caution.text, 400));
        }
        text = text.then(show::evidence(history, diff.tasks.first().and_then(|it| it.attempt)));
        text = diff_text::notes(&diff, diff.kind == DiffKind::Since).iter().fold(text, Text::note);
        let text = text.line("").then(diff_text::stat(&diff, usize::MAX)).line("");
        let was_shown = pager::page(
            self.runtime.project().environment(),
            text.then(diff_text::patches(&diff, true)),
        )?;
        if was_shown {
            self.runtime.mark_read(&self.source, [(task.id.as_str(), &diff.commit)]).await?;
        }
        Ok((diff, was_shown))
    }

    fn unmerged_parents(&self, task: &TaskStatus) -> Result<Vec<String>> {
        let parents = self.runtime.status(&self.source)?.into_iter().filter(|it| {
            task.depends_on.iter().any(|parent| parent == it.id.as_str())
                && it.status != Status::Done
                && self.approved.iter().all(|approved| approved.id != it.id)
        });
        Ok(parents.map(|it| it.id.to_string()).collect())
    }

    /// Asks what should change. Returns `None` if the result was not sent back after all.
    async fn reject(&self, history: &History, diff: &Diff) -> Result<Option<Next>> {
        let (id, mut typed) = (&history.task.id, Vec::new());
        let stack = DiffQuery::task(id.as_str()).stack(true).limit(0);
        let stack = self.runtime.changes(&self.source, stack).await?.tasks;
        let mut above = vec![id.clone()];
        for task in self.runtime.graph(&self.source)?.tasks {
            let is_on_top =
                task.depends_on.iter().any(|it| above.iter().any(|id| id.as_str() == it));
            above.extend((is_on_top && stack.iter().any(|it| it.id == task.id)).then_some(task.id));
        }
        if let [_, children @ ..] = &above[..]
            && !children.is_empty()
            && history.task.pull_request.is_none()
        {
            let children: Vec<_> = children.iter().map(TaskId::as_str).collect();
            terminal::note(format!(
                "what is built on it starts again too: {}",
                children.join(", ")
            ));
        }
        if history.run.is_some() {
            match ask("Its command starts afresh, and no agent is told why. Reject it? y/n ")
                .await?
            {
                Typed::Line(line) if line.trim().eq_ignore_ascii_case("y") => {}
                Typed::Interrupt => return Ok(Some(Next::Stop)),
                _ => return Ok(None),
            }
        } else {
            // An empty line cannot end the text, since a pasted one has paragraphs.
            say("What should change? FILE:LINE: TEXT comments on a line.")?;
            say("End with a line that has only a dot, or with Ctrl-D.")?;
            loop {
                match read_line("> ").await? {
                    Typed::Line(line) if line.trim_end() != "." => typed.push(line),
                    Typed::Interrupt => return Ok(Some(Next::Stop)),
                    _ if typed.iter().all(|line| line.trim().is_empty()) => return Ok(None),
                    _ => break,
                }
            }
        }
        let (mut text, mut comments) = (Vec::new(), Vec::new());
        for line in &typed {
            match self.comment(diff, line).await {
                Some(comment) => comments.push(comment),
                None => text.push(line.as_str()),
            }
        }
        let rejection = Rejection::new(text.join("\n").trim_matches('\n'));
        let rejection = rejection.comments(comments).commit(&diff.commit);
        let sent = reject::send_back(&self.runtime, &self.source, id.as_str(), rejection).await;
        if sent.is_err() && !typed.is_empty() {
            let (name, quoted) = (self.source.qualify(id), typed.join("\n").replace('\'', r"'\''"));
            say(format!("To send what you typed: praetor reject {name} --message='{quoted}'"))?;
        }
        sent.map(|()| Some(Next::Result))
    }

    /// The comment in a typed line, if that names a line of the diff. Anything else reaches the agent as typed.
    async fn comment(&self, diff: &Diff, typed: &str) -> Option<LineComment> {
        let mut comment = reject::parse_comment(typed).filter(|it| !it.text.is_empty())?;
        let file = diff.files.iter().find(|file| file.path == comment.path)?;
        let side = if comment.side == Side::Old { &file.old } else { &file.new };
        let blob = side.as_ref()?.blob.clone();
        let contents = self.runtime.blob(&blob).await.ok()?.bytes;
        let lines = String::from_utf8_lossy(&contents).lines().count();
        comment.blob = Some(blob);
        (1..=lines).contains(&comment.line).then_some(comment)
    }

    /// Gives up the approvals of results that have changed, which would keep the others from landing.
    /// Returns whether there were any.
    async fn drop_outdated(&mut self) -> Result<bool> {
        let (now, count) = (self.runtime.waiting_commits(&self.source).await?, self.approved.len());
        let is_outdated = |it: &mut Approved| now.get(&it.id).is_some_and(|now| *now != it.commit);
        for Approved { id, .. } in self.approved.extract_if(.., is_outdated) {
            say(format!("Skipping {id}: its result has changed since you read it"))?;
        }
        Ok(self.approved.len() < count)
    }

    /// The approvals in their order. A merge releases the holds of all its results or of none.
    fn batches(&self) -> Vec<&[Approved]> {
        self.approved.chunk_by(|one, next| one.releases_hold == next.releases_hold).collect()
    }

    /// Ends with approvals that were not carried out.
    fn leave(&self) -> Result<()> {
        self.batches().into_iter().try_for_each(|batch| {
            let names = batch
                .iter()
                .map(|it| format!(" {}@{:.10}", self.source.qualify(&it.id), it.commit));
            let held = if batch[0].releases_hold { " --accept-held" } else { "" };
            say(format!(
                "To merge what you approved: praetor merge --retry{held}{}",
                names.collect::<String>()
            ))
        })
    }
}

/// Asks for a decision. What was typed before the question was shown is no answer to it.
async fn ask(question: &str) -> Result<Typed> {
    tcflush(io::stdin(), QueueSelector::IFlush).map_err(io::Error::from)?;
    read_line(question).await
}

/// Once a pager or a merge has watched for Ctrl-C, it no longer ends the process by itself.
async fn read_line(prompt: &str) -> Result<Typed> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    Text::new().styled(BOLD, prompt).print()?;
    let read = tokio::task::spawn_blocking(|| io::stdin().lock().split(b'\n').next().transpose());
    let typed = tokio::select! {
        _ = interrupts.recv() => Typed::Interrupt,
        line = read => match line.map_err(io::Error::other)?? {
            Some(line) => return Ok(Typed::Line(String::from_utf8_lossy(&line).into_owned())),
            None => Typed::End,
        },
    };
    say("").map(|()| typed)
}
