//! Bounded, seeded abuse. Nothing may be lost or hang.

use crate::shim::on_stand_in;
use crate::{QUEUES, TWO_QUEUES};

const CASE_A: &str =
    "export OMPI_COMM_WORLD_SIZE=3584 OMPI_MCA_orte_num_nodes=128 OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=28
    export LD_LIBRARY_PATH=$LAB/stand-in; pretend_adapter mlx5_0; unset LD_PRELOAD";

#[test]
fn ten_thousand_launches_with_ranks_killed_at_random() {
    let script = format!(
        "{CASE_A}; STAND_IN_QPS=120000 killer 9 10000 qpguard verbs rc 3 print {QUEUES} | cat >log
         grep -v made log | sort | uniq -c; qpguard verbs rc 1 run ./held; echo ledgers $(ls /dev/shm/* | grep -c ledger)"
    );
    let output = on_stand_in(&script);
    let (killed, finished) = (output.number("killed"), output.number("finished"));
    output
        .check(killed > 500 && killed + finished == 10_000, "every launch accounted for")
        .shows(1, "S,")
        .has("held rc 1\n")
        .has("ledgers 0");
    output.lacks("unset").check(output.stderr.is_empty(), "silence");
}

#[test]
fn two_users_and_fifty_jobs_at_once() {
    let script = "cp $LAB/stand-in/{verbs,libibverbs.so.1} $TARGET/qpguard $TARGET/libqpguard.so .; unset LD_PRELOAD; export LD_LIBRARY_PATH=$HOME
        as() { setpriv --reuid $1 --regid $1 --clear-groups \"${@:2}\"; }
        for job in {1..50}; do JOB=$job ranks 2 as $((1000 + job % 2)) ./qpguard ./verbs rc $job signal 19 & done
        until (($(pgrep -c -r T verbs) == 100)); do sleep 0.1; done
        sum() { \"$@\" ./qpguard status --prometheus | awk '/^qpguard_job_queue_pairs[{]/ { jobs++; all += $2 } END { print jobs, \"jobs\", all }'; }
        sum env; sum as 1000; pkill -CONT verbs; wait; ls /dev/shm/* | grep -c ledger";
    on_stand_in(script).has("50 jobs 2550\n25 jobs 1300\n").shows(100, "made").has("\n0\n");
}

#[test]
fn scribbled_and_truncated_files_cost_only_counts() {
    let scribble = "for file in /dev/shm/*/*; do seq $RANDOM 999999 | tr 0-9 '\\000-\\004\\373-\\377' | head -c $(stat -c %s $file) | dd of=$file conv=notrunc seek=$offset oflag=seek_bytes status=none; done";
    for offset in [0, 8] {
        let job = format!("qpguard --max-qps 262144 --summary verbs rc 5 register 64 print {QUEUES}");
        let script = format!(
            "{CASE_A}; RANDOM=9; export offset={offset} scribble=\"{}\"; {job} run 'bash -c \"$scribble\"; qpguard status >/dev/null; {job}' rc 5 destroy 10",
            scribble.replace('$', "\\$")
        );
        on_stand_in(&script).ok().shows(2, TWO_QUEUES).has("made 5\n").has("made 0\n");
    }
    // A killed job's ledger, and the caches.
    let job = format!("qpguard --max-qps 262144 verbs rc 2 print {QUEUES} run ./held");
    for size in [0, 100] {
        on_stand_in(&format!("{CASE_A}; {job} signal 9; truncate -s {size} /dev/shm/*/*; {job}"))
            .ok()
            .shows(2, TWO_QUEUES)
            .shows(2, "held rc 2");
    }
}

/// A copy with its format's name and magic patched stands in for the other build.
#[test]
fn a_build_with_another_ledger_format_can_replace_ours_in_mid_job() {
    let other_build = "for file in bin/qpguard lib/libqpguard.so; do LC_ALL=C sed -i 's/v1[.]ledger/v9.ledger/g; s/qpguard1/qpguard9/g' opt/$file; done";
    let script = format!(
        "unset LD_PRELOAD; install_qpguard; export PATH=$PREFIX/bin:$PATH upgrade='{}'
         qpguard verbs rc 3 run 'sh -c \"$upgrade\"; qpguard verbs rc 4 run \"PATH=$TARGET:$PATH ./held; ls /dev/shm/*\"' rc 1 run 'PATH=$TARGET:$PATH ./held'",
        other_build.replace('\'', "\"")
    );
    on_stand_in(&script).ok().has("held rc 3\n").has(".v1.ledger").has(".v9.ledger").has("made 4\nheld rc 4\nmade 4");
}
