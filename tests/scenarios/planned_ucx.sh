# shellcheck shell=bash
# The plan for UCX, made on a node of the mlx5 lab, against what the firmware then counts.

# plan_is_true MPI PROGRAM NODES RANKS_ON_EACH FABRIC [VARIABLE=VALUE]...: MPI is a function of launchers.sh.
plan_is_true() {
  local ranks=$(($3 * $4)) fabric qps uars memory
  read -r -a fabric <<<"$5"
  mlx5_fabric "${fabric[@]}"
  start_node n1
  succeeds on n1 env "${@:6}" qpguard plan --json --ranks $ranks --nodes "$3" -- "$2"
  qps=$(json .before.qps_per_node)
  uars=$(json '.before.uars_per_node // 0')
  memory=$(json '.before.memory_bytes_per_node / 1048576 | floor')

  # The messages are large enough to take every path, and their own pages stay small beside UCX's.
  local ints=$((ranks <= 16 ? 80000 : 1280000 / ranks))
  # UD has one path, and would only lose packets on two busy cores.
  [[ $(json '.stacks[0].before.label') != UD ]] || ints=100
  succeeds "$1" "$(even_hosts "$3" "$4")" env "${@:6}" "$2" $ints
  stdout_has ' ok'
  local real_qps real_uars real_memory
  real_qps=$(firmware_peak qps)
  real_uars=$(firmware_peak uar)
  real_memory=$(mlx5-control accounts | jq --slurp 'group_by(.node) | map(map(.peak.pinned_bytes) | add) | max / 1048576 | floor')
  echo "$1 $3x$4 $5 ${*:6}: planned/real QPs $qps/$real_qps, UARs $uars/$real_uars, MiB $memory/$real_memory"
  holds "$qps >= $real_qps && 100 * $qps <= 115 * $real_qps"
  holds "$uars >= $real_uars"
  holds "100 * $memory >= 75 * $real_memory && 100 * $memory <= 125 * $real_memory"
}

# pick CHOICE...: leaves one in $picked, and moves $seed on. Bash's own RANDOM differs between its releases.
pick() {
  seed=$(((seed * 1103515245 + 12345) % 2147483648))
  local place=$((seed / 65536 % $# + 1))
  picked=${!place}
}

# seeded_combination SEED
seeded_combination() {
  local seed=$(($1 * 7919)) picked nodes each fabric mpi program settings=()
  pick 2x16 2x1 2x2 2x3 3x2 2x4 4x2 3x4 2x8 4x4 6x4 4x8 3x16 4x16 8x8
  nodes=${picked%x*} each=${picked#*x}
  # A rank's buffers on each adapter take real memory.
  pick 1 1 2 4
  fabric="adapters=$((nodes * each * picked <= 48 ? picked : 1))"
  pick ndr=0 ndr=1
  fabric+=" $picked"
  pick dc=1 dc=1 dc=0
  fabric+=" $picked"
  pick default default UCX_TLS={rc,ud,dc},sm,self UCX_NUM_EPS=257
  if [[ $picked != default && "$picked $fabric" != UCX_TLS=dc*dc=0 ]]; then settings+=("$picked"); fi

  pick openmpi mpich openmpi5 mpich5
  mpi=$picked
  case $mpi in
    openmpi | mpich) program=$LAB/alltoall.$mpi ;;
    *) program=$LAB/${mpi%5}/alltoall ;;
  esac
  if [[ $mpi == openmpi* ]]; then settings+=(OMPI_MCA_pml=ucx); fi
  # Over UD, the peak would be that of btl/uct's start, which depends on how many ranks are at that point at once.
  if [[ $mpi == openmpi5 && "${settings[*]} $fabric" =~ UCX_TLS=ud|257.*dc=0 ]]; then settings+=(OMPI_MCA_btl=^uct); fi
  plan_is_true "$mpi" "$program" "$nodes" "$each" "$fabric" "${settings[@]}"
}

# seeded_combinations FIRST LAST
seeded_combinations() {
  local seed
  allow_for_crowded_cores
  for ((seed = $1; seed <= $2; seed++)); do seeded_combination $seed; done
}

# needs: slow alone openmpi mpich
test_seeds_1_to_8() {
  seeded_combinations 1 8
}

# needs: slow alone openmpi mpich
test_seeds_9_to_16() {
  seeded_combinations 9 16
}

# needs: slow alone openmpi mpich
test_seeds_17_to_24() {
  seeded_combinations 17 24
}

# needs: slow alone openmpi mpich
test_seeds_25_to_32() {
  seeded_combinations 25 32
}

# The figures were not fitted to these.
# needs: slow alone openmpi mpich
test_seeds_101_to_110() {
  seeded_combinations 101 110
}

test_debians_ucx() {
  use_ucx
  plan_is_true openmpi "$LAB/alltoall.openmpi" 2 2 'adapters=2'
  plan_is_true openmpi "$LAB/alltoall.openmpi" 2 2 'ndr=1' MPI_UCX_NUM_EPS=257
  plan_is_true openmpi "$LAB/alltoall.openmpi" 2 2 'dc=1' UCX_NUM_EPS=64
  plan_is_true openmpi "$LAB/alltoall.openmpi" 1 4 'dc=1'
  plan_is_true mpich "$LAB/alltoall.mpich" 1 4 'dc=0' UCX_NUM_EPS=257
  plan_is_true mpich "$LAB/alltoall.mpich" 2 2 'dc=1' UCX_NUM_EPS=64
  plan_is_true mpich "$LAB/alltoall.mpich" 2 2 'dc=0' UCX_NUM_EPS=300 UCX_MAX_NUM_EPS=inf
  plan_is_true mpich "$LAB/alltoall.mpich" 2 2 'adapters=4 ndr=1' UCX_MAX_RNDV_LANES=1 UCX_DC_NUM_DCI=3
  plan_is_true mpich "$LAB/alltoall.mpich" 2 2 'adapters=4' UCX_NET_DEVICES=mlx5_1:1 UCX_TLS=rc_v,sm,self
}

# needs: mpich
test_relaxed_ordering_doubles_the_memory_in_either_release() {
  local value
  use_ucx
  for value in yes no; do
    plan_is_true openmpi "$LAB/alltoall.openmpi" 2 2 'adapters=2' UCX_IB_PCI_RELAXED_ORDERING=$value
    plan_is_true mpich "$LAB/alltoall.mpich" 2 2 'dc=1' UCX_IB_PCI_RELAXED_ORDERING=$value UCX_NUM_EPS=257
    plan_is_true mpich5 "$LAB/mpich/alltoall" 2 2 'adapters=2' UCX_IB_PCI_RELAXED_ORDERING=$value
  done
}

# needs: mpich
test_the_plan_is_true_on_this_machines_own_cpu() {
  use_ucx
  mlx5_fabric
  use_real_cpu
  plan_is_true openmpi "$LAB/alltoall.openmpi" 2 2 'dc=1'
  plan_is_true mpich5 "$LAB/mpich/alltoall" 2 2 'dc=1'
}

test_one_sided_calls_take_a_second_worker() {
  use_ucx
  plan_is_true openmpi "$LAB/one-sided.openmpi" 2 3 'dc=1' OMPI_MCA_osc=ucx
}

# needs: openmpi
test_the_current_ucx_under_open_mpi_5_with_its_further_workers() {
  plan_is_true openmpi5 "$LAB/openmpi/alltoall" 2 2 'adapters=2 ndr=1'
  plan_is_true openmpi5 "$LAB/openmpi/one-sided" 2 3 'dc=1'
  plan_is_true openmpi5 "$LAB/openmpi/workers" 2 4 'dc=1' \
    OMPI_MCA_coll_ucc_enable=1 OMPI_MCA_coll_ucc_priority=100
}

# needs: slow intelmpi
test_intel_mpi() {
  plan_is_true intel_mpi "$LAB/intelmpi/alltoall" 2 2 'adapters=2 ndr=1'
}

# needs: openmpi
test_the_plan_covers_what_open_mpi_5_opens_only_at_its_start() {
  mlx5_fabric
  start_node n1
  export UCX_TLS=ud,sm,self
  succeeds on n1 qpguard plan --json --ranks 8 --nodes 2 -- "$LAB/openmpi/alltoall"
  local planned
  planned=$(json .before.qps_per_node)
  succeeds openmpi5 n1:4,n2:4 env UCX_TLS=$UCX_TLS "$LAB/openmpi/alltoall"
  holds "$planned >= $(firmware_peak qps) && $planned <= 2 * $(firmware_peak qps)"
}
