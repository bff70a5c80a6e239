//! Decides which comments may reach a model, and which are praetor's own.

use std::fmt;
use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use super::{Comment, Error, Result, Subject, Thread, Verdict};

/// The id of the thread that holds a pull request's conversation.
const CONVERSATION: &str = "conversation";
const MARKER_START: &str = "<!-- praetor ";
const QUOTATION_LEFT_OUT: &str = "> [a quotation is left out]";

/// A thread as the forge has it, with anyone's text.
pub(super) struct RawThread {
    pub(super) id: String,
    pub(super) subject: Subject,
    /// Whether the line is one of the old file's.
    pub(super) on_old_side: bool,
    /// Who chose the path, where the forge accepts any text for one.
    pub(super) path_by: Option<String>,
    pub(super) resolved: bool,
    pub(super) outdated: bool,
    pub(super) comments: Vec<RawComment>,
}

#[derive(Clone, Debug)]
pub(super) struct RawComment {
    pub(super) id: String,
    pub(super) author: String,
    /// Everyone who had a hand in the text. `None` is a bot or a lost account, or stands for a
    /// text that is hidden or not yet submitted.
    pub(super) written_by: Vec<Option<String>>,
    /// Whether the token's owner posted it.
    pub(super) is_own: bool,
    pub(super) text: String,
}

impl RawThread {
    pub(super) fn new(id: String, subject: Subject, comments: Vec<RawComment>) -> Self {
        let (on_old_side, resolved, outdated) = (false, false, false);
        Self { id, subject, on_old_side, path_by: None, resolved, outdated, comments }
    }

    pub(super) fn conversation(comments: Vec<RawComment>) -> Self {
        Self::new(CONVERSATION.to_owned(), Subject::Conversation, comments)
    }
}

impl RawComment {
    /// Whether praetor posted it under `key`, with this token.
    pub(super) fn has_key(&self, key: &str) -> bool {
        self.marker().is_some_and(|(marker, _)| marker.key == key)
    }

    /// Whether it claims to be praetor's, with anyone's token.
    pub(super) fn is_marked(&self) -> bool {
        self.text.starts_with(MARKER_START)
    }

    /// The marker and the text after it. Anyone can type a marker, so it counts only in the token
    /// owner's comments, and only at the start, where a quotation does not put it.
    fn marker(&self) -> Option<(Marker<'_>, &str)> {
        let rest = self.text.strip_prefix(MARKER_START).filter(|_| self.is_own)?;
        let (inside, text) = rest.split_once(" -->")?;
        let (key, thread) =
            inside.split_once(" in ").map_or((inside, None), |(key, id)| (key, Some(id)));
        Some((Marker::new(key, thread).ok()?, text.trim_start()))
    }
}

/// The hidden first line of each comment that praetor posts.
pub(super) struct Marker<'a> {
    key: &'a str,
    /// The thread that the comment answers.
    thread: Option<&'a str>,
}

impl<'a> Marker<'a> {
    pub(super) fn new(key: &'a str, thread: Option<&'a str>) -> Result<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.:/=+-".contains(c);
        let is_bad =
            |word: &&str| !(1..=1_000).contains(&word.len()) || !word.chars().all(is_allowed);
        match [key].into_iter().chain(thread).find(is_bad) {
            Some(word) => Err(Error::setup(
                format!("{word:?} cannot mark a comment"),
                "use up to 1,000 ASCII letters, digits and characters of `_.:/=+-`",
            )),
            None => Ok(Self { key, thread }),
        }
    }
}

impl fmt::Display for Marker<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.thread {
            Some(thread) => write!(f, "<!-- praetor {} in {thread} -->", self.key),
            None => write!(f, "<!-- praetor {} -->", self.key),
        }
    }
}

/// Whether praetor has posted under `key`.
pub(super) fn has_key(threads: &[RawThread], key: &str) -> bool {
    let mut comments = threads.iter().flat_map(|thread| &thread.comments);
    comments.any(|comment| comment.has_key(key))
}

/// What writers said in `raw`, with praetor's answers.
pub(super) fn of_writers(
    mut raw: Vec<RawThread>,
    is_writer: impl Fn(&str) -> Result<bool>,
) -> Result<Vec<Thread>> {
    gather_answers(&mut raw);
    let mut threads = Vec::new();
    for RawThread { id, mut subject, path_by, resolved, outdated, comments: all, .. } in raw {
        let has_verdict =
            matches!(subject, Subject::Review(verdict) if verdict != Verdict::Commented);
        let mut comments = Vec::new();
        for comment in all {
            let marker = comment.marker();
            let mut is_kept = has_verdict || !comment.text.trim().is_empty();
            for login in comment.written_by.iter().filter(|_| marker.is_none()) {
                is_kept = is_kept && login.as_deref().map_or(Ok(false), &is_writer)?;
            }
            if is_kept {
                let text = marker.as_ref().map_or(comment.text.as_str(), |(_, text)| text);
                let text = text.replace("\r\n", "\n").replace('\r', " ");
                let key = marker.map(|(marker, _)| marker.key.to_owned());
                comments.push(Comment { id: comment.id, author: comment.author, text, key });
            } else if matches!(subject, Subject::Review(_)) {
                // The verdict is its author's too.
                subject = Subject::Review(Verdict::Commented);
            }
        }
        if comments.is_empty() {
            continue;
        }
        if let (Subject::Line { path, .. }, Some(login)) = (&mut subject, path_by)
            && !is_writer(&login)?
        {
            path.clear();
        }
        threads.push(Thread { id, subject, resolved, outdated, comments });
    }
    remove_foreign_quotations(&mut threads);
    Ok(threads)
}

/// Moves each answer that the forge keeps elsewhere to the thread that it answers. Where an answer
/// began a thread on a line, what people added to it moves with it.
fn gather_answers(threads: &mut [RawThread]) {
    for from in 0..threads.len() {
        let on_line = matches!(threads[from].subject, Subject::Line { .. });
        let mut target = from;
        for comment in std::mem::take(&mut threads[from].comments) {
            let answered = comment.marker().and_then(|(marker, _)| marker.thread);
            let found = answered.and_then(|id| threads.iter().position(|thread| thread.id == id));
            target = found.unwrap_or(if on_line { target } else { from });
            // Someone may write on after the first part was resolved.
            if target != from && answered.is_none() {
                threads[target].resolved &= threads[from].resolved;
            }
            threads[target].comments.push(comment);
        }
    }
}

/// Keeps a quoted line only if a writer or praetor wrote it in this pull request. Looking for it in
/// strangers' comments would not do, since they can edit or delete them once quoted.
fn remove_foreign_quotations(threads: &mut [Thread]) {
    let mut written = String::new();
    for comment in threads.iter().flat_map(|thread| &thread.comments) {
        for (line, is_quoted) in lines(&comment.text) {
            if !is_quoted || comment.key.is_some() {
                written.extend([line, "\n"]);
            }
        }
    }
    let comments = threads.iter_mut().flat_map(|thread| &mut thread.comments);
    for comment in comments.filter(|comment| comment.key.is_none()) {
        let is_known =
            |line: &str| written.contains(line.trim_start_matches(['>', ' ', '\t']).trim_end());
        let mut kept: Vec<&str> = Vec::new();
        for (line, is_quoted) in lines(&comment.text) {
            if !is_quoted || is_known(line) {
                kept.push(line);
            } else if kept.last() != Some(&QUOTATION_LEFT_OUT) {
                kept.push(QUOTATION_LEFT_OUT);
            }
        }
        comment.text = kept.join("\n");
    }
}

/// Each line, and whether it is quoted. A `>` in the writer's own fenced code is not a quotation.
fn lines(text: &str) -> Vec<(&str, bool)> {
    let (mut depth, mut code, mut starts) = (0usize, Vec::<Range<usize>>::new(), Vec::new());
    for (event, range) in Parser::new(text).into_offset_iter() {
        match event {
            Event::Start(Tag::BlockQuote(_)) => {
                depth += 1;
                starts.push(range.start);
            }
            Event::End(TagEnd::BlockQuote(_)) => depth = depth.saturating_sub(1),
            Event::Start(Tag::CodeBlock(kind)) if depth == 0 && kind.is_fenced() => {
                code.push(range)
            }
            _ => {}
        }
    }
    let mut end = 0;
    let classify = |line: &'_ str| {
        let span = end..end + line.len();
        end = span.end + 1;
        let in_code = code.iter().any(|block| block.contains(&span.start));
        (line.trim_start().starts_with('>') && !in_code)
            || starts.iter().any(|at| span.contains(at))
    };
    text.split('\n').zip(text.split('\n').map(classify)).collect()
}
