# shellcheck shell=bash
# The ledgers against the mock firmware, which shares no code with them: QPs by adapter and type, and pinned memory.

# For each node and adapter, `NODE ADAPTER TYPE COUNT` for the types that it holds.
qps_in_firmware() {
  jq --raw-output '. as $adapter | .now | {rc, ud, dc: (.dci + .dct)} | to_entries[] | select(.value > 0)
    | "\($adapter.node) \($adapter.adapter) \(.key) \(.value)"' firmware.json | sort
}

qps_in_ledgers() {
  jq --raw-output '.node as $node | .jobs[].held[] | select(.qps.current > 0)
    | "\($node) \(.adapter) \(.type) \(.qps.current)"' ledgers.json | sort
}

# ledgers_match TYPE...: in the last snapshot, which must hold QPs of these types.
ledgers_match() {
  succeeds qps_in_ledgers
  stdout_is "$(qps_in_firmware)"
  equal "$(cut -d' ' -f3 "$STDOUT" | sort -u | xargs)" "$*"

  local pinned registered
  pinned=$(jq --slurp 'map(.now.pinned_bytes) | add' firmware.json)
  registered=$(jq --slurp 'map(.jobs[].registered_bytes.current) | add' ledgers.json)
  echo "$(wc -l <"$STDOUT") counts are equal; $registered bytes registered, $pinned pinned"
  holds "100 * $registered >= 99 * $pinned && 100 * $registered <= 101 * $pinned"
  rm firmware.json ledgers.json
}

# connect_all LAUNCHER PROGRAM [VARIABLE=VALUE]...: with messages of 80 KB, for which the libraries register the
# program's buffers too.
connect_all() {
  finishes_over_rdma "$1" n1:2,n2:2 env "${@:3}" qpguard "$2" 20000 snapshot
  stdout_has 'alltoall ok'
}

# ucx_is_counted LAUNCHER PROGRAM: with and without DEVX, and on each transport.
ucx_is_counted() {
  use_ucx
  mlx5_fabric
  connect_all "$@"
  holds "$(firmware_peak devx_qps) > 0"
  ledgers_match dc rc ud
  connect_all "$@" UCX_NUM_EPS=257
  ledgers_match dc ud

  mlx5_fabric devx=0
  connect_all "$@"
  equal "$(firmware_peak devx_qps)" 0
  ledgers_match dc rc ud
  connect_all "$@" UCX_NUM_EPS=257
  ledgers_match dc ud

  # With little else registered, the queues' own memory counts for most.
  mlx5_fabric dc=0
  connect_all "$@" UCX_IB_RX_QUEUE_LEN=512 UCX_IB_RX_BUFS_GROW=512 UCX_IB_TX_BUFS_GROW=128
  ledgers_match rc ud
}

# four_adapters_are_counted LAUNCHER PROGRAM
four_adapters_are_counted() {
  use_ucx
  mlx5_fabric adapters=4
  connect_all "$@"
  equal "$(qps_in_firmware | cut -d' ' -f2 | sort -u | wc -l)" 4
  ledgers_match dc rc ud
}

test_debians_ucx_is_counted_on_rc_and_dc_with_and_without_devx() {
  ucx_is_counted openmpi alltoall.openmpi
}

test_debians_ucx_is_counted_on_four_adapters() {
  four_adapters_are_counted openmpi alltoall.openmpi
}

# needs: openmpi
test_the_current_ucx_is_counted_on_rc_and_dc_with_and_without_devx() {
  ucx_is_counted openmpi5 "$LAB/openmpi/alltoall"
}

# needs: openmpi
test_the_current_ucx_is_counted_on_four_adapters() {
  four_adapters_are_counted openmpi5 "$LAB/openmpi/alltoall"
}

test_openib_is_counted_on_one_and_on_four_adapters() {
  use_openib
  local adapters
  for adapters in 1 4; do
    mlx5_fabric adapters=$adapters
    connect_all openmpi alltoall.openmpi
    ledgers_match rc ud
  done
  # Small buffers and many QPs, so that the queues' own memory counts for most.
  mlx5_fabric
  connect_all openmpi alltoall.openmpi "$QUEUES=P,128,256:P,2048,64:P,12288,8:P,65536,4"
  ledgers_match rc ud
}

# rings_match TYPES STEP VALUE...
rings_match() {
  succeeds qpguard verbs "${@:2}" run snapshot
  ledgers_match "$1"
}

test_each_kind_of_ring_is_counted_at_its_pinned_size_until_it_is_freed() {
  mlx5_fabric
  rings_match rc rc 40
  rings_match ud ud 40
  rings_match rc extended 40
  rings_match dc dc 40
  rings_match rc rc 1 cq 30000
  rings_match rc rc 1 srq 2000
  rings_match rc send_wr 4000
  rings_match rc inline 400
  rings_match rc rc 400 destroy 399
}

# needs: rdma-core
test_the_newest_rdma_cores_extended_registration_counts_once() {
  mlx5_fabric
  LD_LIBRARY_PATH=$TOOLS/rdma-core/lib succeeds qpguard verbs rc 1 register_extended $((8 << 20)) run snapshot
  ledgers_match rc
}
