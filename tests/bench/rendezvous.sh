# shellcheck shell=bash
# In the sandbox: what a rendezvous costs.

FOLDER=/run/lab/shared
RANK=(qpguard --stack openib --rendezvous "$FOLDER" --rendezvous-timeout 600)

# limit_for NODES RANKS_ON_EACH: the option under which two receive queues fit, and four do not.
limit_for() {
  echo "--max-qps=$((3 * $1 * $2 * $2))"
}

# from_last_arrival NODES RANKS_ON_EACH: the last rank comes once all the others have been waiting for a while. The last
# to learn the verdict removes the launch's files, which is the folder's last change.
from_last_arrival() {
  local last=$(($1 * $2 - 1))
  put_script ./rank "if [ \$OMPI_COMM_WORLD_RANK = $last ]; then sleep 10; touch arrival; fi" 'exec "$@"'
  succeeds stand_ins "$(even_hosts "$1" "$2")" ./rank "${RANK[@]}" "$(limit_for "$@")" printenv "$QUEUES"
  stdout_lines $((last + 1)) "$TWO_QUEUES"
  equal "$(find $FOLDER -mindepth 1 | wc -l)" 0
  echo "$1 nodes of $2: it ends $(($(date -r $FOLDER +%s%3N) - $(date -r arrival +%s%3N))) ms after the last rank arrives"
}

# A poll opens a folder, or tries to open a verdict that is not there. Every other call on a path in the shared folder,
# or on a file that is open there, counts.
count_operations() {
  mkdir -p traces
  # With -D a rank keeps its parent, by which it knows the others on its node.
  # shellcheck disable=SC2016 # for the script to expand
  put_script ./traced 'exec strace -D -ff -y -qq -e trace=%file,%desc -o "traces/$(hostname)" "$@"'
  stand_ins "$(even_hosts "$1" "$2")" ./traced "${RANK[@]}" "$(limit_for "$@")" true 2>/dev/null
  grep -r -F "$FOLDER" traces | grep -v -E ':(execve|close|statx\([0-9]|newfstatat\([0-9]|fstat|getdents|write\(2|.*\.file>)' |
    awk -F '[/.]' -v title="$1 nodes of $2" '
      /O_DIRECTORY|\.verdict", O_RDONLY.*ENOENT|(shared|-[0-9a-f]+)", O_RDONLY/ && !/answers\/[0-9a-f]+"/ { polls[$2]++; next }
      { others[$2]++ }
      END {
        for (node in others) { sum += others[node]; all_polls += polls[node]; if (node != "n1" && others[node] > most) most = others[node] }
        printf "%s: at most %d file operations on a node, and %d on that of rank 0; %.1f on average, and %.0f for polls\n",
          title, most, others["n1"], sum / length(others), all_polls / length(others)
      }'
  rm -r traces
}

measure() {
  mkdir $FOLDER
  from_last_arrival 256 1
  from_last_arrival 256 8
  count_operations 256 1
  count_operations 256 4
}
