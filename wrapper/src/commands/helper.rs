//! The shim's helper: decides for a rank whose MPI library is starting, and sends the result back.

use crate::cli::HelperArguments;
use crate::decide::commitment::Commitment;
use crate::exit;
use crate::rank::prepare;
use crate::rank::start::Start;
use qpguard_host::helper::Item;
use qpguard_host::sys::stderr;
use qpguard_rendezvous::terms::Memory;
use std::io::Write;

pub fn helper(arguments: HelperArguments) -> u8 {
    let memory = match arguments.memory.as_deref().map(serde_json::from_str) {
        None => Memory::Free,
        Some(Ok(memory)) => memory,
        Some(Err(_)) => return exit::USAGE,
    };
    let start = Start::of_running(arguments.moment, arguments.pid, arguments.libraries);

    let mut reply = Vec::new();
    match prepare::prepare_safely(&start, &Commitment::new(memory, pass_on)) {
        Ok(prepared) => {
            stderr::write(&prepared.warnings);
            prepared.write(&mut reply);
        }
        Err(stop) => {
            stop.report(start.launch.as_ref(), &start.env);
            Item::Stop.write(&mut reply);
        }
    }
    Item::End.write(&mut reply);
    send(&reply);
    exit::SUCCESS
}

/// The shim keeps this for the next helper, should we be killed.
fn pass_on(memory: &Memory) {
    let mut item = Vec::new();
    match memory {
        Memory::Free => Item::Free.write(&mut item),
        _ => Item::Bound(serde_json::json!(memory).to_string().as_bytes()).write(&mut item),
    }
    send(&item);
}

/// If the shim cannot hear us, we must promise the other ranks nothing more.
pub fn send(bytes: &[u8]) {
    let mut stdout = std::io::stdout();
    if stdout
        .write_all(bytes)
        .and_then(|()| stdout.flush())
        .is_err()
    {
        std::process::exit(exit::USAGE.into());
    }
}
