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
