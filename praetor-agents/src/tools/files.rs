//! Reading and changing files.

use std::path::Path;

use praetor_turn::{Command, FileContent, Launcher, Tool, ToolOutput, ToolSpec, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{OUTPUT_LIMIT, arguments, schema};

/// The largest file that is read or edited.
const FILE_LIMIT: usize = 16 << 20;
/// How much of one line is shown.
const LINE_LIMIT: usize = 2000;

pub(super) struct Read;

#[async_trait]
impl Tool for Read {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "path": { "type": "string" },
            "offset": { "type": "integer", "description": "The first line to show, from 1" },
            "limit": { "type": "integer", "description": "How many lines to show" },
        });
        let description = "Shows a text file, each line after its number and a tab; or a PNG, \
                           JPEG, GIF or WebP image.";
        ToolSpec::new("read", description, schema(&["path"], properties))
    }

    async fn call(&self, input: &Value, sandbox: &dyn Launcher) -> Result<String, String> {
        self.call_with_images(input, sandbox).await.map(ToolOutput::into_text)
    }

    async fn call_with_images(
        &self,
        input: &Value,
        sandbox: &dyn Launcher,
    ) -> Result<ToolOutput, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Input {
            path: String,
            offset: Option<usize>,
            limit: Option<usize>,
        }
        let Input { path, offset, limit } = arguments(input)?;
        let text = match FileContent::of(&path, &load(&path, sandbox).await?) {
            FileContent::Text(text) => text,
            FileContent::Binary(image) => {
                let mut output = ToolOutput::default();
                output.push_image(image);
                return Ok(output);
            }
        };
        let lines = text.lines().zip(1usize..).skip(offset.unwrap_or(1).saturating_sub(1));
        let mut shown = String::new();
        for (line, number) in lines.take(limit.unwrap_or(usize::MAX)) {
            if shown.len() + LINE_LIMIT > OUTPUT_LIMIT {
                return Ok(format!("{shown}[more follows: read on with offset {number}]").into());
            }
            let (kept, cut) = line.split_at(line.floor_char_boundary(LINE_LIMIT));
            shown += &format!("{number}\t{kept}{}\n", if cut.is_empty() { "" } else { "[cut]" });
        }
        if shown.is_empty() {
            shown = format!("[{path} has {} lines]", text.lines().count());
        }
        Ok(shown.into())
    }
}

pub(super) struct Write;

#[async_trait]
impl Tool for Write {
    fn spec(&self) -> ToolSpec {
        let properties = json!({ "path": { "type": "string" }, "content": { "type": "string" } });
        let description = "Creates or replaces a file, and creates the folders above it.";
        ToolSpec::new("write", description, schema(&["path", "content"], properties))
    }

    async fn call(&self, input: &Value, sandbox: &dyn Launcher) -> Result<String, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Input {
            path: String,
            content: String,
        }
        let Input { path, content } = arguments(input)?;
        save(&path, &content, sandbox).await
    }
}

pub(super) struct Edit;

#[async_trait]
impl Tool for Edit {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "path": { "type": "string" },
            "old": { "type": "string", "description": "The exact text to replace" },
            "new": { "type": "string" },
            "all": { "type": "boolean", "description": "Replace every occurrence" },
        });
        let description = "Replaces text in a file. Unless `all` is set, `old` must occur once.";
        ToolSpec::new("edit", description, schema(&["path", "old", "new"], properties))
    }

    async fn call(&self, input: &Value, sandbox: &dyn Launcher) -> Result<String, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Input {
            path: String,
            old: String,
            new: String,
            #[serde(default)]
            all: bool,
        }
        let Input { path, mut old, mut new, all } = arguments(input)?;
        if old.is_empty() {
            return Err("`old` is empty".into());
        }
        let text = String::from_utf8(load(&path, sandbox).await?)
            .map_err(|_| format!("{path} is not UTF-8; change it with `shell`"))?;
        // `read` does not show carriage returns, so the model cannot know to send them.
        if !text.contains(&old) && text.contains("\r\n") && !old.contains('\r') {
            old = old.replace('\n', "\r\n");
            new = new.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        match text.matches(&old).count() {
            0 => Err(format!("`old` does not occur in {path}")),
            count if count > 1 && !all => {
                Err(format!("`old` occurs {count} times in {path}; add context or set `all`"))
            }
            count if count.saturating_mul(new.len()) > FILE_LIMIT => {
                Err(format!("{path} would grow beyond 16 MiB"))
            }
            _ => save(&path, &text.replace(&old, &new), sandbox).await,
        }
    }
}

async fn load(path: &str, sandbox: &dyn Launcher) -> Result<Vec<u8>, String> {
    // Reading a FIFO or a device might never end.
    let script =
        r#"[ -f "$1" ] || { echo "no such regular file" >&2; exit 1; }; head -c "$2" < "$1""#;
    let command = Command::shell(script).args(["sh", path, &(FILE_LIMIT + 1).to_string()]);
    let output = sandbox.output(command, b"").await.map_err(|error| error.to_string())?;
    if !output.status.success() {
        let cause = String::from_utf8_lossy(&output.stderr);
        return Err(format!("cannot read {path}: {}", cause.trim()));
    }
    if output.stdout.len() > FILE_LIMIT {
        return Err(format!("{path} is larger than 16 MiB; use `search` or `shell`"));
    }
    Ok(output.stdout)
}

async fn save(path: &str, text: &str, sandbox: &dyn Launcher) -> Result<String, String> {
    sandbox
        .write_file(Path::new(path), text.as_bytes())
        .await
        .map_err(|error| error.to_string())?;
    Ok(format!("wrote {} bytes to {path}", text.len()))
}
