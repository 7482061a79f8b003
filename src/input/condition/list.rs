//! Reads the conditions `FIELD in A,B` and `FIELD not in A,B`, also as Python and SQL write them.

use std::cmp::Ordering;

use super::{Comparison, QUOTES, SIGNS, Test, unquoted};

/// The field, the test and the values. Returns `None` if `text` is no such condition, which may be so
/// although the name of its field holds the word.
pub(super) fn membership(text: &str) -> Option<Result<Comparison<'_>, &'static str>> {
    let at = text.to_ascii_lowercase().find(" in ")?;
    let (field, list) = (text[..at].trim_end(), text[at + " in ".len()..].trim());
    // As in `made in china==yes`, or in `"a in b, c"==1`.
    let before_sign = list.split_once(SIGNS).map(|(before, _)| before.to_ascii_lowercase());
    let is_name = |rest: String| {
        !rest.contains(|one| ",[({'\"/?".contains(one))
            && !rest.contains(" and ")
            && !rest.contains(" or ")
    };
    let is_open_quote = field.trim_start().starts_with(QUOTES) && unquoted(field.trim()).is_none();
    if field.contains(SIGNS)
        || list.contains(SIGNS) && is_open_quote
        || before_sign.is_some_and(is_name)
    {
        return None;
    }
    let negated = field.rsplit_once(' ').filter(|(_, last)| last.eq_ignore_ascii_case("not"));
    let (field, holds): (_, Test) =
        negated.map_or((field, Ordering::is_eq), |(field, _)| (field, Ordering::is_ne));
    Some(values(list).map(|values| (field, holds, values)))
}

/// Refuses whatever could be a list in another form, since as one value it would match nothing.
fn values(list: &str) -> Result<Vec<&str>, &'static str> {
    let brackets = [('[', ']'), ('(', ')'), ('{', '}')];
    let inner =
        brackets.iter().find_map(|&(open, close)| list.strip_prefix(open)?.strip_suffix(close));
    let values = divided(inner.unwrap_or(list));
    let is_mark = |one: char| {
        one.is_whitespace() || SIGNS.contains(&one) || ";|[](){}'\"‘’“”，、".contains(one)
    };
    let is_clear = |value: &&str| unquoted(value).is_some() || !value.contains(is_mark);
    let is_range = |value: &str| {
        let ends = value.split_once("..").or(value.split_once('-'));
        ends.is_some_and(|ends| <[_; 2]>::from(ends).iter().all(|end| end.parse::<f64>().is_ok()))
            && super::time::period(value).is_none()
    };
    match values[..] {
        _ if !values.iter().all(is_clear) => {
            Err("needs commas between its values, and quotes around any that has a space or a mark")
        }
        [only] if inner.is_none() && only.contains(',') => {
            Err("has its whole list in quotes; for one value with a comma, use == or !=")
        }
        [only] if is_range(only) => Err("has a range; give two conditions, with >= and <="),
        _ => Ok(values),
    }
}

/// Divides `list` at the commas that are not in quotes.
fn divided(mut list: &str) -> Vec<&str> {
    let mut values = Vec::new();
    loop {
        list = list.trim_start();
        let quote = list.chars().next().filter(|first| QUOTES.contains(first));
        let closed = quote.and_then(|quote| list[1..].find(quote)).map_or(0, |at| at + 2);
        let end = list[closed..].find(',').map(|at| closed + at);
        values.push(list[..end.unwrap_or(list.len())].trim_end());
        let Some(end) = end else { return values };
        list = &list[end + 1..];
    }
}
