//! Says what a file really is, when it is not what its name claims.

use super::Compression;
use crate::config::InputFormat;
use crate::{Error, Result};

/// `head` is the start of the content, after any decompression.
pub(super) fn check(name: &str, head: &[u8], format: InputFormat) -> Result<()> {
    // A page can be a text, but never a record.
    if format == InputFormat::Jsonl {
        check_download(name, head)?;
    }
    check_pointer(name, head)?;
    let kind = match head {
        [b'P', b'A', b'R', b'1', 0x15, ..] => "a Parquet file",
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => "an Arrow file",
        [b'P', b'K', 3, 4, ..] => "a zip archive",
        [b'%', b'P', b'D', b'F', b'-', ..] => "a PDF",
        _ if matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")) && head.contains(&0) => {
            "a tar archive"
        }
        _ if matches!(Compression::of("", head), Ok(Some(_))) => "compressed twice",
        _ => return Ok(()),
    };
    let hint = "unpack it or convert it to JSON Lines or plain text first";
    Err(Error::input(name, format!("is {kind}, which tokmill does not read"), hint))
}

/// Refuses what a failed download leaves in place of a file.
pub(super) fn check_download(name: &str, head: &[u8]) -> Result<()> {
    check_pointer(name, head)?;
    let start = head.trim_ascii_start().to_ascii_lowercase();
    if start.starts_with(b"<!doctype html") || start.starts_with(b"<html") {
        let hint = "the server probably sent an error or login page; download the file again";
        return Err(Error::input(name, "is an HTML page", hint));
    }
    Ok(())
}

fn check_pointer(name: &str, head: &[u8]) -> Result<()> {
    if head.starts_with(b"version https://git-lfs.github.com/spec/") {
        let hint = "fetch the real file with git lfs pull";
        return Err(Error::input(name, "is a Git LFS pointer, not the file itself", hint));
    }
    Ok(())
}

/// NUL is valid UTF-8 and strays into real text, but never makes up this much of it.
pub(super) fn is_binary(head: &[u8]) -> bool {
    let nuls = head.iter().filter(|&&byte| byte == 0).count();
    nuls >= 3 && nuls * 8 > head.len()
}
