# shellcheck shell=bash
# The real launchers, in the sandbox and in the guest. Each takes a host list such as n1:3,n2:2, then the command.

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export HWLOC_PLUGINS_PATH=/nonexistent # they take a fifth of a job's time, and find nothing here

# job COMMAND...: a job that has run out of something may hang, so each has a time limit. Past it the status is 124,
# even for a launcher that had to be killed.
job() {
  local limit=${JOB_TIMEOUT:-120} start=$SECONDS result=0
  timeout --kill-after 5 "$limit" "$@" </dev/null || result=$?
  if ((result != 0 && SECONDS - start >= limit)); then return 124; fi
  return $result
}

# For jobs of more than 32 busy ranks. On two cores, UCX's 30 s can pass before a peer has answered a request to connect.
allow_for_crowded_cores() {
  echo UCX_UD_TIMEOUT=3m >>"$HOME/ucx.conf"
  JOB_TIMEOUT=400
}

# launch COMMAND...: like `job`, behind the words in $BEFORE_LAUNCHER.
launch() {
  local before
  read -r -a before <<<"${BEFORE_LAUNCHER:-}"
  job "${before[@]}" "$@"
}

# even_hosts NODES RANKS_ON_EACH: prints a host list.
even_hosts() {
  seq --separator , --format "n%g:$2" "$1"
}

openmpi() {
  start_nodes "$1"
  launch mpirun.openmpi --mca plm_rsh_agent node-ssh --mca plm_rsh_no_tree_spawn 1 --mca rtc ^hwloc \
    --mca mpi_yield_when_idle 1 --bind-to none -H "$@"
}

mpich() {
  start_nodes "$1"
  launch mpirun.mpich -launcher ssh -launcher-exec "$(command -v node-ssh)" -hosts "$@"
}

# Open MPI 5 from conda-forge, with the current UCX.
openmpi5() {
  start_nodes "$1"
  launch "$TOOLS/openmpi/bin/mpirun" --prtemca plm_ssh_agent "$(command -v node-ssh)" \
    --prtemca plm_ssh_no_tree_spawn 1 --mca mpi_yield_when_idle 1 --bind-to none -H "$@"
}

# hydra_of TOOL HOSTS COMMAND...
hydra_of() {
  start_nodes "$2"
  launch "$TOOLS/$1/bin/mpiexec.hydra" -launcher ssh -launcher-exec "$(command -v node-ssh)" -hosts "${@:2}"
}

mpich5() {
  hydra_of mpich "$@"
}

mvapich4() {
  MVP_ENABLE_AFFINITY=0 hydra_of mvapich "$@"
}

intel_mpi() {
  local prefix=$TOOLS/intelmpi
  start_nodes "$1"
  tr , '\n' <<<"$1" >"$HOME/machines"
  I_MPI_ROOT=$prefix FI_PROVIDER_PATH=$prefix/lib LD_LIBRARY_PATH=$prefix/lib I_MPI_PIN=0 \
    launch "$prefix/bin/mpiexec.hydra" -bootstrap ssh -bootstrap-exec "$(command -v node-ssh)" \
    -machinefile "$HOME/machines" "${@:2}"
}

# Debian's own configuration file switches these stacks of Open MPI off.
use_ucx() {
  export OMPI_MCA_pml=ucx OMPI_MCA_btl=self OMPI_MCA_osc=^ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any
}

use_openib() {
  export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,openib OMPI_MCA_btl_openib_allow_ib=1
  export OMPI_MCA_btl_openib_cpc_include=udcm OMPI_MCA_btl_openib_warn_default_gid_prefix=0
  export OMPI_MCA_btl_openib_warn_no_device_params_found=0
}

# openib's variable for its receive queues, and the value that halves its QPs.
export QUEUES=OMPI_MCA_btl_openib_receive_queues TWO_QUEUES=S,12288,1024,1008,64:S,65536,1024,1008,64

# as_rank RANKS NODES COMMAND...: runs a command with the variables that Open MPI gives rank 0.
as_rank() {
  OMPI_COMM_WORLD_SIZE=$1 OMPI_MCA_orte_num_nodes=$2 OMPI_COMM_WORLD_LOCAL_SIZE=$((($1 + $2 - 1) / $2)) \
    OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_LOCAL_RANK=0 "${@:3}"
}

# With the limit, these state all that the choice for the job below depends on, so that a lone rank makes it.
# shellcheck disable=SC2034 # for the scenarios
NO_RENDEZVOUS=(--transport rc --ranks-per-node 28)

# Rank 0 of a job that needs two receive queues on an adapter of 262,144 QPs. The arguments are qpguard's.
large_job() {
  as_rank 3584 128 qpguard --stack openib "$@" settings.mpich "$QUEUES" LD_PRELOAD
}

# wait_for_all PID...: fails if one of them does.
wait_for_all() {
  local pid worst=0
  for pid; do wait "$pid" || worst=$?; done
  return "$worst"
}

# ranks COUNT COMMAND...: starts one node's part of a two-node job, with the variables that Open MPI would give.
ranks() {
  local rank pids=() launch=${JOB:-$SRANDOM}
  for ((rank = 0; rank < $1; rank++)); do
    PMIX_NAMESPACE=$launch OMPI_COMM_WORLD_SIZE=$(($1 * 2)) OMPI_MCA_orte_num_nodes=2 OMPI_COMM_WORLD_LOCAL_SIZE=$1 \
      OMPI_COMM_WORLD_RANK=$rank OMPI_COMM_WORLD_LOCAL_RANK=$rank "${@:2}" &
    pids+=($!)
  done
  wait_for_all "${pids[@]}"
}

# stand_ins HOSTS COMMAND...: starts ranks on the nodes as Open MPI would, at a fraction of its cost.
stand_ins() {
  local hosts host size=0 first=0 pids=()
  start_nodes "$1"
  IFS=, read -r -a hosts <<<"$1"
  for host in "${hosts[@]}"; do size=$((size + ${host#*:})); done
  local -x PMIX_NAMESPACE=${JOB:-$SRANDOM} OMPI_COMM_WORLD_SIZE=$size OMPI_MCA_orte_num_nodes=${#hosts[@]}
  for host in "${hosts[@]}"; do
    on "${host%:*}" "$ROOT/tests/lab/bin/stand-in-daemon" $first "${host#*:}" "${@:2}" &
    pids+=($!)
    first=$((first + ${host#*:}))
  done
  wait_for_all "${pids[@]}"
}
