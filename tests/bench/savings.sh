# shellcheck shell=bash
# In the sandbox: what each step against a node's limits saves and costs between two ranks, on the mock adapter.

# row NAME OPTION...: the middle one of five runs, by each figure.
row() {
  local column
  for _ in {1..5}; do
    mlx5_fabric
    succeeds mpich n1:1,n2:1 qpguard "${@:2}" pingpong.mpich
    grep -o '[0-9]\+' "$STDOUT" | xargs echo "$(($(firmware_peak pinned_bytes) >> 20))" "$(firmware_peak uar)"
  done >figures
  for column in {1..5}; do cut -d ' ' -f "$column" figures | sort -n | sed -n 3p; done |
    xargs printf '%s: %s MiB, %s UARs, latency %s us, bandwidth %s MB/s, %s messages a ms\n' "$1"
  grep -o 'Using [^,]*' "$STDERR" | sort -u | sed 's/^/    /' || true
}

measure() {
  local limit
  row default --mode=off
  for limit in 120M 64M 24M 8M 6M; do row "memlock $limit" --memlock=$limit; done
  for limit in 3 1; do row "$limit UARs" --uars=$limit; done
}
