//! The file formats of the Go plan runner, an older tool also named praetor, which this one reads
//! and keeps up to date.

pub(crate) mod feedback;
mod plan_export;
pub(crate) mod plan_state;
mod plan_status;
mod run_files;

pub(crate) use plan_export::export_plan;
pub(crate) use plan_status::plan_status;
pub use plan_status::{PlanStatus, PlanTaskStatus};
pub(crate) use run_files::write_run_files;
