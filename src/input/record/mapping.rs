//! Which fields make a record's text and its prompt, as the flags say.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::benchmark::BenchmarkFields;
use super::dialogue::{self, Dialogue};
use super::row::{Row, is_missing};
use super::template::FieldTemplate;
use super::{FieldValue, TextBuffers};
use crate::Result;
use crate::base::words::quoted;
use crate::input::fault::Problem;
use crate::input::fields::{Field, FieldList, is_alike, locate};
use crate::input::{Text, jinja};
use crate::job::Reading;

pub(in crate::input) struct Mapping {
    pub(super) text: Part,
    pub(super) prompt: Option<Part>,
    is_chat: bool,
    /// Whether a conversation is looked for under the usual names, since no flag says where it is.
    pub(super) finds_dialogue: bool,
    /// The names that may lead through a list of records.
    pub(super) dotted_names: Vec<String>,
    /// If records are the items of benchmarks, these take the place of `text`.
    pub benchmark_fields: Option<BenchmarkFields>,
}

/// The text of a document, or its prompt.
pub(super) struct Part {
    pub fields: Vec<String>,
    /// If the part has a template, `fields` are the template's variables.
    template: Option<FieldTemplate>,
    is_prompt: bool,
}

impl Mapping {
    pub fn new(reading: &Reading) -> Result<Self> {
        let text = Part::new(&reading.text_field, reading.text_template.as_deref(), false)?;
        let prompt_fields = reading.prompt_field.as_deref().unwrap_or_default();
        let prompt = Part::new(prompt_fields, reading.prompt_template.as_deref(), true)?;
        let joined = [&text, &prompt].into_iter().filter(|part| part.template.is_none());
        let dotted = joined.flat_map(|part| &part.fields).filter(|name| name.contains('.'));
        Ok(Self {
            dotted_names: dotted.cloned().collect(),
            is_chat: reading.is_chat(),
            finds_dialogue: reading.is_chat() && !reading.names_text() && !reading.has_prompt(),
            prompt: reading.has_prompt().then_some(prompt),
            text,
            benchmark_fields: None,
        })
    }

    pub fn for_benchmarks(self, names: &[String]) -> Self {
        Self { benchmark_fields: Some(BenchmarkFields::new(names)), ..self }
    }

    /// Whether every column of a table is read, whatever it is called.
    pub fn takes_all_fields(&self) -> bool {
        self.benchmark_fields.as_ref().is_some_and(BenchmarkFields::takes_all)
    }

    /// The field that is the whole document, if nothing is joined or rendered.
    pub fn lone_field(&self) -> Option<&str> {
        let is_plain = !self.is_chat && self.prompt.is_none() && self.text.template.is_none();
        let [name] = &self.text.fields[..] else { return None };
        (is_plain && self.benchmark_fields.is_none()).then_some(name)
    }

    /// Names by any of which a record is known from what stands around it, such as a title.
    pub fn main_fields(&self) -> Vec<&str> {
        match &self.benchmark_fields {
            Some(fields) => fields.main_fields(),
            None if self.finds_dialogue => dialogue::main_fields().collect(),
            None => self.text.fields.iter().map(String::as_str).collect(),
        }
    }

    /// Whether the list under `name` is one conversation, and so no column of a table.
    pub fn holds_messages(&self, name: &str) -> bool {
        match self.finds_dialogue {
            true => dialogue::MESSAGE_FIELDS.contains(&name),
            false => self.is_chat && self.prompt.is_none(),
        }
    }

    /// The fields that the flags name.
    pub fn named_fields(&self) -> impl Iterator<Item = &str> {
        self.parts().flat_map(|part| &part.fields).map(String::as_str)
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        [&self.text].into_iter().filter(|_| !self.finds_dialogue).chain(&self.prompt)
    }

    /// The names that a table with these columns is asked for: first those that it must have, and
    /// then those that it may have.
    pub fn columns_to_read<'a>(
        &'a self,
        columns: &'a [Field],
    ) -> Result<[Vec<&'a str>; 2], Problem> {
        if let Some(fields) = &self.benchmark_fields {
            return fields.names_in("column", columns).map(|names| [Vec::new(), names]);
        }
        let (mut needed, mut optional) = (Vec::new(), Vec::new());
        let has = |name: &str| locate(columns, name).is_some();
        for part in self.parts() {
            let names = part.fields.iter().map(String::as_str);
            let (present, absent): (Vec<_>, Vec<_>) = names.partition(|name| has(name));
            // A template may ask whether a field is there.
            match absent.first() {
                Some(name) if part.template.is_none() || present.is_empty() => {
                    return Err(self.absent(part, FieldList::of_table(columns), name));
                }
                _ => needed.extend(present),
            }
        }
        if self.finds_dialogue {
            needed.extend(dialogue::usual_columns(columns)?);
        }
        if self.is_chat {
            optional.extend(dialogue::OPTIONAL_FIELDS);
        } else if self.leaves_out_alpaca_input() {
            optional.push(dialogue::ALPACA_INPUT);
        }
        Ok([needed, optional])
    }

    pub(super) fn document<'r: 't, 't>(
        &self,
        row: &mut Row<'r>,
        buffers: &'t mut TextBuffers,
    ) -> Result<Text<'t>, Problem> {
        if let Some(name) = self.lone_field() {
            return self.lone_text(name, row, buffers).map(|text| Text { text, ..Text::default() });
        }
        if self.leaves_out_alpaca_input() && row.optional(dialogue::ALPACA_INPUT)?.is_some() {
            let message = "the instruction has an input, which the prompt would leave out";
            let hint = "add --prompt-field input; or to leave it out, write the prompt with \
                        --prompt-template";
            return Err(Problem::new(message, hint).of_settings());
        }
        if self.is_chat {
            let dialogue = Dialogue::of(self, row)?.map(Box::new);
            return Ok(Text { dialogue, ..Text::default() });
        }
        let prompt = self.prompt.as_ref().map(|part| self.joined(part, row)).transpose()?;
        buffers.joined = self.joined(&self.text, row)?;
        Ok(Text { text: &buffers.joined, prompt: prompt.unwrap_or_default(), ..Text::default() })
    }

    fn leaves_out_alpaca_input(&self) -> bool {
        self.prompt.as_ref().is_some_and(|part| {
            part.template.is_none()
                && matches!(&part.fields[..], [only] if is_alike(only, dialogue::ALPACA_INSTRUCTION))
                && !self.named_fields().any(|name| is_alike(name, dialogue::ALPACA_INPUT))
        })
    }

    /// The text of the lone field. A number is refused, because it would be an id or a label.
    fn lone_text<'r: 't, 't>(
        &self,
        name: &str,
        row: &mut Row<'r>,
        TextBuffers { unescaped, joined }: &'t mut TextBuffers,
    ) -> Result<&'t str, Problem> {
        joined.clear();
        let holds = match row.get(name, unescaped)? {
            FieldValue::Text(text) => return Ok(text),
            FieldValue::Null => return Ok(""),
            FieldValue::Absent => {
                return Err(self.absent(&self.text, row.record.fields(), name));
            }
            FieldValue::Scalar(written) => written.to_owned(),
            FieldValue::Nested { value, .. } if value.is_number() => value.to_string(),
            FieldValue::Nested { value, .. } => match append_text(&value, joined) {
                Ok(()) => return Ok(joined),
                Err(holds) => holds.into(),
            },
        };
        Err(self.no_text(&self.text, row.record.fields(), name, &holds))
    }

    /// The value of a part's only field, or else the text that its fields make.
    pub(super) fn value(&self, part: &Part, row: &mut Row) -> Result<Value, Problem> {
        match (&part.template, &part.fields[..]) {
            (None, [name]) => {
                row.value(name)?.ok_or_else(|| self.absent(part, row.record.fields(), name))
            }
            _ => self.joined(part, row).map(Value::from),
        }
    }

    fn joined(&self, part: &Part, row: &mut Row) -> Result<String, Problem> {
        let values = part.fields.iter().map(|name| row.value(name));
        let mut values = values.collect::<Result<Vec<_>, _>>()?;
        if values.iter().all(Option::is_none) {
            return Err(self.absent(part, row.record.fields(), &part.fields[0]));
        }
        for (value, name) in values.iter_mut().zip(&part.fields) {
            if value.is_none() && row.record.may_lack(name) {
                *value = Some(().into());
            }
        }
        let absent = values.iter().position(Option::is_none).map(|at| &part.fields[at]);
        let unknown = |row: &Row, name: &str| {
            let message = self.absent(part, row.record.fields(), name).message;
            let hint = "check the name; if few records have the field, use a template such as \
                        '{% if title %}{{title}}\\n{% endif %}{{body}}'";
            Problem::new(message, hint).of_settings()
        };
        if let Some(template) = &part.template {
            return match (template.render(&part.fields, values, row.tracker)?, absent) {
                (Ok(text), _) => Ok(text),
                (Err(failure), Some(name)) if failure.is_undefined => Err(unknown(row, name)),
                (Err(failure), _) => Err(failure.problem),
            };
        }
        if let Some(name) = absent {
            return Err(unknown(row, name));
        }
        let mut joined = String::new();
        for (value, name) in values.iter().flatten().zip(&part.fields) {
            let mut text = String::new();
            append_text(value, &mut text)
                .map_err(|holds| self.no_text(part, row.record.fields(), name, holds))?;
            match (joined.is_empty(), text.is_empty()) {
                (true, _) => joined = text,
                (_, false) => joined.extend(["\n", &text]),
                (_, true) => {}
            }
        }
        Ok(joined)
    }

    fn absent(&self, part: &Part, list: FieldList, name: &str) -> Problem {
        Problem::new(list.absence(name), self.hint(part, list))
    }

    fn no_text(&self, part: &Part, list: FieldList, name: &str, holds: &str) -> Problem {
        let message = format!("{} {} holds {holds}, not text", list.noun, quoted(name));
        Problem::new(message, self.hint(part, list))
    }

    /// The problem of a table whose lone column has a type that `holds` no text.
    pub fn no_text_column(&self, columns: &[Field], name: &str, holds: &str) -> Problem {
        self.no_text(&self.text, FieldList::of_table(columns), name, holds)
    }

    fn hint(&self, part: &Part, list: FieldList) -> String {
        let noun = list.noun;
        let hint = if part.template.is_some() {
            format!("use those names in {}", template_flag(part.is_prompt))
        } else if part.is_prompt {
            format!("name each {noun} that holds a part of the prompt with a --prompt-field")
        } else if !self.is_chat && dialogue::usual_columns(&list.fields).is_ok() {
            "for conversations, or prompts with their answers, pass --chat".into()
        } else {
            list.text_field_hint()
        };
        // In a table, skipping would lose every record.
        let may_be_one_record = noun == "field";
        hint + if may_be_one_record { "; for a few bad records, pass --on-error skip" } else { "" }
    }
}

impl Part {
    fn new(fields: &[String], template: Option<&str>, is_prompt: bool) -> Result<Self> {
        let Some(source) = template else {
            return Ok(Self { fields: fields.into(), template: None, is_prompt });
        };
        let (template, fields) = FieldTemplate::new(source, template_flag(is_prompt))?;
        Ok(Self { fields, template: Some(template), is_prompt })
    }
}

fn template_flag(is_prompt: bool) -> &'static str {
    if is_prompt { "--prompt-template" } else { "--text-template" }
}

/// Appends a string, a number, or the strings of a list with line breaks between them. The error
/// says what else `value` holds.
pub(super) fn append_text(value: &Value, out: &mut String) -> Result<(), &'static str> {
    match value.kind() {
        _ if is_missing(value) => {}
        ValueKind::String => *out += value.as_str().unwrap_or_default(),
        ValueKind::Number | ValueKind::Bool => *out += &jinja::json_text(value),
        ValueKind::Seq | ValueKind::Iterable => {
            let (start, elements) = (out.len(), jinja::elements(value));
            for (number, element) in elements.filter(|element| !is_missing(element)).enumerate() {
                match element.kind() {
                    ValueKind::Map => return Err("a list of records"),
                    ValueKind::Number | ValueKind::Bool => return Err("a list of numbers"),
                    _ => *out += if number > 0 { "\n" } else { "" },
                }
                append_text(&element, out)?;
            }
            if out[start..].bytes().all(|byte| byte == b'\n') {
                out.truncate(start);
            }
        }
        ValueKind::Bytes => return Err("bytes that are not valid UTF-8"),
        _ => return Err("a record"),
    }
    Ok(())
}
