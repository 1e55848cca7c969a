//! The names of openib's parameters.

use crate::stack::facts::JobFacts;

pub const RECEIVE_QUEUES: &str = "OMPI_MCA_btl_openib_receive_queues";
pub const FREE_LIST_MAX: &str = "OMPI_MCA_btl_openib_free_list_max";
pub const MAX_SEND_SIZE: &str = "OMPI_MCA_btl_openib_max_send_size";
pub const EAGER_LIMIT: &str = "OMPI_MCA_btl_openib_eager_limit";
pub const PML: &str = "OMPI_MCA_pml";

/// The user's bound on the buffers in each of the library's free lists.
pub fn users_bound(facts: &JobFacts) -> Option<u64> {
    facts
        .settings
        .number(FREE_LIST_MAX)
        .filter(|bound| *bound > 0)
}
