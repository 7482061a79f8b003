//! A build as tasks that any scheduler can run, with the bytes of one process.
//!
//! The [planner] divides the inputs among the partitions. Each partition then has a task in most of
//! the [steps]. Between encoding and writing, those are the steps of [`crate::arrange`], and the
//! [exchange] between them is [shared] files. Tokens stay with the task that encoded them until
//! their places are known, and are then [delivered](deliver) once.

mod deliver;
mod draft;
mod encode;
mod exchange;
mod failure;
mod finish;
mod plan;
mod planner;
pub(super) mod shared;
mod shares;
mod status;
mod steps;
mod task;
mod write;

pub(crate) use planner::{MAX_TASKS, Planned, plan};
pub(crate) use status::{SavedPlan, StepState};
pub(crate) use task::{Resources, run_task};
