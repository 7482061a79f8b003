//! Walks one JSON value, checking all of it and unescaping only the strings that are asked for.
//!
//! It reads what Python's `json` module writes, which `serde_json` refuses: `NaN`, `Infinity` and
//! half of a surrogate pair. A raw control character in a string stands for itself.

use std::ops::Range;

use memchr::memchr2;

pub(super) const MAX_DEPTH: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Object,
    Array,
    String,
    Number,
    Boolean,
    Null,
}

#[derive(Debug)]
pub(super) enum Syntax {
    Expected { what: &'static str, at: usize },
    TooDeep,
}

/// A scanner over a `str` reads values. One over unchecked bytes only finds their ends.
pub(super) struct Scanner<'a, T: ?Sized = str> {
    json: &'a T,
    at: usize,
    depth: usize,
}

impl Scanner<'_> {
    /// Reads the object that was peeked. `member` gets each key, and must read its value.
    pub fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Result<(), Syntax>,
    ) -> Result<(), Syntax> {
        self.members(|scanner, key| {
            let written = &scanner.json[key.start + 1..key.end - 1];
            if !written.contains('\\') {
                return member(scanner, written);
            }
            let mut unescaped = String::new();
            Self { at: key.start, ..*scanner }.string(&mut unescaped)?;
            member(scanner, &unescaped)
        })
    }

    /// Appends the string that was peeked. Returns whether it had a lone surrogate.
    pub fn string(&mut self, out: &mut String) -> Result<bool, Syntax> {
        let mut has_lone_surrogates = false;
        self.at += 1;
        loop {
            // Text in other scripts may be one escape after another.
            if !self.rest().starts_with(br"\u") {
                self.at += tokmill_encode::push_unescaped(&self.json[self.at..], out);
            }
            out.push_str(&self.json[self.plain_run()?]);
            if self.take_exactly(b"\"") {
                return Ok(has_lone_surrogates);
            }
            let escaped = self.escape()?;
            has_lone_surrogates |= escaped.is_none();
            out.push(escaped.unwrap_or(char::REPLACEMENT_CHARACTER));
        }
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> Scanner<'a, T> {
    pub fn new(json: &'a T) -> Self {
        Self { json, at: 0, depth: 0 }
    }

    /// The offset of the next byte.
    pub fn at(&self) -> usize {
        self.at
    }

    /// Moves to the next value, and tells its kind.
    pub fn peek(&mut self) -> Result<Kind, Syntax> {
        match self.next_byte() {
            Some(b'{') => Ok(Kind::Object),
            Some(b'[') => Ok(Kind::Array),
            Some(b'"') => Ok(Kind::String),
            Some(b'-' | b'0'..=b'9' | b'N' | b'I') => Ok(Kind::Number),
            Some(b't' | b'f') => Ok(Kind::Boolean),
            Some(b'n') => Ok(Kind::Null),
            _ => self.expected("a value"),
        }
    }

    /// Checks that nothing follows.
    pub fn end(&mut self) -> Result<(), Syntax> {
        self.next_byte().map_or(Ok(()), |_| self.expected("the end of the record"))
    }

    /// Reads past the next value.
    pub fn skip(&mut self) -> Result<(), Syntax> {
        match self.peek()? {
            Kind::Object => self.members(|scanner, _| scanner.skip()),
            Kind::Array => self.array(Self::skip),
            Kind::String => self.skip_string(),
            Kind::Number | Kind::Boolean | Kind::Null => {
                let words = ["null", "true", "false", "NaN", "Infinity", "-Infinity"];
                let is_word = words.iter().any(|word| self.take_exactly(word.as_bytes()));
                if is_word { Ok(()) } else { self.skip_number() }
            }
        }
    }

    /// Reads the array that was peeked. `element` must read each value.
    pub fn array(
        &mut self,
        element: impl FnMut(&mut Self) -> Result<(), Syntax>,
    ) -> Result<(), Syntax> {
        self.sequence(b']', "a comma or ]", element)
    }

    /// Reads past the next value, and tells where it is.
    pub fn span(&mut self) -> Result<Range<usize>, Syntax> {
        self.peek()?;
        let start = self.at;
        self.skip().map(|()| start..self.at)
    }

    /// Reads an object, and gives `member` the place of each key with its quotes.
    fn members(
        &mut self,
        mut member: impl FnMut(&mut Self, Range<usize>) -> Result<(), Syntax>,
    ) -> Result<(), Syntax> {
        self.sequence(b'}', "a comma or }", |scanner| {
            if scanner.next_byte() != Some(b'"') {
                return scanner.expected("a key in double quotes");
            }
            let key = scanner.span()?;
            if !scanner.take(b':') {
                return scanner.expected("a colon");
            }
            member(scanner, key)
        })
    }

    fn sequence(
        &mut self,
        close: u8,
        after_element: &'static str,
        mut element: impl FnMut(&mut Self) -> Result<(), Syntax>,
    ) -> Result<(), Syntax> {
        if self.depth == MAX_DEPTH {
            return Err(Syntax::TooDeep);
        }
        self.at += 1;
        self.depth += 1;
        let mut is_first = true;
        while !self.take(close) {
            if !std::mem::take(&mut is_first) && !self.take(b',') {
                return self.expected(after_element);
            }
            element(self)?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn skip_string(&mut self) -> Result<(), Syntax> {
        self.at += 1;
        loop {
            self.plain_run()?;
            if self.take_exactly(b"\"") {
                return Ok(());
            }
            self.escape()?;
        }
    }

    /// Reads up to the next quote or backslash.
    #[inline(always)]
    fn plain_run(&mut self) -> Result<Range<usize>, Syntax> {
        let start = self.at;
        // Escapes come in rows, where starting a vector search costs more than it saves.
        if !matches!(self.rest().first(), Some(b'\\' | b'"')) {
            let found = memchr2(b'"', b'\\', self.rest());
            self.at += found.ok_or(Syntax::Expected {
                what: "a closing quote",
                at: self.json.as_ref().len(),
            })?;
        }
        Ok(start..self.at)
    }

    /// Reads the escape at a backslash; `None` for a lone surrogate.
    #[inline(always)]
    fn escape(&mut self) -> Result<Option<char>, Syntax> {
        let character = match self.rest().get(1) {
            Some(b'n') => '\n',
            Some(b'u') => return self.unicode_escape(),
            Some(&byte @ (b'"' | b'\\' | b'/')) => byte.into(),
            Some(b't') => '\t',
            Some(b'r') => '\r',
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            _ => return self.expected("a valid escape"),
        };
        self.at += 2;
        Ok(Some(character))
    }

    fn unicode_escape(&mut self) -> Result<Option<char>, Syntax> {
        let Some(first) = self.code_unit() else {
            return self.expected(r"four hex digits after \u");
        };
        self.at += 6;
        if let 0xd800..0xdc00 = first
            && let Some(second @ 0xdc00..0xe000) = self.code_unit()
        {
            self.at += 6;
            return Ok(char::from_u32(0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00)));
        }
        Ok(char::from_u32(first))
    }

    #[inline(always)]
    fn code_unit(&self) -> Option<u32> {
        let digits = self.rest().strip_prefix(br"\u")?.first_chunk::<4>()?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    }

    fn skip_number(&mut self) -> Result<(), Syntax> {
        self.take_exactly(b"-");
        if !self.take_exactly(b"0") {
            self.skip_digits("a value")?;
        }
        if self.take_exactly(b".") {
            self.skip_digits("a digit")?;
        }
        if self.take_exactly(b"e") || self.take_exactly(b"E") {
            let _sign = self.take_exactly(b"+") || self.take_exactly(b"-");
            self.skip_digits("a digit")?;
        }
        Ok(())
    }

    fn skip_digits(&mut self, what: &'static str) -> Result<(), Syntax> {
        let digits = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += digits;
        if digits > 0 { Ok(()) } else { self.expected(what) }
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.json.as_ref()[self.at..]
    }

    /// Moves past whitespace.
    fn next_byte(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.rest().first() {
            self.at += 1;
        }
        self.rest().first().copied()
    }

    fn take(&mut self, byte: u8) -> bool {
        self.next_byte();
        self.take_exactly(&[byte])
    }

    #[inline(always)]
    fn take_exactly(&mut self, bytes: &[u8]) -> bool {
        let is_next = self.rest().starts_with(bytes);
        self.at += if is_next { bytes.len() } else { 0 };
        is_next
    }

    fn expected<V>(&self, what: &'static str) -> Result<V, Syntax> {
        Err(Syntax::Expected { what, at: self.at })
    }
}
