# shellcheck shell=bash
# Jobs under a low hard limit on locked memory, on the mlx5 lab, with UCX 1.13 and with the current UCX.

MIB=$((1 << 20))
# The all-to-all's argument for messages of 1 MiB.
LARGE=262144

# cannot_finish COMMAND...: out of locked memory, UCX may die, or print errors for ever.
cannot_finish() {
  JOB_TIMEOUT=10 run "$@"
  # shellcheck disable=SC2154 # `run` sets it
  holds "$status != 0"
  grep -q 'Cannot allocate memory' "$STDOUT" "$STDERR" || fail 'nothing was refused'
  if grep -q ' ok' "$STDOUT"; then fail 'the job finished'; fi
}

# finishes_cleanly COMMAND...: nothing was refused on the way.
finishes_cleanly() {
  finishes_over_rdma "$@"
  stdout_has ' ok'
  stdout_lacks 'UCX '
  stderr_lacks 'qpguard: [' 'UCX  '
}

# rescued_at_64_mib LAUNCHER PROGRAM
rescued_at_64_mib() {
  mlx5_fabric memlock=$((64 * MIB))
  cannot_finish "$1" n1:4,n2:4 "$2" $LARGE
  mlx5_fabric memlock=$((64 * MIB))
  finishes_cleanly "$1" n1:4,n2:4 qpguard "$2" $LARGE
  is_carried_by rc
  stderr_count 1 'qpguard: on n1 a rank may lock 64 MiB'
  stderr_count 1 'qpguard: on n2 a rank may lock 64 MiB'
  stderr_count 2 'an administrator can lift the limit; it comes from'
  stderr_lacks UCX_MAX_RNDV_RAILS UCX_NUM_EPS
}

test_a_job_that_hangs_under_64_mib_finishes() {
  use_ucx
  rescued_at_64_mib openmpi alltoall.openmpi
}

# needs: openmpi mpich
test_a_job_on_the_current_ucx_that_hangs_under_64_mib_finishes() {
  rescued_at_64_mib mpich5 "$LAB/mpich/alltoall"
  rescued_at_64_mib openmpi5 "$LAB/openmpi/alltoall"
}

test_the_preload_alone_rescues_such_a_job() {
  mlx5_fabric memlock=$((64 * MIB))
  finishes_cleanly mpich n1:2,n2:2 -genv LD_PRELOAD "$SHIM" alltoall.mpich $LARGE
  stderr_count 2 'a rank may lock 64 MiB'
}

# rescued_by_copying MEBIBYTES TRANSPORT LAUNCHER PROGRAM: a rank's messages take 16 MiB.
rescued_by_copying() {
  mlx5_fabric memlock=$(($1 * MIB))
  finishes_cleanly "$3" n1:2,n2:2 qpguard "$4" $((2 * LARGE))
  stderr_count 1 'UCX_MAX_RNDV_RAILS=0 UCX_ZCOPY_THRESH=inf'
  is_carried_by "$2"
}

# needs: mpich
test_the_lowest_limits_take_copied_messages_and_then_dc() {
  use_ucx
  rescued_by_copying 8 rc openmpi alltoall.openmpi
  rescued_by_copying 4 dc openmpi alltoall.openmpi
  rescued_by_copying 10 rc mpich5 "$LAB/mpich/alltoall"
  rescued_by_copying 5 dc mpich5 "$LAB/mpich/alltoall"
}

# As UCX 1.13 does by default on AMD's Rome and Milan.
test_an_old_ucx_that_pins_each_buffer_twice_is_rescued() {
  use_ucx
  put ucx.conf UCX_IB_PCI_RELAXED_ORDERING=yes
  rescued_at_64_mib openmpi alltoall.openmpi
  rescued_by_copying 10 rc openmpi alltoall.openmpi
  rescued_by_copying 7 dc openmpi alltoall.openmpi
}

# needs: slow alone
test_the_shortest_queues_carry_a_job_with_more_peers_than_they_have_places() {
  allow_for_crowded_cores
  use_ucx
  mlx5_fabric memlock=$((8 * MIB))
  finishes_cleanly openmpi "$(even_hosts 10 4)" qpguard alltoall.openmpi 20000
  stderr_has UCX_RC_TX_CQ_LEN=128
  is_carried_by rc
}

# cache_is_bounded LAUNCHER PROGRAM
cache_is_bounded() {
  mlx5_fabric memlock=$((64 * MIB))
  cannot_finish "$1" n1:1,n2:1 env UCX_RCACHE_MAX_SIZE=inf qpguard "$2" 48
  mlx5_fabric memlock=$((64 * MIB))
  finishes_cleanly "$1" n1:1,n2:1 qpguard "$2" 48
}

# needs: mpich
test_buffers_that_a_program_has_sent_from_do_not_fill_the_limit() {
  use_ucx
  cache_is_bounded openmpi fresh-buffers.openmpi
  cache_is_bounded mpich5 "$LAB/mpich/fresh-buffers"
}

# one_low_node LAUNCHER PROGRAM
one_low_node() {
  mlx5_fabric
  mlx5_node n2 memlock=$((64 * MIB))
  finishes_cleanly "$1" n1:2,n2:2 qpguard "$2" $LARGE
  stderr_count 1 'qpguard: '
  stderr_has 'on n2 a rank may lock 64 MiB'

  # This node would like DC and copied messages, and the other never comes to agree.
  mlx5_fabric
  mlx5_node n2 memlock=$((7 * MIB))
  finishes_cleanly "$1" n1:2,n2:2 qpguard --rendezvous-timeout 1 "$2" 2000
  stderr_has 'Nothing job-wide is changed' 'on n2 a rank may lock 7 MiB' 'Using the shortest queues'
  stderr_lacks UCX_MAX_RNDV_RAILS UCX_NUM_EPS
  is_carried_by rc
}

# needs: mpich
test_one_low_node_gets_only_what_it_can_set_alone() {
  use_ucx
  one_low_node openmpi alltoall.openmpi
  one_low_node mpich5 "$LAB/mpich/alltoall"
}

# may_differ LAUNCHER PROGRAM OPTION...: the first node has the options, and the second runs without qpguard.
may_differ() {
  local transport
  for transport in rc dc; do
    mlx5_fabric
    # shellcheck disable=SC2016 # each rank's shell expands it
    finishes_cleanly "$1" n1:2,n2:2 env UCX_TLS=$transport,sm,self sh -c \
      'program=$1; shift; [ "$(hostname)" = n1 ] && exec qpguard "$@" "$program" 30000; exec "$program" 30000' - "${@:2}"
    stderr_has 'qpguard: on n1 '
  done
}

# needs: mpich
test_nodes_may_differ_in_every_variable_that_a_node_sets() {
  local alone=(--rendezvous-timeout 1)
  use_ucx
  may_differ openmpi alltoall.openmpi "${alone[@]}" --memlock 4M --uars 2
  stderr_has UCX_DC_TX_QUEUE_LEN=16 UCX_DC_NUM_DCI=2 UCX_RCACHE_MAX_SIZE MLX5_SHUT_UP_BF=1 UCX_IB_MLX5_DEVX=n
  may_differ mpich5 "$LAB/mpich/alltoall" "${alone[@]}" --memlock 6M --uars 4
  stderr_has UCX_DC_TX_QUEUE_LEN=16 UCX_DC_NUM_DCI=2 UCX_RCACHE_MAX_SIZE MLX5_SHUT_UP_BF=1 UCX_IB_MMIO_MODE=db
}

# needs: mpich
test_nodes_may_not_differ_in_copying_messages() {
  mlx5_fabric
  # shellcheck disable=SC2016 # each rank's shell expands it
  JOB_TIMEOUT=10 run mpich5 n1:1,n2:1 sh -c \
    '[ "$(hostname)" = n1 ] && export UCX_MAX_RNDV_RAILS=0 UCX_ZCOPY_THRESH=inf; exec "$@"' - "$LAB/mpich/alltoall" $LARGE
  either_has 'cannot find remote protocol'
}

test_each_node_says_at_the_start_that_no_remedy_is_enough() {
  use_ucx
  mlx5_fabric memlock=65536
  JOB_TIMEOUT=10 run openmpi n1:3,n2:3 qpguard alltoall.openmpi
  stderr_count 1 'qpguard: [memlock] node n1 lets a process lock too little memory'
  stderr_count 1 'qpguard: [memlock] node n2 lets a process lock too little memory'
  stderr_has 'is 64 KiB' 'ask an administrator to lift the limit; it comes from'
  stderr_lacks Using rendezvous
  exits 125 on n1 bash -c "$(declare -f as_rank); as_rank 6 2 qpguard --strict alltoall.openmpi"
}

test_an_adapter_that_cannot_be_opened_pins_nothing() {
  mock_adapter mlx5_0 mlx5_core
  succeeds prlimit --memlock=0 bash -c "$(declare -f as_rank); as_rank 6 2 qpguard --strict --dry-run alltoall.mpich"
  stdout_lacks UCX_
  stderr_is_empty
}

test_the_users_own_queue_length_is_kept_and_counted() {
  use_ucx
  mlx5_fabric memlock=$((64 * MIB))
  finishes_cleanly openmpi n1:2,n2:2 -x UCX_IB_RX_QUEUE_LEN=128 -x UCX_IB_RX_BUFS_GROW=64 -x UCX_IB_TX_BUFS_GROW=64 \
    qpguard alltoall.openmpi $LARGE
  stderr_is_empty
  finishes_cleanly openmpi n1:2,n2:2 -x UCX_IB_RX_QUEUE_LEN=1024 qpguard alltoall.openmpi $LARGE
  stderr_has UCX_IB_RX_BUFS_GROW=64
  stderr_lacks RX_QUEUE_LEN
}

test_openib_gets_fewer_buffers() {
  use_openib
  mlx5_fabric memlock=$((16 * MIB))
  JOB_TIMEOUT=10 exits 124 openmpi n1:4,n2:4 alltoall.openmpi $LARGE
  mlx5_fabric memlock=$((16 * MIB))
  finishes_over_rdma openmpi n1:4,n2:4 qpguard alltoall.openmpi $LARGE
  stdout_has 'alltoall ok'
  stderr_count 1 'qpguard: '
  stderr_has 'a rank may lock 16 MiB' "$QUEUES"
}

test_the_line_that_plan_prints_for_a_limit_needs_no_rendezvous() {
  local options
  use_ucx
  mlx5_fabric memlock=$((16 * MIB)) adapters=2
  start_node n1
  succeeds on n1 qpguard plan --ranks 8 --nodes 2 -- alltoall.openmpi
  stdout_has '16 MiB of locked memory for each rank' 'It fits under qpguard' 'each node   uses'
  read -r -a options < <(sed -n 's/^  mpirun -n 8 qpguard\(.*\) alltoall.openmpi$/\1/p' "$STDOUT")
  give_own_home n2
  finishes_cleanly openmpi n1:4,n2:4 qpguard "${options[@]}" alltoall.openmpi $LARGE
  stderr_lacks rendezvous
}

test_plan_takes_the_limits_as_options() {
  local plan=(qpguard plan --json --ranks 16 --nodes 2 --stack ucx@1.13 --max-qps 131072)
  succeeds "${plan[@]}" --memlock 64M --uars 20
  json_is '[.verdict, .limit.memlock_bytes, .limit.uars]' '["changed", 67108864, 20]'
  json_is '[.before.uars_per_node, .after.uars_per_node, .env.MLX5_SHUT_UP_BF]' '[24, 16, "1"]'
  json_is '.after.memory_bytes_per_rank < 32 * 1048576 and .before.memory_bytes_per_rank > 64 * 1048576' true
  exits 1 "${plan[@]}" --memlock 64K
  exits 2 "${plan[@]}" --memlock 8388608
  stderr_has 'a size with its unit'
  exits 1 "${plan[@]}" --uars 7
  succeeds "${plan[@]}" --memlock unlimited --uars 512
  json_is '[.verdict, .env]' '["fits", {}]'
}
