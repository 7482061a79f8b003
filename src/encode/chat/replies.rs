//! Finds the replies in a rendered conversation by their [marks](super::marks), in one pass.

use std::ops::Range;

use super::Rendered;
use super::marks::{Mark, Marks};
use crate::base::words::counted;
use crate::input::{Message, Role};

/// The text from a header to a stop. A reply can have several: gpt-oss gives its reasoning one.
struct Piece {
    range: Range<usize>,
    stop_start: usize,
    /// Whether only a header stands between it and the piece before.
    follows_piece: bool,
}

/// A piece whose stop is not yet found.
struct Open {
    start: usize,
    follows_piece: bool,
    is_after_result: bool,
}

/// Sets `rendered.replies`, and adds a stop to the text if its last reply has none.
/// `is_wanted` says whether a reply, by its place among the messages, is to be trained on.
pub(super) fn find(
    marks: &Marks,
    messages: &[Message],
    is_wanted: impl Fn(usize) -> bool,
    rendered: &mut Rendered,
) -> Result<(), String> {
    let pieces = pieces(marks, messages, rendered);
    // A turn is all that the model says before someone else speaks.
    let found = Vec::from_iter(pieces.chunk_by(|_, next| next.follows_piece));
    let turns = turns(messages);
    if found.len() != turns.len() {
        let (found, turns) = (found.len(), counted(turns.len() as u64, "turn"));
        return Err(format!("the assistant has {turns}, but the chat template marks {found}"));
    }
    let mut replies = Vec::new();
    for (turn, pieces) in turns.into_iter().zip(found) {
        if pieces.len() == turn.len() {
            let wanted = turn.zip(pieces).filter(|&(number, _)| is_wanted(number));
            replies.extend(wanted.map(|(_, piece)| (piece.range.clone(), piece.stop_start)));
        } else if turn.clone().all(&is_wanted) {
            let last = &pieces[pieces.len() - 1];
            replies.push((pieces[0].range.start..last.range.end, last.stop_start));
        } else if turn.clone().any(&is_wanted) {
            return Err(
                "the chat template joins a reply that is trained on with one that is not".into()
            );
        }
    }
    (rendered.replies, rendered.stop_starts) = replies.into_iter().unzip();
    Ok(())
}

/// The places of the messages of each of the assistant's turns.
fn turns(messages: &[Message]) -> Vec<Range<usize>> {
    let mut turns = Vec::<Range<usize>>::new();
    for (number, _) in messages.iter().enumerate().filter(|(_, one)| one.is(Role::ASSISTANT)) {
        match turns.last_mut() {
            Some(last) if last.end == number => last.end += 1,
            _ => turns.push(number..number + 1),
        }
    }
    turns
}

fn pieces(marks: &Marks, messages: &[Message], rendered: &mut Rendered) -> Vec<Piece> {
    let (text, mut pieces, mut open) = (&rendered.text, Vec::<Piece>::new(), None::<Open>);
    let has_results = messages.iter().any(|message| message.is(Role::TOOL));
    for found in marks.finder.find_iter(text).filter(|found| !rendered.is_quoted(&found.range())) {
        let opened = |prefill: &str, is_after_result: bool| {
            let is_prefilled = text[found.end()..].starts_with(prefill);
            let since =
                |piece: &Piece| text[piece.range.end..found.start()].trim_start().is_empty();
            Some(Open {
                start: found.end() + if is_prefilled { prefill.len() } else { 0 },
                follows_piece: !is_after_result && pieces.last().is_some_and(since),
                is_after_result,
            })
        };
        match &marks.kinds[found.pattern()] {
            Mark::Header { .. } if open.as_ref().is_some_and(|open| !open.is_after_result) => {}
            Mark::Header { prefill } => open = opened(prefill, false),
            Mark::AfterResult { prefill } if has_results && !pieces.is_empty() => {
                open = opened(prefill, true);
            }
            Mark::AfterResult { .. } => {}
            Mark::OtherTurn => open = None,
            Mark::Stop => {
                // The mark that ends a call can also begin each further result.
                let is_reply = |open: &Open| {
                    let body = text.get(open.start..found.start());
                    body.is_some_and(|body| !open.is_after_result || !body.trim_start().is_empty())
                };
                if let Some(Open { start, follows_piece, .. }) = open.take().filter(is_reply) {
                    pieces.push(Piece {
                        range: start..found.end(),
                        stop_start: found.start(),
                        follows_piece,
                    });
                }
            }
        }
    }
    let Some(last) = messages.last().filter(|last| last.is(Role::ASSISTANT)) else { return pieces };
    // A header with nothing after it is a template's way of always asking for a reply.
    let has_text = |open: &Open| !text[open.start..].trim_start().is_empty();
    if let Some(Open { start, follows_piece, .. }) = open.filter(has_text) {
        let stop_start = text.len();
        rendered.text += &marks.missing_stops[usize::from(!last.calls.is_empty())];
        pieces.push(Piece { range: start..rendered.text.len(), stop_start, follows_piece });
    } else if let Some(piece) = pieces.last_mut()
        && !text[piece.range.clone()].ends_with(&marks.eos)
        && text[piece.range.end..].trim_start() == marks.eos
    {
        // Phi-3 ends a conversation with its EOS, after the end of the turn.
        piece.range.end = text.len();
    }
    pieces
}
