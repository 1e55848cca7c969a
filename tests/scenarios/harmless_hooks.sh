# shellcheck shell=bash
# shellcheck disable=SC2016 # the jobs expand these
# Ordinary jobs under the real schedulers give with the hooks what they give without.

# Its lines are sorted, since tasks print in any order.
last_output() {
  sort "$STDOUT"
  echo "--- stderr"
  grep -v -E -e "$HARMLESS_NOISE" "$STDERR" | sort || true
}

# is_unharmed CHECK: the function runs a job and checks it. It does so with no hooks, and then with each kind in each
# mode, where the job must print the same. The site's adapters are too small for any job.
is_unharmed() {
  local expected hook mode
  start_slurm_with no-hooks
  "$1"
  expected=$(last_output)
  for hook in ${KINDS:-task-prolog spank}; do
    stop_slurm
    start_slurm_with "$hook"
    for mode in observe act; do
      install_product
      site_file "mode = '$mode'" 'max-qps = 1' "${SITE_LINES[@]}"
      succeeds srun -n1 printenv LD_PRELOAD
      stdout_is "$SHIM"
      "$1"
      equal "$(last_output)" "$expected"
    done
  done
}

mpirun_with_a_path() {
  put_script elsewhere/app 'echo found'
  batch 'mpirun.openmpi --path elsewhere app'
  stdout_lines 7 found
}

# needs: root
test_a_program_that_mpirun_finds_by_its_path_option() {
  is_unharmed mpirun_with_a_path
}

unlinked_profiler() {
  local tool=$LAB/unlinked-profiler.so
  exits 127 env LD_PRELOAD="$tool" bash -c :
  batch "export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp
    srun --mpi=pmix --export=ALL,LD_PRELOAD=$tool $LAB/ring.openmpi
    mpirun.openmpi -x LD_PRELOAD=$tool ring.openmpi"
  stdout_lines 14 profiled
  stdout_has 'ended 0'
}

# needs: root
test_a_profiler_that_only_an_mpi_program_can_load() {
  is_unharmed unlinked_profiler
}

broken_library_path() {
  put libraries/libc.so.6 'not a library'
  succeeds srun -n2 --export=LD_LIBRARY_PATH="$PWD/libraries" "$LAB/hello.musl-static"
  stdout_is hello hello
}

# needs: root
test_a_library_path_with_which_no_dynamic_program_starts() {
  is_unharmed broken_library_path
}

exported_tool() {
  batch 'srun -n1 --export=ALL,LD_PRELOAD=libm.so.6 grep -c -m1 libm.so /proc/self/maps
    srun -n1 --export ALL,LD_PRELOAD=libm.so.6 grep -c -m1 libm.so /proc/self/maps
    SLURM_EXPORT_ENV=ALL,LD_PRELOAD=libm.so.6 srun -n1 grep -c -m1 libm.so /proc/self/maps
    LD_PRELOAD=$LD_PRELOAD:libm.so.6 srun -n1 grep -c -m1 libm.so /proc/self/maps'
  stdout_is 1 1 1 1 'ended 0'
}

# needs: root
test_a_tool_that_srun_is_told_to_preload() {
  is_unharmed exported_tool
}

foreign_programs() {
  batch 'hello.musl; srun hello.musl; mpirun.openmpi hello.musl; mpirun.mpich hello.musl
    observe.asan >/dev/null; echo asan $?'
  stdout_lines 22 hello
  stdout_has 'asan 7'
}

# needs: root
test_programs_on_musl_or_under_address_sanitizer() {
  is_unharmed foreign_programs
}

# The first job queues the second. The package is removed before that one starts.
queued_job() {
  rm -f second.*
  put second.sh '#!/bin/bash' 'mpirun.openmpi echo ran' 'srun echo ran' 'echo ended $?'
  batch 'sbatch --parsable --hold -N3 -n7 --output second.out --error second.err second.sh'
  rm -r "${PREFIX:?}"/{bin,lib}
  scontrol release "$(head -1 "$STDOUT")"
  wait_until grep -q -s ^ended second.out
  read_output second
  stdout_lines 14 ran
}

# needs: root
test_a_job_that_another_has_queued_before_the_package_was_removed() {
  is_unharmed queued_job
}

# Such a container inherits LD_PRELOAD, and no hook stands between. So the loader warns, and that alone is left out.
mpirun_in_a_container() {
  put_script ./container "exec unshare --mount sh -c 'mount -t tmpfs tmpfs $PREFIX && exec \"\$@\"' - \"\$@\""
  batch './container mpirun.openmpi --mca ras ^slurm --oversubscribe -n 4 echo ran'
  stdout_lines 4 ran
  sed -i '/libqpguard.so. from LD_PRELOAD cannot be preloaded/d' "$STDERR"
}

# needs: root
test_mpirun_inside_a_container_that_lacks_our_files() {
  is_unharmed mpirun_in_a_container
}

steps_in_a_container() {
  local hide="mount -t tmpfs tmpfs $PREFIX"
  batch "export CONTAINER='$hide'; srun sh -c 'echo \${LD_PRELOAD-none}'"
  stdout_lines 7 none
}

# needs: root
test_a_container_of_sruns_needs_the_plugin_in_place_of_the_task_prolog() {
  start_slurm_with task-prolog
  CONTAINER="mount -t tmpfs tmpfs $PREFIX" run srun -n1 echo ran
  stdout_is_empty
  stderr_has 'TaskProlog failed'
  stop_slurm
  KINDS=spank is_unharmed steps_in_a_container
}

hostname_at_each_size() {
  succeeds sh -c 'srun -w n1 hostname; srun -N3 -n3 hostname; srun -N3 -n7 hostname; srun -N3 -n300 --overcommit hostname'
  equal "$(wc -l <"$STDOUT")" 311
}

# needs: root
test_hostname_prints_nothing_more() {
  mlx5_fabric
  is_unharmed hostname_at_each_size
}

# needs: root
test_hostname_prints_nothing_more_where_the_hooks_decide_and_are_strict() {
  mlx5_fabric
  SITE_LINES=('stack = "openib"' 'strict = true')
  is_unharmed hostname_at_each_size
}

test_a_profiler_stops_none_of_grid_engines_hooks() {
  local tool=$LAB/unlinked-profiler.so hook
  # This release drops a job's LD_PRELOAD, and others can be set to keep it. So the hooks are run by hand here.
  export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self OMPI_MCA_ess_singleton_isolated=1 JOB_ID=1 SGE_JOB_SPOOL_DIR=$PWD
  put config no_shell=1
  succeeds env LD_PRELOAD="$tool" "$HOOKS/gridengine/starter" ring.openmpi LD_PRELOAD
  stdout_has profiled "LD_PRELOAD=$SHIM:$tool"
  for hook in prolog epilog; do
    succeeds env LD_PRELOAD="$tool" "$HOOKS/gridengine/$hook"
  done
}
