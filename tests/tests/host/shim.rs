//! The shim on the stand-in verbs library: what Soft-RoCE cannot show, and old C libraries.

use qpguard_tests::{Output, host, tool};

/// `held` prints the ledger as `TYPE COUNT` words.
const PRELOADED: &str = r#"export PATH=$LAB/stand-in:$PATH LD_PRELOAD=$TARGET/libqpguard.so
    put ./held 'qpguard status --prometheus | sed -n "s/^qpguard_job_queue_pairs{.*type=.\(.*\).}/\1/p" | xargs echo held'; chmod +x held"#;

pub fn on_stand_in(script: &str) -> Output {
    host(&format!("{PRELOADED}\n{script}"))
}

#[test]
fn the_exports_are_the_reviewed_ones_and_libibverbs_is_not_linked() {
    host("nm -D --defined-only -j $TARGET/libqpguard.so | sort | diff - <(grep -v '^#' $ROOT/shim/exports.txt | sort)")
        .ok();
    host("readelf -d $TARGET/libqpguard.so $TARGET/qpguard").ok().has("libc.so").lacks("libibverbs");
}

#[test]
fn provider_paths_count_each_qp_once() {
    let devx = "devx 0x050000 devx 0x050005 devx 0x071000 devx 0x040000";
    on_stand_in(&format!("verbs dc 1 xrc 2 opened 3 {devx} run ./held destroy 3 run ./held destroy 9 run ./held"))
        .prints("held dc 3 rc 1 xrc 2\nheld dc 1 rc 0 xrc 2\nheld dc 0 rc 0 xrc 0\nmade 0");
    on_stand_in("STAND_IN_DEVICE=efa_0 verbs efa 2 run ./held").has("held other 2");
}

#[test]
fn devx_uar_and_mtt_failures_are_named() {
    let devx = "devx 0x050000 ".repeat(4);
    on_stand_in(&format!("STAND_IN_QPS=2 verbs {devx}"))
        .times(1, "[qp-limit]")
        .has("status 0x8, syndrome 0x19c6d6")
        .shows(2, "errno 121");
    on_stand_in("STAND_IN_OPENS=2 verbs open 5").times(1, "[uar]").has("PF_LOG_BAR_SIZE").has("errno 12");
    let small_table = "export SYSFS_PATH=$HOME/sys; cd $HOME; put sys/module/mlx4_core/parameters/log_num_mtt 7; put sys/module/mlx4_core/parameters/log_mtts_per_seg 1";
    let register = "STAND_IN_DEVICE=mlx4_0 STAND_IN_REGISTERS=1000000 verbs register 1100000";
    on_stand_in(&format!("{small_table}; {register}")).times(1, "[mtt]").has("covers 1 MiB").has("errno 12");
    on_stand_in(register).times(1, "[unknown]");
}

#[test]
fn the_ledger_is_right_after_sigkill_exec_and_close_and_leaves_no_files() {
    let script = "verbs rc 1 run 'verbs rc 5 signal 9; verbs rc 7 exec ./held; verbs rc 9 close 0 run ./held'
        for job in {1..20}; do PMIX_NAMESPACE=$job as_rank 1 1 verbs rc 1 signal 9; done 2>/dev/null; verbs rc 1; ls /dev/shm/* | grep -c ledger";
    on_stand_in(script).shows(2, "held rc 1\n").has("made 1\n0\n");
}

#[test]
fn a_bad_folder_costs_the_counts_and_not_the_job() {
    for fault in [
        "mount -o remount,size=64k /dev/shm",
        "mount -o remount,ro /dev/shm",
        "mkdir -m 777 /dev/shm/qpguard-0",
        "ulimit -f 1",
    ] {
        on_stand_in(&format!("{fault}; verbs rc 3 register 4096 run ./held destroy 1 | cat"))
            .ok()
            .prints("held\nmade 2");
    }
}

#[test]
fn a_ledger_works_where_dev_shm_is_a_containers_overlay() {
    let overlay = "mkdir -p layers; mount -t tmpfs tmpfs layers; mkdir layers/{a,b,c}
        mount -t overlay overlay -o lowerdir=layers/a,upperdir=layers/b,workdir=layers/c /dev/shm";
    on_stand_in(&format!("{overlay}; verbs rc 3 run ./held")).has("held rc 3");
}

#[test]
fn summary_names_the_peaks_and_the_rank_that_held_most() {
    let script = r#"ranks 3 qpguard --summary sh -c 'r=$OMPI_COMM_WORLD_RANK
        exec verbs rc $((r + 1)) register $((3145728 - r * 1048576)) run "touch $r; until [ -e 0 -a -e 1 -a -e 2 ]; do sleep 0.02; done"'"#;
    let output = on_stand_in(script);
    output
        .ok()
        .times(1, "qpguard: ")
        .has("at most 6 queue pairs; most by rank 2")
        .has("At most 6 MiB registered; most by rank 0");
}

#[test]
fn a_closed_full_or_broken_stderr_is_survived() {
    let failing = "STAND_IN_OPENS=1 verbs open 1";
    let full_pipe = "mkfifo pipe; exec 9<>pipe; dd if=/dev/zero of=pipe bs=4096 oflag=nonblock 2>/dev/null;";
    let no_reader = "exec 9> >(true); wait $!;";
    for (setup, redirection) in [("", "2>&-"), ("", "2>/dev/full"), (full_pipe, "2>&9"), (no_reader, "2>&9")] {
        on_stand_in(&format!("{setup} {failing} {redirection}")).ok().prints("errno 12\nmade 0");
    }
}

#[test]
fn glibc_2_17_and_2_28_get_the_right_abi_directly_and_under_a_plugin() {
    let (portable, zig) = (tool("build-portable", &[]), tool("fetch-tool", &["zig"]));
    let build = format!(
        "cc() {{ {zig}/bin/python -m ziglang cc -target x86_64-linux-gnu.2.17 -O1 -idirafter /usr/include \"$@\"; }}
         export ZIG_GLOBAL_CACHE_DIR={zig}/cache; programs=$ROOT/tests/programs
         cc -shared $ROOT/tests/lab/stand-in-verbs.c -Wl,--version-script,$ROOT/tests/lab/stand-in-verbs.map,-soname,libibverbs.so.1 -o libibverbs.so.1
         cc -shared $programs/plugin.c libibverbs.so.1 -o plugin.so; cc $programs/hazard-plugin.c -o plugin-host
         cc $programs/hazard-threads.c libibverbs.so.1 -o threads"
    );
    let mut runs = String::new();
    for version in ["2.17", "2.28"] {
        let libraries =
            format!("{}/x86_64-conda-linux-gnu/sysroot/lib64", tool("fetch-tool", &[&format!("glibc-{version}")]));
        let old = format!(
            "LD_PRELOAD={portable}/libqpguard.so {libraries}/ld-linux-x86-64.so.2 --library-path {libraries}:$HOME"
        );
        runs += &format!(
            "{old} ./threads ./held && {old} ./plugin-host ./plugin.so ./held && {old} {portable}/qpguard echo wrapped\n"
        );
    }
    on_stand_in(&format!("{build}\n{runs}")).shows(2, "held rc 16\n").shows(4, "held rc 1\n").shows(2, "wrapped");
}

#[test]
fn status_shows_a_job_in_three_forms_and_trusts_no_ledger() {
    let hostile = r#"STAND_IN_DEVICE=$'a"\\\e[2J\nb' verbs rc 2 run"#;
    on_stand_in(&format!("{hostile} 'qpguard status'")).ok().has("2 rc on a\"\\?[2J?b");
    on_stand_in(&format!("pretend_adapter mlx5_0; STAND_IN_OPENS=1 verbs open 1; {hostile} 'qpguard status --prometheus | tee /dev/stderr | promtool check metrics'"))
        .ok()
        .has(r#"adapter="a\"\\?[2J?b",type="rc"} 2"#)
        .has("qpguard_failures_total{cause=\"uar\"} 1");
    let json =
        on_stand_in("as_rank 2 1 verbs rc 3 register 8192 destroy 1 ud 1 run 'qpguard status --json' | head -1").json();
    assert_eq!(json["jobs"][0]["processes"][0]["rank"], 0);
    assert_eq!(json["jobs"][0]["registered_bytes"], serde_json::json!({"current": 0, "peak": 8192}));
    assert_eq!(
        json["jobs"][0]["held"][0],
        serde_json::json!({"adapter": "mlx5_0", "type": "rc", "qps": {"current": 2, "peak": 3}})
    );

    let traps = "cd /dev/shm; ln -s qpguard-0 qpguard-7; cd qpguard-0; ln -s $PWD/group*.ledger link.v1.ledger; mkfifo pipe.v1.ledger uar.v1.failures";
    on_stand_in(&format!("verbs rc 2 run '{traps}; timeout 5 qpguard status'")).ok().shows(1, "2 rc on").lacks("link");
}
