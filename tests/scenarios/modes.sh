# shellcheck shell=bash
# The wrapper's modes, and what it says of the user's settings.

test_observe_says_what_it_would_do_and_off_does_nothing() {
  succeeds large_job --max-qps 262144 --mode observe
  stdout_is "$QUEUES=unset LD_PRELOAD=$SHIM"
  stderr_has 'observing only'
  succeeds large_job --max-qps 262144 --mode off
  stdout_is "$QUEUES=unset LD_PRELOAD=unset"
  stderr_is_empty
}

test_only_strict_stops_a_job_on_an_estimate() {
  succeeds large_job --max-qps 1000 "${NO_RENDEZVOUS[@]}"
  stderr_has 'may still not fit'
  exits 125 large_job --max-qps 1000 --strict
  stdout_is_empty
  stderr_has '--strict stops this job'
  succeeds large_job --max-qps 262144 --strict "${NO_RENDEZVOUS[@]}"
  stdout_has "$TWO_QUEUES"
}

test_strict_stops_a_job_that_needs_a_change_on_which_its_ranks_cannot_agree() {
  exits 125 large_job --max-qps 262144 --strict
  stderr_has '--strict stops this job' 'no id'
}

test_strict_stops_every_rank() {
  dies openmpi n1:3,n2:3 qpguard --stack openib --max-qps 2 --strict touch ran
  stderr_has '--strict stops'
  [[ ! -e ran ]] || fail 'a rank ran'
}

test_strict_fails_a_job_that_cannot_have_its_contexts() {
  psm_node qib 96 16
  exits 125 ranks 65 qpguard --stack psm --strict true
  stderr_count 1 '[psm-contexts]'
}

test_a_dry_run_prints_and_runs_nothing() {
  succeeds large_job --max-qps 262144 --dry-run --no-preload
  stdout_is "$QUEUES=$TWO_QUEUES"
  succeeds mpich n1:2,n2:2 qpguard --dry-run --max-qps 8 settings.mpich
  stdout_lines 4 UCX_NUM_EPS=257
}

test_faults_in_the_users_settings_are_named_before_the_job_starts() {
  OMPI_MCA_btl_openib_receive_queues=S,64k,256 succeeds large_job --max-qps 1000000
  stderr_has "is invalid: in \`S,64k,256\`, \`64k\` is not a plain number"
  UCX_TLS=rc,sm,self succeeds as_rank 16384 128 qpguard --stack ucx --max-qps 262144 true
  stderr_has 'your UCX_TLS=rc,sm,self is kept'
  exits 125 large_job --transport dc
  stderr_has 'openib has no dc; it has rc, ud'
  use_openib
  succeeds openmpi n1:1 --mca btl_openib_receive_queues X,65536,256 qpguard --max-qps 99 settings.openmpi
  stderr_has 'built without it'
}
