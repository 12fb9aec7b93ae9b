// What programs do around the calls: fork, exit, cancel threads, and watch their memory.

#include <pthread.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <utility>

#include "tests/lib/adapters/verbs/fixture.h"
#include "tests/lib/adapters/verbs/report_file.h"
#include "tests/support/network_namespace.h"
#include "tests/support/process.h"

namespace metaroce::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class VerbsProcess : public TwoHosts {
 protected:
  VerbsProcess() {
    Connect(a_, b_);
    EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_SUCCESS);
  }
};

TEST_F(VerbsProcess, AChildCanOnlyLetGoOfWhatItInheritsAndTheTransferGoesOn) {
  for (uint32_t round = 1; round <= 8; ++round) {
    const std::string bytes = Pattern(Host::kBytes, round);
    a_.Put(0, bytes);
    for (int i = 0; i < 4; ++i) {
      ASSERT_EQ(To(IBV_WR_RDMA_WRITE, 0, Host::kBytes, i).Post(a_.qp), 0);
    }
    EXPECT_TRUE(InChild([&] {
      ibv_wc wc;
      EXPECT_EQ(ibv_poll_cq(a_.cq, 1, &wc), -ENODEV);
      EXPECT_EQ(To(IBV_WR_RDMA_WRITE).Post(a_.qp), ENODEV);
      EXPECT_EQ(ErrnoOf(ibv_alloc_pd(a_.context)), ENODEV);
      EXPECT_EQ(ibv_destroy_qp(b_.qp), 0);
      EXPECT_EQ(ibv_dereg_mr(b_.mr), 0);
      b_.Close();
    }));
    for (int i = 0; i < 4; ++i) ASSERT_THAT(Next(a_.cq), Succeeds(i));
    EXPECT_TRUE(b_.Get(0, Host::kBytes) == bytes);
  }
}

TEST(VerbsOnEthernet, ShowsAPowerOfTwoAndFillsTheLinkUnlessAskedForLess) {
  if (!CanMakeNetwork()) GTEST_SKIP() << kNoNetwork;
  const auto expect_payload = [](const char* setting, ibv_mtu path_mtu, int payload) {
    const Variable mtu("METAROCE_MTU", setting);
    const ReportFile report;
    Host a;
    Host b;
    ibv_port_attr port;
    ASSERT_EQ(ibv_query_port(a.context, 1, &port), 0);
    EXPECT_EQ(port.active_mtu, IBV_MTU_1024);
    for (const auto& [from, to] : {std::pair(&a, &b), std::pair(&b, &a)}) {
      ibv_qp_attr attr = Towards(*to, to->qp);
      attr.path_mtu = path_mtu;
      BringUp(from->qp, attr);
    }
    ASSERT_EQ(Perform(a, {IBV_WR_RDMA_WRITE, a.Sge(0, 65536), b.Address(), b.mr->rkey}),
              IBV_WC_SUCCESS);
    EXPECT_THAT(report.Close(b, "data_packets_received"),
                ElementsAre((65536 + payload - 1) / payload));
  };
  EXPECT_TRUE(InChild([&] {
    ASSERT_TRUE(EnterNewNetwork() && Shell("ip link set lo mtu 1500 up"));
    expect_payload("4096", IBV_MTU_1024, 1416);
    expect_payload("4096", IBV_MTU_4096, 1416);
    expect_payload("4096", IBV_MTU_512, 512);
    expect_payload("1024", IBV_MTU_1024, 1024);
    expect_payload("1024", IBV_MTU_4096, 1024);
  }));
}

TEST_F(VerbsProcess, AChildOpensADeviceOfItsOwnAndTalksToItsParent) {
  ibv_qp* const waiting = b_.MakeQp(b_.QpInit());
  ibv_qp_attr attr = Towards(b_, waiting);
  std::array<int, 2> ends = {};
  ASSERT_EQ(pipe(ends.data()), 0);
  std::thread parent([&] {
    ibv_qp_attr back = attr;
    ASSERT_EQ(read(ends[0], &back.dest_qp_num, sizeof(uint32_t)), sizeof(uint32_t));
    BringUp(waiting, back);
  });
  EXPECT_TRUE(InChild([&] {
    Host own;
    ASSERT_EQ(write(ends[1], &own.qp->qp_num, sizeof(uint32_t)), sizeof(uint32_t));
    BringUp(own.qp, attr);
    own.Put(0, "child");
    EXPECT_EQ(Perform(own, {IBV_WR_RDMA_WRITE, own.Sge(0, 5), b_.Address(64), b_.mr->rkey}),
              IBV_WC_SUCCESS);
  }));
  close(ends[1]);
  parent.join();
  close(ends[0]);
  EXPECT_EQ(b_.Get(64, 5), "child");
  EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_SUCCESS);
}

TEST(VerbsExit, ExitReportsTheContextsThatWereLeftOpen) {
  const ReportFile report;
  EXPECT_TRUE(InChild([] {
    const Host host;
    std::exit(0);
  }));
  EXPECT_THAT(report.Lines(), ElementsAre(HasSubstr(R"("open")"), HasSubstr(R"("counters")")));
}

// Most of the time the signal finds the thread inside a call, with its locks held.
TEST(VerbsExit, ASignalHandlerMayExitWhileStaticObjectsHoldContexts) {
  for (int round = 0; round < 8; ++round) {
    ASSERT_TRUE(InChild([] {
      static Host host;
      std::signal(SIGPROF, [](int) { std::exit(0); });
      const itimerval soon = {{}, {0, 1000}};
      EXPECT_TRUE(IsEmpty(host.cq));
      setitimer(ITIMER_PROF, &soon, nullptr);
      while (IsEmpty(host.cq)) {
      }
      ADD_FAILURE() << "it did not exit";
    }));
  }
}

TEST_F(VerbsProcess, APendingCancellationActsOnNoCallThatHoldsALock) {
  std::atomic<bool> finished = false;
  std::thread([&] {
    pthread_cancel(pthread_self());
    const bool wrote = Perform(a_, To(IBV_WR_RDMA_WRITE, 0, 100'000)) == IBV_WC_SUCCESS;
    finished = wrote && Move(a_.qp, IBV_QPS_RESET) == 0 && ibv_close_device(OpenDevice()) == 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  }).join();
  EXPECT_TRUE(finished);
}

TEST_F(VerbsProcess, AThreadThatWaitsForAnEventCanBeCancelled) {
  bool returned = false;
  std::thread sleeper([&] {
    try {
      ibv_cq* cq = nullptr;
      void* context = nullptr;
      ibv_get_cq_event(a_.channel, &cq, &context);
      returned = true;
    } catch (...) {
      throw;  // AddressSanitizer learns from a throw that the frames are gone.
    }
  });
  pthread_cancel(sleeper.native_handle());
  sleeper.join();
  EXPECT_FALSE(returned);
  EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_SUCCESS);
}

// Odd rounds watch the last byte of the data, and even ones a flag that a second write sets.
TEST(VerbsOrdering, NeitherAFlagNorALastByteOvertakesItsData) {
  constexpr uint32_t kLength = 100'000;
  const Variable planes("METAROCE_PLANES", "4");
  const Variable faults("METAROCE_FAULTS", "loss=0.03,reorder=0.2,duplicate=0.02");
  Host a;
  Host b;
  Connect(a, b);
  for (char round = 1; round <= 60; ++round) {
    a.Put(0, std::string(kLength + 1, round));
    Request data(IBV_WR_RDMA_WRITE, a.Sge(0, kLength), b.Address(), b.mr->rkey);
    Request flag(IBV_WR_RDMA_WRITE, a.Sge(kLength, 1), b.Address(kLength), b.mr->rkey);
    data.wr.send_flags = 0;
    data.Link(&flag);
    ASSERT_EQ(data.Post(a.qp), 0);

    const std::atomic_ref<char> watched(b.memory[kLength - round % 2]);
    const auto end = std::chrono::steady_clock::now() + kPatience;
    while (watched.load() != round) {
      ASSERT_LT(std::chrono::steady_clock::now(), end);
      std::this_thread::yield();
    }
    ASSERT_EQ(std::count(b.memory.begin(), b.memory.begin() + kLength, round), kLength);
    ASSERT_THAT(Next(a.cq), Succeeds(0));
  }
}

}  // namespace
}  // namespace metaroce::test
