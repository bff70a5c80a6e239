//! `praetor ui` and `praetor report`: one page, served over the runtime's commands and queries, or
//! written out with their answers inside. The page's source is in `praetor-cli/dashboard/`.

mod actions;
mod browser;
mod guard;
mod merges;
mod page;
mod reading;
mod report;
mod server;
mod sources;
mod views;

pub(crate) use report::Report;
pub(crate) use server::Ui;
