//! The classes that split patterns tell apart. A character is in exactly one. Shared with build.rs.

/// `\p{Lu}` and `\p{Lt}`.
pub const UPPER: u8 = 1 << 0;
/// `\p{Ll}`.
pub const LOWER: u8 = 1 << 1;
/// `\p{Lm}` and `\p{Lo}`.
pub const CASELESS: u8 = 1 << 2;
/// `\p{M}`.
pub const MARK: u8 = 1 << 3;
/// `\p{N}`.
pub const NUMBER: u8 = 1 << 4;
/// `\s`, but for CR and LF.
pub const BLANK: u8 = 1 << 5;
/// CR and LF.
pub const NEWLINE: u8 = 1 << 6;
/// All else: punctuation, symbols, controls and unassigned code points.
pub const OTHER: u8 = 1 << 7;
