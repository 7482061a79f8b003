//! Decodes the parts of a file side by side, on the pool's idle threads, and gives their text in order.
//!
//! Half of the allowed memory is for the queue, and a quarter for a part that is decoded again. The
//! rest is for two texts that have left the queue, so none may be longer than an eighth.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::iter::Peekable;
use std::sync::{Arc, Mutex};

use super::bzip2_blocks::Blocks;
use super::frames::Frames;
use super::{Allowance, Compression, Runs, Source};
use crate::input::stream::compression::PaddedGzip;

/// A part may grow so many times over as it is decoded, or to so many bytes. One that grows more is
/// decoded again, alone.
const USUAL_GROWTH: usize = 16;
const MIN_TEXT_LIMIT: usize = 4 << 20;

/// Pieces of a file, each of which is a whole compressed file itself.
type Cutter = Box<dyn Iterator<Item = io::Result<Vec<u8>>>>;

struct Part {
    compressed: Vec<u8>,
    compression: Compression,
    /// It is locked for as long as it is being decoded.
    text: Mutex<Option<io::Result<Vec<u8>>>>,
}

fn text_limit(compressed: &[u8]) -> usize {
    (USUAL_GROWTH * compressed.len()).max(MIN_TEXT_LIMIT)
}

/// A decoder's window takes at most as much as the text.
fn memory_bytes(compressed: &[u8]) -> usize {
    compressed.len() + 2 * text_limit(compressed)
}

impl Part {
    fn decode(&self, limit: usize) -> io::Result<Vec<u8>> {
        let compressed = &self.compressed[..];
        let decoder: Box<dyn Read> = match self.compression {
            Compression::Gzip => Box::new(PaddedGzip::new(compressed)),
            Compression::Zstd => Box::new(zstd::Decoder::with_buffer(compressed)?),
            Compression::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(compressed)),
            Compression::Xz => unreachable!("liblzma decodes blocks side by side itself"),
        };
        let mut text = Vec::with_capacity(4 * compressed.len());
        decoder.take(limit as u64).read_to_end(&mut text)?;
        if text.len() < limit { Ok(text) } else { Err(ErrorKind::FileTooLarge.into()) }
    }

    /// Returns whether it was this call that decoded it.
    fn decode_unless_begun(&self) -> bool {
        let Ok(mut text) = self.text.try_lock() else { return false };
        text.is_none().then(|| *text = Some(self.decode(text_limit(&self.compressed)))).is_some()
    }
}

struct Parts {
    source: Source,
    allowance: Allowance,
    /// `None` until the file is opened.
    cutter: Option<Peekable<Cutter>>,
    queue: VecDeque<Arc<Part>>,
    /// The bytes of the parts that have left the queue. Only those count as progress.
    done_bytes: u64,
}

pub(super) fn runs(source: &Source, allowance: Allowance) -> Option<Runs> {
    let mut parts = Parts {
        source: source.clone(),
        allowance,
        cutter: None,
        queue: VecDeque::new(),
        done_bytes: 0,
    };
    let runs = std::iter::from_fn(move || parts.next_text().transpose());
    let has_memory = allowance.memory_bytes / 8 >= MIN_TEXT_LIMIT as u64;
    (has_memory && !matches!(source.compression, Compression::Xz)).then(|| Box::new(runs) as Runs)
}

impl Parts {
    fn eighth_of_memory(&self) -> usize {
        usize::try_from(self.allowance.memory_bytes).unwrap_or(usize::MAX) / 8
    }

    fn open_cutter(&self) -> io::Result<Cutter> {
        let file = self.source.stored.open(0..u64::MAX)?;
        let max_bytes = self.eighth_of_memory() / USUAL_GROWTH;
        Ok(match self.source.compression {
            Compression::Bzip2 => Box::new(Blocks::new(file)),
            compression => Box::new(Frames::new(file, compression, max_bytes)),
        })
    }

    /// The next part of the file, if the queue has room for it.
    fn cut(&mut self) -> io::Result<Option<Vec<u8>>> {
        let used = self.queue.iter().map(|part| memory_bytes(&part.compressed)).sum();
        let free = (4 * self.eighth_of_memory()).saturating_sub(used);
        let cutter = match &mut self.cutter {
            Some(cutter) => cutter,
            None => self.cutter.insert(self.open_cutter()?.peekable()),
        };
        let must_wait = |compressed: &Vec<u8>| used > 0 && memory_bytes(compressed) > free;
        cutter.next_if(|next| !next.as_ref().is_ok_and(must_wait)).transpose()
    }

    fn fill_queue(&mut self) -> io::Result<()> {
        let compression = self.source.compression;
        while self.queue.len() < 2 * self.allowance.threads
            && let Some(compressed) = self.cut()?
        {
            let part = Arc::new(Part { compressed, compression, text: Mutex::default() });
            // The task may wait for long if no thread is idle, so it holds no memory meanwhile.
            let waiting = Arc::downgrade(&part);
            rayon::spawn_fifo(move || {
                if let Some(part) = waiting.upgrade() {
                    part.decode_unless_begun();
                }
            });
            self.queue.push_back(part);
        }
        Ok(())
    }

    fn next_text(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.fill_queue()?;
        let Some(first) = self.queue.pop_front() else { return Ok(None) };
        self.done_bytes += first.compressed.len() as u64;
        self.source.reach(self.done_bytes);
        // While another thread decodes the first part, this one takes on later ones.
        while first.text.try_lock().is_err()
            && self.queue.iter().any(|later| later.decode_unless_begun())
        {}
        // What is left in its place keeps the part's task from decoding it again.
        let decoded = first.text.lock().unwrap().replace(Ok(Vec::new()));
        match decoded.unwrap_or_else(|| first.decode(text_limit(&first.compressed))) {
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                first.decode(self.eighth_of_memory()).map(Some)
            }
            text => text.map(Some),
        }
    }
}
