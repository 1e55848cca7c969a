# shellcheck shell=bash
# In the sandbox: each command at a usual input and at ten times that.

# shellcheck source=tests/bench/report.sh
source "$ROOT/tests/bench/report.sh"

# cost COMMAND...: prints its median microseconds and its peak KiB.
cost() {
  /usr/bin/time --quiet --output memory --format %M "$@" >/dev/null 2>&1 || true
  # shellcheck disable=SC2016 # that shell expands it
  echo "$(race 11 1 dash -c '"$@" >/dev/null 2>&1; [ $? -le 1 ]' dash "$@" 2>&1) $(<memory)"
}

# row TITLE USUAL FUNCTION: the function takes a size, and prints the cost at that size.
row() {
  echo "$($3 "$2") $($3 $((10 * $2)))" | awk -v title="$1" -v size="$2" '{
    printf "%-34s %7d: %7.1f ms, %5.1f MiB; ten times that: %4.1f times the time, %4.1f the memory\n",
      title, size, $1 / 1e3, $2 / 1024, $3 / $1, $4 / $2 }'
}

wrapper_by_ranks() { as_rank "$1" $(($1 / 64)) cost qpguard --dry-run --stack ucx; }
exports_by_ranks() { as_rank "$1" $(($1 / 64)) cost qpguard exports --stack ucx --mode observe; }
plan_by_ranks() { cost qpguard plan --stack openmpi --ranks "$1" --ranks-per-node 64; }

wrapper_by_variables() (
  local number
  for ((number = 0; number < $1; number++)); do export "VARIABLE_$number=/some/folder/of/a/module"; done
  as_rank 128 2 cost qpguard settings.openmpi
)

doctor_by_site_file() {
  seq "$1" | awk '{ print "[user.u" $1 "]"; print "wait = " $1 }' >site.toml
  # Each run finds the cache empty.
  BEFORE_ROUND='rm -rf /dev/shm/qpguard-*/site-*' cost qpguard doctor --config site.toml
}

explain_by_lines() {
  seq -f 'step %g: the queue of this solver is fine' "$1" >log
  cost qpguard explain log
}

report_by_records() {
  many_records "$1" 16 >log
  cost qpguard report log
}

plan_by_records() {
  many_records "$1" 16 | sed 's/"program":"p[0-9]*"/"program":"p"/; 1~2s/"ranks":256/"ranks":512/' >log
  cost qpguard plan --from log --ranks 4096
}

status_by_jobs() {
  local job
  for ((job = 0; job < $1; job++)); do
    PMIX_NAMESPACE=$job as_rank 2 2 setsid --fork qpguard verbs rc 10 signal 19 >/dev/null 2>&1
  done
  wait_until are_stopped "$1" verbs
  cost qpguard status
  pkill -KILL --exact verbs
}

measure() {
  install_on_disk
  mlx5_fabric
  row 'The wrapper, by ranks' 4096 wrapper_by_ranks
  row 'The wrapper, by variables' 200 wrapper_by_variables
  row 'exports, by ranks' 4096 exports_by_ranks
  row 'plan, by ranks' 4096 plan_by_ranks
  row 'plan --from, by records' 1000 plan_by_records
  row 'doctor, by tables in the site file' 500 doctor_by_site_file
  row 'explain, by lines about a queue' 100000 explain_by_lines
  row 'report, by records' 10000 report_by_records
  row 'status, by jobs' 10 status_by_jobs
}
