# shellcheck shell=bash
# Jobs leave records, however they are started and however they end.

test_each_node_records_what_the_adapter_saw_and_no_argument() {
  use_ucx
  mlx5_fabric max_qp=5000 memlock=$((1 << 30))
  USER=someone SECRET=hush-1 finishes_over_rdma openmpi n1:3,n2:2 -x SECRET -x USER qpguard --record runs alltoall.openmpi 1 'true hush-2'
  stderr_is_empty
  succeeds cat runs/*
  stdout_count 2 qpguard_record
  stdout_lacks hush
  succeeds qpguard report --json runs
  json_is '.jobs | map({user, program, ranks, nodes, stack, limit_qps, outcome, ending, settings, causes})' \
    '[{"user": "someone", "program": "alltoall.openmpi", "ranks": 5, "nodes": 2, "stack": "ucx", "limit_qps": 5000,
       "outcome": "unchanged", "ending": "exited", "settings": {}, "causes": []}]'
  json_is '.jobs[0].peak_qps_per_node' "$(firmware_peak qps)"
  json_is '.jobs[0] | [.limit_memlock_bytes, .peak_memlock_bytes > 5e7]' "[$((1 << 30)), true]"
  succeeds qpguard report --json --job "$(json '.jobs[0].id')" runs
  json_is '.records | sort_by(.node) | map([.node, .ranks_on_node, .adapters, .qps_by_type.rc, .plan.qps == .qps.peak])' \
    '[["n1", 3, ["mlx5_0"], 15, true], ["n2", 2, ["mlx5_0"], 10, true]]'
  succeeds on n1 find /dev/shm
  stdout_lacks .ledger .ended
}

test_every_way_of_switching_on_records_one_job() {
  use_ucx
  mlx5_fabric
  put_script ./script 'exec alltoall.mpich'
  succeeds mpich n1:2,n2:1 qpguard --record runs ./script
  BEFORE_LAUNCHER='qpguard --record runs' succeeds openmpi n1:2,n2:2 alltoall.openmpi
  LD_PRELOAD=$SHIM QPGUARD_RECORD=runs succeeds mpich n1:3,n2:2 alltoall.mpich
  succeeds mpich n1:3,n2:3 qpguard --record runs alltoall-static.mpich
  # shellcheck disable=SC2016 # each rank expands it
  site_file 'record = "~/$PLACE"'
  PLACE=runs LD_PRELOAD=$SHIM succeeds mpich n1:4,n2:3 alltoall.mpich
  succeeds qpguard report --json runs
  json_is '.jobs | map([.ranks, .nodes, .peak_qps_per_node > 0])' '[[3, 2, true], [4, 2, true], [5, 2, true], [6, 2, true], [7, 2, true]]'

  LD_PRELOAD=$SHIM succeeds mpich n1:2,n2:1 alltoall.mpich
  # shellcheck disable=SC2016 # the message has it
  stderr_count 1 'no record, since its folder names $PLACE, which is not set'
  PLACE=runs QPGUARD_MODE=off LD_PRELOAD=$SHIM succeeds mpich n1:1,n2:1 alltoall.mpich
  has_records 10 runs
}

test_a_change_and_a_failure_are_recorded_and_counted() {
  local job=(openmpi 'n1:4,n2:4' qpguard --record runs)
  use_ucx
  mlx5_fabric max_qp=20 dc=0
  dies_of_refusal "${job[@]}" --mode observe alltoall.openmpi
  finishes_over_rdma "${job[@]}" alltoall.openmpi
  succeeds qpguard report --json runs
  json_is '.jobs[:2] | map([.outcome, .causes, .settings.UCX_NUM_EPS])' '[["failed", ["qp-limit"], "257"], ["changed", [], "257"]]'
  succeeds qpguard report --job "$(json '.jobs[0].id')" runs
  stdout_has 'failed [qp-limit]' 'which does not fit as it is' 'is out of queue pairs' 'would have set'

  succeeds on n1 qpguard status --prometheus
  stdout_has 'qpguard_jobs_total{outcome="changed"} 1' 'qpguard_jobs_total{outcome="unchanged"} 0'
  promtool check metrics <"$STDOUT"
}

test_a_job_that_starts_no_mpi_is_recorded_with_its_mode() {
  mlx5_fabric
  succeeds qpguard --record runs verbs rc 1
  succeeds qpguard --record runs --mode observe verbs rc 1
  LD_PRELOAD=$SHIM QPGUARD_RECORD=runs QPGUARD_MODE=observe succeeds verbs rc 1
  site_file 'mode = "observe"'
  LD_PRELOAD=$SHIM QPGUARD_RECORD=runs succeeds verbs rc 1
  succeeds jq --slurp . runs/*
  json_is 'map(.observed)' '[false, true, true, true]'
}

test_only_a_job_at_80_percent_of_a_limit_counts_as_near_it() {
  mlx5_fabric max_qp=100
  succeeds qpguard --record runs verbs rc 79 print HOME
  succeeds qpguard --record runs verbs rc 80 print HOME
  succeeds qpguard status --prometheus
  stdout_has 'qpguard_jobs_near_limit_total{limit="qps"} 1' 'qpguard_jobs_near_limit_total{limit="memlock"} 0'
  succeeds qpguard report --json --outcome near-limit runs
  json_is '.jobs | map(.peak_qps_per_node)' '[80]'
}

test_the_alert_rules_fire_as_they_say_and_name_only_real_metrics() {
  succeeds promtool test rules "$ROOT/tests/fixtures/alerts-test.yml"
  mlx5_fabric
  succeeds qpguard status --prometheus
  local metric
  grep -o 'qpguard_[a-z_]*' "$ROOT/packaging/alerts.yml" >metrics
  while read -r metric; do stdout_has "$metric{"; done <metrics
}

test_a_killed_job_leaves_its_peaks_and_no_process() {
  use_ucx
  mlx5_fabric
  dies openmpi n1:2,n2:2 qpguard --record runs alltoall.openmpi 1 'pkill -KILL --exact alltoall.openmp'
  wait_until has_records 2 runs
  succeeds qpguard report --json runs
  json_is '.jobs | map([.outcome, .ending, .peak_qps_per_node])' "[[\"unchanged\", \"killed\", $(firmware_peak qps)]]"
  wait_until has_no_helper
}

test_a_job_that_is_killed_with_its_watcher_is_recorded_by_the_next() {
  mlx5_fabric
  exits 137 qpguard --record first verbs rc 7 run 'pkill -KILL --full "hook [r]ecord"' signal 9
  test ! -e first
  succeeds qpguard --record second verbs rc 1 print HOME
  wait_until has_records 1 first
  succeeds cat first/*
  json_is '[.ending, .ended, .qps.peak]' '["killed", null, 7]'
}

test_a_rank_that_adopts_orphans_gets_no_watcher_to_wait_for() {
  mlx5_fabric
  # shellcheck disable=SC2016 # the program's shell expands it
  succeeds unshare --pid --fork --mount-proc qpguard --record runs verbs rc 1 run 'ps --ppid $PPID -o args='
  stdout_lacks 'hook record'
  has_records 1 runs
}

test_the_epilog_logs_every_step_of_a_cancelled_task_farm() {
  mlx5_fabric
  listen_to_syslog
  local step
  for step in {1..70}; do
    SLURM_JOB_ID=7 SLURM_STEP_ID=$step SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 QPGUARD_SYSLOG=1 in_background qpguard verbs rc 1 signal 19
  done
  wait_until are_stopped 70 verbs
  pkill -KILL --exact verbs
  wait
  SLURM_JOB_ID=7 SLURM_JOB_UID=$UID "$HOOKS/slurm/epilog"
  wait_until has_records 70 syslog
}

test_a_failure_is_on_disk_before_the_job_goes_on() {
  mlx5_fabric max_qp=5
  succeeds qpguard --record runs verbs rc 6 run 'cat runs/*'
  stdout_has '"ending":"unknown"' '"outcome":"failed"' '"cause":"qp-limit"'
  succeeds cat runs/*
  json_is '[.ending, .outcome]' '["exited", "failed"]'
}

test_a_job_over_psm_records_its_contexts() {
  psm_node qib 48 16
  # The mock driver ends a rank once it has its context.
  dies openmpi localhost:16 --mca pml cm --mca mtl psm -x PSM_DEVICES=self,shm,ipath qpguard --record runs ring.openmpi
  stdout_has count=4
  wait_until has_records 1 runs
  succeeds qpguard report --json runs
  json_is '.jobs | map([.stack, .peak_contexts, .limit_contexts, .outcome])' '[["psm", 4, 16, "changed"]]'
}

# runs_despite FOLDER
runs_despite() {
  finishes_over_rdma openmpi n1:2,n2:2 qpguard --record "$1" alltoall.openmpi
  stdout_is 'alltoall ok ranks=4'
}

test_a_folder_that_is_missing_full_or_no_folder_costs_the_job_one_line() {
  use_ucx
  mlx5_fabric
  runs_despite not/made/yet
  has_records 2 not/made/yet
  touch file
  runs_despite file/runs
  stderr_count 1 'record cannot be written to /run/lab/home/file/runs: Not a directory'
  mount --mkdir -t tmpfs -o size=4k tmpfs full
  fallocate --length 4k full/filler
  runs_despite full
  stderr_count 1 'No space left on device'
  succeeds ls -A full
  stdout_is filler
}

# needs: root
test_a_folder_that_never_answers_does_not_hold_the_job() {
  use_ucx
  mlx5_fabric
  mount_silent_folder silent
  exits 124 timeout 1 stat silent/runs
  JOB_TIMEOUT=40 runs_despite silent/runs
  stderr_count 1 'record may be late or lost'
}

# needs: root
test_under_slurm_the_system_log_gives_each_job_its_outcome() {
  local hook
  use_ucx
  site_file 'mode = "observe"'
  listen_to_syslog
  for hook in task-prolog spank; do
    mlx5_fabric max_qp=28 dc=0
    : >syslog
    start_slurm_with $hook
    succeeds srun -n2 hostname
    succeeds srun --mpi=pmix -N2 -n2 ring.openmpi
    batch 'srun --mpi=pmix ring.openmpi'
    stdout_count 7 'ring ok'
    batch 'mpirun.openmpi alltoall.openmpi'
    stdout_lacks 'alltoall ok'
    # shellcheck disable=SC2016 # the job expands it
    dies srun --mpi=pmix -N3 -n3 alltoall.openmpi 1 'scancel --signal KILL $SLURM_JOB_ID; sleep 60'
    wait_until are_nodes_idle 3
    wait_until has_records 11 syslog
    succeeds qpguard report --json syslog
    json_is '.jobs | map([.id[:2], .ranks, .nodes, .outcome, .ending == "exited", .causes])' '[
      ["2.", 2, 2, "unchanged", true, []], ["3.", 7, 3, "would-change", true, []],
      ["4-", 7, 3, "failed", false, ["qp-limit"]], ["5.", 3, 3, "unchanged", false, []]]'
    json_is '[.jobs[1].settings.UCX_NUM_EPS, .jobs[3].ending, .jobs[3].peak_qps_per_node > 3]' '["257", "killed", true]'
    stop_slurm
  done
}

# needs: root
test_the_epilog_logs_for_a_container_that_has_no_system_log() {
  mlx5_fabric
  listen_to_syslog
  start_slurm_with spank
  mv /dev/log /dev/hidden
  succeeds srun -n1 sh -c 'verbs rc 3 print HOME && ls /dev/shm/*/ && mv /dev/hidden /dev/log'
  stdout_has 1.v2.record
  wait_until has_records 1 syslog
}
