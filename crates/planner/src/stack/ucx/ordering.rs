//! Whether UCX uses PCIe's *relaxed ordering*. Where it does, it registers each buffer a second
//! time with strict ordering, and the kernel counts both as pinned.

use super::settings::{self, RELAXED_ORDERING};
use crate::cpu::Cpu;
use crate::driver::Driver;
use crate::stack::facts::JobFacts;

/// How often one adapter pins a buffer.
pub fn times_pinned(facts: &JobFacts) -> u64 {
    if adapter_allows_it(facts) && is_wanted(facts) {
        2
    } else {
        1
    }
}

fn adapter_allows_it(facts: &JobFacts) -> bool {
    let may_be_mlx5 = matches!(facts.fabric.driver, Some(Driver::Mlx5) | None);
    may_be_mlx5 || settings::is_before(facts, 15)
}

fn is_wanted(facts: &JobFacts) -> bool {
    if let Some(is_on) = facts.settings.switch(RELAXED_ORDERING) {
        return is_on;
    }
    // Before 1.15 this word is another name for `auto`.
    let value = facts.settings.get(RELAXED_ORDERING).unwrap_or_default();
    if value.trim().eq_ignore_ascii_case("try") && !settings::is_before(facts, 15) {
        return true;
    }
    is_default(facts)
}

/// A CPU or a release that we do not know counts as the costlier.
fn is_default(facts: &JobFacts) -> bool {
    match facts.fabric.cpu {
        Some(Cpu::AmdZen1To4) | None => !settings::is_before(facts, 13),
        Some(Cpu::AmdFromZen5) => !settings::is_before(facts, 18),
        // From 1.22 it is only for a GPU's memory there.
        Some(Cpu::IntelEmeraldRapids) => {
            !settings::is_before(facts, 21) && !settings::is_from(facts, 22)
        }
        Some(Cpu::OtherX86) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stack::testing::TestJob;

    fn job(cpu: Option<Cpu>, release: &str, settings: &str) -> TestJob {
        let mut job = TestJob::new(16, 8).with(settings);
        job.fabric.cpu = cpu;
        job.program.ucx_release = release.parse().ok();
        job
    }

    #[test]
    fn the_default_goes_by_the_cpu_and_the_release() {
        let releases = ["1.12.1", "1.13.1", "1.18.0", "1.21.0", "1.22.0", "unknown"];
        for (cpu, expected) in [
            (Some(Cpu::AmdZen1To4), [1, 2, 2, 2, 2, 2]),
            (Some(Cpu::AmdFromZen5), [1, 1, 2, 2, 2, 2]),
            (Some(Cpu::IntelEmeraldRapids), [1, 1, 1, 2, 1, 2]),
            (Some(Cpu::OtherX86), [1, 1, 1, 1, 1, 1]),
            (None, [1, 2, 2, 2, 2, 2]),
        ] {
            let times = releases.map(|release| times_pinned(&job(cpu, release, "").facts()));
            assert_eq!(times, expected, "{cpu:?}");
        }
    }

    #[test]
    fn the_users_setting_wins_over_the_cpu() {
        for (cpu, release, value, expected) in [
            (Cpu::AmdZen1To4, "1.13.1", "off", 1),
            (Cpu::AmdZen1To4, "1.22.0", "auto", 2),
            (Cpu::OtherX86, "1.13.1", "on", 2),
            (Cpu::OtherX86, "1.13.1", "try", 1),
            (Cpu::OtherX86, "1.22.0", "try", 2),
        ] {
            let job = job(Some(cpu), release, &format!("{RELAXED_ORDERING}={value}"));
            assert_eq!(times_pinned(&job.facts()), expected, "{release} {value}");
        }
    }

    #[test]
    fn only_an_old_release_uses_it_on_another_adapter_than_mlx5() {
        for (release, expected) in [("1.14.1", 2), ("1.15.0", 1)] {
            let mut job = job(Some(Cpu::AmdZen1To4), release, "");
            job.fabric.driver = Some(Driver::Mlx4);
            assert_eq!(times_pinned(&job.facts()), expected, "{release}");
        }
    }
}
