# shellcheck shell=bash
# The rendezvous over the kernel's own NFS server, which each node mounts for itself.

JOB_OF_EIGHT=(stand_ins 'n1:2,n2:2,n3:2,n4:2' qpguard --max-qps 8 --stack ucx --rendezvous /run/nodes/nfs)

# meets_over_nfs VERSION
meets_over_nfs() {
  serve_nfs "$1"
  # Rank 0 comes last, so the other nodes have looked for the launch's folder, and remember that it was absent.
  put_script ./late 'if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then sleep 4; fi' 'exec "$@"'
  succeeds "${JOB_OF_EIGHT[@]::2}" ./late "${JOB_OF_EIGHT[@]:2}" printenv UCX_NUM_EPS
  stdout_lines 8 257
  equal "$(find "$NFS_EXPORT" -mindepth 1 | wc -l)" 0
  holds "$(nfs_links) >= 5"
}

test_all_ranks_agree_over_nfs_3() {
  meets_over_nfs 3
}

test_all_ranks_agree_over_nfs_4_and_a_real_job_is_rescued() {
  meets_over_nfs 4.2
  limit_nodes 28
  dies mpich n1:2,n2:2 alltoall.mpich
  clear_nodes
  finishes_over_rdma mpich n1:2,n2:2 qpguard --rendezvous /run/nodes/nfs alltoall.mpich
  stdout_has 'alltoall ok'
}

test_without_rank_0_one_node_says_so() {
  serve_nfs 4.2
  put_script ./job 'if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then exit; fi' 'exec "$@"'
  succeeds "${JOB_OF_EIGHT[@]::2}" ./job "${JOB_OF_EIGHT[@]:2}" --rendezvous-timeout 5 sh -c 'echo ${UCX_NUM_EPS:-unset}'
  stdout_lines 7 unset
  stderr_count 1 'rank 0 did not come'
}

test_a_full_server_leaves_the_job_unchanged() {
  serve_nfs 4.2
  fallocate --length 1M "$NFS_EXPORT/filler"
  succeeds "${JOB_OF_EIGHT[@]}" --rendezvous-timeout 5 sh -c 'echo ${UCX_NUM_EPS:-unset}'
  stdout_lines 8 unset
  stderr_has 'No space left on device'
}

test_a_server_that_is_down_costs_one_wait() {
  serve_nfs 3
  echo 0 >/proc/fs/nfsd/threads
  succeeds "${JOB_OF_EIGHT[@]}" --rendezvous-timeout 5 sh -c 'echo ${UCX_NUM_EPS:-unset}'
  stdout_lines 8 unset
  stderr_has 'timed out'
}
