# shellcheck shell=bash
# Every way of holding qpguard back, also where a hook has put it in already.

# Prints whether it has the shim itself.
SHOW=(sh -c 'grep -q libqpguard /proc/$$/maps && echo with || echo without')

test_the_wrappers_opt_outs_remove_an_inherited_shim_and_keep_other_preloads() {
  export LD_PRELOAD=$SHIM
  succeeds "${SHOW[@]}"
  stdout_is with
  local option
  for option in '--mode=off' '--no-preload'; do
    succeeds qpguard "$option" "${SHOW[@]}"
    stdout_is without
    LD_PRELOAD="libm.so.6 $SHIM:libdl.so.2" succeeds qpguard "$option" printenv LD_PRELOAD
    stdout_is libm.so.6:libdl.so.2
  done
}

test_the_sites_opt_outs_remove_an_inherited_shim() {
  export LD_PRELOAD=$SHIM
  local line
  for line in 'mode = "off"' 'no-preload = true'; do
    site_file '[partition.plain]' "$line"
    SLURM_JOB_PARTITION=plain succeeds qpguard "${SHOW[@]}"
    stdout_is without
    SLURM_JOB_PARTITION=plain succeeds qpguard exports
    stdout_has 'unset LD_PRELOAD;'
  done
}

test_a_fault_in_the_site_file_does_not_undo_an_opt_out() {
  export LD_PRELOAD=$SHIM
  site_file 'mode = off'
  succeeds qpguard --mode off "${SHOW[@]}"
  stdout_is without
  succeeds qpguard --no-preload "${SHOW[@]}"
  stdout_is without
  QPGUARD_MODE=off succeeds qpguard exports
  stdout_is 'unset LD_PRELOAD;'
}

test_off_takes_back_all_that_a_hook_has_set() {
  site_file 'quota = 9'
  eval "$(SLURM_JOB_ID=1 qpguard exports)"
  succeeds printenv
  stdout_has libqpguard QPGUARD_QUOTA QPGUARD_SYSLOG
  succeeds qpguard --mode off printenv
  stdout_lacks LD_PRELOAD QPGUARD_
}

# needs: root
test_a_step_in_a_batch_script_can_opt_out() {
  start_slurm_with task-prolog
  put_script ./show "${SHOW[2]}"
  batch 'srun -n2 ./show'
  stdout_is with with "ended 0"
  batch 'QPGUARD_MODE=off srun -n2 ./show'
  stdout_is without without "ended 0"
  batch 'QPGUARD_MODE=off mpirun.openmpi -n 7 sh -c "./show; :"'
  stdout_lines 7 without
  stdout_has "ended 0"
  batch 'QPGUARD_MODE=off mpirun.mpich -n 7 ./show'
  stdout_lines 7 without
}

test_a_jobs_mode_means_the_same_to_the_hooks_and_the_shim_however_it_is_typed() {
  site_file 'max-qps = 2' 'stack = "ucx"'
  local preloaded=(stand_ins 'n1:1,n2:1' env LD_PRELOAD="$SHIM" start-watcher word) mode
  for mode in OBSERVE Observe $'observe\r' '"observe"' obsrve; do
    QPGUARD_MODE=$mode succeeds "${preloaded[@]}"
    stdout_count 2 UCX_NUM_EPS=unset
    stderr_has "observing only"
    QPGUARD_MODE=$mode succeeds stand_ins n1:1,n2:1 qpguard exports
    stdout_lacks UCX_NUM_EPS=
  done
  stderr_has "QPGUARD_MODE=obsrve is not off, observe or act"
  for mode in OFF ' off'; do
    QPGUARD_MODE=$mode succeeds "${preloaded[@]}"
    stdout_count 2 UCX_NUM_EPS=unset
    stderr_is_empty
  done
  QPGUARD_MODE=ACT succeeds "${preloaded[@]}"
  stdout_count 2 UCX_NUM_EPS=257
}

test_a_ranks_own_wrapper_outranks_the_jobs_mode_also_behind_a_script() {
  mlx5_fabric dc=0
  QPGUARD_MODE=off succeeds mpich n1:2,n2:2 qpguard --max-qps 5 sh -c 'ring.mpich UCX_NUM_EPS'
  stdout_lines 4 'ring ok UCX_NUM_EPS=257'
}

test_no_jobs_mode_undoes_the_sites_off() {
  site_file 'mode = "off"' 'max-qps = 2' 'stack = "ucx"'
  local mode
  for mode in observe act; do
    QPGUARD_MODE=$mode LD_PRELOAD=$SHIM succeeds stand_ins n1:1,n2:1 start-watcher word
    stdout_count 2 UCX_NUM_EPS=unset
    stderr_is_empty
  done
}

test_the_shims_switches_can_be_typed_in_any_case() {
  mlx5_fabric adapters=2
  export LD_PRELOAD=$SHIM
  QPGUARD_SUMMARY=False succeeds verbs rc 1
  stderr_is_empty
  QPGUARD_ROUTE=SPREAD succeeds ranks 2 verbs name 0
  stdout_has mlx5_0 mlx5_1
}
