//! The stacks that a job may use, and the settings that no stack can cost.

use super::declaration::Stack;
use super::facts::JobFacts;
use super::list::ALL;
use super::open_mpi;
use crate::program::Mpi;

/// Each of these gives a rank more endpoints, by a number that depends on the program. It does so
/// above the value beside it.
const MORE_ENDPOINTS: [(&str, u64); 5] = [
    ("OMPI_MCA_coll_hcoll_enable", 0),
    ("OMPI_MCA_mtl_ofi_enable_sep", 0),
    ("MPIR_CVAR_CH4_NUM_VCIS", 1),
    ("MPIR_CVAR_CH4_OFI_MAX_NICS", 1),
    ("I_MPI_THREAD_SPLIT", 0),
];

pub fn in_use(facts: &JobFacts) -> Vec<&'static Stack> {
    let mut stacks = ALL.to_vec();
    stacks.retain(|stack| (stack.may_be_used)(facts));
    if facts.program.mpi == Mpi::OpenMpi {
        open_mpi::drop_outranked(&mut stacks, facts);
    }
    stacks
}

/// As `NAME=VALUE`.
pub fn uncosted_in_any_stack(facts: &JobFacts) -> Vec<String> {
    let mut found = Vec::new();
    for (name, highest) in MORE_ENDPOINTS {
        let number = facts.settings.number(name);
        let is_on = highest == 0 && facts.settings.switch(name) == Some(true);
        if is_on || number.is_some_and(|number| number > highest) {
            found.extend(facts.settings.describe(name));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::Driver;
    use crate::program::Program;
    use crate::stack::testing::TestJob;

    fn stacks(version: &str, driver: Driver, settings: &str) -> String {
        let mut job = TestJob::new(1024, 128).with(settings);
        job.program = Program::default().taken_for(Mpi::OpenMpi, version.parse().ok());
        job.fabric.driver = Some(driver);
        job.fabric.is_ethernet = true;
        let names: Vec<_> = in_use(&job.facts()).iter().map(|one| one.name).collect();
        names.join(" ")
    }

    #[test]
    fn open_mpi_takes_ucx_on_mellanox_and_efa_on_amazon() {
        for version in ["4.1", "5"] {
            assert_eq!(stacks(version, Driver::Mlx5, ""), "ucx");
            assert_eq!(stacks(version, Driver::Efa, ""), "efa");
        }
        assert_eq!(stacks("4.1", Driver::Other, ""), "openib libfabric");
        assert_eq!(stacks("2.1", Driver::Mlx5, ""), "openib libfabric");
    }

    #[test]
    fn the_user_can_rule_ucx_out_or_in() {
        for setting in [
            "OMPI_MCA_pml=^ucx",
            "OMPI_MCA_pml=^ob1,ucx",
            "OMPI_MCA_pml=cm,ucx",
            "OMPI_MCA_pml_ucx_priority=10",
            "UCX_TLS=tcp",
        ] {
            assert_eq!(stacks("5", Driver::Mlx5, setting), "libfabric");
        }
        let outranking = "OMPI_MCA_mtl_ofi_priority=99";
        assert_eq!(stacks("5", Driver::Mlx5, outranking), "ucx libfabric");
        assert_eq!(stacks("5", Driver::Other, "OMPI_MCA_pml=ucx"), "ucx");
    }
}
