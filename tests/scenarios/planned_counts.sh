# shellcheck shell=bash
# The planner's figures for openib against the mock firmware's.

# planned_qps_are_taken NODES RANKS_ON_EACH
planned_qps_are_taken() {
  mlx5_fabric
  finishes_over_rdma openmpi "$(even_hosts "$@")" alltoall.openmpi
  plan_covers "$(firmware_peak qps)" openib alltoall.openmpi "$@"
}

test_openib_takes_the_planned_qps() {
  use_openib
  planned_qps_are_taken 2 1
  planned_qps_are_taken 2 2
  planned_qps_are_taken 4 4
  OMPI_MCA_btl_openib_receive_queues=P,128,32:S,65536,64 planned_qps_are_taken 3 1
}

planned_memory_is_pinned() {
  succeeds qpguard plan --json --ranks 3 --nodes 3 --stack openib
  local planned pinned
  planned=$(json '.before.memory_bytes_per_node / 1024 | floor')
  finishes_over_rdma openmpi n1:1,n2:1,n3:1 gather.openmpi 10 8
  pinned=$(number_after pinned_kib=)
  echo "$pinned KiB pinned, $planned planned"
  holds "100 * $planned >= 85 * $pinned && 100 * $planned <= 115 * $pinned"
}

test_openib_pins_within_15_percent_of_the_planned_memory() {
  use_openib
  mlx5_fabric
  # The plan is for full shared queues, which these are from the start when they cannot grow.
  export OMPI_MCA_btl_openib_enable_srq_resize=0
  planned_memory_is_pinned
  OMPI_MCA_btl_openib_receive_queues=P,128,256,192,128:P,65536,64 planned_memory_is_pinned
}

test_a_memory_budget_holds_when_ranks_queue_many_sends() {
  use_openib
  mlx5_fabric
  local unwrapped wrapped
  finishes_over_rdma openmpi n1:1,n2:1,n3:1 gather.openmpi 2000 8000
  unwrapped=$(number_after pinned_kib=)
  finishes_over_rdma openmpi n1:1,n2:1,n3:1 qpguard --ranks-per-node 1 --max-memory 16M gather.openmpi 2000 8000
  wrapped=$(number_after pinned_kib=)
  echo "$unwrapped KiB unwrapped, $wrapped KiB wrapped"
  holds "2 * $wrapped <= $unwrapped && $wrapped <= 16 * 1024"
}

# flood MESSAGES BYTES: every rank sends every other far more messages than it has buffers.
flood() {
  finishes_over_rdma openmpi n1:1,n2:1,n3:1 --mca btl_openib_use_eager_rdma 1 \
    qpguard --ranks-per-node 1 --max-memory 10M gather.openmpi "$1" "$2" 3
  stdout_has 'gather ok'
  stderr_has free_list_max=64
}

test_the_bound_on_queued_sends_does_not_deadlock() {
  use_openib
  mlx5_fabric
  flood 150 100
  flood 60 300000
}
