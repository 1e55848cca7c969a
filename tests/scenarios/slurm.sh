# shellcheck shell=bash
# Unchanged jobs under the real Slurm, with the hooks installed.

# needs: root
test_the_soft_memlock_limit_is_only_ever_raised() {
  ulimit -l 4096
  local propagation
  for propagation in '' PropagateResourceLimitsExcept=MEMLOCK; do
    ulimit -S -l 64
    start_slurm_with_hooks "$propagation"
    ulimit -S -l 2048
    QPGUARD_MODE=off succeeds srun --propagate=MEMLOCK bash -c 'ulimit -S -l'
    stdout_is 2048
    succeeds srun --propagate=MEMLOCK -n2 bash -c 'ulimit -S -l'
    stdout_is 4096 4096
    succeeds srun bash -c 'ulimit -S -l; echo ${SLURM_RLIMIT_MEMLOCK-unset}'
    stdout_is 4096 unset
    stop_slurm
  done
}

# A site on which seven tasks over openib need two receive queues.
small_site() {
  site_file 'max-qps = 42'
  use_openib
}

# needs: root
test_a_job_under_srun_dies_without_the_hooks_and_finishes_with_them() {
  use_ucx
  mlx5_fabric max_qp=16 dc=0
  start_slurm 2 4
  dies_of_refusal job srun --kill-on-bad-exit --mpi=pmi2 -N2 -n8 alltoall.mpich
  stop_slurm
  mlx5_fabric max_qp=16 dc=0
  start_slurm_with_hooks
  finishes_over_rdma job srun --mpi=pmi2 -N2 -n8 alltoall.mpich 1 firmware-qps
  stdout_has 'alltoall ok ranks=8' 'rc=0 ud=16'
}

# needs: root
test_srun_with_an_uneven_layout_gets_one_setting_and_one_notice() {
  small_site
  mlx5_fabric
  start_slurm_with_hooks
  succeeds job srun --mpi=pmix -N3 -n7 sh -c "ring.openmpi $QUEUES"
  stdout_lines 7 "ring ok $QUEUES=$TWO_QUEUES"
  stdout_lacks 'qpguard: '
  stderr_count 1 'over openib'
}

# needs: root
test_a_site_that_names_its_stack_has_the_hook_decide() {
  site_file 'max-qps = 42' 'stack = "openib"'
  start_slurm_with_hooks
  succeeds job srun -N3 -n7 printenv "$QUEUES"
  stdout_lines 7 "$TWO_QUEUES"
  stderr_count 1 'over openib'
}

# needs: root
test_a_users_own_wrapper_under_the_hooks_has_the_one_word() {
  small_site
  mlx5_fabric
  start_slurm_with_hooks
  succeeds job srun --mpi=pmix -N3 -n7 qpguard --max-qps 262144 ring.openmpi "$QUEUES"
  stdout_lines 7 "ring ok $QUEUES=unset"
  stderr_is_empty
  succeeds job srun -N3 -n7 hostname
  stderr_is_empty
}

# needs: root
test_each_node_gets_its_own_context_settings() {
  psm_node hfi1 4 2
  unset LD_PRELOAD
  site_file 'stack = "psm2"'
  start_slurm_with_hooks
  succeeds srun -N3 -n7 sh -c 'printenv SLURMD_NODENAME MPI_LOCALNRANKS PSM2_MAX_CONTEXTS_PER_JOB | xargs'
  stdout_lines 4 'n1 4 2'
  stdout_lines 2 'n2 2 1'
  stdout_lines 1 'n3 1 1'
}

# needs: root
test_open_mpis_ranks_are_reached_and_keep_their_shell_functions() {
  small_site
  mlx5_fabric
  start_slurm_with_hooks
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
  start_slurm_with_hooks
  batch "mpirun.mpich ring.mpich UCX_NUM_EPS"
  stdout_has 'ended 0'
  stdout_lines 7 'ring ok UCX_NUM_EPS=257'
}

# needs: root openmpi
test_open_mpi_5s_ranks_are_reached() {
  site_file 'max-qps = 20' 'stack = "ucx"'
  start_slurm_with_hooks
  batch "$TOOLS/openmpi/bin/mpirun --bind-to none --prtemca plm ssh --prtemca ras ^slurm --oversubscribe -n 7 \
    start-watcher word"
  stdout_has 'ended 0'
  stdout_count 7 UCX_NUM_EPS=257
}

tasks_get_nothing() {
  succeeds srun -N3 -n7 printenv
  stdout_lacks QPGUARD_W QPGUARD_S QPGUARD_R LD_PRELOAD "$QUEUES="
}

# needs: root
test_off_stops_everything() {
  small_site
  start_slurm_with_hooks
  QPGUARD_MODE=off tasks_get_nothing
  site_file 'mode = "off"'
  tasks_get_nothing
  QPGUARD_MODE=observe tasks_get_nothing
}

# needs: root
test_strict_stops_a_job_and_drains_no_node() {
  use_openib
  site_file 'max-qps = 1' 'strict = true'
  start_slurm_with_hooks
  dies job srun --mpi=pmix -N2 -n4 ring.openmpi
  stderr_has '--strict stops'
  stdout_is_empty
  batch 'mpirun.openmpi ring.openmpi'
  stdout_is 'ended 125'

  site_file 'max-qps = 1' 'strict = true' 'stack = "openib"'
  dies srun -n4 touch ran
  stdout_has '--strict stops' # a task prolog has no other way to the user
  [[ ! -e ran ]] || fail 'a task ran'
  wait_until are_nodes_idle 3
}

# needs: root
test_jobs_and_nodes_survive_a_broken_installation() {
  small_site
  start_slurm_with_hooks
  local fault
  for fault in "${INSTALLATION_FAULTS[@]}"; do
    break_installation "$fault" n1 n2 n3
    succeeds srun -N3 -n7 echo ran
    stdout_lines 7 ran
    # This job loses the executable after its hook has named it.
    batch "rm -f $PREFIX/bin/qpguard; mpirun.openmpi echo ran"
    stdout_lines 7 ran
    stdout_has 'ended 0'
    wait_until are_nodes_idle 3
    site_file 'max-qps = 42'
  done
}

# needs: root
test_the_prolog_checks_and_warms_and_the_epilog_logs_and_cleans_up() {
  mlx5_fabric max_qp=100 reserved_qps=95
  listen_to_syslog
  start_slurm_with_hooks
  chmod 755 "$HOME"
  dies srun --uid 65534 -n1 verbs rc 6 signal 9
  wait_until grep -q held syslog
  succeeds cat syslog
  stdout_has 'warning qp-limit' 'job 1: [qp-limit]' 'job 1: held at most 5 queue pairs'
  succeeds ls /run/qpguard
  stdout_has adapters-
  wait_until are_nodes_idle 3
  succeeds on n1 find /dev/shm
  stdout_has qpguard-65534
  stdout_lacks .ledger .note .record
}
