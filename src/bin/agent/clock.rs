//! The time of day, as the API server knows it.

use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

/// A `Date` header is cut to the second, and takes a moment to arrive.
const HALF_A_SECOND: SignedDuration = SignedDuration::from_millis(500);
const TOLERANCE: SignedDuration = SignedDuration::from_secs(1);

/// Ties the monotonic clock to a time of day.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub instant: Instant,
    pub time: Timestamp,
}

impl Clock {
    pub fn local() -> Self {
        Self { instant: Instant::now(), time: Timestamp::now() }
    }

    /// A clock that agrees is left alone: it is finer than the header, and deadlines stay put.
    pub fn correct(&mut self, date: Timestamp, now: Instant) {
        let time = date.checked_add(HALF_A_SECOND).unwrap_or(date);
        if self.at(now).duration_since(time).abs() > TOLERANCE {
            *self = Self { instant: now, time };
        }
    }

    pub fn at(self, instant: Instant) -> Timestamp {
        match instant.checked_duration_since(self.instant) {
            Some(later) => self.time.checked_add(later).unwrap_or(Timestamp::MAX),
            None => self.time.checked_sub(self.instant - instant).unwrap_or(Timestamp::MIN),
        }
    }
}

/// Reads RFC 3339, and RFC 1123 with any weekday or none, and a day of one or two digits.
pub fn parse(text: &str) -> Option<Timestamp> {
    let text = text.trim();
    text.parse().ok().or_else(|| {
        let date = text.split_once(',').map_or(text, |(_weekday, date)| date.trim_start());
        jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn reads_each_clouds_spelling_of_a_time() {
        for text in [
            "2026-03-03T10:00:30Z",
            "Tue, 03 Mar 2026 10:00:30 GMT",
            "Sun, 3 Mar 2026 10:00:30 GMT",
            "3 Mar 2026 10:00:30 GMT",
        ] {
            assert_eq!(parse(text), Timestamp::from_second(1_772_532_030).ok(), "{text}");
        }
    }

    #[test]
    fn only_a_wrong_clock_is_corrected_and_then_for_earlier_instants_too() {
        let (start, date) = (Instant::now(), parse("2026-03-03T10:00:10Z").unwrap());
        for (local, corrected) in [
            ("2026-03-03T10:00:00.9Z", "2026-03-03T10:00:00.9Z"),
            ("2026-03-03T11:00:00Z", "2026-03-03T10:00:00.5Z"),
            ("1970-01-01T00:00:00Z", "2026-03-03T10:00:00.5Z"),
        ] {
            let mut clock = Clock { instant: start, time: parse(local).unwrap() };
            clock.correct(date, start + Duration::from_secs(10));
            assert_eq!(Some(clock.at(start)), parse(corrected), "{local}");
        }
    }
}
