//! Open MPI uses one stack for its messages: of those that can start, the one with the highest
//! priority. These are the priorities in its source.

use super::declaration::Stack;
use super::facts::JobFacts;
use super::{libfabric, mxm, openib, ucx};
use crate::program::Component;
use crate::version::Version;

/// That of pml/ob1, which can always start, and which openib lies under.
const OB1: u64 = 20;

/// Leaves those that could win. A stack that may fail to start does not rule out the next.
pub fn drop_outranked(stacks: &mut Vec<&'static Stack>, facts: &JobFacts) {
    let mut to_beat = 0;
    if facts.open_mpi_may_use(Component::PmlOb1) {
        to_beat = priority(&openib::STACK, facts);
    }
    for stack in stacks.iter() {
        if surely_starts(stack, facts) {
            to_beat = to_beat.max(priority(stack, facts));
        }
    }
    stacks.retain(|stack| priority(stack, facts) >= to_beat);
}

fn surely_starts(stack: &Stack, facts: &JobFacts) -> bool {
    if stack.name == ucx::STACK.name {
        return may_be_on_mellanox(facts);
    }
    stack.name == libfabric::EFA.name
}

/// Of an unknown adapter, a provider that serves only another maker's is all that we have to go by.
fn may_be_on_mellanox(facts: &JobFacts) -> bool {
    if let Some(is_mellanox) = facts.fabric.is_mellanox() {
        return is_mellanox;
    }
    !matches!(libfabric::providers(facts), Some("efa" | "cxi"))
}

fn priority(stack: &Stack, facts: &JobFacts) -> u64 {
    let stated = |name| facts.settings.number(name);
    if stack.name == ucx::STACK.name {
        ucx_priority(facts)
    } else if stack.name == mxm::STACK.name {
        stated("OMPI_MCA_pml_yalla_priority").unwrap_or(50)
    } else if stack.name == openib::STACK.name {
        stated("OMPI_MCA_pml_ob1_priority").unwrap_or(OB1)
    } else {
        stated("OMPI_MCA_mtl_ofi_priority").unwrap_or(25)
    }
}

fn ucx_priority(facts: &JobFacts) -> u64 {
    let is_before = |major, minor| {
        let version = facts.program.version;
        version.is_some_and(|version| version < Version::new(major, minor, 0))
    };
    // From 4.0 it steps back on an adapter whose driver is not in its list.
    let has_own_list = facts.settings.has_any(&[
        "OMPI_MCA_opal_common_ucx_devices",
        "OMPI_MCA_pml_ucx_devices",
    ]);
    if !is_before(4, 0) && !has_own_list && !may_be_on_mellanox(facts) {
        return OB1 - 1;
    }
    let default = if is_before(3, 1) { 5 } else { 51 };
    let stated = facts.settings.number("OMPI_MCA_pml_ucx_priority");
    stated.unwrap_or(default)
}
