//! Decodes a file on a thread that does nothing else. liblzma adds threads for the blocks of xz.

use std::io::{self, BufReader, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use liblzma::bufread::XzDecoder;
use liblzma::stream::MtStreamBuilder;

use super::{Allowance, BATCH_BYTES, Compression, Runs, Source};
use crate::input::stream::compression::PaddedGzip;
use crate::input::stream::skip_zeros;

const QUEUED_RUNS: usize = 8;

/// An empty run marks the end.
type Sender = SyncSender<io::Result<Vec<u8>>>;

pub(super) fn runs(source: &Source, allowance: Allowance) -> Option<Runs> {
    let gains = match source.compression {
        Compression::Xz => true,
        // Two threads are both busy without it.
        Compression::Gzip | Compression::Zstd => allowance.threads > 2,
        Compression::Bzip2 => false,
    };
    let (source, mut receiver) = (source.clone(), None);
    let runs = std::iter::from_fn(move || {
        let receiver = receiver.get_or_insert_with(|| start(source.clone(), allowance));
        let run = receiver.recv().unwrap_or_else(|lost| Err(io::Error::other(lost)));
        Some(run).filter(|run| !run.as_ref().is_ok_and(Vec::is_empty))
    });
    gains.then(|| Box::new(runs.fuse()) as Runs)
}

/// The thread ends once nothing receives. If it cannot start, receiving fails.
fn start(source: Source, allowance: Allowance) -> Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = sync_channel(QUEUED_RUNS);
    let _ = std::thread::Builder::new().spawn(move || {
        let _ = sender.send(decode(&source, allowance, &sender).map(|()| Vec::new()));
    });
    receiver
}

fn decode(source: &Source, allowance: Allowance, sender: &Sender) -> io::Result<()> {
    let mut compressed = BufReader::with_capacity(BATCH_BYTES, source.open()?);
    let window_bytes = allowance.memory_bytes / 2;
    match source.compression {
        Compression::Gzip => send(PaddedGzip::new(compressed), sender),
        Compression::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(compressed)?;
            decoder.window_log_max(window_bytes.ilog2().min(30))?;
            send(decoder, sender)
        }
        Compression::Xz => loop {
            let mut builder = MtStreamBuilder::new();
            builder.threads(allowance.threads.min(1024) as u32);
            let stream = builder.memlimit_threading(window_bytes).memlimit_stop(window_bytes);
            send(XzDecoder::new_stream(&mut compressed, stream.decoder()?), sender)?;
            // The format allows zeros after a stream, four at a time.
            let mut rest = compressed.by_ref().take(u64::MAX);
            let has_more = skip_zeros(&mut rest)?;
            if !(u64::MAX - rest.limit()).is_multiple_of(4) {
                return Err(io::ErrorKind::InvalidData.into());
            } else if !has_more {
                return Ok(());
            }
        },
        Compression::Bzip2 => unreachable!("bzip2 always has blocks"),
    }
}

fn send(mut text: impl Read, sender: &Sender) -> io::Result<()> {
    loop {
        let mut run = Vec::with_capacity(BATCH_BYTES);
        let read = text.by_ref().take(BATCH_BYTES as u64).read_to_end(&mut run)?;
        if read > 0 {
            sender.send(Ok(run)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        if read < BATCH_BYTES {
            return Ok(());
        }
    }
}
