//! `--text-template` and `--prompt-template`: Jinja over a record's fields.

use std::collections::BTreeSet;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{ErrorKind, UndefinedBehavior, Value};

use super::ValueTracker;
use super::mapping::append_text;
use super::row::is_missing;
use crate::base::words::unescaped;
use crate::input::fault::Problem;
use crate::input::jinja::{self, Allowance, RenderError, Renderer};
use crate::{Error, Result};

/// `record["Its name"]` is a field whose name is no single word.
const RECORD: &str = "record";

pub(super) struct FieldTemplate {
    renderer: Renderer,
    flag: &'static str,
}

pub(super) struct Failure {
    pub problem: Problem,
    /// Whether the template has used something that is not there.
    pub is_undefined: bool,
}

impl FieldTemplate {
    /// Compiles the template, and also returns the names of the fields that it uses.
    pub fn new(source: &str, flag: &'static str) -> Result<(Self, Vec<String>)> {
        let refuse = |why: String| {
            let hint = r"write it in single quotes, as in '{{title}}\n\n{{body}}'";
            Error::usage(format!("{flag} {why}"), hint)
        };
        let mut environment = jinja::environment();
        let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build();
        environment.set_syntax(syntax.expect("its delimiters are the usual ones"));
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_formatter(|out, state, value| {
            let mut text = String::new();
            if !value.is_undefined() {
                append_text(value, &mut text).map_err(|holds| {
                    let message = format!("{holds} is no text; name its fields, or use tojson");
                    minijinja::Error::new(ErrorKind::InvalidOperation, message)
                })?;
            }
            minijinja::escape_formatter(out, state, &text.into())
        });
        let added = environment.add_template_owned(flag, with_escapes_read(source));
        added.map_err(|error| refuse(format!("cannot be read: {}", jinja::describe(&error))))?;

        let template = environment.get_template(flag).expect("it was just added");
        let mut names = BTreeSet::from_iter(template.undeclared_variables(false));
        let subscripts = Vec::from_iter(subscripts_of_record(source));
        if names.contains(RECORD) && uses_record_otherwise(source) {
            return Err(refuse(r#"can use record only as in record["Its name"]; a field of that name is record["record"]"#.into()));
        }
        // A function such as `range` is a variable too, but only a field is used without a call.
        names.retain(|name| {
            let is_function = environment.globals().any(|(global, _)| global == name);
            !(is_function && source.contains(&format!("{name}("))) && name != RECORD
        });
        names.extend(subscripts);
        if names.is_empty() {
            return Err(refuse("uses no field, so every record would give the same text".into()));
        }
        Ok((Self { renderer: Renderer::new(environment), flag }, names.into_iter().collect()))
    }

    /// `fields` has the value of each of `names` that the record has. If all are empty, so is the
    /// text. The outer error stops the run.
    pub fn render(
        &self,
        names: &[String],
        fields: Vec<Option<Value>>,
        tracker: &mut ValueTracker,
    ) -> Result<Result<String, Failure>, Problem> {
        let present = names.iter().zip(fields).filter_map(|(name, value)| Some((name, value?)));
        let present = Vec::from_iter(present.map(|(name, value)| {
            (name.as_str(), if is_missing(&value) { Value::from("") } else { value })
        }));
        let is_empty = |value: &Value| value.kind() != ValueKind::Number && value.len() == Some(0);
        if present.iter().all(|(_, value)| is_empty(value)) {
            return Ok(Ok(String::new()));
        }
        let bytes = present.iter().map(|(_, value)| jinja::size_of(value)).sum();
        let record = (RECORD, Value::from_pairs(present.clone()));
        let context = Value::from_pairs([record].into_iter().chain(present));
        let allowance = Allowance::Record(bytes, &mut tracker.claim);
        match self.renderer.render(self.flag, &context, allowance) {
            Ok(text) => Ok(Ok(text)),
            Err(RenderError::Memory(error)) => Err(error.into()),
            Err(error) => {
                let message = format!("{} fails: {error}", self.flag);
                let RenderError::Failed(error) = error else {
                    return Err(Problem::new(message, "make the template simpler").of_settings());
                };
                let problem = Problem::new(message, "mend the template, or pass --on-error skip");
                Ok(Err(Failure {
                    problem,
                    is_undefined: error.kind() == ErrorKind::UndefinedError,
                }))
            }
        }
    }
}

/// Reads `\n` and the like outside tags. Within tags, Jinja's own strings have the same escapes.
fn with_escapes_read(source: &str) -> String {
    let (mut read, mut rest) = (String::new(), source);
    loop {
        let tags = [("{{", "}}"), ("{%", "%}")].into_iter();
        let next = tags.filter_map(|(open, close)| Some((rest.find(open)?, close))).min();
        let Some((start, close)) = next else { return read + &unescaped(rest) };
        let end = rest[start..].find(close).map_or(rest.len(), |at| start + at + close.len());
        read.extend([&*unescaped(&rest[..start]), &rest[start..end]]);
        rest = &rest[end..];
    }
}

/// Whether a tag has the word `record` with no subscript after it.
fn uses_record_otherwise(source: &str) -> bool {
    let tags = source.split('{').filter_map(|part| Some(part.split_once('}')?.0));
    tags.flat_map(|tag| tag.split(['"', '\'']).step_by(2)).any(|code| {
        let mut words = code.split(|c: char| !c.is_alphanumeric() && !"_[".contains(c));
        words.any(|word| word == RECORD)
    })
}

/// The names in `record["…"]`.
fn subscripts_of_record(source: &str) -> impl Iterator<Item = String> {
    source.split("record[").skip(1).filter_map(|rest| {
        let (quote, rest) = rest.trim_start().split_at_checked(1)?;
        ["\"", "'"].contains(&quote).then_some(rest.split_once(quote)?.0.into())
    })
}
