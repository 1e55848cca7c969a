//! What the packages hold, and the reference's agreement with the code.

use qpguard_tests::{PACKAGES, host, tool};

#[test]
fn each_package_holds_everything_and_needs_only_glibc_2_17() {
    let listings = ["tar -tf *.tar.gz", "dpkg-deb -c *.deb", "rpm --dbpath $HOME -qlp *.rpm"];
    for listing in listings {
        let output = host(&format!("cd {}; {listing}", *PACKAGES));
        let files = "bin/qpguard libqpguard.so slurm/task-prolog gridengine/starter fork-agent toml.example man1/qpguard-plan.1 completions/qpguard modulefiles/qpguard/";
        files.split(' ').for_each(|file| _ = output.ok().has(file));
    }
    let libraries = format!("{}/x86_64-conda-linux-gnu/sysroot/lib64", tool("fetch-tool", &["glibc-2.17"]));
    let script = format!(
        "tar -xf {}/*.tar.gz --strip-components 1; ! objdump -T bin/qpguard lib/*.so | grep -E 'GLIBC_2.(1[89]|[23][0-9])' &&
         LD_PRELOAD=$HOME/lib/libqpguard.so {libraries}/ld-linux-x86-64.so.2 --library-path {libraries} bin/qpguard \\
         plan --ranks 3584 --nodes 128 --stack openib --config share/qpguard/qpguard.toml.example",
        *PACKAGES
    );
    host(&script).ok().has("It fits under qpguard").lacks("ld.so");
}

#[test]
fn the_reference_lists_exactly_the_options_variables_and_causes() {
    let rows = |pattern: &str| {
        format!(
            "<(grep '^| `' $ROOT/docs/reference.md | sed 's/\\\\|//g' | cut -d'|' -f2 | grep -oE -- '{pattern}' | sort -u)"
        )
    };
    let options = "for command in run plan doctor explain status exports; do qpguard $command --help; done | grep -oP '^ +(-., )?\\K--[a-z-]+' | grep -v help";
    let variables = "cat $(find $ROOT/{node,shim,wrapper}/src -name '*.rs') | grep -oP '\"\\KQPGUARD_[A-Z_]+'";
    let causes = "qpguard status --json | grep -oP '\"failures\":\\{\\K[^}]*' | grep -oE '[a-z-]+' | sed 's/.*/[&]/'";
    for (in_code, pattern) in [(options, "--[a-z-]+"), (variables, "QPGUARD_[A-Z_]+"), (causes, "^ `\\[[a-z-]+\\]")] {
        host(&format!(
            "diff -w <({in_code} | sort -u | tee listed) <(tr -d '`' < {}) && test -s listed",
            rows(pattern)
        ))
        .ok();
    }
}
