//! The two ways in which a message reaches the person: a command, and a webhook.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Once;
use std::time::Duration;

use praetor_core::sandbox::Upstream;
use praetor_core::{Error, ErrorKind, Runtime};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::message::{Message, cut};
use crate::terminal;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// ntfy refuses a message of more than 4,096 bytes.
const WEBHOOK_BYTES: usize = 4000;

/// Slack reads `text` from the body. ntfy would show the whole body, so its headers, which Slack
/// ignores, pick that field out. No header holds any of the message.
const HEADERS: [(&str, &str); 3] =
    [("content-type", "application/json"), ("x-template", "yes"), ("x-message", "{{.text}}")];

pub(super) struct Channel {
    setting: &'static str,
    way: Way,
    warned: Once,
}

enum Way {
    Command { line: String, folder: PathBuf },
    Webhook { url: String, upstream: Upstream },
}

impl Channel {
    /// Those that the settings name.
    pub(super) fn all(runtime: &Runtime) -> Vec<Self> {
        let (settings, project) = (runtime.settings(), runtime.project());
        let text = |name| Some(settings.text(&settings.key(name)?)?.trim().to_owned());
        let channel = |setting, way| Self { setting, way, warned: Once::new() };
        // In the project's folder, a relative path would name a program that a task can rewrite.
        let command = text("notify")
            .map(|line| channel("notify", Way::Command { line, folder: project.home().into() }));
        let webhook = text("notify-url").and_then(|url| {
            let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
            let var = |name: &str| Some(project.environment().var(name)?.to_str()?.to_owned());
            let channel =
                channel("notify-url", Way::Webhook { url, upstream: Upstream::from_vars(var) });
            if !matches!(scheme.as_deref(), Some("http" | "https")) {
                // Said now, while the person may still be there.
                channel.warn("it must begin with https:// or http://");
                return None;
            }
            Some(channel)
        });
        command.into_iter().chain(webhook).collect()
    }

    pub(super) async fn send(&self, message: &Message) {
        let sent = async {
            match &self.way {
                Way::Command { line, folder } => run(line, folder, message).await,
                Way::Webhook { url, upstream } => post(url, upstream, message).await,
            }
        };
        match tokio::time::timeout(TIME_LIMIT, sent).await {
            Ok(Ok(())) => {}
            Ok(Err(why)) => self.warn(&why),
            Err(_) => self.warn(&format!("it took over {} s", TIME_LIMIT.as_secs())),
        }
    }

    fn warn(&self, why: &str) {
        let failed = Error::new(ErrorKind::Host, format!("`{}` failed: {why}", self.setting));
        let hint =
            "check that setting; the run is not affected, and further failures are not reported";
        self.warned.call_once(|| terminal::warn(&failed.with_hint(hint)));
    }
}

/// Kills all that a command has started, unless the command ends by itself first.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let _ = self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

async fn run(line: &str, folder: &Path, message: &Message) -> Result<(), String> {
    // A file, since a pipe would stay open for as long as anything that the command left running.
    let errors = tempfile::tempfile().ok();
    let stderr =
        errors.as_ref().and_then(|file| file.try_clone().ok()).map_or(Stdio::null(), Into::into);
    let mut command = Command::new("/bin/sh");
    // praetor's own output may be the MCP protocol.
    command.args(["-c", line]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(stderr);
    command.current_dir(if folder.is_dir() { folder } else { Path::new("/") });
    let mut child = command.process_group(0).spawn().map_err(|why| why.to_string())?;
    let mut group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    if let Some(mut stdin) = child.stdin.take() {
        // A command need not read its input.
        let _ = stdin.write_all(format!("{}\n", message.json()).as_bytes()).await;
    }
    let status = child.wait().await.map_err(|why| why.to_string())?;
    group.0 = None;
    match status.success() {
        true => Ok(()),
        false => Err(format!("{status}{}", errors.and_then(first_line).unwrap_or_default())),
    }
}

fn first_line(mut errors: File) -> Option<String> {
    let mut start = Vec::new();
    errors.rewind().and_then(|()| errors.take(300).read_to_end(&mut start)).ok()?;
    Some(format!(": {}", String::from_utf8_lossy(&start).trim().lines().next()?))
}

async fn post(url: &str, upstream: &Upstream, message: &Message) -> Result<(), String> {
    let text = cut(&without_markup(&message.text()), WEBHOOK_BYTES);
    let body = json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false});
    match upstream.post(url, &HEADERS, body.to_string()).await? {
        200..300 => Ok(()),
        status => Err(format!("the server answered with status {status}")),
    }
}

/// Slack's mentions and links stand between `<` and `>`. ntfy would show Slack's escapes for those
/// as they are, so similar signs take their place. A space of no width breaks up bare ones,
/// and the two characters `\n`, which ntfy would turn into a line break.
fn without_markup(text: &str) -> String {
    let swaps = [
        ("<", "‹"),
        (">", "›"),
        ("@", "@\u{200b}"),
        ("://", ":\u{200b}//"),
        ("\\n", "\\\u{200b}n"),
    ];
    swaps.iter().fold(text.into(), |text: String, (markup, plain)| text.replace(markup, plain))
}
