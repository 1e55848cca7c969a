# shellcheck shell=bash
# `qpguard plan` for Open MPI and UCX, on jobs that users have reported.

# A cluster on which openib ran 1,792 ranks and died at 3,584.
CLUSTER=(--ranks-per-node 28 --stack openib@1.10 --max-qps '262,144')
CONNECTX_3=4099 CONNECTX_6=4123
XRC_QUEUES=X,128,256,192,128:X,2048,256,128,32:X,12288,256,128,32:X,65536,256,128,32

# devinfo PART FLAGS LINK_LAYER...: writes ./devinfo, as if quoted in a mail from Windows.
devinfo() {
  printf '> %s\r\n' "hca_id: ibp65s0" 'vendor_id: 0x02c9' "vendor_part_id: $1" 'max_qp: 262144' "device_cap_flags: $2" >devinfo
  printf '> state: PORT_ACTIVE (4)\r\n> link_layer: %s\r\n' "${@:3}" >>devinfo
}

test_openib_fits_at_1792_ranks_and_needs_two_queues_at_3584() {
  succeeds qpguard plan --json --ranks 1792 "${CLUSTER[@]}"
  json_is '[.verdict, .before.qps_per_node, .env]' '["fits", 197708, {}]'
  succeeds qpguard plan --json --ranks 3584 "${CLUSTER[@]}"
  json_is '[.verdict, .limit.qps, .before.qps_per_node, .after.qps_per_node]' '["changed", 262144, 398412, 199220]'
  json_is .env "{\"$QUEUES\": \"$TWO_QUEUES\"}"
  succeeds qpguard plan --ranks 3584 "${CLUSTER[@]}"
  stdout_has 'worst case' '28 ranks x (4 x 3,556 remote peers + 5) = 398,412' '2,240 ranks on 80 nodes' yalla UCX
}

test_three_queues_of_the_users_own_do_not_fit_at_3584_ranks() {
  exits 1 env "$QUEUES=P,128,256:S,12288,256:S,65536,256" qpguard plan --json --ranks 3584 "${CLUSTER[@]}"
  json_is '[.verdict, .before.qps_per_node]' '["does-not-fit", 298816]'
}

test_the_line_to_paste_gives_the_planned_settings() {
  succeeds qpguard plan --ranks 3584 "${CLUSTER[@]}" -- printenv "$QUEUES"
  local line
  line=$(grep '^  mpirun -n' "$STDOUT")
  succeeds eval "${line/mpirun -n 3584/as_rank 3584 128}"
  stdout_is "$TWO_QUEUES"
  succeeds qpguard plan --ranks 4 --nodes 2 --stack ucx -- echo 'a b' "\$(x)"
  stdout_has "echo 'a b' '\$(x)'"
}

# mib_a_rank before|after
mib_a_rank() {
  json ".$1.memory_bytes_per_node / 16 / 1048576 | floor"
}

test_openibs_buffers_are_counted_and_cut_to_a_budget() {
  local plan=(qpguard plan --json --ranks 512 --ranks-per-node 16 --max-qps 262144)
  # The pools of 78 and 19.5 MiB, and 4 MiB of eager RDMA rings and control messages.
  succeeds "${plan[@]}" --stack openib --max-memory 64G
  json_is .verdict '"fits"'
  equal "$(mib_a_rank before)" 82
  export "$QUEUES=$XRC_QUEUES"
  succeeds "${plan[@]}" --stack openib@1.6
  json_is '[.verdict, .before.qps_per_node]' "[\"fits\", $((16 * 65))]"
  equal "$(mib_a_rank before)" 23

  succeeds "${plan[@]}" --stack openib@1.6 --max-memory 320MiB
  holds "$(mib_a_rank after) < 20"
  json_is "[.verdict, .env.$QUEUES, .env.OMPI_MCA_btl_openib_free_list_max]" \
    '["changed", "X,128,64:X,2048,64:X,12288,64:X,65536,64", "96"]'
}

test_x_queues_need_a_build_and_an_adapter_that_have_xrc() {
  local plan=(qpguard plan --ranks 3584 --nodes 128 --transport xrc --devinfo devinfo) stack
  devinfo $CONNECTX_3 0x007c9c76 IB
  for stack in openib@{1.10,2.0.3,2.1.1}; do
    succeeds "${plan[@]}" --stack "$stack"
    stdout_has $XRC_QUEUES
  done
  for stack in openib openib@{2.0.4,2.1,4.1} ucx; do
    exits 2 "${plan[@]}" --stack "$stack"
    stderr_has 'has no xrc' '; it has rc'
  done
  exits 2 "${plan[@]}" --stack openib -- settings.openmpi
  stderr_has 'has no xrc'
  devinfo $CONNECTX_3 0x006c9c76 IB
  exits 2 "${plan[@]}" --stack openib@1.10
  stderr_has 'the adapter lacks it'
}

test_dc_needs_an_adapter_that_has_it() {
  devinfo $CONNECTX_3 0x007c9c76 IB
  exits 2 qpguard plan --ranks 8 --nodes 2 --stack ucx --transport dc --devinfo - <devinfo
  stderr_has 'it has rc, ud'
}

test_the_line_to_paste_asks_for_dc_only_where_that_cannot_lose_the_adapter() {
  local plan=(qpguard plan --ranks 256 --nodes 2 --max-qps 20000)
  devinfo $CONNECTX_6 0x0 IB
  succeeds "${plan[@]}" --stack openmpi@4 --devinfo devinfo
  stdout_has '--transport=dc ./app' '128 ranks x (1 x 32 connected peers + 11)'
  succeeds "${plan[@]}" --stack openmpi@4
  stdout_has '--transport=ud ./app' 'the adapter may lack DC'
  # Intel's list of transports has none to fall back on.
  succeeds "${plan[@]}" --stack intelmpi --devinfo devinfo
  stdout_has '--transport=ud ./app' 'the adapter may lack DC'
}

test_roce_keeps_a_per_peer_queue_first_and_rails_multiply() {
  local plan=(qpguard plan --json --ranks 3584 --nodes 128 --stack openib --devinfo devinfo)
  devinfo $CONNECTX_6 0x0 Ethernet
  succeeds "${plan[@]}"
  json_is ".env.$QUEUES" '"P,128,256:S,65536,1024,1008,64"'
  devinfo $CONNECTX_3 0x0 IB IB
  succeeds "${plan[@]}"
  json_is .before.qps_per_node $((2 * 398412))
}

test_ucx_leaves_rc_by_itself_unless_the_user_pins_it() {
  local plan=(qpguard plan --ranks 16384 --ranks-per-node 128 --stack ucx)
  succeeds "${plan[@]}" --json
  json_is .verdict '"fits"'
  UCX_TLS=rc,sm,self exits 1 "${plan[@]}"
  stdout_has 'your UCX_TLS=rc,sm,self is kept' --transport=dc
  UCX_TLS=rc_x,cuda_copy,sm succeeds "${plan[@]}" --json --transport ud
  json_is .env '{"UCX_TLS": "ud,cuda_copy,sm"}'
}

test_mxm_is_openibs_way_to_ud_and_can_be_pinned_to_rc_too() {
  succeeds qpguard plan --json --ranks 3584 --nodes 128 --stack openib --transport ud
  json_is .env.OMPI_MCA_pml '"yalla"'
  MXM_TLS=self,shm,rc exits 1 qpguard plan --json --ranks 16384 --nodes 128 --stack mxm
  json_is .verdict '"does-not-fit"'
}

test_spreading_and_a_quota_show_in_the_plan() {
  local plan=(qpguard plan --json --ranks 3584 "${CLUSTER[@]}")
  succeeds "${plan[@]}" --route spread --adapters 2
  json_is '[.verdict, .before.qps_per_node]' "[\"fits\", $((398412 / 2))]"
  succeeds "${plan[@]}" --quota 110000
  json_is .after.qps_per_node 99624
}

# is_unknown ARGUMENT...
is_unknown() {
  run qpguard plan --json --ranks 64 --nodes 8 "$@"
  json_is .verdict '"unknown"'
}

test_a_program_that_hides_its_stack_is_unknown() {
  is_unknown -- sh
}

test_a_setting_that_cannot_be_costed_makes_the_verdict_unknown_and_is_named() {
  local setting
  for setting in UCX_RC_MLX5_TM_ENABLE=y UCX_UD_MLX5_SEG_SIZE=4k OMPI_MCA_coll_hcoll_enable=1; do
    succeeds env "$setting" qpguard plan --ranks 64 --nodes 8 --stack ucx --json
    json_is '[.verdict, .uncosted]' "[\"unknown\", [\"$setting\"]]"
    succeeds env "$setting" qpguard plan --ranks 64 --nodes 8 --stack ucx
    stdout_has "Unknown: the figures leave out your $setting"
  done
  put ucx.conf UCX_IB_SEG_SIZE=64k
  is_unknown --stack ucx
  # What is too large even without the setting's cost is no matter of doubt.
  UCX_TLS=rc exits 1 qpguard plan --ranks 4096 --nodes 32 --stack ucx
}

test_libfabric_is_planned_by_its_provider() {
  local plan=(qpguard plan --json --ranks 16384 --ranks-per-node 128 --stack libfabric) provider
  for provider in tcp 'tcp;ofi_rxm' cxi; do
    FI_PROVIDER=$provider succeeds "${plan[@]}"
    json_is '[.verdict, .before.qps_per_node, .env]' '["fits", 0, {}]'
  done
  FI_PROVIDER=efa succeeds "${plan[@]}"
  json_is '[.verdict, .before.qps_per_node, .env]' '["fits", 128, {}]'
  FI_PROVIDER=verbs exits 1 "${plan[@]}"
  FI_PROVIDER=lnx is_unknown --stack libfabric
}

test_open_mpi_on_efa_takes_two_qps_for_each_rank_and_shares_the_adapters() {
  put devinfo 'hca_id: rdmap0s6' 'vendor_id: 0x1d0f' 'max_qp: 256'
  local plan=(qpguard plan --json --ranks 3072 --stack openmpi@5 --devinfo devinfo)
  succeeds "${plan[@]}" --ranks-per-node 128
  json_is '[.verdict, .stacks[].stack, .before.qps_per_node]' '["fits", "efa", 256]'
  exits 1 "${plan[@]}" --ranks-per-node 129
  succeeds "${plan[@]}" --ranks-per-node 192 --adapters 2
  json_is .before.qps_per_node 192
}

test_an_mpis_name_gives_the_stack_that_it_would_choose() {
  local plan=(qpguard plan --json --ranks 2048 --ranks-per-node 128) stack
  for stack in openmpi openmpi@5 OpenMPI@4.1 mpich; do
    succeeds "${plan[@]}" --stack $stack
    json_is '[.verdict, .stacks[].stack]' '["fits", "ucx"]'
  done
  OMPI_MCA_pml=ob1 OMPI_MCA_btl_openib_allow_ib=1 run "${plan[@]}" --stack openmpi@4.1
  json_is '[.stacks[].stack]' '["openib"]'
  for stack in efa cxi; do
    FI_PROVIDER=$stack succeeds "${plan[@]}" --stack openmpi@5 --max-qps 256
    json_is '[.verdict, .stacks[].stack]' "[\"fits\", \"$stack\"]"
  done
  MPIR_PARAM_CH4_NETMOD=ofi exits 1 "${plan[@]}" --stack mpich
  json_is '[.stacks[].stack, .before.qps_per_node]' "[\"libfabric\", $((128 * (2048 - 128)))]"
}

test_the_largest_job_allows_for_a_librarys_own_change_of_transport() {
  local plan=(qpguard plan --ranks 256 --ranks-per-node 128) stack
  for stack in ucx intelmpi; do
    succeeds "${plan[@]}" --stack $stack
    stdout_has 'largest job any size'
  done
  UCX_TLS=rc succeeds "${plan[@]}" --stack ucx
  stdout_has 'largest job 896 ranks'
  # RC stops fitting before UCX leaves it.
  succeeds qpguard plan --ranks 32 --ranks-per-node 16 --stack ucx@1.13 --max-qps 2000
  stdout_has 'largest job 96 ranks'
}

test_every_budget_is_shown_and_memory_is_judged_only_where_it_is_known() {
  local plan=(qpguard plan --ranks 2048 --ranks-per-node 32 --stack libfabric)
  succeeds "${plan[@]}"
  stdout_has '129.1 GiB on a node, and 4 GiB for a rank' 'is not judged' 'UARs        288'
  succeeds "${plan[@]}" --json
  json_is '[.verdict, .limit.memory_bytes]' '["fits", null]'

  mlx5_fabric uars=512
  put meminfo 'MemTotal: 67108864 kB'
  mount --bind meminfo /proc/meminfo
  succeeds "${plan[@]}" --json
  json_is '[.verdict, .limit]' '["changed", {"qps": 131072, "memory_bytes": 34359738368, "uars": 512}]'
  succeeds "${plan[@]}"
  stdout_has '32 GiB of registered memory (half' '288 (56%)' --max-memory=32768M
  succeeds qpguard plan --ranks 192 --nodes 1 --stack ucx
  stdout_has '576 (112%)' '384 (75%)' MLX5_SHUT_UP_BF=1
}

test_a_bond_and_the_driver_are_read_from_sysfs_whatever_the_adapters_name() {
  local plan=(qpguard plan --json --ranks 8 --nodes 8 --stack ucx@1.22) port
  mock_adapter mlx4_0 mlx5_core
  succeeds "${plan[@]}"
  json_is .before.qps_per_node $((8 + 3))
  port=$SYSFS_PATH/class/infiniband/mlx4_0/ports/1
  put "$port/link_layer" Ethernet
  put "$port/gid_attrs/ndevs/0" bond0
  put "$SYSFS_PATH/class/net/bond0/bonding/slaves" 'eth0 eth1'
  succeeds "${plan[@]}"
  json_is .before.qps_per_node $((2 * 8 + 3))
  rm -r "$SYSFS_PATH"
  mock_adapter mlx5_0 mlx4_core
  exits 2 "${plan[@]}" --transport dc
  stderr_has 'the adapter lacks it'
}

test_nccl_is_planned_from_its_formulas_and_nothing_is_set() {
  local plan=(qpguard plan --ranks 16384 --ranks-per-node 8 --max-qps 131072)
  succeeds "${plan[@]}" --stack nccl --adapters 8 --json
  json_is '[.verdict, .env, .nccl.collectives.qps_per_node, .before.qps_per_node]' "[\"fits\", {}, 96, $((96 + 3 * 2047))]"
  NCCL_PXN_DISABLE=1 NCCL_IB_QPS_PER_CONNECTION=4 exits 1 "${plan[@]}" --stack nccl --adapters 8
  stdout_has 'source only' NCCL_IB_QPS_PER_CONNECTION=1 NCCL_PXN_DISABLE=0 'With only collectives, it fits'
  NCCL_NET=Socket succeeds "${plan[@]}" --stack nccl --json
  json_is '[.verdict, .before.qps_per_node]' '["fits", 0]'
  program_linked_to librccl.so.1
  succeeds "${plan[@]}" --adapters 8 --json --stack rccl
  json_is .before.qps_per_node $((96 + 3 * 16376))
  succeeds "${plan[@]}" --adapters 8 --json -- ./program
  json_is '[.verdict, .nccl.stack]' '["fits", "rccl"]'
}

# is_refused REASON ARGUMENT...
is_refused() {
  exits 2 qpguard plan --stack ucx "${@:2}"
  stderr_has "$1"
}

test_huge_jobs_are_answered_and_absurd_input_is_refused() {
  ulimit -t 2 # seconds of processor time, which a busy machine does not stretch
  exits 1 qpguard plan --ranks 100,000,000 --nodes 2 --stack openib
  stdout_has 'does not fit'
  is_refused 'from 1 to 100,000,000' --ranks 0 --nodes 1
  is_refused 'from 1 to 100,000,000' --ranks -4 --nodes 1
  is_refused 'from 1 to 100,000,000' --ranks 100000001 --nodes 1
  is_refused '--nodes is above' --ranks 4 --nodes 5
  is_refused 'give --nodes' --ranks 4
  is_refused 'such as 4G' --ranks 4 --nodes 2 --max-memory 4
  is_refused 'longer than 16 MiB' --ranks 4 --nodes 2 --devinfo /dev/zero
  is_refused 'with the -v' --ranks 4 --nodes 2 --devinfo /dev/null
}

test_an_alternative_that_fits_only_by_saving_shows_no_more_memory_than_the_budget() {
  succeeds qpguard plan --ranks 256 --nodes 2 --stack openmpi@4.1 --max-qps 131072 --max-memory 4G
  succeeds grep -e '--transport .* yes ' "$STDOUT"
  stdout_has '>='
  equal "$(grep -c -E '[ =]([4-9]|[0-9]{2,})(\.[0-9])? GiB' "$STDOUT" || true)" 0
}
