# shellcheck shell=bash
# Every way of holding qpguard back, also where a hook has put it in already. A musl program shows an inherited shim,
# since it cannot start with one.

test_the_wrappers_opt_outs_remove_an_inherited_shim_and_keep_other_preloads() {
  export LD_PRELOAD=$SHIM
  exits 127 hello.musl
  local option
  for option in '--mode=off' '--no-preload' '--mode=observe'; do
    succeeds qpguard "$option" hello.musl
    stdout_is hello
  done
  for option in '--mode=off' '--no-preload'; do
    LD_PRELOAD="libm.so.6 $SHIM:libdl.so.2" succeeds qpguard "$option" printenv LD_PRELOAD
    stdout_is libm.so.6:libdl.so.2
  done
}

test_the_sites_opt_outs_remove_an_inherited_shim() {
  export LD_PRELOAD=$SHIM
  local line
  for line in 'mode = "off"' 'no-preload = true'; do
    site_file '[partition.plain]' "$line"
    SLURM_JOB_PARTITION=plain succeeds qpguard sh -c hello.musl
    SLURM_JOB_PARTITION=plain succeeds qpguard exports
    stdout_has 'unset LD_PRELOAD;'
  done
}

test_a_fault_in_the_site_file_does_not_undo_an_opt_out() {
  export LD_PRELOAD=$SHIM
  site_file 'mode = off'
  succeeds qpguard --mode off sh -c hello.musl
  succeeds qpguard --no-preload sh -c hello.musl
  QPGUARD_MODE=off succeeds qpguard exports
  stdout_is 'unset LD_PRELOAD;'
}

test_off_takes_back_all_that_a_hook_has_set() {
  site_file 'quota = 9'
  eval "$(SLURM_JOB_ID=1 qpguard exports)"
  succeeds printenv
  stdout_has libqpguard fork-agent QPGUARD_QUOTA QPGUARD_RECORD
  succeeds qpguard --mode off printenv
  stdout_lacks LD_PRELOAD fork-agent QPGUARD_
}

# needs: root
test_a_step_in_a_batch_script_can_opt_out() {
  start_slurm_with_hooks
  batch 'srun -n2 hello.musl'
  stdout_has "ended 127"
  batch 'QPGUARD_MODE=off srun -n2 hello.musl'
  stdout_is hello hello "ended 0"
  batch 'QPGUARD_MODE=off mpirun.openmpi -n 7 sh -c hello.musl'
  stdout_lines 7 hello
  stdout_has "ended 0"
}

test_a_jobs_mode_means_the_same_to_every_hook_however_it_is_typed() {
  site_file 'max-qps = 12' 'stack = "openib"'
  local agent=("$HOOKS/fork-agent" "$PREFIX/bin/qpguard") mode
  for mode in OBSERVE Observe $'observe\r' '"observe"' obsrve; do
    QPGUARD_MODE=$mode succeeds as_rank 4 2 "${agent[@]}" settings.mpich "$QUEUES" LD_PRELOAD
    stdout_is "$QUEUES=unset LD_PRELOAD=$SHIM"
    stderr_has "observing only"
    QPGUARD_MODE=$mode succeeds as_rank 4 2 qpguard exports
    stdout_lacks "$QUEUES"
  done
  stderr_has "QPGUARD_MODE=obsrve is not off, observe or act"
  for mode in OFF ' off'; do
    QPGUARD_MODE=$mode succeeds as_rank 4 2 "${agent[@]}" settings.mpich "$QUEUES" LD_PRELOAD
    stdout_is "$QUEUES=unset LD_PRELOAD=unset"
  done
  QPGUARD_MODE=ACT succeeds as_rank 4 2 "${agent[@]}" printenv "$QUEUES"
  stdout_has S,65536
}

test_a_jobs_observe_reaches_its_own_wrapper_under_the_fork_agent() {
  QPGUARD_MODE=OBSERVE succeeds as_rank 4 2 "$HOOKS/fork-agent" "$PREFIX/bin/qpguard" \
    qpguard --stack openib --max-qps 12 settings.mpich "$QUEUES"
  stdout_is "$QUEUES=unset"
}

test_no_jobs_mode_undoes_the_sites_off() {
  site_file 'mode = "off"'
  local mode
  for mode in observe act; do
    QPGUARD_MODE=$mode succeeds as_rank 4 2 "$HOOKS/fork-agent" "$PREFIX/bin/qpguard" settings.mpich LD_PRELOAD
    stdout_is LD_PRELOAD=unset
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
