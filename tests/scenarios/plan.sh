# shellcheck shell=bash
# `qpguard plan` for Open MPI and UCX, on jobs that users have reported.

# A cluster on which openib ran 1,792 ranks and died at 3,584.
CLUSTER=(--ranks-per-node 28 --stack openib@1.10 --max-qps '262,144')
XRC_QUEUES=X,128,256,192,128:X,2048,256,128,32:X,12288,256,128,32:X,65536,256,128,32

# devinfo NAME FLAGS LINK_LAYER...: writes ./devinfo, as if quoted in a mail from Windows.
devinfo() {
  printf '> %s\r\n' "hca_id: $1" 'vendor_id: 0x02c9' 'max_qp: 262144' "device_cap_flags: $2" >devinfo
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
  devinfo mlx4_0 0x007c9c76 IB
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
  devinfo mlx4_0 0x006c9c76 IB
  exits 2 "${plan[@]}" --stack openib@1.10
  stderr_has 'the adapter lacks it'
}

test_dc_needs_an_adapter_that_has_it() {
  devinfo mlx4_0 0x007c9c76 IB
  exits 2 qpguard plan --ranks 8 --nodes 2 --stack ucx --transport dc --devinfo - <devinfo
  stderr_has 'it has rc, ud'
}

test_roce_keeps_a_per_peer_queue_first_and_rails_multiply() {
  local plan=(qpguard plan --json --ranks 3584 --nodes 128 --stack openib --devinfo devinfo)
  devinfo mlx5_0 0x0 Ethernet
  succeeds "${plan[@]}"
  json_is ".env.$QUEUES" '"P,128,256:S,65536,1024,1008,64"'
  devinfo mlx4_0 0x0 IB IB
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

test_what_cannot_be_modelled_is_unknown() {
  is_unknown --stack nccl
  program_linked_to libnccl.so.2
  is_unknown -- ./program
  is_unknown -- sh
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
