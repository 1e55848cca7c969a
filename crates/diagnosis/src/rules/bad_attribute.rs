//! The program asked for more than the adapter can do. The error never names the field.

use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::{Attempt, Depth, Failure};
use crate::finding::Finding;
use qpguard_planner::driver::Driver;
use qpguard_planner::text::count;

pub fn find(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    if !evidence.is_live {
        return Some(Finding::possible(Cause::BadAttribute));
    }
    in_request(failure)
}

/// This needs no look at the node.
pub fn in_request(failure: &Failure) -> Option<Finding> {
    let (confidence, asked) = if let Some(excess) = excess(failure) {
        // Some providers say ENOMEM for a queue that is too long.
        if !matches!(failure.errno, Some(libc::EINVAL | libc::ENOMEM)) {
            return None;
        }
        (Confidence::Certain, excess)
    } else {
        (Confidence::Likely, suspect_inline_size(failure)?)
    };
    let headline = format!("was asked for more than {} can do", failure.adapter);
    let mut finding = Finding::new(Cause::BadAttribute, confidence, headline);
    finding.add("asked", asked);
    Some(finding)
}

/// Such as `max_send_wr is 70,000, and the adapter's max_qp_wr is 32,768`.
fn excess(failure: &Failure) -> Option<String> {
    let device = failure.device?;
    let candidates = match failure.attempt {
        Attempt::Qp(Some(cap)) => vec![
            above(
                "max_send_wr",
                cap.max_send_wr,
                "max_qp_wr",
                device.max_qp_wr,
            ),
            above(
                "max_recv_wr",
                cap.max_recv_wr,
                "max_qp_wr",
                device.max_qp_wr,
            ),
            above("max_send_sge", cap.max_send_sge, "max_sge", device.max_sge),
            above("max_recv_sge", cap.max_recv_sge, "max_sge", device.max_sge),
        ],
        Attempt::Cq {
            entries: Some(entries),
        } => vec![above("cqe", entries, "max_cqe", device.max_cqe)],
        Attempt::Srq(Some(size)) => vec![
            above("max_wr", size.max_wr, "max_srq_wr", device.max_srq_wr),
            above("max_sge", size.max_sge, "max_srq_sge", device.max_srq_sge),
        ],
        _ => Vec::new(),
    };
    candidates.into_iter().flatten().next()
}

fn above(field: &str, asked: u32, limit_name: &str, limit: i32) -> Option<String> {
    let limit = u32::try_from(limit).ok()?;
    if limit == 0 || asked <= limit {
        return None;
    }
    Some(format!(
        "{field} is {}, and the adapter's {limit_name} is {}",
        count(asked.into()),
        count(limit.into())
    ))
}

fn suspect_inline_size(failure: &Failure) -> Option<String> {
    let Attempt::Qp(Some(cap)) = failure.attempt else {
        return None;
    };
    // libmlx5 checks that size by itself.
    let is_mlx5 = failure.device.and_then(|device| device.driver()) == Some(Driver::Mlx5);
    let has_passed = is_mlx5 && failure.depth == Depth::Kernel;
    if failure.errno != Some(libc::EINVAL) || cap.max_inline_data == 0 || has_passed {
        return None;
    }
    Some(format!(
        "max_inline_data is {}; no other size is above the adapter's limits, \
         and it reports none for this",
        count(cap.max_inline_data.into())
    ))
}
