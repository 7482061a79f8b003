//! All that is learnt of a template, which can change with the variables that it is given.

use std::collections::HashMap;
use std::sync::{Arc, RwLock};

use super::dialect::Dialect;
use super::marks::Marks;
use super::outline::{self, Findings, Outline};
use super::probe::{Prober, made_up};
use super::quotes::Quoter;
use super::tags::Tags;
use super::template::{Template, Variables};
use crate::Tokenizer;
use crate::input::Message;
use crate::input::jinja::{self, Allowance, RenderError};

/// Records can each have other `chat_template_kwargs`. Only so many styles are kept.
const MOST_KEPT: usize = 64;
/// So many findings are kept for each style, but none for a very long conversation.
const MOST_OUTLINES: usize = 128;
const MOST_KEY_BYTES: usize = 512;

pub(super) struct Style {
    pub dialect: Dialect,
    /// The error says why replies cannot be found.
    pub marks: Result<Marks, String>,
    pub quoter: Quoter,
    /// The findings so far, by the key of their outline.
    findings: RwLock<HashMap<Vec<u8>, Arc<Findings>>>,
}

impl Style {
    /// What the outline of these messages shows.
    pub fn findings(
        &self,
        template: &Template,
        messages: &[Message],
        variables: &Variables,
        allowance: Allowance,
    ) -> Result<Arc<Findings>, RenderError> {
        let key = outline::key(messages);
        if let Some(findings) = self.findings.read().unwrap().get(&key) {
            return Ok(findings.clone());
        }
        let outline = Outline::of(messages);
        let text =
            template.render(outline.values(self.dialect), &made_up(variables), false, allowance)?;
        let findings = Arc::new(outline.findings(text, self.marks.as_ref().ok()));
        let mut kept = self.findings.write().unwrap();
        if kept.len() < MOST_OUTLINES && key.len() <= MOST_KEY_BYTES {
            kept.insert(key, findings.clone());
        }
        Ok(findings)
    }
}

pub(super) struct Styles {
    tags: Tags,
    special_tokens: Vec<String>,
    /// The tokenizer's added tokens that are not special.
    plain_tokens: Vec<String>,
    eos: String,
    /// The styles so far, by whether there are tools and by the record's arguments as JSON.
    kept: RwLock<HashMap<(bool, String), Arc<Style>>>,
}

impl Styles {
    pub fn new(tokenizer: &Tokenizer) -> Self {
        let added = tokenizer.engine.added_tokens();
        let plain = added.iter().filter(|token| !token.special && !token.content.trim().is_empty());
        Self {
            tags: Tags::new(added.iter().map(|token| token.content.as_str())),
            special_tokens: tokenizer.engine.special_tokens().into(),
            plain_tokens: plain.map(|token| token.content.clone()).collect(),
            eos: tokenizer.named_tokens().remove("eos_token").unwrap_or_default(),
            kept: RwLock::default(),
        }
    }

    /// The added tokens that are not special, but that these marks are made of, as DeepSeek's are.
    pub fn plain_tokens_in(&self, marks: &Result<Marks, String>) -> Vec<String> {
        let texts = marks.as_ref().map_or(&[][..], |marks| &marks.texts);
        let is_in_mark = |token: &&String| texts.iter().any(|mark| mark.contains(*token));
        self.plain_tokens.iter().filter(is_in_mark).cloned().collect()
    }

    pub fn get(
        &self,
        template: &Template,
        variables: &Variables,
    ) -> Result<Arc<Style>, RenderError> {
        let Variables { tools, arguments } = variables;
        let key = (
            tools.is_none(),
            if arguments.is_none() { String::new() } else { jinja::json_text(arguments) },
        );
        if let Some(style) = self.kept.read().unwrap().get(&key) {
            return Ok(style.clone());
        }
        let prober = Prober::new(template, variables);
        let dialect = Dialect::learn(&prober);
        let marks = Marks::learn(&prober, dialect, &self.tags, &self.eos);
        prober.finish()?;
        let (plain, texts) =
            (self.plain_tokens_in(&marks), marks.iter().flat_map(|marks| &marks.texts));
        let quoter = Quoter::new(self.special_tokens.iter().chain(&plain).chain(texts));
        let (style, mut kept) = (
            Arc::new(Style { dialect, marks, quoter, findings: RwLock::default() }),
            self.kept.write().unwrap(),
        );
        if kept.len() < MOST_KEPT {
            kept.insert(key, style.clone());
        }
        Ok(style)
    }
}
