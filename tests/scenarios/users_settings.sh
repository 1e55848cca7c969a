# shellcheck shell=bash
# The user's settings win, wherever the library would read them from.

OWN_QUEUES=P,128,256:S,65536,256

# over_openib [MPIRUN_OPTION]...: a job whose receive queues qpguard would change.
over_openib() {
  use_openib
  succeeds openmpi n1:2,n2:2 "$@" qpguard --max-qps 10 settings.openmpi "$QUEUES"
}

over_ucx() {
  succeeds mpich n1:2,n2:2 qpguard --max-qps 8 settings.mpich UCX_NUM_EPS
}

# set_for_the_installation LINE
set_for_the_installation() {
  mount -t tmpfs tmpfs /etc/openmpi
  put /etc/openmpi/openmpi-mca-params.conf "$1"
}

# is_left_alone [TEXT]...: the four ranks were given nothing, and the notice has these texts.
is_left_alone() {
  stdout_count 4 '=unset'
  stderr_has 'is kept' "$@"
}

test_receive_queues_on_the_command_line_are_kept() {
  over_openib
  stdout_lacks unset $OWN_QUEUES
  over_openib --mca btl_openib_receive_queues $OWN_QUEUES
  stdout_lines 4 "$QUEUES=$OWN_QUEUES"
  stderr_has 'is kept'
}

test_receive_queues_in_any_of_open_mpis_files_are_kept() {
  local line="btl_openib_receive_queues = $OWN_QUEUES"
  put .openmpi/mca-params.conf "$line"
  over_openib
  is_left_alone .openmpi/mca-params.conf
  put .openmpi/mca-params.conf $'\xef\xbb\xbf'"$line"$'\r'
  over_openib
  is_left_alone .openmpi/mca-params.conf
  rm -r .openmpi

  put ./mine "$line"
  over_openib --mca mca_base_param_files "$HOME/mine"
  is_left_alone mine
  set_for_the_installation "$line"
  over_openib
  is_left_alone /etc/openmpi/
}

test_a_script_keeps_the_settings_of_the_installation_on_its_path() {
  set_for_the_installation btl_openib_receive_queues=$OWN_QUEUES
  succeeds as_rank 4 2 qpguard --stack openib --max-qps 10 sh -c "settings.openmpi $QUEUES"
  stdout_is "$QUEUES=unset"
  stderr_has 'is kept'
}

test_ucx_variables_are_kept() {
  UCX_NUM_EPS=4 over_ucx
  stdout_lines 4 UCX_NUM_EPS=4
  stderr_has 'your UCX_NUM_EPS=4 is kept'
  UCX_RC_VERBS_MAX_NUM_EPS=inf over_ucx
  is_left_alone
}

test_ucx_files_are_kept_even_if_written_after_an_earlier_job() {
  over_ucx
  stdout_lines 4 UCX_NUM_EPS=257
  put conf/ucx.conf 'UCX_NUM_EPS = 4'
  UCX_CONFIG_DIR=$HOME/conf over_ucx
  is_left_alone
  local line
  for line in UCX_NUM_EPS=4 UCX_TLS=rc,sm,self; do
    put ./ucx.conf $line
    over_ucx
    is_left_alone
  done
}

test_the_libraries_do_go_by_the_files_that_were_kept() {
  mlx5_fabric
  put ./ucx.conf UCX_NUM_EPS=2
  finishes_over_rdma mpich n1:1,n2:1 qpguard --max-qps 2 alltoall.mpich 1 firmware-qps
  stdout_has 'rc=4 '
  stderr_has 'is kept'

  use_openib
  put .openmpi/mca-params.conf 'btl_openib_receive_queues = S,2048,64:S,12288,64:S,65536,64'
  finishes_over_rdma openmpi n1:1,n2:1 qpguard --max-qps 4 alltoall.openmpi 1 firmware-qps
  stdout_has 'rc=12 '
  stderr_has 'is kept'
}
