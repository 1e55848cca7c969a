//! A user's receive queues, through the whole planner: what we make of them must be valid too.
#![no_main]

use qpguard_wrapper::fabric::Fabric;
use qpguard_wrapper::layout::Layout;
use qpguard_wrapper::options::Options;
use qpguard_wrapper::plan::{Request, plan};
use qpguard_wrapper::stack::openib::receive_queues;

const NAME: &str = "OMPI_MCA_btl_openib_receive_queues";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let typed = ["--stack=openib@1.10", "--max-memory=64M", "--max-qps=9000"].map(String::from);
    let options = &Options::parse(&typed)
        .unwrap()
        .over_site(Options::default());
    let (env, fabric) = (
        &[(NAME, text)].into_iter().collect(),
        &Fabric::of(options, None, &[]),
    );
    let (layout, program) = (&Layout::RanksPerNode(8), &Default::default());
    let request = Request {
        ranks: 512,
        layout,
        launcher: None,
        partial: None,
        program,
        env,
        fabric,
        options,
        cpus: None,
        local_ranks: None,
    };
    for (_, value) in plan(request).env().iter().filter(|(name, _)| name == NAME) {
        receive_queues::parse(value).unwrap();
    }
});
