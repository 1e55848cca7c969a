# shellcheck shell=bash
# What the shim counts, and that the ledger survives what programs and nodes do.

preload_on_mlx5() {
  mlx5_fabric
  export LD_PRELOAD=$SHIM
}

test_the_exports_are_the_reviewed_ones_and_libibverbs_is_not_linked() {
  succeeds sh -c "nm -D --defined-only -j '$SHIM' | sort"
  stdout_is "$(grep -v '^#' "$ROOT/shim/exports.txt" | sort)"
  succeeds readelf -d "$SHIM" "$PREFIX/bin/qpguard"
  stdout_has libc.so
  stdout_lacks libibverbs
}

test_dc_and_devx_qps_count_once_each_and_other_devx_objects_do_not() {
  preload_on_mlx5
  # An RC QP, a DCI, a DCT and a CQ.
  succeeds verbs dc 1 devx 0x050000 devx 0x050005 devx 0x071000 devx 0x040000 run 'held; firmware-qps' \
    destroy 0 run held destroy 1 run held
  stdout_is 'held dc 3 rc 1' 'firmware rc=1 ud=0 dc=3' 'held dc 1 rc 0' 'held dc 0 rc 0' 'made 0'
}

test_xrc_and_efa_qps_count_once_each_and_opened_ones_do_not() {
  export LD_PRELOAD=$SHIM
  succeeds "$LAB/mock-verbs/verbs" xrc 2 opened 3 run held destroy 3 run held destroy 2 run held
  stdout_is 'held xrc 2' 'held xrc 2' 'held xrc 0' 'made 0'
  MOCK_DEVICE=rdmap0s6 MOCK_PART=efa succeeds "$LAB/mock-verbs/verbs" efa 2 run held
  stdout_has 'held other 2'
}

test_the_ledger_is_right_after_sigkill_exec_and_close() {
  preload_on_mlx5
  succeeds verbs rc 1 run 'verbs rc 5 signal 9; verbs rc 7 exec held; verbs rc 9 close 0 run held'
  stdout_lines 2 'held rc 1'
}

test_killed_jobs_leave_no_files() {
  preload_on_mlx5
  local job
  for job in {1..20}; do PMIX_NAMESPACE=$job exits 137 as_rank 1 1 verbs rc 1 signal 9; done
  holds "$(count_files '*.ledger') > 0"
  succeeds verbs rc 1
  equal "$(count_files '*.ledger')" 0
}

# runs_uncounted [COMMAND_PREFIX]...: its output goes through a pipe, which no limit on file size touches.
runs_uncounted() {
  succeeds bash -o pipefail -c '"$@" verbs rc 3 register 4096 run held destroy 1 | cat' bash "$@"
  stdout_is held 'made 2'
  mount -t tmpfs tmpfs /dev/shm
}

test_a_bad_folder_costs_the_counts_and_not_the_job() {
  export PATH=$LAB/mock-verbs:$PATH LD_PRELOAD=$SHIM
  mount --options-mode ignore -o remount,size=64k /dev/shm
  runs_uncounted
  mount --options-mode ignore -o remount,ro /dev/shm
  runs_uncounted
  mkdir -m 777 /dev/shm/qpguard-0
  runs_uncounted
  runs_uncounted prlimit --fsize=1024
}

test_a_ledger_works_where_dev_shm_is_a_containers_overlay() {
  preload_on_mlx5
  keep_writes_private /dev/shm
  succeeds verbs rc 3 run held
  stdout_has 'held rc 3'
}

# holds_rc COUNT PROGRAM [ARG...]: the program ends by running a command, at which time it has so many QPs.
holds_rc() {
  succeeds "${@:2}" 'held; firmware-qps'
  stdout_has "held rc $1"$'\n'"firmware rc=$1 "
  stderr_lacks qpguard:
}

test_threads_forks_constructors_and_plugins_are_counted() {
  preload_on_mlx5
  holds_rc 16 hazard-threads
  holds_rc 1 hazard-fork
  holds_rc 1 hazard-constructor
  holds_rc 1 hazard-plugin "$LAB/plugin.so"
  stdout_lines 2 'held rc 1'
}

test_another_preloaded_library_sees_each_call_in_either_order() {
  mlx5_fabric
  local order
  for order in "$LAB/other-preload.so:$SHIM" "$SHIM:$LAB/other-preload.so"; do
    holds_rc 2 env LD_PRELOAD="$order" verbs rc 2 run
    stdout_count 2 traced
  done
}

cc_for_glibc_2_17() {
  ZIG_GLOBAL_CACHE_DIR=$TOOLS/zig/cache "$TOOLS/zig/bin/python" -m ziglang cc -target x86_64-linux-gnu.2.17 -O1 \
    -idirafter /usr/include "$@"
}

# needs: portable zig glibc-2.17 glibc-2.28
test_old_c_libraries_get_the_right_abi_directly_and_under_a_plugin() {
  local mock=$ROOT/tests/lab/mock-verbs programs=$ROOT/tests/programs version
  local portable=$TARGET/../x86_64-unknown-linux-gnu/release
  cc_for_glibc_2_17 -shared "$mock/verbs.c" -o libibverbs.so.1 "-Wl,--version-script,$mock/verbs.map,-soname,libibverbs.so.1"
  cc_for_glibc_2_17 -shared "$programs/plugin.c" libibverbs.so.1 -o plugin.so
  cc_for_glibc_2_17 "$programs/hazard-plugin.c" -o plugin-host
  cc_for_glibc_2_17 "$programs/hazard-threads.c" libibverbs.so.1 -o threads
  for version in 2.17 2.28; do
    succeeds on_glibc $version "$portable/libqpguard.so" ./threads held
    stdout_is 'held rc 16'
    succeeds on_glibc $version "$portable/libqpguard.so" ./plugin-host ./plugin.so held
    stdout_lines 2 'held rc 1'
    succeeds on_glibc $version "$portable/libqpguard.so" "$portable/qpguard" echo wrapped
    stdout_is wrapped
  done
}
