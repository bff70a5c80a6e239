//! Delivers a result as a pull request, and follows that to its end.
//!
//! `clearing` is the task's own delivery. It stays on this machine: it commits the result, and marks
//! that commit as cleared unless something holds it. Only `follow` uses the network, and it pushes
//! only a cleared commit. Each of its calls compares the record with the forge and takes one step,
//! so after a crash it simply runs again. Whatever changes a pull request's tree is a `revision`,
//! which goes through the screen, the checks and `clearing` like any other result.

mod clearing;
mod connection;
mod consent;
mod dropped;
mod follow;
mod foundation;
mod lineage;
mod merged;
mod objections;
mod replacement;
mod revision;
mod spent;
mod submission;
mod upkeep;
mod withdrawal;

pub(super) use self::clearing::ToPullRequest;
pub(crate) use self::connection::{Connect, Connections, prepare, refresh_base};
pub(crate) use self::consent::missing_consent;
pub(crate) use self::follow::{Followed, follow};
pub(crate) use self::foundation::{start_of_revision, with_base};
pub(crate) use self::spent::delete_spent;
pub(crate) use self::withdrawal::withdraw;

type Result<T> = std::result::Result<T, super::DeliveryError>;
