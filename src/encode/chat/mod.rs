//! From a conversation to its text, and the stretches of that which are replies.
//!
//! A conversation is put in the [dialect] that the template reads, and rendered once, whole, as
//! transformers does it. Its [replies] are then found by the [marks] that the template puts around
//! them. A message cannot forge a mark: whatever it [quotes] is known. Its [outline] shows whether
//! the template leaves anything out.

mod dialect;
mod marks;
mod outline;
mod probe;
mod quotes;
mod replies;
mod style;
mod tags;
mod template;

use std::borrow::Cow;
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use minijinja::Value;

use crate::base::words::quoted;
use crate::filter::clean;
use crate::input::jinja::{self, Allowance, RenderError};
use crate::input::{Dialogue, Fault, Message, Role};
use crate::io::memory::Claim;
use crate::job::{Clean, Reading, SpecialText, TrainOn, Trainer};
use crate::{Error, Result, Tokenizer};
use style::Styles;
pub(crate) use template::given_template;
use template::{Template, Variables};

const USUAL_ROLES: [&str; 6] =
    [Role::USER, Role::ASSISTANT, Role::SYSTEM, Role::TOOL, Role::DEVELOPER, "ipython"];
const SKIP_HINT: &str = "mend the record, or pass --on-error skip";
const TEMPLATE_HINT: &str = "give --chat-template a template that shows such conversations whole; or \
                             mend the record, or pass --on-error skip";

pub(crate) struct Chat {
    template: Template,
    styles: Styles,
    train_on: TrainOn,
    /// What stops a reply that the user answers.
    end_of_turn: String,
    /// Finds the tokens that only the template may write: special ones, and those of its marks.
    reserved_tokens: AhoCorasick,
    /// A tokenizer that takes all reserved tokens as text, if some of them are not special.
    literal_tokenizer: Option<Tokenizer>,
}

pub(crate) struct Rendered {
    pub text: String,
    /// The byte range of each reply, with what stops the model after it.
    pub replies: Vec<Range<usize>>,
    /// Where that stop begins in each reply.
    stop_starts: Vec<usize>,
    /// Whether the template has left out the reasoning of the last reply.
    pub lacks_reasoning: bool,
    /// Where a message quotes a special token or a mark; in order.
    quotes: Vec<usize>,
}

impl Rendered {
    fn new(text: String, quotes: Vec<usize>) -> Self {
        Self { text, replies: Vec::new(), stop_starts: Vec::new(), lacks_reasoning: false, quotes }
    }

    fn is_in_reply(&self, byte: usize) -> bool {
        let next = self.replies.partition_point(|reply| reply.end <= byte);
        self.replies.get(next).is_some_and(|reply| reply.contains(&byte))
    }

    /// What the filters see: the replies without their stops, with a line break between them.
    pub fn joined_replies(&self) -> String {
        let spoken = self.replies.iter().enumerate().map(|(number, reply)| {
            self.text[reply.start..*self.stop_starts.get(number).unwrap_or(&reply.end)].trim()
        });
        Vec::from_iter(spoken).join("\n")
    }

    fn is_quoted(&self, place: &Range<usize>) -> bool {
        let next = self.quotes.partition_point(|&start| start < place.start);
        self.quotes.get(next).is_some_and(|start| place.contains(start))
    }
}

fn finder<'a>(texts: impl IntoIterator<Item = &'a String>, kind: MatchKind) -> AhoCorasick {
    AhoCorasick::builder().match_kind(kind).build(texts).expect("they are far below its limits")
}

impl Chat {
    pub fn load(
        reading: &Reading,
        tokenizer: &Tokenizer,
        special_text: SpecialText,
    ) -> Result<Self> {
        let (template, styles) = (Template::load(reading, tokenizer)?, Styles::new(tokenizer));
        let variables = Variables { tools: template.tools(&().into()), arguments: ().into() };
        let usual = styles.get(&template, &variables).map_err(|error| {
            let message = format!("{} fails on a short conversation: {error}", template.name);
            Error::usage(message, "make the template simpler")
        })?;
        if let (Err(why), false) = (&usual.marks, reading.train_on == TrainOn::All) {
            let hint = "give --chat-template a Jinja file that puts fixed marks around each reply; \
                        or pass --train-on all";
            return Err(Error::usage(format!("{} {why}", template.name), hint));
        }
        let plain_marks = styles.plain_tokens_in(&usual.marks);
        let reserved = tokenizer.engine.special_tokens().iter().chain(&plain_marks);
        let needs_own = !plain_marks.is_empty() && special_text == SpecialText::Text;
        Ok(Self {
            reserved_tokens: finder(reserved, MatchKind::LeftmostLongest),
            train_on: reading.train_on,
            end_of_turn: usual
                .marks
                .as_ref()
                .map_or(String::new(), |marks| marks.end_of_turn.clone()),
            literal_tokenizer: needs_own
                .then(|| tokenizer.with_special(&plain_marks))
                .transpose()?,
            template,
            styles,
        })
    }

    /// Refuses an EOS that would make `trainer` take each turn for a document of its own.
    pub fn check_separator(&self, eos: &str, trainer: Trainer) -> Result<()> {
        if eos.is_empty() || !self.end_of_turn.contains(eos) {
            return Ok(());
        }
        Err(Error::usage(
            format!(
                "{trainer} finds documents by {}, but the chat template ends each reply with that",
                quoted(eos)
            ),
            "give --eos a special token that the template does not write",
        ))
    }

    /// A text that changes when the template, or a token that it is given, does.
    pub fn identity(&self) -> &str {
        &self.template.identity
    }

    /// Renders the first `count` messages of a conversation.
    pub fn render(
        &self,
        dialogue: &Dialogue,
        count: usize,
        steps: &[Clean],
        origin: &str,
        claim: &mut Claim,
    ) -> Result<Rendered, Fault> {
        let messages = cleaned(&dialogue.messages[..count], steps);
        self.check_roles(&messages).map_err(|why| Fault::bad_record(origin, why, SKIP_HINT))?;
        let failed = |error| {
            let (verb, hint) = match error {
                RenderError::Memory(error) => return error.into(),
                RenderError::Failed(_) => ("rejects it", SKIP_HINT),
                RenderError::OverLimit(_) => {
                    ("fails", "make the template simpler, or pass --on-error skip")
                }
            };
            Fault::bad_record(origin, format!("the chat template {verb}: {error}"), hint)
        };
        let tools = self.template.tools(&dialogue.tools);
        let given = Variables { tools, arguments: dialogue.template_arguments.clone() };
        let style = self.styles.get(&self.template, &given).map_err(failed)?;

        let quoter = &style.quoter;
        let value = |one: &Message| quoter.marked_message(one, style.dialect.value(one));
        let [tools, arguments] =
            [&given.tools, &given.arguments].map(|value| quoter.marked(value, false));
        let (values, variables) =
            (messages.iter().map(value).collect(), Variables { tools, arguments });
        let allowance = Allowance::Record(dialogue.bytes, claim);
        let marked = self.template.render(values, &variables, false, allowance);
        let (text, quotes) = quotes::unmarked(marked.map_err(failed)?);
        let mut rendered = Rendered::new(text, quotes);

        let allowance = Allowance::Record(dialogue.bytes, claim);
        let findings = style.findings(&self.template, &messages, &given, allowance);
        let findings = findings.map_err(failed)?;
        let refuse = |why: &str, hint| Err(Fault::bad_record(origin, why, hint));
        if let Some(why) = &findings.left_out {
            return refuse(why, TEMPLATE_HINT);
        }
        let lists_tools = findings.lists_tools || self.template.has_one_for_tools();
        if !lists_tools && !describe_tools(&messages, &given.tools) {
            let hint = "use a template that lists tools; or, to leave the list out, pass \
                        --template-arg tools=none";
            return refuse("the chat template leaves out its list of tools", hint);
        }
        let last_reply = messages.iter().rposition(Message::is_trained);
        let is_wanted = |number: usize| match self.train_on {
            TrainOn::LastReply => Some(number) == last_reply,
            _ => messages[number].is_trained(),
        };
        let found = match (&style.marks, &findings.mismarked) {
            _ if last_reply.is_none() => Err("it has no reply of the assistant to train on".into()),
            (Err(why), _) => Err(format!("with its tools and arguments, the chat template {why}")),
            (_, Some(why)) => Err(why.clone()),
            (Ok(marks), None) => replies::find(marks, &messages, is_wanted, &mut rendered),
        };
        match found {
            Ok(()) => {}
            Err(_) if self.train_on == TrainOn::All => {
                rendered.replies = Vec::from_iter(Some(0..rendered.text.len()))
            }
            Err(why) => {
                return refuse(&why, if last_reply.is_none() { SKIP_HINT } else { TEMPLATE_HINT });
            }
        }
        let reasoning = last_reply.and_then(|number| start_of_reasoning(&messages[number]));
        rendered.lacks_reasoning = reasoning.is_some_and(|start| !rendered.text.contains(start));
        Ok(rendered)
    }

    /// Refuses unknown roles, since a misspelt `assistant` would be masked without a warning.
    fn check_roles(&self, messages: &[Message]) -> Result<(), String> {
        let is_known = |role: &str| {
            USUAL_ROLES.contains(&role)
                || self.train_on == TrainOn::All
                || self.template.mentions(role)
        };
        messages.iter().find(|message| !is_known(&message.role)).map_or(Ok(()), |message| {
            Err(format!(
                "neither tokmill nor the chat template knows the role {}",
                quoted(&message.role)
            ))
        })
    }

    /// The stretches between the template's own reserved tokens in which a message quotes one.
    pub fn quoting_stretches(&self, rendered: &Rendered) -> Option<Vec<Range<usize>>> {
        rendered.quotes.first()?;
        let (mut stretches, mut start, mut has_quote) = (Vec::new(), 0, false);
        for token in self.reserved_tokens.find_iter(&rendered.text) {
            if rendered.is_quoted(&token.range()) {
                has_quote = true;
            } else {
                stretches.extend(std::mem::take(&mut has_quote).then_some(start..token.start()));
                start = token.end();
            }
        }
        stretches.extend(has_quote.then_some(start..rendered.text.len()));
        (!stretches.is_empty()).then_some(stretches)
    }

    /// The tokenizer for the stretches that quote a reserved token, unless the job's own serves.
    pub fn literal_tokenizer(&self) -> Option<&Tokenizer> {
        self.literal_tokenizer.as_ref()
    }
}

/// Whether there are no tools, or a system message names the first. A model should not learn to call
/// tools of which it was never told.
fn describe_tools(messages: &[Message], tools: &Value) -> bool {
    let name = |tool: Value| jinja::member(&jinja::member(&tool, "function")?, "name");
    jinja::elements(tools).find_map(name).is_none_or(|name| {
        let systems = messages.iter().filter(|message| message.is(Role::SYSTEM));
        systems
            .filter_map(|message| message.content.as_str())
            .any(|text| text.contains(&name.to_string()))
    })
}

/// The first line of a reply's reasoning, whether that has a key of its own or stands in tags.
fn start_of_reasoning(reply: &Message) -> Option<&str> {
    let inline = || {
        Some(
            reply.content.as_str()?.trim_start().strip_prefix("<think>")?.split_once("</think>")?.0,
        )
    };
    reply.reasoning().or_else(inline)?.trim().lines().next()
}

fn cleaned<'a>(messages: &'a [Message], steps: &[Clean]) -> Cow<'a, [Message]> {
    let clean = |message: &Message| {
        let content = clean::cleaned(message.content.as_str().unwrap_or_default(), steps).into();
        Message { content, ..message.clone() }
    };
    if steps.is_empty() { messages.into() } else { messages.iter().map(clean).collect() }
}
