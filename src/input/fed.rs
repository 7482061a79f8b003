//! Reads what the calling program [hands over](crate::io::feed). Items count from 1, as lines do.

use std::sync::atomic::Ordering::Relaxed;

use super::batch::{Content, Visitor};
use super::fault::Problem;
use super::record::Scratch;
use super::{Emit, Label, Outcome, Reader, Stop, Text};
use crate::Result;
use crate::io::feed::{Fed, Feed, ItemKind, Items};

impl Reader<'_> {
    pub(super) fn read_fed(&self, label: &Label, feed: &Feed, emit: Emit) -> Result<(), Stop> {
        self.records_seen.store(true, Relaxed);
        let (mut items_before, mut items_label) = (0, None);
        loop {
            let (count, bytes) = match feed.next()? {
                Fed::Items(items) => {
                    let size = (items.count(), items.bytes.len());
                    let label =
                        items_label.get_or_insert_with(|| self.with_fields_in(&items.bytes, label));
                    emit(label.batch(Content::Items { items, items_before }, false))?;
                    size
                }
                Fed::Rows(rows) => {
                    (rows.num_rows(), self.emit_fed_rows(label, &rows, items_before, emit)?)
                }
                _ => return Ok(()),
            };
            items_before += count as u64;
            self.progress.advance(bytes as u64);
        }
    }

    pub(super) fn visit_items(
        &self,
        items: &Items,
        items_before: u64,
        scratch: &mut Scratch,
        visitor: &mut Visitor,
    ) -> Result<()> {
        (0..items.count()).try_for_each(|at| {
            let ((kind, bytes), number) = (items.get(at), items_before + at as u64 + 1);
            if let Err(fault) = self.check_length(bytes, visitor.origin, number) {
                return visitor.fault(number, fault);
            }
            match simdutf8::basic::from_utf8(bytes) {
                Ok(json) if kind == ItemKind::Record => {
                    self.visit_json_line(json, number, scratch, visitor)
                }
                Ok(text) => visitor.record(number, self.outcome_of_item(kind, text)),
                Err(_) => {
                    let hint = "decode them, or pass --on-error skip";
                    visitor.record(number, Err(Problem::new("the bytes are not valid UTF-8", hint)))
                }
            }
        })
    }

    fn outcome_of_item<'t>(&self, kind: ItemKind, text: &'t str) -> Result<Outcome<'t>, Problem> {
        match kind {
            ItemKind::Refused => Err(Problem::new(
                text,
                "yield strings, dicts or Arrow batches, or pass --on-error skip; files go in a list",
            )),
            _ if let Some(flag) = self.flag_for_fields() => Err(Problem::new(
                format!("the item is a string, which has no fields for {flag}"),
                format!("yield dicts, or drop {flag}"),
            )),
            _ => {
                let has_lone_surrogates = kind == ItemKind::MendedText;
                Ok(Outcome::Text(Text { text, has_lone_surrogates, ..Text::default() }))
            }
        }
    }
}
