//! Unchanged jobs under the real Slurm and Grid Engine, with the hooks installed.

use crate::{QUEUES, TWO_QUEUES};
use qpguard_tests::{Output, host, tool};

/// Three nodes of four CPUs. `batch` runs a script on a layout of 4, 2 and 1 tasks.
fn under_slurm(before: &str, script: &str) -> Output {
    host(&format!(
        r#"install_qpguard; mount -t tmpfs tmpfs /run; {before}
        start_slurm 3 4 "$(printf '%s\n' TaskProlog=$HOOKS/slurm/task-prolog Prolog=$HOOKS/slurm/prolog Epilog=$HOOKS/slurm/epilog)"
        export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,openib OMPI_MCA_btl_openib_allow_ib=1 OMPI_MCA_rtc=^hwloc OMPI_MCA_hwloc_base_binding_policy=none
        batch() {{ rm -f out; sbatch -Q -N3 -n7 -o out --wrap "$1; echo ended \$?"; until grep -qs ^ended out; do sleep 0.05; done; cat out; }}
        {script}"#
    ))
}

const SMALL_SITE: &str = "site_file 'max-qps = 42'";

#[test]
fn srun_with_an_uneven_layout_gets_one_setting_and_one_notice() {
    let output = under_slurm(SMALL_SITE, &format!("srun -N3 -n7 sh -c 'settings.openmpi {QUEUES} LD_PRELOAD'"));
    output
        .ok()
        .shows(7, TWO_QUEUES)
        .shows(7, "/opt/lib/libqpguard.so")
        .shows(0, "qpguard: ")
        .times(1, "if this job uses openib");
}

#[test]
fn each_node_gets_its_own_context_settings() {
    let output = under_slurm(
        "psm_node hfi1 4 2; export LD_PRELOAD=",
        "srun -N3 -n7 -l sh -c 'echo $SLURMD_NODENAME $MPI_LOCALNRANKS $PSM2_MAX_CONTEXTS_PER_JOB'",
    );
    output.ok().shows(4, "n1 4 2\n").shows(2, "n2 2 1\n").shows(1, "n3 1 1\n");
}

#[test]
fn open_mpis_ranks_are_wrapped_and_hydras_get_nothing_wrong() {
    let by_bare_name = "cp $LAB/settings.openmpi here; f() { :; }; export -f f";
    let open_mpi = under_slurm(
        SMALL_SITE,
        &format!(
            "{by_bare_name}; batch 'mpirun.openmpi here {QUEUES} LD_PRELOAD'; sbatch -Q -W -o out <<<$'#!/bin/bash\\nmpirun.openmpi -n 1 bash -c \"type -t f\"'; cat out"
        ),
    );
    open_mpi.has("ended 0").shows(7, &format!("={TWO_QUEUES} LD_PRELOAD=/")).times(1, "qpguard: ").has("function");

    let hydra =
        format!("batch 'mpirun.mpich settings.mpich UCX_NUM_EPS PSM2_MAX_CONTEXTS_PER_JOB {QUEUES} LD_PRELOAD'");
    let site = "site_file 'max-qps = 2'; psm_node hfi1 4 2; export LD_PRELOAD=";
    under_slurm(site, &hydra).has("ended 0").shows(21, "=unset").shows(7, "/opt/lib/libqpguard.so");
    under_slurm(&format!("{site}; rm $PREFIX/lib/*"), &hydra).has("ended 0").shows(7, "LD_PRELOAD=\n");
}

#[test]
#[ignore = "slow"]
fn open_mpi_5s_ranks_are_wrapped() {
    let job = format!(
        "batch '{}/bin/mpirun --bind-to none --prtemca plm ssh --prtemca ras ^slurm --oversubscribe -n 7 settings.mpich UCX_NUM_EPS'",
        tool("fetch-tool", &["openmpi"])
    );
    // Seven ranks, and the notice.
    under_slurm("site_file 'max-qps = 20'", &job).has("ended 0").shows(8, "UCX_NUM_EPS=257\n").shows(0, "unset");
}

#[test]
fn a_propagated_soft_memlock_limit_is_lifted() {
    let limits = "(ulimit -S -l 64; srun -n2 bash -c 'ulimit -S -l'; QPGUARD_MODE=off srun bash -c 'ulimit -S -l')";
    under_slurm("ulimit -l 2048", limits).prints("2048\n2048\n64");
}

#[test]
fn off_stops_everything_and_strict_is_the_sites_to_ask_for() {
    let job = "srun -N3 -n7 printenv | grep -c -i -e qpguard_[wsr] -e libqpguard -e _agent -e receive_queues";
    under_slurm(
        SMALL_SITE,
        &format!("QPGUARD_MODE=off {job}; site_file 'mode = \"off\"'; {job}; QPGUARD_MODE=observe {job}"),
    )
    .prints("0\n0\n0");
    let strict = "site_file 'max-qps = 1\nstrict = true'";
    under_slurm(strict, "srun -n4 echo ran; sinfo -h -o %T").has("--strict stops").shows(0, "ran\n").lacks("drain");
}

const FAULTS: [&str; 4] = [
    "rm $PREFIX/bin/qpguard",
    "echo 'exit 1' >$PREFIX/bin/qpguard",
    "site_file 'max-qps = [['",
    "mount -o remount,size=4k /dev/shm; head -c 4096 /dev/zero >/dev/shm/filler",
];

#[test]
fn slurm_survives_a_broken_installation() {
    for fault in FAULTS {
        // The last job loses the executable after its hook has named the fork agent.
        let jobs =
            "srun -N3 -n7 echo ran; batch 'rm -f $HOME/opt/bin/qpguard; mpirun.openmpi echo ran'; sinfo -h -o %T";
        let output = under_slurm(&format!("{SMALL_SITE}; {fault}"), jobs);
        output.shows(14, "ran\n").has("ended 0").lacks("drain").lacks("down");
    }
}

#[test]
fn the_prolog_checks_and_warms_and_the_epilog_logs_and_cleans_up() {
    let node = "psm_node qib 4 1; put /sys/class/infiniband/qib0/nfreectxts 0; export LD_PRELOAD=; listen_to_syslog; cp $LAB/stand-in/{verbs,libibverbs.so.1} .";
    let job = "LD_LIBRARY_PATH=$HOME STAND_IN_OPENS=1 srun --uid 65534 -n1 ./verbs rc 5 open 1 signal 9
        until grep -q held syslog; do sleep 0.05; done; cat syslog; ls /run/qpguard; ls /dev/shm/qpguard-65534 | grep -c -e ledger -e note -e record";
    let output = under_slurm(node, job);
    output
        .has("warning psm-contexts")
        .has("job 1: [uar]")
        .has("job 1: held at most 5 queue pairs")
        .has("adapters-")
        .has("\n0\n");
}

fn under_grid_engine(before: &str, hooks: bool, script: &str) -> Output {
    let hooks = if hooks {
        "starter_method $HOOKS/gridengine/starter prolog $HOOKS/gridengine/prolog epilog $HOOKS/gridengine/epilog"
    } else {
        ""
    };
    host(&format!(
        r#"install_qpguard; mount -t tmpfs tmpfs /run; {before}
        start_gridengine 48 {hooks}
        submit() {{ qsub -cwd -j y -V -o "$1.out" -N "$@" >/dev/null; }}
        finish() {{ for _ in {{1..200}}; do [[ $(qstat) ]] || break; sleep 0.1; done; qstat -f | grep -c ' E$'; tail -n 99 *.out; }}
        {script}"#
    ))
}

#[test]
fn the_starter_starts_every_kind_of_job_as_grid_engine_does() {
    let jobs = r#"put ./.bash_profile 'echo logged in'
        put ./job '#!/bin/dash
        echo "shell $(readlink /proc/$$/exe) arguments $# $2"'
        put ./tasks 'qrsh -inherit -nostdin $(hostname) "echo one;" echo two; qrsh -inherit -nostdin -noshell $(hostname) /bin/echo "a;" b'
        put ./login 'shopt -q login_shell && echo login'
        submit plain job a 'b c'; submit bash -S /bin/bash job a 'b c'; submit login -S /bin/bash login; submit tasks -pe mpi 3 tasks
        submit binary -b y 'echo a; echo b' 'c  d'; submit direct -b y -shell no /bin/echo 'a  b;' c; finish
        for mode in unix_behavior script_from_stdin; do
            qconf -mattr queue shell_start_mode $mode all.q >/dev/null 2>&1; submit $mode -S /bin/bash job a b; finish
        done"#;
    let bare = under_grid_engine("", false, jobs);
    bare.has("login\n").has("a\nb c d").has("a  b; c").has("one\ntwo").has("/bash arguments 2 b c");
    under_grid_engine("", true, jobs).prints(bare.stdout.trim());
}

#[test]
fn case_d_under_grid_engine() {
    let jobs = r#"put ./job 'mpirun.openmpi --mca rtc ^hwloc --bind-to none --mca pml cm --mca mtl psm -x PSM_DEVICES=self,shm,ipath alltoall.openmpi'
        sed -i "1i export LD_PRELOAD=\$LD_PRELOAD:$LD_PRELOAD PATH=$PATH" job; touch $PSM_HOLD
        for name in first second; do
            LD_PRELOAD= submit $name -pe mpi 16 job
            until [[ -e $name.out ]] && (($(grep -c -e granted -e err=26 $name.out) >= 16)) || grep -qs err=26 $name.out; do sleep 0.1; done
        done; cat *.out"#;
    under_grid_engine("psm_node qib 48 16", false, jobs).shows(16, "granted").has("err=26");
    under_grid_engine("psm_node qib 48 16", true, jobs).shows(32, "granted").lacks("err=26");
}

#[test]
fn grid_engine_survives_a_broken_installation_and_queues_for_contexts() {
    let jobs: String = FAULTS
        .iter()
        .rev()
        .enumerate()
        .map(|(index, fault)| format!("{fault}; submit job{index} -b y echo ran; finish >report\n"))
        .collect();
    under_grid_engine("", true, &format!("{jobs} cat report")).shows(4, "ran\n").has("0\n==>");

    let queueing = "$HOOKS/gridengine/add-contexts 8 $(hostname) 2>/dev/null; submit a -pe mpi 6 -b y sleep 60; submit b -pe mpi 6 -b y sleep 60; submit c -pe mpi 2 -b y sleep 60
        until (($(qstat -s r | grep -c all.q) == 2)); do sleep 0.1; done; qstat -s p";
    under_grid_engine("", true, queueing).has(" b ").lacks(" c ");
}

#[test]
fn exports_stay_text_in_every_shell() {
    let setup = r#"export LD_PRELOAD="libm.so.6:/a'b\$(touch x)!c\`id\`;d" expected="$TARGET/libqpguard.so:libm.so.6:/a'b\$(touch x)!c\`id\`;d"; exec 2>/dev/null"#;
    let check = r#"printenv LD_PRELOAD"#;
    let script = format!(
        r#"{setup}; qpguard exports >sh; qpguard exports --format csh >csh
        [[ $(dash -c '. ./sh; {check}') == "$expected" && $(tcsh -fc 'source csh; {check}') == "$expected" && ! -e x ]] || exit
        LD_PRELOAD=$'a\nprint injected' qpguard exports --format slurm"#
    );
    host(&script).ok().lacks("injected");
}
