# shellcheck shell=bash
# shellcheck disable=SC2016 # the backquotes are those of the messages
# For each way in which the mlx5 lab can refuse: what `explain` makes of the job's log, what the shim says, and whether
# the line that it prints cures the job.

# until_it_fails PATTERN COMMAND...: a job that has run out of something may hang, so it is ended soon after it has
# printed such a line. Its output is then in ./log.
until_it_fails() {
  : >log
  in_background "${@:2}" >log 2>&1
  local shell=$!
  wait_until has_ended_or_printed $shell "$1"
  timeout 2 tail --pid $shell --sleep-interval 0.05 --follow /dev/null || pkill --parent $shell timeout || true
  wait $shell || true
  succeeds head -c 200000 log
}

has_ended_or_printed() {
  ! kill -0 "$1" 2>/dev/null || grep -q -E "$2" log
}

# first_message_names CAUSE
first_message_names() {
  equal "$(grep -a -o -m 1 'qpguard: \[[a-z-]*\]' "$STDOUT" | head -1)" "qpguard: [$1]"
}

# printed_fix_cures LAUNCHER HOSTS: runs what follows the launcher in the first line to paste.
printed_fix_cures() {
  local line words
  line=$(sed -n 's/^  fix       run the job as `mpirun -n [0-9]* \(.*\)`.*/\1/p' "$STDOUT" | head -1)
  [[ -n $line ]] || fail 'no line to paste was printed'
  echo "    $line"
  eval "words=($line)"
  clear_nodes
  wait_until has_no_open_adapter_but "${HELD_OPEN:-0}"
  finishes_over_rdma "$1" "$2" "${words[@]}"
  stdout_has ' ok'
}

has_no_open_adapter_but() {
  (($(mlx5-control accounts | jq --slurp 'map(.now.opens) | add // 0') <= $1))
}

# is_named CAUSE 'FABRIC' LAUNCHER HOSTS PROGRAM [ARG...]: by `explain` without qpguard, and then by the shim.
is_named() {
  local fabric
  read -r -a fabric <<<"$2"
  echo "$3 $2"
  mlx5_fabric "${fabric[@]}"
  until_it_fails 'ERROR|[Ff]ailed' "${@:3}"
  cp "$STDOUT" unwrapped.log
  succeeds qpguard explain --json unwrapped.log
  json '.causes[:3] | map(.id)' | grep -q "\"$1\"" || fail "explain misses $1 in: $(head -c 3000 unwrapped.log)"

  mlx5_fabric "${fabric[@]}"
  until_it_fails '^  fix ' "$3" "$4" qpguard --mode observe "${@:5}"
  first_message_names "$1"
}

# is_cured CAUSE 'FABRIC' LAUNCHER HOSTS PROGRAM [ARG...]
is_cured() {
  is_named "$@"
  printed_fix_cures "$3" "$4"
}

# queue_pairs_are_cured LIMIT LAUNCHER PROGRAM: of two nodes of 3.
queue_pairs_are_cured() {
  local limit refusal kernel
  for limit in "max_qp=$1" "qps=$1"; do
    for refusal in 8 5; do
      for kernel in 601 515 504; do
        is_cured qp-limit "$limit qp_status=$refusal kernel=$kernel" "$2" n1:3,n2:3 "$3"
      done
    done
  done
}

# queue_pairs_are_cured_without LIMIT LAUNCHER PROGRAM: on an adapter or a kernel that lacks something.
queue_pairs_are_cured_without() {
  local lack refusal
  for lack in devx=0 netlink=0 'dc=0 reserved_qps=4'; do
    for refusal in 8 5; do is_cured qp-limit "qps=$1 qp_status=$refusal $lack" "$2" n1:3,n2:3 "$3"; done
  done
}

test_queue_pairs_at_any_limit_status_and_kernel() {
  queue_pairs_are_cured 40 mpich alltoall.mpich
}

test_queue_pairs_without_devx_netlink_or_dc() {
  queue_pairs_are_cured_without 21 mpich alltoall.mpich
}

# needs: slow mpich
test_queue_pairs_at_any_limit_status_and_kernel_with_the_current_ucx() {
  queue_pairs_are_cured 22 mpich5 "$LAB/mpich/alltoall"
}

# needs: slow mpich
test_queue_pairs_without_devx_netlink_or_dc_with_the_current_ucx() {
  queue_pairs_are_cured_without 21 mpich5 "$LAB/mpich/alltoall"
}

test_queue_pairs_of_openib() {
  use_openib
  is_cured qp-limit 'qps=30 qp_status=5' openmpi n1:3,n2:3 alltoall.openmpi
  is_cured qp-limit 'qps=30 qp_status=8' openmpi n1:3,n2:3 alltoall.openmpi
}

# other_limits_are_cured LAUNCHER PROGRAM KEYS
other_limits_are_cured() {
  local kernel job=("$1" "n1:4,n2:4" "$2")
  for kernel in 601 515 504; do
    is_cured memlock "memlock=$((64 << 20)) kernel=$kernel" "${job[@]}"
    is_cured queue-limit "cqs=28 kernel=$kernel" "${job[@]}"
    is_cured queue-limit "srqs=6 kernel=$kernel" "${job[@]}"
    is_cured mr-limit "mkeys=$3 kernel=$kernel" "${job[@]}"
  done
}

test_locked_memory_other_queues_and_keys() {
  other_limits_are_cured mpich alltoall.mpich 18
}

# needs: slow mpich
test_locked_memory_other_queues_and_keys_with_the_current_ucx() {
  other_limits_are_cured mpich5 "$LAB/mpich/alltoall" 60
}

test_doorbell_pages() {
  local fabric
  for fabric in uars=7 'uars=7 netlink=0' 'uars=7 kernel=515' 'uars=32 kernel=504'; do
    is_cured uar "$fabric" mpich n1:4,n2:4 alltoall.mpich
  done
}

# needs: slow mpich
test_doorbell_pages_with_the_current_ucx() {
  local fabric
  for fabric in uars=13 'uars=13 netlink=0' 'uars=13 kernel=515' 'uars=36 kernel=504'; do
    is_cured uar "$fabric" mpich5 n1:4,n2:4 "$LAB/mpich/alltoall"
  done
}

# The log of such a job has nothing to explain, since UCX drops the adapter in silence and may finish over TCP.
# needs: mpich
test_an_open_that_gets_no_doorbell_pages() {
  mlx5_fabric uars=20 kernel=504
  dies_under_qpguard uar mpich n1:4,n2:4 qpguard --mode observe alltoall.mpich
  printed_fix_cures mpich n1:4,n2:4
  mlx5_fabric uars=20 kernel=504
  dies_under_qpguard uar mpich5 n1:4,n2:4 qpguard --mode observe "$LAB/mpich/alltoall"
  printed_fix_cures mpich5 n1:4,n2:4
}

# dies_under_qpguard CAUSE LAUNCHER HOSTS COMMAND...
dies_under_qpguard() {
  until_it_fails '^  fix ' "${@:2}"
  first_message_names "$1"
}

test_a_users_own_transport_is_overruled_by_the_line() {
  mlx5_fabric max_qp=16
  dies_under_qpguard qp-limit mpich n1:3,n2:3 env UCX_TLS=rc,sm,self qpguard --summary alltoall.mpich 7
  stdout_has 'qpguard --summary=true --transport=ud alltoall.mpich 7`'
  UCX_TLS=rc,sm,self printed_fix_cures mpich n1:3,n2:3
}

test_a_job_that_was_only_observed_is_told_to_let_qpguard_act() {
  mlx5_fabric max_qp=40
  dies_under_qpguard qp-limit mpich n1:3,n2:3 qpguard --mode observe alltoall.mpich
  stdout_has 'qpguard --mode=act alltoall.mpich`'
  mlx5_fabric max_qp=40
  dies_under_qpguard qp-limit mpich n1:3,n2:3 -genv LD_PRELOAD "$SHIM" -genv QPGUARD_MODE observe alltoall.mpich
  stdout_has '`mpirun -n 6 qpguard alltoall.mpich`'
  QPGUARD_MODE=observe printed_fix_cures mpich n1:3,n2:3
}

test_a_job_beside_a_neighbour_is_told_what_is_left() {
  mlx5_fabric max_qp=100 dc=0
  start_node n1
  in_background on n1 verbs rc 84 run 'touch held; sleep 600'
  wait_until test -e held
  dies_under_qpguard qp-limit mpich n1:3,n2:3 qpguard alltoall.mpich
  # 16 are left. Each of the node's two other ranks may have been given one that it has yet to count.
  local left
  left=$(number_after '`mpirun -n 6 qpguard --max-qps=')
  holds "14 <= $left && $left <= 16"
  HELD_OPEN=1 printed_fix_cures mpich n1:3,n2:3
}

test_a_job_that_failed_to_agree_gets_a_line_that_needs_no_rendezvous() {
  mlx5_fabric max_qp=40
  give_own_home n2
  dies_under_qpguard qp-limit mpich n1:3,n2:3 qpguard --rendezvous-timeout 1 alltoall.mpich
  printed_fix_cures mpich n1:3,n2:3
}

test_a_job_that_no_setting_can_cure_is_told_how_many_ranks_fit() {
  mlx5_fabric max_qp=5 dc=0
  dies_under_qpguard qp-limit mpich n1:4,n2:4 qpguard alltoall.mpich
  stdout_has 'run at most 2 ranks on each node, with `mpirun -n 8 -ppn 2 qpguard'
  mlx5_fabric max_qp=5 dc=0
  finishes_over_rdma mpich "$(even_hosts 4 2)" qpguard --max-qps=5 alltoall.mpich
}

test_messages_that_exceed_the_memlock_limit_are_copied() {
  use_ucx
  mlx5_fabric memlock=$((64 << 20))
  dies_under_qpguard memlock openmpi n1:1,n2:1 qpguard alltoall.openmpi 4000000
  stdout_has '  for good  ask an administrator to lift the limit'
  printed_fix_cures openmpi n1:1,n2:1
}

# needs: mpich
test_a_cache_that_takes_all_the_keys_is_bounded() {
  use_ucx
  is_cured mr-limit mkeys=100 openmpi n1:1,n2:1 fresh-buffers.openmpi 100
  is_cured mr-limit mkeys=100 mpich5 n1:1,n2:1 "$LAB/mpich/fresh-buffers" 100
}

test_explain_repeats_the_shims_own_fix() {
  mlx5_fabric max_qp=16
  dies_under_qpguard qp-limit mpich n1:3,n2:3 env UCX_TLS=rc,sm,self qpguard alltoall.mpich
  succeeds qpguard explain log
  stdout_has '[qp-limit] certain' 'fix         run the job as `mpirun -n 6 qpguard --transport=ud alltoall.mpich`'
  stdout_lacks 'Other candidates'
}

test_failures_that_ucx_survives_are_not_reported() {
  # Its second page is refused, and it goes on with the first.
  mlx5_fabric uars=2
  finishes_over_rdma mpich n1:1,n2:1 qpguard --mode observe alltoall.mpich
  holds "$(firmware_peak refusals) > 0"
  stderr_lacks 'qpguard: ['
}
