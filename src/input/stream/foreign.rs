//! Says what a file really is, when it is not what its name claims.

use super::Compression;
use crate::job::InputFormat;
use crate::{Error, Result};

/// `head` is the start of content that is no archive or table, after any decompression.
pub fn check(name: &str, head: &[u8], format: InputFormat) -> Result<()> {
    match format {
        InputFormat::Parquet => return Err(not_a(name, head, "Parquet file")),
        InputFormat::Arrow if head.starts_with(b"FEA1") => {
            let hint = "read it with pyarrow.feather, and save it again";
            let message = "is Feather version 1, which tokmill does not read";
            return Err(Error::input(name, message, hint));
        }
        InputFormat::Arrow => return Err(not_a(name, head, "file of Arrow IPC")),
        InputFormat::Text | InputFormat::Lines => check_pointer(name, head)?,
        // A page can be a text, but never a record.
        _ => check_download(name, head)?,
    }
    let (kind, hint) = match head {
        [b'%', b'P', b'D', b'F', b'-', ..] => ("a PDF", "extract its text first"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("an Office file", "save it as CSV or plain text first"),
        _ if matches!(Compression::of("", head), Ok(Some(_))) => {
            ("compressed twice", "decompress it once first")
        }
        _ => return Ok(()),
    };
    Err(Error::input(name, format!("is {kind}, which tokmill does not read"), hint))
}

/// The error for a file that lacks the first bytes of its `kind`.
pub fn not_a(name: &str, head: &[u8], kind: &str) -> Error {
    check_download(name, head).err().unwrap_or_else(|| {
        let message = match head.len() {
            0 => "is empty".into(),
            _ => format!("is not a {kind}, or is cut short"),
        };
        Error::input(name, message, "download it again or, if it is some other kind, rename it")
    })
}

/// Refuses what a failed download leaves in place of a file.
pub fn check_download(name: &str, head: &[u8]) -> Result<()> {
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
pub fn is_binary(head: &[u8]) -> bool {
    let nuls = head.iter().filter(|&&byte| byte == 0).count();
    nuls >= 3 && nuls * 8 > head.len()
}
