//! The kinds of queue pair (QP) over which a stack can send.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Transport {
    /// Left to qpguard, or to the library.
    Auto,
    /// Reliable connection: a QP for each peer.
    #[default]
    Rc,
    /// Extended reliable connection: a QP for each node.
    Xrc,
    /// Dynamically connected: a few QPs for all peers.
    Dc,
    /// Unreliable datagram: one QP for all peers, and no RDMA.
    Ud,
    /// RC to some peers and UD to the others.
    Hybrid,
}

impl Transport {
    pub const ALL: [Self; 6] = [
        Self::Auto,
        Self::Rc,
        Self::Xrc,
        Self::Dc,
        Self::Ud,
        Self::Hybrid,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Rc => "rc",
            Self::Xrc => "xrc",
            Self::Dc => "dc",
            Self::Ud => "ud",
            Self::Hybrid => "hybrid",
        }
    }
}
