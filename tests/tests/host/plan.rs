//! `qpguard plan`, on the cases from the field.

use crate::{QUEUES, TWO_QUEUES};
use qpguard_tests::host;
use serde_json::Value;

const CASE_A: &str = "--ranks-per-node 28 --stack openib@1.10 --max-qps 262,144";
const CASE_C_QUEUES: &str = "X,128,256,192,128:X,2048,256,128,32:X,12288,256,128,32:X,65536,256,128,32";

pub fn plan(setting: &str, options: &str) -> Value {
    host(&format!("{setting} qpguard plan --json {options}")).json()
}

fn devinfo(name: &str, flags: &str, ports: &[&str]) -> String {
    let ports: String =
        ports.iter().map(|link| format!("> state: PORT_ACTIVE (4)\r\n> link_layer: {link}\r\n")).collect();
    format!(
        "echo '> hca_id: {name}\r\n> vendor_id: 0x02c9\r\n> max_qp: 262144\r\n> device_cap_flags: {flags}\r\n{ports}' |"
    )
}

#[test]
fn case_a() {
    let small = plan("", &format!("--ranks 1792 {CASE_A}"));
    assert_eq!((&small["verdict"], &small["before"]["qps_per_node"]), (&"fits".into(), &197_708.into()));
    assert_eq!(small["env"], serde_json::json!({}));

    let large = plan("", &format!("--ranks 3584 {CASE_A}"));
    assert_eq!((&large["verdict"], &large["limit"]["qps"]), (&"changed".into(), &262_144.into()));
    assert_eq!((&large["before"]["qps_per_node"], &large["after"]["qps_per_node"]), (&398_412.into(), &199_220.into()));
    assert_eq!(large["env"], serde_json::json!({QUEUES: TWO_QUEUES}));

    let three = plan(&format!("{QUEUES}=P,128,256:S,12288,256:S,65536,256"), &format!("--ranks 3584 {CASE_A}"));
    assert_eq!(three["verdict"], "does-not-fit");
    assert!(three["before"]["qps_per_node"].as_u64().unwrap().abs_diff(298_704) < 299);

    let text = host(&format!("qpguard plan --ranks 3584 {CASE_A}"));
    text.ok()
        .has("worst case")
        .has("28 ranks x (4 x 3,556 remote peers + 5) = 398,412")
        .has("2,240 ranks on 80 nodes")
        .has("yalla")
        .has("UCX");
}

#[test]
fn the_line_to_paste_gives_the_planned_settings() {
    let script = format!(
        "mpirun() {{ as_rank $2 128 \"${{@:3}}\"; }}; eval \"$(qpguard plan --ranks 3584 {CASE_A} -- printenv {QUEUES} | grep '^  mpirun -n')\""
    );
    host(&script).ok().prints(TWO_QUEUES);
    host("qpguard plan --ranks 4 --nodes 2 --stack ucx -- echo 'a b' '$(x)'").has("echo 'a b' '$(x)'");
}

#[test]
fn case_c() {
    let job = "--ranks 512 --ranks-per-node 16 --max-qps 262144";
    let mib_a_rank = |plan: &Value, when: &str| (plan[when]["memory_bytes_per_node"].as_u64().unwrap() / 16) >> 20;
    let theirs = format!("{QUEUES}={CASE_C_QUEUES}");
    let (default, xrc) =
        (plan("", &format!("{job} --stack openib")), plan(&theirs, &format!("{job} --stack openib@1.6")));
    // The pools of 78 and 19.5 MiB, and 4 MiB of eager RDMA rings and control messages.
    assert_eq!((mib_a_rank(&default, "before"), mib_a_rank(&xrc, "before")), (82, 23));
    assert_eq!((&xrc["verdict"], &xrc["before"]["qps_per_node"]), (&"fits".into(), &(16 * 65).into()));

    let budget = plan(&theirs, &format!("{job} --stack openib@1.6 --max-memory 320MiB"));
    assert!(budget["verdict"] == "changed" && mib_a_rank(&budget, "after") < 20);
    assert_eq!(budget["env"][QUEUES], "X,128,64:X,2048,64:X,12288,64:X,65536,64");
    assert_eq!(budget["env"]["OMPI_MCA_btl_openib_free_list_max"], "96");
    assert_eq!(plan("", &format!("{job} --stack openib --max-memory 64G"))["verdict"], "fits");
}

#[test]
fn x_queues_need_a_build_and_an_adapter_that_have_xrc() {
    let xrc = |adapter: &str, rest: &str| {
        host(&format!("{adapter} qpguard plan --ranks 3584 --nodes 128 --transport xrc --devinfo - {rest}"))
    };
    let capable = devinfo("mlx4_0", "0x007c9c76", &["IB"]);
    for release in ["1.10", "2.0.3", "2.1.1"] {
        xrc(&capable, &format!("--stack openib@{release}")).ok().has(CASE_C_QUEUES);
    }
    for stack in ["openib", "openib@2.0.4", "openib@2.1", "openib@4.1", "ucx", "openib -- settings.openmpi"] {
        xrc(&capable, &format!("--stack {stack}")).exits(2).has("has no xrc").has("; it has rc");
    }
    xrc(&devinfo("mlx4_0", "0x006c9c76", &["IB"]), "--stack openib@1.10").exits(2).has("the adapter lacks it");
    host(&format!("{capable} qpguard plan --ranks 8 --nodes 2 --stack ucx --transport dc --devinfo -"))
        .exits(2)
        .has("it has rc, ud");
}

#[test]
fn roce_keeps_a_per_peer_queue_first_and_rails_multiply() {
    let job = "--ranks 3584 --nodes 128 --stack openib --devinfo -";
    assert_eq!(plan(&devinfo("mlx5_0", "0x0", &["Ethernet"]), job)["env"][QUEUES], "P,128,256:S,65536,1024,1008,64");
    assert_eq!(plan(&devinfo("mlx4_0", "0x0", &["IB", "IB"]), job)["before"]["qps_per_node"], 2 * 398_412);
}

#[test]
fn ucx_leaves_rc_by_itself_unless_the_user_pins_it() {
    let job = "--ranks 16384 --ranks-per-node 128 --stack ucx";
    assert_eq!(plan("", job)["verdict"], "fits");
    host(&format!("UCX_TLS=rc,sm,self qpguard plan {job}"))
        .exits(1)
        .has("your UCX_TLS=rc,sm,self is kept")
        .has("--transport=dc");
    assert_eq!(
        plan("UCX_TLS=rc_x,cuda_copy,sm", &format!("{job} --transport ud"))["env"],
        serde_json::json!({"UCX_TLS": "ud,cuda_copy,sm"})
    );
    assert_eq!(plan("MXM_TLS=self,shm,rc", "--ranks 16384 --nodes 128 --stack mxm")["verdict"], "does-not-fit");
    assert_eq!(plan("", "--ranks 3584 --nodes 128 --stack openib --transport ud")["env"]["OMPI_MCA_pml"], "yalla");
}

#[test]
fn what_cannot_be_modelled_is_unknown() {
    let nccl = "echo 'int f() { return 0; }' | cc -shared -xc - -o libnccl.so.2 -Wl,-soname,libnccl.so.2
        echo 'int f(); int main() { return f(); }' | cc -xc - -o train -L. -l:libnccl.so.2 -Wl,-rpath,$HOME;";
    for (setup, what) in [("", "--stack nccl"), (nccl, "-- ./train"), ("", "-- sh")] {
        assert_eq!(plan(setup, &format!("--ranks 64 --nodes 8 {what}"))["verdict"], "unknown");
    }
}

#[test]
fn huge_jobs_are_answered_and_absurd_input_is_refused() {
    host("timeout 2 qpguard plan --ranks 100,000,000 --nodes 2 --stack openib").exits(1).has("does not fit");
    for (arguments, reason) in [
        ("--ranks 0 --nodes 1", "from 1 to 100,000,000"),
        ("--ranks -4 --nodes 1", "from 1 to 100,000,000"),
        ("--ranks 100000001 --nodes 1", "from 1 to 100,000,000"),
        ("--ranks 4 --nodes 5", "--nodes is above"),
        ("--ranks 4", "give --nodes"),
        ("--ranks 4 --nodes 2 --max-memory 4", "such as 4G"),
        ("--ranks 4 --nodes 2 --devinfo /dev/zero", "longer than 16 MiB"),
        ("--ranks 4 --nodes 2 --devinfo /dev/null", "with the -v"),
    ] {
        host(&format!("timeout 2 qpguard plan --stack ucx {arguments}")).exits(2).has(reason);
    }
}
