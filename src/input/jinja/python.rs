//! What transformers gives a template, with the results that it has in Python.

use std::fmt::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, StringInput, ValueKind};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, Value};

use super::{BYTES_PER_FUEL, members};
use crate::filter::clean;

/// What `strftime_now` gives, so that any day gives the same bytes. Llama 3 falls back on it too.
const DATE: &str = "2024-07-26";

pub(crate) fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    environment.set_syntax(syntax.expect("its delimiters are the usual ones"));
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |message: String| Err::<(), _>(failure(message)));
    environment.add_function("strftime_now", strftime);
    environment.add_filter("tojson", to_json);
    environment.add_filter("trim", trim);
    let has_elements = |value: &Value| {
        matches!(
            value.kind(),
            ValueKind::String | ValueKind::Seq | ValueKind::Map | ValueKind::Undefined
        )
    };
    environment.add_test("sequence", has_elements);
    environment.add_test("iterable", move |value: &Value| {
        has_elements(value) || value.kind() == ValueKind::Iterable
    });
    environment
}

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

fn strftime(format: &str) -> Result<String, Error> {
    let date: chrono::NaiveDate = DATE.parse().expect("it is a date");
    let mut text = String::new();
    let written = write!(text, "{}", date.and_time(chrono::NaiveTime::MIN).format(format));
    written.map(|()| text).map_err(|_| failure(format!("{format:?} is no format for a date")))
}

fn trim(text: StringInput, characters: Option<&str>) -> String {
    let is_trimmed = |c| characters.map_or_else(|| clean::is_space(c), |listed| listed.contains(c));
    text.as_str().trim_matches(is_trimmed).into()
}

/// The options of `json.dumps`.
struct Json<'a> {
    /// Pays for so many bytes. A list can hold one value many times, and so be far longer as text.
    charge: &'a dyn Fn(usize) -> Result<(), Error>,
    is_ascii: bool,
    indent: Option<usize>,
    /// What is written after an element, and what is written after a key.
    separators: [String; 2],
    sorts_keys: bool,
}

/// What `json.dumps(value, ensure_ascii=False)` gives for a value that came from a record.
pub(crate) fn json_text(value: &Value) -> String {
    let json = Json {
        charge: &|_| Ok(()),
        is_ascii: false,
        indent: None,
        separators: [", ", ": "].map(String::from),
        sorts_keys: false,
    };
    let mut out = String::new();
    json.append(value, 0, &mut out).expect("records hold only what JSON can, and are not so deep");
    out
}

fn to_json(
    state: &State,
    value: &Value,
    is_ascii: Option<Value>,
    options: Kwargs,
) -> Result<String, Error> {
    let is_set = |name| options.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let indent: Option<usize> = options.get("indent")?;
    let separators = options.get::<Option<Vec<String>>>("separators")?.map(TryInto::try_into);
    let usual = [if indent.is_some() { "," } else { ", " }, ": "].map(String::from);
    let json = Json {
        charge: &|bytes| state.consume_fuel(1 + bytes as u64 / BYTES_PER_FUEL),
        is_ascii: is_set("ensure_ascii")? || is_ascii.is_some_and(|given| given.is_true()),
        separators: separators.unwrap_or(Ok(usual)).map_err(|_| failure("give two separators"))?,
        sorts_keys: is_set("sort_keys")?,
        indent,
    };
    let mut out = String::new();
    options.assert_all_used().and_then(|()| json.append(value, 0, &mut out)).map(|()| out)
}

impl Json<'_> {
    fn append(&self, value: &Value, depth: usize, out: &mut String) -> Result<(), Error> {
        let indentation = self.indent.unwrap_or(0).saturating_mul(2 * (depth + 1));
        let text_bytes = value.as_str().map_or(0, str::len) + self.separators[0].len();
        (self.charge)(indentation.saturating_add(text_bytes + self.separators[1].len()))?;
        let (brackets, mut parts): (_, Vec<_>) = match value.kind() {
            _ if depth > 256 => return Err(failure("a value is nested too deep")),
            ValueKind::Map => (['{', '}'], members(value).map(|(k, v)| (Some(k), v)).collect()),
            ValueKind::Seq | ValueKind::Iterable => {
                (['[', ']'], value.try_iter()?.map(|element| (None, element)).collect())
            }
            _ => return self.scalar(value).map(|text| *out += &text),
        };
        if self.sorts_keys {
            parts.sort_by(|a, b| a.0.cmp(&b.0));
        }
        let new_line = |depth| self.indent.map(|width| format!("\n{}", " ".repeat(width * depth)));
        out.push(brackets[0]);
        for (number, (key, value)) in parts.iter().enumerate() {
            *out += if number > 0 { &self.separators[0] } else { "" };
            out.extend(new_line(depth + 1));
            if let Some(key) = key {
                out.extend([&*self.string(&key.to_string()), &self.separators[1]]);
            }
            self.append(value, depth + 1, out)?;
        }
        out.extend(new_line(depth).filter(|_| !parts.is_empty()));
        out.push(brackets[1]);
        Ok(())
    }

    fn scalar(&self, value: &Value) -> Result<String, Error> {
        Ok(match value.kind() {
            ValueKind::String => self.string(value.as_str().unwrap_or_default()),
            ValueKind::None => "null".into(),
            ValueKind::Bool => value.is_true().to_string(),
            ValueKind::Number if value.is_integer() => value.to_string(),
            ValueKind::Number => float(value.clone().try_into()?),
            kind => {
                return Err(failure(format!("a value that is {kind} cannot be written as JSON")));
            }
        })
    }

    fn string(&self, text: &str) -> String {
        let json = serde_json::Value::from(text).to_string();
        let escaped = |unit: u16| match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => char::from(byte).into(),
            _ => format!("\\u{unit:04x}"),
        };
        if self.is_ascii { json.encode_utf16().map(escaped).collect() } else { json }
    }
}

/// Rust turns to an exponent at the same sizes as Python, but gives it no sign and no second digit.
fn float(number: f64) -> String {
    let written = format!("{number:?}").replace("inf", "Infinity");
    match written.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>())) {
        Some((digits, Ok(power))) => format!("{digits}e{power:+03}"),
        _ => written,
    }
}

#[test]
fn json_is_as_python_writes_it() {
    let render = |source| environment().render_str(source, ()).unwrap();
    assert_eq!(
        render("{{ {'b': [1, 2.0, 1e-7, 1e16, none], 'a': '<é>\\n'} | tojson }}"),
        r#"{"b": [1, 2.0, 1e-07, 1e+16, null], "a": "<é>\n"}"#
    );
    assert_eq!(
        render(
            "{{ {'b': [], 'a': ['🙂']} | tojson(indent=1, sort_keys=true, ensure_ascii=true) }}"
        ),
        "{\n \"a\": [\n  \"\\ud83d\\ude42\"\n ],\n \"b\": []\n}"
    );
    assert_eq!(render("{{ strftime_now('%d %b %Y') }}"), "26 Jul 2024");
}
