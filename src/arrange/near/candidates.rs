//! Finds the pairs of documents that are worth comparing, and brings their sketches together.

use bytemuck::{Pod, Zeroable};

use super::{TURN_BITS, each_sketch, each_with_sketch, keys_of, number_of};
use crate::Result;
use crate::arrange::partition::Partition;
use crate::base::ranges::HASH_END;
use crate::overlap::Banding;

/// A document is compared with so many of the first in each bucket. The copies in a crowded bucket,
/// such as that of a site's template, also share other buckets that are not crowded.
const COMPARED_MEMBERS: usize = 3;
/// The bits that a member has of the hash of its letters.
const TAG_BITS: u32 = u64::BITS - TURN_BITS;
/// A sketch is sent once for up to so many documents that are compared with it.
const MESSAGE_DOCUMENTS: usize = 1024;

/// A document in a bucket: the key, its turn, and a tag that stands for its letters. It is one
/// number since the job has many for each document, and numbers sort fastest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
struct Member(u128);

impl Member {
    fn new(key: u64, turn: u64, letters: u128) -> Self {
        let tag = letters >> (u128::BITS - TAG_BITS);
        Self(u128::from(key) << u64::BITS | u128::from(turn) << TAG_BITS | tag)
    }

    fn key(self) -> u64 {
        (self.0 >> u64::BITS) as u64
    }

    fn number(self) -> u64 {
        number_of(self.0 as u64 >> TAG_BITS)
    }

    fn tag(self) -> u64 {
        self.0 as u64 % (1 << TAG_BITS)
    }
}

/// The numbers of two documents, the first of which has its turn first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Pair {
    earlier: u64,
    later: u64,
}

/// Sends each key of each document to the partition that has that range of keys.
pub(in crate::arrange) fn send_keys(partition: &mut Partition) -> Result<()> {
    let banding = Banding::new(partition.job.settings.least_similarity());
    let mut outbox = partition.outbox()?;
    each_sketch(partition, |turn, sketch| {
        for key in keys_of(sketch, banding) {
            let member = Member::new(key, turn, sketch.letters());
            outbox.push(partition.owner_of(key, HASH_END), member)?;
        }
        Ok(true)
    })?;
    partition.send(outbox)
}

/// Sends each pair to the partition that has its earlier document.
pub(in crate::arrange) fn send_pairs(partition: &mut Partition) -> Result<()> {
    let (mut outbox, mut firsts) = (partition.outbox()?, Vec::<Member>::new());
    partition.receive()?.each(|member: Member| {
        if firsts.first().is_some_and(|first| first.key() != member.key()) {
            firsts.clear();
        }
        // Documents with the same letters are paired by the key for those, and by no other.
        let (is_of_band, mut is_new) = (member.key() % 2 == 1, true);
        for first in &firsts {
            let has_same_letters = first.tag() == member.tag();
            is_new &= !has_same_letters;
            if has_same_letters != is_of_band {
                let pair = Pair { earlier: first.number(), later: member.number() };
                outbox.push(partition.overview.home_of(pair.earlier), pair)?;
            }
        }
        if is_new && firsts.len() < COMPARED_MEMBERS {
            firsts.push(member);
        }
        Ok(())
    })?;
    partition.send(outbox)
}

/// Sends the sketch of each pair's earlier document to the partition that has the later one. The
/// numbers in a message are those of the earlier document, and then of the later ones.
pub(in crate::arrange) fn send_sketches(partition: &mut Partition) -> Result<()> {
    let (pairs, mut outbox) = (partition.receive::<Pair>()?.into_distinct()?, partition.outbox()?);
    let (mut following, mut numbers) = (pairs.all().skip(1), Vec::new());
    let home_of = |pair: Pair| partition.overview.home_of(pair.later);
    each_with_sketch(
        partition,
        &pairs,
        |pair| pair.earlier,
        |pair, _, sketch| {
            numbers.extend(numbers.is_empty().then_some(pair.earlier));
            numbers.push(pair.later);
            let joins = |next: Pair| next.earlier == pair.earlier && home_of(next) == home_of(pair);
            if !following.next().transpose()?.is_some_and(joins)
                || numbers.len() > MESSAGE_DOCUMENTS
            {
                outbox.push_message(home_of(pair), &numbers, sketch.without_excerpt())?;
                numbers.clear();
            }
            Ok(())
        },
    )?;
    partition.send(outbox)
}
