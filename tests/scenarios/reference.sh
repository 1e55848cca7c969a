# shellcheck shell=bash
# docs/reference.md lists exactly what the product has.

# reference_lists PATTERN: what matches it in the first column of the tables is the last command's stdout, in any order.
reference_lists() {
  sed 's/\\|//g' "$ROOT/docs/reference.md" | grep '^| `' | cut -d'|' -f2 | grep -oP -e "$1" | sort -u >documented
  sort -u "$STDOUT" >found
  succeeds diff found documented
}

options_in_help() {
  local command
  for command in run plan doctor explain report status exports; do
    qpguard $command --help
  done | grep -oP '^ +(-., )?\K--[a-z-]+' | grep -v -x -e --help
}

test_it_lists_exactly_the_options() {
  succeeds options_in_help
  reference_lists '--[a-z-]+'
}

test_it_lists_exactly_the_variables() {
  succeeds grep -rhoP --include '*.rs' '"\KQPGUARD_[A-Z_]+' "$ROOT"/{crates/*,shim,wrapper,hooks,spank}/src
  reference_lists 'QPGUARD_[A-Z_]+'
}

test_it_lists_exactly_the_causes() {
  succeeds sh -c 'qpguard status --json | jq --raw-output ".failures | keys[]"'
  reference_lists '^ `\[\K[a-z-]+(?=\])'
}

test_it_lists_exactly_the_metrics() {
  sed -n '/^## Metrics/,/^## Causes/p' "$ROOT/docs/reference.md" | cut -s -d'|' -f2 | grep -oP '[a-z]+_[a-z_]+' | sort >documented
  grep -zoP 'Family::new\(\s*"\K[a-z_]+' "$ROOT/wrapper/src/commands/status/prometheus.rs" | tr '\0' '\n' | sort >found
  holds "$(wc -l <found) > 10"
  succeeds diff found documented
}
