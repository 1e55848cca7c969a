# shellcheck shell=bash
# Default jobs on today's clusters are left alone, and are told nothing. Only one rank of each is started, so a rank
# that wanted a rendezvous would wait in vain and say so. The programs are linked to the real MPI libraries.

# node_of CORES: with two threads and 2 GiB for each core.
node_of() {
  put "$TMPDIR/online" "0-$((2 * $1 - 1))"
  put "$TMPDIR/siblings" "0,$1"
  put "$TMPDIR/meminfo" "MemTotal: $(($1 * 2 * 1024 * 1024)) kB"
  if mountpoint --quiet /proc/meminfo; then return; fi
  mount --bind "$TMPDIR/online" /sys/devices/system/cpu/online
  mount --bind "$TMPDIR/siblings" /sys/devices/system/cpu/cpu0/topology/thread_siblings_list
  mount --bind "$TMPDIR/meminfo" /proc/meminfo
}

# by_launcher LAUNCHER RANKS RANKS_ON_EACH COMMAND...: runs it with the variables of rank 0.
by_launcher() {
  local nodes=$((($2 + $3 - 1) / $3)) layout
  layout="$3(x$(($2 / $3)))"
  (($2 % $3 == 0)) || layout+=,$(($2 % $3))
  case $1 in
    ompi4) PMIX_NAMESPACE=a OMPI_MCA_orte_num_nodes=$nodes by_launcher ompi5 "${@:2}" ;;
    ompi5) PMIX_NAMESPACE=a OMPI_COMM_WORLD_SIZE=$2 OMPI_COMM_WORLD_LOCAL_SIZE=$3 OMPI_COMM_WORLD_RANK=0 \
      OMPI_COMM_WORLD_LOCAL_RANK=0 "${@:4}" ;;
    hydra) I_MPI_HYDRA_UUID=a PMI_SIZE=$2 MPI_LOCALNRANKS=$3 PMI_RANK=0 MPI_LOCALRANKID=0 "${@:4}" ;;
    srun) SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=$2 SLURM_STEP_TASKS_PER_NODE=$layout SLURM_NODEID=0 \
      SLURM_PROCID=0 SLURM_LOCALID=0 "${@:4}" ;;
    torchrun) TORCHELASTIC_RUN_ID=none WORLD_SIZE=$2 LOCAL_WORLD_SIZE=$3 GROUP_WORLD_SIZE=$nodes RANK=0 LOCAL_RANK=0 \
      "${@:4}" ;;
  esac
}

# Ranks, ranks on each node, and a node's cores.
SIZES=('128 128 128' '128 64 64' '192 192 192' '256 8 192' '256 128 128' '256 192 192' '257 192 192' '1024 128 128'
  '2048 96 96' '4864 192 192' '4865 64 64' '16384 128 128' '16384 192 192')

# is_left_alone LAUNCHER COMMAND...: the command prints its variables, and starts no MPI.
is_left_alone() {
  local size ranks each cores launcher
  for size in "${SIZES[@]}"; do
    read -r ranks each cores <<<"$size"
    node_of "$cores"
    for launcher in "$1" srun; do
      succeeds by_launcher "$launcher" "$ranks" "$each" qpguard --strict --rendezvous-timeout 1 "${@:2}"
      stdout_has "QPGUARD_WRAPPED=${STAGE:-decided} " QPGUARD_SET=unset
      stderr_is_empty
    done
  done
  [[ ! -e .cache ]] || fail 'a rank has used the shared folder'
}

# efa_node: two adapters of 256 QPs, which a mock libibverbs answers for.
efa_node() {
  rm -rf /sys/class/infiniband/* /etc/ld.so.preload
  clear_nodes
  mock_adapter rdmap0s6 efa
  mock_adapter rdmap0s7 efa
  export MOCK_DEVICE=rdmap0s6 MOCK_PART=efa MOCK_QPS=256
  LD_LIBRARY_PATH=$LAB/mock-verbs succeeds qpguard plan --ranks 4 --nodes 2 --stack efa
  stdout_has '2 EFA adapters' '256 queue pairs'
}

# is_left_alone_everywhere LAUNCHER COMMAND...
is_left_alone_everywhere() {
  local fabric
  for fabric in 'ndr=0' 'ndr=1' 'ndr=1 adapters=4' 'ndr=0 dc=0'; do
    # shellcheck disable=SC2086 # it is several words
    mlx5_fabric $fabric
    is_left_alone "$@"
  done
  efa_node
  is_left_alone "$@"
}

SHOW=(QPGUARD_WRAPPED QPGUARD_SET)

test_open_mpi_4_with_all_its_stacks_switched_on() {
  : >/etc/openmpi/openmpi-mca-params.conf
  is_left_alone_everywhere ompi4 settings.openmpi "${SHOW[@]}"
}

# needs: openmpi
test_open_mpi_5() {
  is_left_alone_everywhere ompi5 "$LAB/openmpi/settings" "${SHOW[@]}"
}

test_mpich_4() {
  is_left_alone_everywhere hydra settings.mpich "${SHOW[@]}"
}

# needs: slow mpich
test_mpich_5() {
  is_left_alone_everywhere hydra "$LAB/mpich/settings" "${SHOW[@]}"
}

# needs: slow intelmpi
test_intel_mpi() {
  is_left_alone_everywhere hydra "$LAB/intelmpi/settings" "${SHOW[@]}"
}

test_stacks_that_are_only_named() {
  local stack
  # shellcheck disable=SC2016 # the rank expands them
  put_script ./show 'echo QPGUARD_WRAPPED=$QPGUARD_WRAPPED QPGUARD_SET=${QPGUARD_SET-unset}'
  for stack in openmpi@5 mpich intelmpi nccl; do
    mlx5_fabric ndr=1
    is_left_alone ompi5 --stack $stack ./show
  done
}

# It is left for the shim, which hears of no MPI.
test_python_under_torchrun_or_srun() {
  put train.py 'import os' 'for name in "QPGUARD_WRAPPED", "QPGUARD_SET": print(name + "=" + os.getenv(name, "unset"))'
  STAGE=deferred is_left_alone_everywhere torchrun /usr/bin/python3 train.py
}

test_the_same_check_fails_a_job_that_does_not_fit() {
  mlx5_fabric ndr=1
  node_of 128
  UCX_TLS=rc,sm,self exits 125 by_launcher hydra 896 128 qpguard --strict settings.mpich
  stderr_has 'could need 229,632 queue pairs' 'It would fit with `qpguard --transport dc`'
}

test_the_memory_budget_is_half_of_the_jobs_and_a_short_node_is_not_held_to_a_full_ones_need() {
  mlx5_fabric
  node_of 128
  local job=(by_launcher ompi5 896 128 qpguard --dry-run --stack libfabric)
  succeeds "${job[@]}"
  stderr_has 'the budget is 128 GiB'
  stdout_has FI_OFI_RXM_USE_SRX=1

  # A rank that is alone in a cgroup of 2 GiB.
  local group
  group=$(grep -E '^0:|:memory:' /proc/self/cgroup | sort -r | head -1)
  mount -t tmpfs tmpfs /sys/fs/cgroup
  put "/sys/fs/cgroup/$(cut -d: -f2- <<<"$group" | tr : /)/memory.max" $((2 << 30))
  succeeds by_launcher ompi5 2048 1 qpguard --dry-run --stack libfabric
  stderr_has 'the budget is 1 GiB'
  succeeds by_launcher hydra 2049 1 qpguard --strict --rendezvous-timeout 1 settings.mpich QPGUARD_SET
  stdout_is QPGUARD_SET=unset
  stderr_is_empty
}

test_a_worker_of_torchrun_inside_srun_is_counted_as_its_own_job_and_rank() {
  mlx5_fabric max_qp=8
  export SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 TORCHELASTIC_RUN_ID=none MASTER_PORT=29500
  export WORLD_SIZE=4096 GROUP_WORLD_SIZE=512 LOCAL_WORLD_SIZE=8 RANK=11 LOCAL_RANK=3
  succeeds qpguard --strict verbs rc 2 run 'qpguard status --json'
  stdout_has '"torchrun-'
  succeeds qpguard verbs rc 9
  stderr_has '[qp-limit]' '(rank 11,' 'set `NCCL_'
  stderr_lacks 'did not see MPI start' mpirun
}

test_a_line_that_needs_no_rendezvous_gives_the_same_on_a_node_of_any_memory() {
  mlx5_fabric
  local cores
  for cores in 2 512; do
    node_of $cores
    succeeds by_launcher ompi5 3584 28 job qpguard --rendezvous-timeout 3600 --stack libfabric --max-qps 262144 \
      "${NO_RENDEZVOUS[@]}" printenv FI_OFI_RXM_USE_SRX
    stdout_is 1
  done
}

test_a_jobs_short_last_node_expects_the_memory_that_a_full_one_lacks() {
  mlx5_fabric
  node_of 128
  # Its one rank has all of the node, and by itself would find that the job fits.
  succeeds by_launcher ompi5 897 1 qpguard --rendezvous-timeout 1 --stack libfabric echo ran
  stderr_has 'did not come to the rendezvous'
}
