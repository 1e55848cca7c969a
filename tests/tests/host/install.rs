//! The executable carries the shim, and prefers one installed beside it.

use qpguard_tests::host;

#[test]
fn a_lone_executable_unpacks_its_shim_and_mends_a_damaged_copy() {
    let script = "cp $TARGET/qpguard .
        shim=$(./qpguard printenv LD_PRELOAD); echo $shim
        chmod u+w $shim; echo scribble | dd of=$shim conv=notrunc status=none
        ./qpguard grep -q libqpguard- /proc/self/maps";
    host(script).ok().has("/dev/shm/qpguard-0/libqpguard-").lacks("ld.so");
}

#[test]
fn ranks_that_start_together_share_one_unpacked_copy() {
    host("cp $TARGET/qpguard .; ranks 32 ./qpguard awk '/libqpguard/ { print $5 }' /proc/self/maps | sort -u | wc -l")
        .prints("1");
}

#[test]
fn an_installed_shim_is_preferred_unless_ld_preload_cannot_name_it() {
    let installed_in = |prefix| {
        host(&format!(
            "mkdir -p '{prefix}'/{{bin,lib}}; cp $TARGET/qpguard '{prefix}/bin'; cp $TARGET/libqpguard.so '{prefix}/lib'
             '{prefix}/bin/qpguard' printenv LD_PRELOAD"
        ))
    };
    installed_in("opt").ok().has("/opt/lib/libqpguard.so");
    installed_in("my apps").ok().has("/dev/shm/").lacks("ld.so");
}
