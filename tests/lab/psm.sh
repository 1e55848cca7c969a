# shellcheck shell=bash
# A pretend TrueScale or Omni-Path node on the host, for the real PSM libraries.

# psm_node qib|hfi1 CORES CONTEXTS[,CONTEXTS...] [THREADS_A_CORE]: one count of contexts for each adapter.
# Afterwards $OPEN opens an endpoint, and prints what the pretend driver grants.
psm_node() {
  local driver=$1 cores=$2 threads=${4:-1} unit=0 contexts name adapter n cpu=/sys/devices/system/cpu
  mkdir dev
  mount -t tmpfs tmpfs dev
  for name in null zero random urandom; do touch dev/$name && mount --bind /dev/$name dev/$name; done
  mkdir -m 1777 dev/shm
  ln -s /proc/self/fd dev/fd
  mount --move dev /dev 2>/dev/null || mount --rbind dev /dev

  mount -t tmpfs tmpfs /sys/class
  mkdir -p "/sys/class/drivers/${driver/qib/ib_qib}"
  for contexts in ${3//,/ }; do
    if [[ $driver == qib ]]; then touch /dev/ipath "/dev/ipath$unit"; else touch "/dev/hfi1_$unit"; fi
    adapter=/sys/class/infiniband/${driver/hfi1/hfi1_}$((unit++))
    put "$adapter/nctxts" "$contexts"
    put "$adapter/nfreectxts" "$contexts"
    put "$adapter/device/numa_node" 0
    put "$adapter/ports/1/state" '4: ACTIVE'
    put "$adapter/ports/1/phys_state" '5: LinkUp'
    put "$adapter/ports/1/lid" 0x1
    put "$adapter/ports/1/gids/0" fe80:0000:0000:0000:0011:7500:0000:0001
    ln -s "/sys/class/drivers/${driver/qib/ib_qib}" "$adapter/device/driver"
  done

  mount -t tmpfs tmpfs $cpu
  for name in online possible present; do echo "0-$((cores * threads - 1))" >$cpu/$name; done
  seq -f "$cpu/cpu%g/topology" 0 $((cores * threads - 1)) | xargs mkdir -p
  for ((n = 0; n < cores * threads; n++)); do
    echo $((n / threads)) >$cpu/cpu$n/topology/core_id
    echo "$((n / threads * threads))-$((n / threads * threads + threads - 1))" >$cpu/cpu$n/topology/thread_siblings_list
    echo 0 >$cpu/cpu$n/topology/physical_package_id
  done
  OPEN=psm2-open
  [[ $driver == hfi1 ]] || OPEN=psm-open
  export OPEN LD_PRELOAD=$TARGET/../debug/libpsm_driver.so PSM_HOLD=$HOME/hold IPATH_NO_BACKTRACE=1 HFI_NO_BACKTRACE=1
  export IPATH_NO_CPUAFFINITY=1 HFI_NO_CPUAFFINITY=1 HWLOC_SYNTHETIC="core:$cores pu:$threads"
}

# ranks COUNT COMMAND...: starts one node's part of a two-node job, with the variables that Open MPI would give.
ranks() {
  local rank pids=() status=0 job=${JOB:-$SRANDOM}
  for ((rank = 0; rank < $1; rank++)); do
    PMIX_NAMESPACE=$job OMPI_COMM_WORLD_SIZE=$(($1 * 2)) OMPI_MCA_orte_num_nodes=2 OMPI_COMM_WORLD_LOCAL_SIZE=$1 \
      OMPI_COMM_WORLD_RANK=$rank OMPI_COMM_WORLD_LOCAL_RANK=$rank "${@:2}" &
    pids+=($!)
  done
  for rank in "${pids[@]}"; do wait "$rank" || status=$?; done
  return $status
}

# hold COUNT COMMAND...: runs a job in the background, and returns once its COUNT ranks hold contexts or it ends.
# They are held until `release`.
hold() {
  local log=$HOME/held.$SRANDOM
  touch "$PSM_HOLD" "$log"
  "${@:2}" >"$log" 2>&1 &
  while (($(grep -c granted "$log") < $1)) && [[ -d /proc/$! ]]; do sleep 0.05; done
  cat "$log"
}

release() {
  rm "$PSM_HOLD"
  wait
}

# hinted COMMAND...: does for a bare rank what Open MPI's PSM component does in MPI_Init.
hinted() { MPI_LOCALRANKID=$OMPI_COMM_WORLD_LOCAL_RANK MPI_LOCALNRANKS=$OMPI_COMM_WORLD_LOCAL_SIZE "$@"; }
