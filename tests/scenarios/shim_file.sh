# shellcheck shell=bash
# Which copy of the shim LD_PRELOAD names. No other user may be able to put a library in its place.

# Leaves only the executable, as `cargo install` does.
remove_installed_shim() {
  rm "$SHIM"
}

# A library that tells when it is loaded.
build_intruder() {
  cc -shared -fPIC -x c - -o "$TMPDIR/intruder.so" <<<'
    int puts(const char *);
    __attribute__((constructor)) static void start(void) { puts("intruder"); }'
  succeeds env LD_PRELOAD="$TMPDIR/intruder.so" /bin/true
  stdout_is intruder
}

# plant PATH: another user tries to put that library there.
plant() {
  as_user 1001 install -D "$TMPDIR/intruder.so" "$1" 2>/dev/null || echo "refused"
}

test_a_lone_executable_unpacks_its_shim_into_the_users_cache_and_mends_a_damaged_copy() {
  remove_installed_shim
  succeeds qpguard printenv LD_PRELOAD
  stdout_has "$HOME/.cache/qpguard/libqpguard-"
  local copy
  copy=$(<"$STDOUT")
  chmod u+w "$copy"
  echo scribble | dd of="$copy" conv=notrunc status=none
  succeeds qpguard grep libqpguard- /proc/self/maps
  stderr_is_empty

  XDG_CACHE_HOME=$HOME/elsewhere succeeds qpguard printenv LD_PRELOAD
  stdout_has "$HOME/elsewhere/qpguard/libqpguard-"
}

test_ranks_that_start_together_share_one_unpacked_copy() {
  remove_installed_shim
  succeeds ranks 32 qpguard awk '/libqpguard/ { print $5; exit }' /proc/self/maps
  stdout_lines 32 "$(stat --format %i .cache/qpguard/libqpguard-*)"
  equal "$(find .cache/qpguard -type f | wc -l)" 1
}

# needs: root
test_another_users_library_does_not_run_after_dev_shm_is_wiped() {
  remove_installed_shim
  build_intruder
  export -f plant as_user
  succeeds qpguard bash -c 'rm -rf /dev/shm/*; plant "$LD_PRELOAD"; exec /bin/echo ran'
  stdout_has refused ran
  stdout_lacks intruder
}

# needs: root
test_another_users_library_does_not_run_on_a_node_to_which_hydra_copies_the_variable() {
  remove_installed_shim
  build_intruder
  give_own_home n2
  local path
  path=$(qpguard printenv LD_PRELOAD)
  on n2 cp "/proc/1/root$TMPDIR/intruder.so" "$TMPDIR"
  export -f plant as_user
  on n2 bash -c 'plant "$1"' bash "$path" >/dev/null
  succeeds qpguard mpirun.mpich -launcher ssh -launcher-exec "$(command -v node-ssh)" -hosts n2 printenv LD_PRELOAD
  stdout_has "$path"
  stdout_lacks intruder
}

test_an_installed_shim_is_preferred_only_where_it_is_safe_and_can_be_named() {
  succeeds qpguard printenv LD_PRELOAD
  stdout_is "$SHIM"

  local place
  mkdir -m 775 /run/lab/group-writable
  for place in "$HOME/my apps" "$TMPDIR/unpacked" /run/lab/group-writable/opt; do
    cp -r "$PREFIX" "$place"
    succeeds "$place/bin/qpguard" printenv LD_PRELOAD
    stdout_has "$HOME/.cache/qpguard/"
    stderr_is_empty
    run "$place/bin/qpguard" doctor
    stdout_has "the installed shim is not used"
  done

  mv "$SHIM" "$TMPDIR"
  ln -s "$TMPDIR/libqpguard.so" "$SHIM"
  succeeds qpguard printenv LD_PRELOAD
  stdout_has "$HOME/.cache/qpguard/"
}

test_what_lies_in_a_private_home_is_safe_under_any_umask() {
  chmod 700 "$HOME"
  cp -r "$PREFIX" opt
  chmod -R g+w opt
  succeeds opt/bin/qpguard printenv LD_PRELOAD
  stdout_is "$HOME/opt/lib/libqpguard.so"
}

# needs: root
test_a_shim_that_another_user_owns_is_used_only_if_the_executable_is_theirs_too() {
  chown 1001 "$SHIM"
  succeeds qpguard printenv LD_PRELOAD
  stdout_has "$HOME/.cache/qpguard/"
  chown -R 1001 "$PREFIX"
  succeeds qpguard printenv LD_PRELOAD
  stdout_is "$SHIM"
}

# needs: root
test_root_makes_nothing_in_another_users_home() {
  remove_installed_shim
  install -d -o 1001 /run/lab/theirs
  HOME=/run/lab/theirs succeeds qpguard printenv LD_PRELOAD
  stdout_has "$PREFIX/bin/libqpguard-"
  rmdir /run/lab/theirs
}

test_a_cache_that_cannot_serve_gives_way_to_the_next_place() {
  remove_installed_shim
  XDG_CACHE_HOME=$TMPDIR/cache succeeds qpguard printenv LD_PRELOAD
  stdout_has "$HOME/.cache/qpguard/"

  local options
  for options in noexec ro size=64k; do
    mount -t tmpfs -o mode=700,$options tmpfs .cache
    succeeds qpguard grep libqpguard /proc/self/maps
    stdout_has "$PREFIX/bin/libqpguard-"
    stderr_is_empty
    umount .cache
  done
}

test_with_no_safe_place_the_job_runs_without_the_shim_and_each_node_says_so_once() {
  cp "$PREFIX/bin/qpguard" "$TMPDIR"
  HOME=$TMPDIR succeeds ranks 3 "$TMPDIR/qpguard" --stack openib --max-qps 40 --transport rc --ranks-per-node 3 \
    settings.mpich LD_PRELOAD "$QUEUES"
  stdout_count 3 "LD_PRELOAD=unset $QUEUES=$TWO_QUEUES"
  stderr_count 1 "no safe place for the shim"
  stderr_has "other users can write to $TMPDIR"
}

test_a_batch_script_gets_no_path_that_is_unsafe_on_other_nodes() {
  SLURM_JOB_ID=1 succeeds qpguard exports --format slurm
  stdout_has "LD_PRELOAD=$SHIM" QPGUARD_EXECUTABLE
  cp -r "$PREFIX" "$TMPDIR/unpacked"
  SLURM_JOB_ID=1 succeeds "$TMPDIR/unpacked/bin/qpguard" exports --format slurm
  stdout_lacks LD_PRELOAD QPGUARD_EXECUTABLE
}

test_a_limit_on_file_size_does_not_stop_the_job() {
  remove_installed_shim
  succeeds bash -c 'set -o pipefail; (ulimit -f 0; qpguard echo ran 2>&1) | cat'
  stdout_has "File too large" $'\nran'
}
