//! The first step: a task encodes its inputs, and keeps the segments in input order.

use std::io;

use super::exchange::TaskReport;
use super::failure::Failure;
use super::shared::{TaskOutput, TaskOutputWriter};
use super::shares::Share;
use super::task::Task;
use crate::arrange::survey::{ReadPosition, Survey};
use crate::encode::SegmentSource;
use crate::encode::build::Build;
use crate::engine::local::{self, Encoded};
use crate::input::SavedInput;
use crate::io::spill::SpillVec;
use crate::job::InputGroup;
use crate::work::{Log, LoggedSegment, SealedLog};
use crate::{Error, Result};

pub(super) const TOKENS_KEY: &str = "tokens";

/// Stands before each saved segment: its input, the address of its tokens, and its bytes.
type SegmentHeader = [u64; 3];

fn segments_key(share: usize) -> String {
    format!("segments {share}")
}

pub(super) fn encode(task: &Task) -> Result<()> {
    // To the build, each of the task's shares is a whole input group.
    let (mut build, mut group_numbers, mut end) = (task.build()?, Vec::new(), 0);
    (build.tasks, build.setup.outline.groups) = (task.plan.partitions.len(), Vec::new());
    for Share { group, inputs, stamps } in
        task.given::<Vec<Share>>(&format!("shares {}", task.number))?
    {
        let numbers = end..end + stamps.len();
        end = numbers.end;
        build
            .setup
            .outline
            .groups
            .push(InputGroup { inputs: numbers, ..task.plan.outline.groups[group].clone() });
        build.inputs.push(inputs.into_iter().map(SavedInput::open).collect::<Result<_>>()?);
        group_numbers.push(group);
    }
    let job = &build.job();
    job.in_pool(|| {
        let log = Log::temporary(&task.folder.join("log"), build.unit(), job)?;
        let Encoded { failures, mut remarks } = local::encode(&build, job, &log, &|_, _| ())?;
        build.check_put_off(&remarks, &log)?;
        remarks.idle_settings.iter_mut().for_each(|(group, _)| *group = group_numbers[*group]);
        let mut output = TaskOutputWriter::new(task.store)?;
        let report =
            log.read(|log| save_shares(&build, log, failures, &group_numbers, &mut output))?;
        task.complete(output, TaskReport { remarks, ..report })
    })
}

/// Saves the segments and their tokens, and returns a report with the survey of each share.
fn save_shares(
    build: &Build,
    log: &SealedLog,
    failures: Vec<Option<Error>>,
    group_numbers: &[usize],
    output: &mut TaskOutputWriter,
) -> Result<TaskReport> {
    let (job, mut report) = (build.job(), TaskReport::default());
    let scratch = &log.log.scratch(job.progress);
    let mut order = log.input_order(&job.outline.groups, failures, scratch)?;
    let (mut payloads, mut address) = (SpillVec::new(scratch)?, 0);
    let groups = std::mem::take(&mut order.groups).into_iter().zip(build.groups());
    for (share, ((numbers, failure), (group, source, inputs))) in groups.enumerate() {
        let slice = inputs.first().and_then(|input| input.slice.as_ref());
        let continues_input = slice.is_some_and(|slice| slice.tasks.start > 0);
        let (mut segments, mut last_input) = (SpillVec::new(scratch)?, 0);
        let survey = Survey::new(
            group_numbers[share],
            continues_input,
            ReadPosition::new(group.limit),
            |survey| {
                log.each_segment(&order, numbers, &mut |logged| {
                    let body = [&logged.segment.to_bytes(Vec::new()), logged.sketch_bytes].concat();
                    segments.extend(bytemuck::bytes_of::<SegmentHeader>(&[
                        logged.input.into(),
                        address,
                        body.len() as u64,
                    ]))?;
                    segments.extend(&body)?;
                    let units =
                        logged.segment.records.iter().map(|record| record.length).sum::<u64>();
                    payloads.push([logged.address, units])?;
                    (address, last_input) = (address + units, logged.input as usize);
                    survey(logged)
                })
            },
        )?;
        // A line was counted from the start of the task's slice, and not of its file.
        let failure = failure.map(|error| match (inputs.get(last_input), &error) {
            (Some(input), Error::Input { line: Some(_), .. }) => source
                .reader
                .line_breaks_before(input)
                .map_or_else(|earlier| earlier, |lines| error.lines_later(lines)),
            _ => error,
        });
        match failure {
            Some(error) if !group.has_limit() => return Err(error),
            // Whether it comes before the limit depends on what the other tasks have.
            failure => report.failures.push(failure.map(|error| Failure::of(&error, Vec::new()))),
        }
        report.partition.surveys.push(survey);
        output.keep_list(&segments_key(share), &segments)?;
    }
    output.keep(TOKENS_KEY, |out| log.drain(&payloads, out).map_err(io::Error::other))?;
    Ok(report)
}

/// Calls `visit` with each saved segment of a share, for as long as it wants more.
pub(super) fn each_segment(
    encoded: &TaskOutput<TaskReport>,
    share: usize,
    visit: &mut dyn FnMut(LoggedSegment) -> Result<bool>,
) -> Result<()> {
    let (mut section, mut body) = (encoded.kept(&segments_key(share))?, Vec::new());
    while let Some([input, address, bytes]) = section.value::<SegmentHeader>()? {
        body.clear();
        section.append(bytes, &mut body)?;
        let (segment, sketch_bytes) =
            postcard::take_from_bytes(&body).expect("this version wrote it, and it is unchanged");
        if !visit(LoggedSegment {
            segment,
            sketch_bytes,
            input: input as u32,
            address,
            is_from_earlier_run: false,
        })? {
            break;
        }
    }
    Ok(())
}
