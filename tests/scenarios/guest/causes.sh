# shellcheck shell=bash
# What the shim blames when the real kernel refuses.

test_memlock_is_named_for_a_user_and_does_not_bind_root() {
  ulimit -l 64
  chmod 666 /dev/infiniband/*
  cp "$LAB/verbs" /tmp
  shim_names memlock setpriv --reuid 65534 /tmp/verbs register 32768 register 1048576 register 1048576
  stderr_has "of this process's 64 KiB, and 1 MiB more" limits.conf
  stderr_lacks 'locked memory is'
  LD_PRELOAD=$SHIM succeeds verbs register 1048576
  stdout_is 'made 0'
  stderr_is_empty
}

# cgroup_is_named STEP VALUE...
cgroup_is_named() {
  shim_names cgroup-limit node-ssh n1 verbs "$@"
  stdout_has 'errno 11'
  stderr_has '5 of 5 verbs objects'
}

test_a_cgroup_is_named_whichever_object_it_refuses() {
  limit_nodes 5
  cgroup_is_named rc 5
  cgroup_is_named extended 5
  cgroup_is_named dlvsym 5
  cgroup_is_named rc 3 cq 8
  cgroup_is_named rc 3 srq 8
  cgroup_is_named rc 3 register 64
}

test_a_cgroup_is_named_as_the_cause_of_an_mpi_jobs_death() {
  limit_nodes 26
  dies mpich n1:2,n2:1 -genv LD_PRELOAD "$SHIM" -genv QPGUARD_MODE observe alltoall.mpich
  stderr_count 1 'qpguard: [cgroup-limit] node n1 '
  stderr_has /sys/fs/cgroup/lab/n1/rdma.max
}

test_the_map_count_is_named() {
  echo 500 >/proc/sys/vm/max_map_count
  shim_names map-count verbs use_maps 0 use_heap 16 rc 2
  stderr_has 'of the 500 that'
}

test_the_limit_on_open_files_is_named() {
  shim_names open-files prlimit --nofile=64 verbs use_files 0 open 1
  stderr_has "all of this process's 64"
}

test_an_attribute_past_the_adapters_limit_is_named() {
  shim_names bad-attribute verbs rc 1 send_wr 2000000 send_wr 2000000
  stderr_has "max_send_wr is 2,000,000, and the adapter's max_qp_wr is 1,048,576"
  shim_names bad-attribute verbs cq 40000
  stderr_has 'max_cqe is 32,767'
  shim_names bad-attribute verbs inline 9000
  stderr_has 'max_inline_data is 9,000'
}

test_a_program_that_probes_before_its_first_qp_is_not_blamed() {
  LD_PRELOAD=$SHIM succeeds verbs send_wr 2000000 rc 1
  stdout_is 'errno 22' 'made 1'
  stderr_is_empty
}
