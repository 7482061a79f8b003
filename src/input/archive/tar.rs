//! Tar archives, also several that were joined in one file.

use std::io::{self, BufRead, BufReader};

use tar::{Archive, EntryType, Header};

use super::{check_depth, go_on_after, member_label, read_member};
use crate::input::list::Splits;
use crate::input::stream::{Stream, skip_zeros};
use crate::input::watch::{MustGoOn, Watch};
use crate::input::{Fault, FileReader, Stop};

const WHAT: &str = "the tar archive";
const BUFFER_BYTES: usize = 64 << 10;

/// Old archives have no magic word, but every header has a checksum. An empty one is all zeros.
pub(in crate::input) fn is_tar(head: &[u8], is_named_so: bool) -> bool {
    let Some(block) = head.first_chunk::<512>() else {
        return false;
    };
    let mut header = Header::from_byte_slice(block).clone();
    let stored = header.cksum().ok();
    header.set_cksum();
    let has_checksum = stored.is_some() && stored == header.cksum().ok() && block.contains(&0);
    has_checksum || (is_named_so && *block == [0; 512])
}

pub fn read(file: &mut FileReader, bytes: Stream) -> Result<(), Stop> {
    check_depth(file.label)?;
    let (mut bytes, mut splits) =
        (BufReader::with_capacity(BUFFER_BYTES, bytes), Splits::default());
    // Reading to the very end also checks the checksum of a compressed archive.
    while skip_zeros(&mut bytes).map_err(|error| Fault::from_io(file.name(), WHAT, error))? {
        read_members(file, &mut bytes, &mut splits)?;
    }
    file.reader.note_doubt(file.name(), &splits);
    Ok(())
}

/// Reads up to the block of zeros that ends an archive.
fn read_members(
    file: &mut FileReader,
    bytes: impl BufRead,
    splits: &mut Splits,
) -> Result<(), Stop> {
    let (name, watch) = (file.name(), Watch::default());
    let damaged = |error: io::Error| watch.explain(name, WHAT, error);
    let mut archive = Archive::new(watch.over(MustGoOn(bytes)));
    for member in archive.entries().map_err(damaged)? {
        let member = member.map_err(damaged)?;
        let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        let kind = member.header().entry_type();
        let is_link = matches!(kind, EntryType::Link | EntryType::Symlink);
        let is_file =
            matches!(kind, EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse);
        if !(is_file || is_link) || path.ends_with('/') {
            continue;
        }
        let Some(label) = member_label(file, &path, is_link, splits)? else { continue };
        let read = read_member(&mut file.with_label(&label), member.size(), Box::new(member));
        // If the archive under the member has failed, no other member can be read.
        watch.check(&label.name, WHAT)?;
        go_on_after(file, read)?;
    }
    Ok(())
}
