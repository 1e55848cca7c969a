# shellcheck shell=bash
# In the sandbox: how much larger an all-to-all job can be on a small mlx5 adapter, once it is wrapped.

# try MAX_QP RANKS_ON_EACH NODES LAUNCHER COMMAND...
try() {
  mlx5_fabric max_qp="$1"
  run "$4" "$(even_hosts "$3" "$2")" "${@:5}"
  local outcome=dies
  if ((${status:?} == 124)); then outcome='runs out of time'; fi
  if grep -q -a 'alltoall ok' "$STDOUT"; then outcome=finishes; fi
  echo "${*:4}, $1 QPs, $(($2 * $3)) ranks: $outcome, with at most $(firmware_peak qps) QPs on a node"
}

# compare MAX_QP RANKS_ON_EACH LAUNCHER PROGRAM WRAPPED_NODES: unwrapped on 2 and 3 nodes, and then wrapped.
compare() {
  try "$1" "$2" 2 "$3" "$4"
  try "$1" "$2" 3 "$3" "$4"
  try "$1" "$2" "$5" "$3" qpguard "$4"
}

measure() {
  export JOB_TIMEOUT=300
  compare 80 4 mpich alltoall.mpich 16
  use_ucx
  compare 80 4 openmpi alltoall.openmpi 16
  use_openib
  compare 40 2 openmpi alltoall.openmpi 10
}
