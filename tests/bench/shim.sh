# shellcheck shell=bash
# In the sandbox: the shim's own cost, over the mock verbs library.

watched() {
  LD_PRELOAD=$SHIM PMIX_NAMESPACE=bench OMPI_COMM_WORLD_SIZE=512 "$@"
}

# add_idle_ranks COUNT QPS_EACH TOTAL_RANKS
add_idle_ranks() {
  for _ in $(seq "$1"); do watched verbs rc "$2" signal 19 & done
  wait_until are_stopped "$3" verbs
}

# system_calls CYCLES
system_calls() {
  watched strace -f -E LD_PRELOAD="$SHIM" hooks qp 10 1 "$1" 2>&1 >/dev/null | grep -c -v futex
}

time_hooks() {
  local kind threads live
  for kind in qp region; do
    for threads in 1 16; do
      for live in 1000 1000000; do
        echo "A cycle of a $kind, $threads threads, $live live: $(hooks $kind $live $threads) ns unwrapped," \
          "$(watched hooks $kind $live $threads) ns with the shim"
      done
    done
  done
  add_idle_ranks 256 1 256
  echo "A cycle of a qp with 1000 live and 256 idle ranks in the ledger: $(watched hooks qp 1000) ns"
  echo "System calls for 15 and for 150,000 cycles, start-up included: $(system_calls 1) and $(system_calls 10000)"
}

time_status() {
  add_idle_ranks 256 781 512
  echo "status with $(qpguard status | awk '/ompi/ { print $3, "ranks and", $4 }') QPs: $(race 21 1 qpguard status 2>&1 >/dev/null) us"
}

# footprint LAUNCHER: prints a rank's private KiB and its threads.
footprint() {
  "$1" verbs rc 100 register 4096 run "cat /proc/\$PPID/status" | awk '/^RssAnon|^Threads/ { print $2 }' | xargs
}

show_footprint() {
  local unwrapped with threads
  read -r unwrapped _ < <(footprint env)
  read -r with threads < <(footprint watched)
  echo "The shim's file: $(($(stat -c %s "$SHIM") / 1024)) KiB"
  echo "Its private memory in a rank: $((with - unwrapped)) KiB; threads in the rank: $threads"
  echo "Its system calls before the first verb: $(strace -E LD_PRELOAD="$SHIM" /bin/true 2>&1 |
    sed '0,/^munmap/d; /^exit_group/,$d' | wc -l)"
  echo "Data-path functions that it exports: $(nm -D --defined-only "$SHIM" | sed -n -E '/post_|poll_|ibv_wr_/p' | wc -l)"
}

measure() {
  PATH=$LAB/mock-verbs:$PATH
  time_hooks
  time_status
  show_footprint
}
