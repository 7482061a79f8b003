//! Finds the tokens that a text begins with. In this double array, a node's child for a byte lies
//! at the node's base plus that byte, and is its child only if it names the node as its parent.

const NONE: u32 = u32::MAX;
/// How far back a node with several children looks for room. Further would make building slow.
const SEARCH_UNITS: usize = 512;

#[derive(Clone, Copy)]
struct Unit {
    base: u32,
    parent: u32,
    value: u32,
}

const FREE: Unit = Unit { base: 0, parent: NONE, value: NONE };

pub(crate) struct Trie {
    units: Vec<Unit>,
}

#[derive(Clone, Copy)]
pub(crate) struct Node(u32);

impl Trie {
    pub const ROOT: Node = Node(0);

    /// Of equal keys, the highest value counts.
    pub fn new<K: AsRef<[u8]>>(mut entries: Vec<(K, u32)>) -> Self {
        entries.sort_unstable_by(|a, b| (a.0.as_ref(), a.1).cmp(&(b.0.as_ref(), b.1)));
        let (mut units, mut first_free) = (vec![FREE; 1], 1);
        let (mut pending, mut children) = (vec![(0, 0, &entries[..])], Vec::new());
        while let Some((node, depth, entries)) = pending.pop() {
            let ended = entries.iter().take_while(|(key, _)| key.as_ref().len() == depth).count();
            units[node].value = entries[..ended].last().map_or(NONE, |&(_, value)| value);
            let label = |entry: &(K, u32)| usize::from(entry.0.as_ref()[depth]);
            let groups = entries[ended..].chunk_by(|a, b| label(a) == label(b));
            children.clear();
            children.extend(groups.map(|group| (label(&group[0]), group)));
            let Some(&(lowest, _)) = children.first() else {
                continue;
            };
            let is_free = |at: usize| units.get(at).is_none_or(|unit| unit.parent == NONE);
            first_free = first_free.max(units.len().saturating_sub(SEARCH_UNITS));
            first_free += (first_free..).take_while(|&at| !is_free(at)).count();
            let mut base = first_free.saturating_sub(lowest).max(1);
            while !children.iter().all(|&(label, _)| is_free(base + label)) {
                base += 1;
            }
            units[node].base = base as u32;
            units.resize(units.len().max(base + children[children.len() - 1].0 + 1), FREE);
            for &(label, group) in children.iter().rev() {
                units[base + label].parent = node as u32;
                pending.push((base + label, depth + 1, group));
            }
        }
        units.shrink_to_fit();
        Self { units }
    }

    #[inline]
    pub fn child(&self, Node(node): Node, byte: u8) -> Option<Node> {
        let at = self.units[node as usize].base + u32::from(byte);
        (self.units.get(at as usize)?.parent == node).then_some(Node(at))
    }

    /// The length and value of each key that `text` begins with, shortest first.
    #[inline]
    pub fn prefixes(&self, text: &[u8]) -> impl Iterator<Item = (usize, u32)> {
        self.prefixes_from(Self::ROOT, text)
    }

    /// The same for the rest of the keys that lead through `node`.
    #[inline]
    pub fn prefixes_from(&self, node: Node, text: &[u8]) -> impl Iterator<Item = (usize, u32)> {
        let nodes = text.iter().scan(node, |node, &byte| {
            *node = self.child(*node, byte)?;
            Some(self.units[node.0 as usize].value)
        });
        (1..).zip(nodes).filter(|&(_, value)| value != NONE)
    }
}
