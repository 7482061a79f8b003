//! datatrove and nanotron.
//!
//! ```text
//! train/X.ds:           | id | id | ...
//! train/X.ds.index:     | each document's end in tokens: u64 |
//! train/X.ds.loss:      | a byte a token |
//! train/X.ds.metadata:  TOKENIZER|BYTES AN ID \n 1125 \n 1.12 kT
//! ```

use std::io::{self, Read};
use std::path::Path;

use super::shared::read::{check_header_bytes, companion, has_extension, numbers_at, require};
use super::{Files, Hint, Numbers, Opened, Place, Shard, Target, TokenFormat, Usage};
use crate::Tokenizer;
use crate::base::ranges::cut_at_multiples;
use crate::job::CHAR_NAME;
use crate::job::{Dtype, Shuffle};
use crate::{Error, Result};

pub(super) struct Datatrove;

#[derive(Default)]
struct Metadata {
    tokenizer: Option<String>,
    dtype: Option<Dtype>,
    tokens: Option<u64>,
}

fn read_metadata(path: &Path) -> io::Result<Metadata> {
    let mut text = Vec::new();
    if let Some(mut file) = companion(&path.with_extension("ds.metadata"))? {
        check_header_bytes("its .metadata", file.size())?;
        file.read_to_end(&mut text)?;
    }
    let text = String::from_utf8_lossy(&text);
    let mut lines = text.lines();
    Ok(lines.next().and_then(|line| line.rsplit_once('|')).map_or_else(
        Metadata::default,
        |(name, bytes)| Metadata {
            tokenizer: (!name.starts_with("Unknown Tokenizer")).then(|| name.into()),
            dtype: [("2", Dtype::Uint16), ("4", Dtype::Uint32)]
                .into_iter()
                .find(|known| known.0 == bytes)
                .map(|known| known.1),
            tokens: lines.next().and_then(|line| line.parse().ok()),
        },
    ))
}

impl TokenFormat for Datatrove {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Uint16, Dtype::Uint32]
    }

    fn check(&self, target: &Target) -> Result<()> {
        if !target.tokenizer.loadable_name().contains(['|', '\n', '\r']) {
            return Ok(());
        }
        Err(Error::usage(
            "datatrove's metadata cannot hold a tokenizer with | or a line break in its name",
            "rename its folder",
        ))
    }

    fn warning(&self, target: &Target, _: &[u64]) -> Option<String> {
        let name = target.tokenizer.loadable_name();
        let is_loadable = !name.ends_with(".json")
            && !name.starts_with('<')
            && name != CHAR_NAME
            && (name == "gpt2" || !Tokenizer::is_built_in(name));
        (!is_loadable).then(|| format!("nanotron cannot load the tokenizer {name} that the metadata names; it takes a hub id or a folder"))
    }

    fn path(&self, target: &Target, place @ Place { number, .. }: Place) -> String {
        let name = match target.settings.shuffle {
            Shuffle::None if target.shard_tokens().is_none() => "00000_unshuffled".into(),
            Shuffle::None => format!("00000_{number:05}_unshuffled"),
            Shuffle::Documents => format!("00000_{number:05}_doc_shuffled"),
            Shuffle::Sequences | Shuffle::Both => format!("00000_{number:05}_chunk_shuffled"),
        };
        format!("{}/{}.ds", place.word("val"), target.settings.prefixed(name))
    }

    fn mask_path(&self, path: &str) -> Option<String> {
        Some(format!("{path}.loss"))
    }

    fn write(&self, target: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        files.add_array(path, &[], shard, target.dtype)?;
        files.add(&format!("{path}.index"), |out| {
            let mut write = |end: u64| out.write_all(&(end - shard.tokens.start).to_le_bytes());
            let Some(row) = target.settings.seq_len else {
                return shard.places().try_for_each(|place| write(place?.end));
            };
            // The end of a row counts as a document's, so that positions restart there.
            shard.stream.parts(shard.tokens.clone())?.try_for_each(|part| {
                cut_at_multiples(part?.place(), row).try_for_each(|part| write(part.end))
            })
        })?;
        let (name, bytes, tokens) =
            (target.tokenizer.loadable_name(), target.id_bytes(), shard.len());
        files.add(&format!("{path}.metadata"), |out| {
            write!(out, "{name}|{bytes}\n{tokens}\n{}T", metric(tokens))
        })
    }

    fn usage(&self, target: &Target, _: &str, folder: &str) -> Usage {
        let (seq_len, bytes) =
            (target.settings.seq_len.map_or(2048, |row| row - 1), target.id_bytes());
        let line = format!(
            "dataset = DatatroveFolderDataset({folder}, seq_len={seq_len}, token_size={bytes})"
        );
        Usage::of_folder("datatrove", line)
    }

    fn recognizes(&self, path: &Path, _: &[u8]) -> bool {
        has_extension(path, "ds")
    }

    fn open(&self, path: &Path, hint: Hint) -> io::Result<Opened> {
        let Metadata { dtype, tokens, .. } = read_metadata(path)?;
        Opened::array(
            path,
            0,
            dtype.map_or_else(|| hint.id_type(), |dtype| Ok(dtype.into()))?,
            tokens,
        )
    }

    fn document_ends(&self, path: &Path, _: u64) -> io::Result<Option<Numbers>> {
        let path = path.with_extension("ds.index");
        if !path.try_exists()? {
            return Ok(None);
        }
        let bytes = path.metadata()?.len();
        require(bytes.is_multiple_of(8), "its .index is cut short")?;
        numbers_at(&path, 0, bytes / 8, 8).map(Some)
    }

    fn tokenizer_name(&self, path: &Path) -> Option<String> {
        read_metadata(path).ok()?.tokenizer
    }
}

/// Three significant digits, a space and an SI prefix, as `humanize.metric` writes them.
fn metric(count: u64) -> String {
    let mut exponent = count.max(1).ilog10();
    loop {
        let scaled = count as f64 / 1000_f64.powi(exponent as i32 / 3);
        let digits = format!("{scaled:.*}", 2 - exponent as usize % 3);
        if digits.bytes().filter(u8::is_ascii_digit).count() == 3 {
            return format!(
                "{digits} {}",
                ["", "k", "M", "G", "T", "P", "E"][exponent as usize / 3]
            );
        }
        // Rounding has carried into a fourth digit.
        exponent += 1;
    }
}

#[test]
fn counts_are_written_as_humanize_writes_them() {
    let written = [0, 42, 1125, 9995, 9999, 999_500].map(metric);
    assert_eq!(written, ["0.00 ", "42.0 ", "1.12 k", "9.99 k", "10.0 k", "1.00 M"]);
}
