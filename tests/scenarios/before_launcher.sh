# shellcheck shell=bash
# `qpguard [OPTIONS] mpirun ...` reaches every rank with its options, and keeps what the user sends the ranks.

# Every rank has the change that the option calls for, and the user's own variable.
REACHED='ring ok UCX_NUM_EPS=257 MINE=1'
SHOW=(UCX_NUM_EPS MINE)

set_up() {
  use_ucx
  mlx5_fabric dc=0
  export MINE=1 BEFORE_LAUNCHER='qpguard --max-qps 5'
}

# reaches_all COMMAND...: for four ranks.
reaches_all() {
  succeeds "$@"
  stdout_lines 4 "$REACHED"
}

# beside_the_users_own_forwarding LAUNCHER PROGRAM
beside_the_users_own_forwarding() {
  local ring=("$2" "${SHOW[@]}")
  reaches_all "$1" n1:2,n2:2 -x MINE "${ring[@]}"
  reaches_all "$1" n1:2,n2:2 -x MINE -n 2 "${ring[@]}" : -x MINE -n 2 -H n2:2 "${ring[@]}"
  reaches_all "$1" n1:2,n2:2 -x MINE "${ring[@]}" :
  reaches_all "$1" n1:2,n2:2 --mca mca_base_env_list MINE "${ring[@]}"
  OMPI_MCA_mca_base_env_list=MINE reaches_all "$1" n1:2,n2:2 "${ring[@]}"
  put ./programs "-n 2 -H n1:2 -x MINE ${ring[*]}" "-n 2 -H n2:2 -x MINE ${ring[*]}"
  reaches_all "$1" n1:2,n2:2 --app programs

  reaches_all "$1" n1:2,n2:2 -x MINE -x LD_PRELOAD="$LAB/profiler.so" "${ring[@]}"
  stderr_count 4 'profiler saw MPI_Init'
  reaches_all "$1" n1:2,n2:2 -x MINE -n 2 "${ring[@]}" : -x MINE -x LD_PRELOAD="$LAB/profiler.so" -n 2 -H n2:2 "${ring[@]}"
  stderr_count 2 'profiler saw MPI_Init'

  put .openmpi/mca-params.conf 'mca_base_env_list = MINE'
  reaches_all "$1" n1:2,n2:2 "${ring[@]}"
}

test_open_mpi_4() {
  set_up
  beside_the_users_own_forwarding openmpi ring.openmpi
}

# needs: openmpi
test_open_mpi_5() {
  set_up
  beside_the_users_own_forwarding openmpi5 "$LAB/openmpi/ring"
}

test_hydra() {
  set_up
  reaches_all mpich n1:2,n2:2 ring.mpich "${SHOW[@]}"
  reaches_all mpich n1:2,n2:2 -genvlist MINE ring.mpich "${SHOW[@]}"
  reaches_all mpich n1:2,n2:2 -genv LD_PRELOAD "$LAB/profiler.so" ring.mpich "${SHOW[@]}"
  stderr_count 4 'profiler saw MPI_Init'
}

# needs: root
test_srun() {
  set_up
  start_slurm 2 2
  local srun=(job qpguard --max-qps 5 srun --mpi=pmix --ntasks 4) ring=("$LAB/ring.openmpi" "${SHOW[@]}") listed
  listed=MINE,HOME,TMPDIR,$(compgen -e OMPI_ | paste -s -d ,)
  reaches_all "${srun[@]}" "${ring[@]}"
  reaches_all "${srun[@]}" --export="$listed" "${ring[@]}"
  SLURM_EXPORT_ENV=$listed reaches_all "${srun[@]}" "${ring[@]}"
  reaches_all "${srun[@]}" --export "ALL,LD_PRELOAD=$LAB/profiler.so" "${ring[@]}"
  stderr_count 4 'profiler saw MPI_Init'
  # A user's own preload of the shim must not displace the tool either.
  LD_PRELOAD=$SHIM succeeds srun -n1 --export ALL,LD_PRELOAD=libm.so.6 printenv LD_PRELOAD
  stdout_is libm.so.6
}

test_a_transport_and_strict_reach_the_ranks() {
  set_up
  BEFORE_LAUNCHER='qpguard --strict --transport ud' finishes_over_rdma openmpi n1:2,n2:2 alltoall.openmpi
  is_carried_by ud
  BEFORE_LAUNCHER='qpguard --strict --max-qps 1' exits 125 openmpi n1:2,n2:2 alltoall.openmpi
  stderr_has '--strict stops this job'
  stdout_is_empty
}

test_a_relative_file_is_found_from_the_ranks_folder_and_a_ranks_own_wrapper_has_the_last_word() {
  set_up
  put ./low.toml 'max-qps = 5'
  mkdir elsewhere
  BEFORE_LAUNCHER='qpguard --config low.toml' reaches_all mpich n1:2,n2:2 -wdir elsewhere ring.mpich "${SHOW[@]}"
  succeeds mpich n1:2,n2:2 qpguard --max-qps 1000 ring.mpich UCX_NUM_EPS
  stdout_lines 4 'ring ok UCX_NUM_EPS=unset'
}

test_where_it_can_reach_no_rank_it_says_so() {
  BEFORE_LAUNCHER='qpguard --no-preload' succeeds mpich n1:1 echo ran
  stderr_has 'Put qpguard after the launcher'
}
