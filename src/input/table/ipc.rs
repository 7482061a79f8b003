//! Arrow IPC: the stream that `datasets` saves, and the file that is also called Feather.
//!
//! Messages are framed here and not by the library's readers, so that the memory for a compressed
//! batch is claimed before it is decompressed.
//!
//! ```text
//! message   [FF FF FF FF]  length: i32  metadata  body
//! stream    schema message, messages of dictionaries and rows, a length of 0
//! file      ARROW1  messages  footer with the schema and each message's place  length: i32  ARROW1
//! ```

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc::{Message, convert, reader, root_as_footer, root_as_message};
use arrow_schema::SchemaRef;

use super::{Needed, emit_rows};
use crate::base::guard::guarded;
use crate::input::stream::Stream;
use crate::input::watch::{MustGoOn, Watch};
use crate::input::{Fault, FileReader, Stop};
use crate::io::memory::Claiming;
use crate::io::stored::Stored;

const WHAT: &str = "the Arrow data";
const ROWS: &str = "a batch of its rows";
/// Other threads may still work on one batch while the next is read.
const COPIES: u64 = 2;
const CONTINUATION: [u8; 4] = [0xff; 4];
/// The footer's length and the final `ARROW1`.
const TRAILER_BYTES: usize = 10;

/// Why bytes cannot be decoded.
type Damage = Box<dyn std::error::Error>;

/// Decodes the messages that share a schema.
struct Decoder<'a> {
    name: &'a str,
    watch: &'a Watch,
    claiming: &'a Claiming,
    schema: SchemaRef,
    needed: Arc<Needed>,
    dictionaries: HashMap<i64, ArrayRef>,
    dictionary_bytes: HashMap<i64, u64>,
    rows: u64,
}

pub fn read_file(file: &mut FileReader, stored: &Stored) -> Result<(), Stop> {
    let (name, watch, claiming) = (file.name(), Watch::default(), Claiming::new(file.claim(ROWS)));
    let damaged = |cause: Damage| watch.explain(name, WHAT, cause);
    let bytes = file.counting(stored.cursor());
    let mut bytes = watch.over(claiming.over(bytes, COPIES));
    let footer = read_footer(&mut bytes).map_err(damaged)?;
    let footer = root_as_footer(&footer).map_err(|error| damaged(error.to_string().into()))?;
    let mut decoder = Decoder::new(file, footer.schema(), &watch, &claiming)?;
    let batches = footer.recordBatches().ok_or_else(|| damaged("it lists no rows".into()))?;
    for block in footer.dictionaries().into_iter().flatten().chain(batches) {
        let mut read = || -> Result<_, Damage> {
            let start = u64::try_from(block.offset())?;
            bytes.seek(SeekFrom::Start(start))?;
            let metadata = read_metadata(&mut bytes)?.ok_or("a message is missing")?;
            bytes.seek(SeekFrom::Start(start + u64::try_from(block.metaDataLength())?))?;
            Ok(metadata)
        };
        let metadata = read().map_err(|cause| decoder.damaged(cause))?;
        decoder.decode(file, &metadata, &mut bytes)?;
    }
    Ok(())
}

/// The format lets a stream just stop, but then so does a download. Writers mark the end.
pub fn read_stream(file: &mut FileReader, bytes: Stream) -> Result<(), Stop> {
    let (name, mut bytes, watch) = (file.name(), BufReader::new(bytes), Watch::default());
    let claiming = Claiming::new(file.claim(ROWS));
    let damaged = |cause: Damage| watch.explain(name, WHAT, cause);
    while !bytes.fill_buf().map_err(|error| Fault::from_io(name, WHAT, error))?.is_empty() {
        let mut stream = watch.over(claiming.over(MustGoOn(&mut bytes), COPIES));
        let first = read_metadata(&mut stream).map_err(damaged)?.unwrap_or_default();
        let first = root_as_message(&first).map_err(|error| damaged(error.to_string().into()))?;
        let mut decoder = Decoder::new(file, first.header_as_schema(), &watch, &claiming)?;
        while let Some(metadata) =
            read_metadata(&mut stream).map_err(|cause| decoder.damaged(cause))?
        {
            decoder.decode(file, &metadata, &mut stream)?;
        }
    }
    Ok(())
}

/// Reads `length` bytes. The vector grows as they come, since a damaged length may be any number.
fn read_bytes(bytes: &mut impl Read, length: u64) -> Result<Vec<u8>, Damage> {
    let mut read = Vec::with_capacity(length.min(16 << 20) as usize);
    bytes.take(length).read_to_end(&mut read)?;
    if read.len() as u64 == length { Ok(read) } else { Err("it ends within a message".into()) }
}

fn read_footer(bytes: &mut (impl Read + Seek)) -> Result<Vec<u8>, Damage> {
    let mut trailer = [0; TRAILER_BYTES];
    let end = bytes.seek(SeekFrom::End(0))?.saturating_sub(TRAILER_BYTES as u64);
    bytes.seek(SeekFrom::Start(end))?;
    bytes.read_exact(&mut trailer)?;
    let length = reader::read_footer_length(trailer)? as u64;
    bytes.seek(SeekFrom::Start(end.checked_sub(length).ok_or("its footer is longer than it")?))?;
    read_bytes(bytes, length)
}

/// Reads the metadata of the next message. Returns `None` at the mark that ends a stream.
fn read_metadata(bytes: &mut impl Read) -> Result<Option<Vec<u8>>, Damage> {
    let mut length = [0; 4];
    bytes.read_exact(&mut length)?;
    if length == CONTINUATION {
        bytes.read_exact(&mut length)?;
    }
    match u64::try_from(i32::from_le_bytes(length))? {
        0 => Ok(None),
        length => read_bytes(bytes, length).map(Some),
    }
}

/// Each compressed buffer begins with its full length, or with -1 if it is stored as it is.
fn uncompressed_bytes(batch: arrow_ipc::RecordBatch, body: &[u8]) -> u64 {
    let full_length = |buffer: &arrow_ipc::Buffer| {
        let start =
            body.get(usize::try_from(buffer.offset()).ok()?..).filter(|_| buffer.length() > 0);
        u64::try_from(i64::from_le_bytes(*start?.first_chunk()?)).ok()
    };
    let buffers = batch.buffers().filter(|_| batch.compression().is_some()).into_iter().flatten();
    let bytes = buffers.filter_map(full_length).fold(body.len() as u64, u64::saturating_add);
    // No machine has so much, and sums of this cannot overflow.
    bytes.min(1 << 46)
}

impl<'a> Decoder<'a> {
    fn new<'f: 'a>(
        file: &FileReader<'f>,
        schema: Option<arrow_ipc::Schema>,
        watch: &'a Watch,
        claiming: &'a Claiming,
    ) -> Result<Self, Fault> {
        let name = file.name();
        let schema = schema.ok_or_else(|| Fault::damaged(name, WHAT, "it has no schema"))?;
        if schema.endianness() == arrow_ipc::Endianness::Big {
            let message =
                "was written on a big-endian machine, and tokmill does not read such Arrow data";
            let hint = "read it with pyarrow, which converts it, and save it again";
            return Err(Fault::bad_file(name, message, hint));
        }
        let schema = guarded(|| convert::try_fb_to_schema(schema));
        let schema = Arc::new(schema.map_err(|cause| Fault::damaged(name, WHAT, cause))?);
        let (needed, (dictionaries, dictionary_bytes)) =
            (Needed::of(file, schema.fields())?, Default::default());
        claiming.restart();
        Ok(Self { name, watch, claiming, schema, needed, dictionaries, dictionary_bytes, rows: 0 })
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Fault {
        self.watch.explain(self.name, WHAT, cause).on_line(self.rows + 1)
    }

    /// Reads the body of the message that has this metadata, and hands out any rows in it.
    fn decode(
        &mut self,
        file: &mut FileReader,
        metadata: &[u8],
        bytes: &mut impl Read,
    ) -> Result<(), Stop> {
        let message = root_as_message(metadata).map_err(|cause| self.damaged(cause))?;
        let body = u64::try_from(message.bodyLength()).map_err(Damage::from);
        let body = body
            .and_then(|length| read_bytes(bytes, length))
            .map_err(|cause| self.damaged(cause))?;
        self.claiming.restart();

        let dictionary = message.header_as_dictionary_batch();
        let batch = dictionary.map_or(message.header_as_record_batch(), |one| one.data());
        let batch_bytes = batch.map_or(0, |batch| uncompressed_bytes(batch, &body));
        self.claiming
            .grow_to(COPIES * (batch_bytes + self.dictionary_bytes.values().sum::<u64>()))?;
        if let Some(dictionary) = dictionary {
            let held = self.dictionary_bytes.entry(dictionary.id()).or_default();
            *held = batch_bytes + if dictionary.isDelta() { *held } else { 0 };
        }
        let rows = guarded(|| self.rows_in(message, &Buffer::from_vec(body)))
            .map_err(|cause| self.damaged(cause))?;
        if let Some(rows) = rows {
            emit_rows(file, &rows, &self.needed, self.rows)?;
            self.rows += rows.num_rows() as u64;
        }
        Ok(())
    }

    /// Decodes the rows in a message. Returns `None` if it is a dictionary, which is then kept.
    fn rows_in(&mut self, message: Message, body: &Buffer) -> Result<Option<RecordBatch>, Damage> {
        let (schema, version) = (self.schema.clone(), message.version());
        if let Some(dictionary) = message.header_as_dictionary_batch() {
            reader::read_dictionary(body, dictionary, &schema, &mut self.dictionaries, &version)?;
            return Ok(None);
        }
        let batch = message
            .header_as_record_batch()
            .ok_or("a message holds neither rows nor a dictionary")?;
        let rows =
            reader::read_record_batch(body, batch, schema, &self.dictionaries, None, &version)?;
        Ok(Some(rows))
    }
}
