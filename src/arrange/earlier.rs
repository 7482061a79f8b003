//! `--after`: leaves out the texts that earlier datasets trained on, and keeps their validation out
//! of training.
//!
//! The documents are marked before dedup and left out after it. So a near copy of an earlier
//! phase's text gives way to that text, and both go.

use std::io::{BufReader, Read};

use bytemuck::{Pod, Zeroable};

use super::partition::Partition;
use super::split::can_hold_out_more;
use crate::base::error::IoContext;
use crate::base::hash::Checksum;
use crate::base::ranges::HASH_END;
use crate::filter::Reason;
use crate::io::spill::SpillVec;
use crate::io::stored;
use crate::job::IndexFile;
use crate::work::index::{ENTRY_BYTES, Entry};
use crate::work::layout::Placed;
use crate::{Error, Result, Split};

/// A text of an earlier dataset, or a document. Of those with one hash, earlier training sorts first
/// and earlier validation next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Text {
    hash: [u64; 2],
    /// The earlier split; or the document's number, raised by the count of splits.
    owner: u64,
}

const SPLITS: u64 = Split::ALL.len() as u64;

/// One of a partition's own documents whose text an earlier dataset has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Known {
    pub number: u64,
    /// Where it was then.
    split: u64,
}

/// Tells of documents, in the order of their numbers, whether they are known.
pub(super) fn lookup(known: &SpillVec<Known>) -> impl FnMut(u64) -> Result<Option<Known>> {
    let mut all = known.all().peekable();
    move |number| {
        while all.next_if(|next| next.as_ref().is_ok_and(|one| one.number < number)).is_some() {}
        match all.peek() {
            Some(Ok(known)) => Ok((known.number == number).then_some(*known)),
            _ => all.next().transpose(),
        }
    }
}

/// Sends the hashes of the partition's documents, and of its share of the earlier indexes.
pub(super) fn send_hashes(partition: &mut Partition) -> Result<()> {
    let mut outbox = partition.outbox()?;
    let mut send = |text: Text| outbox.push(partition.owner_of(text.hash[0], HASH_END), text);
    for layout in &partition.state.splits {
        layout.each(|Placed { item, .. }| {
            send(Text { hash: item.hash, owner: SPLITS + item.number })
        })?;
    }
    let files = partition.job.outline.earlier.files.iter();
    for file in files.skip(partition.number).step_by(partition.count()) {
        partition.job.progress.interrupt.check()?;
        each_hash(file, |hash| send(Text { hash, owner: file.split as u64 }))?;
    }
    partition.send(outbox)
}

fn each_hash(file: &IndexFile, mut visit: impl FnMut([u64; 2]) -> Result<()>) -> Result<()> {
    let IndexFile { path, xxh128, .. } = file;
    let opened = stored::open_at(path, 0).context("read it", path)?;
    let entries = opened.size() / ENTRY_BYTES as u64;
    let (mut reader, mut checksum) =
        (BufReader::with_capacity(64 << 10, opened), Checksum::default());
    for _ in 0..entries {
        let mut bytes = [0; ENTRY_BYTES];
        reader.read_exact(&mut bytes).context("read it", path)?;
        checksum.add(&bytes);
        visit(Entry::from_bytes(bytes).hash)?;
    }
    match checksum.hex() == *xxh128 {
        true => Ok(()),
        false => Err(Error::damaged(path, "has changed: its checksum is not the manifest's")),
    }
}

/// Tells the partition of each document whose text is an earlier one.
pub(super) fn compare(partition: &mut Partition) -> Result<()> {
    let (mut outbox, mut first) = (partition.outbox()?, None::<Text>);
    partition.receive()?.each(|text: Text| {
        let first = first.insert(first.filter(|first| first.hash == text.hash).unwrap_or(text));
        match text.owner.checked_sub(SPLITS).filter(|_| first.owner < SPLITS) {
            Some(number) => outbox
                .push(partition.overview.home_of(number), Known { number, split: first.owner }),
            None => Ok(()),
        }
    })?;
    partition.send(outbox)
}

pub(super) fn mark(partition: &mut Partition) -> Result<()> {
    partition.state.known = partition.receive()?.into_list()?;
    partition.report.ledger.known_documents = partition.state.known.len();
    Ok(())
}

/// Drops the documents that an earlier dataset trained on. Earlier validation stays if the split can
/// hold it out again, and is otherwise dropped from train.
pub(super) fn leave_out(partition: &mut Partition) -> Result<()> {
    if partition.overview.ledger.known_documents == 0 {
        let notice =
            "no text of the inputs is in the datasets of --after, so it has left nothing out";
        partition.job.progress.notice(notice.into());
    }
    let (all, holds_out) = (partition.take_splits()?, can_hold_out_more(partition.job.settings));
    partition.recount(|recounter, splits, known| {
        let mut known = lookup(known);
        for ((layout, kept), split) in all.iter().zip(splits).zip(Split::ALL) {
            layout.each(|Placed { item, .. }| {
                let reason = match known(item.number)?.map(|known| Split::ALL[known.split as usize])
                {
                    Some(Split::Train) => Reason::UsedBefore,
                    Some(Split::Val) if split == Split::Train && !holds_out => Reason::InValidation,
                    _ => return kept.push(item),
                };
                recounter.leave_out(&item, reason, Vec::new())
            })?;
        }
        Ok(())
    })
}
