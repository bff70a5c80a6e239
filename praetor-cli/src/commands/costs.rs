//! `praetor costs`: the ledger.

use anstyle::Style;
use praetor_core::{Charge, Result, Runtime, Source, Spending};

use crate::table::{self, Row};
use crate::terminal::{self, BOLD};

pub(crate) fn costs(runtime: &Runtime, json: bool) -> Result<()> {
    let ledger = runtime.ledger(&Source::queue())?;
    if json {
        return terminal::print_serialized(&ledger);
    }
    if ledger.is_empty() {
        return terminal::say("Nothing has been spent");
    }
    let row = |[task, role, agent]: [&str; 3], spent: Spending, style| {
        let (input, output) = (spent.input_tokens.to_string(), spent.output_tokens.to_string());
        let cells = [task.into(), role.into(), agent.into(), input, output, spent.to_string()];
        Row { cells: cells.map(|cell| (cell, style)), detail: None }
    };
    let rows = ledger.iter().map(|Charge { task, role, agent, spent, .. }| {
        row([task, &role.to_string(), agent], *spent, Style::new())
    });
    let total = row(["Total", "", ""], ledger.iter().map(|charge| charge.spent).sum(), BOLD);
    let headings = ["Task", "Role", "Agent", "Tokens in", "Tokens out", "Cost"];
    table::render(headings, rows.chain([total]).collect()).print()
}
