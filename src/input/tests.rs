//! Every reader against bytes that nobody meant, and what the readers' own tests share.

#[path = "../../tests/support/writers.rs"]
mod writers;

use std::sync::LazyLock;

use parquet::basic::Compression;
use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::base::testing::seeded;

/// Each record's line and text, or an error's message, as `--on-error skip` meets them.
type Outcomes = Vec<Result<(u64, String), String>>;

pub fn records(name: &str, bytes: &[u8], reading: &Reading) -> Outcomes {
    stored_records(name, Stored::Memory(bytes.to_vec().into()), reading)
}

fn stored_records(name: &str, stored: Stored, reading: &Reading) -> Outcomes {
    fn run(reader: &Reader, task: Task, found: &mut Outcomes) {
        let read = reader.read(task, &mut |piece| {
            match piece {
                Piece::Batch(batch) => {
                    let mut visit = |RawRecord { line, outcome, .. }: RawRecord| {
                        match outcome {
                            Ok(Outcome::Text(Text { text, .. })) => {
                                found.push(Ok((line, text.into())))
                            }
                            Ok(Outcome::Dropped(..) | Outcome::Items(_)) => {}
                            Err(fault) => found.push(Err(fault.error.to_string())),
                        }
                        Ok(())
                    };
                    reader.records(batch, &mut visit).unwrap();
                }
                Piece::Fault(fault) => found.push(Err(fault.error.to_string())),
                Piece::LineBreaks(_) => {}
                Piece::Task(task) => run(reader, task, found),
            }
            Ok(())
        });
        if let Err(Stop::Fault(fault)) = read {
            found.push(Err(fault.error.to_string()));
        }
    }

    let (progress, mut found) = (Progress::default(), Vec::new());
    let reader = Reader::new(reading, &progress).unwrap();
    let (label, part) = (reader.selection.named(name, false), Part::Whole(stored));
    run(&reader, Task { label, part }, &mut found);
    found
}

#[track_caller]
pub fn texts(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    let found: Result<Vec<_>, _> =
        records(name, bytes.as_ref(), &Reading::default()).into_iter().collect();
    found.unwrap().into_iter().map(|(_, text)| text).collect()
}

pub fn errors(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    records(name, bytes.as_ref(), &Reading::default()).into_iter().filter_map(Result::err).collect()
}

const TEXTS: [&str; 4] = ["one", "zwei, \"drei\"", "四\n五", "one"];

/// The same texts in each kind of file, and whether the kind shows that it is cut short.
static FILES: LazyLock<Vec<(&str, Vec<u8>, bool)>> = LazyLock::new(|| {
    let objects = [0, 1, 2, 3].map(|id| serde_json::json!({"id": id, "text": TEXTS[id]}));
    let jsonl = objects.iter().map(|object| format!("{object}\n")).collect::<String>();
    let table = |delimiter| {
        let rows = TEXTS.map(|text| format!("1{delimiter}\"{}\"\n", text.replace('"', "\"\"")));
        format!("id{delimiter}text\n{}", rows.concat()).into_bytes()
    };
    let [stream, file] = writers::arrow(&TEXTS);
    let inner = writers::compress("xz", &writers::tar(&[("a.jsonl", &jsonl)]));
    vec![
        ("x.jsonl", jsonl.clone().into(), false),
        ("x.csv", table(','), false),
        ("x.tsv", table('\t'), false),
        ("x.wet", writers::wet(&TEXTS), false),
        ("x.json", serde_json::to_vec_pretty(&objects).unwrap(), true),
        (
            "x.json",
            serde_json::to_vec(&serde_json::json!({"id": [0, 1, 2, 3], "text": TEXTS})).unwrap(),
            true,
        ),
        ("x.parquet", writers::parquet(&TEXTS, 3, Compression::UNCOMPRESSED), true),
        ("x.parquet", writers::parquet(&TEXTS, 9, Compression::SNAPPY), true),
        ("x.arrow", stream, true),
        ("x.arrow", file, true),
        ("x.zip", writers::zip(&[("a.jsonl", &jsonl)]), true),
        ("x.tar", writers::tar(&[("a_data.xz", &inner)])[..1536].into(), true),
        (
            "x.tgz",
            writers::compress("gz", &writers::tar(&[("a.zip", writers::zip(&[("a.xz", inner)]))])),
            true,
        ),
        ("x.jsonl.zst", writers::compress("zst", jsonl.as_bytes()), true),
        ("x.jsonl.bz2", writers::compress("bz2", jsonl.as_bytes()), true),
    ]
});

fn with_a_condition() -> Reading {
    Reading { r#where: vec!["id>=0".into()], ..Reading::default() }
}

#[test]
fn a_file_is_whole_or_an_error_wherever_it_is_cut() {
    for (name, bytes, shows_cuts) in &*FILES {
        assert_eq!(texts(name, bytes), TEXTS, "{name}");
        assert_eq!(records(name, bytes, &with_a_condition()).len(), TEXTS.len(), "{name}");
        for length in (1..bytes.len()).filter(|_| *shows_cuts) {
            assert!(!errors(name, &bytes[..length]).is_empty(), "{name} at {length}");
        }
    }
}

#[test]
fn a_file_that_grows_or_shrinks_after_it_is_found_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes, _) in &*FILES {
        let (path, half) = (folder.path().join(name), &bytes[..bytes.len() / 2]);
        for [then, now] in [[half, bytes], [bytes, half]] {
            std::fs::write(&path, then).unwrap();
            let stored = Stored::at(&path).unwrap();
            std::fs::write(&path, now).unwrap();
            let found = stored_records(name, stored, &Reading::default());
            let is_told = |error: &str| error.contains("changed while it was being read");
            assert!(matches!(&found[..], [Err(error)] if is_told(error)), "{name}: {found:?}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn damage_gives_records_or_an_error_that_names_the_file(
        file in any::<Index>(),
        changes in prop::collection::vec((any::<Index>(), any::<u8>(), 1..9usize), 1..4),
    ) {
        let (name, mut bytes, _) = file.get(&FILES).clone();
        for (at, byte, run) in changes {
            let at = at.index(bytes.len());
            bytes.iter_mut().skip(at).take(run).for_each(|old| *old = byte);
        }
        for error in records(name, &bytes, &with_a_condition()).into_iter().filter_map(Result::err) {
            prop_assert!(error.starts_with(name), "{}", error);
        }
    }

    #[test]
    fn arbitrary_bytes_after_any_start_give_an_error(
        file in any::<Index>(),
        kept in 0..40usize,
        noise in prop::collection::vec(any::<u8>(), 40..700),
    ) {
        let (name, bytes, _) = file.get(&FILES);
        prop_assert!(!errors(name, [&bytes[..kept], &noise].concat()).is_empty());
    }

    #[test]
    fn any_mix_of_punctuation_ends_in_records_or_errors(text in r#"(text|sep=|["',;\t\r\n \[\]{}:\\1é])*"#) {
        for name in ["x.csv", "x.tsv", "x.json", "x.jsonl"] {
            prop_assert!(records(name, text.as_bytes(), &Reading::default()).len() <= text.len());
        }
    }
}
