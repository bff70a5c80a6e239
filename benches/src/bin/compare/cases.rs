//! What is measured.

/// The sessions of the graph whose bound is known.
const SESSIONS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Work {
    /// `status --json`, with half of the tasks done.
    Status,
    /// One session, which leaves its results in the checkout.
    InPlace,
    /// This many sessions, whose results are merged.
    Merged(usize),
    /// Merged results, from tasks of uneven length that depend on each other.
    Uneven,
}

pub(crate) struct Case {
    pub(crate) name: &'static str,
    pub(crate) work: Work,
    pub(crate) tasks: usize,
    /// How many files the repository starts with.
    pub(crate) files: usize,
    /// How many files are already in the folder to which each task adds one.
    pub(crate) results: usize,
}

const fn case(name: &'static str, work: Work, tasks: usize, files: usize) -> Case {
    Case { name, work, tasks, files, results: 0 }
}

pub(crate) const USUAL: &[Case] = &[
    case("tiny-repository", Work::Merged(SESSIONS), 50, 3),
    case("one-session", Work::InPlace, 100, 3),
    case("status", Work::Status, 10_000, 3),
    case("uneven-graph", Work::Uneven, 60, 3),
    case("large-repository", Work::Merged(SESSIONS), 50, 5000),
];

/// The usual cases, ten times as large in one direction. More tasks leave more files, so each of
/// those cases has a control: the usual number of tasks, among as many files on average.
pub(crate) const TENFOLD: &[Case] = &[
    Case { results: 225, ..case("50-tasks", Work::Merged(SESSIONS), 50, 3) },
    case("500-tasks", Work::Merged(SESSIONS), 500, 3),
    Case { results: 450, ..case("100-tasks-one-session", Work::InPlace, 100, 3) },
    case("1000-tasks-one-session", Work::InPlace, 1000, 3),
    case("50000-files", Work::Merged(SESSIONS), 50, 50_000),
    case("100000-task-files", Work::Status, 100_000, 3),
    case("64-sessions", Work::Merged(64), 500, 3),
];

pub(crate) struct Task {
    pub(crate) seconds: f64,
    pub(crate) parents: Vec<usize>,
}

pub(crate) fn id(number: usize) -> String {
    format!("t{number:06}")
}

/// Tenths of a second, and parents: mostly short tasks, and a few long ones.
#[rustfmt::skip]
const UNEVEN: [(u8, &[usize]); 60] = [
    (2, &[]), (2, &[]), (5, &[]), (2, &[]), (5, &[0]), (5, &[]), (2, &[]), (2, &[5]), (2, &[]),
    (5, &[3, 5]), (30, &[]), (15, &[]), (2, &[]), (2, &[2, 7]), (5, &[7]), (2, &[]),
    (2, &[5, 6]), (5, &[5]), (15, &[4, 10]), (5, &[5, 13]), (30, &[]), (2, &[3, 10]),
    (2, &[12, 16]), (15, &[]), (5, &[13]), (2, &[11, 23]), (5, &[]), (5, &[26]), (15, &[]),
    (2, &[0, 13]), (2, &[]), (2, &[4, 7]), (2, &[2, 14]), (5, &[27, 28]), (2, &[12]),
    (15, &[5, 6]), (2, &[]), (2, &[9]), (2, &[14]), (5, &[20, 26]), (5, &[2, 35]),
    (15, &[16, 32]), (2, &[]), (5, &[]), (2, &[]), (2, &[2]), (2, &[]), (2, &[1]), (15, &[7]),
    (2, &[17]), (2, &[23, 49]), (2, &[]), (2, &[13]), (15, &[]), (2, &[7, 28]), (5, &[]),
    (5, &[38, 48]), (2, &[9]), (15, &[45]), (2, &[]),
];

impl Case {
    pub(crate) fn task(&self, number: usize) -> Task {
        let (tenths, parents) = match self.work {
            Work::Uneven => UNEVEN[number],
            Work::Status if number > 0 => (0, &[number / 2][..]),
            _ => (0, &[][..]),
        };
        Task { seconds: f64::from(tenths) / 10.0, parents: parents.to_vec() }
    }

    pub(crate) fn sessions(&self) -> usize {
        match self.work {
            Work::Status | Work::InPlace => 1,
            Work::Merged(sessions) => sessions,
            Work::Uneven => SESSIONS,
        }
    }

    /// The shortest possible time: the longest chain, or all the work spread evenly over the
    /// sessions.
    pub(crate) fn lower_bound(&self) -> f64 {
        let (mut ends, mut total) = (Vec::<f64>::new(), 0.0);
        for Task { seconds, parents } in (0..self.tasks).map(|number| self.task(number)) {
            ends.push(seconds + parents.iter().map(|parent| ends[*parent]).fold(0.0, f64::max));
            total += seconds;
        }
        ends.into_iter().fold(total / self.sessions() as f64, f64::max)
    }
}
