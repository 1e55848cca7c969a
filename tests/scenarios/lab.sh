# shellcheck shell=bash
# The lab itself: the other scenarios trust its checks, its nodes and its firmware.

# rejects CHECK [ARG...]: the check must end a scenario.
rejects() {
  if ("$@") >/dev/null 2>complaint; then fail "this check passed: $*"; fi
  grep -q '^--- the last command' complaint
}

test_the_checks_of_output_and_status_can_fail() {
  run sh -c 'echo "[1]"; echo out out; echo err >&2'
  rejects stdout_has out err
  rejects stderr_has out
  rejects either_has neither
  rejects stdout_count 1 out
  rejects stderr_count 2 err
  rejects stdout_lines 1 out
  rejects stdout_lacks err out
  rejects stderr_lacks err
  rejects stdout_is '[1]'
  rejects stdout_is_empty
  rejects stderr_is_empty
  rejects json_is . '[2]'
  rejects equal '' ''
  rejects holds '1 > 2'
  rejects succeeds false
  rejects dies true
  rejects dies ./absent
  JOB_TIMEOUT=1 rejects dies job sh -c 'trap "" TERM; sleep 9'
}

# A launcher's own hang is too rare to wait for, so a script gives its real output the status of a time-out.
# needs: openmpi
test_a_job_that_has_aborted_is_dead_even_if_its_launcher_hangs() {
  put_script ./times-out '"$@"; exit 124'
  export BEFORE_LAUNCHER=./times-out
  use_ucx
  mlx5_fabric
  rejects dies mpich n1:1,n2:1 alltoall.mpich
  mlx5_fabric max_qp=16 dc=0
  dies_of_refusal openmpi5 n1:4,n2:4 "$LAB/openmpi/alltoall"
  # shellcheck disable=SC2154 # `run` sets it
  equal "$status" 124
  mlx5_fabric max_qp=16 dc=0
  dies_of_refusal mpich n1:4,n2:4 alltoall.mpich
}

test_a_new_fabric_ends_the_ranks_that_a_hung_job_left() {
  start_node n1
  mlx5_fabric max_qp=5
  in_background on n1 verbs rc 5 run 'touch held; sleep 600'
  wait_until test -e held
  mlx5_fabric max_qp=5
  succeeds on n1 verbs rc 5
  stdout_is 'made 5'
}

test_the_checks_of_the_fabric_can_fail() {
  use_ucx
  mlx5_fabric
  rejects dies_of_refusal false
  rejects finishes_over_rdma true
  rejects shim_names qp-limit verbs rc 1
  rejects plan_covers 1 ucx alltoall.openmpi 2 2
  finishes_over_rdma openmpi n1:1,n2:1 alltoall.openmpi
  rejects is_carried_by dc
  rejects is_carried_by ud
  rejects finishes_over_rdma openmpi n1:1,n2:1 env UCX_TLS=tcp,self alltoall.openmpi
  [[ $(<complaint) == *'sent nothing'* ]] || fail 'the job did not finish over TCP'
}

test_silence_does_not_pass_for_absence() {
  run true
  rejects stdout_lacks anything
  rejects stderr_lacks anything
  rejects stdout_is_empty
  rejects stderr_is_empty
}

fails_halfway() {
  false
  echo went on
}

test_a_step_that_fails_ends_the_set_up() {
  exits 1 fails_halfway
  dies bash -c "source '$ROOT/tests/lab/checks.sh'; start_checking; false; echo went on"
  stderr_has 'the set-up failed: false'
  stdout_is_empty
}

test_each_node_has_its_own_name_dev_shm_and_if_asked_home() {
  start_nodes n1,n2
  give_own_home n3
  on n1 touch /dev/shm/mine
  touch shared
  succeeds openmpi n1:1,n2:1,n3:1 sh -c '(hostname; ls /dev/shm | grep mine; ls ~) | xargs'
  stdout_lines 1 'n1 mine shared'
  stdout_lines 1 'n2 shared'
  stdout_lines 1 n3
}

test_one_node_can_have_a_smaller_adapter() {
  start_nodes n1,n2
  mlx5_fabric max_qp=5
  mlx5_node n2 max_qp=3
  succeeds on n1 verbs rc 9
  stdout_has 'made 5'
  succeeds on n2 verbs rc 9
  stdout_has 'made 3'
}

# refuses SETTING ERRNO STEP VALUE...: the last step fails, and none before it.
refuses() {
  mlx5_fabric "$1"
  succeeds verbs "${@:3}"
  stdout_count 1 errno
  stdout_lines 1 "errno $2"
  equal "$(firmware_peak refusals)" 1
}

test_each_limit_is_enforced() {
  refuses max_qp=2 12 rc 3
  refuses reserved_qps=131070 12 rc 3
  refuses cqs=2 12 cq 8 cq 8
  refuses srqs=1 12 srq 8 srq 8
  refuses mkeys=1 12 register 8 register 8
  mlx5_fabric qps=2 qp_status=5
  succeeds verbs rc 3
  stdout_is 'errno 22' 'made 2'
}

test_netlink_gives_the_adapters_count_unless_it_is_taken_away() {
  mlx5_fabric max_qp=10
  succeeds verbs rc 3 run 'qpguard status'
  stdout_has '3 of 10'
  mlx5_fabric max_qp=10 netlink=0
  succeeds verbs rc 3 run 'qpguard status'
  stdout_lacks '3 of 10'
}

test_vmpin_shows_what_the_firmware_has_pinned() {
  mlx5_fabric
  succeeds verbs register $((4 << 20)) run "cat /proc/\$PPID/status"
  equal "$(($(number_after VmPin:$'\t') * 1024))" "$(firmware_peak pinned_bytes)"
  holds "$(firmware_peak pinned_bytes) >> 20 == 4"
}

# star RANKS: one UCX worker on n1, with its peers on n2. Prints n1's QPs when the worker is new and when connected.
star() {
  local rank
  start_nodes n1,n2
  put_script ./count "mlx5-control accounts | jq -c 'select(.node == \"n1\").now | [.ud, .dci, .dct, .rc]'"
  rm -f board
  for ((rank = 1; rank < $1; rank++)); do in_background on n2 ucx-star board $rank "$1" 8 true; done
  on n1 ucx-star board 0 "$1" 8 ./count
  wait
}

# These follow from UCX 1.13's source: two UD transports, 8 DCIs, and an RC QP for each peer.
test_a_ucx_worker_takes_what_its_source_says() {
  mlx5_fabric
  succeeds star 5
  stdout_is '[2,8,1,0]' '[2,8,1,4]'
  UCX_NUM_EPS=257 succeeds star 5
  stdout_is '[2,8,1,0]' '[2,8,1,0]'
}

test_on_ndr_a_ucx_worker_doubles_its_paths() {
  mlx5_fabric ndr=1
  succeeds star 5
  stdout_is '[2,16,1,0]' '[2,16,1,8]'
}
