# shellcheck shell=bash
# `qpguard report`, on stored records of three jobs.

STORED=$ROOT/tests/fixtures/records-v1.json
export TZ=UTC

# lists 'IDS' OPTION...
lists() {
  succeeds qpguard report --json "${@:2}" "$STORED"
  json_is '.jobs | map(.id) | join(" ")' "\"$1\""
}

test_the_table_has_a_line_for_each_job_and_totals() {
  succeeds qpguard report "$STORED"
  stdout_has '[#########-] 27,000 of 32,768 (82%)' 'would-change, near its limit on queue pairs' 'failed [memlock]' '3 jobs'
  succeeds tr -s ' ' <"$STDOUT"
  stdout_has ' unchanged 0' ' changed 1 PSM_SHAREDCONTEXTS_MAX (1)' ' would have been changed 1 UCX_NUM_EPS (1)' \
    ' failed 1 memlock (1)' ' came to 80% of a limit 2 queue pairs (1), locked memory (1)' ' were killed or crashed 1'
}

test_jobs_are_chosen_by_time_user_and_outcome() {
  lists '4712-0a1b2c 4713.2' --since 2027-01-05
  lists '4711.0 4712-0a1b2c' --until 2027-01-05
  TZ=XYZ-2 lists 4711.0 --until 2027-01-05
  lists 4712-0a1b2c --since '2027-01-04 09:01' --until 2027-01-06T08:00:00Z
  lists '4711.0 4713.2' --user u1
  lists '4712-0a1b2c 4713.2' --outcome Failed,changed
  lists 4711.0 --outcome near-limit --user u1 --user u9
  lists 4712-0a1b2c --job 4712
  lists '' --job 471
  succeeds qpguard report --user nobody "$STORED"
  stdout_is 'No job matches, of the 3 recorded.'
  exits 2 qpguard report --since 05/01/2027 "$STORED"
  stderr_has 'such as 2027-01-31'
}

test_one_job_is_shown_node_by_node() {
  succeeds qpguard report --job 4711 "$STORED" "$STORED"
  stdout_has 'lmp, 256 ranks on 2 nodes' 'ucx, on RC' 'at worst 34,176 queue pairs' 'UCX_NUM_EPS=257' '25,592 rc'
  stdout_count 2 '  Node n'
}

test_records_read_alike_from_a_folder_a_log_and_a_pipe() {
  local expected
  succeeds qpguard report --csv "$STORED"
  expected=$(<"$STDOUT")
  mkdir -p folder/{a,b}
  head -1 "$STORED" >folder/a/one.json
  tail -n +2 "$STORED" | jq --sort-keys . >folder/b/indented.json
  echo '{"half' >folder/.being-written
  mkfifo folder/pipe
  ln -s .. folder/a/loop
  sed 's/^/Jan  4 09:00:00 n1 qpguard: /; s/$/\r/' "$STORED" | tac | gzip >syslog.2.gz
  iconv --to-code UTF-16 "$STORED" >from-windows.txt
  for source in folder syslog.2.gz from-windows.txt; do
    succeeds qpguard report --csv $source
    stdout_is "$expected"
    stderr_is_empty
  done
  succeeds qpguard report --csv <"$STORED"
  stdout_is "$expected"
}

test_a_bad_line_is_counted_and_skipped() {
  { head -c 200 "$STORED" && printf '\nnot a record\n\0\377\n{"qpguard_record": 2}\n' && cat "$STORED"; } >mixed
  succeeds qpguard report mixed
  stdout_has '3 jobs' 'Skipped: 1 damaged record, 1 record of a later release of qpguard, 2 lines with no record.'
  exits 2 qpguard report --json mixed absent
  stderr_has 'absent: No such file'
  json_is '[(.jobs | length), .skipped]' '[3, {"damaged": 1, "newer": 1, "other_lines": 2, "unreadable_files": 1}]'
}

test_a_gzip_that_was_cut_short_gives_what_it_has() {
  gzip <"$STORED" | head -c -8 >cut.gz
  exits 2 qpguard report cut.gz
  stdout_has '3 jobs'
}

test_a_records_texts_stay_text() {
  head -1 "$STORED" | jq -c '.user = "=cmd|x" | .program = "a\u001b[2J,\"b\"\n" | .id = " @1"' >hostile
  succeeds qpguard report hostile
  stdout_has 'a?[2J,"b"?'
  succeeds qpguard report --csv hostile
  stdout_has "' @1,'=cmd|x,\"a?[2J,\"\"b\"\"?\","
  succeeds qpguard report --csv /dev/null
  stdout_has id,user,program,
}
