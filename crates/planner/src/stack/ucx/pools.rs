//! The memory that a UCX worker pins for each purpose, which follows from its queues' lengths.
//!
//! UCX takes its buffers from *pools*, and grows a pool by one registered chunk at a time.

use super::ordering::times_pinned;
use super::settings::{self, OF_DC, OF_RC, OF_UD};
use crate::cost::{KIB, MIB};
use crate::stack::facts::JobFacts;

/// With their headers. One over UD holds one packet.
const BUFFER_BYTES: u64 = 8448;
const UD_BUFFER_BYTES: u64 = 4300;
const HUGE_PAGE: u64 = 2 * MIB;
/// Far above what any adapter allows, and low enough that no sum overflows.
const LONGEST_QUEUE: u64 = 1 << 20;

/// In bytes, on one port.
pub struct Pools {
    /// DC's receive buffers and queues, which every interface makes when it opens.
    pub dc: u64,
    /// RC's receive buffers, posted on a port's first connection.
    pub rc: u64,
    /// UD's buffers, posted on the one port that sends over it. RC connects that way.
    pub ud: u64,
    pub queues_of_rc: u64,
    pub queues_of_ud: u64,
    /// Buffers for sends.
    pub rc_sends: u64,
    pub dc_sends: u64,
    /// What each of DC's initiators adds to those.
    pub for_initiator: u64,
    /// The send queue of each RC QP.
    pub rc_queue: u64,
}

/// One transport's settings, in buffers.
struct Queues {
    receives: u64,
    sends: u64,
    receive_chunk: u64,
    send_chunk: u64,
}

impl Queues {
    fn of(facts: &JobFacts, transport: &[&str], usual_sends: u64) -> Self {
        let setting = |name| length(facts, transport, name);
        let receives = setting("_RX_QUEUE_LEN").unwrap_or(4096);
        let usual_chunk = if receives < 1024 {
            1024
        } else {
            receives + receives / 10
        };
        Self {
            receives,
            sends: setting("_TX_QUEUE_LEN").unwrap_or(usual_sends),
            receive_chunk: setting("_RX_BUFS_GROW").unwrap_or(usual_chunk),
            send_chunk: setting("_TX_BUFS_GROW").unwrap_or(1024),
        }
    }
}

/// None also for 0, which asks for the default.
fn length(facts: &JobFacts, transport: &[&str], ending: &str) -> Option<u64> {
    let length = settings::of_transport(facts, transport, ending)?;
    Some(length.min(LONGEST_QUEUE)).filter(|length| *length > 0)
}

/// A pool that has grown to hold `buffers`.
fn pool(buffers: u64, buffers_in_chunk: u64, buffer_bytes: u64) -> u64 {
    let mut chunk_bytes = buffers_in_chunk * buffer_bytes;
    // UCX takes huge pages unless they would double the chunk.
    if chunk_bytes > HUGE_PAGE / 2 {
        chunk_bytes = chunk_bytes.next_multiple_of(HUGE_PAGE);
    }
    buffers.div_ceil(chunk_bytes / buffer_bytes) * chunk_bytes
}

impl Pools {
    pub fn of(facts: &JobFacts) -> Self {
        let times = times_pinned(facts);
        let rc = Queues::of(facts, OF_RC, 256);
        let dc = Queues::of(facts, OF_DC, 128);
        let ud = Queues::of(facts, OF_UD, 256);
        let completions = length(facts, OF_RC, "_TX_CQ_LEN").unwrap_or(4096);

        // Large messages that are copied fill every send queue. Others leave a pool at one chunk.
        let mut rc_sends = 1;
        let mut ud_sends = 1;
        let mut sends_of_initiator = 0;
        if settings::copies_messages(facts) {
            rc_sends = completions;
            ud_sends = ud.sends;
            // A queue is sized for the longest requests, and holds more of these short ones.
            // How many is fitted to the lab's counts.
            let in_a_place = if settings::is_from(facts, 18) { 3 } else { 6 };
            sends_of_initiator = in_a_place * dc.sends;
        }
        let for_ud = pool(ud.receives, ud.receive_chunk, UD_BUFFER_BYTES)
            + pool(ud_sends, ud.send_chunk, UD_BUFFER_BYTES);
        // The queues' own sizes are fitted to the lab's counts.
        let for_any_queues = (300 + times * 80) * KIB;
        let queues_of_dc = for_any_queues + dc.receives * 460;
        Self {
            dc: times * pool(dc.receives, dc.receive_chunk, BUFFER_BYTES) + queues_of_dc,
            rc: times * pool(rc.receives, rc.receive_chunk, BUFFER_BYTES),
            ud: times * for_ud,
            queues_of_rc: for_any_queues + rc.receives * 256 + completions * 700,
            queues_of_ud: for_any_queues + ud.receives * 384,
            rc_sends: times * pool(rc_sends, rc.send_chunk, BUFFER_BYTES),
            dc_sends: times * pool(1, dc.send_chunk, BUFFER_BYTES),
            for_initiator: times * sends_of_initiator * BUFFER_BYTES + dc.sends * 256,
            rc_queue: rc.sends * 512 / times,
        }
    }
}
