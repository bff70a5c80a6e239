//! Reduces a CI job's log to what explains its failure.

/// `log` without times, colours and what follows its last error, such as steps that clean up.
pub(super) fn plain_log(log: &str) -> String {
    let mut lines: Vec<_> = log.trim_start_matches('\u{feff}').lines().map(plain_line).collect();
    if let Some(last) = lines.iter().rposition(|line| line.starts_with("##[error]")) {
        lines.truncate(last + 1);
    }
    lines.join("\n").trim().to_owned()
}

fn plain_line(line: &str) -> String {
    let is_time = |word: &str| {
        word.len() >= 20
            && word.ends_with('Z')
            && word.chars().all(|c| c.is_ascii_digit() || "-:.TZ".contains(c))
    };
    let line =
        line.split_once(' ').filter(|(first, _)| is_time(first)).map_or(line, |(_, rest)| rest);
    // An escape sequence ends at its first letter.
    let mut pieces = line.split("\u{1b}[");
    let first = pieces.next();
    let rest =
        pieces.filter_map(|piece| Some(piece.split_once(|c: char| c.is_ascii_alphabetic())?.1));
    let text = first.into_iter().chain(rest).flat_map(str::chars);
    text.filter(|&c| c == '\t' || !c.is_control()).collect()
}

/// The end of `text` in at most `limit` bytes.
pub(super) fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}
