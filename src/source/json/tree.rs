//! Reads JSON whole, as the values that a chat template takes. Keys keep their order.

use minijinja::Value;

use super::record::invalid;
use super::scanner::{Kind, Scanner, Syntax};
use crate::source::fault::Problem;

/// Also notes whether half of a surrogate pair became U+FFFD.
pub(in crate::source) fn tree(
    json: &str,
    has_lone_surrogates: &mut bool,
) -> Result<Value, Problem> {
    let mut scanner = Scanner::new(json);
    let value = read(json, &mut scanner, has_lone_surrogates);
    value.and_then(|value| scanner.end().map(|()| value)).map_err(|syntax| invalid(json, syntax))
}

fn read(json: &str, scanner: &mut Scanner, is_mended: &mut bool) -> Result<Value, Syntax> {
    Ok(match scanner.peek()? {
        Kind::Object => {
            let mut members = Vec::new();
            scanner.object(|scanner, key| {
                read(json, scanner, is_mended).map(|value| members.push((Value::from(key), value)))
            })?;
            Value::from_pairs(members)
        }
        Kind::Array => {
            let mut elements = Vec::new();
            scanner
                .array(|scanner| read(json, scanner, is_mended).map(|one| elements.push(one)))?;
            elements.into()
        }
        Kind::String => {
            let mut text = String::new();
            *is_mended |= scanner.string(&mut text)?;
            text.into()
        }
        Kind::Null | Kind::Boolean | Kind::Number => match &json[scanner.span()?] {
            "null" => ().into(),
            word @ ("true" | "false") => (word == "true").into(),
            number => match (number.parse::<i64>(), number.parse::<i128>()) {
                (Ok(whole), _) => whole.into(),
                (_, Ok(whole)) => whole.into(),
                _ => number.parse().unwrap_or(f64::NAN).into(),
            },
        },
    })
}
