# shellcheck shell=bash
# In the sandbox: explain on 1 GB logs, beside grep with the same anchors, and with one fixed string.

# write_log LINES_FOR_EACH_ERROR DIFFERENT_ERRORS
write_log() {
  local error='[1.5] [n1:7] ib_iface.c:1010 UCX  ERROR iface=0x%x: failed to create RC QP TX wr:256 sge:5: Cannot allocate memory'
  awk -v every="$1" -v different="$2" -v error="$error" 'BEGIN { for (i = 0; i < 100000; i++)
    if (i % every) printf "[rank %d] step %d of the solver: residual %.6e, time %.3f s, memory in use %d MB\n", i % 3584, i, rand(), i / 7, i % 999
    else printf error "\n", i / every % different }' >part
  for _ in {1..130}; do cat part; done >log
  truncate --size 1000000000 log
}

measure() {
  local log every keys
  sed -n '/^const ANCHORS/,/";$/p' "$ROOT/crates/diagnosis/src/logs/vocabulary.rs" | tr -d '\n' |
    sed 's/^[^"]*"//; s/";$//; s/\\ *//g; s/$/|/' | tr '|' '\n' >anchors
  echo 'failed to create' | tee one >>anchors
  for log in 10000:1000 10:4 10:1000; do
    every=${log%:*}
    write_log "$every" "${log#*:}"
    echo "up to ${log#*:} different errors"
    for keys in anchors one; do
      race 3 1 qpguard explain log ::: grep -c -F -f $keys log 2>&1 >found |
        awk -v every="$every" -v keys=$keys '{ printf "explain, 1 GB with an error in %d lines: %.2f s, %.2f of grep for %s (%.2f s)\n",
          every, $1 / 1e6, $1 / $2, keys, $2 / 1e6 }'
    done
    echo "it took $(/usr/bin/time -f %M qpguard explain log 2>&1 >/dev/null) KiB"
  done
}
