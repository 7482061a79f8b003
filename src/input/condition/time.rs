//! Reads ISO 8601 times, which may stop after any part, as the stretch of time that they name.

use std::ops::Range;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Months, NaiveDateTime, TimeDelta};

/// Each part after the month, and how many seconds it lasts.
const PARTS: [(&str, i64); 4] = [("-%d", 86_400), (" %H", 3600), (":%M", 60), (":%S", 1)];

/// From the first instant of `text` to the first after it, in UTC. A time with no zone is in UTC.
pub(super) fn period(text: &str) -> Option<Range<NaiveDateTime>> {
    // chrono would take a year of fewer digits, and so read `12-01-05` as the year 12.
    text.as_bytes()
        .first_chunk::<5>()
        .filter(|start| start[4] == b'-' && start[0].is_ascii_digit())?;
    let has_offset =
        |time: &&str| time.rsplit('T').next().is_some_and(|clock| clock.contains(['+', '-', 'Z']));
    // Java names the zone in brackets, after its offset.
    let text = text.split_once('[').map(|(time, _)| time).filter(has_offset).unwrap_or(text);
    let (text, mut parsed) = (text.to_ascii_uppercase(), Parsed::new());
    let text = match text.as_bytes().get("2020-01-31".len()) {
        Some(b'T') => text.replacen('T', " ", 1),
        _ => text,
    };
    let mut read =
        |rest, part| parse_and_remainder(&mut parsed, rest, StrftimeItems::new(part)).ok();
    let (mut rest, mut length) = (read(&text, "%Y-%m")?, None);
    for (part, seconds) in PARTS {
        if !rest.strip_prefix(&part[..1]).is_some_and(|rest| rest.starts_with(char::is_numeric)) {
            break;
        }
        (rest, length) = (read(rest, part)?, Some(TimeDelta::seconds(seconds)));
    }
    if rest.starts_with('.') && length == Some(TimeDelta::seconds(1)) {
        let after = read(rest, "%.f")?;
        let digits = (rest.len() - after.len() - 1).min(9) as u32;
        (rest, length) = (after, Some(TimeDelta::nanoseconds(10_i64.pow(9 - digits))));
    }
    let has_time = length.is_some_and(|length| length < TimeDelta::days(1));
    match rest.trim_start() {
        "" | "Z" | "UTC" | "GMT" => {}
        zone if has_time => read(zone, "%#z").filter(|after| after.is_empty()).map(drop)?,
        _ => return None,
    }
    let offset_seconds = i64::from(parsed.offset().unwrap_or(0));
    parsed.set_day(parsed.day().unwrap_or(1).into()).ok()?;
    parsed.set_minute(parsed.minute().unwrap_or(0).into()).ok()?;
    if !has_time {
        parsed.set_hour(0).ok()?;
    }
    let local = parsed.to_naive_date().ok()?.and_time(parsed.to_naive_time().ok()?);
    let start = local.checked_sub_signed(TimeDelta::seconds(offset_seconds))?;
    let end = match length {
        Some(length) => start.checked_add_signed(length),
        None => start.checked_add_months(Months::new(1)),
    };
    Some(start..end?).filter(|_| offset_seconds.abs() < 86_400)
}
