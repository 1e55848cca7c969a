# shellcheck shell=bash
# Checks of qpguard that scenarios make both in the sandbox and in the guest.

# shim_names CAUSE COMMAND...: the cause is named once, and the program sees the errnos that it sees without the shim.
shim_names() {
  local unwrapped
  succeeds "${@:2}"
  stdout_has 'errno '
  unwrapped=$(<"$STDOUT")
  LD_PRELOAD=$SHIM succeeds "${@:2}"
  stdout_is "$unwrapped"
  stderr_count 1 'qpguard: ['
  stderr_has "qpguard: [$1]"
}

# plan_covers QPS STACK PROGRAM NODES RANKS_ON_EACH: a node of such a job took so many QPs. That is the plan for the
# program, and the plan for the stack alone is not below it.
plan_covers() {
  local plan=(qpguard plan --json --ranks $(($4 * $5)) --nodes "$4") for_program for_stack
  succeeds "${plan[@]}" -- "$3"
  for_program=$(json .before.qps_per_node)
  succeeds "${plan[@]}" --stack "$2"
  for_stack=$(json .before.qps_per_node)
  echo "$2, $4 nodes of $5: $1 taken, $for_program planned, $for_stack with --stack"
  holds "$for_program == $1 && $for_stack >= $1"
}

# How many launches have a rendezvous's files in the home.
rendezvous_files() {
  find "$HOME" -name '.qpguard-rendezvous-*' | wc -l
}

# has_answers COUNT: whether the open rendezvous has that many.
has_answers() {
  [[ $(find "$HOME/.cache" -path '*.answers/*' 2>/dev/null | wc -l) == "$1" ]]
}

# shim_is_idle_on_musl SHIM: programs that look for MPI or for verbs find none, and one that has an MPI gets that.
shim_is_idle_on_musl() {
  local expected
  succeeds mpi-probe.musl
  expected=$(<"$STDOUT")
  LD_PRELOAD=$1 succeeds mpi-probe.musl
  stdout_is "$expected"
  LD_PRELOAD=$1 succeeds weak-probe.musl list
  stdout_is '0 adapters'

  musl-gcc -shared -fPIC -xc - -o libmpi.so <<<'int puts(const char *); int MPI_Init() { return puts("started") < 0; }'
  # shellcheck disable=SC2016 # the program's shell expands it
  musl-gcc -xc - -o program -L. -lmpi -Wl,-rpath,"$PWD" <<<'int MPI_Init(), system(const char *);
    int main() { return MPI_Init() || system("grep -o -m1 libqpguard /proc/$PPID/maps; ! printenv QPGUARD_WRAPPED"); }'
  LD_PRELOAD=$1 succeeds as_rank 4 2 ./program
  stdout_has started libqpguard
  stderr_is_empty
}

# has_records COUNT PATH: whether there are so many lines of records in a file or a folder.
has_records() {
  [[ $(grep --recursive --no-filename --no-messages --exclude '.*' qpguard_record "$2" | wc -l) == "$1" ]]
}

# line_to_paste: leaves in $PASTED the words from `qpguard` on of the command that `plan` has printed.
# shellcheck disable=SC2034 # for the scenarios
line_to_paste() {
  read -r -a PASTED < <(grep -o -P '^  mpirun -n [0-9]+ \Kqpguard .*' "$STDOUT") || fail "expected a line to paste"
}

has_no_helper() {
  ! pgrep --full 'qpguard hook' --runstates R,S,D >/dev/null
}
