//! Attempts, checks and reviews on workers, through a real Temporal server.
//!
//! Run these with `.ci/temporal/test`, which installs the server and builds with its feature.

mod farm;
mod faults;
mod pools;
mod repositories;
mod strays;
mod trust;
mod work;
