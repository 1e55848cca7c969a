# shellcheck shell=bash
# `--wait`, for QPs that another job holds.

# A job that fills n1's adapter until a job's stderr says that it waits.
start_neighbour() {
  mlx5_fabric max_qp=20 dc=0
  start_node n1
  rm -f full
  in_background on n1 verbs rc 19 run 'touch full; until grep -q -s waits job.err; do sleep 0.1; done' >/dev/null
  wait_until test -e full
}

waiting_job() {
  mpich n1:1,n2:1 qpguard --wait 60 alltoall.mpich 2>job.err
  cat job.err >&2
}

test_a_job_waits_for_its_neighbour() {
  start_neighbour
  export UCX_TLS=rc,sm,self # or the rank on n1 would turn to TCP
  dies_of_refusal mpich n1:1,n2:1 alltoall.mpich
  finishes_over_rdma waiting_job
  stdout_has 'alltoall ok'
  stderr_count 1 'waits up to 60 s'
  stderr_lacks '[qp-limit]'
}

test_a_job_does_not_wait_for_itself() {
  mlx5_fabric max_qp=4
  succeeds timeout 50 qpguard --wait 60 verbs rc 5
  stderr_has '[qp-limit]'
  stderr_lacks waits
}

test_a_job_waits_once_and_then_fails_as_it_would_have() {
  mlx5_fabric max_qp=4
  succeeds verbs rc 3 run 'qpguard --wait 1 verbs extended 4'
  stdout_lines 3 'errno 12'
  stderr_count 1 'waits up to 1 s'
  stderr_count 1 '[qp-limit]'
}
