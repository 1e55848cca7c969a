# shellcheck shell=bash
# The guest's side of scripts/demo. It fails unless each job does what the text says.
set -uo pipefail
hosts=n1:3,n2:3
small_adapter 40

# act TITLE dies|finishes EXPECTED COMMAND...: runs a job and shows the lines that matter.
act() {
  printf '\n== %s\n' "$1"
  local output outcome=finishes
  output=$("${@:4}") || outcome=dies
  grep -E '^(A process failed|qpguard|alltoall|  [a-z])' <<<"$output" | fold --spaces --width 120
  echo "-> the job $outcome"
  [[ $outcome == "$2" && $output == *"$3"* ]] || { echo "demo: expected '$3' in:" && echo "$output" && exit 1; }
}

echo "Two nodes of three ranks. Each node's adapter has room for 40 queue pairs, and the job wants 51."
act "mpirun ./alltoall" dies "failed to create a queue pair" openmpi_openib $hosts alltoall.openmpi
PRELOAD=$TARGET/libqpguard.so act "mpirun -x LD_PRELOAD=libqpguard.so ./alltoall" dies "[qp-limit]" \
  openmpi_openib $hosts alltoall.openmpi
act "mpirun qpguard ./alltoall" finishes "alltoall ok" openmpi_openib $hosts qpguard alltoall.openmpi
echo "   rc and ud are the kernel's own counts of queue pairs, over both nodes."
reset_lab
act "For comparison: mpirun ./alltoall, on an adapter with room to spare" finishes "alltoall ok" \
  openmpi_openib $hosts alltoall.openmpi
