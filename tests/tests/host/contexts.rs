//! Debian's libpsm and libpsm2, on the pretend driver, judge how contexts are shared.

use qpguard_tests::{Output, host};
use std::collections::BTreeSet;

/// How many contexts the driver handed out.
fn contexts(output: &Output) -> usize {
    output.numbers("context=").into_iter().collect::<BTreeSet<_>>().len()
}

#[track_caller]
fn takes(script: &str, ranks: usize, expected: usize) -> Output {
    let output = host(script);
    output.shows(ranks, "granted").check(contexts(&output) == expected, &format!("{expected} contexts"));
    output
}

#[test]
fn case_d_under_mpirun_with_open_mpis_own_psm_component() {
    let job = |wrapper| {
        format!(
            "openmpi localhost:16 --mca pml cm --mca mtl psm -x PSM_DEVICES=self,shm,ipath {wrapper} alltoall.openmpi"
        )
    };
    let two_jobs = |wrapper| format!("psm_node qib 48 16; hold 16 {0}; hold 16 {0}", job(wrapper));
    takes(&two_jobs(""), 16, 16).has("network down (err=26)");
    takes(&two_jobs("qpguard"), 32, 8).lacks("err=").times(2, "16 ranks share 4 of the 16");
}

#[test]
fn case_d_under_srun() {
    let two_jobs = |wrapper| {
        format!(
            "psm_node qib 48 16; start_slurm 1 48; hold 16 srun -n 16 {wrapper} $OPEN; hold 8 srun -n 8 {wrapper} $OPEN"
        )
    };
    // Bare, the library is given no local count, and takes one context for each of the first 16 ranks.
    takes(&two_jobs(""), 16, 16).has("network down");
    takes(&two_jobs("qpguard"), 24, 6).lacks("network down");
}

#[test]
fn a_job_that_owns_the_node_loses_nothing() {
    for chip in ["qib", "hfi1"] {
        takes(&format!("psm_node {chip} 48 16; hold 48 ranks 48 qpguard $OPEN"), 48, 16)
            .shows(48, "count=3")
            .lacks("qpguard:");
    }
    takes("psm_node qib 48 16; start_slurm 1 48; hold 4 srun --exclusive -n 4 qpguard $OPEN", 4, 4).shows(4, "count=0");
    takes("psm_node qib 48 16; start_slurm 1 48; hold 4 srun -n 4 -c 12 qpguard $OPEN", 4, 4).shows(4, "count=0");
    for owner in ["NSLOTS=96", "OMP_NUM_THREADS=12", "NSLOTS=49 PE_HOSTFILE=hosts"] {
        let script = format!(
            "psm_node qib 48 16; put ./hosts \"$(hostname) 48 all.q UNDEFINED\"; {owner} hold 4 ranks 4 qpguard $OPEN"
        );
        takes(&script, 4, 4).shows(4, "count=0");
    }
}

#[test]
fn with_a_context_for_each_core_nobody_shares() {
    takes("psm_node hfi1 16 16; for n in 7 5 3 1; do hold $n ranks $n qpguard $OPEN; done", 16, 16)
        .shows(16, "count=0");
}

#[test]
fn under_smt_half_the_threads_are_half_the_node() {
    let half = "SLURM_CPUS_ON_NODE=16 hold 16 ranks 16 qpguard";
    takes(&format!("psm_node hfi1 16 16 2; {half} $OPEN; {half} $OPEN"), 32, 16);
    takes(&format!("psm_node hfi1 16 16 2; {half} --cores 16 $OPEN"), 16, 16);
}

#[test]
fn the_options_choose_a_ratio_and_outrank_the_users_variables() {
    takes("psm_node qib 48 16; hold 10 ranks 10 qpguard --ranks-per-context 3 $OPEN", 10, 4);
    takes("psm_node hfi1 16 16; hold 10 ranks 10 qpguard --spawn $OPEN", 10, 2);
    for theirs in ["PSM2_RANKS_PER_CONTEXT=1", "PSM2_SHAREDCONTEXTS=0", "PSM2_MULTI_EP=1", "PSM2_SHAREDCONTEXTS_MAX=8"]
    {
        let job = |option| format!("psm_node hfi1 48 16; {theirs} hold 8 ranks 8 qpguard {option} $OPEN");
        takes(&job(""), 8, 8);
        takes(&job("--ranks-per-context 2"), 8, 4);
    }
}

#[test]
fn late_ranks_get_what_a_killed_first_rank_decided() {
    // The first rank sees 3 free and is killed. By the time the others start, all 16 are free.
    let rank = "OMPI_COMM_WORLD_SIZE=32 OMPI_COMM_WORLD_LOCAL_SIZE=16 PMIX_NAMESPACE=late";
    let script = format!(
        "psm_node hfi1 48 16; hold 13 ranks 13 hinted $OPEN >/dev/null
         {rank} OMPI_COMM_WORLD_LOCAL_RANK=0 qpguard --stack psm2 sh -c 'kill -KILL $$'; release
         for r in {{0..15}}; do {rank} OMPI_COMM_WORLD_LOCAL_RANK=$r hold 1 qpguard --stack psm2 $OPEN; done"
    );
    takes(&script, 16, 3).lacks("[psm-contexts]");
}

#[test]
fn a_job_that_cannot_have_its_contexts_is_told_once_who_holds_them() {
    let output =
        host("psm_node qib 48 16; hold 15 ranks 15 hinted $OPEN >/dev/null; unset PSM_HOLD; ranks 12 qpguard $OPEN");
    output
        .times(1, "qpguard: [psm-contexts]")
        .has("3 contexts; 1 of 16 are free")
        .has("psm-open (15 ranks")
        .has("the link is up");
    host("psm_node qib 96 16; ranks 65 qpguard true").ok().times(1, "[psm-contexts]").has("at most 64 ranks");
    let down = "put /sys/class/infiniband/qib0/ports/1/state '1: DOWN'";
    host(&format!("psm_node qib 48 16; {down}; ranks 4 qpguard $OPEN"))
        .times(1, "qpguard: [link-down]")
        .lacks("[psm-contexts]");
}

#[test]
fn wait_outlasts_the_neighbour() {
    let script = "psm_node qib 48 16; hold 16 ranks 16 hinted $OPEN >/dev/null
        PSM_HOLD= ranks 4 qpguard --wait 60 $OPEN >log 2>&1 &
        until grep -q waits log; do sleep 0.05; done; release; cat log";
    host(script).shows(4, "granted").times(1, "waits for 1 hardware context").lacks("[psm-contexts]");
    host("psm_node qib 48 1; hold 1 ranks 1 hinted $OPEN; ranks 2 qpguard --wait 1 true").times(1, "[psm-contexts]");
}

#[test]
fn on_several_adapters_the_count_is_still_exact() {
    let round_robin = "HFI_SELECTION_ALG='Round Robin All'";
    takes(
        &format!("psm_node hfi1 48 8,8; {round_robin} PSM2_MAX_CONTEXTS_PER_JOB=3 hold 12 ranks 12 hinted $OPEN"),
        12,
        6,
    );
    takes("psm_node hfi1 48 8,8; for job in 1 2 3 4; do hold 12 ranks 12 qpguard $OPEN; done", 48, 12)
        .shows(24, "unit=1");
    takes("psm_node qib 48 8,8; hold 44 ranks 44 qpguard $OPEN", 44, 12);
    takes("psm_node hfi1 48 16,16; HFI_UNIT=1 hold 12 ranks 12 qpguard $OPEN", 12, 3).shows(12, "unit=1");
    let cap = |setting| {
        host(&format!("psm_node qib 48 16,16; {setting} ranks 12 qpguard printenv PSM_SHAREDCONTEXTS_MAX | sort -u"))
    };
    cap("PSM_MULTIRAIL=0").prints("6");
    cap("PSM_MULTIRAIL=1").prints("3");
}

#[test]
fn a_renamed_folder_and_a_missing_free_count_change_nothing() {
    let odd = "cd /sys/class/infiniband; mv qib0 ibp3s0; rm ibp3s0/nfreectxts";
    host(&format!("psm_node qib 48 16; {odd}; ranks 8 qpguard printenv PSM_SHAREDCONTEXTS_MAX")).ok().shows(8, "2\n");
}

#[test]
fn the_local_count_is_supplied_only_where_it_is_known() {
    let step = "SLURM_STEP_NUM_TASKS=12 SLURM_NODEID=1 SLURM_LOCALID=3";
    let env = |list| {
        host(&format!(
            "psm_node hfi1 48 16; {step} SLURM_STEP_TASKS_PER_NODE={list} qpguard env | grep -E '^(MPI|PSM2|FI)_'"
        ))
    };
    env("4,8")
        .has("MPI_LOCALNRANKS=8\n")
        .has("MPI_LOCALRANKID=3\n")
        .has("PSM2_MAX_CONTEXTS_PER_JOB=2\n")
        .has("ENDPOINTS_PER_HFI_CONTEXT=4\n");
    env("4,9").lacks("MPI_LOCAL").lacks("PSM2_MAX");
}

#[test]
fn an_open_mpi_job_on_one_node_takes_no_context_and_is_left_alone() {
    let script = "psm_node hfi1 48 16; hold 16 ranks 16 hinted $OPEN >/dev/null
        openmpi localhost:4 --mca pml cm --mca mtl psm2 qpguard alltoall.openmpi";
    host(script).ok().has("alltoall ok").lacks("qpguard:").lacks("granted");
}

#[test]
fn libfabric_shares_only_once_multi_ep_is_off() {
    let job = |wrapper| {
        let flags = "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include psm2 -x FI_PROVIDER=psm2 -x PSM2_DEVICES=self,shm,hfi";
        format!("psm_node hfi1 48 16; hold 4 openmpi localhost:4 {flags} {wrapper} alltoall.openmpi")
    };
    takes(&job("env PSM2_MAX_CONTEXTS_PER_JOB=1"), 4, 4);
    takes(&job("qpguard"), 4, 1);
}

#[test]
fn btl_ofi_is_left_out_on_every_node_unless_it_was_asked_for() {
    let btl =
        |list| host(&format!("psm_node hfi1 8 8; OMPI_MCA_btl={list} ranks 6 qpguard settings.openmpi OMPI_MCA_btl"));
    btl("^openib").shows(6, "=^openib,ofi").times(1, "second hardware context");
    btl("self,ofi")
        .shows(6, "=self,ofi")
        .times(1, "[psm-contexts]")
        .has("12 contexts with Open MPI's btl/ofi")
        .has("at most 4 ranks");
}
