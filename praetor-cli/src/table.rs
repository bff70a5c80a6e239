//! Columns of text.

use std::borrow::Borrow;

use anstyle::Style;
use praetor_core::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::terminal::{BOLD, Text};

const MOST_NAMES: usize = 5;

/// One line of a table, and what to say beneath it.
pub(crate) struct Row<const N: usize> {
    pub(crate) cells: [(String, Style); N],
    pub(crate) detail: Option<String>,
}

/// Lays rows out under their headings. A column with no heading and no text takes no room.
pub(crate) fn render<const N: usize>(headings: [&str; N], rows: Vec<Row<N>>) -> Text {
    let head = Row { cells: headings.map(|heading| (heading.into(), BOLD)), detail: None };
    let rows: Vec<_> = [head].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row.cells[column].0.width()).max().unwrap_or(0)
    });
    let mut text = Text::new();
    for Row { cells, detail } in rows {
        let mut padding = 0;
        for ((cell, style), width) in cells.into_iter().zip(widths).filter(|(_, width)| *width > 0)
        {
            if !cell.is_empty() {
                text = text.plain(" ".repeat(std::mem::take(&mut padding))).styled(style, &cell);
            }
            padding += width - cell.width() + 2;
        }
        text = text.line("").detail(&detail.unwrap_or_default());
    }
    text
}

/// A number of things, as in `1 task` or `2 tasks`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub(crate) fn some_of(names: &[impl Borrow<str>]) -> String {
    match names.split_at_checked(MOST_NAMES) {
        Some((first, more @ [_, ..])) => format!("{} and {} more", first.join(", "), more.len()),
        _ => names.join(", "),
    }
}

/// The text on one line of at most `columns`.
pub(crate) fn cell(text: &str, columns: usize) -> String {
    let line = printable(text).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.width() <= columns {
        return line;
    }
    let mut used = 1;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= columns
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_cut_between_characters_at_every_width() {
        for columns in 1..30 {
            let cut = cell("語a\x1b]0;x\x07語\n\0e\u{301}語語", columns);
            assert!(cut.width() <= columns && !cut.contains(char::is_control), "{cut:?}");
        }
        assert_eq!(cell("語語語", 5), "語語…");
        assert_eq!(cell("語語語", 6), "語語語");
    }
}
