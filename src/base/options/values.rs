//! Reads the values of flags as people type them.

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::base::choice::Choice;

pub(crate) fn choice<T: Choice>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::WORDS.iter().map(|&(word, _)| word))
        .try_map(|word| T::from_word(&word))
}

/// `1500`, `1,500`, `1.5K`, `10M`, `1.5B`, `2T` or `1e8`.
pub(crate) fn count(text: &str) -> Result<u64, String> {
    let unit = |suffix: &str| {
        let zeros = match suffix {
            "" => 0,
            "k" => 3,
            "m" => 6,
            "b" | "g" => 9,
            "t" => 12,
            _ => suffix.strip_prefix('e')?.parse().ok()?,
        };
        10u64.checked_pow(zeros)
    };
    match scaled(text, unit) {
        Some((whole, 0)) => Ok(whole),
        _ => Err("expected a whole number, such as 5000, 10M or 1.5B".into()),
    }
}

/// `4096`, `512M`, `8G` or `8GiB`; units are powers of 1024.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    let unit = |suffix: &str| {
        let letter = suffix.strip_suffix("ib").or(suffix.strip_suffix('b')).unwrap_or(suffix);
        let power = ["", "k", "m", "g", "t"].iter().position(|&known| known == letter)?;
        Some(1 << (10 * power))
    };
    scaled(text, unit).map(|(bytes, _)| bytes).ok_or("expected a size such as 512M or 2G".into())
}

/// A decimal number times its unit, exactly: the whole part, and what is left over.
fn scaled(text: &str, unit: impl Fn(&str) -> Option<u64>) -> Option<(u64, u128)> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, decimals) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
    // A comma groups thousands. In `1,5M` it is a decimal mark, and is refused.
    if whole.split(',').skip(1).any(|group| group.len() != 3) {
        return None;
    }
    let digits: u128 = format!("{}{decimals}", whole.replace(',', "")).parse().ok()?;
    let product = digits.checked_mul(unit(suffix)?.into())?;
    let divisor = 10u128.checked_pow(decimals.len() as u32)?;
    Some(((product / divisor).try_into().ok()?, product % divisor))
}

/// `0.005` or `0.5%`.
pub(crate) fn fraction(text: &str) -> Result<f64, String> {
    // Moving the exponent rounds once, so that `0.7%` is the very number that `0.007` is.
    let number =
        text.trim().strip_suffix('%').map_or(text.trim().into(), |n| format!("{}e-2", n.trim()));
    number
        .parse()
        .map_err(|_| "expected a fraction such as 0.005 or 0.5%, or a count such as 100M".into())
}

pub(crate) fn share(text: &str) -> Result<f64, String> {
    fraction(text).map_err(|_| "expected a fraction such as 0.8 or 80%".into())
}

pub(crate) fn unescaped(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(crate::base::words::unescaped(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_exact() {
        for (text, value) in [
            ("0", 0),
            ("1,500", 1500),
            ("1_000", 1000),
            ("10m", 10_000_000),
            ("1.1B", 1_100_000_000),
            ("1e8", 100_000_000),
            ("2 T", 2_000_000_000_000),
            ("9007199254740993", (1 << 53) + 1),
        ] {
            assert_eq!(count(text), Ok(value), "{text}");
        }
        for text in ["", "M", "-1", "1.5", "1,5M", "10X", "1e30", "99999999999999999999", "é"] {
            assert!(count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_powers_of_1024() {
        assert_eq!(
            ["512M", "1.5g", "2GiB", "1KB", "7"].map(|text| size(text).unwrap()),
            [512 << 20, 3 << 29, 2 << 30, 1024, 7]
        );
    }

    #[test]
    fn a_percentage_is_the_same_number_as_its_fraction() {
        assert_eq!(fraction("0.7%"), fraction("0.007"));
        assert!(fraction("0,5").is_err());
    }

    #[test]
    fn separators_take_escapes() {
        assert_eq!(unescaped(r"\n\\n\q").unwrap(), "\n\\n\\q");
    }
}
