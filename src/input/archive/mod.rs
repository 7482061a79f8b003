//! Streams the members of archives, in their stored order. Nothing is written to disk.

pub(super) mod tar;
pub(super) mod zip;

use std::io::Read;

use super::list::{Splits, refuse_unread};
use super::stream::{COMPRESSED, Compression, Stream};
use super::{Expected, Fault, FileReader, Label, Part, Piece, Stop};
use crate::Error;
use crate::io::stored::Stored;

const MAX_DEPTH: usize = 4;
/// A compressed member up to this size is read whole, so that another thread can decode it.
const MAX_HANDED_OVER_BYTES: u64 = 32 << 20;

/// The label of the member at `path`, if it is to be read. A link never is.
fn member_label(
    FileReader { reader, label: archive, .. }: &FileReader,
    path: &str,
    is_link: bool,
    splits: &mut Splits,
) -> Result<Option<Label>, Error> {
    // Windows programs write backslashes, and `tar .` writes a dot.
    let path = path.replace('\\', "/");
    let path = path.trim_start_matches("./").trim_start_matches('/');
    let name = format!("{}/{path}", archive.name);
    let Some(label) = reader.selection.choose(&name, path, archive.is_included) else {
        return Ok(None);
    };
    reader.add_member(&archive.name, path, label.expected, splits)?;
    if is_link {
        reader.selection.pass_over("links", &name);
        return Ok(None);
    }
    Ok(Some(Label { depth: archive.depth + 1, is_counted: false, ..label }))
}

fn read_member(member: &mut FileReader, size: u64, mut bytes: Stream) -> Result<(), Stop> {
    let name = member.name();
    refuse_unread(name).map_err(Fault::unreadable)?;
    let is_slow = member.label.expected == Expected::Archive || Compression::is_claimed_by(name);
    if !is_slow || size > MAX_HANDED_OVER_BYTES {
        return member.read_stream(bytes);
    }
    let mut claim = member.claim("this compressed member");
    claim.set(size)?;
    let mut held = Vec::with_capacity(size as usize);
    let read = bytes.by_ref().take(size + 1).read_to_end(&mut held);
    if read.map_err(|error| Fault::from_io(name, COMPRESSED, error))? as u64 != size {
        return Err(Fault::damaged(name, "the member", "its size is not as listed").into());
    }
    member.emit_task(Part::Whole(Stored::Memory(held.into())))
}

/// Hands out a member's fault, since that leaves the other members readable.
fn go_on_after(archive: &mut FileReader, member: Result<(), Stop>) -> Result<(), Stop> {
    match member {
        Err(Stop::Fault(fault)) => (archive.emit)(Piece::Fault(fault)),
        other => other,
    }
}

fn check_depth(archive: &Label) -> Result<(), Error> {
    if archive.depth < MAX_DEPTH {
        return Ok(());
    }
    let message = format!("is an archive nested deeper than the limit of {MAX_DEPTH}");
    let hint = "unpack the outer archive, or leave this one out with --exclude";
    Err(Error::input(&archive.name, message, hint))
}
