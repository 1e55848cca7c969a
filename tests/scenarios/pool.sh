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
