//! Dates as NumPy prints them, which zarr-python 3.0 gave as fill values.

use zarr_codecs::TimeUnit;

const SECOND: i128 = 1_000_000_000_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// The count of `scale` × `unit` since 1970 that `1970-01-01T00:00:00.0`, or a start of that, stands for exactly.
pub(crate) fn parse(text: &str, unit: TimeUnit, scale: u32) -> Option<i64> {
    let (date, time) = text.split_once('T').unwrap_or((text, "00"));
    let (time, fraction) = time.split_once('.').unwrap_or((time, ""));
    // Without a dash, the text would be a plain count.
    let [year, month, day] = numbers(date.contains('-').then_some(date)?, '-', 1)?;
    let [hour, minute, second] = numbers(time, ':', 0)?;
    let attoseconds: u64 = format!("{fraction:0<18}").parse().ok().filter(|_| fraction.len() <= 18)?;
    let is_day = (1..=12).contains(&month) && day >= 1 && days(year, month, day) < days(year, month + 1, 1);
    if !is_day || hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let in_day = ((hour * 60 + minute) * 60 + second) * SECOND + i128::from(attoseconds);
    let since = (days(year, month, day) - days(1970, 1, 1)) * DAY + in_day;
    let months = ((day, in_day) == (1, 0)).then_some((year - 1970) * 12 + month - 1);
    let (count, step) = match unit {
        TimeUnit::Year => (months?, 12),
        TimeUnit::Month => (months?, 1),
        TimeUnit::Week => (since, 7 * DAY),
        TimeUnit::Day => (since, DAY),
        TimeUnit::Hour => (since, 3600 * SECOND),
        TimeUnit::Minute => (since, 60 * SECOND),
        _ => {
            let thousandths =
                ["s", "ms", "us", "ns", "ps", "fs", "as"].iter().position(|name| *name == unit.name())?;
            (since, SECOND / 1000i128.pow(thousandths as u32))
        }
    };
    let step = step * i128::from(scale);
    (count.checked_rem(step)? == 0).then(|| count / step)?.try_into().ok()
}

fn numbers(text: &str, separator: char, absent: i128) -> Option<[i128; 3]> {
    let mut parts = text.splitn(3, separator);
    let mut next = || parts.next().map_or(Some(absent), |part| part.parse::<u32>().ok().map(i128::from));
    Some([next()?, next()?, next()?])
}

/// Days from a fixed origin. Years are counted from March, so that a leap day comes last.
fn days(year: i128, month: i128, day: i128) -> i128 {
    let (year, month) = if month < 3 { (year + 399, month + 9) } else { (year + 400, month - 3) };
    365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day
}
