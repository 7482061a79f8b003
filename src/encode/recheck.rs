//! `verify --source`: reads a sample of a dataset's documents from its inputs again, encodes them
//! with the reference's code, and compares.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;
use tokmill_encode::Encoder;

use super::decoded::DecodedHasher;
use crate::base::hash;
use crate::base::progress::Progress;
use crate::base::words::{counted, grouped};
use crate::filter::{Filters, clean};
use crate::input::{Input, Listing, Outcome, Piece, Reader, Stop, Task, Text};
use crate::io::feed::FEED_NAMES;
use crate::job::Cleaning;
use crate::work::index::Entry;
use crate::{Dataset, Error, Result, Split, Tokenizer};

const SAMPLE_DOCUMENTS: usize = 1000;
/// Inputs are chosen until they make up this much.
const SAMPLE_INPUT_BYTES: u64 = 1 << 30;
/// Of the copies of a text, and the parts that it was cut into.
const PLACES_PER_DOCUMENT: usize = 16;
/// The oracles take much memory for a long text, and much time for a long word.
const PART_BYTES: usize = 16 << 10;

struct Place {
    split: Split,
    number: u64,
    tokens: Range<u64>,
    offset: usize,
}

/// By the hash of the text.
type Sample = BTreeMap<[u64; 2], Vec<Place>>;

/// Returns how many documents were compared.
pub(crate) fn against_source(dataset: &Dataset, progress: &Progress) -> Result<u64> {
    let settings = &dataset.manifest().settings;
    let refuse = |why: &str| {
        let hint = "--source is for token files that tokmill build made from files or URLs";
        Err(Error::usage(format!("{} {why}", dataset.name()), hint))
    };
    if dataset.is_foreign() || !settings.format.is_tokenized() {
        return refuse("has no manifest, or holds no tokens");
    }
    let is_gone = |input: &String| input == "-" || FEED_NAMES.contains(&input.as_str());
    if settings.all_inputs().any(is_gone) {
        return refuse("was built from standard input or an iterable");
    }
    if settings.inputs.iter().any(|input| Dataset::open(input).is_ok()) {
        return refuse("was converted from another dataset");
    }
    let mut listing = Listing::new(dataset.root(), dataset.root(), Default::default());
    let (mut compared, own) = (0, Reader::new(&settings.reading, progress)?);
    let val = listing.find_val(&own, &settings.val_input).map_err(elsewhere)?;
    let of_sources = settings.sources.iter().enumerate();
    let of_sources =
        of_sources.map(|(at, one)| (Some(at), &one.reading, &one.cleaning, &one.inputs));
    for (source, reading, cleaning, typed) in
        [(None, &settings.reading, &settings.cleaning, &settings.inputs)]
            .into_iter()
            .chain(of_sources)
    {
        if reading.is_chat() || typed.iter().any(|input| Dataset::open(input).is_ok()) {
            continue;
        }
        let reader = Reader::new(reading, progress)?;
        let found = listing.find(&reader, typed).map_err(elsewhere)?;
        let inputs = Vec::from_iter(found.iter().chain(val.iter().filter(|_| source.is_none())));
        compared += compare(dataset, source, &reader, cleaning, &inputs, progress)?;
    }
    if compared == 0 {
        refuse("has only conversations, or what other datasets gave")
    } else {
        Ok(compared)
    }
}

fn elsewhere(mut error: Error) -> Error {
    if let Error::Input { hint, .. } = &mut error {
        *hint =
            "--source reads the inputs as they were typed, so run it where the build ran".into();
    }
    error
}

/// For one source, or for what is of none.
fn compare(
    dataset: &Dataset,
    source: Option<usize>,
    reader: &Reader,
    cleaning: &Cleaning,
    inputs: &[&Input],
    progress: &Progress,
) -> Result<u64> {
    if inputs.is_empty() {
        return Ok(0);
    }
    let (chosen, sample) = choose(dataset, source, inputs)?;
    let tokenizer = dataset.tokenizer()?.with(dataset.manifest().settings.special_text)?;
    let (documents, oracle, wanted) = (sample.len() as u64, tokenizer.oracle()?, sample.into());
    let hasher = dataset.manifest().has_bare_ids.then(|| DecodedHasher::new(&tokenizer));
    let filters = cleaning.filters(None)?;
    let search =
        Search { dataset, reader, cleaning, filters, progress, tokenizer, oracle, hasher, wanted };
    chosen.into_par_iter().try_for_each(|at| match search.read(inputs[at].into()) {
        Err(Stop::Fault(fault)) if fault.reason.is_none() => Err(fault.error),
        _ => Ok(()),
    })?;
    let missing = search.wanted.into_inner().unwrap();
    let Some(place) = missing.values().flatten().next() else {
        return Ok(documents);
    };
    let document = dataset.document(place.split, place.number)?;
    let message = format!(
        "no longer has the text of {} document {}; the inputs lack {} of the {} that were looked for",
        place.split,
        place.number,
        grouped(missing.len() as u64),
        counted(documents, "document"),
    );
    let hint =
        "the inputs have changed since the build; restore them, or build again with --overwrite"
            .into();
    Err(Error::Input { path: document.source, line: Some(document.line), message, hint })
}

/// Some of the inputs, and the documents from those whose hashes are lowest.
fn choose(
    dataset: &Dataset,
    source: Option<usize>,
    inputs: &[&Input],
) -> Result<(HashSet<usize>, Sample)> {
    let is_own = |origin| dataset.manifest().source_of(origin) == source;
    let by_name: HashMap<_, _> = inputs.iter().map(|input| input.name()).zip(0..).collect();
    // Where the names from each input begin. A member's name follows its archive's.
    let mut stretches: Vec<(u64, usize)> = Vec::new();
    dataset.each_origin(|offset, name| {
        if !is_own(offset) {
            return Ok(());
        }
        let mut names =
            [name].into_iter().chain(name.rmatch_indices('/').map(|(at, _)| &name[..at]));
        let &input = names.find_map(|name| by_name.get(name)).ok_or_else(|| {
            Error::input(
                name,
                "is no longer among the dataset's inputs",
                "restore it; a dataset from convert has none",
            )
        })?;
        stretches.extend(
            stretches.last().is_none_or(|&(_, last)| last != input).then_some((offset, input)),
        );
        Ok(())
    })?;
    let (mut used, mut bytes) =
        (stretches.iter().map(|&(_, input)| input).collect::<Vec<_>>(), 0_u64);
    used.sort_by_cached_key(|&at| hash::of_text(inputs[at].name()));
    let fits = |&at: &usize| {
        let before = bytes;
        bytes = bytes.saturating_add(inputs[at].size().unwrap_or(SAMPLE_INPUT_BYTES));
        before < SAMPLE_INPUT_BYTES
    };
    let chosen: HashSet<_> = used.into_iter().take_while(fits).collect();

    let mut sample = Sample::new();
    for split in dataset.splits() {
        for (entry, number) in dataset.entries(split)?.zip(0..) {
            let (tokens, Entry { origin, hash, offset, .. }) = entry?;
            let stretch =
                stretches[..stretches.partition_point(|&(start, _)| start <= origin)].last();
            if is_own(origin) && stretch.is_some_and(|(_, input)| chosen.contains(input)) {
                let places = sample.entry(hash).or_default();
                let place = Place { split, number, tokens, offset: offset as usize };
                places.extend((places.len() < PLACES_PER_DOCUMENT).then_some(place));
                if sample.len() > SAMPLE_DOCUMENTS {
                    sample.pop_last();
                }
            }
        }
    }
    Ok((chosen, sample))
}

struct Search<'a> {
    dataset: &'a Dataset,
    reader: &'a Reader<'a>,
    cleaning: &'a Cleaning,
    filters: Filters,
    progress: &'a Progress,
    tokenizer: Tokenizer,
    oracle: tokmill_encode::Tokenizer,
    hasher: Option<DecodedHasher>,
    wanted: Mutex<Sample>,
}

impl Search<'_> {
    /// Bad records are passed over: the build skipped them, or a wanted text goes missing.
    fn read(&self, task: Task) -> Result<(), Stop> {
        self.reader.read(task, &mut |piece| match piece {
            _ if self.progress.interrupt.check().is_err() => Err(Error::Interrupted.into()),
            _ if self.wanted.lock().unwrap().is_empty() => Err(Stop::Unwanted),
            Piece::Task(task) => match self.read(task) {
                Err(Stop::Fault(fault)) if fault.reason.is_some() => Ok(()),
                other => other,
            },
            Piece::Batch(batch) => {
                Ok(self.reader.records(batch, &mut |record| match record.outcome {
                    Ok(Outcome::Text(raw)) => self.compare(raw),
                    _ => Ok(()),
                })?)
            }
            Piece::Fault(_) | Piece::LineBreaks(_) => Ok(()),
        })
    }

    fn compare(&self, raw: Text) -> Result<()> {
        let mut text = clean::cleaned(raw.text, &self.cleaning.clean);
        if self.filters.rejection(&mut text, |_| Ok(()))?.is_some() {
            return Ok(());
        }
        let text = raw.prompt + &text;
        let hash = match &self.hasher {
            Some(hasher) => hasher.hash_text(&self.tokenizer, &text),
            None => hash::of_text(&text),
        };
        let Some(places) = self.wanted.lock().unwrap().remove(&hash) else {
            return Ok(());
        };
        let expected = self.framed_ids(&text)?;
        for Place { split, number, tokens, offset } in places {
            let stored = self.dataset.ids(split, tokens)?;
            if expected.get(offset..offset + stored.len()) != Some(&stored) {
                let crate::Document { source, line, .. } = self.dataset.document(split, number)?;
                let message = format!(
                    "{split} document {number} does not have the ids of its text at {source}:{line}"
                );
                return Err(Error::damaged(self.dataset.root(), message));
            }
        }
        Ok(())
    }

    fn framed_ids(&self, text: &str) -> Result<Vec<u32>> {
        let (info, engine) = (self.dataset.tokenizer_info()?, &self.tokenizer.engine);
        let (mut bytes, mut encoder) = (Vec::new(), Encoder::new(0));
        for part in engine.parts(text, PART_BYTES) {
            let engine = if part.len() <= 8 * PART_BYTES { &self.oracle } else { engine };
            engine
                .encode(part, &mut encoder, &mut bytes)
                .map_err(|error| self.tokenizer.failed(error))?;
        }
        let [before, after] =
            [&info.before, &info.after].map(|tokens| tokens.iter().map(|token| token.id));
        Ok(before.chain(engine.width().ids(&bytes)).chain(after).collect())
    }
}
