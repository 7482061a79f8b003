//! The steps of a plan: those that arrange, and around them those that encode, relay and write.

use super::plan::Plan;
use super::shared::{Grid, Traffic};
use crate::arrange::steps as arrange;

pub(super) const ENCODE: &str = "encode";
const SPREAD: &str = "spread";
pub(super) const ORIGINS: &str = "origins";
pub(super) const WRITE: &str = "write";
pub(super) const FINISH: &str = "finish";

/// The step that a partition gets its state, its mail and all reports from.
#[derive(Clone, Copy)]
pub(super) struct Before {
    pub name: &'static str,
    pub grid: Grid,
}

impl Before {
    pub fn relay_name(self) -> String {
        format!("{}-relay", self.name)
    }
}

pub(super) enum Work {
    Encode,
    Relay(Before),
    Partition(Before, PartitionWork),
    Origins,
    Finish,
}

pub(super) enum PartitionWork {
    Arrange(arrange::Step),
    Spread,
    Write,
}

pub(super) struct Step {
    pub name: String,
    pub tasks: usize,
    pub work: Work,
}

impl Step {
    pub fn phase(&self) -> &'static str {
        match self.name.trim_end_matches("-relay") {
            ENCODE => "encode",
            SPREAD | ORIGINS | WRITE | FINISH => "write",
            _ => "arrange",
        }
    }
}

pub(super) fn steps(plan: &Plan) -> Vec<Step> {
    let arranging = arrange::steps(&plan.settings, &plan.outline).into_iter().map(|step| {
        let traffic = if step.reads_mail { Traffic::Records } else { Traffic::Reports };
        (step.name, traffic, PartitionWork::Arrange(step))
    });
    let writing = [
        (SPREAD, Traffic::Records, PartitionWork::Spread),
        (WRITE, Traffic::Tokens, PartitionWork::Write),
    ];
    let names_origins = plan.settings.format.tokens().is_some_and(|format| format.names_origins());

    let (tasks, mut last) = (plan.partitions.len(), ENCODE);
    let mut all = vec![Step { name: ENCODE.into(), tasks, work: Work::Encode }];
    for (name, traffic, work) in arranging.chain(writing) {
        if name == WRITE && names_origins {
            all.push(Step { name: ORIGINS.into(), tasks: 1, work: Work::Origins });
        }
        let before =
            Before { name: std::mem::replace(&mut last, name), grid: Grid { tasks, traffic } };
        if let relays @ 1.. = before.grid.relays() {
            all.push(Step { name: before.relay_name(), tasks: relays, work: Work::Relay(before) });
        }
        all.push(Step { name: name.into(), tasks, work: Work::Partition(before, work) });
    }
    all.push(Step { name: FINISH.into(), tasks: 1, work: Work::Finish });
    all
}
