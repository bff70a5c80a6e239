//! How a delivery ends.

use super::{Feedback, Id, Reason, Revise};

/// What has become of a result.
pub(crate) enum Delivered {
    Arrived(Arrival),
    /// This commit is to go through the merge queue.
    Queued(Id),
    /// It waits for a person, for this reason or just for their merge.
    Waits(Option<Reason>),
    /// The merge queue turned this commit down. Another attempt may put that right.
    Bounced(Feedback, Id),
    /// It rests on work that was thrown away, and must be done again.
    Outdated(Reason),
    /// Only a person can put this right.
    Stuck(Reason),
    /// Its commit may be pushed for a pull request.
    Cleared,
    /// Its pull request needs a further result.
    Revised(Box<Revise>),
    /// A person has closed its pull request.
    Closed(Reason),
    Interrupted,
}

/// Where a result has arrived.
pub(crate) enum Arrival {
    /// In the checkout.
    Applied,
    Landed {
        branch: String,
        commit: Id,
        /// The later commit of its batch that was checked in its place.
        checked_as: Option<Id>,
    },
    /// Nowhere, since it changes nothing.
    Unchanged { branch: Option<String> },
}
