//! The fix for a cause, where only a log is known of the job.

use super::vocabulary::Library;
use crate::cause::Cause;

const SHARED_DOORBELLS: &str = "MLX5_TOTAL_UUARS=2 MLX5_NUM_LOW_LAT_UUARS=0";

pub fn fix(cause: Cause, library: Option<Library>, was_wrapped: bool) -> String {
    let usual = cause.fix();
    let takes_qps = matches!(
        cause,
        Cause::QpLimit | Cause::QueueLimit | Cause::CgroupLimit
    );
    let settings = match library {
        Some(Library::Nccl) if takes_qps => {
            "NCCL_IB_QPS_PER_CONNECTION=1 NCCL_NCHANNELS_PER_NET_PEER=1"
        }
        Some(Library::Nvshmem) if takes_qps => "NVSHMEM_IBGDA_NUM_RC_PER_PE=1",
        Some(_) if cause == Cause::Uar => SHARED_DOORBELLS,
        // The wrapper changes nothing for either library.
        Some(_) => return usual.into(),
        None if !was_wrapped && cause.has_planned_cure() => {
            return format!(
                "run the job as `mpirun qpguard ./app`, which picks settings that fit, or else prints \
                 the line that does. Failing that, {usual}"
            );
        }
        None => return usual.into(),
    };
    format!("set `{settings}` for every rank. Failing that, {usual}")
}
