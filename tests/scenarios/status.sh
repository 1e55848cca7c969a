# shellcheck shell=bash
# `qpguard status`, and the summary at a job's end.

test_status_shows_the_adapter_and_the_job_that_fills_it() {
  mlx5_fabric max_qp=10
  succeeds qpguard verbs rc 9 run 'qpguard status'
  stdout_has 'mlx5_0: 9 of 10 queue pairs' '9 rc on mlx5_0' 'alone holds 9'
}

test_json_has_the_ranks_and_the_current_and_peak_counts() {
  succeeds as_rank 2 1 qpguard "$LAB/mock-verbs/verbs" rc 3 register 8192 destroy 1 ud 1 run 'qpguard status --json >json'
  succeeds cat json
  json_is '.jobs[0].processes[0].rank' 0
  json_is '.jobs[0].held[0]' '{"adapter": "mlx5_0", "type": "rc", "qps": {"current": 2, "peak": 3}}'
  json_is '.jobs[0].registered_bytes | .peak - .current >= 8192' true
}

test_metrics_count_failures_and_satisfy_prometheus() {
  mlx5_fabric max_qp=2
  succeeds qpguard verbs rc 3 run 'qpguard status --prometheus | tee node.prom'
  stdout_has 'qpguard_failures_total{cause="qp-limit"} 1' 'adapter="mlx5_0",type="rc"} 2'
  succeeds promtool check metrics <node.prom
}

test_names_from_a_ledger_stay_text() {
  export MOCK_DEVICE=$'a"\\\e[2J\nb'
  succeeds qpguard "$LAB/mock-verbs/verbs" rc 2 run 'qpguard status; qpguard status --prometheus | tee node.prom'
  stdout_has '2 rc on a"\?[2J?b' 'adapter="a\"\\?[2J?b",type="rc"} 2'
  succeeds promtool check metrics <node.prom
}

test_links_and_pipes_among_the_ledgers_are_passed_over() {
  mlx5_fabric
  put_script ./set-traps 'set -e' 'cd /dev/shm' 'ln -s qpguard-0 qpguard-7' 'cd qpguard-0' \
    'ln -s group*.ledger link.v3.ledger' 'mkfifo pipe.v3.ledger uar.v1.failures'
  succeeds qpguard verbs rc 2 run './set-traps && timeout 20 qpguard status'
  stdout_count 1 '2 rc on'
  stdout_lacks link
}

# Rank R holds R + 1 QPs and 3 - R MiB, until all three do.
summarised_rank() {
  local rank=$OMPI_COMM_WORLD_RANK
  qpguard --summary verbs rc $((rank + 1)) register $(((3 - rank) << 20)) \
    run "touch $rank; until [ -e 0 -a -e 1 -a -e 2 ]; do sleep 0.02; done"
}

test_the_summary_names_the_peaks_and_the_ranks_that_held_most() {
  mlx5_fabric
  succeeds ranks 3 summarised_rank
  stderr_count 1 'qpguard: '
  stderr_has 'at most 6 queue pairs; most by rank 2' 'At most 6.1 MiB registered; most by rank 0'
}
