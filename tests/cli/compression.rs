use std::io::Write;

use serde_json::json;

use crate::support::*;
use crate::writers::compress;

const EXTENSIONS: [&str; 4] = ["gz", "zst", "xz", "bz2"];

#[test]
fn streams_that_are_joined_in_one_file_are_all_read() {
    let (sandbox, texts) = (Sandbox::new(), numbered(50));
    let content = jsonl(&texts).into_bytes();
    for extension in EXTENSIONS {
        // The first stream ends within a record, and the second is empty.
        let joined =
            [&content[..777], &[], &content[777..]].map(|part| compress(extension, part)).concat();
        sandbox.write(&format!("a.jsonl.{extension}"), &joined);
        sandbox.write("unmarked.jsonl", &joined);
        assert_eq!(
            sandbox.built(&format!("a.jsonl.{extension} unmarked.jsonl")),
            [&texts[..], &texts].concat()
        );
    }
}

#[test]
fn zstd_with_the_longest_window_or_a_skippable_frame_is_read() {
    let mut encoder = zstd::Encoder::new(b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec(), 1).unwrap();
    encoder.window_log(31).unwrap();
    encoder.write_all(jsonl(&["long"]).as_bytes()).unwrap();
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl.zst", encoder.finish().unwrap());
    assert_eq!(sandbox.built("a.jsonl.zst"), ["long"]);
}

#[test]
fn a_file_that_is_cut_short_anywhere_fails_and_is_named() {
    let (sandbox, content) = (Sandbox::with(&["good"]), jsonl(&numbered(5000)));
    for extension in EXTENSIONS {
        let (name, whole) =
            (format!("cut.txt.{extension}"), compress(extension, content.as_bytes()));
        for length in [0, 1, 5, 12, whole.len() / 2, whole.len() - 4, whole.len() - 1] {
            sandbox.write(&name, &whole[..length]);
            sandbox.build_fails(
                &format!("in.jsonl {name} --input-format jsonl"),
                1,
                &[&name, "cut short"],
            );
        }
    }
}

#[test]
fn gzip_that_is_padded_with_zeros_is_read() {
    let sandbox = Sandbox::new();
    sandbox.write("a.txt.gz", [compress("gz", b"padded"), vec![0; 90_000]].concat());
    assert_eq!(sandbox.built("a.txt.gz"), ["padded"]);
}

#[test]
fn a_wrong_checksum_fails() {
    let mut damaged = compress("gz", jsonl(&numbered(100)).as_bytes());
    *damaged.iter_mut().nth_back(6).unwrap() ^= 1;
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl.gz", damaged);
    sandbox.build_fails("a.jsonl.gz", 1, &["a.jsonl.gz", "damaged"]);
}

#[test]
fn skipping_keeps_the_whole_records_before_a_cut_and_counts_the_file() {
    let (sandbox, texts) = (Sandbox::with(&["after"]), numbered(9000));
    let whole = compress("gz", jsonl(&texts).as_bytes());
    sandbox.write("a.jsonl.gz", &whole[..whole.len() / 2]);
    let mut kept = sandbox.built("a.jsonl.gz in.jsonl --on-error skip");
    assert_eq!(kept.pop().unwrap(), "after");
    assert!(kept.len() > 4000 && texts.starts_with(&kept));
    assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"unreadable_file": 1}));
}

/// About 3 MB of records that do not repeat.
fn long_content() -> (Vec<String>, Vec<u8>) {
    let words = |number: u64| (1..40).map(move |at| format!("{} ", number * at * 7919 % 10_007));
    let texts = Vec::from_iter(
        (0..15_000).map(|number| format!("{number}: {}", String::from_iter(words(number)))),
    );
    let content = jsonl(&texts).into_bytes();
    (texts, content)
}

/// One stream, streams of several sizes, and xz's blocks. bzip2 has blocks in any case.
fn ways_to_compress(content: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut files = Vec::new();
    for (extension, stream_bytes) in EXTENSIONS
        .into_iter()
        .flat_map(|one| [20_000, 700_000, usize::MAX].map(|bytes| (one, bytes)))
    {
        let streams = content.chunks(stream_bytes).flat_map(|part| compress(extension, part));
        files.push((format!("{stream_bytes}.jsonl.{extension}"), streams.collect()));
    }
    let mut blocks = liblzma::stream::MtStreamBuilder::new();
    let blocks = blocks.threads(2).preset(1).block_size(200_000).encoder().unwrap();
    let mut encoder = liblzma::write::XzEncoder::new_stream(Vec::new(), blocks);
    encoder.write_all(content).unwrap();
    files.push(("blocks.jsonl.xz".into(), encoder.finish().unwrap()));
    files
}

/// The texts that a build keeps, or its error. Even a small file is decoded ahead in it.
fn outcome(sandbox: &Sandbox, flags: &str) -> Result<Vec<String>, String> {
    let command = format!("build {flags} -o out -f jsonl --overwrite --val 0 --shuffle none -q");
    let output = sandbox.command(&command).env("TOKMILL_TINY", "1").output().unwrap();
    if !output.status.success() {
        std::fs::remove_dir_all(sandbox.path("out")).ok();
        let message = String::from_utf8(output.stderr).unwrap();
        return Err(message.lines().filter(|line| line.starts_with("error")).collect());
    }
    let lines = std::fs::read_to_string(sandbox.path("out/train.jsonl")).unwrap();
    let text_of = |line| {
        serde_json::from_str::<serde_json::Value>(line).unwrap()["text"].as_str().unwrap().into()
    };
    Ok(lines.lines().map(text_of).collect())
}

#[test]
fn one_file_that_is_decoded_on_many_threads_gives_all_its_records_in_order() {
    let (sandbox, (texts, content)) = (Sandbox::new(), long_content());
    for (name, bytes) in ways_to_compress(&content) {
        sandbox.write(&name, bytes);
        assert!(outcome(&sandbox, &format!("{name} -j 4")).unwrap() == texts, "{name}");
    }
}

#[test]
fn what_is_kept_of_a_damaged_file_and_its_error_do_not_depend_on_the_threads() {
    let (sandbox, (_, content)) = (Sandbox::new(), long_content());
    for (name, whole) in
        ways_to_compress(&content).into_iter().filter(|(name, _)| !name.starts_with('7'))
    {
        let (mut flipped, at) = (whole.clone(), whole.len() / 4 * 3);
        flipped[at] ^= 0x10;
        let with_garbage = [&whole[..], b"garbage, and more of it"].concat();
        for (bytes, flags) in
            [(&flipped[..], " --on-error skip"), (&whole[..at], ""), (&with_garbage, "")]
        {
            sandbox.write(&name, bytes);
            let [alone, many] =
                [1, 4].map(|threads| outcome(&sandbox, &format!("{name} -j {threads}{flags}")));
            assert!(
                alone == many,
                "{name}{flags}: {:?}",
                [alone, many].map(|one| one.map(|texts| texts.len()))
            );
            assert_eq!(alone.is_err(), flags.is_empty(), "{name}");
        }
    }
}
