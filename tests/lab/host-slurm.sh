# shellcheck shell=bash
# A real Slurm on the host. It has no authentication, which is safe only in the loopback-only network of `host`.

# start_slurm NODES CPUS [MORE_CONFIGURATION]: nodes n1, n2 and so on, in the partition `lab`.
start_slurm() {
  local state=$HOME/slurm node
  ip address add 127.0.0.2/8 dev lo # Slurm's name look-up fails with 127.0.0.1 alone
  mkdir -p "$state/saved"
  export SLURM_CONF=$state/slurm.conf
  echo CgroupPlugin=cgroup/v1 >"$state/cgroup.conf"
  cat >"$SLURM_CONF" <<CONF
ClusterName=lab
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation=$state/saved
SlurmdSpoolDir=$state/%n
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/%n.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/%n.log
TmpFS=$state/%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
${3:-}
NodeName=n[1-$1] NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=[16821-$((16820 + $1))] CPUs=$2
PartitionName=lab Nodes=ALL Default=YES State=UP
CONF
  LD_PRELOAD='' slurmctld -c -i
  for ((node = 1; node <= $1; node++)); do mkdir "$state/n$node" && LD_PRELOAD='' slurmd -c -N "n$node"; done
  for _ in {1..300}; do
    [[ $(sinfo -h -t idle -o %D) == "$1" ]] && return
    sleep 0.1
  done
  echo "Slurm did not start" >&2
  exit 99
}
