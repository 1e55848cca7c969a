# shellcheck shell=bash
# In the sandbox: MPI_Init to MPI_Finalize for 16 ranks of Open MPI over UCX, in each way of switching qpguard on.

ROUNDS=60
HOSTS=n1:8,n2:8

without() { openmpi $HOSTS timed-start.openmpi; }
without_again() { without; }
wrapper() { openmpi $HOSTS qpguard timed-start.openmpi; }
wrapper_with_record() { openmpi $HOSTS qpguard --record runs timed-start.openmpi; }
before_launcher() { BEFORE_LAUNCHER=qpguard without; }
preload() { openmpi $HOSTS -x LD_PRELOAD="$SHIM" timed-start.openmpi; }
switched_on() { job srun --quiet --mpi=pmix --overcommit -N2 -n16 timed-start.openmpi; }
switched_off() { QPGUARD_MODE=off switched_on; }

# compare TITLE BASELINE WAY...: the ways take turns. A run counts by its slowest rank, and a way by its best run, since
# the lab's noise only ever adds.
compare() {
  local round way baseline
  rm -f ./*.times
  for ((round = 0; round < ROUNDS; round++)); do
    for way in "${@:2}"; do $way | sort -n | tail -1 >>"$way.times"; done
  done
  best() { sort -n "$1.times" | sed -n 1p; }
  baseline=$(best "$2")
  for way in "${@:3}"; do
    awk -v title="$1, ${way//_/ }" -v time="$(best "$way")" -v baseline="$baseline" \
      'BEGIN { printf "%-32s %5d ms: %.3f of %d ms without qpguard\n", title, time / 1e3, time / baseline, baseline / 1e3 }'
  done
}

measure() {
  local hook
  install_on_disk
  use_ucx
  mlx5_fabric
  compare mpirun without without_again wrapper wrapper_with_record before_launcher preload
  ((EUID == 0)) || return 0
  listen_to_syslog
  for hook in task-prolog spank; do
    start_slurm_with $hook
    compare "Slurm's $hook" switched_off switched_on
    stop_slurm
  done
}
