//! The first few records that were dropped for each reason.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use crate::base::progress::{Interrupt, Progress};
use crate::dataset::dropped::{Namer, ShownRecord};
use crate::filter::{Match, Reason, excerpt};
use crate::work::dropped::{DroppedRecord, SAMPLES};
use crate::{Dataset, Result, Split};

/// So many tokens are enough for an excerpt.
const EXCERPT_TOKENS: u64 = 200;

#[derive(Serialize)]
pub(super) struct Sample {
    place: String,
    explanation: String,
    /// The beginning of its text, and for a near-duplicate of its original's.
    texts: Vec<MarkedText>,
}

/// The parts of a text, each with whether the text beside it lacks that word.
type MarkedText = Vec<(String, bool)>;

/// By reason.
pub(super) fn samples(
    dataset: &Dataset,
    interrupt: &Interrupt,
) -> Result<BTreeMap<String, Vec<Sample>>> {
    let mut firsts = BTreeMap::<String, Vec<DroppedRecord>>::new();
    dataset.each_dropped(&Progress::stopped_by(interrupt), |record| {
        if firsts.get(&record.cause.reason).is_none_or(|own| own.len() < SAMPLES) {
            firsts.entry(record.cause.reason.clone()).or_default().push(record.clone());
        }
        Ok(())
    })?;
    quote_exact_copies(dataset, firsts.values_mut().flatten().collect(), interrupt)?;
    let mut namer = Namer::new(dataset);
    let mut sample = |record: DroppedRecord| {
        let original = match &record.matches[..] {
            [Match::Document { excerpt, .. }] => excerpt.clone(),
            _ => None,
        };
        let shown = namer.show(record)?;
        Ok(Sample {
            place: shown.place(),
            explanation: shown.explanation(),
            texts: texts(shown, original),
        })
    };
    let of_reason = |(reason, records): (String, Vec<_>)| {
        Ok((reason, records.into_iter().map(&mut sample).collect::<Result<_>>()?))
    };
    firsts.into_iter().map(of_reason).collect()
}

fn texts(ShownRecord { text, .. }: ShownRecord, original: Option<String>) -> Vec<MarkedText> {
    match (text, original) {
        (Some(own), Some(original)) => vec![marked(&own, &original), marked(&original, &own)],
        (own, _) => Vec::from_iter(own.map(|text| vec![(text, false)])),
    }
}

fn marked(text: &str, other: &str) -> MarkedText {
    let bare = |word: &str| word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    let others = HashSet::<_>::from_iter(words(other).map(bare));
    let is_new = |word: &str| !bare(word).is_empty() && !others.contains(&bare(word));
    words(text).map(|word| (word.into(), is_new(word))).collect()
}

/// Each word with what follows it. A character of the East Asian scripts is a word by itself.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(|c: char| !c.is_alphanumeric() || ('\u{3040}'..='\u{9fff}').contains(&c))
}

/// The list has no text of an exact copy, since the dataset has that of its original.
fn quote_exact_copies(
    dataset: &Dataset,
    mut records: Vec<&mut DroppedRecord>,
    interrupt: &Interrupt,
) -> Result<()> {
    let original_of = |record: &DroppedRecord| match (&record.excerpt, &record.matches[..]) {
        (None, &[Match::Document { origin, line, .. }]) => Some((origin, line)),
        _ => None,
    };
    let is_exact = |record: &DroppedRecord| record.cause.reason != Reason::NearDuplicate.key();
    records.retain(|record| is_exact(record) && original_of(record).is_some());
    // For each place, up to two different texts that are there.
    let places = records.iter().filter_map(|record| original_of(record));
    let mut found =
        HashMap::<_, HashMap<_, _>>::from_iter(places.zip(std::iter::repeat(HashMap::new())));
    for split in dataset.splits().filter(|_| !records.is_empty()) {
        for (entry, number) in dataset.entries(split)?.zip(0..) {
            let (_, entry) = interrupt.check().and(entry)?;
            let texts = found.get_mut(&(entry.origin, entry.line));
            if let Some(texts) = texts.filter(|texts| entry.offset == 0 && texts.len() < 2) {
                texts.insert(entry.hash, (split, number));
            }
        }
    }
    for record in records {
        let texts = original_of(record).map(|place| Vec::from_iter(found[&place].values()));
        // One line of JSON can hold many documents, and then none is shown.
        if let Some(&[&(split, number)]) = texts.as_deref() {
            record.excerpt = Some(beginning(dataset, split, number)?);
        }
    }
    Ok(())
}

pub(super) fn beginning(dataset: &Dataset, split: Split, number: u64) -> Result<String> {
    let tokens = dataset.document(split, number)?.tokens;
    let text = match dataset.manifest().dtype {
        Some(_) => {
            let end = tokens.end.min(tokens.start + EXCERPT_TOKENS);
            dataset.decode(&dataset.ids(split, tokens.start..end)?)?
        }
        None => dataset.text(split, number)?,
    };
    Ok(excerpt(&text).into())
}
