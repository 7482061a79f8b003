//! OLMo's layout, as Dolma writes it. Nothing records the type: the loader infers it.
//!
//! ```text
//! train/part-0-00000.npy:     | id | id | ...        with no NumPy header
//! train/part-0-00000.csv.gz:  start,end,id,source,line        for each document
//! ```

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::bin::memmap_usage;
use super::shared::read::{IdType, MAX_HEADER_BYTES, check_header_bytes, has_extension, invalid};
use super::{Files, Hint, Numbers, Opened, Place, Shard, Target, TokenFormat, Usage, npy};
use crate::io::stored;
use crate::job::Dtype;
use crate::{Error, Result};

pub(super) struct Olmo;

/// The type that the loader takes for a vocabulary.
fn inferred(vocab_size: u64) -> &'static str {
    match vocab_size {
        ..=0x100 => "uint8",
        0x101..=0x1_0000 => "uint16",
        _ => "uint32",
    }
}

impl TokenFormat for Olmo {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Uint16, Dtype::Uint32]
    }

    fn default_shard_tokens(&self, _: &Target) -> Option<u64> {
        Some(1 << 30)
    }

    fn check(&self, target: &Target) -> Result<()> {
        let inferred = inferred(target.tokenizer.vocab_size);
        if inferred == target.dtype.to_string() {
            return Ok(());
        }
        let message =
            format!("OLMo would read these files as {inferred}, and not as {}", target.dtype);
        Err(Error::usage(
            message,
            "leave out --dtype; a vocabulary of at most 256 needs another format",
        ))
    }

    fn warning(&self, target: &Target, _: &[u64]) -> Option<String> {
        let warning = "OLMo finds the documents of a local file by their EOS, and these have none";
        target.tokenizer.eos.is_none().then(|| warning.into())
    }

    fn names_origins(&self) -> bool {
        true
    }

    fn path(&self, target: &Target, place: Place) -> String {
        let name = target.settings.name.as_deref().unwrap_or("part");
        format!("{}/{name}-0-{:05}.npy", place.word("val"), place.number)
    }

    fn write(&self, target: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        files.add_array(path, &[], shard, target.dtype)?;
        files.add(&format!("{}.csv.gz", path.trim_end_matches(".npy")), |out| {
            let mut csv = io::BufWriter::new(GzEncoder::new(out, Compression::fast()));
            let mut source = (u64::MAX, String::new());
            for part in shard.stream.parts(shard.tokens.clone())? {
                let (place, item) = part.map(|part| (part.place(), part.item))?;
                if item.is_padding() || place.is_empty() {
                    continue;
                }
                let [start, end] = [place.start, place.end].map(|at| at - shard.tokens.start);
                if source.0 != item.origin {
                    let name =
                        shard.stream.origins.name_at(item.origin).map_err(io::Error::other)?;
                    source = (item.origin, cell(&name));
                }
                let [low, high] = item.hash;
                writeln!(csv, "{start},{end},{high:016x}{low:016x},{},{}", source.1, item.line)?;
            }
            csv.into_inner()?.finish().map(drop)
        })
    }

    fn usage(&self, target: &Target, file: &str, _: &str) -> Usage {
        memmap_usage(target, file, 0)
    }

    fn recognizes(&self, path: &Path, head: &[u8]) -> bool {
        has_extension(path, "npy") && !head.starts_with(npy::MAGIC)
    }

    /// A type that is given counts only where the list of documents does not speak against it.
    fn open(&self, path: &Path, hint: Hint) -> io::Result<Opened> {
        let usual = inferred(hint.vocab_size);
        if let Some(dtype) = hint.dtype.filter(|dtype| dtype.to_string() != usual) {
            let listed =
                bounds(path)?.into_iter().flatten().try_fold(None, |_, bound| bound.map(Some))?;
            if let opened @ Ok(_) = Opened::array(path, 0, dtype.into(), listed) {
                return opened;
            }
        }
        Opened::array(path, 0, IdType::named(usual)?, None)
    }

    /// Padding is in no document, and so stands as one of its own.
    fn document_ends(&self, path: &Path, tokens: u64) -> io::Result<Option<Numbers>> {
        Ok(bounds(path)?.map(|bounds| {
            let mut last = None;
            let ends = bounds.map(Some).chain([None]).filter_map(move |bound| match bound {
                Some(Ok(bound)) => (last.replace(bound).unwrap_or(0) != bound).then_some(Ok(bound)),
                None => last.filter(|&last| last < tokens).map(|_| Ok(tokens)),
                error => error,
            });
            Box::new(ends) as Numbers
        }))
    }
}

/// The start and the end of each listed document.
fn bounds(path: &Path) -> io::Result<Option<Numbers>> {
    let csv = match stored::open(&path.with_extension("csv.gz")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    let (mut csv, mut line) = (BufReader::new(MultiGzDecoder::new(csv)), String::new());
    let mut next_line = move || {
        line.clear();
        let read = csv.by_ref().take(MAX_HEADER_BYTES + 1).read_line(&mut line);
        let bytes = read.map_err(|error| invalid(format!("its .csv.gz is damaged: {error}")))?;
        check_header_bytes("a line of its .csv.gz", bytes as u64)?;
        let mut offsets = line.trim_end().split(',').map(|cell| cell.parse().ok());
        match (offsets.next().flatten(), offsets.next().flatten()) {
            _ if bytes == 0 => Ok(None),
            (Some(start), Some(end)) => Ok(Some([start, end])),
            _ => Err(invalid("a line of its .csv.gz has no offsets")),
        }
    };
    let lines = std::iter::from_fn(move || next_line().transpose());
    Ok(Some(Box::new(lines.flat_map(|line| match line {
        Ok(bounds) => Vec::from(bounds.map(Ok)),
        Err(error) => vec![Err(error)],
    }))))
}

/// `text` as a CSV cell. What would end the cell or its line, or make a formula, is
/// percent-escaped.
fn cell(text: &str) -> String {
    let mut cell = String::new();
    for (at, character) in text.char_indices() {
        if character.is_ascii_control()
            || ",\"%".contains(character)
            || (at == 0 && "=+-@".contains(character))
        {
            write!(cell, "%{:02X}", character as u8).expect("a string takes any text");
        } else {
            cell.push(character);
        }
    }
    cell
}

#[test]
fn a_source_stays_one_cell_of_text() {
    assert_eq!(cell("=a,\"b\"\n-é%"), "%3Da%2C%22b%22%0A-é%25");
}
