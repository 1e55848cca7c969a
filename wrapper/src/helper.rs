//! Runs a short-lived child for its output.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Long, because a node that gives up may then disagree with the others.
pub const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_OUTPUT: usize = 4 << 20;

/// None if the child cannot start, does not finish or is killed. Its exit code is not used: with SIGCHLD ignored,
/// as we may have inherited it, there is none.
pub fn output(command: &mut Command) -> Option<String> {
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let (mut pipe, deadline) = (child.stdout.take()?, Instant::now() + PATIENCE);
    let (mut output, mut block) = (Vec::new(), [0; 4096]);
    loop {
        let left = deadline
            .checked_duration_since(Instant::now())
            .and_then(|left| Timespec::try_from(left).ok());
        if left.is_none()
            || output.len() > LONGEST_OUTPUT
            || poll(&mut [PollFd::new(&pipe, PollFlags::IN)], left.as_ref()) == Ok(0)
        {
            // Not waited for: it may be stuck in a driver, where no signal reaches it.
            let _ = child.kill();
            return None;
        }
        match pipe.read(&mut block) {
            Ok(0) | Err(_) => break,
            Ok(length) => output.extend_from_slice(&block[..length]),
        }
    }
    if child.wait().is_ok_and(|status| status.code().is_none()) {
        return None;
    }
    Some(String::from_utf8_lossy(&output).into_owned())
}
