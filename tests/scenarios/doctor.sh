# shellcheck shell=bash
# `qpguard doctor`.

# needs: root
test_under_srun_slurmd_is_named_as_the_source_of_a_low_limit() {
  mock_adapter mlx5_0
  ulimit -l 64
  start_slurm 1 1
  # Root's CAP_IPC_LOCK would hide the limit.
  exits 2 srun setpriv --bounding-set -ipc_lock qpguard doctor
  stdout_has 'fault   memlock       locked memory is 64 KiB' 'LimitMEMLOCK=infinity in slurmd.service'
}

# needs: root
test_as_a_health_check_it_reads_the_daemons_limit() {
  mock_adapter mlx5_0
  (
    ulimit -l 64
    start_slurm 1 1
  )
  exits 2 qpguard doctor
  stdout_has 'locked memory is 64 KiB for slurmd'
}

test_a_link_that_is_down_is_a_fault() {
  psm_node qib 4 4
  put /sys/class/infiniband/qib0/ports/1/state '1: DOWN'
  exits 2 qpguard doctor --json
  json_is '.checks[0] | [.id, .status]' '["link-down", "fault"]'
}

test_having_no_free_context_is_a_warning() {
  psm_node qib 4 2
  hold_neighbour 2
  run qpguard doctor
  stdout_has 'warning psm-contexts'
  succeeds qpguard status
  stdout_has '0 of 2 contexts free'
}

test_a_nearly_full_adapter_is_a_warning_that_names_the_holder() {
  mlx5_fabric max_qp=10
  succeeds qpguard doctor
  stdout_has '0 of 10 queue pairs are in use on mlx5_0'
  succeeds qpguard verbs rc 9 run 'qpguard doctor; echo status $?'
  stdout_has 'warning qp-limit' 'alone holds 9' 'status 1'
}

test_having_no_adapter_is_a_warning_and_a_wrong_option_has_its_own_status() {
  SYSFS_PATH=$HOME exits 1 qpguard doctor
  stdout_has 'no RDMA adapter'
  exits 3 qpguard doctor --bogus
}
