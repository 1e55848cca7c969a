//! Tests that need no adapter.

mod agreement;
mod context_mixes;
mod contexts;
mod garbage;
mod invisible;
mod options;
mod packages;
mod plan;
mod reports;
mod router;
mod schedulers;
mod shim;
mod stacks;
mod stress;
mod users_settings;

const QUEUES: &str = "OMPI_MCA_btl_openib_receive_queues";
const TWO_QUEUES: &str = "S,12288,1024,1008,64:S,65536,1024,1008,64";
