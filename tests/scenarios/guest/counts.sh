# shellcheck shell=bash
# The ledgers against the real kernel's counts, which come through netlink.

# ledger_and_kernel_are COUNT...: in each comparison on stdout, in turn.
ledger_and_kernel_are() {
  equal "$(grep '^ledger' "$STDOUT")" "$(for count; do echo "ledger $count kernel $count"; done)"
  stderr_lacks qpguard:
}

# every_way_counts_once LIBRARY_FOLDER
every_way_counts_once() {
  export LD_PRELOAD=$SHIM
  succeeds verbs run "grep libibverbs.so /proc/\$PPID/maps" rc 1 ud 2 extended 4 dlvsym 8 register 8192 run compare \
    destroy 9 run compare close 0 run compare
  stdout_has "$1/libibverbs.so"
  ledger_and_kernel_are 15 6 6
  succeeds verbs register 8192 run 'qpguard status' cq 40000
  stdout_has '8 KiB'
  stderr_has '[bad-attribute]'
}

test_every_way_to_create_counts_once_on_debians_rdma_core() {
  every_way_counts_once /usr/lib/x86_64-linux-gnu
}

# needs: rdma-core
test_every_way_to_create_counts_once_on_the_newest_rdma_core() {
  export LD_LIBRARY_PATH=$TOOLS/rdma-core/lib
  every_way_counts_once "$LD_LIBRARY_PATH"
}

test_a_rust_program_is_counted() {
  LD_PRELOAD=$SHIM succeeds "$TARGET/../debug/qpguard-verbs-client" compare
  ledger_and_kernel_are 3
}

test_open_mpi_is_counted_over_libfabric_which_connects_through_rdma_cm() {
  use_rxm
  finishes_over_rdma openmpi n1:1,n2:1 qpguard alltoall.openmpi 1 compare
  ledger_and_kernel_are 6
}

is_listening() {
  [[ $(ss -ltn && rdma resource show cm_id) =~ 18515|state\ LISTEN ]]
}

are_connected() {
  [[ $(rdma resource show qp | grep -c 'RC state RT') == "$1" ]]
}

# is_counted_while_it_runs QPS SERVER_OPTION CLIENT_OPTION COMMAND...
is_counted_while_it_runs() {
  local server client
  LD_PRELOAD=$SHIM "${@:4}" ${2:+"$2"} >/dev/null &
  server=$!
  wait_until is_listening
  LD_PRELOAD=$SHIM "${@:4}" "$3" >/dev/null &
  client=$!
  wait_until are_connected "$1"
  kill -STOP $server $client
  succeeds compare
  ledger_and_kernel_are "$1"
  kill -KILL $server $client
  wait $server $client 2>/dev/null || true
}

test_rping_and_perftest_are_counted() {
  is_counted_while_it_runs 2 -s -c rping -a 192.0.2.1
  is_counted_while_it_runs 6 '' 192.0.2.1 ib_write_bw -x 1 -q 3 -s 64 -D 99
}

# pair SERVER_OPTION CLIENT_OPTION COMMAND...: prints what the client does.
pair() {
  "${@:3}" ${1:+"$1"} >/dev/null 2>&1 &
  wait_until is_listening
  "${@:3}" "$2"
  wait $!
}

# Timings, QP numbers and addresses differ from run to run.
steady_output() {
  sed -E 's/0x[0-9a-f]+|[0-9]*[.][0-9]+/N/g; s/[ \t]+/ /g; /DISCONNECT|Conflicting/d' "$STDOUT" "$STDERR"
}

is_undisturbed() {
  local unwrapped
  succeeds "$@"
  unwrapped=$(steady_output)
  LD_PRELOAD=$SHIM succeeds "$@"
  equal "$(steady_output)" "$unwrapped"
}

test_rdma_cores_programs_and_perftest_are_undisturbed() {
  is_undisturbed ibv_devinfo -v
  is_undisturbed fi_info -p verbs
  is_undisturbed pair -s -c rping -C 3 -v -V -a 192.0.2.1
  is_undisturbed pair '' 192.0.2.1 ibv_rc_pingpong -g 1 -n 20 -c
  is_undisturbed pair '' 192.0.2.1 ibv_ud_pingpong -g 1 -n 20
  is_undisturbed pair '' 192.0.2.1 ibv_srq_pingpong -g 1 -q 2 -n 20
  is_undisturbed pair '' 192.0.2.1 ib_send_bw -x 1 -n 20 -s 64 -F
}

test_doctor_reads_the_kernels_count() {
  succeeds qpguard doctor
  stdout_has '1 of 1,048,560 queue pairs are in use on rxe0'
  succeeds verbs rc 9 run 'qpguard doctor'
  stdout_has '10 of 1,048,560 queue pairs are in use on rxe0'
}
