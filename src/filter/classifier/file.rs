//! Reads the values of a fastText file in order. All are little-endian.

use std::ops::Range;

/// What is wrong with a file, as the end of a sentence about it.
pub(super) type Flaw = &'static str;

const CUT_SHORT: Flaw = "is cut short";

pub(super) fn require(holds: bool) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err("is damaged: its sizes do not fit together") }
}

pub(super) struct Cursor<'a> {
    file: &'a [u8],
    position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Self { file, position: 0 }
    }

    pub fn is_at_end(&self) -> bool {
        self.position == self.file.len()
    }

    /// Passes over a table of so many rows, and returns where it is.
    pub fn table(&mut self, rows: usize, row_bytes: usize) -> Result<Range<usize>, Flaw> {
        let left = self.file.len() - self.position;
        let bytes = rows.checked_mul(row_bytes).filter(|&bytes| bytes <= left).ok_or(CUT_SHORT)?;
        self.position += bytes;
        Ok(self.position - bytes..self.position)
    }

    /// The same for rows of so many `f32`.
    pub fn weights(&mut self, rows: usize, columns: usize) -> Result<Range<usize>, Flaw> {
        let place = self.table(rows, columns.checked_mul(size_of::<f32>()).ok_or(CUT_SHORT)?)?;
        let weights = self.file[place.clone()].as_chunks().0.iter();
        match weights.fold(true, |all, &weight| all & f32::from_le_bytes(weight).is_finite()) {
            true => Ok(place),
            false => Err("is damaged: some of its weights are no numbers"),
        }
    }

    /// Passes over a word and the zero after it, and returns where the word is.
    pub fn word(&mut self) -> Result<Range<usize>, Flaw> {
        let length = memchr::memchr(0, &self.file[self.position..]).ok_or(CUT_SHORT)?;
        self.table(1, length + 1).map(|place| place.start..place.end - 1)
    }

    fn bytes<const COUNT: usize>(&mut self) -> Result<[u8; COUNT], Flaw> {
        let place = self.table(1, COUNT)?;
        Ok(self.file[place].try_into().expect("it has that length"))
    }

    pub fn flag(&mut self) -> Result<bool, Flaw> {
        let [byte] = self.bytes()?;
        require(byte <= 1).map(|()| byte == 1)
    }

    pub fn i32(&mut self) -> Result<i32, Flaw> {
        self.bytes().map(i32::from_le_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, Flaw> {
        self.bytes().map(i64::from_le_bytes)
    }

    /// An `i32` that may not be negative.
    pub fn count(&mut self) -> Result<usize, Flaw> {
        let count = self.i32()?;
        require(count >= 0).map(|()| count as usize)
    }
}
