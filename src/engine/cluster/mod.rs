//! A build as tasks that any scheduler can run, with the bytes of one process.
//!
//! The [planner](planner) divides the inputs among n *lanes*. The job is then a list of
//! [steps](steps), and in most of them each [lane](lane) has one task. A lane holds a stretch of
//! each split, at first in input order and at last in output order. Between steps it learns where
//! that stretch begins from all lanes' [reports](report), and gets items from them by
//! [mail](crate::engine::cluster::shared). What is done to the items is the code that one process runs.
//!
//! Tokens stay with the lane that encoded them until their places are known, and then move once.

mod choose;
mod draft;
mod encode;
mod failure;
mod finish;
mod idle;
mod lane;
mod plan;
mod planner;
mod ranking;
mod report;
mod rows;
pub(crate) mod shared;
mod shares;
mod spread;
mod status;
mod steps;
mod survey;
mod task;
mod write;

pub(crate) use planner::{MAX_TASKS, Planned, plan};
pub(crate) use status::{SavedPlan, StepState};
pub(crate) use task::{Resources, run_task};
