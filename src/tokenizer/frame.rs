//! Works out which ids go before and after each document, and which pads.

use tokmill_encode::Source;

use super::Tokenizer;
use super::files::DeclaredToken;
use crate::base::progress::Progress;
use crate::base::words::{quoted, some_of};
use crate::job::{FrameToken, Settings};
use crate::{Error, Result};

/// One end of a document.
struct End<'a> {
    flag: &'static str,
    template: &'a [u32],
    declared: Option<&'a DeclaredToken>,
}

impl Tokenizer {
    /// The frame for an input that is to be encoded. Texts are refused if nothing would separate
    /// them, unless that is asked for or the tokenizer has no token for it.
    pub(crate) fn frame_for(
        &self,
        settings: &Settings,
        is_chat: bool,
        progress: &Progress,
    ) -> Result<[Vec<u32>; 2]> {
        let frame = self.frame(settings, is_chat)?;
        // The llm.c preset asks for this frame, with no knowledge of the tokenizer.
        let bos_separates =
            settings.bos == FrameToken::Declared && settings.eos == FrameToken::None && !is_chat;
        if bos_separates && let Some(mark) = self.turn_start_as_bos() {
            let problem = format!(
                "{} declares {} as its BOS, which starts a turn and does not separate documents",
                self.name,
                quoted(&mark)
            );
            let hint = match self.separator()?.and_then(|token| self.declared_text(&token)) {
                Some(separator) => format!("pass --bos '{separator}'"),
                None => self.suggest("--bos"),
            };
            return Err(Error::usage(problem, hint));
        }
        let wants_separator =
            settings.eos == FrameToken::Auto && settings.format.is_tokenized() && !is_chat;
        if wants_separator && frame.iter().all(Vec::is_empty) {
            // A rank file does not list its maker's special tokens, so it may have some.
            let is_ranks = matches!(self.engine.source(), Source::Ranks { .. });
            if is_ranks || !self.engine.special_tokens().is_empty() {
                let problem =
                    format!("{} declares no EOS, so nothing would separate documents", self.name);
                return Err(Error::usage(problem, self.suggest("--eos")));
            }
            progress.notice(format!(
                "{} has no special tokens, so none separates documents; {}",
                self.name,
                self.suggest("--eos")
            ));
        }
        Ok(frame)
    }

    /// A chat template writes its own frame, so conversations get only what is asked for outright,
    /// or what their trainer needs.
    pub(crate) fn frame(&self, settings: &Settings, is_chat: bool) -> Result<[Vec<u32>; 2]> {
        let (template, declared) = (self.engine.template(), &self.declared);
        let start =
            End { flag: "--bos", template: &template.before, declared: declared.bos.as_ref() };
        let end = End { flag: "--eos", template: &template.after, declared: declared.eos.as_ref() };
        let before = match &settings.bos {
            FrameToken::Auto if is_chat => Vec::new(),
            FrameToken::Auto if start.template.is_empty() && self.adds_bos() => {
                self.resolve(&FrameToken::Declared, &start)?
            }
            choice => self.resolve(choice, &start)?,
        };
        let is_chat = is_chat && !settings.separates_conversations();
        let after = match &settings.eos {
            FrameToken::Auto if is_chat => Vec::new(),
            FrameToken::Auto if end.template.is_empty() => match &self.separator()? {
                None => Vec::new(),
                Some(token) => {
                    self.resolve(&FrameToken::Declared, &End { declared: Some(token), ..end })?
                }
            },
            choice => self.resolve(choice, &end)?,
        };
        Ok([before, after])
    }

    fn resolve(&self, choice: &FrameToken, end: &End) -> Result<Vec<u32>> {
        let refuse = |problem: String| Error::usage(problem, self.suggest(end.flag));
        let (flag, name) = (end.flag, &self.name);
        match (choice, end.declared) {
            (FrameToken::None, _) => Ok(Vec::new()),
            (FrameToken::Auto, _) => Ok(end.template.into()),
            (FrameToken::Declared, None) if !end.template.is_empty() => Ok(end.template.into()),
            (FrameToken::Declared, None) => {
                Err(refuse(format!("{name} declares no token for {flag}")))
            }
            (FrameToken::Declared, Some(declared)) => {
                let shown = match declared {
                    DeclaredToken::Text(text) => quoted(text),
                    DeclaredToken::Id(id) => format!("id {id}"),
                };
                let problem = format!("{name} declares {shown} for {flag}, but has no such token");
                Ok(vec![self.declared_id(declared).ok_or_else(|| refuse(problem))?])
            }
            (FrameToken::Token(text), _) => Ok(vec![self.named_id(flag, text)?]),
        }
    }

    /// The token that `flag` names by its text.
    pub(crate) fn named_id(&self, flag: &str, text: &str) -> Result<u32> {
        // Digits are tokens too, so a number that is the id of another token could mean either.
        let with_that_id = text.parse().ok().and_then(|id| self.text_of(id));
        let hint = with_that_id
            .filter(|token| token != text)
            .map(|token| format!("{flag} takes a token's text; id {text} is {}", quoted(&token)));
        match (self.engine.token_id(text), hint) {
            (Some(id), None) => Ok(id),
            (Some(_), Some(hint)) => {
                Err(Error::usage(format!("{flag} {text} could be an id, or those digits"), hint))
            }
            (None, hint) => {
                let problem = format!("{flag} {} is not a token of {}", quoted(text), self.name);
                Err(Error::usage(problem, hint.unwrap_or_else(|| self.suggest(flag))))
            }
        }
    }

    pub(super) fn declared_id(&self, declared: &DeclaredToken) -> Option<u32> {
        match declared {
            DeclaredToken::Text(text) => self.engine.token_id(text),
            DeclaredToken::Id(id) => self.text_of(*id).map(|_| *id),
        }
    }

    /// The text of a declared token. One that is declared by its id must be special.
    pub(super) fn declared_text(&self, declared: &DeclaredToken) -> Option<String> {
        match declared {
            DeclaredToken::Text(text) => Some(text.clone()),
            DeclaredToken::Id(id) => self.spelling_of(*id),
        }
    }

    /// BOS and EOS as they are declared, or else as the template has them.
    pub(crate) fn declared_ends(&self) -> [Option<u32>; 2] {
        let template = self.engine.template();
        let ends = [
            (&self.declared.bos, template.before.first()),
            (&self.declared.eos, template.after.last()),
        ];
        ends.map(|(declared, in_template)| {
            declared.as_ref().and_then(|token| self.declared_id(token)).or(in_template.copied())
        })
    }

    /// The declared pad token, or else the EOS.
    pub(crate) fn declared_pad(&self) -> Option<u32> {
        self.declared
            .pad
            .as_ref()
            .and_then(|token| self.declared_id(token))
            .or(self.declared_ends()[1])
    }

    pub(super) fn text_of(&self, id: u32) -> Option<String> {
        self.engine.decode(&[id]).ok()
    }

    fn suggest(&self, flag: &str) -> String {
        let special: Vec<_> =
            self.engine.special_tokens().iter().map(|text| quoted(text)).collect();
        match special.len() {
            0 if matches!(self.engine.source(), Source::Ranks { .. }) => format!(
                "add its maker's special tokens, as in --special-token '<|endoftext|>'; or give {flag} the text of a token, or none"
            ),
            0 => format!("give {flag} the text of a token, or none"),
            _ => format!("give {flag} none, or a token such as {}", some_of(&special, 6)),
        }
    }
}
