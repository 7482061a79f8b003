//! Merges a long run of bytes in linear time and little memory.
//!
//! A list of tokens is the encoding of its bytes exactly if each two neighbours are the encoding of
//! theirs. So a run is merged a stretch at a time, and each stretch begins again some tokens before
//! the end of the last. If the first of those tokens comes out unchanged, it joins the two lists
//! into one encoding. If not, the stretch begins further back, in the worst case at the start.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Merges, NO_MERGE};
use crate::width::Width;

/// Small enough for the heap to stay in the processor's cache.
const STRETCH_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
struct Token {
    id: u32,
    bytes: u32,
}

pub(super) fn merge(merges: &Merges, bytes: &[u8], width: Width, out: &mut Vec<u8>) {
    merge_in_stretches(merges, bytes, STRETCH_BYTES, |id| width.push(id, out));
}

pub(super) fn merge_in_stretches(
    merges: &Merges,
    bytes: &[u8],
    mut stretch_bytes: usize,
    emit: impl FnMut(u32),
) {
    let mut tokens: Vec<Token> = Vec::new();
    let mut done = 0;
    while done < bytes.len() {
        let end = bytes.len().min(done + stretch_bytes);
        let mut redo = 4;
        loop {
            let kept = tokens.len().saturating_sub(redo);
            let redone_bytes: usize = tokens[kept..].iter().map(|token| token.bytes as usize).sum();
            let stretch = merge_with_heap(merges, &bytes[done - redone_bytes..end]);
            if kept == 0 || stretch[0] == tokens[kept] {
                tokens.truncate(kept);
                tokens.extend(stretch);
                // A vocabulary whose merges reach far back must not make this quadratic.
                stretch_bytes = stretch_bytes.max(redone_bytes);
                break;
            }
            redo *= 4;
        }
        done = end;
    }
    tokens.into_iter().map(|token| token.id).for_each(emit);
}

/// A token sits at the position of its first byte; the others that it covers have zero `bytes`.
struct Node {
    token: Token,
    previous: usize,
    /// The rank of this token with the next.
    rank: u32,
}

fn merge_with_heap(merges: &Merges, bytes: &[u8]) -> Vec<Token> {
    let mut nodes: Vec<Node> = (0..bytes.len())
        .map(|at| Node {
            token: Token { id: merges.byte_ids[usize::from(bytes[at])], bytes: 1 },
            previous: at.wrapping_sub(1),
            rank: bytes.get(at + 1).map_or(NO_MERGE, |&next| merges.byte_pair(bytes[at], next)),
        })
        .collect();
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
        let absorbed = at + nodes[at].token.bytes as usize;
        let bytes = nodes[at].token.bytes + std::mem::take(&mut nodes[absorbed].token.bytes);
        nodes[absorbed].rank = NO_MERGE;
        nodes[at].token = Token { id: merges.merged_by_rank[rank as usize], bytes };
        nodes[at].rank = NO_MERGE;
        let next = at + bytes as usize;
        for (left, right) in [(nodes[at].previous, at), (at, next)] {
            if left < nodes.len() && right < nodes.len() {
                let rank = merges.pairs.rank(nodes[left].token.id, nodes[right].token.id);
                nodes[left].rank = rank;
                nodes[right].previous = left;
                if rank < NO_MERGE {
                    heap.push(entry(rank, left));
                }
            }
        }
    }
    nodes.into_iter().map(|node| node.token).filter(|token| token.bytes > 0).collect()
}
