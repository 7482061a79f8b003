//! Zip archives. Members are compressed one by one, so runs of them are tasks of their own.

use std::ops::Range;
use std::sync::Arc;

use zip::read::ZipArchiveMetadata;
use zip::result::ZipError;
use zip::{CompressionMethod as Method, ZipArchive, ZipReadOptions};

use super::{check_depth, go_on_after, member_label, read_member};
use crate::input::list::Splits;
use crate::input::watch::Watch;
use crate::input::{Fault, FileReader, Label, Part, Stop};
use crate::io::memory::Claiming;
use crate::io::stored::Stored;

const WHAT: &str = "the zip archive";
/// A task reads about this much of the archive, in one request.
const TASK_BYTES: u64 = 1 << 20;
/// The memory for each byte of the list of members.
const DIRECTORY_FACTOR: u64 = 8;
/// What the strongest usual settings of LZMA take. The decoder does not tell.
const WINDOW_BYTES: u64 = 64 << 20;

pub(in crate::input) struct ZipMembers {
    pub stored: Stored,
    directory: Arc<ZipArchiveMetadata>,
    members: Vec<(usize, Label)>,
    /// Where the members lie in the archive.
    pub bytes: Range<u64>,
}

pub fn read(file: &mut FileReader, stored: &Stored) -> Result<(), Stop> {
    check_depth(file.label)?;
    let (name, watch) = (file.name(), Watch::default());
    let damaged =
        |error: ZipError| watch.explain(name, WHAT, format!("{error}; it may be cut short"));
    let claiming = Claiming::new(file.claim("its list of members"));
    let bytes = watch.over(claiming.over(stored.cursor(), DIRECTORY_FACTOR));
    let archive = ZipArchive::new(bytes).map_err(damaged)?;
    watch.check(name, WHAT)?;
    if archive.has_duplicate_names() {
        let hint = "unpack it, and give the folder";
        return Err(Fault::bad_file(name, "has several members with one name", hint).into());
    }
    let directory = archive.metadata();
    let start_of = |index| {
        directory
            .entry(index)
            .map_or(archive.central_directory_start(), |entry| entry.header_start())
    };
    let (mut tasks, mut splits) = (Vec::<ZipMembers>::new(), Splits::default());
    for index in 0..directory.len() {
        let entry = directory.entry(index).map_err(damaged)?;
        let path = entry.name().unwrap_or_else(|_| String::from_utf8_lossy(entry.name_raw()));
        if entry.is_dir() {
            continue;
        }
        let Some(member) = member_label(file, &path, entry.is_symlink(), &mut splits)? else {
            continue;
        };
        let bytes = start_of(index)..start_of(index + 1).max(start_of(index));
        let has_room = |task: &&mut ZipMembers| {
            bytes.end.checked_sub(task.bytes.start).is_some_and(|length| length <= TASK_BYTES)
        };
        match tasks.last_mut().filter(has_room) {
            Some(task) => {
                task.bytes.end = bytes.end;
                task.members.push((index, member));
            }
            None => {
                let (stored, directory, members) =
                    (stored.clone(), directory.clone(), vec![(index, member)]);
                tasks.push(ZipMembers { stored, directory, members, bytes });
            }
        }
    }
    file.reader.note_doubt(name, &splits);
    let to_read =
        tasks.iter().fold(0, |sum, task| (task.bytes.end - task.bytes.start).saturating_add(sum));
    file.advance(stored.size().unwrap_or(0).saturating_sub(to_read));
    tasks.into_iter().try_for_each(|task| file.emit_task(Part::ZipMembers(task)))
}

impl ZipMembers {
    pub fn read(self, file: &mut FileReader) -> Result<(), Stop> {
        let (mut cursor, watch) = (self.stored.cursor(), Watch::default());
        cursor.plan(self.bytes);
        let mut bytes = watch.over(file.counting(cursor));
        for (index, label) in self.members {
            let (entry, member) = (self.directory.entry(index), &mut file.with_label(&label));
            let opened =
                entry.and_then(|entry| entry.with_reader(&mut bytes, ZipReadOptions::new()));
            let read = match opened {
                Ok(content) => {
                    let mut claim = member.claim("the window of its compression");
                    let method = content.compression();
                    if !matches!(method, Method::Stored | Method::Deflated | Method::Deflate64) {
                        claim.set(content.size().min(WINDOW_BYTES))?;
                    }
                    read_member(member, content.size(), Box::new(content))
                }
                Err(
                    error @ (ZipError::UnsupportedArchive(_)
                    | ZipError::CompressionMethodNotSupported(_)),
                ) => {
                    let hint = "unpack the archive, and give the folder";
                    Err(Fault::bad_file(&label.name, format!("cannot be read: {error}"), hint)
                        .into())
                }
                Err(error) => Err(Fault::damaged(&label.name, WHAT, error).into()),
            };
            // If the archive under the member has failed, no other member can be read.
            watch.check(&label.name, WHAT)?;
            go_on_after(file, read)?;
        }
        Ok(())
    }
}
