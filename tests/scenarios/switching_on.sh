# shellcheck shell=bash
# Each way of switching qpguard on, under each launcher, for a job that dies without it.

SMALL=(max_qp=12 dc=0)
HOSTS=n1:3,n2:3

# is_rescued COMMAND...
is_rescued() {
  mlx5_fabric "${SMALL[@]}"
  finishes_over_rdma "$@"
  stdout_has 'alltoall ok'
  stderr_count 1 'qpguard: over ucx'
  equal "$(firmware_peak refusals)" 0
  equal "$(rendezvous_files)" 0
}

# is_rescued_in_every_way LAUNCHER PROGRAM [ARG...]: the launcher takes a host list, and knows $BEFORE_LAUNCHER.
is_rescued_in_every_way() {
  local launcher=$1 program=("${@:2}")
  mlx5_fabric "${SMALL[@]}"
  dies_of_refusal "$launcher" $HOSTS "${program[@]}"

  is_rescued "$launcher" $HOSTS qpguard "${program[@]}"
  put_script ./job "${program[*]}" true
  is_rescued "$launcher" $HOSTS qpguard ./job
  is_rescued "$launcher" $HOSTS env LD_PRELOAD="$SHIM" "${program[@]}"
  BEFORE_LAUNCHER=qpguard is_rescued "$launcher" $HOSTS "${program[@]}"
}

test_a_c_program_under_open_mpi_4() {
  use_ucx
  is_rescued_in_every_way openmpi alltoall.openmpi
}

test_mpi4py_under_open_mpi_4() {
  use_ucx
  is_rescued_in_every_way openmpi /usr/bin/python3 "$ROOT/tests/programs/alltoall.py"
}

test_fortran_under_open_mpi_4() {
  use_ucx
  is_rescued_in_every_way openmpi alltoall-mpif.openmpi
  is_rescued_in_every_way openmpi alltoall-f08.openmpi
}

test_a_c_program_under_mpich() {
  is_rescued_in_every_way mpich alltoall.mpich
}

test_fortran_under_mpich() {
  is_rescued_in_every_way mpich alltoall-mpif.mpich
  is_rescued_in_every_way mpich alltoall-f08.mpich
}

# needs: openmpi
test_a_c_program_under_open_mpi_5() {
  use_ucx
  is_rescued_in_every_way openmpi5 "$LAB/openmpi/alltoall"
}

# needs: openmpi
test_fortran_under_open_mpi_5() {
  use_ucx
  is_rescued_in_every_way openmpi5 "$LAB/openmpi/alltoall-mpif"
  is_rescued_in_every_way openmpi5 "$LAB/openmpi/alltoall-f08"
}

# needs: openmpi
test_mpi4py_under_open_mpi_5() {
  use_ucx
  is_rescued_in_every_way openmpi5 "$TOOLS/openmpi/bin/python3" "$ROOT/tests/programs/alltoall.py"
}

# needs: mpich
test_mpi4py_under_mpich_5() {
  export MPIR_CVAR_CH4_NETMOD=ucx
  is_rescued_in_every_way mpich5 "$TOOLS/mpich/bin/python3" "$ROOT/tests/programs/alltoall.py"
}

# srun_job HOSTS COMMAND...: for two nodes of three ranks.
srun_job() {
  launch srun --mpi=pmix --nodes 2 --ntasks 6 "${@:2}"
}

# needs: root
test_c_and_mpi4py_under_srun() {
  use_ucx
  mlx5_fabric
  start_slurm 2 3
  is_rescued_in_every_way srun_job alltoall.openmpi
  is_rescued_in_every_way srun_job /usr/bin/python3 "$ROOT/tests/programs/alltoall.py"
}

# needs: root
test_fortran_under_srun() {
  use_ucx
  mlx5_fabric
  start_slurm 2 3
  is_rescued_in_every_way srun_job alltoall-mpif.openmpi
  is_rescued_in_every_way srun_job alltoall-f08.openmpi
}

test_a_job_of_several_programs_is_rescued_when_all_are_under_qpguard() {
  use_ucx
  is_rescued openmpi $HOSTS -n 3 qpguard alltoall.openmpi : -n 3 -H n2:3 qpguard env alltoall.openmpi 1
  BEFORE_LAUNCHER=qpguard is_rescued openmpi $HOSTS -n 3 alltoall.openmpi : -n 3 -H n2:3 alltoall.openmpi 1
  BEFORE_LAUNCHER=qpguard is_rescued mpich $HOSTS -n 2 alltoall.mpich : -n 4 alltoall.mpich 1
}

# needs: root
test_a_heterogeneous_step_is_rescued() {
  mlx5_fabric
  start_slurm 2 3
  # Not PMIx: with it, Slurm 22.05's srun now and then hangs after a heterogeneous step, without qpguard too.
  local step=(--mpi=pmi2 --kill-on-bad-exit -N1 -n3 alltoall.mpich : -N1 -n3 alltoall.mpich 1)
  mlx5_fabric "${SMALL[@]}"
  dies_of_refusal job srun "${step[@]}"
  is_rescued job qpguard srun "${step[@]}"
}

test_a_solvers_own_script_is_reached_where_the_launcher_forwards_the_environment() {
  start_nodes $HOSTS
  put_script ./solver "mpirun.mpich -launcher ssh -launcher-exec $(command -v node-ssh) -hosts $HOSTS alltoall.mpich"
  is_rescued job qpguard ./solver
}

test_a_static_mpi_is_rescued_by_a_guess_and_behind_a_script_is_told_the_option() {
  mlx5_fabric "${SMALL[@]}"
  finishes_over_rdma mpich $HOSTS qpguard alltoall-static.mpich
  stdout_has 'alltoall ok'
  stderr_count 1 'qpguard: if this job uses ucx'

  mlx5_fabric "${SMALL[@]}"
  dies_of_refusal mpich $HOSTS qpguard env alltoall-static.mpich
  stderr_has 'made no decision for this rank' 'qpguard --stack NAME'
  is_rescued mpich $HOSTS qpguard --stack ucx env alltoall-static.mpich
}

test_without_the_shim_a_script_is_rescued_by_a_guess() {
  mlx5_fabric "${SMALL[@]}"
  finishes_over_rdma mpich $HOSTS qpguard --no-preload env alltoall.mpich
  stdout_has 'alltoall ok'
  stderr_count 1 'qpguard: if this job uses ucx'
}

test_a_plain_preload_only_observes_when_the_job_says_so() {
  mlx5_fabric "${SMALL[@]}"
  QPGUARD_MODE=observe LD_PRELOAD=$SHIM dies_of_refusal mpich $HOSTS alltoall.mpich
  stderr_count 1 'observing only'
  stderr_has 'qpguard would use'
  stderr_lacks Using
}
