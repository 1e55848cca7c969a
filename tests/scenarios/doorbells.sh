# shellcheck shell=bash
# Nodes with too few doorbell pages (UARs) for their ranks, on the mlx5 lab.

# starts COMMAND...: whether a job finishes, with the adapter open in each of its $RANKS ranks on n1. A rank that gets
# no page may go on without the adapter.
starts() {
  JOB_TIMEOUT=${STARTS_TIMEOUT:-60} run "$@"
  # shellcheck disable=SC2154 # `run` sets it
  ((status == 0)) && grep -q 'alltoall ok' "$STDOUT" && ! grep -q 'UCX  ERROR' "$STDOUT" "$STDERR" &&
    (($(mlx5-control accounts | jq --slurp 'map(select(.node == "n1").peak.dct) | add') >= RANKS))
}

# more_ranks_start 'FABRIC' WITHOUT WITH LAUNCHER PROGRAM: the most ranks on a node are WITHOUT, and WITH under qpguard.
more_ranks_start() {
  local fabric RANKS=$(($2 + 1))
  read -r -a fabric <<<"$1"
  mlx5_fabric "${fabric[@]}"
  if STARTS_TIMEOUT=10 starts "$4" "n1:$RANKS,n2:1" "$5"; then fail "$RANKS ranks started without qpguard"; fi
  holds "$(firmware_peak refusals) > 0"

  RANKS=$3
  mlx5_fabric "${fabric[@]}"
  starts "$4" "n1:$RANKS,n2:1" qpguard "$5" || fail "$RANKS ranks did not start under qpguard"
  is_carried_by rc
  stderr_count 1 'qpguard: '
  stderr_has 'qpguard: on n1 an adapter has' PF_LOG_BAR_SIZE
}

# UCX 1.13 does without a third page where it gets none, so up to 8 ranks start by luck, and not 5.
test_twice_as_many_ranks_start() {
  use_ucx
  more_ranks_start uars=16 8 16 openmpi alltoall.openmpi
  stderr_has 'MLX5_SHUT_UP_BF=1 UCX_IB_MLX5_DEVX=n'
  mlx5_fabric uars=24
  finishes_over_rdma openmpi n1:10,n2:1 qpguard alltoall.openmpi
  stderr_has 'MLX5_SHUT_UP_BF=1. '
  equal "$(firmware_peak refusals)" 0
}

test_four_times_as_many_ranks_start_on_an_old_kernel() {
  use_ucx
  more_ranks_start 'uars=36 kernel=504' 4 17 openmpi alltoall.openmpi
  stderr_has 'MLX5_TOTAL_UUARS=2 MLX5_NUM_LOW_LAT_UUARS=0'
}

# needs: mpich
test_more_ranks_start_with_the_current_ucx() {
  more_ranks_start uars=28 7 11 mpich5 "$LAB/mpich/alltoall"
  stderr_has UCX_IB_MMIO_MODE=db
  # A fourth rank starts by luck in one run of ten. A fifth never does, since each open takes 8 pages.
  more_ranks_start 'uars=39 kernel=504' 4 15 mpich5 "$LAB/mpich/alltoall"
}

test_openib_shares_a_page() {
  use_openib
  mlx5_fabric uars=16
  JOB_TIMEOUT=20 dies_of_refusal openmpi n1:4,n2:4 alltoall.openmpi
  mlx5_fabric uars=16
  finishes_over_rdma openmpi n1:4,n2:4 qpguard alltoall.openmpi
  stderr_count 2 'MLX5_TOTAL_UUARS=2 MLX5_NUM_LOW_LAT_UUARS=0'
  equal "$(firmware_peak refusals)" 0
}

test_a_node_says_how_many_ranks_it_can_take() {
  use_ucx
  mlx5_fabric uars=5
  JOB_TIMEOUT=10 run openmpi n1:8,n2:1 qpguard alltoall.openmpi
  stderr_count 1 'has too few doorbell pages (UARs) for this job'
  stderr_has 'node n1 ' 'run at most 5 ranks on this node' PF_LOG_BAR_SIZE
}

test_the_users_own_registers_are_kept() {
  mlx5_fabric uars=24 kernel=504
  MLX5_TOTAL_UUARS=8 succeeds as_rank 8 2 qpguard --dry-run alltoall.mpich
  stdout_lacks MLX5_
  # That job's setting has not shaped what the node remembers of the adapter.
  succeeds as_rank 8 2 qpguard --dry-run alltoall.mpich
  stdout_has MLX5_TOTAL_UUARS=2
}

test_doctor_shows_the_supply_and_the_ranks_that_it_allows() {
  mlx5_fabric uars=512
  run qpguard doctor
  stdout_has 'ok      uar           mlx5_0 has 512 doorbell pages (UARs), enough for 128 ranks over UCX, or 256 under qpguard'
  mlx5_fabric uars=16 kernel=504
  run qpguard doctor
  stdout_has 'warning uar ' 'or 8 under qpguard' PF_LOG_BAR_SIZE
}
