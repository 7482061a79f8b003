//! Follows dotted names into a record's lists and maps.
//!
//! With `--text-field paragraphs.context`, a record has a *row* for each of its paragraphs. In a row,
//! any name that begins with `paragraphs.` means that paragraph's field.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::{FieldValue, Lookup, Record, ValueTracker};
use crate::base::words::quoted;
use crate::filter::Reason;
use crate::input::fault::Problem;
use crate::input::fields::is_alike;
use crate::input::{jinja, json};

pub(super) struct Row<'r> {
    pub record: &'r dyn Record,
    pub tracker: &'r mut ValueTracker,
    /// The name of each list that has been entered, outermost first, and this row's element of it.
    entered: Vec<(String, Value)>,
    /// What the record has given for a name. All rows of a record share it, so that a record with
    /// many rows is not parsed for each.
    known: Vec<(String, FieldValue<'static>)>,
    /// The verdict of each condition that all rows share, by the condition's number.
    pub shared_verdicts: Vec<(usize, Option<Reason>)>,
}

impl<'r> Row<'r> {
    pub fn new(record: &'r dyn Record, tracker: &'r mut ValueTracker) -> Self {
        Self {
            record,
            tracker,
            entered: Vec::new(),
            known: Vec::new(),
            shared_verdicts: Vec::new(),
        }
    }

    pub fn enter(&mut self, list_name: &str, element: Value) {
        self.entered.push((list_name.into(), element));
    }

    pub fn leave(&mut self) {
        self.entered.pop();
    }

    /// The innermost list that has been entered and that `name` leads into.
    fn list_around(&self, name: &str) -> Option<&(String, Value)> {
        self.entered.iter().rev().find(|(list, _)| {
            let parts = name.split_at_checked(list.len());
            parts.is_some_and(|(start, rest)| is_alike(start, list) && rest.starts_with('.'))
        })
    }

    /// Whether the record has several rows, which all have the same value under `name`.
    pub fn is_shared(&self, name: &str) -> bool {
        !self.entered.is_empty() && self.list_around(name).is_none()
    }

    /// Finds the field `name`. The search stops short only at a list that has not been entered.
    pub fn get<'t>(&mut self, name: &str, buffer: &'t mut String) -> Result<FieldValue<'t>, Problem>
    where
        'r: 't,
    {
        if let Some((list, element)) = self.list_around(name) {
            return Ok(descend(element.clone(), name, list.len()));
        }
        let known = match self.known.iter().find(|(known, _)| known == name) {
            Some((_, known)) => known.clone(),
            None => {
                let known = match self.record.get(Lookup { name, buffer, tracker: self.tracker })? {
                    FieldValue::Nested { value, name_bytes } => {
                        FieldValue::Nested { value, name_bytes }
                    }
                    found if self.entered.is_empty() => return Ok(found),
                    found => match found.into_value() {
                        Some(value) => FieldValue::Nested { value, name_bytes: name.len() },
                        None => FieldValue::Absent,
                    },
                };
                self.known.push((name.into(), known.clone()));
                known
            }
        };
        Ok(match known {
            FieldValue::Nested { value, name_bytes } => descend(value, name, name_bytes),
            absent => absent,
        })
    }

    /// The value of the field `name`, or `None` if the field is absent.
    pub fn value(&mut self, name: &str) -> Result<Option<Value>, Problem> {
        Ok(match self.get(name, &mut String::new())? {
            FieldValue::Nested { value, name_bytes } => Some(gathered(value, name, name_bytes)),
            found => found.into_value(),
        })
    }

    /// The value of `name`, unless it is absent, null or empty, which a table cannot tell apart.
    pub fn optional(&mut self, name: &str) -> Result<Option<Value>, Problem> {
        Ok(self.value(name)?.filter(|value| !is_missing(value) && value.as_str() != Some("")))
    }

    /// The next list that any of `names` leads through, with its name.
    pub fn list_to_go_through<'n>(
        &mut self,
        names: &'n [String],
    ) -> Result<Option<(&'n str, Value)>, Problem> {
        let mut first: Option<(&str, Value)> = None;
        for name in names {
            if let FieldValue::Nested { value, name_bytes } = self.get(name, &mut String::new())?
                && name_bytes < name.len()
            {
                let list = &name[..name_bytes];
                let (other, _) = first.get_or_insert((list, value));
                if !is_alike(list, other) {
                    let (list, other) = (quoted(list), quoted(other));
                    let message = format!("the fields lead through two lists, {other} and {list}");
                    let hint = "name the fields of one list, or join them with --text-template";
                    return Err(Problem::new(message, hint).of_settings());
                }
            }
        }
        Ok(first)
    }
}

impl FieldValue<'_> {
    fn into_value(self) -> Option<Value> {
        Some(match self {
            Self::Absent => return None,
            Self::Null => ().into(),
            Self::Text(text) => text.into(),
            Self::Scalar(written) => json::scalar(written),
            Self::Nested { value, .. } => value,
        })
    }
}

/// Whether `value` is a null, or the NaN that pandas has for one.
pub(super) fn is_missing(value: &Value) -> bool {
    value.is_none() || (value.is_number() && f64::try_from(value.clone()).is_ok_and(f64::is_nan))
}

/// Follows the rest of `name` from `value`, up to its end or to a list.
fn descend(mut value: Value, name: &str, mut name_bytes: usize) -> FieldValue<'static> {
    while name_bytes < name.len() && value.kind() != ValueKind::Seq {
        if value.is_none() {
            return FieldValue::Null;
        }
        // A dot either reaches into a map or is part of a key.
        let rest = &name[name_bytes + 1..];
        let mut ends = [rest.len()].into_iter().chain(rest.rmatch_indices('.').map(|(at, _)| at));
        let found = ends.find_map(|end| Some((member_in_any_case(&value, &rest[..end])?, end)));
        let Some((member, end)) = found else { return FieldValue::Absent };
        (value, name_bytes) = (member, name_bytes + 1 + end);
    }
    FieldValue::Nested { value, name_bytes }
}

/// What `name` stands for in each element of any list on its way.
pub(super) fn gathered(value: Value, name: &str, name_bytes: usize) -> Value {
    if name_bytes == name.len() {
        return value;
    }
    let of_element = |element| match descend(element, name, name_bytes) {
        FieldValue::Nested { value, name_bytes } => gathered(value, name, name_bytes),
        _ => ().into(),
    };
    jinja::elements(&value).map(of_element).collect()
}

fn member_in_any_case(map: &Value, key: &str) -> Option<Value> {
    if map.kind() != ValueKind::Map {
        return None;
    }
    map.get_attr(key).ok().filter(|value| !value.is_undefined()).or_else(|| {
        let is_wanted = |(name, _): &(Value, Value)| is_alike(name.as_str().unwrap_or(""), key);
        let mut alike = jinja::members(map).filter(is_wanted);
        alike.next().filter(|_| alike.next().is_none()).map(|(_, value)| value)
    })
}
