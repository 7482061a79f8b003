//! Common Crawl's WET files: WARC records that hold the text of web pages.
//!
//! ```text
//! WARC/1.0␍␊
//! WARC-Type: conversion␍␊      the headers are the record's fields
//! Content-Length: 5␍␊
//! ␍␊
//! Hello␍␊                      the body is its field "text"
//! ␍␊
//! ```

use super::batch::{Records, Visitor};
use super::fault::Problem;
use super::fields::{Field, FieldList, is_alike};
use super::record::{FieldValue, Lookup, Record};
use super::stream::Peeked;
use super::stream::framed::{self, Frame, Framed, Framing};
use super::{FileReader, Stop};
use crate::Result;
use crate::base::words::{counted, quoted};
use crate::job::TEXT_FIELD;

/// How each record begins.
pub(super) const MAGIC: &[u8] = b"WARC/1.";
const MAX_HEADER_BYTES: usize = 64 << 10;
/// The standard ends a record with two CRLFs. Some programs write two line feeds.
const RECORD_ENDS: [&[u8]; 2] = [b"\r\n\r\n", b"\n\n"];
const HINT: &str = "download the file again; --on-error skip keeps the records before this point";

struct WetRecord<'a> {
    headers: &'a str,
    body: &'a str,
}

struct WetFraming;

struct WetRecords(Framed);

pub(super) fn read(file: &mut FileReader, content: Peeked) -> Result<(), Stop> {
    // A record's length counts its bytes as they are stored, which are always UTF-8.
    let text = if content.head.starts_with(MAGIC) { content.all } else { file.decoded(content)? };
    framed::read(file, text, &mut WetFraming, 1).map(drop)
}

impl Records for WetRecords {
    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn visit(self: Box<Self>, visitor: &mut Visitor) -> Result<()> {
        self.0.visit_each(visitor, |record, line, visitor| {
            let body_start = body_start(record.as_bytes()).expect("it was framed before");
            let (headers, body) = record.split_at(body_start);
            visitor.visit_record(&WetRecord { headers, body }, line)
        })
    }
}

/// The offset after the empty line that ends the headers.
fn body_start(record: &[u8]) -> Option<usize> {
    let headers = &record[..record.len().min(MAX_HEADER_BYTES)];
    memchr::memchr_iter(b'\n', headers).find_map(|at| match headers[at + 1..] {
        [b'\n', ..] => Some(at + 2),
        [b'\r', b'\n', ..] => Some(at + 3),
        _ => None,
    })
}

fn names_and_values(headers: &str) -> impl Iterator<Item = (&str, &str)> {
    headers
        .lines()
        .filter_map(|line| line.split_once(':'))
        .map(|(name, value)| (name, value.trim()))
}

fn header<'a>(headers: &'a str, wanted: &str) -> Option<&'a str> {
    names_and_values(headers).find(|(name, _)| is_alike(name, wanted)).map(|(_, value)| value)
}

impl Framing for WetFraming {
    fn next(&mut self, bytes: &[u8], at_end: bool) -> Frame {
        let broken = |message: &str| Frame::Broken(0, Problem::new(message, HINT));
        let unfinished =
            || if at_end { broken("the WET file is cut short") } else { Frame::NeedsMore };
        if let gap @ 1.. = bytes.len() - bytes.trim_ascii_start().len() {
            return Frame::Gap(gap);
        }
        if !bytes.starts_with(&MAGIC[..MAGIC.len().min(bytes.len())]) {
            return broken("a WARC record should begin here, but none does");
        }
        let Some(body_start) = body_start(bytes) else {
            if bytes.len() < MAX_HEADER_BYTES {
                return unfinished();
            }
            let limit = counted(MAX_HEADER_BYTES as u64, "byte");
            return broken(&format!("a record's headers are longer than the limit of {limit}"));
        };
        let headers = String::from_utf8_lossy(&bytes[..body_start]);
        let length = header(&headers, "Content-Length").and_then(|length| length.parse().ok());
        let Some(end) = length.and_then(|length| body_start.checked_add(length)) else {
            return broken("the record has no valid Content-Length");
        };
        let kind = header(&headers, "WARC-Type").unwrap_or_default();
        if !is_alike(kind, "conversion") && !is_alike(kind, "warcinfo") {
            let message =
                format!("holds a WARC record of the type {}, which is no text", quoted(kind));
            let hint = "give the crawl's .wet files, which hold the text of its pages";
            return Frame::Broken(0, Problem::new(message, hint));
        }
        let Some(after) = bytes.get(end..) else { return unfinished() };
        if !RECORD_ENDS.iter().any(|mark| after.starts_with(mark)) {
            if !RECORD_ENDS.iter().any(|mark| mark.starts_with(after)) {
                let message = "the record does not end where its Content-Length says; a program \
                               may have changed its line breaks or its encoding";
                return broken(message);
            }
            if !at_end {
                return Frame::NeedsMore;
            }
        }
        if is_alike(kind, "conversion") { Frame::Record(end) } else { Frame::Gap(end) }
    }

    fn records(&self, framed: Framed) -> Box<dyn Records> {
        Box::new(WetRecords(framed))
    }
}

impl Record for WetRecord<'_> {
    fn get<'t>(&'t self, Lookup { name, .. }: Lookup<'_, 't>) -> Result<FieldValue<'t>, Problem> {
        let value =
            if is_alike(name, TEXT_FIELD) { Some(self.body) } else { header(self.headers, name) };
        Ok(value.map_or(FieldValue::Absent, FieldValue::Text))
    }

    fn fields(&self) -> FieldList {
        let names = names_and_values(self.headers).map(|(name, _)| name);
        FieldList::of_record([TEXT_FIELD].into_iter().chain(names).map(Field::text).collect())
    }
}
