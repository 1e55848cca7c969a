# shellcheck shell=bash
# What the shim blames when the mock mlx5 adapter refuses.

test_a_full_adapter_is_named_after_a_warning() {
  mlx5_fabric max_qp=20
  shim_names qp-limit verbs rc 22
  stderr_has 'alone holds 20'
  stderr_count 1 'nearly out of queue pairs on mlx5_0: 18 of 20'
}

test_a_neighbour_that_holds_most_is_named() {
  mlx5_fabric max_qp=20
  succeeds verbs rc 15 run "LD_PRELOAD=$SHIM verbs rc 6"
  stderr_has '20 of 20: this job 5, other jobs and the kernel 15' 'others hold most'
}

test_a_refusal_through_devx_shows_the_firmwares_status() {
  mlx5_fabric qps=2
  shim_names qp-limit verbs devx 0x050000 devx 0x050000 devx 0x050000 devx 0x050000
  stdout_lines 2 'errno 121'
  stderr_has 'status 0x8, syndrome 0x19c6d6'
}

# Before Linux 5.7, each open takes 8 UARs.
test_running_out_of_uars_is_named() {
  mlx5_fabric kernel=504 uars=320
  shim_names uar verbs open 50
  stdout_has 'errno 12'
  stderr_has PF_LOG_BAR_SIZE
}

test_the_memlock_limit_is_named() {
  mlx5_fabric memlock=$((1 << 20))
  shim_names memlock verbs register $((512 << 10)) register $((1 << 20))
  stderr_has "of this process's 1 MiB, and 1 MiB more"
}

test_mlx4s_translation_table_is_named_only_where_it_is_small() {
  export MOCK_DEVICE=ibp65s0 MOCK_PART=mlx4 MOCK_REGISTERS=1000000
  shim_names unknown "$LAB/mock-verbs/verbs" register 1100000
  export SYSFS_PATH=$HOME/sys
  put sys/module/mlx4_core/parameters/log_num_mtt 7
  put sys/module/mlx4_core/parameters/log_mtts_per_seg 1
  shim_names mtt "$LAB/mock-verbs/verbs" register 1100000
  stdout_has 'errno 12'
  stderr_has 'covers 1 MiB'
}

test_the_shim_alone_names_the_cause_of_an_mpi_jobs_death() {
  use_openib
  mlx5_fabric max_qp=12
  dies_of_refusal openmpi n1:2,n2:1 -x LD_PRELOAD="$SHIM" -x QPGUARD_MODE=observe alltoall.openmpi
  stderr_has 'qpguard: [qp-limit] node n1 is out of queue pairs on mlx5_0' ' of 12: this job 1' 'is unlimited'
}

test_a_cause_that_every_rank_meets_is_named_once_for_each_node() {
  mlx5_fabric max_qp=12
  succeeds openmpi n1:3,n2:3 -x LD_PRELOAD="$SHIM" verbs rc 13
  stderr_count 1 '[qp-limit] node n1 '
  stderr_count 1 '[qp-limit] node n2 '
}

fail_once() {
  LD_PRELOAD=$SHIM verbs rc 2
}

with_stderr_closed() { fail_once 2>&-; }
with_stderr_on_a_full_disk() { fail_once 2>/dev/full; }

with_stderr_on_a_full_pipe() {
  mkfifo pipe
  exec 9<>pipe
  dd if=/dev/zero of=pipe bs=4096 oflag=nonblock 2>/dev/null || true
  fail_once 2>&9
}

with_stderr_on_a_pipe_without_a_reader() {
  exec 9> >(true)
  wait $!
  fail_once 2>&9
}

test_a_closed_full_or_broken_stderr_is_survived() {
  local way
  for way in with_stderr_{closed,on_a_full_disk,on_a_full_pipe,on_a_pipe_without_a_reader}; do
    mlx5_fabric max_qp=1
    succeeds "$way"
    stdout_is 'errno 12' 'made 1'
  done
}

test_devx_queue_pairs_are_added_to_the_kernels_count() {
  mlx5_fabric max_qp=100
  # The outer program is not watched, and the kernel does not count the inner one's.
  succeeds verbs rc 5 run "LD_PRELOAD=$SHIM verbs rc 1 devx 0x050000 devx 0x050000 run 'qpguard status --json; qpguard doctor'"
  stdout_has '8 of 100 queue pairs are in use'
  equal "$(grep -m 1 '^{' "$STDOUT" | jq '.adapters[0].qps')" 8
}

test_a_full_adapter_that_says_einval_is_named_and_a_bad_size_is_not_taken_for_it() {
  mlx5_fabric qps=3 qp_status=5
  shim_names qp-limit verbs rc 5
  stdout_has 'errno 22'
  stderr_has 'probably is out of queue pairs' '3 of 131,072'
  shim_names bad-attribute verbs inline 9000
}

test_the_first_refusal_of_a_doorbell_page_is_named_however_it_shows() {
  mlx5_fabric uars=1
  shim_names uar verbs rc 1
  stdout_has 'errno 12'
  stderr_has 'the adapter has 1 page'
}
