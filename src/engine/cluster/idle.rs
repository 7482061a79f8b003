//! Finds the reading settings that had no effect on the listing, nor in any lane.

use super::lane::Lane;
use super::plan::Plan;
use super::report::Report;
use crate::Result;
use crate::encode::idle::{self, PartRead};

fn parts_read<'a>(plan: &'a Plan, reports: &[Report]) -> Vec<PartRead<'a>> {
    let mut parts = Vec::new();
    for part in &plan.parts {
        let of_lanes = reports.iter().flat_map(|report| &report.idle_settings);
        let own = Vec::from_iter(of_lanes.filter(|(source, _)| *source == part.source));
        if own.is_empty() {
            continue;
        }
        let mut idle = part.idle_settings.clone();
        idle.retain(|words| own.iter().all(|(_, in_lane)| in_lane.contains(words)));
        let settings = &plan.settings;
        let reading = part.source.map_or(&settings.reading, |at| &settings.sources[at].reading);
        parts.push(PartRead { reading, limit: part.limit, idle });
    }
    parts
}

pub(super) fn refuse(lane: &mut Lane) -> Result<()> {
    idle::refuse(&parts_read(lane.task.plan, &lane.inbox.reports))
}

pub(super) fn notices(plan: &Plan, reports: &[Report]) -> Vec<String> {
    parts_read(plan, reports).into_iter().flat_map(|part| part.idle).collect()
}
