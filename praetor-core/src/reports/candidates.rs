//! How a task's candidates stand, and how each agent has done over all tasks.

use std::collections::BTreeMap;

use praetor_graph::Key;
use praetor_turn::Usd;
use serde::Serialize;

use crate::board::Board;
use crate::config::Settings;
use crate::model::{
    ChangeSize, Charge, Entrant, EntrantStage, Entry, Event, EventKind, Reason, Role, Spending,
    Status,
};

/// One of a task's [candidates](crate::Candidates).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CandidateStatus {
    /// Its number, from 1.
    pub number: u32,
    /// The agent that made it, or is to; `run` for a command.
    pub agent: String,
    /// Where it stands.
    pub verdict: CandidateVerdict,
    /// The number of its latest attempt among all of the task's, once it has had one.
    pub attempt: Option<u32>,
    /// Whether it is the task's result.
    pub chosen: bool,
    /// Why it was chosen, failed, waits or was stopped. The text may come from an agent.
    pub reason: Option<String>,
    /// What its agent said of it, if it passed. It is the agent's text, and proves nothing.
    pub summary: String,
    /// Why a person must look at it before it lands. Each cause completes the words "it …".
    pub held: Vec<String>,
    /// How much it changed, when its last attempt before the choice ended.
    pub size: Option<ChangeSize>,
    /// What it cost before the choice, with its review.
    pub spent: Spending,
    /// Whether [`Runtime::pick`](crate::Runtime::pick) would make it the result now.
    pub can_be_picked: bool,
}

/// Where a candidate stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum CandidateVerdict {
    /// It has yet to start, or to go on.
    Waiting,
    /// It has a session.
    Running,
    /// It passed the screen, the checks and any review.
    Passed,
    /// Its latest attempt was turned down.
    Failed,
    /// The choice was made without it.
    Stopped,
}

/// `events` are the task's.
pub(crate) fn candidates(
    board: &Board<'_>,
    key: Key,
    settings: &Settings,
    events: &[Event],
) -> Vec<CandidateStatus> {
    let entry @ Entry { task, record, .. } = board.entry(key);
    let decision = record.progress.contest.as_ref().and_then(|it| it.decision.as_ref());
    let is_settled = matches!(record.status, Status::Done | Status::Cancelled);
    let describe = |entrant: Entrant| {
        let (number, result) = (entrant.number(), entrant.progress.candidate.as_ref());
        let chosen = decision.filter(|it| it.number == number);
        let verdict = match entrant.stage {
            _ if entrant.is_running && board.is_live(entry) => CandidateVerdict::Running,
            EntrantStage::Open | EntrantStage::Obstructed if !is_settled => {
                CandidateVerdict::Waiting
            }
            EntrantStage::Passed => CandidateVerdict::Passed,
            EntrantStage::Rejected | EntrantStage::Failed => CandidateVerdict::Failed,
            _ => CandidateVerdict::Stopped,
        };
        let spent = events.iter().filter_map(|event| match event.kind {
            EventKind::Spent { usage, .. } if event.candidate == Some(number) => {
                record.progress.began.filter(|began| event.time >= *began).map(|_| usage.into())
            }
            _ => None,
        });
        let planned = || match task.run {
            Some(_) => "run".into(),
            None => {
                let named = entrant.progress.identity.as_ref().and_then(|it| it.agent.clone());
                named.unwrap_or_else(|| settings.for_task(task).agent().into())
            }
        };
        let reason = entrant.reason.as_ref().map(Reason::to_string);
        let was_beaten = verdict == CandidateVerdict::Stopped && decision.is_some();
        CandidateStatus {
            number,
            agent: entrant.author.clone().unwrap_or_else(planned),
            verdict,
            attempt: Some(entrant.attempt).filter(|it| *it > 0),
            chosen: chosen.is_some(),
            reason: (reason.or(chosen
                .filter(|_| verdict == CandidateVerdict::Passed)
                .map(|it| it.why.to_string())))
            .or_else(|| was_beaten.then(|| "another was chosen first".into())),
            summary: result.map(|it| it.summary.clone()).unwrap_or_default(),
            held: result.map(|it| it.held.clone()).unwrap_or_default(),
            size: entrant.size,
            spent: spent.sum(),
            can_be_picked: verdict == CandidateVerdict::Passed
                && chosen.is_none()
                && !is_settled
                && record.status != Status::Running,
        }
    };
    record.entrants().into_iter().map(describe).collect()
}

/// What one agent has achieved as an executor, and at what cost.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct AgentTally {
    /// The agent's name.
    pub agent: String,
    /// In how many tasks with several candidates it made one.
    pub contests: u64,
    /// In how many of those its candidate is the result.
    pub wins: u64,
    /// How many tasks are done with its work, with or without rivals.
    pub landed: u64,
    /// All that it spent, also on work that failed or lost.
    #[serde(flatten)]
    pub spent: Spending,
    /// That, divided by `landed`. `None` if nothing has landed, or some of the cost is unknown.
    #[serde(rename = "cost_per_landed_micros")]
    pub cost_per_landed: Option<Usd>,
}

pub(crate) fn tallies(board: &Board<'_>, ledger: &[Charge]) -> Vec<AgentTally> {
    let mut all = BTreeMap::<String, AgentTally>::new();
    for charge in ledger.iter().filter(|it| it.role == Role::Executor) {
        let tally = all.entry(charge.agent.clone()).or_default();
        tally.spent = [tally.spent, charge.spent].into_iter().sum();
    }
    let entries = board.graph.keys().map(|key| board.entry(key));
    for Entry { record, .. } in entries.filter(|it| it.task.run.is_none()) {
        let result = record.progress.candidate.as_ref().filter(|it| !it.agent.is_empty());
        let author = result.map(|it| &it.agent);
        if let Some(agent) = author.filter(|_| record.status == Status::Done) {
            all.entry(agent.clone()).or_default().landed += 1;
        }
        let mut rivals = Vec::from_iter(record.entrants().into_iter().filter_map(|it| it.author));
        rivals.sort();
        rivals.dedup();
        for agent in rivals {
            let has_won = Some(&agent) == author && record.status != Status::Cancelled;
            let tally = all.entry(agent).or_default();
            tally.contests += 1;
            tally.wins += u64::from(has_won);
        }
    }
    let finish = |(agent, tally): (String, AgentTally)| {
        let cost = tally.spent.cost.filter(|_| tally.spent.unpriced_tokens == 0);
        let each = cost.and_then(|cost| cost.micros().checked_div(tally.landed));
        AgentTally { agent, cost_per_landed: each.map(Usd::from_micros), ..tally }
    };
    all.into_iter().map(finish).collect()
}
