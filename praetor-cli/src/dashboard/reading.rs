//! The answers by which the page reads results, in the shapes that `dashboard/review.d.ts` declares.

use base64::prelude::{BASE64_STANDARD, Engine};
use praetor_core::{DiffQuery, Error, ErrorKind, History, Result, Runtime, Source, TaskFilter};
use serde::Deserialize;
use serde_json::{Value, json};

/// How much of all patches an answer has, and how much of a file that is asked for alone.
const DIFF_BYTES: usize = 2 << 20;
const FILE_BYTES: usize = 4 << 20;

/// The parameters of these routes. Numbers come as text, so that a wrong one gets a `Fault`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Asked {
    id: String,
    label: Option<String>,
    stack: String,
    attempt: Option<String>,
    since: Option<String>,
    path: Option<String>,
    text: String,
    blob: String,
    from: Option<String>,
    count: Option<String>,
}

fn number(name: &str, text: Option<&str>) -> Result<Option<u32>> {
    let wrong = |_| Error::new(ErrorKind::Usage, format!("`{name}` must be a whole number"));
    text.map(|text| text.parse().map_err(wrong)).transpose()
}

impl Asked {
    pub(super) async fn diff(self, runtime: &Runtime, source: &Source) -> Result<Value> {
        let ids = self.id.split(',').filter(|id| !id.is_empty());
        let filter = ids.fold(TaskFilter::default(), TaskFilter::id);
        let query = DiffQuery::tasks(self.label.iter().fold(filter, TaskFilter::label));
        let attempt = number("attempt", self.attempt.as_deref())?;
        let query = attempt.into_iter().fold(query.stack(self.stack == "true"), DiffQuery::attempt);
        let query = match self.since.as_deref() {
            Some("review") => query.since_review(),
            since => number("since", since)?.into_iter().fold(query, DiffQuery::since_attempt),
        };
        let query = match self.path {
            Some(path) => query.path(path).limit(FILE_BYTES),
            None => query.limit(DIFF_BYTES),
        };
        let diff = runtime.changes(source, query).await?;
        let mut answer = json!(diff);
        if self.text != "false" {
            answer["left_out"] = diff.files.iter().map(|file| file.left_out).sum::<usize>().into();
            answer["text"] = diff.text.into();
        }
        Ok(answer)
    }

    pub(super) async fn lines(self, runtime: &Runtime) -> Result<Value> {
        let from = number("from", self.from.as_deref())?.unwrap_or(1).saturating_sub(1);
        let count = number("count", self.count.as_deref())?.unwrap_or(u32::MAX);
        let blob = runtime.blob(&self.blob).await?;
        let text = String::from_utf8_lossy(&blob.bytes);
        let all = text.split_terminator('\n');
        let mut bytes = 0;
        let asked = all.clone().skip(from as usize).take(count as usize).take_while(|line| {
            let has_room = bytes < FILE_BYTES;
            bytes += line.len() + 1;
            has_room
        });
        Ok(json!({"lines": asked.collect::<Vec<_>>(), "total": all.count()}))
    }

    /// An image is never a document of its own, in which an SVG could run scripts.
    pub(super) async fn image(self, runtime: &Runtime) -> Result<Value> {
        let blob = runtime.blob(&self.blob).await?;
        let media_type = blob.image_type.ok_or_else(|| {
            Error::new(ErrorKind::Invalid, "this file is not a PNG, JPEG, GIF, WebP or SVG image")
        })?;
        Ok(
            json!({"url": format!("data:{media_type};base64,{}", BASE64_STANDARD.encode(blob.bytes))}),
        )
    }

    pub(super) fn prompt(self, runtime: &Runtime, source: &Source) -> Result<Value> {
        let attempt = number("attempt", self.attempt.as_deref())?;
        prompt(&runtime.history(source, &self.id)?, attempt, usize::MAX)
    }
}

/// The start of the prompt that was sent.
pub(super) fn prompt(history: &History, attempt: Option<u32>, limit: usize) -> Result<Value> {
    let (attempt, text) = history.prompt(attempt)?;
    let kept = text.floor_char_boundary(limit);
    Ok(json!({"attempt": attempt, "text": text[..kept], "left_out": text.len() - kept}))
}
