//! Ids travel as little-endian bytes, so that they reach a token file by a plain copy.

/// How many bytes hold one id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// Ids up to 65,535.
    Two = 2,
    /// Any id.
    Four = 4,
}

impl Width {
    /// The narrowest width that holds `max_id`.
    pub fn for_max_id(max_id: u32) -> Self {
        if max_id <= u16::MAX.into() { Self::Two } else { Self::Four }
    }

    /// Bytes per id.
    pub fn bytes(self) -> usize {
        self as usize
    }

    /// Appends `id`, which must fit.
    #[inline]
    pub fn push(self, id: u32, out: &mut Vec<u8>) {
        match self {
            Self::Two => out.extend_from_slice(&(id as u16).to_le_bytes()),
            Self::Four => out.extend_from_slice(&id.to_le_bytes()),
        }
    }

    /// Appends `ids`, which must fit.
    pub fn extend(self, ids: &[u32], out: &mut Vec<u8>) {
        match self {
            Self::Two => out.extend(ids.iter().flat_map(|&id| (id as u16).to_le_bytes())),
            Self::Four => out.extend(ids.iter().flat_map(|id| id.to_le_bytes())),
        }
    }

    /// The ids in `bytes`, if they are two of width four.
    pub(crate) fn pair(bytes: &[u8]) -> Option<[u32; 2]> {
        <[[u8; 4]; 2]>::try_from(bytes.as_chunks().0).ok().map(|ids| ids.map(u32::from_le_bytes))
    }

    /// The ids stored in `bytes`.
    pub fn ids(self, bytes: &[u8]) -> impl Iterator<Item = u32> {
        let (narrow, wide) = match self {
            Self::Two => (bytes, &[][..]),
            Self::Four => (&[][..], bytes),
        };
        let narrow = narrow.as_chunks().0.iter().map(|id| u16::from_le_bytes(*id).into());
        narrow.chain(wide.as_chunks().0.iter().map(|id| u32::from_le_bytes(*id)))
    }
}
