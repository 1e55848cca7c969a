//! Slurm loads a plugin only if it names Slurm's own release, as one that is compiled against its
//! headers does. Ours learns the release when it is loaded. The few calls that it uses are the same
//! in all of them. Pure.

/// `api_version` is what `slurm_api_version` returns, whose top byte goes up by one with each
/// release. The result has the year and the month in its top two bytes.
pub fn from_api_version(api_version: u32) -> u32 {
    let (year, month) = match api_version >> 16 {
        ..=34 => (19, 5),
        35 => (20, 2),
        36 => (20, 11),
        37 => (21, 8),
        38 => (22, 5),
        39 => (23, 2),
        // From 23.11 on there is a release each May and November.
        api if api % 2 == 0 => (23 + (api - 40) / 2, 11),
        api => (24 + (api - 41) / 2, 5),
    };
    (year << 16) | (month << 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_api_gives_the_release_that_has_it() {
        let releases = [
            (38, "22.05"),
            (39, "23.02"),
            (40, "23.11"),
            (41, "24.05"),
            (42, "24.11"),
            (43, "25.05"),
            (44, "25.11"),
            (45, "26.05"),
        ];
        for (api, release) in releases {
            let [_, year, month, _] = from_api_version(api << 16).to_be_bytes();
            assert_eq!(format!("{year}.{month:02}"), release);
        }
    }
}
