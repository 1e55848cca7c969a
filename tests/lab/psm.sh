# shellcheck shell=bash
# A mock TrueScale or Omni-Path node in the sandbox, for the real PSM libraries.

# psm_node qib|hfi1 CORES CONTEXTS[,CONTEXTS...] [THREADS_A_CORE]: one count of contexts for each adapter.
# Afterwards the program $OPEN opens an endpoint, and prints what the mock driver grants.
psm_node() {
  local driver=$1 cores=$2 threads=${4:-1} unit=0 contexts
  release
  mountpoint -q /sys/class || mock_sys_class
  rm -rf /sys/class/{infiniband,psm-accounts} /dev/ipath* /dev/hfi1*
  clear_nodes
  for contexts in ${3//,/ }; do
    add_psm_adapter "$driver" $unit "$contexts"
    unit=$((unit + 1))
  done
  mock_cpus "$cores" "$threads"

  OPEN=psm2-open
  [[ $driver == hfi1 ]] || OPEN=psm-open
  export OPEN LD_PRELOAD=$TARGET/../debug/libpsm_driver.so PSM_HOLD=$HOME/hold IPATH_NO_BACKTRACE=1 HFI_NO_BACKTRACE=1
  export IPATH_NO_CPUAFFINITY=1 HFI_NO_CPUAFFINITY=1 HWLOC_SYNTHETIC="core:$cores pu:$threads"
}

# add_psm_adapter qib|hfi1 UNIT CONTEXTS
add_psm_adapter() {
  local adapter=/sys/class/infiniband/qib$2 module=/sys/class/drivers/ib_qib
  if [[ $1 == qib ]]; then
    touch /dev/ipath "/dev/ipath$2"
  else
    adapter=/sys/class/infiniband/hfi1_$2 module=/sys/class/drivers/hfi1
    touch "/dev/hfi1_$2"
  fi
  put "$adapter/nctxts" "$3"
  put "$adapter/nfreectxts" "$3"
  put "$adapter/device/numa_node" 0
  put "$adapter/ports/1/state" '4: ACTIVE'
  put "$adapter/ports/1/phys_state" '5: LinkUp'
  put "$adapter/ports/1/lid" 0x1
  put "$adapter/ports/1/gids/0" fe80:0000:0000:0000:0011:7500:0000:0001
  mkdir -p $module
  ln -s $module "$adapter/device/driver"
}

# mock_cpus CORES THREADS_A_CORE
mock_cpus() {
  local cpus=/sys/devices/system/cpu last=$(($1 * $2 - 1)) name cpu core
  mount -t tmpfs tmpfs $cpus
  for name in online possible present; do echo "0-$last" >$cpus/$name; done
  seq -f "$cpus/cpu%g/topology" 0 $last | xargs mkdir -p
  for ((cpu = 0; cpu <= last; cpu++)); do
    core=$((cpu / $2))
    echo $core >$cpus/cpu$cpu/topology/core_id
    echo "$((core * $2))-$((core * $2 + $2 - 1))" >$cpus/cpu$cpu/topology/thread_siblings_list
    echo 0 >$cpus/cpu$cpu/topology/physical_package_id
  done
}

holders=()

# is_settled COUNT FILE PID: whether COUNT ranks have their contexts, or the job has ended.
is_settled() {
  [[ ! -d /proc/$3 ]] || (($(grep -c granted "$2") >= $1))
}

# hold COUNT COMMAND...: runs a job in the background, and returns once its COUNT ranks hold contexts or it has ended.
# They hold them until `release`. `read_held_jobs` gives the checks what such jobs have printed.
hold() {
  local log=$HOME/held.${#holders[@]}
  touch "$PSM_HOLD" "$log.out"
  in_background "${@:2}" >>"$log.out" 2>"$log.err"
  holders+=($!)
  wait_until is_settled "$1" "$log.out" $!
}

# hold_neighbour COUNT: another user's job, with no qpguard, that takes a context for each rank.
hold_neighbour() {
  hold "$1" ranks "$1" hinted "$OPEN"
  equal "$(cat "$HOME"/held.*.out | grep -c granted)" "$1"
  rm "$HOME"/held.*
}

read_held_jobs() {
  read_output 'held.*'
}

release() {
  local pid
  rm -f "$HOME"/hold "$HOME"/held.*
  for pid in "${holders[@]}"; do wait "$pid" || true; done
  holders=()
}

# hinted COMMAND...: does for a rank without qpguard what Open MPI's PSM component does in MPI_Init.
hinted() {
  MPI_LOCALRANKID=$OMPI_COMM_WORLD_LOCAL_RANK MPI_LOCALNRANKS=$OMPI_COMM_WORLD_LOCAL_SIZE "$@"
}
