// With the setting psp_key_file.

#include <chrono>
#include <cstdlib>
#include <string>
#include <thread>

#include "gmock/gmock.h"
#include "tests/lib/adapters/nccl/proxy.h"
#include "tests/support/key_file.h"

namespace metaroce::nccl {
namespace {

class NcclWithKey : public testing::Test {
 protected:
  ~NcclWithKey() override { unsetenv("METAROCE_PSP_KEY_FILE"); }
  static void Use(const std::string& path) { setenv("METAROCE_PSP_KEY_FILE", path.c_str(), 1); }

  Net net_{12};
  test::KeyFile key_;
};

TEST_F(NcclWithKey, ConnectsToARankThatAcceptsLate) {
  static constexpr size_t kSize = 100'000;
  Use(key_.path());
  Rank sender([&](Channel& bootstrap) {
    End end(net_, End::Role::kSender, bootstrap, kSize);
    std::ranges::copy(Pattern(kSize, 1), end.memory.begin());
    void* request = nullptr;
    ASSERT_EQ(end.Send(0, kSize, 0, request), Result::kSuccess);
    EXPECT_EQ(end.Wait(request), Result::kSuccess);
    EXPECT_TRUE(bootstrap.Barrier().ok());
  });
  // The sender's first wait for our greeting runs out.
  const auto listen = net_.listen;
  net_.listen = [&](void* handle, void** listener) {
    const Result result = listen(handle, listener);
    EXPECT_TRUE(sender.bootstrap().Send({static_cast<char*>(handle), kHandleBytes}).ok());
    std::this_thread::sleep_for(std::chrono::milliseconds(1200));
    return result;
  };
  Listener unused = Listener::Open("127.0.0.1", 0).value();
  Channel nowhere = Channel::Connect("127.0.0.1", unused.port()).value();
  End end(net_, End::Role::kReceiver, nowhere, kSize);
  EXPECT_EQ(end.Wait(end.Receive(0, kSize)), Result::kSuccess);
  EXPECT_TRUE(end.memory == Pattern(kSize, 1));
  EXPECT_TRUE(sender.bootstrap().Barrier().ok());
}

TEST_F(NcclWithKey, ARankWithOtherKeysFailsAndNamesThem) {
  const test::KeyFile other('b');
  for (const auto& keys :
       {std::pair(key_.path(), other.path()), {key_.path(), ""}, {"", key_.path()}}) {
    Rank sender([&](Channel& bootstrap) {
      Use(keys.second);
      ASSERT_EQ(net_.init(), Result::kSuccess);
      std::string handle = bootstrap.Receive().value();
      void* connection = nullptr;
      EXPECT_TRUE(
          Spin([&] { return net_.connect(handle.data(), &connection) != Result::kSuccess; }));
      EXPECT_THAT(Logged(), testing::HasSubstr("psp_key_file"));
      EXPECT_TRUE(bootstrap.Send("failed").ok());
    });
    Use(keys.first);
    ASSERT_EQ(net_.init(), Result::kSuccess);
    HandleBytes handle = {};
    void* listener = nullptr;
    void* connection = nullptr;
    ASSERT_EQ(net_.listen(handle.data(), &listener), Result::kSuccess);
    ASSERT_TRUE(sender.bootstrap().Send({handle.data(), handle.size()}).ok());
    EXPECT_TRUE(Spin([&] {
      EXPECT_EQ(net_.calls.accept(listener, &connection, nullptr), Result::kSuccess);
      return sender.bootstrap().Receive(Duration::zero()).ok();
    }));
    EXPECT_EQ(connection, nullptr);
    net_.calls.close_listener(listener);
    EXPECT_EQ(net_.finalize(), Result::kSuccess);
  }
}

}  // namespace
}  // namespace metaroce::nccl
