//! MosaicML Streaming, with a sample for each record. Its columns are `tokens` and any `loss_mask`.
//!
//! ```text
//! train/shard.00000.mds:  | samples: u32 | each sample's start, and the last end: u32 | JSON | samples
//! sample:                 | each value's bytes: u32 | the values |
//! value:                  | 4 × dimensions + log2 of a size's bytes: u8 | each size | elements |
//! train/index.json:       the shards
//! ```

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::litdata::write_offsets;
use super::shared::piece::Piece;
use super::shared::read::{
    IdType, check_header_bytes, has_extension, index_json, invalid, number, require, take,
    visit_record, words,
};
use super::shared::wire::split_off;
use super::shared::write::each_record;
use super::{Allowance, Files, Hint, Opened, Place, Shard, Target, TokenFormat, Usage, Visit};
use crate::io::stored::Stored;
use crate::job::Dtype;
use crate::job::manifest::FileInfo;
use crate::{Error, Result};

const SHARD_BYTES: u64 = 64 << 20;
/// The memory for each byte of a sample: itself, and the id or mask that it may become.
const SAMPLE_GROWTH: u64 = 6;

pub(super) struct Mds;

/// The bytes of an element of each column, in the order of their names.
fn element_bytes(target: &Target) -> Vec<u64> {
    target.settings.has_mask().then_some(1).into_iter().chain([target.id_bytes()]).collect()
}

fn config(target: &Target) -> Value {
    let first = usize::from(!target.settings.has_mask());
    let encodings = ["ndarray:uint8".into(), format!("ndarray:{}", target.dtype)];
    json!({
        "column_encodings": encodings[first..], "column_names": (["loss_mask", "tokens"][first..]),
        "column_sizes": ([(), ()][first..]), "compression": null, "format": "mds", "hashes": [],
        "size_limit": SHARD_BYTES, "version": 2,
    })
}

/// What stands before the elements of a one-dimensional array.
fn shape(length: u64) -> impl ExactSizeIterator<Item = u8> {
    let log_bytes = u8::from(length > 0xff) + u8::from(length > 0xffff);
    let [a, b, c, d] = (length as u32).to_le_bytes();
    [4 + log_bytes, a, b, c, d].into_iter().take(1 + (1 << log_bytes))
}

impl TokenFormat for Mds {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Int32, Dtype::Uint16, Dtype::Uint32]
    }

    fn default_shard_tokens(&self, target: &Target) -> Option<u64> {
        Some(SHARD_BYTES / element_bytes(target).iter().sum::<u64>())
    }

    fn check(&self, target: &Target) -> Result<()> {
        let has_frame = target.tokenizer.bos.or(target.tokenizer.eos).is_some();
        if target.settings.reading.keep_empty && !has_frame && target.settings.seq_len.is_none() {
            return Err(Error::usage(
                "format mds cannot hold an empty sample",
                "leave out --keep-empty, or add --eos or --seq-len",
            ));
        }
        target.check_shard_bytes(1 << 31)
    }

    fn path(&self, target: &Target, place: Place) -> String {
        format!(
            "{}/{}.{:05}.mds",
            place.word("val"),
            target.settings.prefixed("shard"),
            place.number
        )
    }

    fn mask_path(&self, _: &str) -> Option<String> {
        None
    }

    fn write(&self, target: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        let (config, elements) = (
            config(target).to_string().replace("\":", "\": ").replace(',', ", "),
            element_bytes(target),
        );
        let value_bytes = |length: u64| {
            elements.iter().map(move |bytes| shape(length).len() as u64 + length * bytes)
        };
        files.add(path, |out| {
            let sample_bytes = |length| match length {
                0 => Err(io::Error::other(
                    "a document has no tokens, which MDS cannot hold; pass --min-tokens 1 or --seq-len",
                )),
                _ => Ok(value_bytes(length).map(|bytes| 4 + bytes).sum()),
            };
            write_offsets(shard, config.len() as u64, sample_bytes, out)?;
            out.write_all(config.as_bytes())?;
            let make = |piece: &Piece, tokens: Range<u64>, bytes: &mut Vec<u8>, _: &mut _| {
                let length = tokens.end - tokens.start;
                bytes.extend(value_bytes(length).flat_map(|size| (size as u32).to_le_bytes()));
                if target.settings.has_mask() {
                    bytes.extend(shape(length));
                    piece.append_mask(tokens.clone(), bytes);
                }
                bytes.extend(shape(length));
                piece.append(tokens, target.dtype, bytes);
            };
            each_record(shard, make, |bytes| out.write_all(&bytes))
        })
    }

    fn write_list(&self, target: &Target, shards: &[&FileInfo], files: &mut Files) -> Result<()> {
        let (mut folder, mut entries) = ("", Vec::new());
        for file in shards {
            let (mut entry, name) =
                (config(target), file.path.split_once('/').expect("shards lie in a folder"));
            folder = name.0;
            entry["samples"] = file.records.into();
            entry["raw_data"] = json!({"basename": name.1, "bytes": file.bytes, "hashes": {}});
            entry["zip_data"] = Value::Null;
            entries.push(entry);
        }
        files.add(&format!("{folder}/index.json"), |out| {
            write!(out, "{}", json!({"shards": entries, "version": 2}))
        })
    }

    fn usage(&self, _: &Target, _: &str, folder: &str) -> Usage {
        let line = format!("dataset = StreamingDataset(local={folder}, batch_size=1)");
        Usage::of_folder("mosaicml-streaming", line)
    }

    /// The loader unpacks a compressed shard beside it, and then only one of the two counts.
    fn recognizes(&self, path: &Path, _: &[u8]) -> bool {
        let unpacked = path.with_extension("");
        has_extension(path, "mds")
            || (has_extension(path, "zstd")
                && has_extension(&unpacked, "mds")
                && !unpacked.exists())
    }

    fn listed_files(&self, folder: &Path) -> io::Result<Option<usize>> {
        let shards = index_json::<Index>(folder)?.and_then(|index| index.shards);
        // An index at the top can list the shards of the folders below.
        let is_here = |shard: &&ListedShard| {
            shard.raw_data.as_ref().is_some_and(|data| !data.basename.contains('/'))
        };
        Ok(shards.map(|shards| shards.iter().filter(is_here).count()))
    }

    fn open(&self, path: &Path, hint: Hint) -> io::Result<Opened> {
        let (file, is_compressed) = (Stored::at(path)?, has_extension(path, "zstd"));
        Ok(Opened::Records(Box::new(move |start, allowance, visit| {
            let open_at = |offset| -> io::Result<Box<dyn BufRead>> {
                if !is_compressed {
                    return Ok(Box::new(BufReader::new(file.open(offset..u64::MAX)?)));
                }
                let mut shard = BufReader::new(allowance.unzstd(file.open(0..u64::MAX)?)?);
                io::copy(&mut shard.by_ref().take(offset), &mut io::sink())?;
                Ok(Box::new(shard))
            };
            scan(open_at, start.record, hint, allowance, visit)
        })))
    }
}

/// What is needed of `index.json`.
#[derive(Deserialize)]
struct Index {
    shards: Option<Vec<ListedShard>>,
}

#[derive(Deserialize)]
struct ListedShard {
    raw_data: Option<ListedFile>,
}

#[derive(Deserialize)]
struct ListedFile {
    basename: String,
}

#[derive(Deserialize)]
struct Columns {
    column_names: Vec<String>,
    column_encodings: Vec<String>,
    column_sizes: Vec<Option<u64>>,
}

fn scan(
    open_at: impl Fn(u64) -> io::Result<Box<dyn BufRead>>,
    first: u64,
    hint: Hint,
    allowance: &Allowance,
    visit: Visit,
) -> io::Result<()> {
    const DISORDER: &str = "its offsets are out of order";
    let [count, first_start] = words(open_at(0)?)?;
    let table_bytes = 4 * (count + 2);
    require(first_start > table_bytes, DISORDER)?;
    check_header_bytes("its list of columns", first_start - table_bytes)?;
    let columns: Columns =
        serde_json::from_slice(&take(open_at(table_bytes)?, first_start - table_bytes)?)
            .map_err(invalid)?;
    let Columns { column_names: names, column_encodings: encodings, column_sizes: sizes } = columns;
    // Each sample would take time for such a column, and no bytes.
    require(!sizes.contains(&Some(0)), "a column has a size of 0")?;
    let find = |wanted: &str| {
        names.iter().take(encodings.len().min(sizes.len())).position(|name| name == wanted)
    };
    let ids_column = find("tokens")
        .or(find("input_ids"))
        .ok_or_else(|| invalid("it has no column tokens or input_ids"))?;
    let mask_column = find("loss_mask");

    let mut bounds = open_at(4 + 4 * first.min(count))?;
    let mut start = number(&mut bounds, 4)?;
    let (mut shard, mut ids, mut mask) = (open_at(start)?, Vec::new(), Vec::new());
    let mut claim = allowance.hold("a sample", 0)?;
    for _ in first..count {
        let end = number(&mut bounds, 4)?;
        require(start <= end, DISORDER)?;
        claim.grow_to((end - start) * SAMPLE_GROWTH).map_err(io::Error::other)?;
        let sample = take(&mut shard, end - std::mem::replace(&mut start, end))?;
        let sample = &mut &sample[..];
        let sizes: Vec<_> = sizes
            .iter()
            .map(|size| size.map_or_else(|| number(&mut *sample, 4), Ok))
            .collect::<io::Result<_>>()?;
        let values: Vec<_> =
            sizes.into_iter().map(|size| split_off(sample, size)).collect::<io::Result<_>>()?;
        decode(values[ids_column], &encodings[ids_column], hint, &mut ids)?;
        if let Some(column) = mask_column {
            decode(values[column], &encodings[column], hint, &mut mask)?;
        }
        if !visit_record(&ids, mask_column.map(|_| &mask[..]), visit)? {
            return Ok(());
        }
    }
    require(shard.fill_buf()?.is_empty(), "its size is not that of its samples")
}

fn decode(mut value: &[u8], encoding: &str, hint: Hint, ids: &mut Vec<u32>) -> io::Result<()> {
    let id_type = match encoding.split(':').collect::<Vec<_>>()[..] {
        // llm-foundry's older files, which it takes for int64.
        ["bytes"] => hint.id_type().or_else(|_| IdType::named("int64"))?,
        ["ndarray", name] => {
            let shape = number(&mut value, 1)?;
            split_off(&mut value, (shape >> 2) << (shape & 3))?;
            IdType::named(name)?
        }
        ["ndarray", name, _fixed_shape] => IdType::named(name)?,
        _ => {
            return Err(invalid(format!(
                "a column has the encoding {encoding:?}, and no fixed type of integer"
            )));
        }
    };
    id_type.decode(value, ids)
}
