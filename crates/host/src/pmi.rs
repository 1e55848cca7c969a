//! Just enough of the PMI-1 wire protocol to ask Hydra for its process map.

use crate::process::Process;
use crate::sys::{signals, socket};
use qpguard_planner::env::Env;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

/// Holds the pid of a rank that asked, and so owes Hydra a `finalize`.
pub const ASKED_BY: &str = "QPGUARD_ASKED_HYDRA";

pub struct Proxy(UnixStream);

impl Proxy {
    /// None unless PMI_FD leads to Hydra's proxy: the same questions hang a job under srun.
    pub fn of(env: &Env) -> Option<Self> {
        let socket = socket::duplicate(env.parse("PMI_FD")?)?;
        let peer = socket::peer_pid(&socket)?;
        (Process::read(peer)?.name == "hydra_pmi_proxy").then(|| Self(socket.into()))
    }

    /// Such as `(vector,(0,2,3),(2,1,2))`.
    pub fn process_map(&mut self) -> Option<String> {
        let space = self.ask("get_my_kvsname", "kvsname=")?;
        self.ask(
            &format!("get kvsname={space} key=PMI_process_mapping"),
            "value=",
        )
    }

    pub fn finalize(&mut self) {
        self.ask("finalize", "cmd=");
    }

    /// Waits for as long as MPI_Init would, and reads no byte past the reply: the socket is the
    /// program's next.
    fn ask(&mut self, command: &str, key: &str) -> Option<String> {
        signals::without_raising(&[libc::SIGPIPE], || {
            self.0.write_all(format!("cmd={command}\n").as_bytes())
        })
        .ok()?;
        let (mut reply, mut byte) = (Vec::new(), [0]);
        while byte != *b"\n" {
            self.0.read_exact(&mut byte).ok()?;
            reply.extend(byte);
        }
        String::from_utf8_lossy(&reply)
            .split_whitespace()
            .find_map(|field| field.strip_prefix(key))
            .map(str::to_owned)
    }
}
