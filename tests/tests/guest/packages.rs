//! The packages, as a site would install them, rescue the demo's job.

use crate::finish;
use qpguard_tests::{Guest, PACKAGES};

#[test]
fn the_tarball_under_lmod_and_the_deb_rescue_the_demos_job() {
    let packages = &*PACKAGES;
    let mut guest = Guest::fresh();
    let job = "openmpi_openib n1:3,n2:3 -x WHILE_CONNECTED='printenv LD_PRELOAD'";
    guest.run(&format!("small_adapter 40; {job} alltoall.openmpi")).dies();
    let fresh = "reset_lab; small_adapter 40; PATH=${PATH#$TARGET:}";
    let by_module = format!(
        "mkdir -p /srv/any.where; tar -xf {packages}/*.tar.gz -C /srv/any.where
         source /usr/share/lmod/lmod/init/bash; module use /srv/any.where/*/share/modulefiles; module load qpguard"
    );
    finish(&mut guest, &format!("{fresh}; {by_module}; {job} qpguard alltoall.openmpi"))
        .has("rc=48")
        .has("/srv/any.where/qpguard-");
    let by_dpkg = format!("dpkg --no-triggers -i {packages}/*.deb; trap 'dpkg --no-triggers -P qpguard' EXIT");
    finish(&mut guest, &format!("{fresh}; {by_dpkg}; {job} qpguard alltoall.openmpi"))
        .has("rc=48")
        .has("/usr/lib/libqpguard.so");
}
