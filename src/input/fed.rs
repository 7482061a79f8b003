//! Reads what the calling program [hands over](crate::io::feed). Items count from 1, as lines do.

use std::sync::atomic::Ordering::Relaxed;

use super::batch::{Records, Visitor};
use super::fault::Problem;
use super::{FileReader, Outcome, Reader, Stop, Text, json, table};
use crate::Result;
use crate::io::feed::{Fed, Feed, ItemKind, Items};

struct FedItems {
    items: Items,
    items_before: u64,
}

pub(super) fn read(file: &mut FileReader, feed: &Feed) -> Result<(), Stop> {
    let FileReader { reader, label, .. } = *file;
    reader.records_seen.store(true, Relaxed);
    let (mut items_before, mut items_label) = (0, None);
    loop {
        let (count, bytes) = match feed.next()? {
            Fed::Items(items) => {
                let size = (items.count(), items.bytes.len());
                let label =
                    items_label.get_or_insert_with(|| reader.with_fields_in(&items.bytes, label));
                let items = Box::new(FedItems { items, items_before });
                file.with_label(label).emit_batch(items, false)?;
                size
            }
            Fed::Rows(rows) => (rows.num_rows(), table::emit_fed_rows(file, &rows, items_before)?),
            _ => return Ok(()),
        };
        items_before += count as u64;
        reader.progress.advance(bytes as u64);
    }
}

impl Records for FedItems {
    fn bytes(&self) -> usize {
        self.items.bytes.len() + self.items.count()
    }

    fn visit(self: Box<Self>, visitor: &mut Visitor) -> Result<()> {
        (0..self.items.count()).try_for_each(|at| {
            let ((kind, bytes), number) = (self.items.get(at), self.items_before + at as u64 + 1);
            if let Err(fault) = visitor.check_length(bytes, number) {
                return visitor.sink.fault(number, fault);
            }
            let outcome = match simdutf8::basic::from_utf8(bytes) {
                Ok(json) if kind == ItemKind::Record => {
                    return json::visit_line(json, number, visitor);
                }
                Ok(text) => outcome_of_item(visitor.reader, kind, text),
                Err(_) => {
                    let hint = "decode them, or pass --on-error skip";
                    Err(Problem::new("the bytes are not valid UTF-8", hint))
                }
            };
            visitor.sink.record(number, outcome)
        })
    }
}

fn outcome_of_item<'t>(
    reader: &Reader,
    kind: ItemKind,
    text: &'t str,
) -> Result<Outcome<'t>, Problem> {
    match kind {
        ItemKind::Refused => Err(Problem::new(
            text,
            "yield strings, dicts or Arrow batches, or pass --on-error skip; files go in a list",
        )),
        _ if let Some(flag) = reader.flag_for_fields() => Err(Problem::new(
            format!("the item is a string, which has no fields for {flag}"),
            format!("yield dicts, or drop {flag}"),
        )),
        _ => {
            let has_lone_surrogates = kind == ItemKind::MendedText;
            Ok(Outcome::Text(Text { text, has_lone_surrogates, ..Text::default() }))
        }
    }
}
