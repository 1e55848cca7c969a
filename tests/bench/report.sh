# shellcheck shell=bash
# `qpguard report` on many records, beside grep on the same text.

# many_records COUNT NODES_OF_A_JOB: as a system log has them. The jobs have 5,000 users and 500 programs.
many_records() {
  head -1 "$ROOT/tests/fixtures/records-v1.json" | awk -v count="$1" -v nodes="$2" '{
    sub(/.*"ended"/, "\"ended\"")
    for (i = 0; i < count; i++) {
      job = int(i / nodes)
      printf "Jan  4 09:00:00 n1 qpguard: {\"qpguard_record\":1,\"id\":\"%d.0\",\"node\":\"n%d\",\"user\":\"u%d\",", 1e6 + job, i % 4096, job * 7 % 5000
      printf "\"program\":\"p%d\",\"started\":\"%s\",%s\n", job % 500, strftime("%Y-%m-%dT%H:%M:%SZ", 1.8e9 + job * 7919 % 1e7), $0
    }
  }'
}

# timed TITLE COMMAND...
timed() {
  /usr/bin/time --format "$1: %e s, %M KiB" "${@:2}" >"$TMPDIR/output"
}

measure() {
  local count nodes format
  for count in 100000 1000000; do
    for nodes in 1 16; do
      many_records $count $nodes >log
      timed "$count records, $nodes to a job, grep" grep -c qpguard_record log
      timed "  table" qpguard report log
      for format in json csv; do timed "  $format" qpguard report --$format log; done
    done
    mkdir files
    split --lines 1 --suffix-length 7 log files/
    timed "  in a file each, grep" grep -r -c qpguard_record files
    timed "  in a file each" qpguard report files
    rm -r files
  done
}
