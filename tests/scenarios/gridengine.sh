# shellcheck shell=bash
# Unchanged jobs under the real Grid Engine, with the hooks installed.

submit_every_kind_of_job() {
  set_queue shell_start_mode posix_compliant
  submit plain job a 'b c'
  submit bash -S /bin/bash job a 'b c'
  submit login -S /bin/bash login
  submit tasks -pe mpi 3 tasks
  submit binary -b y 'echo a; echo b' 'c  d'
  submit direct -b y -shell no /bin/echo 'a  b;' c
  local mode
  for mode in unix_behavior script_from_stdin; do
    wait_until is_queue_empty
    set_queue shell_start_mode $mode
    submit $mode -S /bin/bash job a b
  done
  finish_jobs
}

# needs: root
test_the_starter_starts_every_kind_of_job_as_grid_engine_does() {
  put ./job '#!/bin/dash' "echo \"shell \$(readlink /proc/\$\$/exe) arguments \$# \$2\""
  put ./tasks 'qrsh -inherit -nostdin head "echo one;" echo two' 'qrsh -inherit -nostdin -noshell head /bin/echo "a;" b'
  put ./login 'shopt -q login_shell && echo login'
  start_gridengine
  submit_every_kind_of_job
  stdout_has $'login\n' $'a\nb c d' 'a  b; c' $'one\ntwo' '/bash arguments 2 b c'
  local unwrapped
  unwrapped=$(<"$STDOUT")
  add_gridengine_hooks
  submit_every_kind_of_job
  stdout_is "$unwrapped"
}

has_contexts_or_none() {
  grep -q -s err=26 "$1.err" || [[ $(grep -c -s granted "$1.out") == 16 ]] ||
    ! qstat -j "$1" &>/dev/null # it has ended in some other way, which the checks will show
}

# Two jobs of 16 ranks hold their contexts at once, and then end.
run_two_psm_jobs() {
  local name
  touch "$PSM_HOLD"
  for name in first second; do
    LD_PRELOAD='' submit $name -pe mpi 16 job
    wait_until has_contexts_or_none $name
  done
  read_output '*'
  qdel first second >/dev/null || true # a job that was refused may have ended
  wait_until is_queue_empty
  rm ./*.out ./*.err
}

# needs: root
test_a_second_psm_job_starts() {
  psm_node qib 48 16
  put ./job "export LD_PRELOAD=\$LD_PRELOAD:$LD_PRELOAD PATH=$PATH" \
    'mpirun.openmpi --mca rtc ^hwloc --bind-to none --mca pml cm --mca mtl psm -x PSM_DEVICES=self,shm,ipath alltoall.openmpi'
  start_gridengine
  run_two_psm_jobs
  stdout_count 16 granted
  stderr_has err=26

  psm_node qib 48 16
  add_gridengine_hooks
  run_two_psm_jobs
  stdout_count 32 granted
  stderr_lacks err=26
}

# needs: root
test_jobs_and_the_queue_survive_a_broken_installation() {
  start_gridengine
  add_gridengine_hooks
  local fault
  for fault in "${INSTALLATION_FAULTS[@]}"; do
    break_installation "$fault"
    submit job -b y echo ran
    finish_jobs
    stdout_lines 1 ran
  done
}

are_running() {
  [[ $(qstat -s r | grep -c all.q) == "$1" ]]
}

# needs: root
test_jobs_queue_for_contexts_as_a_consumable() {
  start_gridengine
  succeeds "$HOOKS/gridengine/add-contexts" 8 head
  submit first -pe mpi 6 -b y sleep 60
  submit large -pe mpi 6 -b y sleep 60
  submit small -pe mpi 2 -b y sleep 60
  wait_until are_running 2
  succeeds qstat -s p
  stdout_has ' large '
  stdout_lacks ' small '
}

# needs: root
test_the_starter_raises_the_memlock_limit_and_follows_the_accounts_override() {
  ulimit -l 4096
  ulimit -S -l 64
  start_gridengine
  add_gridengine_hooks
  site_file '[account.physics]' 'mode = "off"'
  # shellcheck disable=SC2016 # the job expands it
  put ./job 'echo $SGE_ACCOUNT $(ulimit -S -l) ${LD_PRELOAD-none}'
  submit first -A chemistry job
  submit second -A physics job
  finish_jobs
  stdout_has "chemistry 4096 $SHIM" 'physics 64 none'
}
