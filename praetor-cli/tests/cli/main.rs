//! The whole product as a user meets it: the real binary, git, SQLite and sandbox.
#![cfg(test)]

#[path = "../fixture/mod.rs"]
mod fixture;

mod accounts;
mod approvals;
mod batches;
mod blame;
mod build_output;
mod check_view;
mod cli_modules;
mod commands;
mod config;
mod core_layers;
mod crashes;
#[cfg(feature = "dashboard")]
mod dashboard;
mod delivery;
mod demo;
mod detect;
mod drawing;
mod embedding;
mod failures;
mod front_ends;
mod gates;
mod git_rules;
mod guide;
mod history;
mod init;
mod kept_gates;
mod layering;
mod limits;
mod live;
mod may_change;
mod mcp;
mod merge_queue;
mod models;
mod money;
mod notify;
mod obstacles;
mod outages;
mod people;
mod places;
mod plans;
mod processes;
mod programs;
mod recovery;
mod release;
mod responsive;
mod review;
mod rewritten;
mod runners;
mod scheduling;
mod script_guard;
mod scripts;
mod seams;
mod settings;
mod shared_files;
mod shortages;
mod simulation;
mod solo;
mod stacking;
mod task_files;
mod trust;
mod unchanged;
mod upkeep;
