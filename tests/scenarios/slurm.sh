# shellcheck shell=bash
# Unchanged jobs under the real Slurm, with the hooks installed.

test_the_soft_memlock_limit_is_only_ever_raised() {
  ulimit -l 4096
  local propagation
  for propagation in '' PropagateResourceLimitsExcept=MEMLOCK; do
    ulimit -S -l 64
    start_slurm_with_hooks "$propagation"
    ulimit -S -l 2048
    QPGUARD_MODE=off succeeds srun --propagate=MEMLOCK bash -c 'ulimit -S -l'
    stdout_is 2048
    succeeds srun --propagate=MEMLOCK -n2 bash -c 'ulimit -S -l'
    stdout_is 4096 4096
    succeeds srun bash -c 'ulimit -S -l; echo ${SLURM_RLIMIT_MEMLOCK-unset}'
    stdout_is 4096 unset
    stop_slurm
  done
}
