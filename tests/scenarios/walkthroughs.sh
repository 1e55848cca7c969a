# shellcheck shell=bash
# The commands of the walk-throughs are run as the pages have them, and print what the pages say.

# has_line TEXT: the last command printed such a line. `...` stands for anything, and so does the amount of space.
has_line() {
  local pattern
  pattern=$(sed -E 's/^ +//; s/ *\.\.\. */\\E.*\\Q/g; s/ +/\\E +\\Q/g' <<<"$1")
  grep -a -q -P "^ *\\Q$pattern\\E *\$" "$STDOUT" "$STDERR" || fail "the page has a line that was not printed: $1"
}

# follow PAGE LEAST_COMMANDS
follow() {
  local line lines commands=0
  mapfile -t lines < <(sed -n 's/^    //p' "$ROOT/docs/$1")
  for line in "${lines[@]}"; do
    case $line in
      '$ '*'# fails') dies job bash -c "${line#$ }" ;;
      '$ '*) succeeds job bash -c "${line#$ }" ;;
      *) has_line "$line" && continue ;;
    esac
    commands=$((commands + 1))
    wait_until are_nodes_idle 4
  done
  holds "$commands >= $2"
}

start_small_cluster() {
  use_ucx
  mlx5_fabric max_qp=100
  cp "$LAB/alltoall.openmpi" app
  cp "$LAB/ring.openmpi" ring
  start_slurm 4 4 MpiDefault=pmix KillOnBadExit=1
  export OMPI_MCA_rtc=^hwloc OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
}

# needs: root
test_a_user_gets_from_a_dead_job_to_a_resubmission() {
  start_small_cluster
  follow dead-job.md 10
}

# needs: root packages
test_an_administrator_gets_from_observe_through_report_to_act() {
  rm -r "$PREFIX"
  hash -r
  keep_writes_private /usr
  keep_writes_private /var
  cp "$(package_file "$(dpkg --print-architecture)" deb)" .
  listen_to_syslog
  ln -s -f "$PWD/syslog" /var/log/syslog
  start_small_cluster
  rm -rf /etc/slurm
  ln -s "$(dirname "$SLURM_CONF")" /etc/slurm
  follow rollout.md 15
}

test_the_readmes_jobs_print_what_it_shows() {
  local shown
  mapfile -t shown < <(sed -n '/^    \$ mpirun/,/^$/s/^    \([^$]\)/\1/p' "$ROOT/README.md")
  equal ${#shown[@]} 3
  use_ucx
  mlx5_fabric max_qp=128
  dies_of_refusal openmpi n1:8,n2:8 alltoall.openmpi
  has_line "... ${shown[0]}"
  mlx5_fabric max_qp=128
  finishes_over_rdma openmpi n1:8,n2:8 qpguard alltoall.openmpi
  has_line "${shown[1]}"
  has_line "${shown[2]}"
}

test_every_link_between_the_pages_leads_to_a_heading() {
  local page link file
  cd "$ROOT" || return
  grep -o -P '\]\(\K[^)]+' README.md CHANGELOG.md docs/*.md >"$HOME/links"
  while IFS=: read -r page link; do
    file=$(dirname "$page")/${link%%#*}
    [[ $link != '#'* ]] || file=$page
    [[ -f $file ]] || fail "$page links to $link"
    [[ $link == *'#'* ]] || continue
    sed -n -E 's/^#+ //p' "$file" | tr 'A-Z ' 'a-z-' | tr -d -c 'a-z0-9\n-' | grep -x -e "${link#*#}" >/dev/null ||
      fail "$page links to $link"
  done <"$HOME/links"
  holds "$(wc -l <"$HOME/links") > 80"
}
