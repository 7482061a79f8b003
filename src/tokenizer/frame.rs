//! Works out which ids go before and after each document, and which pads.

use super::files::DeclaredToken;
use super::{CHAR_NAME, Tokenizer};
use crate::config::{FrameToken, Settings};
use crate::progress::Progress;
use crate::words::{quoted, some_of};
use crate::{Error, Result};

/// One end of a document.
struct End<'a> {
    flag: &'static str,
    template: &'a [u32],
    declared: Option<&'a DeclaredToken>,
}

impl Tokenizer {
    /// A chat template writes its own, so conversations get only what is asked for outright.
    pub(crate) fn frame_for(
        &self,
        Settings { bos, eos, .. }: &Settings,
        is_chat: bool,
        progress: &Progress,
    ) -> Result<[Vec<u32>; 2]> {
        let [bos, eos] = [bos, eos]
            .map(|end| if is_chat && *end == FrameToken::Auto { &FrameToken::None } else { end });
        self.frame(bos, eos, progress)
    }

    fn frame(
        &self,
        bos: &FrameToken,
        eos: &FrameToken,
        progress: &Progress,
    ) -> Result<[Vec<u32>; 2]> {
        let (template, declared) = (self.engine.template(), &self.declared);
        let start =
            End { flag: "--bos", template: &template.before, declared: declared.bos.as_ref() };
        let end = End { flag: "--eos", template: &template.after, declared: declared.eos.as_ref() };
        let closes_itself = !end.template.is_empty() || end.declared.is_none();
        let closer =
            if *eos == FrameToken::Auto && !closes_itself { &FrameToken::Declared } else { eos };
        let is_auto = *bos == FrameToken::Auto && start.declared.is_some();
        let opener =
            if is_auto && declared.adds_bos == Some(true) { &FrameToken::Declared } else { bos };
        let frame =
            [self.resolve(opener, &start, progress)?, self.resolve(closer, &end, progress)?];
        let [declared_bos, declared_eos] = self.declared_ends();
        if is_auto && declared.adds_bos.is_none() && declared_bos != declared_eos {
            progress.notice(format!(
                "{} has no template, so no BOS is added; Llama and Mistral models expect one: pass --bos \
                 declared, or --bos none",
                self.name
            ));
        }
        if frame.iter().all(Vec::is_empty) && *eos == FrameToken::Auto && self.name != CHAR_NAME {
            progress.notice(format!(
                "{} declares no EOS, so nothing will separate documents; {}",
                self.name,
                self.suggest("--eos")
            ));
        }
        Ok(frame)
    }

    fn resolve(&self, choice: &FrameToken, end: &End, progress: &Progress) -> Result<Vec<u32>> {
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
            (FrameToken::Token(text), _) => Ok(vec![self.named_id(flag, text, progress)?]),
        }
    }

    /// The token that `flag` names by its text.
    pub(crate) fn named_id(&self, flag: &str, text: &str, progress: &Progress) -> Result<u32> {
        // Digits are tokens too, so a number is never read as an id.
        let meant_id = text.parse().ok().and_then(|id| self.text_of(id));
        let meant_id = meant_id.filter(|token| token != text);
        let meant_id = meant_id
            .map(|token| format!("{flag} takes a token's text; id {text} is {}", quoted(&token)));
        let Some(id) = self.engine.token_id(text) else {
            let problem = format!("{flag} {} is not a token of {}", quoted(text), self.name);
            return Err(Error::usage(problem, meant_id.unwrap_or(self.suggest(flag))));
        };
        meant_id.into_iter().for_each(|message| progress.notice(message));
        Ok(id)
    }

    fn declared_id(&self, declared: &DeclaredToken) -> Option<u32> {
        match declared {
            DeclaredToken::Text(text) => self.engine.token_id(text),
            DeclaredToken::Id(id) => self.text_of(*id).map(|_| *id),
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

    /// Or else EOS.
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
            0 => format!("give {flag} the text of a token, or none"),
            _ => format!("give {flag} none, or a token such as {}", some_of(&special, 6)),
        }
    }
}
