//! Every cause: its id, what it means, its usual fix, and how to tell it from the others.

/// Turns the table below into the enum `Cause`, with a method for each column.
macro_rules! causes {
    ($($name:ident { id: $id:literal, meaning: $meaning:literal, fix: $fix:literal, sign: $sign:literal, })+) => {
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

            /// A sentence for someone who has never heard of it.
            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$name => $meaning,)+
                }
            }

            /// What helps where no setting of the job's does.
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
        meaning: "The network adapter ran out of queue pairs, its connections between processes.",
        fix: "run fewer ranks on each node",
        sign: "it strikes only above some job size, and `qpguard status` shows a count near the limit",
    }
    QueueLimit {
        id: "queue-limit",
        meaning: "The network adapter ran out of completion queues or of shared receive queues.",
        fix: "run fewer ranks on each node",
        sign: "it strikes only with many processes or connections on a node, and `ulimit -l` is unlimited",
    }
    MrLimit {
        id: "mr-limit",
        meaning: "The network adapter could register no more memory: it was out of keys or of pages.",
        fix: "have the program register fewer or smaller regions, or use huge pages; \
              under UCX set UCX_RCACHE_MAX_REGIONS=1024, and under libfabric FI_MR_CACHE_MAX_COUNT=1024",
        sign: "`ulimit -l` inside the job is unlimited, and dmesg may show CREATE_MKEY or REG_MR failing",
    }
    CgroupLimit {
        id: "cgroup-limit",
        meaning: "The job reached the site's limit on its use of the network adapter.",
        fix: "ask an administrator to raise the limit in the job's rdma.max",
        sign: "rdma.current has reached rdma.max in the job's cgroup or one above it",
    }
    Memlock {
        id: "memlock",
        meaning: "A process reached its limit on locked memory, which the network adapter needs for messages.",
        fix: "ask an administrator to lift the limit in the daemon that starts the job, as with \
              LimitMEMLOCK=infinity for slurmd; give a container `--ulimit memlock=-1:-1`",
        sign: "`ulimit -l` inside the job is not unlimited",
    }
    NodeMemory {
        id: "node-memory",
        meaning: "The node, or the job's share of it, ran out of memory.",
        fix: "ask the scheduler for more memory, or run fewer ranks on each node",
        sign: "the node or the job's cgroup has next to no free memory",
    }
    MapCount {
        id: "map-count",
        meaning: "A process reached the kernel's limit on its separate areas of memory.",
        fix: "ask an administrator for `sysctl vm.max_map_count=1048576`",
        sign: "/proc/PID/maps has as many lines as vm.max_map_count, and dmesg is silent",
    }
    OpenFiles {
        id: "open-files",
        meaning: "A process reached its limit on open files.",
        fix: "run `ulimit -S -n hard` in each rank; if that is not enough, ask an administrator \
              to raise the hard limit, as with LimitNOFILE=1048576 for slurmd",
        sign: "/proc/PID/fd has as many entries as `ulimit -n`",
    }
    BadAttribute {
        id: "bad-attribute",
        meaning: "The library asked for a queue that the network adapter cannot make.",
        fix: "ask for smaller queues or less inline data; \
              `ibv_devinfo -v` lists the adapter's limits",
        sign: "it fails with two ranks too",
    }
    PsmContexts {
        id: "psm-contexts",
        meaning: "The network adapter had no hardware context left, and each rank needs one.",
        fix: "run every job on the node under qpguard, so that they share; \
              --wait=600 waits for contexts",
        sign: "the port is ACTIVE and /sys/class/infiniband/*/nfreectxts is 0",
    }
    CxiMatch {
        id: "cxi-match",
        meaning: "The Slingshot adapter ran out of entries for matching messages to receives.",
        fix: "set `FI_CXI_RX_MATCH_MODE=hybrid` for every rank",
        sign: "it strikes when many messages arrive before their receives are posted",
    }
    LinkDown {
        id: "link-down",
        meaning: "A node's link to the network was down.",
        fix: "use another node, and ask an administrator to check the cable, the switch port \
              and the subnet manager",
        sign: "/sys/class/infiniband/*/ports/*/state is not ACTIVE",
    }
    Uar {
        id: "uar",
        meaning: "The network adapter ran out of doorbell pages (UARs), of which each process takes a few.",
        fix: "run fewer ranks on each node, or ask an administrator to raise PF_LOG_BAR_SIZE with mlxconfig",
        sign: "it strikes only with many ranks on a node, and `qpguard doctor` there shows too few pages",
    }
    Mtt {
        id: "mtt",
        meaning: "The network adapter's table of registered memory was full.",
        fix: "ask an administrator to raise mlx4_core's log_num_mtt until it covers twice the node's memory",
        sign: "2^log_num_mtt x 2^log_mtts_per_seg pages is less than the node's memory",
    }
    Quota {
        id: "quota",
        meaning: "The job reached the quota of queue pairs that it was given.",
        fix: "raise --quota or QPGUARD_QUOTA",
        sign: "QPGUARD_QUOTA is set in the job",
    }
    SettingsSplit {
        id: "settings-split",
        meaning: "The job's nodes chose different ways to communicate.",
        fix: "give all nodes the same settings: put qpguard before the launcher, \
              or give every rank the same --transport",
        sign: "`qpguard --dry-run` or the library's configuration files differ \
               between the job's nodes",
    }
    Unknown {
        id: "unknown",
        meaning: "The network library failed for a reason that is no known limit.",
        fix: "collect `qpguard doctor`, `dmesg | tail`, `ibv_devinfo -v` and `rdma resource` \
              from the node, for its administrator",
        sign: "a run under qpguard, which reads the limits at the moment of failure, \
               finds none reached",
    }
}

impl Cause {
    pub fn with_id(id: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|cause| cause.id() == id)
    }

    /// Whether the planner may know settings with which an MPI job avoids it.
    pub fn has_planned_cure(self) -> bool {
        matches!(
            self,
            Self::QpLimit
                | Self::QueueLimit
                | Self::MrLimit
                | Self::CgroupLimit
                | Self::Memlock
                | Self::NodeMemory
                | Self::Uar
        )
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
