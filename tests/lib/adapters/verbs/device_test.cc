// The library as a stand-in: its limits, what it refuses, and what it tells people.

#include <fcntl.h>
#include <net/if.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>

#include "tests/lib/adapters/verbs/fixture.h"
#include "tests/lib/adapters/verbs/report_file.h"
#include "tests/support/descriptors.h"

namespace metaroce::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

template <typename Body>
std::string StderrOf(Body body) {
  ::testing::internal::CaptureStderr();
  body();
  return ::testing::internal::GetCapturedStderr();
}

// ---- Forgotten planes

TEST(VerbsLoopback, APeerThatIsNotOnThisHostIsNamedAtRtr) {
  const auto towards = [](auto number_of) {
    const Host host;
    ibv_qp_attr attr = Towards(host, host.qp);
    attr.dest_qp_num = number_of(host.qp->qp_num);
    return StderrOf([&] { BringUp(host.qp, attr); });
  };
  const auto names_the_cure = AllOf(HasSubstr("loopback alone"), HasSubstr("METAROCE_PLANES"));
  EXPECT_THAT(towards([](uint32_t own) { return own ^ 0x100; }), names_the_cure);
  // No device has the UDP port in the middle of the range.
  EXPECT_THAT(towards([](uint32_t /*own*/) { return 0x7f1234; }), names_the_cure);
  EXPECT_EQ(towards([](uint32_t own) { return own; }), "");
  Host a;
  Host b;
  EXPECT_EQ(StderrOf([&] { Connect(a, b); }), "");
}

// ---- Addresses and limits

TEST(VerbsDevice, EachPlaneIsAGid) {
  const Variable planes("METAROCE_PLANES", "127.0.0.5,127.0.0.9");
  const Host host;
  std::array<ibv_gid_entry, 4> table;
  ASSERT_EQ(ibv_query_gid_table(host.context, table.data(), table.size(), 0), 2);
  EXPECT_THAT(table[0].gid.raw, ElementsAre(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 127, 0, 0, 5));
  EXPECT_EQ(host.Gid(1).raw[15], 9);
  ibv_gid_entry entry;
  ASSERT_EQ(ibv_query_gid_ex(host.context, 1, 1, &entry, 0), 0);
  EXPECT_EQ(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
  EXPECT_EQ(entry.ndev_ifindex, if_nametoindex("lo"));
  EXPECT_EQ(ibv_query_gid_ex(host.context, 1, 2, &entry, 0), EINVAL);
  EXPECT_EQ(ibv_query_gid_table(host.context, table.data(), 1, 0), -EINVAL);
}

TEST(VerbsDevice, ItNamesAVendorThatIsNobodyAndTheAtomicsThatUcxLooksFor) {
  const Host host;
  ibv_device_attr device;
  ASSERT_EQ(ibv_query_device(host.context, &device), 0);
  constexpr uint32_t kLocallyAdministered = 0x020000;
  EXPECT_NE(device.vendor_id & kLocallyAdministered, 0);
  EXPECT_EQ(device.atomic_cap, IBV_ATOMIC_HCA);
}

TEST(VerbsDevice, ItsCommandDescriptorIsOpenUntilItClosesAndTakesNoCommand) {
  Host host;
  const int fd = host.context->cmd_fd;
  struct stat status = {};
  ASSERT_EQ(fstat(fd, &status), 0);
  EXPECT_TRUE(S_ISCHR(status.st_mode));
  EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(write(fd, "x", 1), -1);
  host.Close();
  EXPECT_EQ(fcntl(fd, F_GETFD), -1);
}

TEST(VerbsDevice, ItsClockCountsTheNanosecondsOfTheSteadyClock) {
  const Host host;
  ibv_device_attr_ex device;
  ASSERT_EQ(ibv_query_device_ex(host.context, nullptr, &device), 0);
  EXPECT_EQ(device.hca_core_clock, 1'000'000);
  EXPECT_EQ(device.completion_timestamp_mask, UINT64_MAX);

  const auto now = [] { return std::chrono::steady_clock::now().time_since_epoch(); };
  ibv_values_ex values = {IBV_VALUES_MASK_RAW_CLOCK, {1, 1}};
  const auto before = now();
  ASSERT_EQ(ibv_query_rt_values_ex(host.context, &values), 0);
  EXPECT_EQ(values.raw_clock.tv_sec, 0);
  EXPECT_GE(std::chrono::nanoseconds(values.raw_clock.tv_nsec), before);
  EXPECT_LE(std::chrono::nanoseconds(values.raw_clock.tv_nsec), now());
  values.comp_mask = IBV_VALUES_MASK_RESERVED;
  EXPECT_EQ(ibv_query_rt_values_ex(host.context, &values), EINVAL);
}

TEST(VerbsDevice, ItMakesAsManyObjectsAsItReports) {
  Host host;
  ibv_device_attr device;
  ASSERT_EQ(ibv_query_device(host.context, &device), 0);
  const auto count = [](int made, auto make) {
    while (make() != nullptr) ++made;
    EXPECT_EQ(errno, ENOMEM);
    return made;
  };
  ibv_srq_init_attr srq = {nullptr, {1, 1, 0}};
  EXPECT_EQ(count(1, [&] { return ibv_alloc_pd(host.context); }), device.max_pd);
  EXPECT_EQ(count(1, [&] { return ibv_reg_mr(host.pd, &srq, 0, 0); }), device.max_mr);
  EXPECT_EQ(count(1, [&] { return ibv_create_cq(host.context, 1, nullptr, nullptr, 0); }),
            device.max_cq);
  EXPECT_EQ(count(0, [&] { return ibv_create_srq(host.pd, &srq); }), device.max_srq);
  EXPECT_EQ(count(1, [&] { return host.MakeQp(host.QpInit()); }), device.max_qp);
}

TEST(VerbsDevice, ASendMayBeAsLongAsThePortReports) {
  constexpr uint32_t kPieces = 32;
  std::vector<char> memory;
  Host host;
  ibv_port_attr port;
  ASSERT_EQ(ibv_query_port(host.context, 1, &port), 0);
  EXPECT_EQ(port.max_msg_sz, 1U << 30);
  ibv_qp_init_attr_ex init = host.QpInit();
  init.cap.max_send_sge = init.cap.max_recv_sge = kPieces;
  ibv_qp* const qp = host.MakeQp(init);
  ibv_qp_attr attr = Towards(host, qp);
  attr.path_mtu = port.active_mtu;
  BringUp(qp, attr);

  // Each list names one piece over and over, to spare memory.
  const uint32_t piece = port.max_msg_sz / kPieces;
  memory.resize(2 * piece);
  const uint32_t key = ibv_reg_mr(host.pd, memory.data(), memory.size(), kAllAccess)->lkey;
  const auto start = reinterpret_cast<uintptr_t>(memory.data());
  std::vector<ibv_sge> from(kPieces, {start, piece, key});
  std::vector<ibv_sge> to(kPieces, {start + piece, piece, key});
  ibv_recv_wr receive = {.wr_id = 0, .next = nullptr, .sg_list = to.data(), .num_sge = kPieces};
  ibv_recv_wr* bad_receive = nullptr;
  ASSERT_EQ(ibv_post_recv(qp, &receive, &bad_receive), 0);
  Request send(IBV_WR_SEND, {});
  ibv_send_wr* const wr = send.Link();
  wr->sg_list = from.data();
  wr->num_sge = kPieces;
  ibv_send_wr* bad_send = nullptr;

  ASSERT_EQ(ibv_post_send(qp, wr, &bad_send), 0);
  for (int i = 0; i < 2; ++i) {
    // Under ThreadSanitizer a gigabyte takes half a minute, with a core to itself.
    const ibv_wc wc = Next(host.cq, 4 * kPatience);
    EXPECT_THAT(wc, Succeeds(0));
    EXPECT_EQ(wc.byte_len, port.max_msg_sz);
  }
  ++from[0].length;
  ASSERT_EQ(ibv_post_send(qp, wr, &bad_send), 0);
  EXPECT_THAT(Next(host.cq), Completes(0, IBV_WC_LOC_LEN_ERR));
}

TEST(VerbsDevice, AMessageOfMoreThan65536PacketsCompletesWithItsWholeLength) {
  std::vector<char> memory;
  Host host;
  ibv_qp_attr attr = Towards(host, host.qp);
  attr.path_mtu = IBV_MTU_256;
  BringUp(host.qp, attr);
  constexpr uint32_t kLength = (256 << 16) + 1000;
  const std::string tile = Pattern(65521);
  while (memory.size() < kLength) memory.insert(memory.end(), tile.begin(), tile.end());
  memory.resize(2 * kLength);
  const uint32_t key = ibv_reg_mr(host.pd, memory.data(), memory.size(), kAllAccess)->lkey;
  const auto start = reinterpret_cast<uintptr_t>(memory.data());

  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM}) {
    std::memset(&memory[kLength], 0, kLength);
    ASSERT_EQ(PostReceive(host.qp, 0, {start + kLength, kLength, key}), 0);
    ASSERT_EQ(Request(opcode, {start, kLength, key}, start + kLength, key).Post(host.qp), 0);
    for (int i = 0; i < 2; ++i) {
      const ibv_wc wc = Next(host.cq);
      EXPECT_THAT(wc, Succeeds(0));
      EXPECT_EQ(wc.byte_len, kLength);
    }
    EXPECT_EQ(std::memcmp(&memory[0], &memory[kLength], kLength), 0);
  }
}

using VerbsUse = TwoHosts;

TEST_F(VerbsUse, ItTakesWhatLibfabricAsksFor) {
  a_.cq = ibv_create_cq(a_.context, 262'144, nullptr, nullptr, 0);
  ASSERT_NE(a_.cq, nullptr);
  ibv_qp_init_attr_ex init = a_.QpInit();
  for (; ibv_qp* qp = a_.MakeQp(init); init.cap.max_inline_data *= 2) a_.qp = qp;
  EXPECT_EQ(errno, EINVAL);
  ibv_qp_attr attr = Towards(b_, b_.qp);
  attr.retry_cnt = 15;
  BringUp(a_.qp, attr);
  BringUp(b_.qp, Towards(a_, a_.qp));
  Request write = To(IBV_WR_RDMA_WRITE, 0, 1024);
  write.wr.send_flags |= IBV_SEND_INLINE;
  EXPECT_EQ(Perform(a_, write), IBV_WC_SUCCESS);
}

TEST_F(VerbsUse, WhatItLacksIsNotSupported) {
  for (const ibv_qp_type type : {IBV_QPT_RAW_PACKET, IBV_QPT_XRC_SEND}) {
    ibv_qp_init_attr_ex init = a_.QpInit();
    init.qp_type = type;
    EXPECT_EQ(ErrnoOf(a_.MakeQp(init)), EOPNOTSUPP);
  }
  ibv_qp_init_attr_ex init = a_.QpInit();
  init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  init.send_ops_flags = IBV_QP_EX_WITH_TSO;
  EXPECT_EQ(ErrnoOf(a_.MakeQp(init)), EOPNOTSUPP);
  ibv_cq_init_attr_ex cq = {};
  cq.cqe = 1;
  cq.wc_flags = IBV_WC_EX_WITH_CVLAN;
  EXPECT_EQ(ErrnoOf(ibv_create_cq_ex(a_.context, &cq)), EOPNOTSUPP);

  ibv_qp_attr attr = Towards(b_, b_.qp);
  ibv_td_init_attr thread_domain = {};
  ibv_xrcd_init_attr xrc_domain = {};
  ibv_ece ece = {};
  EXPECT_EQ(ErrnoOf(ibv_alloc_td(a_.context, &thread_domain)), EOPNOTSUPP);
  EXPECT_EQ(ErrnoOf(ibv_open_xrcd(a_.context, &xrc_domain)), EOPNOTSUPP);
  EXPECT_EQ(ErrnoOf(ibv_reg_mr(a_.pd, &ece, 1, unsigned{IBV_ACCESS_ON_DEMAND})), EOPNOTSUPP);
  EXPECT_EQ(ErrnoOf(ibv_reg_dmabuf_mr(a_.pd, 0, 1, 0, -1, 0)), EOPNOTSUPP);
  EXPECT_EQ(ErrnoOf(ibv_import_pd(a_.context, 0)), EOPNOTSUPP);
  EXPECT_EQ(ibv_query_ece(a_.qp, &ece), EOPNOTSUPP);

  Connect(a_, b_);
  EXPECT_EQ(Move(a_.qp, IBV_QPS_SQD), EOPNOTSUPP);
  EXPECT_EQ(ibv_modify_qp(a_.qp, &attr, IBV_QP_ALT_PATH), EOPNOTSUPP);
  EXPECT_EQ(To(IBV_WR_TSO).Post(a_.qp), EOPNOTSUPP);
  EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_SUCCESS);
}

// Older headers lack the call.
template <typename Qp>
void AddAtomicWrite(Qp* qp) {
  const uint64_t value = 0;
  if constexpr (requires { qp->wr_atomic_write; }) {
    ibv_wr_atomic_write(qp, 0, 0, &value);
  } else {
    ibv_wr_send_tso(qp, nullptr, 0, 0);
  }
}

TEST_F(VerbsUse, ABatchWithAnOperationThatItLacksIsNotSupported) {
  ibv_qp_init_attr_ex init = a_.QpInit();
  init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  init.send_ops_flags = IBV_QP_EX_WITH_SEND;
  a_.qp = a_.MakeQp(init);
  Connect(a_, b_);
  ibv_qp_ex* const qp = ibv_qp_to_qp_ex(a_.qp);
  ibv_wr_start(qp);
  AddAtomicWrite(qp);
  EXPECT_EQ(ibv_wr_complete(qp), EOPNOTSUPP);
}

TEST_F(VerbsUse, APeerInErrorIsARemoteOperationError) {
  Connect(a_, b_);
  ASSERT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_SUCCESS);
  ASSERT_EQ(Move(b_.qp, IBV_QPS_ERR), 0);
  EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_REM_OP_ERR);
}

// ---- The log and the report

// Fails a QP whose packets are all lost, with a second request behind the first.
void LosePeer() {
  const Variable faults("METAROCE_FAULTS", "loss=1");
  const Variable timeout("METAROCE_TIMEOUT", "10ms");
  const Variable discovery("METAROCE_DISCOVERY_TIMEOUT", "10ms");
  const Host a;
  const Host b;
  ibv_qp_attr attr = Towards(b, b.qp);
  attr.timeout = 1;
  BringUp(a.qp, attr);
  for (int i = 0; i < 2; ++i) ASSERT_EQ(Request(IBV_WR_SEND, a.Sge(0, 8)).Post(a.qp), 0);
  EXPECT_EQ(Next(a.cq).status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(Next(a.cq).status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(Query(a.qp).qp_state, IBV_QPS_ERR);
  EXPECT_FALSE(IsReadable(a.context->async_fd));
}

TEST(VerbsLog, AQpThatFailsSaysWhyInOneLine) {
  const Variable level("METAROCE_LOG", "");
  EXPECT_THAT(StderrOf(LosePeer),
              MatchesRegex("metaroce: QP 0x[0-9a-f]{6} failed: [^\n]*127\\.0\\.0\\.1[^\n]*\n"));
}

TEST(VerbsLog, ItCanBeSilenced) {
  const Variable level("METAROCE_LOG", "off");
  EXPECT_EQ(StderrOf(LosePeer), "");
}

TEST(VerbsLog, OnlyHigherLevelsTellOfRoutineWorkAndRefusals) {
  const auto at = [](const char* name) {
    const Variable level("METAROCE_LOG", name);
    return StderrOf([] {
      const Host host;
      BringUp(host.qp, Towards(host, host.qp));
      EXPECT_EQ(Move(host.qp, IBV_QPS_RTR), EINVAL);
      EXPECT_EQ(Move(host.qp, IBV_QPS_ERR), 0);
    });
  };
  EXPECT_EQ(at("error"), "");
  EXPECT_THAT(at("info"), AllOf(HasSubstr("opened metaroce0"), HasSubstr("connects to QP"),
                                HasSubstr("ibv_modify_qp refused: a QP cannot go from RTS to RTR"),
                                Not(HasSubstr("ibv_alloc_pd"))));
  EXPECT_THAT(at("debug"), HasSubstr("ibv_alloc_pd"));
}

TEST(VerbsLog, ABadSettingIsNamedWhenTheDeviceFailsToOpen) {
  const Variable level("METAROCE_LOG", "error");
  const Variable mtu("METAROCE_MTU", "1000");
  EXPECT_THAT(StderrOf([] { EXPECT_EQ(ErrnoOf(OpenDevice()), EINVAL); }),
              HasSubstr("METAROCE_MTU"));
}

TEST(VerbsLog, NamesTheLimitWhereverDescriptorsRunOut) {
  const Variable level("METAROCE_LOG", "error");
  const Variable threads("METAROCE_THREADS", "2");
  const DescriptorLimit limit(128);
  // The device takes 10, its second shard 5 and the channel 1. It counts down, because UBSan needs
  // a pipe the first time that it meets a type.
  for (int left = 24; left >= 0; --left) {
    const std::string log = StderrOf([&] {
      const TakenDescriptors files(left);
      ibv_context* const context = OpenDevice();
      if (context == nullptr) {
        EXPECT_EQ(errno, EMFILE);
        return;
      }
      ibv_cq* const first = ibv_create_cq(context, 1, nullptr, nullptr, 0);
      ibv_cq* const second = ibv_create_cq(context, 1, nullptr, nullptr, 1);
      if (auto* const channel = ibv_create_comp_channel(context)) ibv_destroy_comp_channel(channel);
      EXPECT_EQ(ibv_destroy_cq(first) + ibv_destroy_cq(second) + ibv_close_device(context), 0);
    });
    EXPECT_EQ(log.find("ulimit -n") != std::string::npos, left < 16) << left << ": " << log;
  }
}

TEST(VerbsReport, OpeningAndClosingEachAppendALine) {
  const ReportFile report;
  Host().Close();
  const std::string pid = std::to_string(getpid());
  EXPECT_THAT(
      report.Lines(),
      ElementsAre(MatchesRegex(R"(\{"event":"open","pid":)" + pid +
                               R"(,"planes":\["127\.0\.0\.1:[0-9]+"\]\})"),
                  MatchesRegex(R"(\{"event":"close","pid":)" + pid +
                               R"(,"counters":\{"data_packets_sent":0(,"[a-z_]+":0)+\})"
                               R"(,"planes":\[\{"address":"[0-9.:]+"(,"[a-z_]+":0)+\}\]\})")));
}

}  // namespace
}  // namespace metaroce::test
