# shellcheck shell=bash
# Debian's own MPI programs die under a limit, and under the wrapper give the results of an unlimited run.

# gives_the_same_results 'FABRIC_SETTINGS' RESULTS_FUNCTION HOSTS COMMAND...: leaves the results on stdout.
gives_the_same_results() {
  local settings unlimited
  read -r -a settings <<<"$1"
  use_ucx
  mlx5_fabric
  finishes_over_rdma openmpi "$3" "${@:4}"
  unlimited=$($2)

  mlx5_fabric "${settings[@]}"
  dies_of_refusal openmpi "$3" "${@:4}"

  mlx5_fabric "${settings[@]}"
  finishes_over_rdma openmpi "$3" qpguard "${@:4}"
  stderr_count 1 'qpguard: over ucx'
  equal "$(firmware_peak refusals)" 0
  $2 >results
  succeeds cat results
  stdout_is "$unlimited"
}

# Temperature, energies and pressure at every tenth step.
lammps_results() {
  awk '/^Loop time/ { exit } /^ *Step/ { is_table = 1 } is_table' "$STDOUT"
}

test_lammps_melts_a_crystal_over_dc() {
  put_lammps_input ./melt 8 30
  gives_the_same_results max_qp=96 lammps_results n1:8,n2:8 lmp -in melt -log none
  holds "$(wc -l <"$STDOUT") == 5"
  is_carried_by dc
}

# All of the summary that is not a time or a rate. hpcc appends to its file, so this removes it.
hpcc_results() {
  sed -n '/^Begin of Summary/,$p' hpccoutf.txt |
    grep -E '^(Success|CommWorldProcs|HPL_(N|RnormI|Anorm.|Xnorm.|BnormI)|PTRANS_residual|MPIFFT_maxErr|.*_Errors)='
  rm hpccoutf.txt
}

test_hpcc_passes_its_own_checks_over_ud() {
  # One value a line, after two lines of title. It solves 120 equations in blocks of 20, on a grid of 2 by 2 ranks.
  put ./hpccinf.txt title title unused 8 1 120 1 20 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 PTRANS 0 0 0 0
  gives_the_same_results 'max_qp=7 dc=0' hpcc_results n1:2,n2:2 hpcc
  stdout_has Success=1 HPL_N=120 HPL_RnormI= MPIRandomAccess_Errors=0
  is_carried_by ud
}
