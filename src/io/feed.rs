//! Documents that the calling program hands over, in place of a file.
//!
//! The run asks for each batch, and the caller makes it on its own thread. So nothing is drawn from
//! an iterator before the settings are checked, and only a few batches more than are used.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, Once};

use arrow_array::RecordBatch;

use crate::{Error, Result};

/// What stands for such an input in the settings: of training, and of validation.
pub const FEED_NAMES: [&str; 2] = ["<iterable>", "<val iterable>"];
/// So that the caller makes one batch while the run works on another.
const BATCHES_AHEAD: usize = 3;
const FAILED: &str = "raised an exception";

/// The answer to one request.
pub enum Fed {
    /// Texts and records, for `build`.
    Items(Items),
    /// Rows of a table, for `build`.
    Rows(RecordBatch),
    /// For `convert`.
    Arrays(Vec<IdArray>),
    /// There is no more.
    End,
    /// The caller cannot go on, and knows why.
    Failed,
}

/// What the bytes of an item are.
#[derive(Clone, Copy, PartialEq)]
pub enum ItemKind {
    /// A text, which should be UTF-8.
    Text,
    /// A text in which half of a surrogate pair became U+FFFD.
    MendedText,
    /// A JSON object.
    Record,
    /// Why the item is none of these.
    Refused,
}

/// Items back to back.
#[derive(Default)]
pub struct Items {
    /// The open item is appended here.
    pub bytes: Vec<u8>,
    ends: Vec<(ItemKind, usize)>,
}

impl Items {
    /// Makes an item of what was appended since the last.
    pub fn close(&mut self, kind: ItemKind) {
        self.ends.push((kind, self.bytes.len()));
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn get(&self, at: usize) -> (ItemKind, &[u8]) {
        let (start, (kind, end)) =
            (at.checked_sub(1).map_or(0, |at| self.ends[at].1), self.ends[at]);
        (kind, &self.bytes[start..end])
    }
}

/// One document's ids, as yet unchecked.
pub struct IdArray {
    /// Each is a little-endian `i64`.
    pub ids: Vec<u8>,
    /// A byte for each: 1 to train on it, and else 0.
    pub mask: Option<Vec<u8>>,
}

pub(crate) struct Feed {
    pub name: Arc<str>,
    ask: Box<dyn Fn() + Send + Sync>,
    first_requests: Once,
    answers: Mutex<Receiver<Fed>>,
}

impl Feed {
    /// Each call of `ask` is to be answered through the sender.
    pub fn new(name: &str, ask: impl Fn() + Send + Sync + 'static) -> (Arc<Self>, Sender<Fed>) {
        let (sender, answers) = mpsc::channel();
        let (name, ask, answers) = (name.into(), Box::new(ask), answers.into());
        (Arc::new(Self { name, ask, first_requests: Once::new(), answers }), sender)
    }

    /// Never [`Fed::Failed`], which is an error.
    pub fn next(&self) -> Result<Fed> {
        self.first_requests.call_once(|| (0..BATCHES_AHEAD).for_each(|_| (self.ask)()));
        match self.answers.lock().unwrap().recv().map_err(|_| Error::Interrupted)? {
            Fed::Failed => Err(Error::input(&self.name, FAILED, "mend it")),
            Fed::End => Ok(Fed::End),
            more => {
                (self.ask)();
                Ok(more)
            }
        }
    }
}

impl std::fmt::Debug for Feed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.name)
    }
}

/// The place in [`FEED_NAMES`] of the input whose [`Fed::Failed`] this error is.
pub fn failed_feed(error: &Error) -> Option<usize> {
    let Error::Input { path, message, .. } = error else {
        return None;
    };
    FEED_NAMES.iter().position(|name| name == path && message == FAILED)
}
