# shellcheck shell=bash
# What ranks under the real launchers are given, for programs linked to the real libraries.

test_a_short_last_node_gets_what_the_full_ones_get() {
  use_openib
  # Alone, the last node's one rank would fit with four queues.
  succeeds openmpi n1:3,n2:3,n3:1 qpguard --max-qps 40 settings.openmpi "$QUEUES" UCX_NUM_EPS
  stdout_lines 7 "$QUEUES=$TWO_QUEUES UCX_NUM_EPS=unset"
  stderr_count 1 'qpguard: '
}

test_an_open_mpi_that_may_use_either_stack_gets_the_settings_of_both() {
  use_openib
  OMPI_MCA_pml=ob1,ucx succeeds openmpi n1:2,n2:2 qpguard --max-qps 12 settings.openmpi "$QUEUES" UCX_NUM_EPS
  stdout_lacks unset
}

test_components_that_the_installation_switches_off_are_not_planned_for() {
  succeeds openmpi n1:2,n2:2 qpguard --max-qps 4 settings.openmpi "$QUEUES" UCX_NUM_EPS
  stdout_count 8 unset
  stderr_is_empty
}

test_a_script_gets_the_mild_settings_of_every_stack_that_its_launcher_allows() {
  put_script ./job "settings.mpich $QUEUES UCX_NUM_EPS"
  succeeds openmpi n1:2,n2:2 qpguard --max-qps 12 ./job
  stdout_lacks unset
  stderr_has 'if this job uses openib'
  succeeds mpich n1:2,n2:2 qpguard --max-qps 12 ./job
  stdout_lines 4 "$QUEUES=unset UCX_NUM_EPS=257"
}

# These programs never start MPI, and must still exit cleanly after the wrapper has talked to Hydra.
test_hydras_process_map_decides() {
  # Two ranks on a node need 14 QPs; all six on one would need 42.
  succeeds mpich n1:2,n2:2,n3:2 qpguard --max-qps 20 settings.mpich UCX_NUM_EPS
  stdout_lines 6 UCX_NUM_EPS=unset
  stderr_is_empty
  succeeds mpich n1:1,n2:4,n3:1 qpguard --max-qps 20 settings.mpich UCX_NUM_EPS
  stdout_lines 6 UCX_NUM_EPS=257
}

test_mpi_init_works_after_the_question_to_hydra() {
  UCX_TLS=self,sm,rc succeeds mpich n1:4 qpguard --max-qps 5 alltoall.mpich
  stdout_has 'alltoall ok ranks=4'
  stderr_has 'is kept'
}

test_nothing_job_wide_changes_where_some_ranks_may_be_unwrapped() {
  use_openib
  succeeds openmpi n1:2,n2:2 -n 2 qpguard --max-qps 12 settings.openmpi "$QUEUES" : -n 2 -H n2:2 true
  stdout_lines 2 "$QUEUES=unset"
  stderr_has 'several programs'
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
