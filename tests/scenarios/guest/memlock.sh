# shellcheck shell=bash
# Jobs under the real kernel's limit on locked memory, on Soft-RoCE.

# Runs a rank with a hard limit of so many bytes, and without the capability that lifts it for root.
WITH_LIMIT=(setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock prlimit)

# cannot_finish COMMAND...: waits until the library complains, since it then prints errors for ever.
cannot_finish() {
  in_background "$@" >unwrapped.out 2>&1
  wait_until grep -q -E 'Cannot allocate memory|qpguard: \[memlock\]' unwrapped.out
  run timeout 10 tail --pid $! --follow /dev/null
  if grep -q 'alltoall ok' unwrapped.out; then fail 'the unwrapped job finished'; fi
  clear_nodes
}

test_ucx_is_rescued_under_64_mib() {
  local rank=("${WITH_LIMIT[@]}" --memlock=$((64 << 20)))
  use_ucx
  cannot_finish openmpi n1:4,n2:4 "${rank[@]}" alltoall.openmpi 262144
  finishes_over_rdma openmpi n1:4,n2:4 "${rank[@]}" qpguard alltoall.openmpi 262144
  stdout_is 'alltoall ok ranks=8'
  stderr_count 2 'a rank may lock 64 MiB'
}

test_an_observed_job_under_a_low_soft_limit_is_told_to_act_and_records_both_limits() {
  local rank=("${WITH_LIMIT[@]}" --memlock=$((1 << 20)):$((512 << 20)))
  cannot_finish mpich n1:1,n2:1 "${rank[@]}" qpguard --mode observe alltoall.mpich
  succeeds grep '^  fix ' unwrapped.out
  stdout_has 'run it under qpguard in act mode, which raises the limit'
  stdout_lacks UCX_ --memlock
  finishes_over_rdma mpich n1:1,n2:1 "${rank[@]}" qpguard --mode=act alltoall.mpich

  succeeds "${rank[@]}" qpguard --mode observe --record runs verbs rc 1 register 4096
  succeeds cat runs/*
  json_is '[.memlock_bytes.limit, .hard_memlock_bytes]' "[$((1 << 20)), {\"peak\": 4096, \"limit\": $((512 << 20))}]"
}

test_root_is_left_alone_under_any_limit() {
  finishes_over_rdma mpich n1:1,n2:1 prlimit --memlock=65536 qpguard alltoall.mpich
  stderr_is_empty
}

test_libfabric_is_rescued_under_24_mib() {
  local rank=("${WITH_LIMIT[@]}" --memlock=$((24 << 20)))
  use_rxm
  cannot_finish openmpi n1:2,n2:2 "${rank[@]}" qpguard --mode observe alltoall.openmpi 262144
  finishes_over_rdma openmpi n1:2,n2:2 "${rank[@]}" qpguard alltoall.openmpi 262144
  stdout_is 'alltoall ok ranks=4'
  stderr_has FI_OFI_RXM_BUFFER_SIZE=4096 FI_OFI_RXM_MSG_RX_SIZE FI_MR_CACHE_MAX_SIZE
}

test_nodes_may_differ_in_libfabrics_receive_buffers() {
  use_rxm
  finishes_over_rdma openmpi n1:1,n2:1 -n 1 env FI_OFI_RXM_MSG_RX_SIZE=16 FI_MR_CACHE_MAX_SIZE=1000000 \
    alltoall.openmpi 262144 : -n 1 alltoall.openmpi 262144
  stdout_is 'alltoall ok ranks=2'
}
