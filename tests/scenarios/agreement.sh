# shellcheck shell=bash
# What ranks under the real launchers are given, for programs linked to the real libraries.

test_a_short_last_node_gets_what_the_full_ones_get() {
  use_openib
  # Alone, the last node's one rank would fit with four queues.
  succeeds openmpi n1:3,n2:3,n3:1 qpguard --max-qps 40 settings.openmpi "$QUEUES" UCX_NUM_EPS
  stdout_lines 7 "$QUEUES=$TWO_QUEUES UCX_NUM_EPS=unset"
  stderr_count 1 'qpguard: '
}

test_an_open_mpi_that_may_use_either_stack_gets_the_settings_of_the_one_with_the_higher_priority() {
  use_openib
  mlx5_fabric dc=0
  export OMPI_MCA_pml=^cm
  finishes_over_rdma openmpi n1:2,n2:2 qpguard --max-qps 9 ring.openmpi "$QUEUES" UCX_NUM_EPS
  stdout_lines 4 "ring ok $QUEUES=unset UCX_NUM_EPS=257"
  is_carried_by ud
  mlx5_fabric dc=0
  OMPI_MCA_pml_ucx_priority=10 finishes_over_rdma openmpi n1:2,n2:2 qpguard --max-qps 9 ring.openmpi "$QUEUES" UCX_NUM_EPS
  stdout_count 4 "$QUEUES=S,65536,1024,1008,64 UCX_NUM_EPS=unset"
  holds "$(firmware_peak sent_on_rc) > 0"
}

test_of_a_list_of_pmls_only_the_first_is_planned_for() {
  use_openib
  export OMPI_MCA_pml=ob1,ucx
  mlx5_fabric max_qp=14
  dies_of_refusal openmpi n1:2,n2:2 alltoall.openmpi
  mlx5_fabric max_qp=14
  finishes_over_rdma openmpi n1:2,n2:2 qpguard alltoall.openmpi
  stderr_has 'over openib'
}

test_components_that_the_installation_switches_off_are_not_planned_for() {
  succeeds openmpi n1:2,n2:2 qpguard --max-qps 4 settings.openmpi "$QUEUES" UCX_NUM_EPS
  stdout_count 8 unset
  stderr_is_empty
}

test_without_the_shim_a_script_gets_the_low_risk_settings_of_every_stack_that_its_launcher_allows() {
  put_script ./job "settings.mpich $QUEUES UCX_NUM_EPS"
  succeeds openmpi n1:2,n2:2 qpguard --no-preload --max-qps 8 ./job
  stdout_lacks unset
  stderr_has 'if this job uses openib'
  succeeds mpich n1:2,n2:2 qpguard --no-preload --max-qps 8 ./job
  stdout_lines 4 "$QUEUES=unset UCX_NUM_EPS=257"
}

test_a_guess_is_warned_about_only_if_no_stack_fits() {
  local guess=(as_rank 16384 128 qpguard --dry-run --max-qps 5000)
  succeeds "${guess[@]}" true
  stderr_lacks 'It may not fit'
  UCX_TLS=rc succeeds "${guess[@]}" true
  stderr_has 'It may not fit'
}

test_a_program_that_can_spawn_is_left_alone() {
  use_openib
  succeeds openmpi n1:2,n2:2 qpguard --max-qps 12 spawner.openmpi "$QUEUES"
  stdout_lines 4 "$QUEUES=unset"
  stderr_has 'can spawn'
}

test_a_node_with_less_than_the_stated_limit_warns_and_still_agrees() {
  use_openib
  mlx5_fabric max_qp=1000
  mlx5_node n2 max_qp=10
  succeeds openmpi n1:2,n2:2 qpguard --max-qps 1000 settings.openmpi "$QUEUES"
  stdout_lines 4 "$QUEUES=unset"
  stderr_count 1 'qpguard: '
  stderr_has n2 'and allows 10'
}

test_a_cgroup_with_less_than_the_stated_limit_warns_and_still_agrees() {
  use_openib
  mock_adapter mlx5_0
  put sys/fs/cgroup/rdma.max 'mlx5_0 hca_handle=max hca_object=100'
  put sys/fs/cgroup/rdma/rdma.max 'mlx5_0 hca_handle=max hca_object=100'
  succeeds openmpi n1:2,n2:2 -x SYSFS_PATH qpguard --max-qps 1000 settings.openmpi "$QUEUES"
  stdout_lines 4 "$QUEUES=unset"
  stderr_count 2 'and allows 100'
}
