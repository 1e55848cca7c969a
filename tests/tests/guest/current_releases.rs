//! Other MPI releases, and programs that do not show their stack. `scripts/test --all` runs the slow ones.

use crate::finish;
use crate::planned::check;
use qpguard_tests::{Guest, tool};

/// An installation, with the all-to-all program built against it.
struct Release {
    guest: Guest,
    /// Puts it on the PATH.
    setup: String,
    launch: &'static str,
}

const HYDRA: &str = "job mpiexec.hydra -launcher ssh -launcher-exec $LAB/node-ssh -hosts HOSTS";
const PRTE: &str =
    "job mpirun --prtemca plm_ssh_agent $LAB/node-ssh --prtemca plm_ssh_no_tree_spawn 1 --bind-to none -H HOSTS";
const PROGRAM: &str = "$LAB/alltoall.$RELEASE";
const OVER_RXM: &str = "FI_PROVIDER='verbs;ofi_rxm' FI_UNIVERSE_SIZE=16 FI_VERBS_GID_IDX=1";

impl Release {
    fn of(name: &str, launch: &'static str) -> Self {
        let prefix = tool("fetch-tool", &[name]);
        let build = format!(
            "cc -O2 -w $ROOT/tests/programs/alltoall.c -I{prefix}/include -L{prefix}/lib -lmpi -Wl,-rpath,{prefix}/lib,--allow-shlib-undefined -o $LAB/alltoall.other-{name}"
        );
        qpguard_tests::host(&build).ok();
        // Over RC, these hang at exit under UCX's newer protocols, with or without qpguard.
        let setup = format!(
            "export RELEASE=other-{name} PATH={prefix}/bin:$PATH I_MPI_ROOT={prefix} UCX_PROTO_ENABLE=n JOB_TIMEOUT=90;"
        );
        Self { guest: Guest::fresh(), setup, launch }
    }

    /// The plan meets the kernel's count; the job dies on an adapter of `limit`, and finishes under `wrapper`.
    fn rescue(&mut self, settings: &str, stack: &str, limit: u64, wrapper: &str) {
        let setup = format!("{} export {settings};", self.setup);
        self.guest.run("reset_lab").ok();
        check(&mut self.guest, &format!("{setup} {}", self.launch), &setup, stack, PROGRAM, (2, 2));
        let job = format!("{setup} reset_lab; small_adapter {limit}; {}", self.launch.replace("HOSTS", "n1:2,n2:2"));
        // libfabric retries a refused connection for ever, so there the bare job hangs.
        let hangs = stack == "libfabric";
        let bare = self
            .guest
            .run(&format!("{} {PROGRAM}", job.replace("JOB_TIMEOUT=90", if hangs { "JOB_TIMEOUT=30" } else { "" })));
        if hangs { bare.exits(124) } else { bare.dies() }.lacks("alltoall ok");
        finish(&mut self.guest, &format!("{job} {wrapper} {PROGRAM}")).has("rc=0 ");
    }
}

#[test]
#[ignore = "slow"]
fn open_mpi_5() {
    let over_ucx = "OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any OMPI_MCA_btl=self OMPI_MCA_mpi_yield_when_idle=1";
    Release::of("openmpi", PRTE).rescue(over_ucx, "ucx", 4, "qpguard");
}

#[test]
#[ignore = "slow"]
fn mpich_5() {
    let mut release = Release::of("mpich", HYDRA);
    release.rescue("MPIR_CVAR_CH4_NETMOD=ucx", "ucx", 5, "qpguard");
    release.rescue(&format!("MPIR_CVAR_CH4_NETMOD=ofi {OVER_RXM}"), "libfabric", 3, "qpguard --transport ud");
}

#[test]
#[ignore = "slow"]
fn mvapich_4() {
    Release::of("mvapich", HYDRA).rescue("MVP_ENABLE_AFFINITY=0", "ucx", 5, "qpguard");
}

#[test]
#[ignore = "slow"]
fn intel_mpi() {
    let mut release = Release::of("intelmpi", "intel_mpi HOSTS");
    let over_verbs = format!("{} export FI_PROVIDER=verbs;", release.setup);
    check(&mut release.guest, &format!("{over_verbs} intel_mpi HOSTS"), &over_verbs, "intelmpi", PROGRAM, (2, 2));
    release.rescue("FI_PROVIDER=mlx", "intelmpi", 7, "qpguard");
}

#[test]
#[ignore = "slow"]
fn open_mpi_over_libfabric() {
    let setup = format!(
        "export {OVER_RXM} OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi OMPI_MCA_btl=self OMPI_MCA_mtl_ofi_provider_include='verbs;ofi_rxm';"
    );
    check(&mut Guest::fresh(), &format!("{setup} openmpi HOSTS"), &setup, "libfabric", "alltoall.openmpi", (2, 2));
}

#[test]
fn an_mpi4py_script_behind_a_shell_script() {
    let job = "echo 'exec /usr/bin/python3 $ROOT/tests/programs/alltoall.py' >run.sh; small_adapter 7; openmpi_openib n1:1,n2:1";
    let mut guest = Guest::fresh();
    guest.run(&format!("{job} sh run.sh")).dies().has("failed to create a queue pair");
    finish(&mut guest, &format!("reset_lab; {job} qpguard sh run.sh")).has("if this job uses openib");
}
