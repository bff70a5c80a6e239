//! A driver with no store and no threads. It keeps records of its own, and answers when told to.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use praetor_graph::State;

use super::candidates::Contest;
use crate::model::{AttemptId, EventKind, Picked, Reason, Status, Task, TaskId};
use crate::scheduler::outcome::Next;
use crate::scheduler::state::{
    Action, Availability, Flight, Input, Rules, Scheduler, Standing, Start, Stop,
};

/// The sessions that each agent may have. Agent 0 stands for a command.
pub(super) const CAPS: [Option<usize>; 3] = [None, Some(1), None];

#[derive(Clone, Copy, Debug)]
pub(super) struct Sketch {
    /// One bit for each earlier task.
    pub(super) parents: u8,
    pub(super) is_alone: bool,
    /// Tasks with the same number overlap, if it is below 2.
    pub(super) path: usize,
    pub(super) agent: usize,
    pub(super) goes_to_checkout: bool,
    pub(super) lands: bool,
    /// How many tries it gets side by side; 0 for the usual one.
    pub(super) candidates: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Move {
    /// Ends one of the flights, in one of the ways that it can end. 0 is success.
    Answer {
        which: usize,
        how: u8,
    },
    Wait(u64),
    Pause(bool),
    Add(Sketch),
    Cancel(usize),
    Reset(usize),
    Merge(usize),
    RateLimit {
        agent: usize,
        seconds: u64,
    },
    Stop(u8),
}

pub(super) struct Item {
    pub(super) sketch: Sketch,
    task: Arc<Task>,
    pub(super) status: Status,
    /// The status that the scheduler was last told, if it knows of the task.
    pub(super) told: Option<Status>,
    pub(super) is_claimed: bool,
    has_result: bool,
    pub(super) hooks_due: bool,
    /// Why it was last deferred, until it is admitted again.
    pub(super) deferred: Option<Reason>,
    pub(super) was_given_up: bool,
    /// The session of each attempt under way, by the attempt's number.
    pub(super) sessions: BTreeMap<u32, usize>,
    /// Its candidates, until one is chosen.
    pub(super) contest: Option<Contest>,
    pub(super) is_obstructed: bool,
    /// Whether a result of it has conflicted in its file, and whether the repair of that has begun.
    pub(super) has_conflicted: bool,
    pub(super) holds_file: bool,
    /// Whether its result was found to change a file that another held.
    pub(super) was_held_back: bool,
}

pub(super) struct World {
    pub(super) rules: Rules,
    pub(super) scheduler: Scheduler,
    pub(super) now: Instant,
    pub(super) items: Vec<Item>,
    /// What the scheduler has asked for and has no answer to, and since when.
    pub(super) flights: Vec<(Flight, Instant)>,
    /// The results that have passed and whose delivery has not begun.
    pub(super) line: VecDeque<usize>,
    /// The results in the merge queue, and those of the present round with their reserved files.
    pub(super) queue: Vec<usize>,
    pub(super) round: Vec<(TaskId, Vec<String>)>,
    pub(super) parked_until: [Option<Instant>; 3],
    pub(super) attempts: u64,
    /// The attempts and the choices so far.
    steps: u32,
    pub(super) is_paused: bool,
    pub(super) stop: Stop,
    pub(super) is_drained: bool,
    /// Whether the next agent is picked at once, with no thread.
    picks_at_once: bool,
}

pub(super) fn index(id: &TaskId) -> usize {
    id.as_str().parse().unwrap()
}

impl Item {
    fn new(index: usize, sketch: Sketch) -> Self {
        let mut task = Task::new(&index.to_string(), "").unwrap().parallel_ok(!sketch.is_alone);
        task.depends_on = sketch.parents_of(index).map(|parent| parent.to_string()).collect();
        task.paths.extend((sketch.path < 2).then(|| format!("folder-{}", sketch.path)));
        Self {
            sketch,
            task: Arc::new(task),
            status: Status::Pending,
            told: None,
            is_claimed: false,
            has_result: false,
            hooks_due: false,
            deferred: None,
            was_given_up: false,
            sessions: BTreeMap::new(),
            contest: Contest::of(sketch),
            is_obstructed: false,
            has_conflicted: false,
            holds_file: false,
            was_held_back: false,
        }
    }

    pub(super) fn needs_attempt(&self) -> bool {
        !self.has_result
    }

    /// Its standing, which the scheduler is about to be told.
    pub(super) fn tell(&mut self) -> Standing {
        self.told = Some(self.status);
        Standing {
            status: self.status,
            state: match self.status {
                Status::Pending => State::Pending,
                Status::Running => State::Running,
                Status::Done => State::Done,
                Status::Failed => State::Failed,
                _ => State::Parked,
            },
            is_wanted: self.status == Status::Pending,
            needs_attempt: self.needs_attempt(),
            has_idle_candidate: self.has_idle_candidate(),
            needs_only_choice: self.needs_only_choice(),
            is_stackable: false,
            is_obstructed: self.is_obstructed && self.status == Status::PendingMerge,
            is_followed: self.status == Status::PendingMerge && !self.sketch.lands,
            lands: self.sketch.lands,
            goes_to_checkout: self.sketch.goes_to_checkout,
            hooks_due: self.hooks_due,
        }
    }
}

impl Sketch {
    pub(super) fn parents_of(self, index: usize) -> impl Iterator<Item = usize> {
        (0..index.min(8)).filter(move |parent| self.parents >> parent & 1 == 1)
    }
}

fn listing(items: &mut [Item]) -> Vec<(Arc<Task>, Standing)> {
    items.iter_mut().map(|item| (Arc::clone(&item.task), item.tell())).collect()
}

impl World {
    pub(super) fn new(rules: Rules, sketches: Vec<Sketch>) -> Self {
        let mut items: Vec<_> =
            sketches.into_iter().enumerate().map(|(index, it)| Item::new(index, it)).collect();
        let now = Instant::now();
        let mut world = Self {
            scheduler: Scheduler::new(rules.clone(), listing(&mut items), now),
            rules,
            now,
            items,
            flights: Vec::new(),
            line: VecDeque::new(),
            queue: Vec::new(),
            round: Vec::new(),
            parked_until: [None; 3],
            attempts: 0,
            steps: 0,
            is_paused: false,
            stop: Stop::No,
            is_drained: false,
            picks_at_once: false,
        };
        world.turn();
        world
    }

    pub(super) fn play(&mut self, step: Move) {
        if self.scheduler.is_finished() {
            return;
        }
        let count = self.items.len();
        match step {
            Move::Answer { which, how } if !self.flights.is_empty() => {
                self.picks_at_once = which % 3 > 0;
                let (flight, _) = self.flights.remove(which % self.flights.len());
                self.answer(flight, how);
            }
            Move::Answer { .. } => {}
            Move::Wait(millis) => self.now += Duration::from_millis(millis),
            Move::Pause(is_paused) => {
                self.is_paused = is_paused;
                self.feed(Input::Paused(is_paused));
            }
            Move::Add(sketch) => {
                self.items.push(Item::new(count, sketch));
                self.feed(Input::Bell);
            }
            Move::Cancel(which) => {
                self.command(which % count, |it| it != Status::Done, Status::Cancelled)
            }
            Move::Reset(which) => {
                let has_failed = |status| matches!(status, Status::Failed | Status::Cancelled);
                self.command(which % count, has_failed, Status::Pending);
            }
            Move::Merge(which) => {
                self.command(which % count, |it| it == Status::PendingMerge, Status::Done)
            }
            Move::RateLimit { agent, seconds } => {
                self.parked_until[agent] = Some(self.now + Duration::from_secs(seconds))
            }
            Move::Stop(how) => {
                let stop = [Stop::Drain, Stop::Fault, Stop::Now].get(how as usize).copied();
                self.stop = self.stop.max(stop.unwrap_or(Stop::No));
                self.feed(Input::Stop(self.stop));
            }
        }
        self.turn();
    }

    /// Ends any pause, and lets every step succeed, for as long as a run could need.
    pub(super) fn let_all_succeed(&mut self) {
        self.play(Move::Pause(false));
        let end = self.now + Duration::from_secs(60);
        for _ in 0..2000 {
            if self.scheduler.is_finished() || self.flights.is_empty() && self.now > end {
                return;
            }
            if self.flights.is_empty() {
                self.now = self.now.max(self.scheduler.wake_at(self.now));
            }
            self.play(Move::Answer { which: 0, how: 0 });
        }
        panic!("the run does not come to rest");
    }

    /// A person changes a task's status from another process.
    fn command(&mut self, which: usize, may: impl Fn(Status) -> bool, status: Status) {
        let item = &mut self.items[which];
        if may(item.status) && !(item.is_claimed && status == Status::Pending) {
            item.status = status;
            item.has_result &= item.is_claimed;
            if status == Status::Pending {
                item.contest = Contest::of(item.sketch).filter(|_| !item.has_conflicted);
            }
            self.feed(Input::Bell);
        }
    }

    /// One round of the driver's loop.
    fn turn(&mut self) {
        for _ in 0..1000 {
            self.feed(Input::Clock);
            while self.feed(Input::Dispatch) {}
            let is_due = |world: &Self| {
                !world.scheduler.is_finished() && world.scheduler.wake_at(world.now) <= world.now
            };
            if !self.feed(Input::Idle) && !is_due(self) {
                return self.assert_nothing_waits_in_vain();
            }
        }
        panic!("the driver never gets to wait");
    }

    pub(super) fn feed(&mut self, input: Input) -> bool {
        let actions = self.scheduler.apply(input, self.now);
        let has_actions = !actions.is_empty();
        for action in actions {
            self.assert_allowed(&action);
            self.perform(action);
        }
        has_actions
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Examine(task) => {
                let item = &mut self.items[index(&task)];
                item.deferred = None;
                let standing = item.tell();
                if item.has_conflicted && item.needs_attempt() {
                    self.ask_for_turn(&task, true);
                }
                self.feed(Input::Examined { task, standing });
            }
            Action::PickAgent(task) if self.picks_at_once => {
                self.answer(Flight::Admission(task), 0)
            }
            Action::PickAgent(task) => self.flights.push((Flight::Admission(task), self.now)),
            Action::Start { task, session, .. } => {
                self.is_drained = false;
                let start = self.claim(&task, session);
                self.feed(Input::Started { task, start });
            }
            Action::Defer { task, reason, .. } => self.items[index(&task)].deferred = Some(reason),
            Action::Refuse { task, .. } => {
                self.end(Flight::Admission(task), Next::Postpone, Status::Pending)
            }
            Action::Deliver(task) => {
                self.line.pop_front();
                self.flights.push((Flight::Delivery(task), self.now));
            }
            Action::Round(members) => {
                self.round = members;
                self.flights.push((Flight::Round, self.now));
            }
            Action::Follow => self.flights.push((Flight::Follow, self.now)),
            Action::Recheck => self.flights.push((Flight::Recheck, self.now)),
            Action::RunCompletionHooks(task) => {
                self.flights.push((Flight::CompletionHooks(task), self.now))
            }
            Action::HandBack(task) => self.items[index(&task)].is_claimed = false,
            Action::Poll => self.flights.push((Flight::Poll, self.now)),
            Action::Look { .. } => self.flights.push((Flight::Look, self.now)),
            Action::Push => self.flights.push((Flight::Push, self.now)),
            Action::Emit(kind) => self.is_drained = kind == EventKind::Drained,
            Action::Cancel => self.stop = Stop::Now,
            Action::Tidy(_) => {}
        }
    }

    fn claim(&mut self, task: &TaskId, session: usize) -> Start {
        let item = &mut self.items[index(task)];
        let is_open = matches!(item.status, Status::Pending | Status::Running);
        item.is_claimed = is_open || !item.sessions.is_empty();
        if !is_open {
            return Start::Changed(item.tell());
        }
        item.status = Status::Running;
        if item.has_result {
            self.line.push_back(index(task));
            return Start::Delivery(item.tell());
        }
        self.steps += 1;
        self.attempts += u64::from(!item.needs_only_choice());
        let (number, candidate) = (self.steps, item.contest.as_mut().and_then(Contest::start));
        item.sessions.insert(number, session);
        item.holds_file = item.has_conflicted;
        let id = AttemptId { source: "test".into(), task: task.clone(), number, candidate };
        self.flights.push((Flight::Attempt(id.clone()), self.now));
        match candidate {
            Some(_) => Start::Candidate(id, item.tell()),
            None => Start::Attempt(id, item.tell()),
        }
    }

    fn answer(&mut self, flight: Flight, how: u8) {
        match (&flight, how) {
            (Flight::Admission(task), _) => {
                let availability =
                    self.availability(self.items[index(task)].sketch.agent, how == 11);
                self.feed(Input::AgentPicked { task: task.clone(), availability });
            }
            (Flight::Attempt(attempt), _) if attempt.candidate.is_some() => {
                self.end_candidate(attempt.clone(), how)
            }
            (Flight::Attempt(_), 0..6) => self.end(flight, Next::Deliver, Status::Running),
            (Flight::Attempt(_), 6..9) | (Flight::Delivery(_), 9..11) => {
                self.end(flight, Next::Attempt, Status::Running)
            }
            (Flight::Attempt(_), 9) => self.end(flight, Next::Release, Status::Failed),
            (Flight::Attempt(_), 10) => self.end(flight, Next::Postpone, Status::Pending),
            (Flight::Attempt(_) | Flight::Delivery(_), 11..) => {
                self.end(flight, Next::Release, Status::Pending)
            }
            (Flight::Delivery(task), _) if self.items[index(task)].sketch.is_merged() => {
                self.end(flight, Next::Queue, Status::Running)
            }
            (Flight::Follow, 6..9) => _ = self.feed(Input::Followed(None)),
            (Flight::Follow, _) => {
                _ = self.feed(Input::NothingToFollow { next: None, is_awaited: false })
            }
            (Flight::Round, _) => self.end_round(how),
            (Flight::Recheck, _) => self.end_recheck(how),
            (Flight::Delivery(task), _) => {
                let lands = self.items[index(task)].sketch.lands;
                self.end(
                    flight,
                    Next::Release,
                    if lands { Status::Done } else { Status::PendingMerge },
                );
            }
            (Flight::Poll, _) => {
                self.feed(Input::Polled {
                    bell: 1,
                    source: 1,
                    has_orphans: false,
                    took: Duration::ZERO,
                });
            }
            (Flight::Look, _) => {
                let tasks = Some(listing(&mut self.items));
                self.feed(Input::Looked { tasks, took: Duration::from_millis(how.into()) });
            }
            (Flight::CompletionHooks(_) | Flight::Push, _) => {
                if let Some(task) = flight.task() {
                    self.items[index(task)].hooks_due = false;
                }
                self.feed(Input::Ended { flight, outcome: None, is_progress: false });
            }
        }
    }

    fn availability(&self, agent: usize, is_down: bool) -> Availability {
        let name = agent.to_string();
        match self.parked_until[agent].filter(|until| self.now < *until) {
            _ if agent == 0 => Availability::Nobody,
            _ if is_down => Availability::Down(Reason::AgentDown { error: name }),
            Some(until) => {
                let reason = Reason::RateLimited { agent: name, until: std::time::UNIX_EPOCH };
                Availability::RateLimited { reason, until }
            }
            None => Availability::Agent { picked: Picked { name, switch: None }, cap: CAPS[agent] },
        }
    }

    pub(super) fn end(&mut self, flight: Flight, next: Next, status: Status) {
        let outcome = Some(self.record(index(flight.task().unwrap()), next, status));
        self.feed(Input::Ended { flight, outcome, is_progress: true });
    }

    /// Records a step's end. A status that a person has set meanwhile stands.
    pub(super) fn record(&mut self, at: usize, mut next: Next, status: Status) -> (Next, Standing) {
        let item = &mut self.items[at];
        match item.status {
            Status::Cancelled => next = Next::Release,
            _ => item.status = status,
        }
        (item.sessions, item.was_held_back) = (BTreeMap::new(), false);
        item.contest.take_if(|_| next == Next::Deliver);
        item.is_claimed = matches!(next, Next::Attempt | Next::Deliver | Next::Queue);
        item.holds_file &= matches!(next, Next::Deliver | Next::Queue);
        item.has_result = next == Next::Deliver || item.has_result && next != Next::Attempt;
        item.was_given_up |= next == Next::Postpone;
        item.hooks_due = matches!(item.status, Status::Done | Status::Failed);
        self.line.extend((next == Next::Deliver).then_some(at));
        self.queue.retain(|other| *other != at);
        self.queue.extend((next == Next::Queue).then_some(at));
        (next, item.tell())
    }
}
