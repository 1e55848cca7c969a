# shellcheck shell=bash
# A real Slurm, with a slurmd on each node. It has no authentication, which is safe only in the sandbox's network.

are_nodes_idle() {
  [[ $(sinfo --noheader --states idle --format %D) == "$1" ]]
}

# start_slurm NODES CPUS [CONFIGURATION_LINE]...: nodes n1, n2 and so on, in the partition `lab`.
start_slurm() {
  local state=/run/lab/slurm node
  rm -rf $state
  mkdir -p $state/saved
  export SLURM_CONF=$state/slurm.conf
  echo CgroupPlugin=cgroup/v1 >$state/cgroup.conf
  cat >$SLURM_CONF <<CONF
ClusterName=lab
SlurmctldHost=head(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation=$state/saved
SlurmdSpoolDir=$state/%n
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/%n.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/%n.log
TmpFS=$TMPDIR
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
MailProg=/bin/true
# In a step of fewer nodes than this, Slurm 22.05's PMIx barrier does not wait for the other nodes. Ranks then leave
# MPI_Finalize while a peer still needs their acknowledgement, and UCX's UD transport times out.
TreeWidth=2
$(printf '%s\n' "${@:3}")
NodeName=n[1-$1] Port=[16821-$((16820 + $1))] CPUs=$2
PartitionName=lab Nodes=ALL Default=YES State=UP
CONF
  LD_PRELOAD='' slurmctld -c -i
  for ((node = 1; node <= $1; node++)); do
    mkdir $state/n$node
    start_node n$node
    LD_PRELOAD='' on n$node slurmd -c -N n$node
  done
  wait_until are_nodes_idle "$1"
}

PLUGINS=/run/lab/plugstack.conf

# start_slurm_with no-hooks|task-prolog|spank [CONFIGURATION_LINE]...: three nodes of four CPUs. A task that has a
# shell command in $CONTAINER runs in the mounts that it makes, as under pyxis.
start_slurm_with() {
  local lines=("PlugStackConfig=$PLUGINS" "${@:2}")
  put $PLUGINS "required $LAB/container-plugin.so"
  case $1 in
    task-prolog) lines+=("TaskProlog=$HOOKS/slurm/task-prolog") ;;
    # A site lists it as optional. As required, it fails a scenario by any fault of its own.
    spank) echo "required $PREFIX/libexec/qpguard/spank.so" >>$PLUGINS ;;
  esac
  [[ $1 == no-hooks ]] || lines+=("Prolog=$HOOKS/slurm/prolog" "Epilog=$HOOKS/slurm/epilog")
  start_slurm 3 4 "${lines[@]}"
  export OMPI_MCA_rtc=^hwloc OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
}

has_ended() {
  [[ ! -d /proc/$1 ]]
}

have_steps_ended() {
  ! pgrep --exact slurmstepd >/dev/null
}

stop_slurm() {
  local file pid
  # A step's daemon can outlive its srun, and would then remove the socket of the next Slurm's step of that number.
  wait_until have_steps_ended
  for file in /run/lab/slurm/*.pid; do
    pid=$(<"$file")
    kill -KILL "$pid"
    wait_until has_ended "$pid"
  done
}

# batch SCRIPT [SBATCH_OPTION]...: runs it under bash as a job of 4, 2 and 1 tasks, for the checks to read. Its stdout
# ends with `ended STATUS`.
batch() {
  rm -f batch.out batch.err
  put batch.sh '#!/bin/bash' "$1" 'echo ended $?'
  sbatch --quiet --nodes 3 --ntasks 7 --output batch.out --error batch.err "${@:2}" batch.sh
  wait_until grep -q -s ^ended batch.out
  read_output batch
}
