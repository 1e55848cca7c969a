# shellcheck shell=bash
# Runs on the host: the shim's own cost, over the stand-in verbs library.
PATH=$LAB/stand-in:$PATH
shim=$TARGET/libqpguard.so
watched() { LD_PRELOAD=$shim PMIX_NAMESPACE=bench OMPI_COMM_WORLD_SIZE=512 "$@"; }

# idle_ranks COUNT QPS_EACH
idle_ranks() {
  for _ in $(seq "$1"); do watched verbs rc "$2" signal 19 & done
  until (($(pgrep -c -r T verbs) >= $1)); do sleep 0.1; done
}

for live in 1000 1000000; do echo "Create and destroy, $live live QPs: $(hooks $live) ns bare, $(watched hooks $live) ns with the shim"; done
idle_ranks 256 1
echo "The same with 1000 live QPs and 256 idle ranks in the ledger: $(watched hooks 1000) ns"
calls() { watched strace -E LD_PRELOAD="$shim" hooks 10 "$1" 2>&1 >/dev/null | wc -l; }
echo "System calls for 40 and for 400,000 cycles, start-up included: $(calls 1) and $(calls 10000)"

idle_ranks 256 781
until (($(pgrep -c -r T verbs) == 512)); do sleep 0.1; done
echo "status with $(qpguard status | awk '/ompi/ { print $3, "ranks and", $4 }') QPs: $("$LAB/race" 21 1 qpguard status 2>&1 >/dev/null) us"

echo "The shim's file: $(($(stat -c %s "$shim") / 1024)) KiB"
footprint() { "$@" verbs rc 100 register 4096 run "awk '/^RssAnon|^Threads/ { printf \"%s \", \$2 }' /proc/\$PPID/status" | cut -d' ' -f1,2; }
read -r bare _ < <(footprint env)
read -r with threads < <(footprint watched)
echo "Its private memory in a rank: $((with - bare)) KiB; threads in the rank: $threads"
echo "Its system calls before the first verb: $(strace -E LD_PRELOAD="$shim" /bin/true 2>&1 | sed '0,/^munmap/d' | grep -c -v -E '^(exit_group|\+\+\+)')"
echo "Data-path functions that it exports: $(nm -D --defined-only "$shim" | grep -c -E 'post_|poll_|ibv_wr_')"
