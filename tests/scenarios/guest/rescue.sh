# shellcheck shell=bash
# One rescue for each stack, from a real kernel's limit on a real Soft-RoCE adapter.

# rescue OBJECTS COMPLAINT LAUNCHER HOSTS PROGRAM: under a cgroup of so many verbs objects for each node.
rescue() {
  limit_nodes "$1"
  dies "$3" "$4" "$5"
  either_has "$2"
  clear_nodes
  finishes_over_rdma "$3" "$4" qpguard "$5" 1 kernel-qps
  stdout_has 'alltoall ok'
  stderr_count 1 'qpguard: over'
}

test_openib_is_rescued() {
  use_openib_on_soft_roce
  rescue 170 'failed to create a queue pair' openmpi n1:3,n2:3 alltoall.openmpi
  stdout_has 'rc=24 ud=6'
}

test_open_mpi_over_ucx_is_rescued_with_a_short_last_node() {
  use_ucx
  rescue 29 'failed to create RC QP' openmpi n1:2,n2:2,n3:1 alltoall.openmpi
  stdout_has 'rc=0 ud=5'
}

test_mpich_is_rescued() {
  rescue 28 'failed to create RC QP' mpich n1:2,n2:2 alltoall.mpich
  stdout_has 'rc=0 ud=4'
}

# No automatic setting saves libfabric any QPs.
test_open_mpi_over_libfabric_is_rescued_with_an_explicit_transport() {
  use_rxm
  limit_nodes 27
  # The rank that is refused either aborts or retries for ever in silence, so the shim is the witness.
  in_background openmpi "$(even_hosts 4 2)" -x LD_PRELOAD="$SHIM" -x QPGUARD_MODE=observe \
    alltoall.openmpi >unwrapped.out 2>unwrapped.err
  wait_until grep -q -F '[cgroup-limit]' unwrapped.err
  run timeout 30 tail --pid $! --follow /dev/null
  [[ ! -s unwrapped.out ]] || fail 'the unwrapped job finished'
  clear_nodes
  finishes_over_rdma openmpi "$(even_hosts 4 2)" qpguard --transport ud alltoall.openmpi 1 kernel-qps
  stdout_has 'alltoall ok' 'rc=0 ud=8'
}
