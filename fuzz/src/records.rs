//! Any bytes as a file of records: what we keep of them is fit for a terminal, and a forecast from
//! them is an answer or a refusal.
#![no_main]

use qpguard_records::forecast::{admit_lower_bounds, forecast};
use qpguard_records::growth::Size;
use qpguard_records::jobs::Collector;
use qpguard_records::lines::find_records;
use qpguard_records::record::Record;
use qpguard_records::runs::{Runs, Wanted};
use qpguard_records::totals::Totals;

libfuzzer_sys::fuzz_target!(|text: &[u8]| check(text));

fn check(text: &[u8]) {
    let mut records = Vec::new();
    find_records(text, &mut records);
    check_report(&records);
    for (ranks, local) in [(1, 1), (64, 4), (100_000_000, 256)] {
        check_forecast(records.clone(), Size { ranks, local });
    }
}

fn check_report(records: &[Record]) {
    let mut collector = Collector::default();
    records.iter().for_each(|record| collector.add(record));
    let jobs = collector.into_jobs();
    assert!(Totals::of(jobs.iter()).jobs <= records.len() as u64);
    for job in jobs.iter() {
        let mut texts = vec![job.id, job.user, job.program, job.stack];
        texts.extend(job.causes());
        texts.extend(job.settings().flat_map(|(name, value)| [name, value]));
        assert!(!texts.concat().contains(char::is_control));
        assert!(job.recorded_nodes <= job.nodes);
    }
}

fn check_forecast(records: Vec<Record>, target: Size) {
    let wanted = Wanted {
        ranks: target.ranks,
        ..Wanted::default()
    };
    let Ok(mut runs) = Runs::choose(records, wanted) else {
        return;
    };
    admit_lower_bounds(&mut runs);
    let found = forecast(&runs, target, 131_072, false);
    assert!(found.qps <= found.qps_at_most);
    assert!(
        found
            .peers
            .is_none_or(|peers| (1..=target.ranks).contains(&peers))
    );
    assert!(!runs.remarks.concat().contains(char::is_control));
}
