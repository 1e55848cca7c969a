# shellcheck shell=bash
# Jobs whose ranks see different things. Each works without qpguard, since a ring takes few QPs, and would crash if
# only some of its ranks were changed. The limit is stated low, so that every rank which can wants a change.

SHORT_WAIT='rendezvous-timeout = 3'

# runs_unchanged RANKS COMMAND...: for a ring that prints both stacks' variables.
runs_unchanged() {
  finishes_over_rdma "${@:2}"
  stdout_lines "$1" "ring ok $QUEUES=unset UCX_NUM_EPS=unset"
}

RING=("$QUEUES" UCX_NUM_EPS)

test_a_setting_that_reaches_only_the_launch_node_keeps_every_rank_unchanged() {
  use_ucx
  mlx5_fabric dc=0
  site_file "$SHORT_WAIT"
  UCX_TLS=rc,sm,self runs_unchanged 4 openmpi localhost:2,n1:2 qpguard --max-qps 8 ring.openmpi "${RING[@]}"
  stderr_has 'your UCX_TLS=rc,sm,self is kept'
}

test_two_programs_agree_when_one_is_behind_a_script() {
  mlx5_fabric dc=0
  local wrapped=(qpguard --max-qps 8)
  finishes_over_rdma mpich n1:2,n2:2 -n 2 "${wrapped[@]}" ring.mpich UCX_NUM_EPS : \
    -n 2 "${wrapped[@]}" env ring.mpich UCX_NUM_EPS
  stdout_lines 4 'ring ok UCX_NUM_EPS=257'
  stderr_count 1 'qpguard: '

  # The real layout fits this limit, and the worst that Hydra's variables allow does not.
  wrapped=(qpguard --max-qps 16)
  runs_unchanged 4 mpich n1:2,n2:2 -n 2 "${wrapped[@]}" ring.mpich "${RING[@]}" : \
    -n 2 "${wrapped[@]}" env ring.mpich "${RING[@]}"
  stderr_is_empty
}

test_a_program_that_can_spawn_keeps_the_other_unchanged_too() {
  mlx5_fabric dc=0
  site_file "$SHORT_WAIT" 'max-qps = 8'
  runs_unchanged 4 mpich n1:2,n2:2 -n 2 qpguard ring.mpich "${RING[@]}" : -n 2 qpguard spawner.mpich "${RING[@]}"
  stderr_count 1 'qpguard: '
}

test_an_unwrapped_program_changes_no_rank_and_costs_one_message() {
  mlx5_fabric dc=0
  site_file "$SHORT_WAIT" 'max-qps = 8'
  runs_unchanged 4 mpich n1:2,n2:2 -n 2 qpguard ring.mpich "${RING[@]}" : -n 2 ring.mpich "${RING[@]}"
  stderr_count 1 'qpguard: '
  stderr_has 'ranks 2-3 did not come' '--max-qps 8 --ranks-per-node 2`'
  equal "$(rendezvous_files)" 0

  runs_unchanged 4 mpich n1:2,n2:2 -n 1 ring.mpich "${RING[@]}" : -n 3 qpguard ring.mpich "${RING[@]}"
  stderr_count 1 'qpguard: '
  stderr_has 'rank 0 did not come'
}

test_a_partition_that_only_the_launch_node_knows_changes_no_rank() {
  use_openib
  mlx5_fabric
  site_file "$SHORT_WAIT" '[partition.old]' 'max-qps = 12'
  SLURM_JOB_PARTITION=old runs_unchanged 4 openmpi localhost:2,n1:2 qpguard ring.openmpi "${RING[@]}"
  stderr_has 'ranks 2-3 did not come'
}

test_one_node_with_a_cgroup_limit_changes_no_rank() {
  use_openib
  mlx5_fabric
  site_file "$SHORT_WAIT"
  start_node n2
  on n2 mount -t tmpfs tmpfs /sys/fs/cgroup
  on n2 sh -c 'mkdir /sys/fs/cgroup/rdma; echo mlx5_0 hca_handle=max hca_object=60 |
    tee /sys/fs/cgroup/rdma.max >/sys/fs/cgroup/rdma/rdma.max'
  runs_unchanged 4 openmpi n1:2,n2:2 qpguard ring.openmpi "${RING[@]}"
  stderr_has 'the rdma cgroup allows 60' 'rank 0 did not come'
}

test_one_node_with_an_empty_site_file_changes_no_rank() {
  use_openib
  mlx5_fabric
  site_file "$SHORT_WAIT" 'max-qps = 12'
  start_node n2
  on n2 mount --bind /dev/null /etc/qpguard.toml
  runs_unchanged 4 openmpi n1:2,n2:2 qpguard ring.openmpi "${RING[@]}"
  stderr_has 'ranks 2-3 did not come'
}

test_one_node_whose_own_file_spells_out_the_queues_changes_no_rank() {
  use_openib
  mlx5_fabric
  site_file "$SHORT_WAIT" 'max-qps = 12'
  local defaults=S,128,256,192,128:S,2048,1024,1008,64:S,12288,1024,1008,64:S,65536,1024,1008,64
  mkdir .openmpi
  start_node n2
  on n2 mount -t tmpfs tmpfs "$HOME/.openmpi"
  on n2 sh -c "echo 'btl_openib_receive_queues = $defaults' >$HOME/.openmpi/mca-params.conf"
  runs_unchanged 4 openmpi n1:2,n2:2 qpguard ring.openmpi "${RING[@]}"
  stderr_has 'Nothing is changed'
}

test_a_sites_transport_that_one_node_lacks_changes_no_rank_and_costs_no_wait() {
  mlx5_fabric
  site_file 'transport = "dc"' "devinfo = '$TMPDIR/devinfo'" 'rendezvous-timeout = 600'
  start_nodes n1,n2
  on n1 sh -c "echo hca_id: a vendor_id: 0x02c9 vendor_part_id: 4123 max_qp: 131072 >$TMPDIR/devinfo"
  on n2 sh -c "echo hca_id: a vendor_id: 0x02c9 vendor_part_id: 4099 max_qp: 131072 >$TMPDIR/devinfo"
  finishes_over_rdma mpich n1:2,n2:2 qpguard ring.mpich UCX_TLS
  stdout_lines 4 'ring ok UCX_TLS=unset'
  stderr_has 'ucx has no dc' 'none is changed'
}

test_two_hydra_jobs_of_one_size_do_not_meet_each_other() {
  mlx5_fabric dc=0
  site_file 'rendezvous-timeout = 8' 'max-qps = 8'
  start_nodes n1,n2
  local wrapped=(qpguard ring.mpich UCX_NUM_EPS) half
  in_background mpich n1:2,n2:2 -n 2 ring.mpich UCX_NUM_EPS : -n 2 "${wrapped[@]}" >half.out 2>half.err
  half=$!
  # The half-wrapped job's ranks 2 and 3 are looking for a call by the time that the other job's are.
  wait_until on n2 sh -c 'ls /dev/shm/qpguard-*/*rendezvous*.file >/dev/null 2>&1'
  put_script ./late 'if [ "$PMI_RANK" -ge 2 ]; then sleep 1; fi' 'exec "$@"'
  succeeds mpich n1:2,n2:2 ./late "${wrapped[@]}"
  stdout_lines 4 'ring ok UCX_NUM_EPS=257'
  wait "$half"
  read_output half
  stdout_lines 4 'ring ok UCX_NUM_EPS=unset'
}

test_a_program_that_only_rank_0_runs_first_is_no_part_of_the_agreement() {
  mlx5_fabric dc=0
  site_file 'max-qps = 8'
  put_script ./job 'if [ "$PMI_RANK" = 0 ]; then qpguard settings.mpich HOME; fi' 'qpguard ring.mpich UCX_NUM_EPS' true
  finishes_over_rdma mpich n1:2,n2:2 ./job
  stdout_lines 4 'ring ok UCX_NUM_EPS=257'
}

test_a_serial_solvers_stub_of_mpi_cannot_agree_in_a_ranks_place() {
  mlx5_fabric dc=0
  site_file "$SHORT_WAIT" 'max-qps = 8'
  put_script ./job 'if [ "$PMI_RANK" = 0 ]; then start-watcher serial >&2; fi' 'exec ring.mpich "$@"'
  runs_unchanged 4 mpich n1:2,n2:2 qpguard ./job "${RING[@]}"
  stderr_has 'different commands'
}

test_a_rank_that_ends_without_mpi_does_not_end_the_others() {
  mlx5_fabric
  local ending mode
  for ending in _exit exec; do
    for mode in act observe; do
      succeeds mpich n1:2,n2:2 qpguard --max-qps 8 --mode $mode ring.mpich $ending
      stdout_lines 4 result
    done
  done
}

test_a_program_that_makes_one_sided_calls_is_not_moved_to_ud_unless_that_is_asked_for() {
  use_ucx
  export OMPI_MCA_osc=ucx
  mlx5_fabric dc=0
  finishes_over_rdma openmpi n1:2,n2:2 qpguard --max-qps 8 put.openmpi
  stdout_is 'the put arrived'
  stderr_has 'one-sided calls' '--transport ud would'
  finishes_over_rdma openmpi n1:2,n2:2 qpguard --max-qps 8 env put.openmpi
  stdout_is 'the put arrived'
  finishes_over_rdma openmpi n1:2,n2:2 qpguard --transport ud put.openmpi
  stdout_is 'the put stalled'
}

test_a_daos_client_keeps_its_receives_unless_a_change_is_asked_for() {
  local job=(qpguard --stack libfabric --max-qps 1000 --max-memory 200M) show=(printenv FI_OFI_RXM_USE_SRX)
  succeeds as_rank 128 128 "${job[@]}" --dry-run ring.mpich
  stdout_has FI_OFI_RXM_USE_SRX=1
  program_linked_to libdaos.so.2
  succeeds as_rank 128 128 "${job[@]}" --dry-run ./program
  stdout_lacks FI_OFI_RXM_USE_SRX
  stderr_has 'DAOS client' '--transport rc would'
  DAOS_AGENT_DRPC_DIR=/run/daos_agent succeeds as_rank 128 128 "${job[@]}" --transport rc --ranks-per-node 1 "${show[@]}"
  stdout_is 1
}

# plan_with_library SOURCE_LINE: for a C program whose C++ library has that line.
plan_with_library() {
  mpicxx.openmpi -shared -fPIC -xc++ - -o libsolver.so <<<$'#include <mpi.h>\n'"extern \"C\" void solve() { $1; }"
  mpicc.openmpi -xc - -o program -L. -lsolver -Wl,-rpath,"$PWD" <<<'void solve(); int main() { solve(); }'
  succeeds as_rank 4 2 qpguard --dry-run --max-qps 8 ./program
}

test_a_librarys_one_sided_calls_count_but_those_of_the_cxx_bindings_do_not() {
  use_ucx
  plan_with_library 'MPI_Barrier(MPI_COMM_WORLD)'
  stdout_has UCX_NUM_EPS=257
  plan_with_library 'MPI_Win w; MPI_Win_create(0, 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w)'
  stdout_lacks UCX_NUM_EPS
  stderr_has one-sided
}
