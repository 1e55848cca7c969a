# shellcheck shell=bash
# MVAPICH, libfabric, Intel MPI and PSM3, by their models, and the launchers that the lab lacks.

# plan_is FILTER JSON ARGUMENT...
plan_is() {
  run qpguard plan --json "${@:3}"
  json_is "$1" "$2"
}

# A user's cluster of six nodes, on which MVAPICH ran 1,200 ranks and died at 1,250.
six_nodes() {
  put ./devinfo '> hca_id: mlx4_0 > max_qp: 261056 > device_cap_flags: 0x007c9c76'
  cluster=(--nodes 6 --cores 48 --devinfo devinfo)
}

test_mvapich_1_fits_at_1200_ranks_and_not_at_1250() {
  six_nodes
  export VIADEV_USE_BLOCKING=1
  plan_is '[.verdict, .before.qps_per_node]' '["fits", 239800]' --ranks 1200 --stack mvapich1 "${cluster[@]}"
  local job=(--ranks 1250 --stack mvapich1 "${cluster[@]}")
  plan_is '[.verdict, .before.qps_per_node, .env]' '["does-not-fit", 261041, {"VIADEV_USE_AFFINITY": "0"}]' "${job[@]}"
  plan_is .env.VIADEV_USE_XRC '"1"' "${job[@]}" --transport xrc
  plan_is .after.qps_per_node 217778 "${job[@]}" --transport rc
  exits 1 qpguard plan "${job[@]}"
  stdout_has 'not memlock' '--transport xrc'
}

test_mvapich_2_goes_hybrid_where_rc_does_not_fit() {
  six_nodes
  export MV2_ON_DEMAND_THRESHOLD=2000
  local job=(--ranks 1250 --stack mvapich2 "${cluster[@]}")
  plan_is .env '{"MV2_HYBRID_ENABLE_THRESHOLD": "1", "MV2_ENABLE_AFFINITY": "0"}' "${job[@]}"
  plan_is .env.MV2_USE_ONLY_UD '"1"' "${job[@]}" --transport ud
}

# mvapich_2_takes QPS [VARIABLE=VALUE]...
mvapich_2_takes() {
  succeeds env "${@:2}" qpguard plan --json --ranks 4 --nodes 2 --stack mvapich2@2.3.7
  json_is '.before.qps_per_node * 2' "$1"
}

# The kernel's counts for MVAPICH2 2.3.7 on Soft-RoCE, over two nodes of two ranks.
test_mvapich_2s_model_gives_the_measured_counts() {
  mvapich_2_takes 16
  mvapich_2_takes 12 MV2_ON_DEMAND_THRESHOLD=1
  mvapich_2_takes 264 MV2_USE_ONLY_UD=1
  mvapich_2_takes 4 MV2_USE_ONLY_UD=1 MV2_USE_UD_ZCOPY=0
  mvapich_2_takes 268 MV2_HYBRID_ENABLE_THRESHOLD=1 MV2_HYBRID_MAX_RC_CONN=0
  mvapich_2_takes 8 MV2_HYBRID_ENABLE_THRESHOLD=1 MV2_HYBRID_MAX_RC_CONN=0 MV2_USE_UD_ZCOPY=0
}

test_libfabric_runs_out_of_memory_first() {
  local job=(--ranks 3584 --nodes 128 --stack libfabric --max-memory 32G)
  plan_is '[(.before.memory_bytes_per_node / 1073741824 | floor), .env]' '[196, {"FI_OFI_RXM_USE_SRX": "1"}]' "${job[@]}"
  plan_is .env '{"FI_PROVIDER": "verbs;ofi_rxd", "FI_OFI_RXD_MAX_PEERS": "3584"}' "${job[@]}" --transport ud
}

# xrc_domain_of JOB
xrc_domain_of() {
  PMIX_NAMESPACE=$1 as_rank 4 2 qpguard --stack libfabric --transport xrc printenv FI_VERBS_XRCD_FILENAME
}

test_each_libfabric_job_gets_its_own_xrc_domain() {
  succeeds xrc_domain_of first
  stdout_has /dev/shm/qpguard-0/
  local first
  first=$(<"$STDOUT")
  succeeds xrc_domain_of first
  stdout_is "$first"
  succeeds xrc_domain_of second
  stdout_lacks "$first"
}

test_intel_mpi_goes_by_its_provider() {
  local job=(--ranks 8192 --nodes 128)
  plan_is '[.verdict, .stacks[].before.label]' '["fits", "UD"]' "${job[@]}" --stack intelmpi
  plan_is .env '{"UCX_NUM_EPS": "257", "FI_MLX_TLS": "all"}' --ranks 256 --nodes 4 --quota 9000 --stack intelmpi
  FI_MLX_TLS=rc,sm,self plan_is .verdict '"does-not-fit"' "${job[@]}" --stack intelmpi
  I_MPI_OFI_PROVIDER=psm3 plan_is .before.qps_per_node 64 "${job[@]}" --stack intelmpi
  FI_PROVIDER=psm3 PSM3_RDMA=3 plan_is .verdict '"does-not-fit"' "${job[@]}" --stack intelmpi
  plan_is .env '{"I_MPI_DAPL_UD": "1"}' "${job[@]}" --stack intelmpi@2018 --transport ud
}

# script_under VARIABLE=VALUE...: prints what a script would be given by a launcher that sets these.
script_under() {
  succeeds env "$@" qpguard --dry-run --no-preload --max-qps 400 --cores 16 sh
}

test_a_script_gets_the_settings_of_its_launchers_mpi() {
  local mpirun_rsh=(MV2_COMM_WORLD_SIZE=64 MV2_NUM_NODES_IN_JOB=2 MV2_COMM_WORLD_LOCAL_SIZE=32)
  script_under "${mpirun_rsh[@]}"
  stdout_is MV2_HYBRID_ENABLE_THRESHOLD=1 MV2_HYBRID_MAX_RC_CONN=0 MV2_USE_UD_ZCOPY=0 MV2_ENABLE_AFFINITY=0
  put ./.mvapich2.conf 'MV2_USE_UD_HYBRID = 0' 'MV2_ENABLE_AFFINITY = 1'
  script_under "${mpirun_rsh[@]}"
  stdout_is_empty
  stderr_has .mvapich2.conf

  script_under MPIRUN_NPROCS=30 MPISPAWN_LOCAL_NPROCS=20
  stdout_is VIADEV_ON_DEMAND_THRESHOLD=1 VIADEV_USE_AFFINITY=0
  script_under FLUX_JOB_SIZE=64 FLUX_JOB_NNODES=8 FLUX_JOB_ID=f1 PMI_SIZE=64
  stdout_has UCX_NUM_EPS=257 receive_queues
  script_under PMI_SIZE=64 MPI_LOCALNRANKS=8 I_MPI_HYDRA_UUID=1
  stdout_is UCX_NUM_EPS=257 FI_MLX_TLS=all
}

test_mvapich_is_told_by_its_library() {
  local job=(--ranks 600 --nodes 20 -- ./program)
  local mrail='const char MPIR_Version_string[] = "2.3.7", MPIR_Version_device[] = "ch3:mrail";'
  program_linked_to libmpi.so.12 "$mrail"
  plan_is '.stacks[0].before.transport' '"rc"' "${job[@]}"
  program_linked_to libmpi.so.12 "$mrail" 'const char message[] = "Error in creating ZCOPY Rndv QP";'
  plan_is '.stacks[0].before.transport' '"hybrid"' "${job[@]}"
  program_linked_to libmpi.so.12 'const char variable[] = "VIADEV_ON_DEMAND_THRESHOLD";'
  plan_is '.stacks[0].stack' '"mvapich1"' "${job[@]}"
}
