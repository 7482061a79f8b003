//! What can go wrong while reading, and whether `--on-error skip` may pass over it.

use std::fmt::Display;
use std::io;

use crate::Error;
use crate::base::words::counted;
use crate::filter::Reason;

const DAMAGE_HINT: &str =
    "download or copy the file again; --on-error skip keeps what came before this point";

/// Something that could not be read.
#[derive(Debug)]
pub(crate) struct Fault {
    pub error: Error,
    /// How the fault is counted under `--on-error skip`; `None` if it stops the run even then.
    pub reason: Option<Reason>,
}

/// Why a task ends early.
#[derive(Debug)]
pub(crate) enum Stop {
    /// A limit is met, or something earlier has failed.
    Unwanted,
    Fault(Fault),
}

/// What is wrong with a record.
#[derive(Debug)]
pub(super) struct Problem {
    pub message: String,
    pub hint: String,
    cause: Cause,
}

#[derive(Debug)]
enum Cause {
    /// The data is bad, and `--on-error skip` passes over it.
    Data,
    /// The data is sound, and the flags must change. Skipping would lose good records.
    Settings,
    /// The system has failed, as when memory runs out.
    System(Box<Error>),
}

impl Problem {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into(), cause: Cause::Data }
    }

    /// Makes the problem stop the run even under `--on-error skip`.
    pub fn of_settings(self) -> Self {
        Self { cause: Cause::Settings, ..self }
    }

    /// Rewrites the message and the hint. An empty `hint` keeps the old one.
    pub fn reworded(self, message: impl FnOnce(&str) -> String, hint: &str) -> Self {
        let hint = if hint.is_empty() { self.hint } else { hint.into() };
        Self { message: message(&self.message), hint, cause: self.cause }
    }

    pub fn in_record(self, name: &str, line: u64) -> Fault {
        let Fault { error, reason } = self.in_file(name);
        Fault { error, reason: reason.and(Some(Reason::BadRecord)) }.on_line(line)
    }

    pub fn in_file(self, name: &str) -> Fault {
        match self.cause {
            Cause::Data => Fault::unreadable(Error::input(name, self.message, self.hint)),
            Cause::Settings => Error::input(name, self.message, self.hint).into(),
            Cause::System(error) => (*error).into(),
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self { cause: Cause::System(error.into()), ..Self::new("", "") }
    }
}

impl Fault {
    pub fn bad_record(origin: &str, message: impl Into<String>, hint: &str) -> Self {
        Self { error: Error::input(origin, message, hint), reason: Some(Reason::BadRecord) }
    }

    /// The fault of a file that `--on-error skip` passes over, from this point on.
    pub(super) fn bad_file(name: &str, message: impl Into<String>, hint: &str) -> Self {
        Self::unreadable(Error::input(name, message, hint))
    }

    pub(super) fn unreadable(error: Error) -> Self {
        Self { error, reason: Some(Reason::UnreadableFile) }
    }

    /// `what` is the kind of data, such as "the tar archive".
    pub(super) fn damaged(name: &str, what: &str, cause: impl Display) -> Self {
        // Decoders can quote any amount of the damage.
        let cause: String = cause.to_string().chars().take(200).collect();
        Self::bad_file(name, format!("{what} is damaged: {cause}"), DAMAGE_HINT)
    }

    pub(super) fn cut_short(name: &str, what: &str) -> Self {
        Self::bad_file(name, format!("{what} is cut short"), DAMAGE_HINT)
    }

    /// Errors of the system or the network may pass, so they are never skipped. All others come
    /// from decoding `what`.
    pub(super) fn from_io(name: &str, what: &str, error: io::Error) -> Self {
        match error.downcast::<Error>() {
            Ok(error) => error.into(),
            Err(source) if source.raw_os_error().is_some() => {
                Error::Io { path: name.into(), action: "read it", source }.into()
            }
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Self::cut_short(name, what)
            }
            Err(error) => Self::damaged(name, what, error),
        }
    }

    pub(super) fn too_long(name: &str, limit_bytes: u64) -> Self {
        let message =
            format!("a document is longer than the limit of {}", counted(limit_bytes, "byte"));
        let hint = "raise --max-document-bytes; or, if it is plain text that holds many documents, \
                    divide it with --separator";
        Error::input(name, message, hint).into()
    }

    pub fn on_line(mut self, number: u64) -> Self {
        if let Error::Input { line, .. } = &mut self.error {
            *line = Some(number);
        }
        self
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, reason: None }
    }
}

impl<T: Into<Fault>> From<T> for Stop {
    fn from(fault: T) -> Self {
        Self::Fault(fault.into())
    }
}
