//! The counts here are those that the lab's firmware gave, for each rank.

use super::STACK;
use crate::cost::MIB;
use crate::driver::Driver;
use crate::program::{Component, Feature, Mpi};
use crate::stack::testing::TestJob;
use crate::transport::Transport;

fn on_mlx5(mut job: TestJob, release: &str) -> TestJob {
    job.fabric.driver = Some(Driver::Mlx5);
    job.fabric.has_dc = Some(true);
    job.program.ucx_release = release.parse().ok();
    job
}

fn on_ndr(mut job: TestJob) -> TestJob {
    job.fabric.is_ndr = true;
    job.fabric.paths = 2;
    job
}

fn open_mpi_4(ranks: u64, local: u64) -> TestJob {
    let job = TestJob::new(ranks, local).linked_to(Mpi::OpenMpi, "4.1", &[]);
    on_mlx5(job, "1.13.1")
}

fn mpich_5(ranks: u64, local: u64) -> TestJob {
    let job = TestJob::new(ranks, local).linked_to(Mpi::Mpich, "5.0", &[]);
    on_mlx5(job, "1.22.0")
}

#[test]
fn each_release_has_its_own_fixed_qps_and_ndr_doubles_the_paths() {
    assert_eq!(open_mpi_4(16, 8).qps_a_rank(&STACK), 16 + 11);
    assert_eq!(mpich_5(16, 8).qps_a_rank(&STACK), 16 + 3);
    assert_eq!(on_ndr(open_mpi_4(16, 8)).qps_a_rank(&STACK), 32 + 19);
    assert_eq!(on_ndr(mpich_5(16, 8)).qps_a_rank(&STACK), 32 + 3);
}

#[test]
fn only_an_old_release_under_open_mpi_keeps_rc_from_60_ranks() {
    assert_eq!(open_mpi_4(256, 16).qps_a_rank(&STACK), 256 + 11);
    assert_eq!(open_mpi_4(257, 16).qps_a_rank(&STACK), 11);
    assert_eq!(mpich_5(59, 1).qps_a_rank(&STACK), 59 + 3);
    assert_eq!(mpich_5(60, 1).qps_a_rank(&STACK), 32 + 3);
    assert_eq!(on_mlx5(mpich_5(64, 16), "1.13").qps_a_rank(&STACK), 11);
    assert_eq!(on_ndr(mpich_5(4096, 64)).qps_a_rank(&STACK), 96 + 3);
}

#[test]
fn an_adapter_that_may_lack_dc_is_planned_for_the_costlier_case_at_each_size() {
    let qps = |ranks, has_dc| {
        let mut job = mpich_5(ranks, 16);
        job.fabric.has_dc = has_dc;
        job.qps_a_rank(&STACK)
    };
    assert_eq!([qps(256, Some(false)), qps(256, None)], [258, 259]);
    assert_eq!([qps(272, Some(false)), qps(272, None)], [2, 35]);
}

#[test]
fn under_open_mpi_a_current_release_leaves_out_the_ranks_of_a_full_node() {
    let qps = |local, settings| {
        let job = on_mlx5(open_mpi_4(32, local), "1.22.0");
        job.with(settings).qps_a_rank(&STACK)
    };
    assert_eq!([qps(8, ""), qps(16, "")], [32 + 3, 16 + 3]);
    assert_eq!(qps(16, "UCX_TLS=^sm"), 32 + 3);
    assert_eq!(mpich_5(32, 16).qps_a_rank(&STACK), 32 + 3);
}

#[test]
fn more_adapters_cost_memory_and_no_qp_on_any_one() {
    let mut job = mpich_5(4, 1);
    job.fabric.adapters = 4;
    assert_eq!(job.qps_a_rank(&STACK), 7);
    assert_eq!(job.demand(&STACK).memory / MIB, 714);
    let on_one = job.with("UCX_NET_DEVICES=mlx5_1:1,eth0");
    assert_eq!(on_one.demand(&STACK).memory / MIB, 232);
}

#[test]
fn a_setting_counts_under_each_of_its_names() {
    let qps = |settings| on_ndr(open_mpi_4(4, 2)).with(settings).qps_a_rank(&STACK);
    assert_eq!(qps("UCX_IB_NUM_PATHS=1"), 4 + 11);
    assert_eq!(qps("UCX_RC_MLX5_NUM_PATHS=1"), 4 + 19);
    assert_eq!(qps("UCX_MAX_RNDV_LANES=1"), 4 + 19);
    assert_eq!(qps("UCX_DC_MLX5_NUM_DCI=3"), 8 + 9);
    assert_eq!(qps("UCX_TLS=rc_x,sm"), 8 + 1);
    assert_eq!(qps("UCX_TLS=rc MPI_UCX_TLS=ud,sm"), 2);
    assert_eq!(qps("MPI_UCX_NUM_EPS=257"), 19);
    assert_eq!(qps("UCX_TLS=tcp"), 0);
    assert_eq!(mpich_5(4, 2).with("MPI_UCX_TLS=ud").qps_a_rank(&STACK), 7);
}

#[test]
fn open_mpis_further_workers_are_counted_only_where_they_start() {
    let built = [Component::OscUcx, Component::CollUcc].map(Feature::Component);
    let job = |features: &[Feature]| {
        open_mpi_4(8, 4).linked_to(Mpi::OpenMpi, "4.1", &[&built, features].concat())
    };
    let one_sided = || job(&[Feature::OneSidedCalls]);
    assert_eq!(job(&[]).qps_a_rank(&STACK), 19);
    assert_eq!(one_sided().qps_a_rank(&STACK), 2 * 19);
    assert_eq!(one_sided().with("OMPI_MCA_osc=^ucx").qps_a_rank(&STACK), 19);
    let with_ucc = one_sided().with("OMPI_MCA_coll_ucc_enable=1");
    assert_eq!(with_ucc.qps_a_rank(&STACK), 3 * 19);
}

#[test]
fn on_other_adapters_each_release_connects_to_the_ranks_that_were_measured() {
    let qps = |mpi, version, release| {
        let mut job = on_mlx5(TestJob::new(6, 3).linked_to(mpi, version, &[]), release);
        job.fabric.driver = Some(Driver::Other);
        job.qps_a_rank(&STACK)
    };
    assert_eq!(qps(Mpi::Mpich, "4.0", "1.13"), 6 + 1);
    assert_eq!(qps(Mpi::Mpich, "5.0", "1.20"), 5 + 1);
    assert_eq!(qps(Mpi::OpenMpi, "5.0", "1.20"), 3 + 1);
}

#[test]
fn an_open_mpi_that_never_tells_the_jobs_size_stays_on_rc() {
    let never_told = open_mpi_4(272, 16).linked_to(Mpi::OpenMpi, "2.1", &[]);
    assert_eq!(never_told.qps_a_rank(&STACK), 272 + 11);
    assert_eq!(never_told.low_risk_changes(&STACK)[0], "UCX_NUM_EPS=257");
}

#[test]
fn a_list_or_a_threshold_of_the_users_pins_it_to_rc() {
    for setting in [
        "UCX_TLS=rc,sm",
        "UCX_RC_MAX_NUM_EPS=inf",
        "UCX_MAX_NUM_EPS=inf",
    ] {
        let offer = TestJob::new(4096, 16).with(setting).offer(&STACK);
        assert_eq!(offer.current.label, "RC");
        assert_eq!(offer.pinned_by.unwrap(), setting);
    }
    let with_dc = mpich_5(4096, 16).with("UCX_MAX_NUM_EPS=inf").offer(&STACK);
    assert_eq!((&*with_dc.current.label, with_dc.pinned_by), ("DC", None));
}

#[test]
fn the_transport_that_depends_on_the_adapter_is_not_taken_for_granted() {
    let transport = |ranks| mpich_5(ranks, 1).offer(&STACK).current.transport;
    assert_eq!(transport(59), Transport::Rc);
    assert_eq!(transport(60), Transport::Auto);
}

#[test]
fn only_settings_of_the_verbs_transports_are_uncosted() {
    let settings = "UCX_RC_MLX5_TM_ENABLE=y UCX_DC_TM_ENABLE=n UCX_SEG_SIZE=4k \
        UCX_TCP_TX_SEG_SIZE=1M UCX_MM_SEG_SIZE=16k";
    assert_eq!(
        mpich_5(4, 2).with(settings).offer(&STACK).uncosted,
        ["UCX_RC_MLX5_TM_ENABLE=y", "UCX_SEG_SIZE=4k"]
    );
}

#[test]
fn an_adapter_that_udev_has_renamed_is_no_network_interface() {
    let qps_with = |settings| TestJob::new(16, 4).with(settings).qps_a_rank(&STACK);
    assert_eq!(
        qps_with("UCX_NET_DEVICES=ibp65s0"),
        qps_with("UCX_NET_DEVICES=mlx5_0")
    );
    assert!(qps_with("UCX_NET_DEVICES=rocep1s0") > 16 && qps_with("UCX_NET_DEVICES=ib0") == 0);
}
