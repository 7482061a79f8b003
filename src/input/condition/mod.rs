//! `--where`: compares a field of each record with a number, a time or a string.
//!
//! Every reader gives the field as the text that a CSV file would hold, so that one condition keeps
//! the same records in any format.

mod list;
mod time;

use std::cmp::Ordering;
use std::mem::discriminant;
use std::ops::Range;
use std::str::FromStr;

use chrono::NaiveDateTime;
use minijinja::value::ValueKind;

use super::fault::Problem;
use super::jinja;
use crate::Error;
use crate::base::words::quoted;
use crate::filter::Reason;

const QUOTES: [char; 2] = ['"', '\''];

type Test = fn(Ordering) -> bool;
/// A field, a test and the values, as they are written.
type Comparison<'a> = (&'a str, Test, Vec<&'a str>);

/// What the operators are made of.
const SIGNS: [char; 4] = ['=', '!', '<', '>'];
/// Longer operators come first, so that `>=` is not read as `>`.
const OPERATORS: [(&str, Test); 7] = [
    ("==", Ordering::is_eq),
    ("!=", Ordering::is_ne),
    (">=", Ordering::is_ge),
    ("<=", Ordering::is_le),
    ("=", Ordering::is_eq),
    (">", Ordering::is_gt),
    ("<", Ordering::is_lt),
];

/// What R, spreadsheets and databases write for a missing number or date.
const NULL_WORDS: [&str; 8] =
    ["NA", "N/A", "#N/A", "null", "None", "NaT", r"\N", "0000-00-00 00:00:00"];

pub(super) struct Condition {
    pub field: String,
    holds: Test,
    /// Only `in` and `not in` have more than one. They are all of one kind.
    values: Vec<Operand>,
}

enum Operand {
    Number(Number),
    Boolean(bool),
    /// All of a month, a day, a minute or the like.
    Time(Range<NaiveDateTime>),
    Quoted(String),
    Word(String),
}

/// Whole numbers stay exact past 2^53, as ids need.
#[derive(Clone, Copy)]
struct Number {
    whole: Option<i128>,
    float: f64,
}

impl Number {
    fn parse(text: &str) -> Option<Self> {
        Some(Self { whole: text.parse().ok(), float: text.parse().ok()? })
    }

    fn compare(self, other: Self) -> Option<Ordering> {
        match self.whole.zip(other.whole) {
            Some((one, other)) => Some(one.cmp(&other)),
            None => self.float.partial_cmp(&other.float),
        }
    }
}

fn boolean(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

fn unquoted(text: &str) -> Option<&str> {
    QUOTES.into_iter().find_map(|quote| {
        text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote))
    })
}

/// Whether `text` begins as `2020-01-31` does.
fn is_like_date(text: &str) -> bool {
    let fits = |(at, byte): (usize, &u8)| {
        if at == 4 || at == 7 { *byte == b'-' } else { byte.is_ascii_digit() }
    };
    text.as_bytes().first_chunk::<10>().is_some_and(|start| start.iter().enumerate().all(fits))
}

fn is_ordering(holds: Test) -> bool {
    holds(Ordering::Less) != holds(Ordering::Greater)
}

impl Operand {
    /// The error says what is wrong with the condition.
    fn parse(value: &str, holds: Test) -> Result<Self, &'static str> {
        Ok(if let Some(string) = unquoted(value) {
            Self::Quoted(string.into())
        } else if value.is_empty() {
            return Err("lacks a field or a value");
        } else if value.contains(['=', '<', '>']) {
            return Err("has more than one comparison");
        } else if let Some(number) = Number::parse(value).filter(|number| number.float.is_finite())
        {
            Self::Number(number)
        } else if value.contains(',') && Number::parse(&value.replace(',', "")).is_some() {
            return Err("has a comma in its number; write decimals with a point");
        } else if value.contains(',') {
            return Err(
                "has a list, which only `in` takes; put a value with a comma in quotes of its own",
            );
        } else if let Some(period) = time::period(value) {
            Self::Time(period)
        } else if value.starts_with(char::is_numeric) && (is_ordering(holds) || is_like_date(value))
        {
            // As strings, `31.01.2020` and `1k` would be in the wrong order.
            return Err(
                "has neither a number nor a time such as 2020-01-31T06:00Z; put a string in quotes \
                 of its own",
            );
        } else {
            boolean(value).map_or(Self::Word(value.into()), Self::Boolean)
        })
    }

    fn is_of_one_kind_with(&self, other: &Self) -> bool {
        let is_string = |operand: &Self| matches!(operand, Self::Quoted(_) | Self::Word(_));
        discriminant(self) == discriminant(other) || is_string(self) && is_string(other)
    }
}

fn comparison(text: &str) -> Option<Comparison<'_>> {
    let (field, rest) = text.split_at(text.find(SIGNS)?);
    let with_sign =
        |&(sign, holds): &(&str, Test)| Some((field, holds, vec![rest.strip_prefix(sign)?]));
    OPERATORS.iter().find_map(with_sign)
}

impl FromStr for Condition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refuse = |problem: &str| {
            let hint = "write it in quotes, as in --where 'score>=3' or --where 'language in en,de', \
                        and repeat --where for each condition";
            Error::usage(format!("--where {} {problem}", quoted(text)), hint)
        };
        let plain = || comparison(text).ok_or("has none of ==, !=, <, <=, >, >= and in");
        let (field, holds, values) =
            list::membership(text).unwrap_or_else(plain).map_err(refuse)?;
        let field = unquoted(field.trim()).unwrap_or(field.trim());
        let values = values.into_iter().map(|value| Operand::parse(value.trim(), holds));
        let values = values.collect::<Result<Vec<_>, _>>().map_err(refuse)?;
        if field.is_empty() {
            return Err(refuse("lacks a field or a value"));
        }
        if !values.iter().all(|value| value.is_of_one_kind_with(&values[0])) {
            return Err(refuse(
                "lists values of several kinds; put strings in quotes of their own",
            ));
        }
        Ok(Self { field: field.into(), holds, values })
    }
}

impl Condition {
    pub fn is_numeric(&self) -> bool {
        matches!(self.values[0], Operand::Number(_))
    }

    /// Why a record is dropped, if it is. CSV cannot tell null from empty, so neither does this.
    pub fn verdict(&self, field: &str) -> Result<Option<Reason>, Problem> {
        let mut order = None;
        for value in &self.values {
            order = self.compare(field, value)?;
            if order == Some(Ordering::Equal) {
                break;
            }
        }
        Ok(order.map_or(Some(Reason::WhereNull), |order| {
            (!(self.holds)(order)).then_some(Reason::Where)
        }))
    }

    /// Returns `None` if the field is null.
    fn compare(&self, field: &str, value: &Operand) -> Result<Option<Ordering>, Problem> {
        let unlike = |kind: &str| {
            let message = format!(
                "field {} holds {}, which is not {kind}",
                quoted(&self.field),
                quoted(field)
            );
            // As strings, such values can be told apart, but would be in the wrong order.
            let hint = match value {
                Operand::Time(period) if Number::parse(field.trim()).is_some() => format!(
                    "if it holds Unix times, compare it with a number: that time is {} in seconds",
                    period.start.and_utc().timestamp()
                ),
                _ if is_ordering(self.holds) => "save the field as plain numbers or ISO 8601 times; for a few bad records, pass --on-error skip".into(),
                _ => "to compare it as a string, put the value in quotes, as in --where 'id==\"7\"'; or pass --on-error skip".into(),
            };
            Problem::new(message, hint)
        };
        Ok(match value {
            _ if field.trim().is_empty() => None,
            Operand::Quoted(value) => Some(field.cmp(value)),
            // `n>=high` would order numbers as strings.
            Operand::Word(value) if is_ordering(self.holds) && Number::parse(field).is_some() => {
                return Err(unlike(&format!("a string like {}", quoted(value))));
            }
            Operand::Word(value) => Some(field.cmp(value)),
            _ if NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(field.trim())) => None,
            // A day equals all of its times.
            Operand::Time(period) => {
                let time = time::period(field.trim());
                let instant = time.ok_or_else(|| unlike("a date such as 2020-01-31"))?.start;
                Some(if period.contains(&instant) {
                    Ordering::Equal
                } else {
                    instant.cmp(&period.start)
                })
            }
            Operand::Number(value) => {
                Number::parse(field.trim()).ok_or_else(|| unlike("a number"))?.compare(*value)
            }
            Operand::Boolean(value) => {
                Some(boolean(field.trim()).ok_or_else(|| unlike("true or false"))?.cmp(value))
            }
        })
    }

    /// Why a record with this value is dropped, if it is. A list equals each value that it holds.
    pub fn verdict_of_value(&self, value: &minijinja::Value) -> Result<Option<Reason>, Problem> {
        match value.kind() {
            ValueKind::None => self.verdict(""),
            ValueKind::String => self.verdict(value.as_str().unwrap_or_default()),
            ValueKind::Number | ValueKind::Bool => self.verdict(&jinja::json_text(value)),
            ValueKind::Seq if is_ordering(self.holds) => Err(self.incomparable("a list")),
            ValueKind::Seq => {
                // One equal element settles it: `==` holds, and `!=` does not.
                let settling = (!(self.holds)(Ordering::Equal)).then_some(Reason::Where);
                for element in jinja::elements(value) {
                    if self.verdict_of_value(&element)? == settling {
                        return Ok(settling);
                    }
                }
                // No element is equal, as in an empty list, so only `!=` keeps the record.
                Ok(settling.is_none().then_some(Reason::Where))
            }
            ValueKind::Bytes => Err(self.incomparable("bytes that are not valid UTF-8")),
            _ => Err(self.incomparable("a record")),
        }
    }

    pub fn incomparable(&self, kind: &str) -> Problem {
        let message =
            format!("field {} holds {kind}, which --where cannot compare", quoted(&self.field));
        Problem::new(
            message,
            "name a field that holds a number or a string, or a list of them for == and !=; dots \
             reach into nested records",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(condition: &str, field: &str) -> Result<Option<Reason>, Problem> {
        condition.parse::<Condition>().unwrap().verdict(field)
    }

    #[test]
    fn numbers_compare_as_numbers_and_all_else_as_strings() {
        for (condition, kept, dropped) in [
            ("a>=3", "10", "2.99"),
            (" a < -1e3 ", "-1001", "-1000"),
            ("a=7", "007.0", "8"),
            ("a=='7'", "7", "007"),
            ("a!=9007199254740993", "9007199254740992", "9007199254740993"),
            ("a==True", "TRUE", "false"),
            ("a==nan", "nan", "NaN"),
            ("a in en,de", "de", "fr"),
            ("a IN ['x,y', \"it's\", z]", "x,y", "x"),
            ("a not in (1, 2)", "3", "2.0"),
            ("a in 'b=c'", "b=c", "b"),
            ("a in 2020-01, 2021-03", "2021-03-04", "2020-02-01"),
            ("made in china==yes", "yes", "no"),
            ("'a in b, c'==yes", "yes", "no"),
            ("a in ('sold', 'not in stock')", "not in stock", "x"),
            ("a>2020-01-31", "2020-02-01", "2020-01-31 23:00"),
            ("a==2020-01-31", "2020-01-31T06:00:00Z", "2020-02-01"),
            ("a>=2020-01-31 00:00", "2020-01-31", "2020-01-30T23:59:59"),
            ("a==\"x>y\"", "x>y", "x"),
            ("a>=2020-01-02T00:00Z", "2020-01-01T23:30:00-05:00", "2020-01-02T00:30+01"),
            ("a==2020-01-02T01:00+01:00", "2020-01-02 00:00:59.5 UTC", "2020-01-02 01:00"),
            ("a<=2020-02", "2020-02-29t23:59:59.999z", "2020-02-29 23:00:00 -0100"),
            ("a>2020-01-31T06:00:00.25", "2020-01-31T06:00:00.26", "2020-01-31T06:00:00.259"),
            ("a==2023-14", "2023-14", "2023-06"),
            (
                "a==2020-01-02",
                "2020-01-02T10:00+01:00[Europe/Paris]",
                "2020-01-02T00:30+01:00[Europe/Paris]",
            ),
        ] {
            assert_eq!(verdict(condition, kept).unwrap(), None, "{condition}");
            assert_eq!(verdict(condition, dropped).unwrap(), Some(Reason::Where), "{condition}");
            assert_eq!(verdict(condition, "").unwrap(), Some(Reason::WhereNull));
        }
        assert_eq!(verdict("a!=1", "NaN").unwrap(), Some(Reason::WhereNull));
        assert_eq!(verdict("a!=1", "NA").unwrap(), Some(Reason::WhereNull));
        for (condition, field) in
            [("a>1", "high"), ("a==true", "yes"), ("a>k", "5"), ("a<2020-06", "1609459200000")]
        {
            assert!(verdict(condition, field).is_err(), "{condition}");
        }
    }

    #[test]
    fn no_hint_has_times_or_numbers_ordered_as_strings() {
        assert!(verdict("t<2020-01-01", "1500000000").unwrap_err().hint.contains("1577836800"));
        for (condition, field) in [("t>=2019-02-01", "1/15/2021"), ("n>=500", "1,200")] {
            assert!(!verdict(condition, field).unwrap_err().hint.contains("quotes"));
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for text in [
            "score",
            "score>",
            ">3",
            "a=>3",
            "a<>3",
            "a>1 and b<2",
            "1<a<2",
            "a>0,5",
            "a!3",
            "a>1k",
            "a>=31.01.2020",
            "a<2020/01/31",
            "a!=2020-02-30",
            "a==2020-01-31T25:00",
            "a==de,fr",
            "a in de,",
            "a in []",
            "a in 1,de",
            "a in de fr",
            "a in de;fr",
            "a not in de\nfr",
            "a not in 'de,fr'",
            "a in c('de','fr')",
            "a in [de,fr",
            "a in “de”,“fr”",
            "a not in 2019-2021",
            "a in 1..5",
            "a not in a.com/?x=1",
            "a in de,fr and b>1",
            "a!='x' and a!='y'",
        ] {
            assert!(text.parse::<Condition>().is_err(), "{text}");
        }
    }
}
