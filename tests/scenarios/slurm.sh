# shellcheck shell=bash
# Unchanged jobs under the real Slurm, with the hooks installed.

# with_each_hook CHECK [CONFIGURATION_LINE]...
with_each_hook() {
  local hook
  for hook in task-prolog spank; do
    start_slurm_with $hook "${@:2}"
    "$1"
    stop_slurm
  done
}

memlock_is_raised() {
  ulimit -S -l 2048
  QPGUARD_MODE=off succeeds srun --propagate=MEMLOCK bash -c 'ulimit -S -l'
  stdout_is 2048
  succeeds srun --propagate=MEMLOCK -n2 bash -c 'ulimit -S -l'
  stdout_is 4096 4096
  succeeds srun bash -c 'ulimit -S -l; echo ${SLURM_RLIMIT_MEMLOCK-unset}'
  stdout_is 4096 unset
  ulimit -S -l 64
}

# needs: root
test_the_soft_memlock_limit_is_only_ever_raised() {
  ulimit -l 4096
  ulimit -S -l 64
  with_each_hook memlock_is_raised
  with_each_hook memlock_is_raised PropagateResourceLimitsExcept=MEMLOCK
}

# A site on which seven tasks over openib need two receive queues.
small_site() {
  site_file 'max-qps = 42'
  use_openib
}

# Adapters on which four of seven ranks cannot connect over RC.
small_fabric() {
  mlx5_fabric max_qp=16 dc=0
}

finishes_over_ud() {
  small_fabric
  finishes_over_rdma batch "$SCRIPT"
  read_output batch
  stdout_has 'alltoall ok ranks=7' 'ended 0'
  is_carried_by ud
  stderr_count 1 'qpguard: '
}

# is_rescued SCRIPT
is_rescued() {
  SCRIPT=$1
  use_ucx
  small_fabric
  start_slurm_with no-hooks
  batch "$SCRIPT"
  stdout_lacks 'alltoall ok' 'ended 0'
  holds "$(firmware_peak refusals) > 0"
  stop_slurm
  with_each_hook finishes_over_ud
}

# needs: root
test_a_batch_job_with_srun_dies_without_the_hooks_and_finishes_with_them() {
  is_rescued 'srun --kill-on-bad-exit --mpi=pmi2 alltoall.mpich'
}

# needs: root
test_a_batch_job_with_open_mpis_mpirun_dies_without_the_hooks_and_finishes_with_them() {
  is_rescued 'mpirun.openmpi alltoall.openmpi'
}

# needs: root
test_a_batch_job_with_mpichs_mpirun_dies_without_the_hooks_and_finishes_with_them() {
  is_rescued 'mpirun.mpich alltoall.mpich'
}

# needs: root
test_a_static_program_is_rescued_where_the_site_names_its_stack() {
  site_file 'stack = "ucx"'
  is_rescued 'srun --kill-on-bad-exit --mpi=pmi2 alltoall-static.mpich'
}

# needs: root
test_srun_with_an_uneven_layout_gets_one_setting_and_one_notice() {
  small_site
  mlx5_fabric
  start_slurm_with task-prolog
  succeeds job srun --mpi=pmix -N3 -n7 sh -c "ring.openmpi $QUEUES"
  stdout_lines 7 "ring ok $QUEUES=$TWO_QUEUES"
  stdout_lacks 'qpguard: '
  stderr_count 1 'over openib'
}

only_a_named_stack_is_decided_for() {
  site_file 'max-qps = 42' 'no-preload = true'
  succeeds job srun -N3 -n7 printenv
  stdout_lacks "$QUEUES=" UCX_
  site_file 'max-qps = 42' 'stack = "openib"'
  succeeds job srun -N3 -n7 printenv "$QUEUES"
  stdout_lines 7 "$TWO_QUEUES"
  stderr_is_empty
}

# needs: root
test_a_hook_decides_only_where_the_site_names_its_stack() {
  with_each_hook only_a_named_stack_is_decided_for
}

the_last_decision_has_the_one_word() {
  local step=(job srun --mpi=pmix -N3 -n7) stack
  for stack in '' 'stack = "openib"'; do
    site_file 'max-qps = 42' "$stack"
    succeeds "${step[@]}" ring.openmpi "$QUEUES"
    stdout_lines 7 "ring ok $QUEUES=$TWO_QUEUES"
    stderr_count 1 'qpguard: '
    succeeds "${step[@]}" qpguard --max-qps 262144 ring.openmpi "$QUEUES"
    stdout_lines 7 "ring ok $QUEUES=unset"
    stderr_is_empty
    QPGUARD_MODE=observe succeeds "${step[@]}" ring.openmpi "$QUEUES"
    stdout_lines 7 "ring ok $QUEUES=unset"
    stderr_count 1 'qpguard would use'
    stderr_lacks Using
  done
}

# needs: root
test_a_users_own_wrapper_under_the_hooks_has_the_one_word() {
  small_site
  mlx5_fabric
  with_each_hook the_last_decision_has_the_one_word
}

# needs: root
test_each_node_gets_its_own_context_settings() {
  psm_node hfi1 4 2
  unset LD_PRELOAD
  site_file 'stack = "psm2"'
  start_slurm_with task-prolog
  succeeds srun -N3 -n7 sh -c 'printenv SLURMD_NODENAME MPI_LOCALNRANKS PSM2_MAX_CONTEXTS_PER_JOB | xargs'
  stdout_lines 4 'n1 4 2'
  stdout_lines 2 'n2 2 1'
  stdout_lines 1 'n3 1 1'
}

# needs: root
test_open_mpis_ranks_are_reached_and_keep_their_shell_functions() {
  small_site
  mlx5_fabric
  start_slurm_with task-prolog
  batch "mpirun.openmpi ring.openmpi $QUEUES"
  stdout_has 'ended 0'
  stdout_lines 7 "ring ok $QUEUES=$TWO_QUEUES"
  stderr_count 1 'qpguard: '
  batch 'f() { :; }; export -f f; mpirun.openmpi -n 1 bash -c "type -t f"'
  stdout_is function 'ended 0'
}

# needs: root
test_hydras_ranks_are_reached() {
  site_file 'max-qps = 20'
  mlx5_fabric dc=0
  start_slurm_with task-prolog
  batch "mpirun.mpich ring.mpich UCX_NUM_EPS"
  stdout_has 'ended 0'
  stdout_lines 7 'ring ok UCX_NUM_EPS=257'
}

# needs: root openmpi
test_open_mpi_5s_ranks_are_reached() {
  site_file 'max-qps = 20' 'stack = "ucx"'
  start_slurm_with task-prolog
  batch "$TOOLS/openmpi/bin/mpirun --bind-to none --prtemca plm ssh --prtemca ras ^slurm --oversubscribe -n 7 \
    start-watcher word"
  stdout_has 'ended 0'
  stdout_count 7 UCX_NUM_EPS=257
}

tasks_get_nothing() {
  succeeds srun -N3 -n7 printenv
  stdout_lacks QPGUARD_W QPGUARD_S QPGUARD_R LD_PRELOAD "$QUEUES="
}

off_stops_everything() {
  small_site
  QPGUARD_MODE=off tasks_get_nothing
  site_file 'mode = "off"'
  tasks_get_nothing
  QPGUARD_MODE=observe tasks_get_nothing
}

# needs: root
test_off_stops_everything() {
  with_each_hook off_stops_everything
}

overrides_apply() {
  site_file '[account.physics]' 'mode = "off"' '[user.nobody]' 'mode = "act"'
  local task=(sh -c 'echo ${LD_PRELOAD-none}')
  succeeds srun --account chemistry "${task[@]}"
  stdout_is "$SHIM"
  succeeds srun --account physics "${task[@]}"
  stdout_is none
  succeeds srun --account physics --uid 65534 "${task[@]}"
  stdout_is "$SHIM"
}

# needs: root
test_the_site_file_has_overrides_by_account_and_user() {
  chmod 755 "$HOME"
  with_each_hook overrides_apply
}

strict_stops_each_launch() {
  local stack mode
  for stack in '' 'stack = "openib"'; do
    site_file 'max-qps = 1' 'strict = true' "$stack"
    exits 125 job srun --mpi=pmix -N2 -n4 ring.openmpi
    stderr_has '--strict stops'
    stdout_is_empty
    batch 'mpirun.openmpi ring.openmpi'
    stdout_is 'ended 125'
  done
  site_file 'max-qps = 1' 'strict = true' 'stack = "ucx"'
  exits 125 job srun --mpi=pmi2 -N2 -n4 alltoall-static.mpich
  stderr_has '--strict stops'
  for mode in off Observe; do
    succeeds job srun --mpi=pmi2 -N2 -n4 env QPGUARD_MODE=$mode alltoall-static.mpich
  done
  wait_until are_nodes_idle 3
}

# needs: root
test_strict_stops_a_job_and_drains_no_node() {
  use_openib
  mlx5_fabric
  with_each_hook strict_stops_each_launch
}

survives_each_fault() {
  local fault
  for fault in "${INSTALLATION_FAULTS[@]}"; do
    site_file 'max-qps = 42'
    break_installation "$fault" n1 n2 n3
    succeeds srun -N3 -n7 echo ran
    stdout_lines 7 ran
    # This job loses the executable after its hook has named it.
    batch "rm -f $PREFIX/bin/qpguard; mpirun.openmpi echo ran"
    stdout_lines 7 ran
    stdout_has 'ended 0'
    wait_until are_nodes_idle 3
  done
}

# needs: root
test_jobs_and_nodes_survive_a_broken_installation() {
  small_site
  with_each_hook survives_each_fault
}

# needs: root
test_the_prolog_checks_and_warms_and_the_epilog_logs_and_cleans_up() {
  mlx5_fabric max_qp=100 reserved_qps=95
  listen_to_syslog
  start_slurm_with task-prolog
  chmod 755 "$HOME"
  dies srun --uid 65534 -n1 verbs rc 6 signal 9
  wait_until grep -q qpguard_record syslog
  succeeds cat syslog
  stdout_has 'warning qp-limit' '"id":"1.0"' '"cause":"qp-limit"' '"qps":{"peak":5,'
  succeeds ls /run/qpguard
  stdout_has adapters-
  wait_until are_nodes_idle 3
  succeeds on n1 find /dev/shm
  stdout_has qpguard-65534
  stdout_lacks .ledger .ended .note .record
}
