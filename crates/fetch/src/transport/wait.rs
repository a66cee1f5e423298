//! How long a server asks to be left alone.

use std::time::{Duration, SystemTime};

use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};

/// The longest wait that the headers name, or none.
pub(super) fn asked(headers: &HeaderMap) -> Duration {
    let limits = headers.get_all("ratelimit").iter().filter_map(|value| value.to_str().ok());
    let resets = limits.flat_map(|list| list.split(',')).filter_map(reset);
    resets.chain(retry_after(headers)).max().unwrap_or_default()
}

/// Seconds, or a date by the server's own clock.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    match text(RETRY_AFTER)?.trim().parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or_else(SystemTime::now)).ok(),
    }
}

/// The time until a used-up quota is renewed, from `"NAME";r=REMAINING;t=SECONDS`, as Hugging Face sends it.
fn reset(limit: &str) -> Option<Duration> {
    let parameter = |name: &str| {
        let mut parameters = limit.split(';').filter_map(|parameter| parameter.split_once('='));
        parameters.find(|(key, _)| key.trim() == name)?.1.trim().parse::<u64>().ok()
    };
    let seconds = parameter("t").filter(|_| parameter("r") == Some(0))?;
    // The server may have rounded down.
    Some(Duration::from_secs(seconds.saturating_add(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_asking_is_understood() {
        const NOON: &str = "Wed, 31 Jan 2024 12:00:00 GMT";
        for (headers, seconds) in [
            (&[][..], 0),
            (&[("retry-after", "7")], 7),
            (&[("retry-after", "soon")], 0),
            (&[("retry-after", "Wed, 31 Jan 2024 12:01:30 GMT"), ("date", NOON)], 90),
            (&[("retry-after", NOON)], 0),
            (&[("ratelimit", r#""resolvers";r=0;t=299"#), ("retry-after", "1")], 300),
            (&[("ratelimit", r#""resolvers";r=5;t=299"#)], 0),
            (&[("ratelimit", r#""day";r=9;t=8000, "minute" ; t = 4 ; r = 0"#)], 5),
            (&[("ratelimit", r#""a";r=0;t=1"#), ("ratelimit", r#""b";r=0;t=8"#)], 9),
            (&[("ratelimit", r#""a";r=0;t=-1"#)], 0),
            (&[("ratelimit", r#""a";r=0;t=18446744073709551615"#)], u64::MAX),
        ] {
            let map = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            assert_eq!(asked(&map.collect()).as_secs(), seconds, "{headers:?}");
        }
    }
}
