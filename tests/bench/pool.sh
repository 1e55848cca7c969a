# shellcheck shell=bash
# In the guest: QP churn, under qpguard without a pool and with one. Each figure is the best of five interleaved runs.

# row TITLE DEPTH CHURN_ARGUMENT...
row() {
  local unwrapped=() pooled=()
  for _ in 1 2 3 4 5; do
    unwrapped+=("$(qpguard --summary churn "${@:3}" 2>/dev/null)")
    pooled+=("$(qpguard --pool "$2" --summary churn "${@:3}" 2>/tmp/summary)")
  done
  best() { printf '%s\n' "${@#* }" | sort -n | head -1; }
  awk -v title="$1, pool of $2" -v unwrapped="$(best "${unwrapped[@]}")" -v pooled="$(best "${pooled[@]}")" -v hits="$(sed -n 's/.*pool: //p' /tmp/summary)" \
    'BEGIN { printf "%-58s no pool %5d us, pooled %5d us: %.2f times as fast (%s)\n", title, unwrapped / 1e3, pooled / 1e3, unwrapped / pooled, hits }'
}

measure() {
  local depth
  row "Create, init, destroy" 1 2000
  # A pool of 0 is none, so its row shows the noise.
  for depth in 0 1 8 64; do row "Connect, send, disconnect (time-out 8)" $depth 400 8; done
  for depth in 0 64 2048; do row "Connect, send, disconnect (time-out 14)" $depth 1500 14; done
}
