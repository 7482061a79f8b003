//! Works out which ids go before and after each document.

use super::Tokenizer;
use super::files::DeclaredToken;
use crate::config::FrameToken;
use crate::progress::Progress;
use crate::words::{quoted, some_of};
use crate::{Error, Result};

pub(crate) struct Frame {
    pub before: Vec<u32>,
    pub after: Vec<u32>,
}

impl Frame {
    pub fn tokens(&self) -> usize {
        self.before.len() + self.after.len()
    }
}

/// One end of a document.
struct End<'a> {
    flag: &'static str,
    template: &'a [u32],
    declared: Option<&'a DeclaredToken>,
}

impl Tokenizer {
    pub(crate) fn frame(
        &self,
        bos: &FrameToken,
        eos: &FrameToken,
        progress: &Progress,
    ) -> Result<Frame> {
        let (template, declared) = (self.engine.template(), &self.declared);
        let start =
            End { flag: "--bos", template: &template.before, declared: declared.bos.as_ref() };
        let end = End { flag: "--eos", template: &template.after, declared: declared.eos.as_ref() };
        let closes_itself = !end.template.is_empty() || end.declared.is_none();
        let closer =
            if *eos == FrameToken::Auto && !closes_itself { &FrameToken::Declared } else { eos };
        let frame = Frame {
            before: self.resolve(bos, &start, progress)?,
            after: self.resolve(closer, &end, progress)?,
        };
        if frame.tokens() == 0 && *eos == FrameToken::Auto {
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
                let (id, shown) = match declared {
                    DeclaredToken::Text(text) => (self.engine.token_id(text), quoted(text)),
                    DeclaredToken::Id(id) => (self.text_of(*id).map(|_| *id), format!("id {id}")),
                };
                let problem = format!("{name} declares {shown} for {flag}, but has no such token");
                Ok(vec![id.ok_or_else(|| refuse(problem))?])
            }
            (FrameToken::Token(text), _) => {
                // Digits are tokens too, so a number is never read as an id.
                let meant_id = text.parse().ok().and_then(|id| self.text_of(id)).map(|token| {
                    format!("{flag} takes a token's text; id {text} is {}", quoted(&token))
                });
                let Some(id) = self.engine.token_id(text) else {
                    let problem = format!("{flag} {} is not a token of {name}", quoted(text));
                    return Err(Error::usage(problem, meant_id.unwrap_or(self.suggest(flag))));
                };
                meant_id.into_iter().for_each(|message| progress.notice(message));
                Ok(vec![id])
            }
        }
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
