//! Zip archives. Members are compressed one by one, so runs of them are tasks of their own.

use std::ops::Range;
use std::sync::Arc;

use zip::read::ZipArchiveMetadata;
use zip::result::ZipError;
use zip::{CompressionMethod as Method, ZipArchive, ZipReadOptions};

use super::{LINKS, check_depth, go_on_after};
use crate::input::fault::{Problem, Watch};
use crate::input::list::Splits;
use crate::input::{Emit, Fault, Label, Part, Piece, Reader, Stop, Task};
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
    /// Where they lie in the archive.
    pub bytes: Range<u64>,
}

impl Reader<'_> {
    pub(in crate::input) fn read_zip(
        &self,
        label: &Label,
        stored: &Stored,
        emit: Emit,
    ) -> Result<(), Stop> {
        check_depth(label)?;
        let (name, watch) = (&*label.name, Watch::default());
        let damaged =
            |error: ZipError| watch.explain(name, WHAT, format!("{error}; it may be cut short"));
        let claiming = Claiming::new(self.claim(label, "its list of members"));
        let bytes = watch.over(claiming.over(stored.cursor(), DIRECTORY_FACTOR));
        let archive = ZipArchive::new(bytes).map_err(damaged)?;
        watch.check(name, WHAT)?;
        if archive.has_duplicate_names() {
            let problem =
                Problem::new("has several members with one name", "unpack it, and give the folder");
            return Err(problem.in_file(name).into());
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
            let member =
                if entry.is_dir() { None } else { self.member_label(label, &path, &mut splits)? };
            let Some(member) = member else { continue };
            if entry.is_symlink() {
                self.selection.pass_over(LINKS, &member.name);
                continue;
            }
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
        self.note_doubt(name, &splits);
        let to_read = tasks
            .iter()
            .fold(0, |sum, task| (task.bytes.end - task.bytes.start).saturating_add(sum));
        self.advance(label, stored.size().unwrap_or(0).saturating_sub(to_read));
        tasks.into_iter().try_for_each(|task| {
            emit(Piece::Task(Task { label: label.clone(), part: Part::ZipMembers(task) }))
        })
    }

    pub(in crate::input) fn read_zip_members(
        &self,
        label: &Label,
        task: ZipMembers,
        emit: Emit,
    ) -> Result<(), Stop> {
        let (mut cursor, watch) = (task.stored.cursor(), Watch::default());
        cursor.plan(task.bytes);
        let mut bytes = watch.over(self.progress.counting(cursor, label.is_counted));
        for (index, member) in task.members {
            let (entry, name) = (task.directory.entry(index), member.name.clone());
            let read = match entry
                .and_then(|entry| entry.with_reader(&mut bytes, ZipReadOptions::new()))
            {
                Ok(file) => {
                    let mut claim = self.claim(&member, "the window of its compression");
                    if !matches!(
                        file.compression(),
                        Method::Stored | Method::Deflated | Method::Deflate64
                    ) {
                        claim.set(file.size().min(WINDOW_BYTES))?;
                    }
                    self.read_member(member, file.size(), Box::new(file), emit)
                }
                Err(
                    error @ (ZipError::UnsupportedArchive(_)
                    | ZipError::CompressionMethodNotSupported(_)),
                ) => {
                    let problem = Problem::new(
                        format!("cannot be read: {error}"),
                        "unpack the archive, and give the folder",
                    );
                    Err(problem.in_file(&member.name).into())
                }
                Err(error) => Err(Fault::damaged(&member.name, WHAT, error).into()),
            };
            go_on_after(read, watch.check(&name, WHAT), emit)?;
        }
        Ok(())
    }
}
