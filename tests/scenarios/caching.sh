# shellcheck shell=bash
# What one launch leaves for the next on the same node: answers, and never failures.

# with_descriptors COUNT COMMAND...
with_descriptors() {
  ulimit -n "$1"
  "${@:2}"
}

# failing_on FILE CALL COMMAND...: the second such system call on the file fails, as on a file server that is down.
failing_on() {
  strace -o trace -P "$1" -e "inject=$2:error=EIO:when=2" "${@:3}"
  grep -q INJECTED trace
}

test_a_site_file_that_one_launch_could_not_read_is_read_by_the_next() {
  site_file 'mode = "off"'
  run with_descriptors 4 qpguard true
  stderr_has 'qpguard.toml: Too many open files'
  succeeds qpguard settings.mpich LD_PRELOAD
  stdout_is LD_PRELOAD=unset
  stderr_is_empty
}

test_a_devinfo_file_that_one_launch_could_not_read_is_read_by_the_next() {
  put adapter.txt 'max_qp: 262144'
  exits 125 with_descriptors 4 qpguard --devinfo adapter.txt true
  succeeds as_rank 3584 128 qpguard --devinfo adapter.txt --stack openib "${NO_RENDEZVOUS[@]}" printenv "$QUEUES"
  stdout_is "$TWO_QUEUES"
}

test_a_program_that_one_launch_could_not_examine_is_examined_by_the_next() {
  put ucx.conf UCX_NUM_EPS=4
  use_ucx
  local limit
  for limit in 4 5 6 7 8; do
    clear_nodes
    run with_descriptors $limit as_rank 4 2 qpguard --max-qps 8 settings.openmpi
    succeeds as_rank 4 2 qpguard --max-qps 8 settings.openmpi UCX_NUM_EPS LD_PRELOAD
    stdout_is "UCX_NUM_EPS=unset LD_PRELOAD=$SHIM"
    stderr_has "over ucx, this job's" "your UCX_NUM_EPS=4"
  done
}

test_a_read_that_fails_in_the_middle_of_a_program_is_not_remembered() {
  use_ucx
  cp "$LAB/spawner.openmpi" app
  as_rank 4 2 failing_on "$HOME/app" read qpguard --dry-run --max-qps 8 ./app >/dev/null 2>&1
  succeeds as_rank 4 2 qpguard --max-qps 8 ./app UCX_NUM_EPS
  stdout_is UCX_NUM_EPS=unset
  stderr_has "can spawn"
}

test_a_library_that_was_missing_for_one_launch_is_found_by_the_next() {
  program_linked_to libmpi.so.12 'const char MPIR_Version_device[] = "ch3:mrail";'
  mv libmpi.so.12 "$TMPDIR"
  run qpguard plan --json --ranks 600 --nodes 20 -- ./program
  json_is .verdict '"unknown"'
  mv "$TMPDIR/libmpi.so.12" .
  succeeds qpguard plan --json --ranks 600 --nodes 20 -- ./program
  json_is '[.stacks[].stack]' '["mvapich2"]'
}

# in_container HIDDEN COMMAND...: shares the node's /dev/shm, and lacks that file or folder.
in_container() {
  local hide='if [ -d "$0" ]; then mount -t tmpfs tmpfs "$0"; else mount --bind /dev/zero "$0"; fi; exec "$@"'
  unshare --mount sh -c "$hide" "$@"
}

test_an_adapter_that_a_container_could_not_query_is_queried_by_the_next_job() {
  mlx5_fabric max_qp=64
  succeeds in_container /etc/libibverbs.d qpguard status --json
  json_is '[.adapters[].max_qps]' '[null]'
  succeeds qpguard status --json
  json_is '[.adapters[].max_qps]' '[64]'
}

test_an_adapter_that_has_answered_is_not_opened_again_for_one_that_has_not() {
  mlx5_fabric adapters=2 max_qp=64
  succeeds in_container /dev/infiniband/uverbs1 qpguard status --json
  json_is '[.adapters[].max_qps]' '[64, null]'
  QPGUARD_LOG=debug succeeds qpguard status --json
  json_is '[.adapters[].max_qps]' '[64, 64]'
  stderr_has 'querying the adapters ["mlx5_1"]'
  QPGUARD_LOG=debug succeeds qpguard status
  stderr_lacks querying
}

test_a_node_queries_its_adapters_once_and_leaves_nothing_open() {
  mlx5_fabric
  local launch=(mpich n1:6 qpguard --stack ucx sh -c 'ls -l /proc/$$/fd')
  QPGUARD_LOG=debug succeeds "${launch[@]}"
  stderr_count 1 "querying the adapters"
  stdout_lacks uverbs
  QPGUARD_LOG=debug succeeds "${launch[@]}"
  stderr_lacks querying
  succeeds mlx5-control accounts
  json_is '[.peak.opens, .now.opens]' '[1, 0]'
}
