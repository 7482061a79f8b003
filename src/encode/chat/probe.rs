//! Made-up conversations, which show how a template behaves.

use std::cell::RefCell;

use minijinja::context;

use super::dialect::Dialect;
use super::template::{Template, Variables};
use crate::input::jinja::{Allowance, RenderError};
use crate::input::{Message, Role, ToolCall};

// Texts that no template has.
pub(super) const QUESTION: &str = "Qzv1";
pub(super) const REPLY: &str = "Rzv2";
pub(super) const NEXT: &str = "Nzv3";
pub(super) const LAST_REPLY: &str = "Lzv4";
pub(super) const THOUGHT: &str = "Tzv5";
/// The last argument of the first call, and that of the second.
pub(super) const ARGUMENTS: [&str; 2] = ["Azv6", "Bzv7"];
pub(super) const TOOL_NAME: &str = "probe";
/// The name and the description of the one tool that is listed. No call has it.
pub(super) const LISTED_TOOL: &str = "Dzv8";
/// Mistral's templates take only ids of nine letters.
const CALL_IDS: [&str; 2] = ["abcdefghi", "jklmnopqr"];

pub(super) struct Prober<'a> {
    pub template: &'a Template,
    variables: Variables,
    /// The first error that is no rejection. Once there is one, nothing more is rendered.
    fatal: RefCell<Option<RenderError>>,
}

impl<'a> Prober<'a> {
    pub fn new(template: &'a Template, variables: &Variables) -> Self {
        Self { template, variables: made_up(variables), fatal: None.into() }
    }

    /// Renders made-up messages. The error says why the template rejects them.
    pub fn render(
        &self,
        dialect: Dialect,
        messages: &[Message],
        asks_for_reply: bool,
    ) -> Result<String, String> {
        if let Some(error) = &*self.fatal.borrow() {
            return Err(error.to_string());
        }
        let messages = messages.iter().map(|message| dialect.value(message)).collect();
        let text =
            self.template.render(messages, &self.variables, asks_for_reply, Allowance::Small);
        text.map_err(|error| {
            let why = error.to_string();
            if !matches!(error, RenderError::Failed(_)) {
                self.fatal.replace(Some(error));
            }
            why
        })
    }

    /// What was learnt counts only if this succeeds.
    pub fn finish(self) -> Result<(), RenderError> {
        self.fatal.into_inner().map_or(Ok(()), Err)
    }
}

/// The variables with one made-up tool in place of any, so that what is learnt holds for all tools.
pub(super) fn made_up(variables: &Variables) -> Variables {
    let text = context! { type => "string", description => "A text" };
    let parameters =
        context! { type => "object", properties => context! { text }, required => vec!["text"] };
    let function = context! { name => LISTED_TOOL, description => LISTED_TOOL, parameters };
    let tools = match variables.tools.is_none() {
        true => ().into(),
        false => vec![context! { type => "function", function }].into(),
    };
    Variables { tools, arguments: variables.arguments.clone() }
}

pub(super) fn user(text: &str) -> Message {
    Message::new(Role::USER, text)
}

pub(super) fn reply(text: &str) -> Message {
    Message::new(Role::ASSISTANT, text)
}

pub(super) fn reasoned_reply(key: &str) -> Message {
    Message { others: vec![(key.into(), THOUGHT.into())], ..reply(REPLY) }
}

/// A reply that has no text, and calls a tool once or twice.
pub(super) fn calls(count: usize) -> Message {
    let call = |(id, text): (&str, &str)| ToolCall {
        id: Some(id.into()),
        name: TOOL_NAME.into(),
        arguments: context! { sure => true, text },
    };
    Message {
        calls: CALL_IDS.into_iter().zip(ARGUMENTS).take(count).map(call).collect(),
        ..reply("")
    }
}

/// The result of the first call.
pub(super) fn result(text: &str) -> Message {
    let others = [("tool_call_id", CALL_IDS[0]), ("name", TOOL_NAME)];
    let others = others.map(|(key, value)| (key.into(), value.into())).into();
    Message { others, ..Message::new(Role::TOOL, text) }
}
