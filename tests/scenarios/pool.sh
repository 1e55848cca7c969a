# shellcheck shell=bash
# The pool, with the real libmlx5.

test_a_plain_qp_is_parked_and_used_again() {
  mlx5_fabric
  succeeds qpguard --pool 8 pool-hazards plain firmware-qps
  stdout_is "firmware rc=1 ud=0 dc=0" "the same QP, in state 0"
}

test_a_qp_that_was_connected_through_devx_is_never_handed_out_again() {
  mlx5_fabric
  local way
  for way in devx devx-and-back devx-by-dlvsym; do
    succeeds qpguard --pool 8 pool-hazards $way firmware-qps
    stdout_is "firmware rc=0 ud=0 dc=0" "another QP, in state 0"
  done
}

# Any thread may destroy a parked QP, and libmlx5 then goes through the QP's CQs.
test_a_qp_on_a_single_threaded_cq_is_never_parked() {
  mlx5_fabric
  succeeds qpguard --pool 8 pool-hazards single-threaded-cq firmware-qps
  stdout_is "firmware rc=0 ud=0 dc=0" "another QP, in state 0"
}

test_only_plain_rc_qps_are_parked() {
  mlx5_fabric
  succeeds qpguard --pool 8 --summary verbs ud 2 extended 2 destroy 4 run firmware-qps
  stdout_has 'rc=0 ud=0'
  stderr_lacks pool:
}

# idle_rank COMMAND [STEP VALUE]...: runs the command while a rank that has destroyed 50 QPs lies idle.
idle_rank() {
  mlx5_fabric max_qp=100 qp_status="${QP_STATUS:-8}"
  succeeds qpguard --pool 50 verbs rc 50 destroy 50 run "$@"
}

test_parked_qps_stay_within_the_margin() {
  idle_rank 'qpguard status; verbs rc 95'
  stdout_has '5 parked' 'made 95'
  stdout_lacks 'errno 12'
}

test_parked_qps_go_back_on_a_refusal_and_on_a_node_that_others_have_filled() {
  idle_rank true ud 100
  stdout_is 'made 100'
  put_script ./fill 'env -u QPGUARD_POOL setsid --fork verbs rc 80 run "touch full" signal 19' \
    'until [ -e full ]; do sleep 0.1; done' 'sleep 0.3 # the shim keeps its last look at the node for 250 ms'
  idle_rank ./fill rc 1 run firmware-qps
  stdout_has 'rc=81 '
}

test_parked_qps_go_back_for_the_firmwares_einval_and_not_for_a_bad_attribute() {
  QP_STATUS=5 idle_rank true ud 100
  stdout_is 'made 100'
  QP_STATUS=5 idle_rank true send_wr 100000000 run firmware-qps
  stdout_has 'errno 22' 'rc=5 '
}

# The kernel's count lacks them, so they must not be taken to be a part of it.
test_the_jobs_devx_qps_count_beside_a_neighbours_towards_a_full_node() {
  local forty_through_devx=()
  for _ in {1..40}; do forty_through_devx+=(devx 0x050000); done
  local job="qpguard --pool 8 verbs ${forty_through_devx[*]} rc 1 destroy 1 run firmware-qps"
  mlx5_fabric max_qp=100
  succeeds verbs rc 30 run "$job"
  stdout_has 'rc=31 '
  succeeds verbs rc 40 run "$job"
  stdout_has 'rc=40 '
}
