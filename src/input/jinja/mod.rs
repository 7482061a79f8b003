//! Runs users' Jinja templates within limits on time and memory.
//!
//! minijinja charges one unit of *fuel* for each step and for each 64 bytes that a template makes.
//! Fuel is never given back, so it bounds memory as well as time. A rendering starts with little,
//! and starts over with four times as much while it runs out, so it claims only what it needs.

mod python;
mod small_map;

use minijinja::value::ValueKind;
use minijinja::{Environment, ErrorKind, Value};

use crate::Error;
use crate::base::words::grouped;
use crate::io::memory::Claim;
pub(crate) use python::{environment, json_text};
pub(crate) use small_map::map;

const BYTES_PER_FUEL: u64 = 64;
/// The first attempt fits in a thread's own buffers, and is enough for a usual conversation.
const LEAST_FUEL: u64 = Claim::FREE_BYTES / BYTES_PER_FUEL - 1;
/// The limit for a record is this much, and `FUEL_PER_BYTE` for each of its bytes.
const BASE_FUEL: u64 = 16_000_000;
const FUEL_PER_BYTE: u64 = 16;
const SMALL_FUEL: u64 = 100_000;

/// An environment whose templates cannot run for ever or outgrow `--memory`.
pub(crate) struct Renderer {
    environment: Environment<'static>,
}

/// How much fuel and memory one rendering may use.
pub(crate) enum Allowance<'a> {
    /// The values are few and short, so the limit is so low that it needs no claim.
    Small,
    /// The values were made from a record of about so many bytes.
    Record(u64, &'a mut Claim),
}

pub(crate) enum RenderError {
    /// The template has raised an error, or cannot work with these values.
    Failed(minijinja::Error),
    /// The template has used up this much fuel, which is the limit.
    OverLimit(u64),
    Memory(Error),
}

impl std::fmt::Display for RenderError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Failed(error) => formatter.write_str(&describe(error)),
            Self::OverLimit(fuel) => {
                write!(formatter, "it needs more than the limit of {} steps", grouped(*fuel))
            }
            Self::Memory(error) => error.fmt(formatter),
        }
    }
}

impl Renderer {
    pub fn new(mut environment: Environment<'static>) -> Self {
        environment.set_fuel(Some(LEAST_FUEL));
        Self { environment }
    }

    pub fn has_template(&self, name: &str) -> bool {
        self.environment.get_template(name).is_ok()
    }

    pub fn render(
        &self,
        name: &str,
        context: &Value,
        allowance: Allowance,
    ) -> Result<String, RenderError> {
        let (limit, mut claim) = match allowance {
            Allowance::Small => (SMALL_FUEL, None),
            Allowance::Record(bytes, claim) => (BASE_FUEL + FUEL_PER_BYTE * bytes, Some(claim)),
        };
        let render =
            |environment: &Environment| environment.get_template(name)?.render(context.clone());
        let mut fuel = LEAST_FUEL;
        let mut rendered = render(&self.environment);
        while rendered.as_ref().is_err_and(is_out_of_fuel) {
            if fuel == limit {
                return Err(RenderError::OverLimit(limit));
            }
            fuel = limit.min(4 * fuel);
            if let Some(claim) = &mut claim {
                claim.grow_to(fuel * BYTES_PER_FUEL).map_err(RenderError::Memory)?;
            }
            let mut environment = self.environment.clone();
            environment.set_fuel(Some(fuel));
            rendered = render(&environment);
        }
        rendered.map_err(RenderError::Failed)
    }
}

/// A macro or a filter may wrap the error in one of its own.
fn is_out_of_fuel(error: &minijinja::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    error.kind() == ErrorKind::OutOfFuel || cause.is_some_and(is_out_of_fuel)
}

/// What went wrong, and on which line of the template.
pub(crate) fn describe(error: &minijinja::Error) -> String {
    let what = error.detail().map_or(error.kind().to_string(), Into::into);
    error.line().map_or(what.clone(), |line| format!("{what} (its line {line})"))
}

/// The keys and values of a map.
pub(crate) fn members(map: &Value) -> impl Iterator<Item = (Value, Value)> {
    let member = |key: Value| {
        let value = map.get_item(&key).unwrap_or_default();
        (key, value)
    };
    elements(map).map(member)
}

/// The elements of a list.
pub(crate) fn elements(list: &Value) -> impl Iterator<Item = Value> + use<> {
    list.try_iter().into_iter().flatten()
}

/// The value of a map under `key`, unless that is absent or null.
pub(crate) fn member(map: &Value, key: &str) -> Option<Value> {
    map.get_attr(key).ok().filter(|value| !value.is_undefined() && !value.is_none())
}

/// About the length that `value` has as JSON.
pub(crate) fn size_of(value: &Value) -> u64 {
    4 + match value.kind() {
        ValueKind::Map => members(value).map(|(key, value)| size_of(&key) + size_of(&value)).sum(),
        ValueKind::Seq => elements(value).map(|element| size_of(&element)).sum(),
        _ => value.as_str().map_or(0, str::len) as u64,
    }
}
