# shellcheck shell=bash
# Runs in the guest: the largest all-to-all job, at two ranks a node, that finishes on a small adapter.
export JOB_TIMEOUT=300

# try LAUNCHER PROGRAM MAX_QP NODES [WRAPPER]
try() {
  reset_lab
  small_adapter "$3"
  local outcome=dies
  [[ $("$1" "$(seq -s, -f n%g:2 "$4")" "${@:5}" "$2") == *"alltoall ok"* ]] && outcome=finishes
  echo "$1, $3 QPs, $(($4 * 2)) ranks, ${5:-bare}: $outcome"
}

for nodes in 2 3; do try openmpi_openib alltoall.openmpi 40 $nodes; done
try openmpi_openib alltoall.openmpi 40 8 qpguard
for nodes in 2 3; do try mpich_ucx alltoall.mpich 12 $nodes; done
try mpich_ucx alltoall.mpich 12 8 qpguard
