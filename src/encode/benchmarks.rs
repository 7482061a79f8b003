//! Reads the files that `--decontaminate` names, whole and before any other work.

use std::collections::HashSet;
use std::path::Path;

use crate::base::parallel;
use crate::base::progress::Progress;
use crate::base::words::{counted, grouped, quoted, sized};
use crate::input::{Listing, Outcome, Piece, RawRecord, Reader, Stop, Task};
use crate::job::manifest::BenchmarkInfo;
use crate::job::{Config, Reading};
use crate::overlap::{BenchmarkFile, BenchmarkItem, Benchmarks, NGRAM_WORDS};
use crate::{Error, Result};

/// All well-known benchmarks together have a fraction of this. More is likely a corpus.
const MAX_TEXT_BYTES: u64 = 256 << 20;
/// Each byte of their text takes at least about so much memory.
const LEAST_INDEX_FACTOR: u64 = 6;
const MAX_INDEX_THREADS: usize = 8;
const HINT: &str = "give --decontaminate a benchmark's items, such as its test.jsonl";

pub(crate) fn read(config: &Config, progress: &Progress) -> Result<Vec<BenchmarkFile>> {
    let (settings, reading) = (&config.settings, Reading::default());
    let reader = Reader::of_benchmarks(&reading, &settings.benchmark_field, progress)?;
    let listing = Listing::new(&config.output, Path::new(""), HashSet::new());
    let mut loader = Loader {
        reader: &reader,
        config,
        files: Vec::new(),
        bytes: 0,
        line_breaks: 0,
        is_in_new_input: true,
    };
    for typed in &settings.decontaminate {
        let files_before = loader.files.len();
        for input in listing.find(&reader, std::slice::from_ref(typed)).map_err(of_benchmark)? {
            (loader.line_breaks, loader.is_in_new_input) = (0, true);
            if let Err(Stop::Fault(fault)) = loader.read(Task::from(&input), progress) {
                return Err(of_benchmark(fault.error.lines_later(loader.line_breaks)));
            }
        }
        if loader.files.len() == files_before && settings.benchmark_field.is_empty() {
            return Err(Error::input(typed, "is empty, so nothing could be found of it", HINT));
        } else if loader.files.len() == files_before {
            return Err(Error::input(typed, "has no text in any --benchmark-field", HINT));
        }
    }
    reader.report_passed_over();
    if let Some(name) = reader.unseen_benchmark_field() {
        let message = format!("no benchmark has text in the field {}", quoted(name));
        return Err(Error::usage(
            message,
            "check --benchmark-field, or leave it out for all fields",
        ));
    }
    Ok(loader.files)
}

/// This comes before `--memory` is divided, so the job has no threads of its own yet.
pub(crate) fn index(files: Vec<BenchmarkFile>, config: &Config) -> Result<Benchmarks> {
    let threads = config.threads.or(std::thread::available_parallelism().ok());
    let threads = threads.map_or(1, |threads| threads.get().min(MAX_INDEX_THREADS));
    let items = files.iter().flat_map(|file| &file.items);
    let text_bytes: usize = items.map(BenchmarkItem::text_bytes).sum();
    let claim = |index_bytes| check_fit(text_bytes as u64 + index_bytes, config);
    parallel::in_pool(threads, || Benchmarks::new(files, claim))
}

fn check_fit(bytes: u64, config: &Config) -> Result<()> {
    match config.memory {
        Some(cap) if bytes > cap => Err(Error::Memory {
            message: format!("the benchmarks do not fit in --memory {}", sized(cap)),
            hint: format!("they take at least {}, so give it that much more", sized(bytes)),
        }),
        _ => Ok(()),
    }
}

/// Replaces a hint that names a flag for reading, since those flags do not apply to benchmarks.
fn of_benchmark(mut error: Error) -> Error {
    if let Error::Input { hint, .. } = &mut error
        && hint.contains("--")
        && !hint.contains("--benchmark-field")
    {
        *hint = "a benchmark is read whole, by its extension and as UTF-8; mend it, or give \
                 --decontaminate only the files that hold its items"
            .into();
    }
    error
}

struct Loader<'a> {
    reader: &'a Reader<'a>,
    config: &'a Config,
    files: Vec<BenchmarkFile>,
    bytes: u64,
    /// The lines of records are counted from so many line breaks into their input.
    line_breaks: u64,
    is_in_new_input: bool,
}

impl Loader<'_> {
    fn read(&mut self, task: Task, progress: &Progress) -> Result<(), Stop> {
        let reader = self.reader;
        reader.read(task, &mut |piece| {
            progress.interrupt.check()?;
            match piece {
                Piece::Task(task) => self.read(task, progress)?,
                Piece::Batch(batch) => {
                    reader.records(batch, &mut |record| self.add_record(record))?
                }
                Piece::Fault(fault) => return Err(Stop::Fault(fault)),
                Piece::LineBreaks(count) => self.line_breaks += count,
            }
            Ok(())
        })
    }

    fn add_record(&mut self, RawRecord { origin, line, outcome }: RawRecord) -> Result<()> {
        let line = line + self.line_breaks;
        match outcome.map_err(|fault| fault.error)? {
            Outcome::Items(items) => {
                items.into_iter().try_for_each(|item| self.add_item(origin, line, item))
            }
            Outcome::Text(plain) => {
                let mut lines = plain.text.lines().zip(line..);
                lines.try_for_each(|(text, line)| self.add_item(origin, line, text.into()))
            }
            Outcome::Dropped(..) => Ok(()),
        }
    }

    fn add_item(&mut self, name: &str, line: u64, item: BenchmarkItem) -> Result<()> {
        if item.question.trim().is_empty() {
            return Ok(());
        }
        self.bytes += item.text_bytes() as u64;
        if self.bytes > MAX_TEXT_BYTES {
            let message =
                format!("the benchmarks pass the limit of {} of text", sized(MAX_TEXT_BYTES));
            let hint = "give only their test splits, or fewer fields with --benchmark-field";
            return Err(Error::usage(message, hint));
        }
        check_fit(self.bytes * LEAST_INDEX_FACTOR, self.config)?;
        let is_first = std::mem::take(&mut self.is_in_new_input);
        if is_first || self.files.last().is_none_or(|last| last.name != name) {
            self.files.push(BenchmarkFile { name: name.into(), items: Vec::new() });
        }
        self.files.last_mut().expect("there is one").items.push(BenchmarkItem { line, ..item });
        Ok(())
    }
}

/// What the manifest says of each file, before anything is found. Refuses a job that could find
/// nothing, and tells of the items that cannot be found.
pub(crate) fn describe(benchmarks: &Benchmarks, progress: &Progress) -> Result<Vec<BenchmarkInfo>> {
    let counts = benchmarks.files.iter().zip(&benchmarks.unsearchable);
    let infos = Vec::from_iter(counts.map(|(BenchmarkFile { name, items }, &unsearchable)| {
        let (file, items) = (name.clone(), items.len() as u64);
        BenchmarkInfo { file, items, unsearchable, found: 0, documents: 0 }
    }));
    let cause =
        format!("under {NGRAM_WORDS} words, or only words that repeat or that other items share");
    let Some(first) = infos.iter().find(|info| info.unsearchable > 0) else { return Ok(infos) };
    let (all, unsearchable) = infos.iter().fold((0, 0), |(all, unsearchable), info| {
        (all + info.items, unsearchable + info.unsearchable)
    });
    if unsearchable == all {
        let hint = "check that it holds the benchmark's questions, and any --benchmark-field";
        return Err(Error::input(&first.file, format!("each of its items has {cause}"), hint));
    }
    progress.notice(format!(
        "{} of {} cannot be searched for, since they have {cause}; the first is in {}",
        grouped(unsearchable),
        counted(all, "benchmark item"),
        first.file,
    ));
    Ok(infos)
}
