//! Holds three QPs, made through the `ibverbs` crate, while it runs a command.
#![forbid(unsafe_code)]

fn main() -> std::io::Result<()> {
    let devices = ibverbs::devices()?;
    let context = devices.get(0).expect("there is an adapter").open()?;
    let (cq, pd) = (context.create_cq(16, 0)?, context.alloc_pd()?);
    let create = |_| {
        pd.create_qp(&cq, &cq, ibverbs::ibv_qp_type::IBV_QPT_RC)
            .set_gid_index(1)
            .build()
    };
    let _held = (0..3).map(create).collect::<Result<Vec<_>, _>>()?;
    let status = std::process::Command::new("bash")
        .arg("-c")
        .args(std::env::args().nth(1))
        .status()?;
    std::process::exit(status.code().unwrap_or(1))
}
