# shellcheck shell=bash
# The checks that scenarios make. `run` keeps a command's stdout and stderr apart, in the files $STDOUT and
# $STDERR, and the other checks read those. A check that does not hold ends the scenario.

last_command='(none)'
status=0

# Says where the scenario was, innermost call first.
print_call_stack() {
  local depth
  for ((depth = 1; depth < ${#FUNCNAME[@]} - 1; depth++)); do
    echo "  at ${BASH_SOURCE[depth + 1]##*/}:${BASH_LINENO[depth]} in ${FUNCNAME[depth + 1]}"
  done
}

# fail MESSAGE
fail() {
  trap - ERR
  {
    echo "$1"
    print_call_stack
    echo "--- the last command that was run, with status $status: $last_command"
    echo "--- its stdout"
    head -c 8000 "$STDOUT"
    echo "--- its stderr"
    head -c 8000 "$STDERR"
  } >&2
  exit 1
}

# Makes any failing command outside `run` end the scenario, so that a broken set-up cannot pass.
start_checking() {
  STDOUT=$(mktemp)
  STDERR=$(mktemp)
  set -Eeuo pipefail
  shopt -s inherit_errexit
  trap 'fail "the set-up failed: $BASH_COMMAND"' ERR
}

# run COMMAND...: runs a command that may fail, and leaves its exit status in $status.
run() {
  local error_trap
  last_command=$*
  # New files, since a process that an earlier command left behind may still write to the old ones.
  STDOUT=$(mktemp)
  STDERR=$(mktemp)
  error_trap=$(trap -p ERR)
  trap - ERR
  # Behind `||` or `if`, bash would ignore failures inside a function.
  set +e
  (
    set -e
    "$@"
  ) >>"$STDOUT" 2>>"$STDERR"
  status=$?
  set -e
  eval "$error_trap"
}

# exits STATUS COMMAND...
exits() {
  run "${@:2}"
  ((status == $1)) || fail "expected exit status $1"
}

succeeds() {
  exits 0 "$@"
}

# read_output PATTERN: gives the checks what jobs have written to PATTERN.out and PATTERN.err.
read_output() {
  succeeds sh -c "cat $1.out; cat $1.err >&2"
}

# What the libraries print when a rank gives up.
FATAL_ERROR='MPI_ERRORS_ARE_FATAL|Fatal error in |UCX  ERROR|failed to create a queue pair'

# A program that was not found is not the death that a scenario means to show, and nor is a mere time-out. But now
# and then a launcher hangs after its ranks have given up, and that job is dead.
dies() {
  run "$@"
  case $status in
    0 | 126 | 127) fail "expected the command to die" ;;
    124) grep -q -E "$FATAL_ERROR" "$STDOUT" "$STDERR" || fail "expected the command to die, and it ran out of time" ;;
  esac
}

# occurrences FILE TEXT
occurrences() {
  awk -v RS='^$' 'BEGIN { text = ARGV[2]; ARGC = 2 }
    { while ((at = index($0, text)) > 0) { count++; $0 = substr($0, at + length(text)) } }
    END { print count + 0 }' "$1" "$2"
}

# Each of these takes the stream's name and its file first.
stream_has() {
  local text
  for text in "${@:3}"; do
    (($(occurrences "$2" "$text") > 0)) || fail "expected on $1: $text"
  done
}

stream_count() {
  (($3 > 0)) || fail "use $1_lacks for a text that must be absent"
  (($(occurrences "$2" "$4") == $3)) || fail "expected $3 times on $1: $4"
}

stream_lacks() {
  local text
  for text in "${@:3}"; do
    (($(occurrences "$2" "$text") == 0)) || fail "did not expect on $1: $text"
  done
}

# stdout_has TEXT...
stdout_has() { stream_has stdout "$STDOUT" "$@"; }
stderr_has() { stream_has stderr "$STDERR" "$@"; }

# either_has TEXT: for a library whose complaint goes to one stream or the other, as its launcher has it.
either_has() {
  (($(occurrences "$STDOUT" "$1") + $(occurrences "$STDERR" "$1") > 0)) || fail "expected on stdout or stderr: $1"
}

# stdout_count TIMES TEXT
stdout_count() { stream_count stdout "$STDOUT" "$@"; }
stderr_count() { stream_count stderr "$STDERR" "$@"; }

# stdout_lacks TEXT...: there must have been output, or the absence would show nothing.
stdout_lacks() {
  [[ -s $STDOUT ]] || fail "expected output on stdout"
  stream_lacks stdout "$STDOUT" "$@"
}

# A healthy command's stderr may be empty, so its stdout can show that it ran.
stderr_lacks() {
  [[ -s $STDOUT || -s $STDERR ]] || fail "expected output"
  stream_lacks stderr "$STDERR" "$@"
}

stdout_is_empty() {
  [[ -s $STDERR ]] || fail "expected output on stderr"
  [[ ! -s $STDOUT ]] || fail "expected nothing on stdout"
}

# Open MPI's mpirun warns whenever it loses a harmless race with its own child. srun says when it has had to wait, as it
# does while the last job's epilog runs, or the last step ends.
HARMLESS_NOISE='Warning: setpgid\(|^srun: job [0-9]+ (queued and waiting for|has been allocated) resources$'
HARMLESS_NOISE+='|^srun: (Job [0-9]+ step creation temporarily disabled, retrying|Step created for job [0-9]+$)'

stderr_is_empty() {
  [[ -s $STDOUT ]] || fail "expected output on stdout"
  if grep -q -v -E -e "$HARMLESS_NOISE" "$STDERR"; then fail "expected nothing on stderr"; fi
}

# stdout_is LINE...
stdout_is() {
  local expected
  expected=$(printf '%s\n' "$@")
  [[ -n $expected ]] || fail "use stdout_is_empty for no output"
  [[ $(<"$STDOUT") == "$expected" ]] || fail "expected on stdout exactly:"$'\n'"$expected"
}

# stdout_lines TIMES LINE: counts whole lines.
stdout_lines() {
  (($1 > 0)) || fail "use stdout_lacks for a text that must be absent"
  (($(grep -c -x -F -e "$2" "$STDOUT" || true) == $1)) || fail "expected $1 times on stdout the line: $2"
}

# json FILTER: a part of the JSON on stdout.
json() {
  jq --exit-status --raw-output --compact-output --sort-keys "$1" "$STDOUT"
}

# json_is FILTER JSON
json_is() {
  jq --exit-status --null-input --argjson expected "$2" "input | ($1) == \$expected" "$STDOUT" >/dev/null ||
    fail "expected $1 to be $2"
}

# number_after LABEL [FILE]: the number that first follows a label on stdout, or in the file.
number_after() {
  grep -a -o -P -m 1 "\\Q$1\\E *\\K[0-9,]*[0-9]" "${2:-$STDOUT}" | tr -d , | sed -n 1p
}

# equal ACTUAL EXPECTED
equal() {
  [[ -n $1 && $1 == "$2" ]] || fail "expected '$2', and got '$1'"
}

# holds ARITHMETIC
holds() {
  (($1)) || fail "expected $1"
}

# in_background COMMAND...: starts a command that may fail, and leaves its pid in $!.
in_background() {
  (
    trap - ERR
    set +e
    "$@"
  ) &
}

# wait_until COMMAND...: gives up after four minutes, which a busy guest can need.
wait_until() {
  local deadline=$((SECONDS + 240))
  until (trap - ERR && "$@"); do
    ((SECONDS < deadline)) || fail "gave up waiting for: $*"
    sleep 0.05
  done
}
