//! Times as people write them.

use std::time::Duration;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, ToSpan};
use retro_archive::parse_time;

/// Such as `90s`, `8h`, `1h 30m` or `30d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    // A clock's `07:00:00` would be read as seven hours.
    let span = text.parse::<Span>().ok().filter(|_| !text.contains(':'));
    let span = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok());
    let seconds = text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()));
    seconds.or(span).ok_or_else(|| format!("{text:?} is not a length of time; write it as 90s, 45m, 8h or 30d"))
}

/// A length of time from now, the next time that the local clock shows `07:00`, or a date and time.
pub fn parse_deadline(text: &str) -> Result<Timestamp, String> {
    let (text, now, zone) = (text.trim(), Timestamp::now(), TimeZone::system());
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(format!("the deadline {text:?} has no unit; write it as 8h or 07:00"));
    }
    let after = parse_duration(text).ok().and_then(|duration| now.checked_add(duration).ok());
    let on_clock = || {
        let formats = ["%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p"];
        let time = formats.iter().find_map(|format| Time::strptime(format, text.replace(' ', "")).ok())?;
        let today = zone.to_datetime(now).date();
        let days = (0..2).filter_map(|days| today.checked_add(days.days()).ok());
        days.filter_map(|day| zone.to_timestamp(day.to_datetime(time)).ok()).find(|at| *at > now)
    };
    let deadline = after.or_else(on_clock).or_else(|| parse_time(text).ok());
    deadline.ok_or_else(|| format!("{text:?} is not a deadline; write it as 8h, 07:00 or 2027-01-04T07:00"))
}
