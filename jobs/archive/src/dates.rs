use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// A time as a user types it. One with no offset is local, and a date stands for its midnight.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    let local = || {
        let dated = ["%Y-%m-%d", "%Y/%m/%d"].iter().filter(|_| text.bytes().take(4).all(|it| it.is_ascii_digit()));
        let time = dated.into_iter().find_map(|format| DateTime::strptime(format, text).ok());
        TimeZone::system().to_timestamp(text.parse().ok().or(time)?).ok()
    };
    let time = text.parse().ok().or_else(local);
    time.ok_or_else(|| format!("{text:?} is not a date; write it as 2027-01-04 or 2027-01-04T18:30:00Z"))
}
