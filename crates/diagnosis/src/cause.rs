//! Every cause: its id, its usual fix, and how to tell it from the others.

/// Turns the table below into the enum `Cause`, with a method for each column.
macro_rules! causes {
    ($($name:ident { id: $id:literal, fix: $fix:literal, sign: $sign:literal, })+) => {
        #[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
        pub enum Cause {
            $($name,)+
        }

        impl Cause {
            pub const ALL: &[Self] = &[$(Self::$name,)+];

            /// Its name in messages, JSON and metrics.
            pub fn id(self) -> &'static str {
                match self {
                    $(Self::$name => $id,)+
                }
            }

            pub fn fix(self) -> &'static str {
                match self {
                    $(Self::$name => $fix,)+
                }
            }

            /// What shows that it is this cause and no other.
            pub fn sign(self) -> &'static str {
                match self {
                    $(Self::$name => $sign,)+
                }
            }
        }
    };
}

causes! {
    QpLimit {
        id: "qp-limit",
        fix: "run the job as `mpirun qpguard ./app`; `qpguard plan` shows what fits",
        sign: "it strikes only above some job size, with `rdma resource` near max_qp, \
               and dmesg may show CREATE_QP failing",
    }
    CgroupLimit {
        id: "cgroup-limit",
        fix: "run the job as `mpirun qpguard ./app`, \
              or have the limit raised in the job's rdma.max",
        sign: "rdma.current has reached rdma.max in the job's cgroup or one above it",
    }
    Memlock {
        id: "memlock",
        fix: "lift the locked-memory limit in the daemon that starts the job; \
              `qpguard doctor` inside a job names the setting",
        sign: "`ulimit -l` inside the job is not unlimited",
    }
    NodeMemory {
        id: "node-memory",
        fix: "run the job as `mpirun qpguard --max-memory SIZE ./app`, \
              or with fewer ranks on each node",
        sign: "the node or the job's cgroup has next to no free memory; \
               --summary shows which rank registers it",
    }
    MapCount {
        id: "map-count",
        fix: "have the sysctl vm.max_map_count raised, or register fewer separate regions",
        sign: "/proc/PID/maps has as many lines as vm.max_map_count, and dmesg is silent",
    }
    OpenFiles {
        id: "open-files",
        fix: "raise `ulimit -n` for the job",
        sign: "/proc/PID/fd has as many entries as `ulimit -n`",
    }
    BadAttribute {
        id: "bad-attribute",
        fix: "ask for smaller queues or less inline data; \
              `ibv_devinfo -v` lists the adapter's limits",
        sign: "it fails with two ranks too",
    }
    PsmContexts {
        id: "psm-contexts",
        fix: "run every job on the node under qpguard, so that they share; \
              --wait SECONDS waits for contexts",
        sign: "the port is ACTIVE and /sys/class/infiniband/*/nfreectxts is 0",
    }
    LinkDown {
        id: "link-down",
        fix: "have the cable, the switch port and the subnet manager checked, \
              and use another node",
        sign: "/sys/class/infiniband/*/ports/*/state is not ACTIVE",
    }
    Uar {
        id: "uar",
        fix: "use fewer ranks on each node, or have PF_LOG_BAR_SIZE raised with mlxconfig",
        sign: "hundreds of processes have the adapter open, and dmesg shows ALLOC_UAR failing",
    }
    Mtt {
        id: "mtt",
        fix: "have mlx4_core's log_num_mtt raised until it covers twice the node's memory",
        sign: "2^log_num_mtt x 2^log_mtts_per_seg pages is less than the node's memory",
    }
    Quota {
        id: "quota",
        fix: "raise --quota, or give it to the wrapper so that the job adapts to it",
        sign: "QPGUARD_QUOTA is set in the job",
    }
    SettingsSplit {
        id: "settings-split",
        fix: "make all nodes choose alike: wrap every rank, and give --max-qps or --transport",
        sign: "`qpguard --dry-run` or the library's configuration files differ \
               between the job's nodes",
    }
    Unknown {
        id: "unknown",
        fix: "collect `qpguard doctor`, `dmesg | tail`, `ibv_devinfo -v` and `rdma resource` \
              from the node, for its administrator",
        sign: "a run under qpguard, which reads the limits at the moment of failure, \
               finds none reached",
    }
}

/// Best first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Confidence {
    Certain,
    Likely,
    Possible,
}

impl Confidence {
    pub fn name(self) -> &'static str {
        match self {
            Self::Certain => "certain",
            Self::Likely => "likely",
            Self::Possible => "possible",
        }
    }
}
