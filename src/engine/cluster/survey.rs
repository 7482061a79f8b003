//! Numbers the documents, lines and origins of all lanes as one process would.
//!
//! Each lane first surveys its shares by themselves. Sums of those say where each share starts.

use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::lane::Lane;
use super::plan::Plan;
use super::report::Report;
use super::shared::TaskOutput;
use super::steps::ENCODE;
use crate::arrange::Numbering;
use crate::arrange::ledger::ReadPosition;
use crate::io::spill::{Scratch, SpillVec};
use crate::work::Logged;
use crate::work::index::Origins;
use crate::work::segment::{Amount, Segment};
use crate::{Result, Split};

/// Of one share, up to any limit.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Survey {
    pub part: usize,
    /// What counts toward the limit, and the documents within it.
    amount: Amount,
    documents: u64,
    /// Whether the lane before has the start of its first input; and whether it has no other.
    goes_on: bool,
    has_one_input: bool,
    /// In its last input.
    line_breaks: u64,
    origins_bytes: u64,
    /// The first name and its bytes; the last name and its offset.
    first_origin: Option<(String, u64)>,
    last_origin: Option<(String, u64)>,
    failure: Option<Failure>,
}

pub(super) struct Surveyor {
    part: usize,
    goes_on: bool,
    pub reach: ReadPosition,
    before: Amount,
    documents: u64,
    origins: Origins,
    first_origin: Option<(String, u64)>,
}

impl Surveyor {
    pub fn new(part: usize, goes_on: bool, reach: ReadPosition, scratch: &Scratch) -> Result<Self> {
        let (origins, before) = (Origins::new(scratch)?, reach.total);
        Ok(Self { part, goes_on, reach, before, documents: 0, origins, first_origin: None })
    }

    /// As [`ReadPosition::pass`].
    pub fn pass(&mut self, input: u32, segment: &mut Segment) -> Result<u64> {
        let lines_before = self.reach.pass(input, segment);
        self.documents += segment.records.len() as u64;
        for name in &segment.origins {
            self.origins.offset_of(name)?;
            self.first_origin.get_or_insert_with(|| (name.to_string(), self.origins.end()));
        }
        Ok(lines_before)
    }

    pub fn finish(self, failure: Option<Failure>) -> Survey {
        let Self { part, goes_on, reach, before, documents, origins, first_origin } = self;
        Survey {
            part,
            amount: reach.total.minus(before),
            documents,
            goes_on,
            has_one_input: reach.input == 0,
            line_breaks: reach.line_breaks,
            origins_bytes: origins.end(),
            first_origin,
            last_origin: origins.last_name,
            failure,
        }
    }
}

/// What lies before a share.
#[derive(Clone)]
pub(super) struct Start {
    pub number: u64,
    reach: ReadPosition,
    origins_bytes: u64,
    last_origin: Option<(String, u64)>,
    /// Where the origins of its source begin.
    source_origin: u64,
}

impl Start {
    fn after(mut self, survey: &Survey) -> Self {
        self.number += survey.documents;
        self.reach.total = self.reach.total.plus(survey.amount);
        self.reach.line_breaks =
            survey.line_breaks + u64::from(survey.has_one_input) * self.reach.line_breaks;
        // A name that goes on from the share before is not listed again.
        let shared = survey.first_origin.as_ref().zip(self.last_origin.as_ref());
        let spared =
            shared.filter(|(first, last)| first.0 == last.0).map_or(0, |(first, _)| first.1);
        if let Some((name, offset)) =
            survey.last_origin.clone().filter(|&(_, offset)| offset >= spared)
        {
            self.last_origin = Some((name, self.origins_bytes + offset - spared));
        }
        self.origins_bytes += survey.origins_bytes - spared;
        self
    }
}

/// For each share of each lane.
pub(super) fn starts(
    plan: &Plan,
    reports: &[Report],
    numbering: &mut Numbering,
) -> Vec<Vec<Start>> {
    let (mut next, mut last_part) = (None::<Start>, None);
    let mut source_origins = vec![0; plan.settings.sources.len()];
    let mut start_of = |survey: &Survey| {
        let (part, is_new) =
            (&plan.parts[survey.part], last_part.replace(survey.part) != Some(survey.part));
        let (number, end) = next.as_ref().map_or((0, 0), |next| (next.number, next.origins_bytes));
        let mut start = next.take().filter(|_| !is_new).unwrap_or_else(|| {
            numbering.stretches.push((number, part.source));
            part.source
                .filter(|_| part.split == Split::Train)
                .inspect(|&source| source_origins[source] = end);
            Start {
                number,
                reach: ReadPosition::to(part.limit),
                origins_bytes: end + part.copied_origins,
                last_origin: None,
                source_origin: part.source.map_or(0, |source| source_origins[source]),
            }
        });
        start.reach.line_breaks *= u64::from(survey.goes_on);
        numbering.count = next.insert(start.clone().after(survey)).number;
        start
    };
    reports.iter().map(|report| report.surveys.iter().map(&mut start_of).collect()).collect()
}

pub(super) fn segments_key(share: usize) -> String {
    format!("segments {share}")
}

pub(super) fn origins_key(share: usize) -> String {
    format!("origins {share}")
}

pub(super) const SKIPPED_KEY: &str = "skipped";

pub(super) fn save_segment(
    out: &mut SpillVec<u8>,
    input: u32,
    address: u64,
    segment: &Segment,
) -> Result<()> {
    let body = postcard::to_stdvec(segment).expect("a segment has only plain values");
    out.extend(bytemuck::bytes_of(&[input.into(), address, body.len() as u64]))?;
    out.extend(&body)
}

/// Calls `visit` with each of a share's, for as long as it wants more.
fn each_segment(
    encoded: &TaskOutput<Report>,
    share: usize,
    mut visit: impl FnMut(Logged) -> Result<bool>,
) -> Result<()> {
    let (mut section, mut body) = (encoded.kept(&segments_key(share))?, Vec::new());
    while let Some([input, address, bytes]) = section.value::<[u64; 3]>()? {
        body.clear();
        section.append(bytes, &mut body)?;
        let segment =
            postcard::from_bytes(&body).expect("this version wrote it, and it is unchanged");
        if !visit(Logged { segment, input: input as u32, address, is_from_earlier_run: false })? {
            break;
        }
    }
    Ok(())
}

/// Surveys each share again, up to where the lanes together meet its limit.
pub(super) fn limit(lane: &mut Lane) -> Result<()> {
    // All lanes fail if one does, so that nothing is built on what that one has left.
    for (number, (report, starts)) in lane.inbox.reports.iter().zip(&lane.starts).enumerate() {
        for (survey, Start { reach, .. }) in report.surveys.iter().zip(starts) {
            let counts = !reach.total.plus(survey.amount).meets(reach.limit);
            if let Some(failure) = survey.failure.clone().filter(|_| counts) {
                lane.task.store.blame(&lane.task.plan.task_output(ENCODE, number));
                return Err(failure.into_error());
            }
        }
    }
    for (share, (survey, start)) in
        lane.report.surveys.iter_mut().zip(&lane.starts[lane.number]).enumerate()
    {
        let reach = ReadPosition { line_breaks: 0, ..start.reach };
        let mut surveyor = Surveyor::new(survey.part, survey.goes_on, reach, lane.scratch)?;
        if !reach.is_at_limit() {
            each_segment(&lane.kept, share, |mut logged| {
                surveyor
                    .pass(logged.input, &mut logged.segment)
                    .map(|_| !surveyor.reach.is_at_limit())
            })?;
        }
        *survey = surveyor.finish(None);
    }
    Ok(())
}

/// Enters the lane's documents in its ledger and its splits.
pub(super) fn count(lane: &mut Lane) -> Result<()> {
    let (encoded, ledger) = (lane.task.task_output(ENCODE, lane.number)?, &mut lane.ledger);
    let numbering = ledger.numbering.clone();
    for (share, (survey, start)) in
        lane.report.surveys.iter().zip(&lane.starts[lane.number]).enumerate()
    {
        let (part, Start { mut reach, last_origin, .. }) =
            (lane.task.plan.parts[survey.part].part(), start.clone());
        (ledger.numbering.count, ledger.first_origin) = (start.number, start.source_origin);
        ledger.origins = Origins::starting_at(start.origins_bytes, last_origin, lane.scratch)?;
        if !reach.is_at_limit() {
            let layout = &mut lane.splits[part.split as usize];
            ledger.for_source(&part, |ledger| {
                each_segment(&encoded, share, |logged| ledger.take(logged, &mut reach, layout))
            })?;
        }
        lane.output_writer.keep_list(&origins_key(share), &ledger.origins.bytes)?;
    }
    ledger.numbering = numbering;
    lane.output_writer.keep_list(SKIPPED_KEY, &ledger.skipped)
}
