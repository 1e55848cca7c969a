# shellcheck shell=bash
# The sandbox's side of scripts/demo. It fails unless each job does what the text says.

HOSTS=n1:8,n2:8
SMALL=max_qp=128

# show LINES PATTERN: the first lines of the last job's output that match, and what the firmware saw.
show() {
  grep --text --no-filename -E "$2" "$STDERR" "$STDOUT" | sed -n "1,$1p" | fold --spaces --width 120
  echo "-> Exit status ${status:?}. The fuller adapter held $(firmware_peak qps) queue pairs" \
    "and refused $(firmware_peak refusals) more."
}

demo() {
  use_ucx
  echo "Open MPI over UCX, on two nodes of eight ranks. Each node's mock ConnectX adapter has room for 128 queue pairs."

  printf '\n== mpirun ./alltoall\n'
  mlx5_fabric $SMALL
  dies_of_refusal openmpi $HOSTS alltoall.openmpi
  show 1 'UCX  ERROR'

  printf '\n== mpirun qpguard --mode observe ./alltoall\n'
  mlx5_fabric $SMALL
  dies_of_refusal openmpi $HOSTS qpguard --mode observe alltoall.openmpi
  stderr_has '[qp-limit]'
  show 5 '^(qpguard: \[|  (in use|firmware|ruled out|fix) )'

  printf '\n== mpirun qpguard ./alltoall\n'
  mlx5_fabric $SMALL
  finishes_over_rdma openmpi $HOSTS qpguard alltoall.openmpi
  stdout_has 'alltoall ok'
  show 5 '^(qpguard|alltoall)'

  printf '\n== For comparison: mpirun ./alltoall, on adapters with room to spare\n'
  mlx5_fabric
  finishes_over_rdma openmpi $HOSTS alltoall.openmpi
  show 1 ^alltoall
}
