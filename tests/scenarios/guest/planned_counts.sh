# shellcheck shell=bash
# The planner's figures against the kernel's, on Soft-RoCE.

# planned_qps_are_taken STACK LAUNCHER PROGRAM NODES RANKS_ON_EACH
planned_qps_are_taken() {
  finishes_over_rdma "$2" "$(even_hosts "$4" "$5")" "$3" 1 kernel-qps
  plan_covers $((($(number_after rc=) + $(number_after ud=)) / $4)) "$1" "$3" "$4" "$5"
}

test_open_mpi_over_ucx_takes_the_planned_qps() {
  use_ucx
  planned_qps_are_taken ucx openmpi alltoall.openmpi 2 2
}

test_mpich_takes_the_planned_qps() {
  planned_qps_are_taken ucx mpich alltoall.mpich 3 1
  UCX_NUM_EPS=257 planned_qps_are_taken ucx mpich alltoall.mpich 2 2
}

# needs: slow
test_open_mpi_over_libfabric_takes_the_planned_qps() {
  use_rxm
  planned_qps_are_taken libfabric openmpi alltoall.openmpi 2 2
}

# On Soft-RoCE, jobs on the current UCX hang at exit under its newer protocols, with or without qpguard.
use_older_protocols() {
  export UCX_PROTO_ENABLE=n
}

# needs: slow openmpi
test_open_mpi_5_takes_the_planned_qps() {
  use_ucx
  use_older_protocols
  planned_qps_are_taken ucx openmpi5 "$LAB/openmpi/alltoall" 2 2
}

# needs: slow mpich
test_mpich_5_takes_the_planned_qps() {
  use_older_protocols
  MPIR_CVAR_CH4_NETMOD=ucx planned_qps_are_taken ucx mpich5 "$LAB/mpich/alltoall" 2 2
  use_rxm
  planned_qps_are_taken libfabric mpich5 "$LAB/mpich/alltoall" 2 2
}

# needs: slow mvapich
test_mvapich_4_takes_the_planned_qps() {
  use_older_protocols
  planned_qps_are_taken ucx mvapich4 "$LAB/mvapich/alltoall" 2 2
}

# needs: slow intelmpi
test_intel_mpi_takes_the_planned_qps() {
  FI_PROVIDER=verbs planned_qps_are_taken intelmpi intel_mpi "$LAB/intelmpi/alltoall" 2 2
  show_mellanox_vendor
  FI_PROVIDER=mlx planned_qps_are_taken intelmpi intel_mpi "$LAB/intelmpi/alltoall" 2 2
}
