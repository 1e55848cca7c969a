# shellcheck shell=bash
# `qpguard explain`.

# explain_log: on all that the last command printed.
explain_log() {
  cat "$STDOUT" "$STDERR" >log
  succeeds qpguard explain log
}

test_the_log_of_psm_gives_both_causes_and_how_to_tell_them_apart() {
  psm_node qib 4 2
  hold_neighbour 2
  dies ranks 2 hinted "$OPEN"
  explain_log
  stdout_has '[psm-contexts] possible' '[link-down] possible' 'nfreectxts is 0' '2 lines like it'
}

test_the_log_of_ucx_on_a_full_adapter_gives_the_qp_limit() {
  mlx5_fabric max_qp=4 dc=0
  dies_of_refusal mpich n1:2,n2:1 alltoall.mpich
  explain_log
  stdout_has '[qp-limit]'
  stdout_lacks '[memlock]'
}

test_mvapichs_lack_of_memory_is_not_taken_for_memlock() {
  put ./log 'QP failed: Cannot allocate memory' 'Error creating QP'
  succeeds qpguard explain <log
  stdout_has '[qp-limit] likely'
  stdout_lacks '[memlock]'
}

test_a_log_in_utf_16_is_read_and_a_missing_one_is_an_error() {
  iconv -t UTF-16 <<<'QP: RLIMIT_MEMLOCK too small' >log
  succeeds qpguard explain --json <log
  json_is '.causes[0] | [.id, .confidence]' '["memlock", "certain"]'
  exits 2 qpguard explain absent
}

test_a_line_of_a_gigabyte_takes_no_memory() {
  succeeds prlimit --as=$((32 << 20)) qpguard explain < <(head -c 1G /dev/zero && echo 'No free InfiniPath contexts')
  stdout_has '[psm-contexts] certain'
}

test_several_logs_are_read_as_one_jobs_plain_or_gzipped() {
  put ./job.log 'A process failed to create a queue pair. This usually means'
  gzip >dmesg.gz <<<'mlx5_core: CREATE_QP(0x500) op_mod(0x0) failed, status limits exceeded(0x8), syndrome (0x1)'
  succeeds qpguard explain job.log
  stdout_count 1 'evidence'
  stdout_has '[qp-limit] possible: The network adapter ran out of queue pairs' 'Other candidates' '  [memlock] possible'
  stdout_lacks observe
  succeeds qpguard explain job.log dmesg.gz
  stdout_has '[qp-limit] certain'
  stdout_lacks memlock
  succeeds qpguard explain <dmesg.gz
  stdout_has '[qp-limit] certain'
}

test_a_log_that_cannot_be_read_is_named_and_the_rest_still_count() {
  { echo 'No free InfiniPath contexts' && seq 100000; } | gzip | head -c 50000 >cut.gz || true
  exits 2 qpguard explain cut.gz
  stdout_has '[psm-contexts] certain'
  stderr_has 'cut.gz: '
  printf '\xfd7zXZ\0' >log.xz
  exits 2 qpguard explain log.xz
  stderr_has 'log.xz: it is compressed' xzcat
  stdout_is_empty
}

test_a_log_with_no_sign_does_not_send_its_reader_to_dmesg() {
  succeeds qpguard explain <<<'[0.1] Linux version 6.1'
  stdout_has 'No line here'
  stdout_lacks dmesg
}
