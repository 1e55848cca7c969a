//! Tells a scheduler's hook what to give a task. It never stops one.

use super::helper;
use crate::config::layer::Layer;
use crate::config::options::Mode;
use crate::config::setup::Setup;
use crate::config::site::Place;
use crate::decide::commitment::Commitment;
use crate::exit;
use crate::rank::prepare;
use crate::rank::start::{Caller, Start};
use qpguard_host::helper::Item;
use qpguard_host::variables;

/// `mode` is the value of the user's `srun --qpguard`.
pub fn task(mode: Option<&str>) -> u8 {
    let start = Start::read(Caller::Hook, &options_for(mode), &[]);
    let mut reply = Vec::new();
    match prepare::prepare_safely(&start, &Commitment::of_the_rank_itself()) {
        Ok(prepared) => prepared.write(&mut reply),
        Err(stop) => log::debug!("this task runs unchanged: {stop}"),
    }
    Item::End.write(&mut reply);
    helper::send(&reply);
    exit::SUCCESS
}

/// The user's mode outranks the site's, unless that is `off`, which must stop all that hooks do.
fn options_for(mode: Option<&str>) -> Layer {
    let Some(mut mode) = mode else {
        return Layer::default();
    };
    let sites = Setup::load(&Layer::default(), Place::of(&variables::current()));
    if sites.is_ok_and(|sites| sites.mode() == Mode::Off) {
        mode = "off";
    }
    Layer::parse(&[format!("--mode={mode}").into()]).unwrap_or_default()
}
