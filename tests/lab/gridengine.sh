# shellcheck shell=bash
# A real one-host Grid Engine. Its daemons listen on every address, which is safe only in the sandbox's network.

# with KEY VALUE...: copies a configuration from standard input, with those settings replaced.
with() {
  local script=
  while (($#)); do
    script+="s|^$1[[:space:]].*|$1 $2|;"
    shift 2
  done
  sed "$script s|/var/spool/gridengine/|$SGE_ROOT/|"
}

is_queue_ready() {
  [[ $(qstat -f) =~ lx-[a-z0-9]+\ *$ ]]
}

set_up_gridengine() {
  local defaults=/usr/share/gridengine
  mkdir -p default/common spooldb qmaster execd
  ln -s /var/lib/gridengine/{bin,lib,util,utilbin} .
  with admin_user none ignore_fqdn true <$defaults/default-bootstrap >default/common/bootstrap
  echo head >default/common/act_qmaster
  echo head localhost >default/common/host_aliases
  with mailer /bin/true min_uid 0 min_gid 0 login_shells bash load_report_time 00:00:02 \
    <$defaults/default-configuration >global
  spoolinit berkeleydb libspoolb "$SGE_ROOT/spooldb" init
  spooldefaults configuration global
  spooldefaults complexes $defaults/util/resources/centry
  spooldefaults usersets $defaults/util/resources/usersets
  spooldefaults managers root
  sge_qmaster
  wait_until qconf -sh
  qconf -as head
  qconf -ssconf | with schedule_interval 0:0:1 flush_submit_sec 1 job_load_adjustments NONE >scheduler
  qconf -Msconf scheduler
  printf '%s %s\n' pe_name mpi slots 99 user_lists NONE xuser_lists NONE start_proc_args NONE \
    stop_proc_args NONE allocation_rule \$fill_up control_slaves TRUE job_is_first_task FALSE \
    urgency_slots min accounting_summary FALSE qsort_args NONE >pe
  qconf -Ap pe
  qconf -sq | with qname all.q hostlist head slots 48 pe_list mpi load_thresholds NONE shell /bin/sh >queue
  qconf -Aq queue
  sge_execd
  wait_until is_queue_ready
}

# The queue all.q with 48 slots, and the parallel environment mpi.
start_gridengine() {
  export SGE_ROOT=/run/lab/sge SGE_CELL=default SGE_QMASTER_PORT=16444 SGE_EXECD_PORT=16445
  export PATH=/usr/lib/gridengine:$PATH
  mkdir $SGE_ROOT
  cd $SGE_ROOT || return
  LD_PRELOAD='' succeeds set_up_gridengine
  cd "$HOME" || return
}

# set_queue SETTING VALUE
set_queue() {
  succeeds qconf -mattr queue "$1" "$2" all.q
}

add_gridengine_hooks() {
  set_queue starter_method "$HOOKS/gridengine/starter"
  set_queue prolog "$HOOKS/gridengine/prolog"
  set_queue epilog "$HOOKS/gridengine/epilog"
}

# submit NAME QSUB_ARGUMENT...: the job writes NAME.out and NAME.err.
submit() {
  qsub -cwd -V -o "$1.out" -e "$1.err" -N "$@" >/dev/null
}

is_queue_empty() {
  [[ -z $(qstat) ]]
}

# Waits for all jobs, and gives the checks what they printed. A hook that fails would put the queue in error.
finish_jobs() {
  wait_until is_queue_empty
  is_queue_ready || fail "the queue is in error"
  succeeds sh -c 'tail --verbose --lines 99 *.out; cat *.err >&2; rm *.out *.err'
}
