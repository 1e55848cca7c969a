//! The values of options, as people type them.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use qpguard_planner::amounts::UNLIMITED;
use qpguard_planner::text;
use qpguard_planner::transport::Transport;

pub const MOST_CORES: u64 = 65_535;
/// QP numbers have 24 bits, but some software adapters report more.
pub const MOST_QPS: u64 = i32::MAX as u64;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadValue {
    #[error("expected a whole number from 1 to {}", text::count(*most))]
    Count { most: u64 },
    #[error("expected a size from 1MiB to 1024TiB, such as 4G or 512MiB")]
    Size,
    #[error("expected `unlimited`, or a size with its unit, such as 64M; `ulimit -l` counts in K")]
    Memlock,
    #[error("expected a transport")]
    Transport,
}

/// The parser of a count from 1 to `most`.
pub fn count(most: u64) -> impl Fn(&str) -> Result<u64, BadValue> + Clone {
    move |typed| match text::whole_number(typed) {
        Some(number) if (1..=most).contains(&number) => Ok(number),
        _ => Err(BadValue::Count { most }),
    }
}

/// `4G`, `4GB`, `4 GiB` and `4096m` are the same, as they are to Slurm and UCX.
pub fn size(typed: &str) -> Result<u64, BadValue> {
    // A plain `4` surely lacks its unit.
    size_from(1 << 20, typed)
}

/// A plain number could be in `ulimit`'s unit or in systemd's.
pub fn memlock(typed: &str) -> Result<u64, BadValue> {
    if typed.trim().eq_ignore_ascii_case("unlimited") {
        return Ok(UNLIMITED);
    }
    if !typed.contains(char::is_alphabetic) {
        return Err(BadValue::Memlock);
    }
    size_from(1, typed).map_err(|_| BadValue::Memlock)
}

fn size_from(least: u64, typed: &str) -> Result<u64, BadValue> {
    // The library knows no thousands separators. We take them only between thousands, since `1,5G`
    // may mean one and a half.
    let typed = typed.trim();
    let is_past_whole_part = |character: char| character == '.' || character.is_alphabetic();
    let (whole, rest) = typed.split_at(typed.find(is_past_whole_part).unwrap_or(typed.len()));
    let whole = text::whole_number(whole).ok_or(BadValue::Size)?;
    let is_exponent = rest.starts_with(['e', 'E']);

    match parse_size::Config::new()
        .with_binary()
        .parse_size(format!("{whole}{rest}"))
    {
        Ok(bytes) if (least..=1 << 50).contains(&bytes) && !is_exponent => Ok(bytes),
        _ => Err(BadValue::Size),
    }
}

/// The planner knows nothing of clap, so its list of transports is handed over here.
pub fn transport() -> impl TypedValueParser<Value = Transport> {
    PossibleValuesParser::new(Transport::ALL.map(Transport::name)).try_map(|typed| {
        let is_meant = |transport: &Transport| transport.name().eq_ignore_ascii_case(&typed);
        Transport::ALL
            .into_iter()
            .find(is_meant)
            .ok_or(BadValue::Transport)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_may_have_separators_but_only_between_thousands() {
        for typed in ["262144", "262,144", "262_144", " 262 144 "] {
            assert_eq!(count(1 << 20)(typed), Ok(262_144));
        }
        for typed in [
            "",
            "0",
            "-4",
            "+4",
            "26,21",
            "1,5",
            "262.144",
            ",144",
            "1048577",
            "99999999999999999999999",
        ] {
            assert!(count(1 << 20)(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn sizes_are_binary_however_they_are_spelled() {
        for typed in [
            "4G",
            "4g",
            "4GB",
            "4GiB",
            "4 GiB",
            "4,096M",
            "4.0G",
            "4294967296",
        ] {
            assert_eq!(size(typed), Ok(4 << 30), "{typed}");
        }
        assert_eq!(size("1.5G"), Ok(3 << 29));
        for typed in [
            "", "G", "4", "0G", "-4G", "1,5G", "4X", "4Gibs", "1e9", "99999T", "4.-1G",
        ] {
            assert!(size(typed).is_err(), "{typed}");
        }
    }
}
