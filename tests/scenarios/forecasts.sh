# shellcheck shell=bash
# `plan --from` and `--peers`, held against real runs.

# record_runs 'SIZES' COMMAND...: with four ranks on a node, and the words in $FOR_UCX before qpguard.
record_runs() {
  local ranks settings
  read -r -a settings <<<"env ${FOR_UCX:-}"
  for ranks in $1; do
    mlx5_fabric
    finishes_over_rdma openmpi "$(even_hosts $((ranks / 4)) 4)" "${settings[@]}" qpguard --record runs "${@:2}"
  done
}

# predicts_64_ranks GROWTH COMMAND...
predicts_64_ranks() {
  local real predicted memory memlock pinned
  use_ucx
  FOR_UCX=UCX_TLS=rc,sm,self record_runs '8 16 24' "${@:2}"
  succeeds qpguard plan --json --from runs --ranks 64 --nodes 16
  json_is .measured.growth "\"$1\""
  predicted=$(json .measured.qps_per_node)
  memory=$(json .measured.memory_bytes_per_node)
  memlock=$(json .measured.memlock_bytes)

  mlx5_fabric
  allow_for_crowded_cores
  finishes_over_rdma openmpi "$(even_hosts 16 4)" env UCX_TLS=rc,sm,self "${@:2}"
  is_carried_by rc
  real=$(firmware_peak qps)
  pinned=$(firmware_peak pinned_bytes)
  echo "$2: $predicted QPs predicted and $real taken; $memory bytes predicted and $pinned pinned"
  holds "100 * $memory <= 115 * $pinned && 100 * $memory >= 85 * $pinned"
  # A node's four ranks are nearly alike.
  holds "400 * $memlock <= 125 * $pinned && 400 * $memlock >= 95 * $pinned"
  holds "100 * $predicted <= 115 * $real && 100 * $predicted >= 95 * $real"
}

# needs: alone
test_a_ring_is_predicted() {
  predicts_64_ranks constant ring.openmpi
}

# needs: alone
test_a_hypercube_is_predicted() {
  predicts_64_ranks logarithmic hypercube.openmpi
}

# needs: alone
test_an_all_to_all_is_predicted() {
  predicts_64_ranks linear alltoall.openmpi
}

# needs: alone
test_lammps_is_predicted() {
  put_lammps_input ./melt 12 3
  predicts_64_ranks square-root lmp -in melt -log none -screen none
}

test_with_the_printed_peers_a_ring_keeps_its_transport() {
  local hosts=n1:6,n2:6,n3:6,n4:6
  use_ucx
  record_runs '8 12' ring.openmpi
  mlx5_fabric max_qp=160
  dies_of_refusal openmpi $hosts alltoall.openmpi
  mlx5_fabric max_qp=160
  finishes_over_rdma openmpi $hosts qpguard ring.openmpi
  stderr_has 'large-job mode'
  is_carried_by dc

  succeeds qpguard plan --from runs --ranks 24 --nodes 4 --max-qps 160 -- ring.openmpi
  stdout_has 'It fits as it ran' '210 of 160' --peers=2
  line_to_paste
  mlx5_fabric max_qp=160
  finishes_over_rdma openmpi $hosts "${PASTED[@]}"
  stdout_count 24 'ring ok'
  stderr_is_empty
  holds "$(firmware_peak sent_on_rc) > 0 && $(firmware_peak refusals) == 0"
}

test_an_all_to_all_that_will_not_fit_gets_a_line_with_which_it_does() {
  local hosts=n1:4,n2:4,n3:4,n4:4,n5:4
  use_openib
  record_runs '8 12 16' alltoall.openmpi
  mlx5_fabric max_qp=180
  dies_of_refusal openmpi $hosts alltoall.openmpi
  succeeds qpguard plan --json --from runs --ranks 20 --max-qps 180
  json_is '[.verdict, .measured.growth, .measured.qps_per_node == .before.qps_per_node]' '["changed", "linear", true]'
  succeeds qpguard plan --from runs --ranks 20 --max-qps 180 -- alltoall.openmpi
  line_to_paste
  mlx5_fabric max_qp=180
  finishes_over_rdma openmpi $hosts "${PASTED[@]}"
}

test_a_forecast_allows_for_ucxs_own_change_of_transport() {
  local predicted
  use_ucx
  local FOR_UCX='UCX_RC_MLX5_MAX_NUM_EPS=14 UCX_RC_VERBS_MAX_NUM_EPS=14'
  record_runs '8 12' alltoall.openmpi
  succeeds qpguard plan --from runs --ranks 20
  stdout_has 'above 14 ranks the library turns to DC' 'needs no --peers'
  predicted=$(number_after '-]')
  record_runs 20 alltoall.openmpi
  is_carried_by dc
  equal "$predicted" "$(firmware_peak qps)"
}

# A worker that connects to each rank on another node twice, as NCCL does.
worker() {
  local rank pids=()
  for rank in 0 1; do
    TORCHELASTIC_RUN_ID=none MASTER_ADDR=head MASTER_PORT=29500 WORLD_SIZE=$1 GROUP_WORLD_SIZE=$(($1 / 2)) RANK=$rank \
      LOCAL_RANK=$rank LOCAL_WORLD_SIZE=2 qpguard --record runs verbs rc $((2 * ($1 - 2))) \
      run "touch $1.$rank; until [ -e $1.0 -a -e $1.1 ]; do sleep 0.02; done" &
    pids+=($!)
  done
  wait_for_all "${pids[@]}"
}

test_a_verbs_program_that_qpguard_has_no_model_of_is_predicted() {
  mlx5_fabric max_qp=4000
  worker 4
  exits 2 qpguard plan --from runs --ranks 512
  stderr_has 'two or more sizes, and all have 4 ranks'
  worker 8
  worker 32
  succeeds qpguard plan --json --from runs/* --ranks 512
  json_is '[.verdict, .measured.qps_per_node, .limit.qps, .measured.extrapolation]' '["fits", 2040, 4000, 16]'
  exits 1 qpguard plan --from runs --ranks 512 --memlock 2M
  stdout_has 'of 2 MiB' 'It does not fit as it ran'
  exits 2 qpguard plan --from runs --ranks 512 --transport dc
  stderr_has 'the runs did not use dc'
  exits 1 qpguard plan --from runs --ranks 1024
  stdout_has '4,088 of 4,000' '32.0 times the largest run' 'It does not fit as it ran'
}

# plan_as_if_runs_had JQ_CHANGE OPTION...
plan_as_if_runs_had() {
  jq --compact-output "$1" runs/* >changed
  run qpguard plan --from changed --ranks 16 "${@:2}" -- alltoall.openmpi
}

test_a_forecast_goes_by_the_runs_limits_and_not_by_this_machines() {
  local low=$((64 << 20))
  use_ucx
  record_runs '8 12' alltoall.openmpi

  mlx5_fabric memlock=$((8 << 20))
  succeeds qpguard plan --from runs --ranks 16 --max-qps 100
  stdout_has 'It does not fit as it ran' UCX_NUM_EPS
  stdout_lacks 'locked memory' --memlock

  plan_as_if_runs_had ".memlock_bytes.limit = $low"
  stdout_count 2 '64 MiB of locked memory for each rank'
  stdout_has 'uses short receive queues'
  stdout_lacks "this shell's"
  plan_as_if_runs_had ".memlock_bytes.limit = $low" --json
  json_is '[.verdict, .limit.memlock_bytes, .measured.memlock_bytes > 1e8]' "[\"changed\", $low, true]"

  plan_as_if_runs_had ".hard_memlock_bytes = .memlock_bytes | .memlock_bytes.limit = $low"
  stdout_has 'It fits as it ran'

  plan_as_if_runs_had ".memory_bytes.limit = 4 * $low"
  stdout_has --max-memory=256M
  line_to_paste
  mlx5_fabric
  finishes_over_rdma openmpi "$(even_hosts 4 4)" "${PASTED[@]}"
  holds "$(firmware_peak pinned_bytes) <= 4 * $low"
}

test_the_summary_gives_the_limits_and_the_peers() {
  use_ucx
  mlx5_fabric max_qp=1000
  succeeds openmpi n1:2,n2:2,n3:2,n4:2 qpguard --summary hypercube.openmpi
  stderr_count 4 "It took $(firmware_peak qps) of the 1,000 queue pairs"
  stderr_count 4 'more than 2 ranks on other nodes, which implies --peers=3'
  succeeds mpich n1:2,n2:2 qpguard --summary ring.mpich
  stderr_count 2 '--peers would save nothing'
}

test_peers_are_no_ground_to_leave_alone_an_mpi_that_connects_at_its_start() {
  use_ucx
  mlx5_fabric max_qp=24 dc=0
  dies_of_refusal mpich n1:3,n2:3,n3:3 ring.mpich
  mlx5_fabric max_qp=24 dc=0
  finishes_over_rdma mpich n1:3,n2:3,n3:3 qpguard --peers 2 ring.mpich
  is_carried_by ud

  local plan=(qpguard plan --json --ranks 3584 --nodes 128 --stack openib --max-qps 65000 --peers 6)
  succeeds "${plan[@]}"
  json_is '[.verdict, .before.qps_per_node]' "[\"fits\", $((28 * (4 * 6 + 5)))]"
  OMPI_MCA_mpi_preconnect_all=1 run "${plan[@]}"
  json_is .before.qps_per_node 398412
}

test_a_job_that_understates_its_peers_is_told_a_line_that_finishes_it() {
  use_ucx
  mlx5_fabric max_qp=16 dc=0
  dies_of_refusal openmpi n1:2,n2:2,n3:2,n4:2 qpguard --peers 1 alltoall.openmpi
  stderr_has '[qp-limit]' '--peers=8 alltoall.openmpi'
  mlx5_fabric max_qp=16 dc=0
  # shellcheck disable=SC2046 # the words of the line
  finishes_over_rdma openmpi n1:2,n2:2,n3:2,n4:2 $(grep -o -m1 -P 'mpirun -n 8 \Kqpguard [^`]*' "$STDERR")
}
