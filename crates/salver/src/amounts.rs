//! Counts, budgets and times, as people type them.

use clap::builder::RangedU64ValueParser;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use salver_api::api_key::{Budget, Period, parse_expiry};

/// Such as `200000`, `200,000`, `200k` or `1.5M`.
pub fn count(text: &str) -> Result<i64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, zeros) = match text.chars().last() {
        Some('k') => (&text[..text.len() - 1], 3),
        Some('m') => (&text[..text.len() - 1], 6),
        Some('b' | 'g') => (&text[..text.len() - 1], 9),
        _ => (&text[..], 0),
    };
    let (whole, fraction) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
    // `1,5M` and `200.000` mean one thing in some countries, and another elsewhere.
    let is_grouped = whole.split([',', '_', ' ']).skip(1).all(|it| it.len() == 3)
        && (zeros == 0 || !whole.contains(','));
    let digits = format!("{}{fraction:0<zeros$}", whole.replace([',', '_', ' '], ""));
    let is_plain = !whole.is_empty() && digits.bytes().all(|it| it.is_ascii_digit());
    let count = digits
        .parse()
        .ok()
        .filter(|_| is_plain && is_grouped && fraction.len() <= zeros);
    count.ok_or_else(|| "write a whole number, such as 200000, 200k or 1.5M".to_owned())
}

/// Such as `50M/month`.
pub fn budget(text: &str) -> Result<Budget, String> {
    let (tokens, period) = text.split_once('/').unwrap_or((text, ""));
    let period = match period.trim().to_ascii_lowercase().as_str() {
        "day" | "d" => Period::Day,
        "month" | "mo" => Period::Month,
        _ => return Err("write the tokens for a day or a month, such as 50M/month".to_owned()),
    };
    count(tokens).map(|tokens| Budget { tokens, period })
}

/// A time, a date, or a span from now such as `90d`.
pub fn expiry(text: &str) -> Result<Timestamp, String> {
    let now = Timestamp::now();
    let after_span = || {
        now.to_zoned(TimeZone::UTC)
            .checked_add(text.parse::<Span>().ok()?)
            .ok()
    };
    match parse_expiry(text)
        .or_else(|| Timestamp::from_second(after_span()?.timestamp().as_second()).ok())
    {
        Some(time) if time > now => Ok(time),
        Some(_) => Err("that time has passed".to_owned()),
        None => Err("write 90d, 2027-06-30 or 2027-06-30T12:00:00Z".to_owned()),
    }
}

/// With commas between its thousands.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Parses a count from 1.
pub fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_read_in_each_spelling() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let thousands = random.u64(..1 << 30);
            for text in [
                grouped(thousands * 1000),
                grouped(thousands * 1000).replace(',', "_"),
                format!("{thousands}K"),
                format!(" {}.{:03} m", thousands / 1000, thousands % 1000),
            ] {
                assert_eq!(count(&text), Ok(thousands as i64 * 1000), "{text}");
            }
        }
    }

    #[test]
    fn an_unclear_count_is_rejected() {
        for text in [
            "",
            "k",
            "-1",
            "+1",
            "1,5M",
            "1,500M",
            "200.000",
            "1.2345k",
            "1e6",
            "\u{e9}",
            "99999999999B",
        ] {
            assert!(count(text).is_err(), "{text}");
        }
    }
}
