//! Streams the members of archives, in their stored order. Nothing is written to disk.

mod tar;
mod zip;

use std::io::Read;

pub(super) use self::tar::is_tar;
pub(super) use self::zip::ZipMembers;

use super::list::{Splits, refuse_unread};
use super::stream::{COMPRESSED, Compression, Stream};
use super::{Emit, Expected, Fault, Label, Part, Piece, Reader, Stop, Task};
use crate::Error;
use crate::io::stored::Stored;

const MAX_DEPTH: usize = 4;
/// A compressed member up to this size is read whole, so that another thread can decode it.
const MAX_HANDED_OVER_BYTES: u64 = 32 << 20;
const LINKS: &str = "links";

impl Reader<'_> {
    /// The label of the member at `path`, if it is to be read.
    fn member_label(
        &self,
        archive: &Label,
        path: &str,
        splits: &mut Splits,
    ) -> Result<Option<Label>, Error> {
        // Windows programs write backslashes, and `tar .` writes a dot.
        let path = path.replace('\\', "/");
        let path = path.trim_start_matches("./").trim_start_matches('/');
        let label =
            self.selection.choose(&format!("{}/{path}", archive.name), path, archive.is_included);
        let Some(label) = label else {
            return Ok(None);
        };
        self.add_member(&archive.name, path, label.expected, splits)?;
        Ok(Some(Label { depth: archive.depth + 1, is_counted: false, ..label }))
    }

    fn read_member(
        &self,
        label: Label,
        size: u64,
        mut bytes: Stream,
        emit: Emit,
    ) -> Result<(), Stop> {
        refuse_unread(&label.name).map_err(Fault::unreadable)?;
        let is_slow =
            label.expected == Expected::Archive || Compression::is_claimed_by(&label.name);
        if !is_slow || size > MAX_HANDED_OVER_BYTES {
            return self.read_stream(&label, bytes, emit);
        }
        let mut claim = self.claim(&label, "this compressed member");
        claim.set(size)?;
        let mut held = Vec::with_capacity(size as usize);
        let read = bytes.by_ref().take(size + 1).read_to_end(&mut held);
        if read.map_err(|error| Fault::from_io(&label.name, COMPRESSED, error))? as u64 != size {
            return Err(
                Fault::damaged(&label.name, "the member", "its size is not as listed").into()
            );
        }
        emit(Piece::Task(Task { label, part: Part::Whole(Stored::Memory(held.into())) }))
    }
}

/// A fault in a member leaves the others readable, unless the archive under it has failed.
fn go_on_after(
    member: Result<(), Stop>,
    archive: Result<(), Fault>,
    emit: Emit,
) -> Result<(), Stop> {
    archive?;
    match member {
        Err(Stop::Fault(fault)) => emit(Piece::Fault(fault)),
        other => other,
    }
}

fn check_depth(archive: &Label) -> Result<(), Error> {
    if archive.depth < MAX_DEPTH {
        return Ok(());
    }
    let message = format!("is an archive nested deeper than the limit of {MAX_DEPTH}");
    Err(Error::input(
        &archive.name,
        message,
        "unpack the outer archive, or leave this one out with --exclude",
    ))
}
