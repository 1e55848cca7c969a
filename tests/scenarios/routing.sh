# shellcheck shell=bash
# `--route spread`.

ADAPTERS=sys/class/infiniband

# Four adapters on one fabric: two beside our CPUs, and two on another socket.
two_sockets() {
  local unit
  for unit in 0 1 2 3; do
    mock_adapter mlx5_$unit
    put $ADAPTERS/mlx5_$unit/ports/1/gids/0 fe80:0000:0000:0000:0002:c903:0000:000$unit
    put $ADAPTERS/mlx5_$unit/ports/1/sm_lid 0x1
    put $ADAPTERS/mlx5_$unit/device/numa_node $((unit / 2))
  done
  put sys/devices/system/node/node0/cpulist 0-999
  put sys/devices/system/node/node1/cpulist 1000
}

# A second wrapper must not move a rank again.
six_ranks() {
  succeeds ranks 6 qpguard --route spread sh -c 'exec qpguard settings.mpich UCX_NET_DEVICES'
}

test_ranks_fill_the_nearest_adapters_evenly_and_skip_those_that_are_down() {
  two_sockets
  six_ranks
  stdout_count 3 =mlx5_0:1
  stdout_count 3 =mlx5_1:1
  put $ADAPTERS/mlx5_0/ports/1/state '1: DOWN'
  clear_nodes
  six_ranks
  stdout_count 6 =mlx5_1:1
  put sys/devices/system/node/node1/cpulist 0-999
  clear_nodes
  six_ranks
  stdout_count 2 =mlx5_1:1
  stdout_count 2 =mlx5_3:1
}

test_the_users_choice_is_kept() {
  two_sockets
  UCX_NET_DEVICES=mlx5_2:1 six_ranks
  stdout_count 6 =mlx5_2:1
  stderr_count 1 'your UCX_NET_DEVICES=mlx5_2:1 is kept'
}

test_nothing_is_spread_over_separate_fabrics() {
  two_sockets
  put $ADAPTERS/mlx5_3/ports/1/sm_lid 0x7
  six_ranks
  stdout_count 6 =unset
  stderr_count 1 'mlx5_0 and mlx5_3 may be on separate fabrics'
}

# fits_once_spread QPS_ON_EACH_ADAPTER FABRIC_SETTING...
fits_once_spread() {
  mlx5_fabric adapters=2 "${@:2}"
  dies_of_refusal openmpi n1:2,n2:2 alltoall.openmpi
  mlx5_fabric adapters=2 "${@:2}"
  finishes_over_rdma openmpi n1:2,n2:2 qpguard --route spread --adapters 2 --ranks-per-node 2 alltoall.openmpi
  stderr_lacks 'qpguard: over'
  succeeds mlx5-control accounts
  equal "$(jq .peak.qps "$STDOUT" | xargs)" "$1 $1 $1 $1"
}

test_an_openib_job_that_overflows_one_adapter_is_spread_over_two() {
  use_openib
  fits_once_spread 13 max_qp=15
}

test_a_ucx_job_that_overflows_one_adapter_is_spread_over_two() {
  use_ucx
  fits_once_spread 6 max_qp=7 dc=0
}

test_programs_that_take_the_first_adapter_are_given_each_in_turn() {
  mlx5_fabric adapters=2
  QPGUARD_ROUTE=spread LD_PRELOAD=$SHIM succeeds sh -c 'for _ in 1 2 3 4; do verbs name 0; done'
  stdout_lines 2 mlx5_0
  stdout_lines 2 mlx5_1
}
