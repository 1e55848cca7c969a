# shellcheck shell=bash
# Real MPI jobs that die on a small mlx5 adapter, and finish there under the wrapper.

# rescue 'FABRIC_SETTINGS' COMPLAINT LAUNCHER HOSTS PROGRAM: leaves the wrapped job's output for more checks.
rescue() {
  local settings
  read -r -a settings <<<"$1"
  mlx5_fabric "${settings[@]}"
  dies_of_refusal "$3" "$4" "$5"
  either_has "$2"

  mlx5_fabric "${settings[@]}"
  finishes_over_rdma "$3" "$4" qpguard "$5" 1 firmware-qps
  stdout_has 'alltoall ok'
  stderr_count 1 'qpguard: over'
  equal "$(firmware_peak refusals)" 0
}

UCX_COMPLAINT='mlx5dv_devx_obj_create(QP) failed'

test_open_mpi_over_ucx_moves_to_dc() {
  use_ucx
  rescue max_qp=128 "$UCX_COMPLAINT" openmpi n1:8,n2:8 alltoall.openmpi
  stdout_has 'rc=0 ud=32 dc=144'
  is_carried_by dc
}

test_open_mpi_over_ucx_moves_to_ud_on_an_adapter_without_dc() {
  use_ucx
  rescue 'max_qp=10 dc=0' "$UCX_COMPLAINT" openmpi n1:2,n2:2,n3:1 alltoall.openmpi
  stdout_has 'rc=0 ud=10 dc=0'
  is_carried_by ud
}

test_mpich_with_a_short_last_node_is_rescued() {
  rescue 'max_qp=7 dc=0' "$UCX_COMPLAINT" mpich n1:2,n2:1 alltoall.mpich
  stdout_has 'rc=0 ud=6 dc=0'
}

test_openib_with_a_short_last_node_is_rescued() {
  use_openib
  rescue max_qp=20 'failed to create a queue pair' openmpi n1:2,n2:2,n3:1 alltoall.openmpi
  stdout_has 'rc=42 ud=5'
}

# rescue_on_current_ucx LAUNCHER TOOL
rescue_on_current_ucx() {
  rescue 'max_qp=16 dc=0' "$UCX_COMPLAINT" "$1" n1:4,n2:4 "$LAB/$2/alltoall"
  stdout_has 'rc=0 ud=16 dc=0'
}

# needs: openmpi
test_open_mpi_5_over_the_current_ucx_is_rescued() {
  use_ucx
  rescue_on_current_ucx openmpi5 openmpi
}

# needs: slow mpich
test_mpich_5_over_the_current_ucx_is_rescued() {
  export MPIR_CVAR_CH4_NETMOD=ucx
  rescue_on_current_ucx mpich5 mpich
}

# needs: slow mvapich
test_mvapich_4_over_the_current_ucx_is_rescued() {
  rescue_on_current_ucx mvapich4 mvapich
}

# needs: slow intelmpi
test_intel_mpi_over_its_mlx_provider_is_rescued() {
  export FI_PROVIDER=mlx
  rescue 'max_qp=16 dc=0' "$UCX_COMPLAINT" intel_mpi n1:4,n2:4 "$LAB/intelmpi/alltoall"
  stdout_has 'rc=0 '
}

test_an_mpi4py_program_behind_a_shell_script_is_rescued() {
  use_openib
  put_script ./job "exec /usr/bin/python3 '$ROOT/tests/programs/alltoall.py'"
  mlx5_fabric max_qp=7
  dies_of_refusal openmpi n1:1,n2:1 ./job
  stderr_has 'failed to create a queue pair'
  mlx5_fabric max_qp=7
  finishes_over_rdma openmpi n1:1,n2:1 qpguard ./job
  stdout_has 'alltoall ok'
  stderr_has 'over openib'
}

# runs_as_it_does_unwrapped LAUNCHER PROGRAM
runs_as_it_does_unwrapped() {
  finishes_over_rdma "$1" n1:1,n2:1 "$2" 1 firmware-qps
  holds "$(number_after rc=) > 0"
  local unwrapped
  unwrapped=$(<"$STDOUT")
  finishes_over_rdma "$1" n1:1,n2:1 qpguard "$2" 1 firmware-qps
  stdout_is "$unwrapped"
  stderr_is_empty
}

test_with_room_to_spare_nothing_changes_and_nothing_is_said() {
  mlx5_fabric
  runs_as_it_does_unwrapped mpich alltoall.mpich
  use_ucx
  runs_as_it_does_unwrapped openmpi alltoall.openmpi
  use_openib
  runs_as_it_does_unwrapped openmpi alltoall.openmpi
}

# dies_until_wrapped FABRIC LAUNCHER HOSTS PROGRAM
dies_until_wrapped() {
  local fabric
  read -r -a fabric <<<"$1"
  mlx5_fabric "${fabric[@]}"
  dies_of_refusal "${@:2}"
  mlx5_fabric "${fabric[@]}"
  finishes_over_rdma "$2" "$3" qpguard "$4"
  stdout_has 'alltoall ok'
  equal "$(firmware_peak refusals)" 0
}

# needs: slow alone
test_a_job_that_only_its_idle_dc_queue_pairs_push_over_the_limit() {
  allow_for_crowded_cores
  use_ucx
  dies_until_wrapped max_qp=1150 openmpi n1:16,n2:16,n3:16,n4:16 alltoall.openmpi
  is_carried_by dc
}

# needs: openmpi
test_a_job_that_the_second_path_of_ndr_pushes_over_the_limit() {
  export OMPI_MCA_pml=ucx OMPI_MCA_btl=self
  dies_until_wrapped 'max_qp=256 ndr=1' openmpi5 n1:8,n2:8 "$LAB/openmpi/alltoall"
  # With large messages, DC would need 280 too.
  is_carried_by ud
}

test_a_job_for_which_even_dc_is_too_much_gets_ud() {
  use_ucx
  dies_until_wrapped max_qp=64 openmpi n1:8,n2:8 alltoall.openmpi
  is_carried_by ud
}
