//! `praetor costs`: the ledger.

use anstyle::Style;
use praetor_core::{AgentTally, Charge, Result, Runtime, Source, Spending};

use crate::table::{self, Row};
use crate::terminal::{self, BOLD};

pub(crate) fn costs(runtime: &Runtime, json: bool) -> Result<()> {
    let ledger = runtime.ledger(&Source::queue())?;
    if json {
        return terminal::print_serialized(&ledger);
    }
    let tallies = runtime.agent_tallies(&Source::queue())?;
    let has_contests = tallies.iter().any(|tally| tally.contests > 0);
    if ledger.is_empty() && !has_contests {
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
    table::render(headings, rows.chain([total]).collect()).print()?;
    if has_contests {
        terminal::say("")?;
        print_tallies(&tallies)?;
    }
    Ok(())
}

pub(crate) fn by_agent(runtime: &Runtime, json: bool) -> Result<()> {
    match runtime.agent_tallies(&Source::queue())? {
        tallies if json => terminal::print_serialized(&tallies),
        tallies if tallies.is_empty() => terminal::say("No agent has worked yet"),
        tallies => print_tallies(&tallies),
    }
}

fn print_tallies(tallies: &[AgentTally]) -> Result<()> {
    let row = |tally: &AgentTally| {
        let AgentTally { agent, contests, wins, landed, spent, .. } = tally;
        let wins = if *contests == 0 { "-".into() } else { format!("{wins} of {contests}") };
        let unknown = || if *landed == 0 { "-" } else { "unknown" }.to_owned();
        let each = tally.cost_per_landed.map_or_else(unknown, |cost| cost.to_string());
        let cells = [agent.clone(), wins, landed.to_string(), spent.to_string(), each];
        Row { cells: cells.map(|cell| (cell, Style::new())), detail: None }
    };
    let headings = ["Agent", "Wins", "Landed", "Cost", "Per landed task"];
    table::render(headings, tallies.iter().map(row).collect()).print()
}
