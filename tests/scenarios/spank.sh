# shellcheck shell=bash
# What only the SPANK plugin does, under the real Slurm: its option, and containers.

set_up() {
  site_file "mode = '$1'" 'max-qps = 20'
  mlx5_fabric dc=0
  start_slurm_with spank
}

RING='ring.mpich UCX_NUM_EPS'
STEP="srun --mpi=pmi2 -N3 -n7"

# is_changed_by SCRIPT [SBATCH_OPTION]...
is_changed_by() {
  batch "$@"
  stdout_lines 7 'ring ok UCX_NUM_EPS=257'
}

is_left_alone_by() {
  batch "$@"
  stdout_lines 7 'ring ok UCX_NUM_EPS=unset'
}

# needs: root
test_the_option_lifts_a_sites_observe_for_a_step_or_a_job() {
  set_up observe
  is_left_alone_by "$STEP $RING"
  stderr_count 1 'observing only'
  is_changed_by "$STEP --qpguard=act $RING"
  is_changed_by "$STEP $RING" --qpguard=ACT
  is_changed_by "mpirun.mpich $RING" --qpguard=act
  is_changed_by "#SBATCH --qpguard=act"$'\n'"$STEP --export=NONE $LAB/$RING"
  is_left_alone_by "QPGUARD_MODE=off $STEP $RING" --qpguard=act
}

# needs: root
test_the_option_holds_qpguard_back_and_a_steps_outranks_the_jobs() {
  set_up act
  is_changed_by "$STEP $RING"
  is_left_alone_by "mpirun.mpich $RING" --qpguard=observe
  stderr_count 1 'observing only'
  is_left_alone_by "$STEP --qpguard=observe $RING" --qpguard=act
  is_changed_by "$STEP --qpguard=act $RING" --qpguard=off
  batch 'printenv; srun printenv; mpirun.openmpi printenv' --qpguard=off
  stdout_lacks LD_PRELOAD QPGUARD_
  batch 'srun --qpguard=off printenv'
  stdout_lacks LD_PRELOAD QPGUARD_
}

# needs: root
test_the_option_does_not_undo_a_sites_off() {
  set_up off
  succeeds srun --qpguard=act -n1 printenv
  stdout_lacks LD_PRELOAD QPGUARD_
}

# needs: root
test_the_option_is_in_the_help_and_a_wrong_value_is_refused_at_submission() {
  set_up act
  put_script ./job true
  local client
  for client in srun sbatch salloc; do
    succeeds $client --help
    stdout_has '--qpguard=act|observe|off'
    dies $client --qpguard=on ./job
    stderr_has '--qpguard must be act, observe or off'
  done
}

# needs: root
test_a_container_is_entered_only_if_it_sees_the_shim_the_executable_and_the_site_file() {
  set_up act
  is_changed_by "CONTAINER='mount -t tmpfs tmpfs $PREFIX/share' $STEP $RING"
  local hidden
  for hidden in "$PREFIX/lib" "$PREFIX/bin" /etc; do
    batch "CONTAINER='mount -t tmpfs tmpfs $hidden' LD_PRELOAD=\$LD_PRELOAD:libm.so.6 srun printenv LD_PRELOAD"
    stdout_lines 7 libm.so.6
    stderr_is_empty
  done
  # This shim is the user's own, as from the module.
  CONTAINER="mount -t tmpfs tmpfs $PREFIX" LD_PRELOAD=$SHIM succeeds srun -n1 printenv
  stdout_lacks LD_PRELOAD
  stderr_is_empty
}

# needs: root
test_a_container_runs_even_if_the_plugin_is_listed_too_early() {
  set_up act
  put "$PLUGINS" "$(tac "$PLUGINS")"
  CONTAINER="mount -t tmpfs tmpfs $PREFIX" succeeds srun -n1 echo ran
  stdout_is ran
  stderr_has 'cannot be preloaded'
}

# needs: root
test_a_task_starts_with_the_descriptors_and_signals_that_it_has_without_the_plugin() {
  local expected
  start_slurm_with no-hooks
  exits 7 srun -n1 observe
  expected=$(<"$STDOUT")
  stop_slurm
  start_slurm_with spank
  exits 7 srun -n1 observe
  stdout_is "$expected"
}

# needs: root
test_a_jobs_own_container_that_hides_the_site_file_is_only_observed() {
  use_openib
  mlx5_fabric max_qp=24
  site_file 'mode = "observe"'
  start_slurm_with spank
  mkdir etc
  cp -a /etc/{hosts,passwd,nsswitch.conf,openmpi,libibverbs.d,alternatives} /etc/ld.so.* etc
  put_script ./contained 'mount --bind etc /etc && exec "$@"'
  local ranks=(job srun --mpi=pmix -N2 -n4 unshare --mount ./contained)
  succeeds "${ranks[@]}" ring.openmpi "$QUEUES"
  stdout_lines 4 "ring ok $QUEUES=unset"
  stderr_has 'observing only'
  succeeds "${ranks[@]}" qpguard ring.openmpi "$QUEUES"
  stdout_lacks unset
}
