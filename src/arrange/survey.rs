//! Numbers the documents, lines and origins of all partitions as a single reader would.
//!
//! A partition begins with a *share* of one or more input groups. It first surveys each share by
//! itself, and the sums of those surveys say where each share starts.

use serde::{Deserialize, Serialize};

use super::numbering::Numbering;
use super::partition::Partition;
use super::report::Report;
use crate::Result;
use crate::job::{Amount, InputGroup};
use crate::work::LoggedSegment;
use crate::work::index::OriginsCursor;
use crate::work::segment::Segment;

/// How far the segments of a group have been gone through.
#[derive(Clone, Copy)]
pub(crate) struct ReadPosition {
    limit: Amount,
    total: Amount,
    /// The input of the last segment, counted from the first of the share.
    input: u32,
    /// The line breaks so far in that input.
    line_breaks: u64,
}

impl ReadPosition {
    pub fn new(limit: Amount) -> Self {
        Self { limit, total: Amount::default(), input: 0, line_breaks: 0 }
    }

    pub fn is_at_limit(&self) -> bool {
        self.total.meets(self.limit)
    }

    /// Moves past a segment, and cuts it where it meets the limit. Returns the line breaks before it.
    pub fn advance(&mut self, input: u32, segment: &mut Segment) -> u64 {
        if std::mem::replace(&mut self.input, input) != input {
            self.line_breaks = 0;
        }
        for at in 0..segment.records.len() {
            self.total =
                self.total.plus(Amount { documents: 1, tokens: segment.records[at].tokens });
            if self.is_at_limit() {
                let is_too_long = self.total.tokens > self.limit.tokens;
                segment.truncate(at + usize::from(!is_too_long), is_too_long);
                break;
            }
        }
        self.line_breaks += segment.line_breaks;
        self.line_breaks - segment.line_breaks
    }
}

/// What one share holds, up to any limit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Survey {
    pub group: usize,
    /// Whether the partition before has the start of the share's first input.
    continues_input: bool,
    /// What counts toward the limit. That includes a last document which does not fit.
    amount: Amount,
    pub(super) documents: u64,
    has_one_input: bool,
    /// The line breaks in its last input.
    line_breaks: u64,
    /// The first name in its origins, and the bytes of that line.
    first_origin: Option<(String, u64)>,
    /// Where its origins would end, if nothing came before them.
    origins: OriginsCursor,
}

impl Survey {
    /// Goes through the segments that `each_segment` gives, from `position` up to its limit.
    pub fn new(
        group: usize,
        continues_input: bool,
        mut position: ReadPosition,
        each_segment: impl FnOnce(&mut dyn FnMut(LoggedSegment) -> Result<bool>) -> Result<()>,
    ) -> Result<Self> {
        let (mut survey, before) =
            (Self { group, continues_input, ..Self::default() }, position.total);
        if !position.is_at_limit() {
            each_segment(&mut |LoggedSegment { input, mut segment, .. }| {
                position.advance(input, &mut segment);
                survey.documents += segment.records.len() as u64;
                for name in &segment.origins {
                    survey.origins.offset_of(name, |_| Ok(()))?;
                    survey
                        .first_origin
                        .get_or_insert_with(|| (name.to_string(), survey.origins.end));
                }
                Ok(!position.is_at_limit())
            })?;
        }
        let ReadPosition { total, input, line_breaks, .. } = position;
        Ok(Self { amount: total.minus(before), has_one_input: input == 0, line_breaks, ..survey })
    }
}

/// What lies before a share.
#[derive(Clone)]
pub(crate) struct ShareStart {
    /// The number of its first document.
    pub number: u64,
    pub(super) position: ReadPosition,
    pub(super) origins: OriginsCursor,
    /// Where the origins begin that its tokenized inputs have brought along.
    pub(super) copied_origins: u64,
}

impl ShareStart {
    /// Whether the share's group meets its limit by the end of the share.
    pub fn meets_limit_within(&self, survey: &Survey) -> bool {
        self.position.total.plus(survey.amount).meets(self.position.limit)
    }

    /// The bytes that the share adds to the origins. A name that goes on from the share before is
    /// not listed again.
    pub fn origins_bytes(&self, survey: &Survey) -> u64 {
        match (&survey.first_origin, &self.origins.last_name) {
            (Some((first, bytes)), Some((last, _))) if first == last => survey.origins.end - bytes,
            _ => survey.origins.end,
        }
    }

    fn after(mut self, survey: &Survey) -> Self {
        self.number += survey.documents;
        self.position.total = self.position.total.plus(survey.amount);
        self.position.line_breaks =
            survey.line_breaks + u64::from(survey.has_one_input) * self.position.line_breaks;
        let added_bytes = self.origins_bytes(survey);
        self.origins.end += added_bytes;
        if let Some((name, offset)) = survey.origins.last_name.as_ref().filter(|_| added_bytes > 0)
        {
            let line_bytes = survey.origins.end - offset;
            self.origins.last_name = Some((name.clone(), self.origins.end - line_bytes));
        }
        self
    }
}

/// Returns the start of each share of each partition, and the numbering of their documents.
pub(super) fn share_starts(
    groups: &[InputGroup],
    reports: &[Report],
) -> (Vec<Vec<ShareStart>>, Numbering) {
    let (mut numbering, mut group_origins) = (Numbering::default(), vec![0; groups.len()]);
    let mut last: Option<(usize, ShareStart)> = None;
    let mut start_of = |survey: &Survey| {
        let mut start = match last.take() {
            Some((group, end)) if group == survey.group => end,
            earlier => {
                let (group, number) = (&groups[survey.group], numbering.count);
                numbering.groups.push((number, group.source));
                group_origins[survey.group] = earlier.map_or(0, |(_, end)| end.origins.end);
                let end = group_origins[survey.group] + group.copied_origins_bytes;
                ShareStart {
                    number,
                    position: ReadPosition::new(group.limit),
                    origins: OriginsCursor { end, last_name: None },
                    copied_origins: group_origins[group.origins_group],
                }
            }
        };
        if !survey.continues_input {
            start.position.line_breaks = 0;
        }
        numbering.count = last.insert((survey.group, start.clone().after(survey))).1.number;
        start
    };
    let starts = reports.iter().map(|report| report.surveys.iter().map(&mut start_of).collect());
    (starts.collect(), numbering)
}

/// Surveys again each share within which, or before which, all partitions together meet a limit.
pub(super) fn apply_limits(partition: &mut Partition) -> Result<()> {
    let (exchange, starts) = (partition.exchange, &partition.overview.starts[partition.number]);
    for (share, (survey, start)) in partition.report.surveys.iter_mut().zip(starts).enumerate() {
        if start.meets_limit_within(survey) {
            let position = ReadPosition { line_breaks: 0, ..start.position };
            *survey = Survey::new(survey.group, survey.continues_input, position, |visit| {
                exchange.each_segment(share, visit)
            })?;
        }
    }
    Ok(())
}
