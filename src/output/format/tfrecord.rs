//! TFRecord, with a `tf.train.Example` for each record.
//!
//! ```text
//! train-00000-of-00001.tfrecord:  | length: u64 | its checksum: u32 | example | its checksum: u32 | ...
//! ```

use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use super::shared::example;
use super::shared::read::{has_extension, number, require, take};
use super::shared::write::each_record;
use super::{Files, Hint, Opened, Place, Shard, Start, Target, TokenFormat, Usage};
use crate::Result;
use crate::io::stored;
use crate::job::Dtype;

const HEADER_BYTES: u64 = 12;

pub(super) struct TfRecord;

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// Checks the checksum that ends `bytes`, and returns them without it.
fn checked(bytes: &[u8]) -> io::Result<&[u8]> {
    let (content, stored) = bytes.split_at(bytes.len().saturating_sub(4));
    require(stored == checksum(content), "a record has the wrong checksum").map(|()| content)
}

impl TokenFormat for TfRecord {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Int32]
    }

    fn default_shard_tokens(&self, _: &Target) -> Option<u64> {
        Some(100_000_000)
    }

    fn path(&self, target: &Target, place @ Place { number, count, .. }: Place) -> String {
        format!(
            "{}-{number:05}-of-{count:05}.tfrecord",
            target.settings.prefixed(place.word("val"))
        )
    }

    fn mask_path(&self, _: &str) -> Option<String> {
        None
    }

    fn write(&self, _: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        files.add(path, |out| {
            let make = |piece: &_, tokens, bytes: &mut Vec<u8>, scratch: &mut _| {
                let start = bytes.len() + HEADER_BYTES as usize;
                bytes.resize(start, 0);
                example::write(piece, tokens, bytes, scratch);
                let length = ((bytes.len() - start) as u64).to_le_bytes();
                bytes[start - 12..start - 4].copy_from_slice(&length);
                bytes[start - 4..start].copy_from_slice(&checksum(&length));
                bytes.extend(checksum(&bytes[start..]));
            };
            each_record(shard, make, |bytes| out.write_all(&bytes))
        })
    }

    fn usage(&self, _: &Target, file: &str, _: &str) -> Usage {
        Usage::of_file("tfrecord", format!("dataset = tfrecord_loader({file}, None)"))
    }

    fn recognizes(&self, path: &Path, head: &[u8]) -> bool {
        has_extension(path, "tfrecord")
            || head.get(..12).is_some_and(|length| checked(length).is_ok())
    }

    fn open(&self, path: &Path, _: Hint) -> io::Result<Opened> {
        let mut file = BufReader::new(stored::open(path)?);
        Ok(Opened::Records(Box::new(move |Start { offsets, .. }, allowance, visit| {
            if let Some(&offset) = offsets.and_then(<[_]>::first) {
                file.seek(SeekFrom::Start(offset))?;
            }
            let mut claim = allowance.hold("a record", 0)?;
            while let Some(bytes) = next_length(&mut file)? {
                let needed = bytes.min(file.get_ref().size()) * example::GROWTH;
                claim.grow_to(needed).map_err(io::Error::other)?;
                if !example::read(checked(&take(&mut file, bytes)?)?, visit)? {
                    break;
                }
            }
            Ok(())
        })))
    }

    fn record_offsets(&self, path: &Path) -> io::Result<Option<Vec<u64>>> {
        let (mut file, mut offsets, mut end) = (BufReader::new(stored::open(path)?), Vec::new(), 0);
        while let Some(bytes) = next_length(&mut file)? {
            file.seek_relative(bytes.try_into().map_err(|_| io::ErrorKind::UnexpectedEof)?)?;
            offsets.push(end);
            end += HEADER_BYTES + bytes;
        }
        Ok(Some(offsets))
    }
}

/// The bytes of the next example and its checksum; `None` at the end.
fn next_length(mut file: impl BufRead) -> io::Result<Option<u64>> {
    if file.fill_buf()?.is_empty() {
        return Ok(None);
    }
    Ok(Some(number(checked(&take(file, HEADER_BYTES)?)?, 8)?.saturating_add(4)))
}
