//! How a template wants its messages. Given another form, most write something wrong and go on.

use minijinja::{Value, context};

use super::probe::{
    ARGUMENTS, Prober, QUESTION, REPLY, THOUGHT, calls, reasoned_reply, reply, user,
};
use crate::input::{Message, Role, ToolCall, jinja};

#[derive(Clone, Copy, Default)]
pub(super) struct Dialect {
    /// A content is a list of parts, as for models that also take images.
    has_parts: bool,
    /// A call's arguments are JSON in a string, as for DeepSeek V3.
    has_json_arguments: bool,
    /// A reply that only calls tools has null as its content, and not an empty string.
    has_null_content: bool,
    /// The template knows OpenAI's newer name for the role `system`.
    has_developer: bool,
    /// The key from which the template reads a reply's reasoning, if it reads any.
    pub reasoning_key: Option<&'static str>,
}

impl Dialect {
    pub fn learn(prober: &Prober) -> Self {
        let shows = |dialect, reply: Message, texts: &[&str]| {
            let text = prober.render(dialect, &[user(QUESTION), reply], false).ok()?;
            texts.iter().all(|wanted| text.contains(wanted)).then_some(text)
        };
        let takes = |has_parts| {
            shows(Self { has_parts, ..Self::default() }, reply(REPLY), &[QUESTION, REPLY]).is_some()
        };
        let plain = Self { has_parts: !takes(false) && takes(true), ..Self::default() };

        // The best form shows the call with no JSON escaped twice and nothing as Python prints it.
        let arguments = &calls(1).calls[0].arguments;
        let garbled = [arguments.to_string(), format!("\\\"{}", ARGUMENTS[0])];
        let forms = [(false, false), (false, true), (true, false), (true, true)];
        let rated = forms.into_iter().filter_map(|(has_json_arguments, has_null_content)| {
            let dialect = Self { has_json_arguments, has_null_content, ..plain };
            let text = shows(dialect, calls(1), &ARGUMENTS[..1])?;
            let is_garbled = garbled.iter().any(|wrong| text.contains(wrong));
            Some(((is_garbled, has_json_arguments, text.len()), dialect))
        });
        let best = rated.min_by_key(|&(rating, _)| rating).map_or(plain, |(_, dialect)| dialect);

        let reads = |key: &&str| {
            let before_call =
                Message { calls: calls(1).calls, content: "".into(), ..reasoned_reply(key) };
            [reasoned_reply(key), before_call]
                .into_iter()
                .any(|one| shows(best, one, &[THOUGHT]).is_some())
        };
        Self {
            reasoning_key: Message::REASONING_KEYS.into_iter().find(reads),
            has_developer: prober.template.mentions(Role::DEVELOPER),
            ..best
        }
    }

    /// The message as the template is given it.
    pub fn value(&self, message: &Message) -> Value {
        let content = match message.content.is_true() || message.calls.is_empty() {
            false if self.has_null_content => ().into(),
            _ if self.has_parts => {
                vec![context! { type => "text", text => message.content.clone() }].into()
            }
            _ => message.content.clone(),
        };
        let role = if message.is(Role::DEVELOPER) && !self.has_developer {
            Role::SYSTEM
        } else {
            &message.role
        };
        let mut members = vec![("role".into(), role.into()), ("content".into(), content)];
        if !message.calls.is_empty() {
            members.push((
                "tool_calls".into(),
                message.calls.iter().map(|call| self.call(call)).collect(),
            ));
        }
        for (key, value) in &message.others {
            let is_reasoning =
                key.as_str().is_some_and(|key| Message::REASONING_KEYS.contains(&key));
            match self.reasoning_key.filter(|_| is_reasoning) {
                Some(_) if !value.is_true() => {}
                Some(wanted) => members.push((wanted.into(), value.clone())),
                None => members.push((key.clone(), value.clone())),
            }
        }
        jinja::map(members)
    }

    fn call(&self, ToolCall { id, name, arguments }: &ToolCall) -> Value {
        let arguments = if self.has_json_arguments {
            jinja::json_text(arguments).into()
        } else {
            arguments.clone()
        };
        let function = context! { name => name.as_str(), arguments };
        let id = id.clone().map(|id| ("id", id));
        Value::from_pairs(
            id.into_iter().chain([("type", "function".into()), ("function", function)]),
        )
    }
}
