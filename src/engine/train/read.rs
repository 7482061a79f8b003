//! Reads the texts that a tokenizer is trained on, and accounts for every record.

use tokmill_encode::train::{TrainingPattern, WordCounts};

use super::folder::TokenizerFolder;
use crate::arrange::ledger::Ledger;
use crate::arrange::survey::ReadPosition;
use crate::base::progress::{Phase, Progress};
use crate::base::words::counted;
use crate::encode::SegmentSource;
use crate::encode::build::Build;
use crate::encode::count::{Counting, LoggedTexts, Room};
use crate::engine::local::{self, Encoded};
use crate::io::spill::{Scratch, SpillVec};
use crate::job::manifest::DocumentCounts;
use crate::job::{Amount, Job, TrainingConfig};
use crate::work::segment::Record;
use crate::work::{InputOrder, Log, LoggedSegment, SealedLog};
use crate::{Config, Error, Result};

/// The threads wait for each other after so many segments each, when texts are counted from the log.
const SEGMENTS_PER_THREAD: usize = 8;
/// A sixteenth of this is held of the list of skipped records.
const SKIPPED_BUDGET_BYTES: u64 = 4 << 20;

pub(super) struct Counted {
    pub words: WordCounts,
    pub sample: Vec<String>,
    pub documents: DocumentCounts,
    /// A line of JSON for each error that `--on-error skip` has passed over.
    pub skipped_lines: SpillVec<u8>,
    pub room: Room,
}

/// All memory that reading has taken is free again afterwards.
pub(super) fn count(
    config: &TrainingConfig,
    reading: &Config,
    pattern: &TrainingPattern,
    special: &[(u32, String)],
    folder: &TokenizerFolder,
    progress: &Progress,
) -> Result<Counted> {
    let mut build = Build::for_training(reading, progress)?;
    build.list(folder.listing())?;
    for group in &mut build.setup.outline.groups {
        group.limit.tokens = config.max_bytes.unwrap_or(u64::MAX);
    }
    let wanted_tokens = config.vocab_size - special.len() as u64;
    let room = Room { budget: build.job().budget.clone(), wanted_tokens };
    room.check_vocab_size()?;
    let (texts, input_bytes) = (special.iter().map(|(_, text)| &**text), build.total_bytes());
    build.counting =
        Some(Counting::new(&build.job(), config, pattern, texts, input_bytes, &room, progress)?);

    let scratch = Scratch::new(folder.work(), SKIPPED_BUDGET_BYTES, &progress.interrupt);
    let mut skipped_lines = SpillVec::new(&scratch)?;
    let job = &build.job();
    let ledger = job.in_pool(|| {
        let log = Log::temporary(&folder.work().join("log"), build.unit(), job)?;
        let Encoded { failures, remarks } = local::encode(&build, job, &log, &|_, _| {})?;
        let counting = build.counting.as_ref().expect("it was just set");
        if counting.is_put_off {
            let mut logged_bytes = 0;
            log.each_done(|_, amount| logged_bytes += amount.tokens)?;
            let most_bytes = config.max_bytes.unwrap_or(u64::MAX);
            progress.begin(Phase::Counting, Some(logged_bytes.min(most_bytes)));
        }
        log.read(|log| {
            let order = local::checked_order(job, log, failures, &remarks)?;
            go_through(job, log, &order, counting, &mut skipped_lines)
        })
    })?;
    check(job, &ledger)?;

    let counting = build.counting.take().expect("it was just set");
    let (words, sample) = build.job().in_pool(|| counting.finish())?;
    Ok(Counted { words, sample, documents: ledger.documents, skipped_lines, room })
}

/// Accounts for the records up to any limit, and counts those whose texts have waited in the log.
fn go_through(
    job: &Job,
    log: &SealedLog,
    order: &InputOrder,
    counting: &Counting,
    skipped_lines: &mut SpillVec<u8>,
) -> Result<Ledger> {
    let limit = job.outline.groups.first().map_or(Amount::UNLIMITED, |group| group.limit);
    let (mut ledger, mut position) = (Ledger::default(), ReadPosition::new(limit));
    let (mut waiting, mut bytes_left) = (Vec::new(), limit.tokens);
    log.each_segment(order, 0..order.segments.len(), &mut |logged| {
        let LoggedSegment { mut segment, input, address, .. } = logged;
        fit_to_limit(&mut segment.records, &mut bytes_left);
        let lines_before = position.advance(input, &mut segment);
        if counting.is_put_off {
            let (records, origins) = (segment.records.clone(), segment.origins.clone());
            waiting.push(LoggedTexts { address, records, origins });
        }
        if waiting.len() == SEGMENTS_PER_THREAD * job.budget.threads() {
            counting.count_logged(log, std::mem::take(&mut waiting))?;
        }
        ledger.enter(segment, lines_before, false, skipped_lines)?;
        job.progress.interrupt.check().map(|()| !position.is_at_limit())
    })?;
    counting.count_logged(log, waiting).map(|()| ledger)
}

/// Shortens the text that passes `--max-bytes`. Leaving it out could leave far less text than was asked
/// for, since a whole file may be one document.
fn fit_to_limit(records: &mut [Record], bytes_left: &mut u64) {
    for record in records {
        if record.length > *bytes_left {
            let bytes = *bytes_left;
            (record.length, record.tokens, record.text_bytes) = (bytes, bytes, bytes);
            record.is_trimmed = true;
        }
        *bytes_left -= record.length;
    }
}

/// Refuses a run that has found no text, and gives the notices about that of any other.
fn check(job: &Job, ledger: &Ledger) -> Result<()> {
    let documents = &ledger.documents;
    ledger.refuse_no_documents(job.settings).map_err(|mut error| {
        if let Error::Empty { message, .. } = &mut error {
            *message = message.replacen("to write", "to train on", 1);
        }
        error
    })?;
    ledger.give_notices(job.settings, false, job.progress);
    let remarks = [
        (
            documents.with_special_text,
            "a special token's text was learned as ordinary text",
            " (see --separator)",
        ),
        (documents.with_lone_surrogates, "half a surrogate pair became U+FFFD", ""),
    ];
    for (count, remark, advice) in remarks.into_iter().filter(|&(count, ..)| count > 0) {
        job.progress.notice(format!("in {}, {remark}{advice}", counted(count, "document")));
    }
    Ok(())
}
