//! Ids travel as little-endian bytes, no more of them than the vocabulary needs. Each byte less is
//! less memory to fill and less to spill.

/// How many bytes hold one id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Width {
    /// Ids up to 65,535.
    Two = 2,
    /// Ids up to 16,777,215.
    Three = 3,
    /// Any id.
    Four = 4,
}

impl Width {
    /// The narrowest width that holds `max_id`.
    pub fn for_max_id(max_id: u32) -> Self {
        match max_id {
            ..0x1_0000 => Self::Two,
            0x1_0000..0x100_0000 => Self::Three,
            _ => Self::Four,
        }
    }

    /// The narrowest width that holds these ids and that arrays of numbers can have.
    pub fn in_arrays(self) -> Self {
        if self == Self::Two { Self::Two } else { Self::Four }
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
            Self::Three => out.extend_from_slice(&id.to_le_bytes()[..3]),
            Self::Four => out.extend_from_slice(&id.to_le_bytes()),
        }
    }

    /// Appends `ids`, which must fit.
    pub fn extend(self, ids: &[u32], out: &mut Vec<u8>) {
        match self {
            Self::Two => out.extend(ids.iter().flat_map(|&id| (id as u16).to_le_bytes())),
            Self::Three => out.extend(ids.iter().flat_map(|&id| low_bytes::<3>(id))),
            Self::Four => out.extend(ids.iter().flat_map(|id| id.to_le_bytes())),
        }
    }

    /// The ids in `bytes`, if they are two of width four.
    pub(crate) fn pair(bytes: &[u8]) -> Option<[u32; 2]> {
        <[[u8; 4]; 2]>::try_from(bytes.as_chunks().0).ok().map(|ids| ids.map(u32::from_le_bytes))
    }

    /// The ids stored in `bytes`.
    pub fn ids(self, bytes: &[u8]) -> impl Iterator<Item = u32> {
        let of_width = |width| if self == width { bytes } else { &[] };
        let two = of_width(Self::Two).as_chunks().0.iter().map(|&[a, b]| [a, b, 0, 0]);
        let three = of_width(Self::Three).as_chunks().0.iter().map(|&[a, b, c]| [a, b, c, 0]);
        let four = of_width(Self::Four).as_chunks().0.iter().copied();
        two.chain(three).chain(four).map(u32::from_le_bytes)
    }
}

#[inline(always)]
pub(crate) fn low_bytes<const BYTES: usize>(id: u32) -> [u8; BYTES] {
    *id.to_le_bytes().first_chunk().expect("no width is over four")
}
