//! litdata's chunks for `TokensLoader`, with an item for each record.
//!
//! ```text
//! train/chunk-0-0.bin:  | items: u32 | each item's start in the file, and the last end: u32 | id | ...
//! train/index.json:     the chunks, and the type of their ids
//! ```

use std::io;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::shared::read::{IdType, has_extension, index_json, invalid, numbers_at, require, words};
use super::shared::write::{Out, narrow};
use super::{Files, Hint, Numbers, Opened, Place, Shard, Target, TokenFormat, Usage};
use crate::Result;
use crate::base::hash::Checksum;
use crate::io::stored;
use crate::job::Dtype;
use crate::job::manifest::FileInfo;

const CHUNK_BYTES: u64 = 64 << 20;
/// litdata's names for the types of ids. We write the first two.
const TYPES: [(&str, &str); 9] = [
    ("no_header_tensor:16", "int32"),
    ("no_header_tensor:20", "uint16"),
    ("no_header_tensor:15", "int32"),
    ("no_header_tensor:17", "int64"),
    ("no_header_tensor:18", "int64"),
    ("no_header_numpy:2", "int32"),
    ("no_header_numpy:3", "int64"),
    ("no_header_numpy:5", "uint16"),
    ("no_header_numpy:6", "uint32"),
];

pub(super) struct Litdata;

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// What is needed of `index.json`.
#[derive(Deserialize)]
struct Index {
    chunks: Option<Vec<IgnoredAny>>,
    #[serde(default)]
    config: Value,
}

impl TokenFormat for Litdata {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Int32, Dtype::Uint16]
    }

    fn default_shard_tokens(&self, target: &Target) -> Option<u64> {
        Some(CHUNK_BYTES / target.id_bytes())
    }

    fn check(&self, target: &Target) -> Result<()> {
        target.check_shard_bytes(1 << 31)
    }

    fn warning(&self, target: &Target, shards: &[u64]) -> Option<String> {
        let has_small_chunks =
            target.settings.seq_len.is_none() && shards.iter().all(|&tokens| tokens < 1 << 18);
        let warning = "the loader drops what is left of each chunk after its whole blocks, and these \
                       chunks are small; set --seq-len to its block size";
        has_small_chunks.then(|| warning.into())
    }

    fn path(&self, target: &Target, place: Place) -> String {
        format!(
            "{}/{}-0-{}.bin",
            place.word("val"),
            target.settings.prefixed("chunk"),
            place.number
        )
    }

    fn write(&self, target: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        let table =
            |out: Out| write_offsets(shard, 0, |tokens| Ok(tokens * target.id_bytes()), out);
        files.add_array_after(path, 4 * (shard.record_count() + 2), table, shard, target.dtype)
    }

    fn write_list(&self, target: &Target, shards: &[&FileInfo], files: &mut Files) -> Result<()> {
        let (mut content, mut folder, mut chunks) = (Checksum::default(), "", Vec::new());
        for file in shards {
            let name;
            (folder, name) = file.path.split_once('/').expect("chunks lie in a folder");
            content.add(file.xxh128.as_bytes());
            chunks.push(json!({"filename": name, "chunk_bytes": file.bytes, "chunk_size": file.records, "dim": file.tokens}));
        }
        let index = json!({
            "chunks": chunks,
            "config": {
                "chunk_bytes": target.shard_tokens().map(|tokens| tokens * target.id_bytes()),
                "chunk_size": null, "compression": null, "encryption": null,
                "data_format": [TYPES[usize::from(target.dtype == Dtype::Uint16)].0],
                "item_loader": "TokensLoader",
                "data_spec": r#"[1, {"type": null, "context": null, "children_spec": []}]"#,
            },
            // This names the loader's download cache, so it changes with the content only.
            "updated_at": format!("{}.0", u32::from_str_radix(&content.hex()[..8], 16).expect("it is hex")),
        });
        files.add(&format!("{folder}/index.json"), |out| write!(out, "{index}"))
    }

    fn usage(&self, target: &Target, _: &str, folder: &str) -> Usage {
        let block = target.settings.seq_len.unwrap_or(2049);
        let line = format!(
            "dataset = StreamingDataset({folder}, item_loader=TokensLoader(block_size={block}))"
        );
        Usage::of_folder("litdata", line)
    }

    fn recognizes(&self, path: &Path, _: &[u8]) -> bool {
        let is_chunk =
            path.file_name().is_some_and(|name| name.to_string_lossy().contains("chunk-"));
        is_chunk && has_extension(path, "bin") && folder_of(path).join("index.json").exists()
    }

    fn listed_files(&self, folder: &Path) -> io::Result<Option<usize>> {
        Ok(index_json::<Index>(folder)?.and_then(|index| Some(index.chunks?.len())))
    }

    fn listed_type(&self, folder: &Path) -> io::Result<Option<IdType>> {
        let config = index_json::<Index>(folder)?.map_or(Value::Null, |index| index.config);
        require(
            config["compression"].is_null() && config["encryption"].is_null(),
            "its index.json says that it is compressed or encrypted",
        )?;
        match TYPES.iter().find(|(name, _)| config["data_format"] == json!([name])) {
            Some((_, numpy_name)) => IdType::named(numpy_name).map(Some),
            None if config.is_null() => Ok(None),
            None => Err(invalid(format!(
                "its index.json has the data format {}, which is not bare ids",
                config["data_format"]
            ))),
        }
    }

    fn open(&self, path: &Path, hint: Hint) -> io::Result<Opened> {
        let id_type = hint.listed_type.map_or_else(|| hint.id_type(), Ok)?;
        let [items, first] = words(stored::open(path)?)?;
        require(first == 4 * (items + 2), "its first item is not after its offsets")?;
        Opened::array(path, first, id_type, None)
    }

    fn document_ends(&self, path: &Path, tokens: u64) -> io::Result<Option<Numbers>> {
        let mut file = stored::open(path)?;
        let [items, first] = words(&mut file)?;
        let id_bytes = (file.size().saturating_sub(first) / tokens.max(1)).max(1);
        let ends = numbers_at(path, 8, items, 4)?;
        Ok(Some(Box::new(ends.map(move |end| Ok(end?.wrapping_sub(first) / id_bytes)))))
    }
}

/// Writes the count and the offsets of the records, which begin `gap` bytes after those. `size`
/// gives the bytes for so many tokens.
pub(super) fn write_offsets(
    shard: &Shard,
    gap: u64,
    size: impl Fn(u64) -> io::Result<u64>,
    out: Out,
) -> io::Result<()> {
    let mut write = |word| out.write_all(&narrow::<u32>(word)?.to_le_bytes());
    write(shard.record_count())?;
    let mut offset = 4 * (shard.record_count() + 2) + gap;
    for length in shard.lengths() {
        write(offset)?;
        offset += size(length?)?;
    }
    write(offset)
}
