//! Every cause: its id, its usual fix, and how to tell it from the others.

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Cause {
    QpLimit,
    CgroupLimit,
    Memlock,
    NodeMemory,
    MapCount,
    OpenFiles,
    BadAttribute,
    PsmContexts,
    LinkDown,
    Uar,
    Mtt,
    Quota,
    SettingsSplit,
    Unknown,
}

use Cause::*;

impl Cause {
    pub const ALL: [Self; 14] = [
        QpLimit,
        CgroupLimit,
        Memlock,
        NodeMemory,
        MapCount,
        OpenFiles,
        BadAttribute,
        PsmContexts,
        LinkDown,
        Uar,
        Mtt,
        Quota,
        SettingsSplit,
        Unknown,
    ];

    pub fn id(self) -> &'static str {
        self.entry().0
    }

    pub fn fix(self) -> &'static str {
        self.entry().1
    }

    /// What shows that it is this cause and no other.
    pub fn sign(self) -> &'static str {
        self.entry().2
    }

    fn entry(self) -> (&'static str, &'static str, &'static str) {
        match self {
            QpLimit => (
                "qp-limit",
                "run the job as `mpirun qpguard ./app`; `qpguard plan` shows what fits",
                "it strikes only above some job size, with `rdma resource` near max_qp, and dmesg may show CREATE_QP failing",
            ),
            CgroupLimit => (
                "cgroup-limit",
                "run the job as `mpirun qpguard ./app`, or have the limit raised in the job's rdma.max",
                "rdma.current has reached rdma.max in the job's cgroup or one above it",
            ),
            Memlock => (
                "memlock",
                "lift the locked-memory limit in the daemon that starts the job; `qpguard doctor` inside a job names the setting",
                "`ulimit -l` inside the job is not unlimited",
            ),
            NodeMemory => (
                "node-memory",
                "run the job as `mpirun qpguard --max-memory SIZE ./app`, or with fewer ranks on each node",
                "the node or the job's cgroup has next to no free memory; --summary shows which rank registers it",
            ),
            MapCount => (
                "map-count",
                "have the sysctl vm.max_map_count raised, or register fewer separate regions",
                "/proc/PID/maps has as many lines as vm.max_map_count, and dmesg is silent",
            ),
            OpenFiles => (
                "open-files",
                "raise `ulimit -n` for the job",
                "/proc/PID/fd has as many entries as `ulimit -n`",
            ),
            BadAttribute => (
                "bad-attribute",
                "ask for smaller queues or less inline data; `ibv_devinfo -v` lists the adapter's limits",
                "it fails with two ranks too",
            ),
            PsmContexts => (
                "psm-contexts",
                "run every job on the node under qpguard, so that they share; --wait SECONDS waits for contexts",
                "the port is ACTIVE and /sys/class/infiniband/*/nfreectxts is 0",
            ),
            LinkDown => (
                "link-down",
                "have the cable, the switch port and the subnet manager checked, and use another node",
                "/sys/class/infiniband/*/ports/*/state is not ACTIVE",
            ),
            Uar => (
                "uar",
                "use fewer ranks on each node, or have PF_LOG_BAR_SIZE raised with mlxconfig",
                "hundreds of processes have the adapter open, and dmesg shows ALLOC_UAR failing",
            ),
            Mtt => (
                "mtt",
                "have mlx4_core's log_num_mtt raised until it covers twice the node's memory",
                "2^log_num_mtt x 2^log_mtts_per_seg pages is less than the node's memory",
            ),
            Quota => (
                "quota",
                "raise --quota, or give it to the wrapper so that the job adapts to it",
                "QPGUARD_QUOTA is set in the job",
            ),
            SettingsSplit => (
                "settings-split",
                "make all nodes choose alike: wrap every rank, and give --max-qps or --transport",
                "`qpguard --dry-run` or the library's configuration files differ between the job's nodes",
            ),
            Unknown => (
                "unknown",
                "collect `qpguard doctor`, `dmesg | tail`, `ibv_devinfo -v` and `rdma resource` from the node, for its administrator",
                "a run under qpguard, which reads the limits at the moment of failure, finds none reached",
            ),
        }
    }
}
