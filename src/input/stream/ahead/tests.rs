//! A faster way that fails is replaced without a word, so only these tests can tell that it works.

use std::io::Write;

use super::*;
use crate::base::hash;
use crate::io::memory::Budget;

const ALLOWANCE: Allowance = Allowance { threads: 3, memory_bytes: 256 << 20 };

/// Letters that compress to a little over half.
fn noise(bytes: usize) -> Vec<u8> {
    (0..bytes).map(|at| b'a' + hash::of_bytes(&at.to_le_bytes()) as u8 % 16).collect()
}

fn compressed(compression: Compression, text: &[u8]) -> Vec<u8> {
    let mut encoder: Box<dyn Read> = match compression {
        Compression::Gzip => Box::new(flate2::read::GzEncoder::new(text, Default::default())),
        Compression::Zstd => Box::new(zstd::stream::read::Encoder::new(text, 1).unwrap()),
        Compression::Xz => Box::new(liblzma::read::XzEncoder::new(text, 0)),
        Compression::Bzip2 => {
            Box::new(bzip2::read::BzEncoder::new(text, bzip2::Compression::fast()))
        }
    };
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn in_streams(compression: Compression, text: &[u8]) -> Source {
    let file = Vec::from_iter(text.chunks(700_001).flat_map(|part| compressed(compression, part)));
    Source { stored: Stored::Memory(file.into()), compression, furthest: Arc::default() }
}

fn all_of(runs: Option<Runs>) -> Vec<Vec<u8>> {
    runs.unwrap().map(Result::unwrap).collect()
}

#[test]
fn members_frames_and_blocks_each_become_parts() {
    let text = noise(2_800_000);
    // Among so many blocks, one begins at every bit of a byte.
    for (compression, parts) in
        [(Compression::Gzip, 4), (Compression::Zstd, 4), (Compression::Bzip2, 32)]
    {
        let runs = all_of(parts::runs(&in_streams(compression, &text), ALLOWANCE));
        assert_eq!(runs.len(), parts, "{compression:?}");
        assert!(runs.concat() == text, "{compression:?}");
    }
}

#[test]
fn a_part_that_grows_far_more_than_usual_is_decoded_again() {
    let text = vec![b' '; 9 << 20];
    assert!(all_of(parts::runs(&in_streams(Compression::Zstd, &text), ALLOWANCE)) == [text]);
}

#[test]
fn the_decoders_own_thread_reads_all_streams() {
    let text = noise(1_500_000);
    for compression in [Compression::Gzip, Compression::Zstd, Compression::Xz] {
        let runs = all_of(thread::runs(&in_streams(compression, &text), ALLOWANCE));
        assert!(runs.concat() == text, "{compression:?}");
    }
}

#[test]
fn padding_after_a_stream_is_no_failure_where_the_format_allows_it() {
    let text = noise(400_000);
    let padded = |compression, zeros| {
        let file = [compressed(compression, &text), vec![0; zeros]].concat().repeat(2);
        Source { stored: Stored::Memory(file.into()), compression, furthest: Arc::default() }
    };
    let gzip = padded(Compression::Gzip, 1001);
    for runs in [
        parts::runs(&gzip, ALLOWANCE),
        thread::runs(&gzip, ALLOWANCE),
        thread::runs(&padded(Compression::Xz, 1000), ALLOWANCE),
    ] {
        assert!(all_of(runs).concat() == text.repeat(2));
    }
    let mut runs = thread::runs(&padded(Compression::Xz, 1001), ALLOWANCE).unwrap();
    assert!(runs.any(|run| run.is_err()));
}

#[test]
fn a_header_that_occurs_within_a_member_loses_nothing() {
    // This member is stored as it is, and has what looks like another in its middle.
    let inner = [noise(300_000), compressed(Compression::Gzip, b"inner"), noise(1000)].concat();
    let mut outer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    outer.write_all(&inner).unwrap();
    let before = noise(2_100_003);
    let Stored::Memory(sound) = in_streams(Compression::Gzip, &before).stored else {
        unreachable!()
    };
    let file = [&sound[..], &outer.finish().unwrap()].concat();
    let (size, progress) = (file.len() as u64, Progress::default());
    let (stored, claim) =
        (Stored::Memory(file.into()), Budget::unlimited().claim(&"in".into(), "it"));
    let (mut reader, mut text) =
        (DecodedAhead::new(&stored, Compression::Gzip, ALLOWANCE, claim, &progress), Vec::new());
    reader.read_to_end(&mut text).unwrap();
    assert!(reader.given_bytes > 0 && reader.ordinary.is_some());
    assert!(text == [before, inner].concat());
    assert_eq!(progress.position().1, size);
}
