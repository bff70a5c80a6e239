//! A script's only way to the world: each request replays from the journal, or is recorded and fires.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use praetor_turn::{Effect, Journal, Launcher, Subject};
use serde_json::Value;

use crate::Script;
use crate::effect::{Request, TaskFile};
use crate::engine::Answer;

/// The most requests in one call. It stops a script that would request effects for ever.
const REQUEST_LIMIT: u32 = 10_000;
const LINE_LIMIT: usize = 4000;
const LINES_AT_LOAD: usize = 100;

/// Serves the requests that a script makes during one call of one of its functions.
pub(crate) struct Bridge<'a> {
    pub(crate) subject: &'a Subject,
    pub(crate) journal: &'a dyn Journal,
    /// The task's file, or else the script: the only file outside the sandbox that `load` may read.
    pub(crate) task_file: TaskFile<'a>,
    place: String,
    sandbox: Option<&'a dyn Launcher>,
    host: Option<&'a dyn Launcher>,
    requests: u32,
    effects: u32,
    clock_readings: u32,
}

impl<'a> Bridge<'a> {
    pub(crate) fn new(
        script: &'a Script,
        place: String,
        subject: &'a Subject,
        journal: &'a dyn Journal,
    ) -> Self {
        let path = subject.path.as_deref().unwrap_or(script.path());
        let task_file = TaskFile { path, contents: subject.file_contents.as_deref() };
        Self {
            subject,
            journal,
            task_file,
            place,
            sandbox: None,
            host: None,
            requests: 0,
            effects: 0,
            clock_readings: 0,
        }
    }

    pub(crate) fn with_launchers(
        self,
        sandbox: Option<&'a dyn Launcher>,
        host: Option<&'a dyn Launcher>,
    ) -> Self {
        Self { sandbox, host, ..self }
    }

    /// Answers one request. An error inside the [`Answer`] is thrown in the script; an `Err` ends
    /// the call.
    pub(crate) async fn serve(&mut self, request: &str) -> Result<Answer, String> {
        self.requests += 1;
        if self.requests > REQUEST_LIMIT {
            return Err(format!("it asked for more than {REQUEST_LIMIT} effects in one call"));
        }
        let request = match Request::parse(request) {
            Ok(Request::Say { line }) => {
                self.journal.say(&shortened(&line, LINE_LIMIT));
                return Ok(Answer::immediate(Ok(Value::Null)));
            }
            Ok(request) => request,
            Err(why) => return Ok(Answer::immediate(Err(why))),
        };
        let launcher = match self.launcher(&request) {
            Ok(launcher) => launcher,
            Err(why) => return Ok(Answer::immediate(Err(why))),
        };
        let began = Instant::now();
        let answer = self.replay_or_fire(&request, launcher).await;
        let mut answer = answer.map_err(|error| format!("the journal failed: {error}"))?;
        // Reading the clock counts as computing time, so that a busy loop on it hits the time
        // limit.
        if !matches!(request, Request::Now {}) {
            answer.waited = began.elapsed();
        }
        Ok(answer)
    }

    fn launcher(&self, request: &Request) -> Result<&'a dyn Launcher, String> {
        let sandbox = self.sandbox.ok_or_else(|| format!("no effect can fire here: {request}"))?;
        match request.wants_host() {
            false => Ok(sandbox),
            true => self.host.ok_or_else(|| {
                "only hooks on a task's steps can reach the host, and only with \
                 `script-host-effects = true` in your own config.toml"
                    .into()
            }),
        }
    }

    /// Replays a request from the journal, or records it and fires it. Fails only if the journal
    /// does.
    async fn replay_or_fire(
        &mut self,
        request: &Request,
        launcher: &dyn Launcher,
    ) -> std::io::Result<Answer> {
        let (journal, place) = (self.journal, self.next_place(request));
        let mut effect = Effect::new(request.to_string(), self.subject.attempt);
        if let Some(earlier) = journal.recall(&place)? {
            let (was, now) = (shortened(&earlier.request, 400), shortened(&effect.request, 400));
            let message = match earlier.result {
                _ if earlier.request != effect.request => format!(
                    "this ran before and asked for {was}, but now asks for {now}; a hook that runs \
                     again must ask for the same effects in the same order"
                ),
                None => format!(
                    "{was} began before and has no recorded result, so it is not repeated; find \
                     out what it did, since a further attempt fires it anew"
                ),
                // The earlier attempt's workspace was lost in a crash, so the file is written
                // again.
                Some(Ok(_)) if earlier.attempt != effect.attempt && request.writes_workspace() => {
                    return Ok(Answer::immediate(request.fire(launcher, self.task_file).await));
                }
                Some(result) => return Ok(Answer::immediate(result)),
            };
            // Log it too: the script may catch the error, or be a tool whose errors only the model
            // reads.
            journal.say(&message);
            return Ok(Answer::immediate(Err(message)));
        }
        if journal.is_rehearsal() {
            journal.record(&place, &effect)?;
            return Ok(Answer::immediate(request.dry_run(launcher, self.task_file).await));
        }
        if request.has_side_effects() {
            journal.record(&place, &effect)?;
        }
        let result = request.fire(launcher, self.task_file).await;
        effect.result = Some(result.clone());
        journal.record(&place, &effect).map(|()| Answer::immediate(result))
    }

    /// The journal key for `request`. The clock and the seed are numbered separately, so that
    /// reading them shifts no other effect's key.
    fn next_place(&mut self, request: &Request) -> String {
        let (kind, count) = match request {
            Request::Random {} => return format!("{}, seed", self.place),
            Request::Now {} => ("clock", &mut self.clock_readings),
            _ => ("effect", &mut self.effects),
        };
        *count += 1;
        format!("{}, {kind} {count}", self.place)
    }
}

/// Answers a request from the script's top level. Only logging is allowed, since every session runs
/// that code and must get the same result.
pub(crate) fn answer_at_load(request: &str, log: &mut Vec<String>) -> Answer {
    Answer::immediate(Request::parse(request).and_then(|request| match request {
        Request::Say { line } => {
            log.extend((log.len() < LINES_AT_LOAD).then(|| shortened(&line, LINE_LIMIT)));
            Ok(Value::Null)
        }
        other => Err(format!("{other} cannot fire while the script loads; move it into a hook")),
    }))
}

/// A hash of a tool call, which makes its journal key differ from that of another call.
pub(crate) fn fingerprint(call: &Value) -> String {
    let mut hasher = DefaultHasher::new();
    call.to_string().hash(&mut hasher);
    format!(" ({:016x})", hasher.finish())
}

/// The start and the end of a text that is longer than `limit` bytes.
pub(crate) fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let (head, tail) =
        (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    format!("{}[{} bytes left out]{}", &text[..head], tail - head, &text[tail..])
}
