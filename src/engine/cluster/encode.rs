//! The first step: a lane encodes its inputs, and keeps the segments in input order.

use std::io;

use super::failure::Failure;
use super::report::Report;
use super::shared::TaskOutputWriter;
use super::shares::Share;
use super::survey::{Surveyor, save_segment, segments_key};
use super::task::Task;
use crate::arrange::ledger::ReadPosition;
use crate::encode::build::Build;
use crate::encode::source::Part;
use crate::io::spill::SpillVec;
use crate::work::Log;
use crate::work::segment::{Amount, Extent};
use crate::{Error, Result};

pub(super) const TOKENS_KEY: &str = "tokens";

pub(super) fn encode(task: &Task) -> Result<()> {
    let (mut build, mut count) = (task.build()?, 0);
    build.tasks = task.plan.lanes.len();
    let shares: Vec<Share> = task.given(&format!("shares {}", task.number))?;
    let numbers = Vec::from_iter(shares.iter().map(|share| share.part));
    let parts = shares.into_iter().map(|Share { part, inputs, stamps }| {
        let extent = Extent::of_inputs(count..count + stamps.len());
        count += stamps.len();
        let inputs = inputs.into_iter().map(|input| input.open()).collect::<Result<_>>()?;
        Ok(Part { inputs, extent, ..task.plan.parts[part].part() })
    });
    let (parts, job) = (parts.collect::<Result<Vec<_>>>()?, build.job());
    job.in_pool(|| {
        let log = Log::temporary(
            &task.folder.join("log"),
            count,
            build.unit(),
            job.budget,
            job.progress,
        )?;
        let (failures, checked_samples) = build.fill(&job, &log, &parts, None)?;
        let slow_engine_reason =
            build.vocabulary().and_then(|used| used.tokenizer.engine.slow_reason());
        let mut report = Report {
            checked_samples,
            slow_engine_reason: slow_engine_reason.map(Into::into),
            ..Report::default()
        };

        let (scratch, mut output_writer) =
            (log.scratch(job.progress), TaskOutputWriter::new(task.store)?);
        let (mut payloads, mut address) = (SpillVec::new(&scratch)?, 0);
        for (at, ((part, number), failure)) in parts.iter().zip(numbers).zip(failures).enumerate() {
            let slice = part.inputs.first().and_then(|input| input.slice.as_ref());
            let goes_on = slice.is_some_and(|slice| slice.tasks.start > 0);
            let mut surveyor =
                Surveyor::new(number, goes_on, ReadPosition::to(part.limit), &scratch)?;
            let (mut segments, mut failed) = (SpillVec::new(&scratch)?, None);
            log.replay(part.extent.positions.clone(), failure, &scratch, |mut logged| {
                let input = logged.input - part.extent.positions.start[0];
                let units = logged.segment.records.iter().map(|record| record.length).sum::<u64>();
                payloads.push([logged.address, units])?;
                save_segment(&mut segments, input, address, &logged.segment)?;
                address += units;
                let lines_before = surveyor.pass(input, &mut logged.segment)?;
                let failure = logged.segment.failure.map(|error| error.lines_later(lines_before));
                failed = failure.map(|error| from_start_of_file(error, &build, part, input));
                Ok(failed.is_none() && !surveyor.reach.is_at_limit())
            })?;
            // Whether it comes before a limit depends on what the other lanes have.
            let failure = match failed {
                Some(error) if part.limit == Amount::UNLIMITED => return Err(error),
                failed => failed.map(|error| Failure::of(&error, Vec::new())),
            };
            if !part.inputs.is_empty() {
                report
                    .idle_settings
                    .push((part.source, build.prepared(part.source).reader.idle_settings()));
            }
            report.surveys.push(surveyor.finish(failure));
            output_writer.keep_list(&segments_key(at), &segments)?;
        }
        output_writer
            .keep(TOKENS_KEY, |out| log.drain(&payloads, out).map_err(io::Error::other))?;
        task.complete(output_writer, report)
    })
}

fn from_start_of_file(error: Error, build: &Build, part: &Part, input: u32) -> Error {
    let (Some(input), Error::Input { line: Some(_), .. }) =
        (part.inputs.get(input as usize), &error)
    else {
        return error;
    };
    let before = build.prepared(part.source).reader.line_breaks_before(input);
    before.map_or_else(|earlier| earlier, |lines| error.lines_later(lines))
}
