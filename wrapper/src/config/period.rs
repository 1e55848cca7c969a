//! A time as people type it: a day, a moment, or a while ago.

use jiff::civil::{Date, DateTime};
use jiff::{Span, Timestamp, ToSpan, ZonedDateTime};

/// From `start` up to `end`, which is not in it. A moment has the same for both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    pub start: Timestamp,
    pub end: Timestamp,
}

#[derive(Debug, thiserror::Error)]
#[error("expected a time such as 2027-01-31, \"2027-01-31 14:00\", today, yesterday or 7d")]
pub struct BadTime;

pub fn parse(typed: &str) -> Result<Period, BadTime> {
    as_seen_from(&ZonedDateTime::now(), &typed.trim().to_lowercase()).ok_or(BadTime)
}

fn as_seen_from(now: &ZonedDateTime, typed: &str) -> Option<Period> {
    let moment = |start| Some(Period { start, end: start });
    let day = |date: Date| {
        let start_of = |date: Date| {
            Some(
                date.to_zoned_datetime(now.time_zone().clone())
                    .ok()?
                    .timestamp(),
            )
        };
        Some(Period {
            start: start_of(date)?,
            end: start_of(date.checked_add(1.day()).ok()?)?,
        })
    };
    match typed {
        "now" => return moment(now.timestamp()),
        "today" => return day(now.date()),
        "yesterday" => return day(now.date().yesterday().ok()?),
        _ => {}
    }
    if let Ok(time) = typed.parse::<Timestamp>() {
        return moment(time);
    }
    if let Ok(time) = typed.parse::<DateTime>() {
        if !typed.contains([' ', 't']) {
            return day(time.date());
        }
        return moment(
            time.to_zoned_datetime(now.time_zone().clone())
                .ok()?
                .timestamp(),
        );
    }
    let ago: Span = typed.parse().ok()?;
    moment(now.checked_sub(ago.abs()).ok()?.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;
    use jiff::tz::{TimeZone, offset};

    #[test]
    fn times_are_local_and_a_day_is_whole() {
        let now: Timestamp = "2027-01-10T12:00:00Z".parse().unwrap();
        let now = now.to_zoned_datetime(TimeZone::fixed(offset(2)));
        let read = |typed| {
            as_seen_from(&now, typed).map(|period| format!("{} {}", period.start, period.end))
        };
        for (typed, start, end) in [
            ("2027-01-05", "04T22", "05T22"),
            ("yesterday", "08T22", "09T22"),
            ("2027-01-05 14:00", "05T12", "05T12"),
            ("2027-01-05t14:00:00z", "05T14", "05T14"),
            ("7d", "03T12", "03T12"),
            ("1 week ago", "03T12", "03T12"),
            ("-2h", "10T10", "10T10"),
        ] {
            let expected = format!("2027-01-{start}:00:00Z 2027-01-{end}:00:00Z");
            assert_eq!(read(typed), Some(expected), "{typed}");
        }
        for typed in ["", "7", "01/05/2027", "2027-02-30", "99999 years"] {
            assert_eq!(read(typed), None, "{typed}");
        }
    }
}
