use std::fs;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use super::*;
use crate::base::testing::seeded;
use crate::io::memory::Budget;
use crate::job::Tail;
use crate::{Config, Split};

/// All of a data file, as `convert` reads one that has no manifest.
fn read(format: &dyn TokenFormat, path: &Path, dtype: Option<Dtype>) -> io::Result<Vec<u32>> {
    let listed_type = format.listed_type(&path.with_file_name(""))?;
    let opened = format.open(path, Hint { dtype, vocab_size: 50_257, listed_type })?;
    if let Opened::Array { tokens, .. } = opened {
        format
            .document_ends(path, tokens)?
            .into_iter()
            .flatten()
            .try_for_each(|end| end.map(drop))?;
    }
    let mut all = Vec::new();
    let allowance = Allowance::new(&Budget::unlimited(), path);
    opened.scan(Start::default(), None, &allowance, &mut |ids, _| {
        all.extend(ids);
        true
    })?;
    Ok(all)
}

#[test]
fn a_damaged_or_lying_file_gives_an_error_or_no_more_ids_than_it_could_hold() {
    for (format, tokens) in
        Format::WORDS.iter().filter_map(|&(_, format)| Some((format, format.tokens()?)))
    {
        let folder = tempfile::tempdir().unwrap();
        let mut config = Config::new(["samples/stories.jsonl"], folder.path());
        let settings = &mut config.settings;
        (settings.format, settings.shard_tokens, settings.seq_len) = (format, Some(200), Some(50));
        (settings.tail, settings.reading.loss_mask, settings.cleaning.max_documents) =
            (Tail::Pad, true, Some(5));
        let manifest = crate::build(&config).unwrap().manifest;
        let paths: Vec<_> = manifest.splits[&Split::Train]
            .files
            .iter()
            .map(|file| folder.path().join(&file.path))
            .collect();
        let whole = read(tokens, &paths[0], manifest.dtype).unwrap();
        assert_eq!(Format::of_file(&paths[0], &fs::read(&paths[0]).unwrap()), Some(format));

        // Headers, footers and ArrayRecord's postscript get most of the blows.
        let place = prop_oneof![0..80_isize, -400..0_isize, 0..2000_isize, 65_536..65_700_isize];
        let byte = prop_oneof![Just(0_u8), Just(0x7f), Just(0xff), any::<u8>()];
        let damage = (any::<Index>(), place, byte, 0..9_usize);
        let outcome = TestRunner::new(seeded(600)).run(&damage, |(file, at, byte, run)| {
            let (path, original) = (file.get(&paths), fs::read(file.get(&paths)).unwrap());
            let (mut bytes, at) =
                (original.clone(), at.rem_euclid(original.len() as isize) as usize);
            bytes.iter_mut().skip(at).take(run).for_each(|old| *old = byte);
            bytes.truncate(if run == 0 { at } else { usize::MAX });
            fs::write(path, bytes).unwrap();
            let ids = read(tokens, &paths[0], manifest.dtype);
            fs::write(path, original).unwrap();
            prop_assert!(ids.is_err() || ids.is_ok_and(|ids| ids.len() <= 4 * whole.len()));
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("{format}: {failure}"));
    }
}
