# shellcheck shell=bash
# The pool, where a real kernel flushes queues, raises events and resends packets.

test_a_random_walk_sees_the_same_with_and_without_the_pool() {
  local seed unwrapped
  for seed in 1 2; do
    succeeds shuffle $seed compare
    stdout_count 4 digest
    stdout_has 'kernel 0'
    unwrapped=$(<"$STDOUT")
    succeeds qpguard --pool 24 --summary shuffle $seed compare
    stdout_is "$unwrapped"
    holds "$(number_after pool: "$STDERR") > 300"
  done
}

test_a_connected_qp_is_reused_only_after_its_quarantine() {
  succeeds qpguard --pool 8 --summary churn 20 20
  stderr_has 'pool: 0 hits, 60 missed'
  succeeds qpguard --pool 64 --summary churn 100 8
  holds "$(number_after pool: "$STDERR") > 0"
}
