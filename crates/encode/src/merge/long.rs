//! Merges a long run of symbols, which are bytes or characters, in linear time and little memory.
//!
//! A list of tokens is the encoding of its symbols exactly if each two neighbours are the encoding of
//! theirs. So a run is merged a stretch at a time, and each stretch begins again some tokens before
//! the end of the last. If the first of those tokens comes out unchanged, it joins the two lists
//! into one encoding. If not, the stretch begins further back, in the worst case at the start.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Merges, NO_MERGE};
use crate::width::Width;

/// Small enough for the heap to stay in the processor's cache.
const STRETCH_SYMBOLS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
struct Token {
    id: u32,
    symbols: u32,
}

pub(super) fn merge<T: Copy>(
    merges: &Merges,
    symbols: &[T],
    id_of: impl Fn(T) -> u32,
    width: Width,
    out: &mut Vec<u8>,
) {
    merge_in_stretches(merges, symbols, id_of, STRETCH_SYMBOLS, |id| width.push(id, out));
}

pub(super) fn merge_in_stretches<T: Copy>(
    merges: &Merges,
    symbols: &[T],
    id_of: impl Fn(T) -> u32,
    mut stretch_symbols: usize,
    emit: impl FnMut(u32),
) {
    let mut tokens: Vec<Token> = Vec::new();
    let mut done = 0;
    while done < symbols.len() {
        let end = symbols.len().min(done + stretch_symbols);
        let mut redo = 4;
        loop {
            let kept = tokens.len().saturating_sub(redo);
            let redone: usize = tokens[kept..].iter().map(|token| token.symbols as usize).sum();
            let ids = symbols[done - redone..end].iter().map(|&symbol| id_of(symbol));
            let stretch = merge_with_heap(merges, ids);
            if kept == 0 || stretch[0] == tokens[kept] {
                tokens.truncate(kept);
                tokens.extend(stretch);
                // A vocabulary whose merges reach far back must not make this quadratic.
                stretch_symbols = stretch_symbols.max(redone);
                break;
            }
            redo *= 4;
        }
        done = end;
    }
    tokens.into_iter().map(|token| token.id).for_each(emit);
}

/// A token sits at the position of its first symbol; the others that it covers have zero `symbols`.
struct Node {
    token: Token,
    previous: usize,
    /// The rank of this token with the next.
    rank: u32,
}

fn merge_with_heap(merges: &Merges, ids: impl Iterator<Item = u32>) -> Vec<Token> {
    let node = |(at, id): (usize, u32)| Node {
        token: Token { id, symbols: 1 },
        previous: at.wrapping_sub(1),
        rank: NO_MERGE,
    };
    let mut nodes: Vec<Node> = ids.enumerate().map(node).collect();
    for at in 1..nodes.len() {
        nodes[at - 1].rank = merges.pairs.view().rank(nodes[at - 1].token.id, nodes[at].token.id);
    }
    const POSITION_BITS: u32 = 40;
    let entry = |rank: u32, at: usize| Reverse(u64::from(rank) << POSITION_BITS | at as u64);
    let mergeable = nodes.iter().enumerate().filter(|(_, node)| node.rank < NO_MERGE);
    let mut heap: BinaryHeap<_> = mergeable.map(|(at, node)| entry(node.rank, at)).collect();

    while let Some(Reverse(best)) = heap.pop() {
        let rank = (best >> POSITION_BITS) as u32;
        let at = (best & ((1 << POSITION_BITS) - 1)) as usize;
        if nodes[at].rank != rank {
            continue;
        }
        let absorbed = at + nodes[at].token.symbols as usize;
        let pair = [nodes[at].token.id, nodes[absorbed].token.id];
        let symbols = nodes[at].token.symbols + std::mem::take(&mut nodes[absorbed].token.symbols);
        nodes[absorbed].rank = NO_MERGE;
        nodes[at].token = Token { id: merges.results.merged(rank, || pair), symbols };
        nodes[at].rank = NO_MERGE;
        let next = at + symbols as usize;
        for (left, right) in [(nodes[at].previous, at), (at, next)] {
            if left < nodes.len() && right < nodes.len() {
                let rank = merges.pairs.view().rank(nodes[left].token.id, nodes[right].token.id);
                nodes[left].rank = rank;
                nodes[right].previous = left;
                if rank < NO_MERGE {
                    heap.push(entry(rank, left));
                }
            }
        }
    }
    nodes.into_iter().map(|node| node.token).filter(|token| token.symbols > 0).collect()
}
