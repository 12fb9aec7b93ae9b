// Connections on several shards. Both ends are in this process, and one thread is the proxy.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "gmock/gmock.h"
#include "tests/lib/adapters/nccl/proxy.h"
#include "tests/support/stat.h"

namespace metaroce::nccl {
namespace {

constexpr Result kSuccess = Result::kSuccess;
constexpr size_t kRoom = 512 << 10;

// Both ends of one connection.
class Loop {
 public:
  explicit Loop(Net& net) : net_(net) {
    HandleBytes handle = {};
    void* listener = nullptr;
    EXPECT_EQ(net.listen(handle.data(), &listener), kSuccess);
    EXPECT_TRUE(Spin([&] {
      if (sender_ == nullptr) net.connect(handle.data(), &sender_);
      if (receiver_ == nullptr) net.calls.accept(listener, &receiver_, nullptr);
      return sender_ != nullptr && receiver_ != nullptr;
    }));
    net.calls.close_listener(listener);
    net.calls.register_memory(sender_, out_.data(), kRoom, kHostMemory, &out_region_);
    net.calls.register_memory(receiver_, in_.data(), kRoom, kHostMemory, &in_region_);
  }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop() {
    CloseSender();
    net_.calls.deregister_memory(receiver_, in_region_);
    net_.calls.close_receiver(receiver_);
  }

  void PostReceive() {
    EXPECT_EQ(net_.receive(receiver_, {in_.data()}, {kRoom}, {0}, in_region_, &receive_), kSuccess);
  }

  void Start(size_t size, uint32_t seed) {
    sent_ = Pattern(size, seed);
    std::ranges::copy(sent_, out_.begin());
    PostReceive();
    EXPECT_TRUE(Spin([&] {
      return net_.send(sender_, std::span(out_).first(size), 0, out_region_, &send_) != kSuccess ||
             send_ != nullptr;
    }));
  }

  Result WaitForReceive(int* size = nullptr) { return Wait(receive_, size); }

  void Finish() {
    int size = -1;
    ASSERT_EQ(WaitForReceive(&size), kSuccess) << Logged();
    ASSERT_EQ(Wait(send_, nullptr), kSuccess) << Logged();
    EXPECT_EQ(size, sent_.size());
    EXPECT_TRUE(std::equal(sent_.begin(), sent_.end(), in_.begin()));
  }

  void CloseSender() {
    if (sender_ == nullptr) return;
    net_.calls.deregister_memory(sender_, out_region_);
    net_.calls.close_sender(std::exchange(sender_, nullptr));
  }

 private:
  Result Wait(void* request, int* size) {
    if (request == nullptr) return Result::kInternalError;
    Result result = kSuccess;
    int done = 0;
    EXPECT_TRUE(Spin(
        [&] { return (result = net_.calls.test(request, &done, size)) != kSuccess || done != 0; }));
    return result;
  }

  Net& net_;
  Bytes out_ = Bytes(kRoom);
  Bytes in_ = Bytes(kRoom);
  Bytes sent_;
  void* sender_ = nullptr;
  void* receiver_ = nullptr;
  void* out_region_ = nullptr;
  void* in_region_ = nullptr;
  void* send_ = nullptr;
  void* receive_ = nullptr;
};

class NcclShards : public testing::TestWithParam<int> {
 protected:
  NcclShards() {
    setenv("METAROCE_THREADS", std::to_string(GetParam()).c_str(), 1);
    EXPECT_EQ(net.init(), kSuccess);
  }
  ~NcclShards() override {
    unsetenv("METAROCE_THREADS");
    unsetenv("METAROCE_FAULTS");
  }

  Net net{12};
};

INSTANTIATE_TEST_SUITE_P(Threads, NcclShards, testing::Values(1, 2, 4),
                         testing::PrintToStringParamName());

TEST_P(NcclShards, EveryShardSendsAndReceivesMessagesOfAllSizes) {
  setenv("METAROCE_FAULTS", "loss=0.01", 1);
  std::array<Loop, 4> loops = {Loop(net), Loop(net), Loop(net), Loop(net)};
  uint32_t seed = 0;
  for (const size_t size : {kRoom, kRoom, size_t{8}, kRoom - 1, size_t{0}, size_t{8}, kRoom}) {
    for (Loop& loop : loops) loop.Start(size, ++seed);
    for (Loop& loop : loops) loop.Finish();
  }
  for (const char* counter : {"bytes_sent", "bytes_received"}) {
    const auto devices = test::BytesByShard(counter);
    ASSERT_EQ(devices.size(), 1);
    EXPECT_EQ(devices[0].size(), GetParam());
    EXPECT_THAT(devices[0], testing::Each(testing::Pair(testing::_, testing::Gt(kRoom))));
  }
}

TEST_P(NcclShards, AReceiveAfterLargeMessagesFailsWhenTheSenderHasClosed) {
  Loop loop(net);
  loop.Start(kRoom, 1);
  loop.Finish();
  loop.CloseSender();
  loop.PostReceive();
  EXPECT_EQ(loop.WaitForReceive(), Result::kRemoteError);
}

TEST_P(NcclShards, AConnectionClosesInTheMiddleOfALargeMessageAndTheOthersGoOn) {
  setenv("METAROCE_FAULTS", "loss=0.05", 1);
  Loop lasting(net);
  for (uint32_t round = 0; round < 4; ++round) {
    lasting.Start(kRoom, round);
    Loop(net).Start(kRoom, round);
    lasting.Finish();
  }
}

}  // namespace
}  // namespace metaroce::nccl
