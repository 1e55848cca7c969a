//! Runs a short-lived child for its output.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Long, because a node that gives up may then disagree with the others.
pub const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_OUTPUT: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ChildError {
    #[error("it did not finish in time")]
    TooSlow,
    #[error("it printed too much")]
    TooMuchOutput,
    #[error("it was killed")]
    Killed,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The child's exit code is not used. With SIGCHLD ignored, as we may have inherited it, there is
/// none.
pub fn output(command: &mut Command) -> Result<String, ChildError> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn()?;
    let pipe = child
        .stdout
        .take()
        .ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
    let output = match read_in_time(pipe, PATIENCE) {
        Ok(output) => output,
        Err(error) => {
            // It is not waited for, since it may be stuck in a driver, where no signal reaches it.
            let _ = child.kill();
            return Err(error);
        }
    };
    if child.wait().is_ok_and(|status| status.code().is_none()) {
        return Err(ChildError::Killed);
    }
    Ok(String::from_utf8_lossy_owned(output))
}

/// Reads a pipe to its end.
pub fn read_in_time(mut pipe: impl Read + AsFd, patience: Duration) -> Result<Vec<u8>, ChildError> {
    let deadline = Instant::now() + patience;
    let mut output = Vec::new();
    let mut block = [0; 4096];
    while output.len() <= LONGEST_OUTPUT {
        let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now()));
        if poll(&mut [PollFd::new(&pipe, PollFlags::IN)], left.ok().as_ref()) == Ok(0) {
            return Err(ChildError::TooSlow);
        }
        let length = pipe.read(&mut block)?;
        if length == 0 {
            return Ok(output);
        }
        output.extend_from_slice(&block[..length]);
    }
    Err(ChildError::TooMuchOutput)
}
