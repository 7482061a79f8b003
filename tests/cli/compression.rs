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
