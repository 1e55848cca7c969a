# shellcheck shell=bash
# --transport changes the verbs transport, and nothing else.

# The transports that UCX's lower layer has and its upper layer may use, one on each line.
transports_in_use() {
  "$@" ucx_info -p -u t | sed -n 's|.*resource.* \([a-z0-9_]*\)/[a-z0-9_:]*$|\1|p' | sort -u
}

test_the_users_exclusions_and_all_other_transports_are_kept() {
  mlx5_fabric
  export UCX_TLS=^cma
  transports_in_use env >before
  grep -q -x posix before
  succeeds transports_in_use as_rank 4 2 qpguard --stack ucx --transport dc
  stdout_is "$(grep -v ^rc_ before)"
  stdout_lacks cma
  succeeds transports_in_use as_rank 4 2 qpguard --stack ucx --transport ud
  stdout_is "$(grep -v -e ^rc_ -e ^dc_ before)"
}

# The lab has no GPU, so this shows only that the list would admit one's transports.
test_a_program_that_does_not_show_its_gpu_keeps_it() {
  succeeds as_rank 4 2 qpguard --transport dc /usr/bin/python3 -c 'import os; print(os.environ["UCX_TLS"])'
  stdout_is ^rc_mlx5,rc_verbs
  UCX_TLS=rc,rc_gda,cuda,self succeeds as_rank 4 2 qpguard --stack ucx --transport dc printenv UCX_TLS
  stdout_is dc,rc_gda,cuda,self
  FI_MLX_TLS=rc,ze,self succeeds as_rank 4 2 qpguard --stack intelmpi --transport ud printenv UCX_TLS
  stdout_is ud,ze,self
}

test_a_ucx_without_exclusions_is_given_a_list_with_its_gpus() {
  program_linked_to libucs.so.0 'int ucs_config_sscanf_array(void) { return 0; }'
  succeeds as_rank 4 2 qpguard --dry-run --stack ucx --transport ud ./program
  stdout_has $'UCX_TLS=ud,sm,self,cuda,rocm\n'
}

test_mxm_and_libfabric_keep_the_rest_of_the_users_settings() {
  MXM_TLS=self,rc succeeds as_rank 4 2 qpguard --stack mxm --transport ud printenv MXM_TLS
  stdout_is self,ud
  FI_OFI_RXD_MAX_PEERS=9000 succeeds as_rank 3584 128 qpguard --stack libfabric --transport ud \
    printenv FI_OFI_RXD_MAX_PEERS
  stdout_is 9000
}

test_the_command_line_outranks_the_users_settings_and_the_site_file_does_not() {
  export UCX_TLS=rc,self
  succeeds as_rank 4 2 qpguard --stack ucx --transport ud printenv UCX_TLS
  stdout_is ud,self
  site_file 'transport = "ud"'
  succeeds as_rank 4 2 qpguard --stack ucx printenv UCX_TLS
  stdout_is rc,self
}

# runs_over TRANSPORT LAUNCHER PROGRAM: leaves the firmware's counts of the connected job on stdout.
runs_over() {
  finishes_over_rdma "$2" n1:1,n2:1 qpguard --transport "$1" "$3" 1 firmware-qps
  stdout_has "alltoall ok"
  stdout_lacks WARN
}

test_each_transport_is_what_the_firmware_sees() {
  use_ucx
  mlx5_fabric
  runs_over ud openmpi alltoall.openmpi
  stdout_has "rc=0 ud=4 dc=0"
  is_carried_by ud
  mlx5_fabric
  runs_over dc openmpi alltoall.openmpi
  stdout_has "rc=0 ud=4 dc=18"
  is_carried_by dc
  mlx5_fabric
  UCX_NUM_EPS=1000 runs_over rc mpich alltoall.mpich
  stdout_has "rc=4 ud=4 dc=0"
  is_carried_by rc
}

test_on_an_adapter_without_dc_ucx_stays_on_rdma_and_warns_of_nothing() {
  use_ucx
  mlx5_fabric dc=0
  runs_over ud openmpi alltoall.openmpi
  runs_over dc openmpi alltoall.openmpi
  stdout_has "rc=0 ud=4 dc=0"
}

# needs: openmpi
test_the_current_ucx_goes_over_each_transport_too() {
  use_ucx
  local transport
  for transport in rc ud dc; do
    mlx5_fabric
    finishes_over_rdma openmpi5 n1:1,n2:1 env UCX_NUM_EPS=1000 qpguard --transport $transport "$LAB/openmpi/alltoall" 100
    is_carried_by $transport
  done
}
