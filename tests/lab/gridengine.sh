# shellcheck shell=bash
# A real one-host Grid Engine on the host. Its daemons listen on every address, which in `host` is loopback alone.

# with KEY VALUE...: copies a configuration from standard input, with those settings replaced.
with() {
  local script=
  while (($#)); do
    script+="s|^$1[[:space:]].*|$1 $2|;"
    shift 2
  done
  sed "$script s|/var/spool/gridengine/|$SGE_ROOT/|"
}

set_up_gridengine() {
  local host defaults=/usr/share/gridengine
  host=$(hostname -s)
  mkdir -p default/common spooldb qmaster execd
  ln -s /var/lib/gridengine/{bin,lib,util,utilbin} .
  with admin_user none ignore_fqdn true <"$defaults"/default-bootstrap >default/common/bootstrap
  echo "$host" >default/common/act_qmaster
  echo "$host localhost" >default/common/host_aliases
  with mailer /bin/true min_uid 0 min_gid 0 login_shells bash load_report_time 00:00:02 \
    <"$defaults"/default-configuration >global
  spoolinit berkeleydb libspoolb "$SGE_ROOT/spooldb" init
  spooldefaults configuration global
  spooldefaults complexes "$defaults"/util/resources/centry
  spooldefaults usersets "$defaults"/util/resources/usersets
  spooldefaults managers root
  sge_qmaster
  for _ in {1..50}; do qconf -sh && break; sleep 0.2; done
  qconf -as "$host"
  qconf -ssconf | with schedule_interval 0:0:1 flush_submit_sec 1 job_load_adjustments NONE >scheduler
  qconf -Msconf scheduler
  printf '%s %s\n' pe_name mpi slots 99 user_lists NONE xuser_lists NONE start_proc_args NONE \
    stop_proc_args NONE allocation_rule \$fill_up control_slaves TRUE job_is_first_task FALSE \
    urgency_slots min accounting_summary FALSE qsort_args NONE >pe
  qconf -Ap pe
  qconf -sq | with qname all.q hostlist "$host" slots "$1" pe_list mpi load_thresholds NONE shell /bin/sh "${@:2}" >queue
  qconf -Aq queue
  sge_execd
  for _ in {1..150}; do [[ $(qstat -f) =~ lx-[a-z0-9]+\ *$ ]] && return; sleep 0.2; done
  return 1
}

# start_gridengine SLOTS [QUEUE_SETTING VALUE]...: the queue all.q, and the parallel environment mpi.
start_gridengine() {
  ip address add 127.0.0.2/8 dev lo
  export SGE_ROOT=$HOME/sge SGE_CELL=default SGE_QMASTER_PORT=16444 SGE_EXECD_PORT=16445 PATH=/usr/lib/gridengine:$PATH
  mkdir "$SGE_ROOT"
  (cd "$SGE_ROOT" && LD_PRELOAD='' set_up_gridengine "$@" >start.log 2>&1) || { cat "$SGE_ROOT/start.log" && exit 99; }
}
