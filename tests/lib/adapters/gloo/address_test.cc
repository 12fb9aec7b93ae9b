#include <algorithm>

#include "gloo/transport/address.h"
#include "gtest/gtest.h"
#include "lib/adapters/gloo/packed_address.h"
#include "providers/udp/udp_provider.h"
#include "tests/lib/adapters/gloo/collectives.h"

namespace metaroce::gloo_test {
namespace {

using gloo_transport::Pack;
using gloo_transport::Unpack;

// So many bytes at the end of each host differ from every other's.
Address SixteenPlanes(size_t varying_bytes) {
  Address address = {.provider = "udp", .qp_number = 77, .mtu = 4096, .first_msn = 5};
  for (uint8_t i = 0; i < kMaxPlanes; ++i) {
    Endpoint& plane = address.planes.emplace_back(Endpoint{.host = {0xfd}, .port = 2766});
    std::fill_n(plane.host.rbegin(), varying_bytes, 0xe0 + i);
  }
  return address;
}

TEST(GlooAddress, HoldsAnySixteenIpv4Planes) {
  const std::vector<char> bytes = Pack(SixteenPlanes(4));
  EXPECT_LE(bytes.size(), ::gloo::transport::Address::kMaxByteSize);
  EXPECT_TRUE(Unpack(bytes).value().whole);
  EXPECT_EQ(Unpack(bytes).value().address, SixteenPlanes(4));
}

TEST(GlooAddress, KeepsTheFirstPlaneWhenTheOthersDoNotFit) {
  Address address = SixteenPlanes(8);
  const std::vector<char> bytes = Pack(address);
  address.planes.resize(1);
  EXPECT_EQ(bytes.size(), Pack(address).size());
  EXPECT_FALSE(Unpack(bytes).value().whole);
  EXPECT_EQ(Unpack(bytes).value().address, address);
}

TEST(GlooAddress, CarriesTheIdOfItsRanksCores) {
  for (const size_t varying : {5, 8}) {
    EXPECT_EQ(Unpack(Pack(SixteenPlanes(varying), 0xfedc0123)).value().cores_id, 0xfedc0123);
  }
  EXPECT_TRUE(Unpack(Pack(SixteenPlanes(5))).value().whole);
}

TEST(GlooAddress, RefusesThatOfAnEarlierRelease) {
  std::vector<char> bytes = Pack(SixteenPlanes(4));
  bytes[0] = 1;
  EXPECT_TRUE(std::string(Unpack(bytes).status().message()).ends_with("of the same release"));
}

TEST(GlooAddress, RefusesWhatIsNotOne) {
  EXPECT_FALSE(Unpack({}).ok());
  for (const size_t position : {0, 1, 2, 3}) {
    std::vector<char> bytes = Pack(SixteenPlanes(4));
    bytes[position] = '\xff';
    EXPECT_FALSE(Unpack(bytes).ok()) << position;
  }
}

// Loopback planes behind addresses as irregular as those that IPv6 hosts choose for themselves.
class IrregularProvider final : public Provider {
 public:
  explicit IrregularProvider(const Config& config)
      : udp_(OpenUdpProvider(config).value()), info_(udp_->info()) {
    for (Endpoint& plane : info_.planes) plane = Swap(plane);
  }

  const ProviderInfo& info() const override { return info_; }
  Outbox& outbox() override { return udp_->outbox(); }
  void Send(Time now, std::span<const Datagram> all) override { udp_->Send(now, Swap(all, out_)); }
  std::span<const Datagram> Receive(Time now) override { return Swap(udp_->Receive(now), in_); }
  int fd() const override { return udp_->fd(); }
  Time deadline() const override { return udp_->deadline(); }
  absl::Status CheckPeer(size_t plane, const Endpoint& peer) const override {
    return udp_->CheckPeer(plane, Swap(peer));
  }
  Endpoint ListenerOf(const Endpoint& source, uint8_t instance) const override {
    return udp_->ListenerOf(source, instance);
  }
  std::string Describe(const Endpoint& endpoint) const override {
    return udp_->Describe(Swap(endpoint));
  }

 private:
  // Its own inverse.
  static Endpoint Swap(Endpoint endpoint) {
    for (size_t i = 0; i < 10; ++i) endpoint.host[i] ^= endpoint.host[14] + endpoint.host[15];
    return endpoint;
  }
  static std::span<const Datagram> Swap(std::span<const Datagram> all, std::vector<Datagram>& out) {
    out.assign(all.begin(), all.end());
    for (Datagram& datagram : out) datagram.route.peer = Swap(datagram.route.peer);
    return out;
  }

  const std::unique_ptr<Provider> udp_;
  ProviderInfo info_;
  std::vector<Datagram> in_;
  std::vector<Datagram> out_;
};

TEST(GlooAddress, PlanesThatDoNotFitAreDiscovered) {
  const auto open = [](int /*rank*/) {
    const Config config = {.planes = {"16"}};
    return CreateGlooDevice(
        Device::Open(config, {.provider = std::make_unique<IrregularProvider>(config)}).value());
  };
  RunJob({.open = open}, [](Rank& rank) {
    for (int i = 0; i < 4; ++i) EXPECT_TRUE(AllReduce(rank.context, 8 << 20));
    EXPECT_EQ(rank.counters().peers_discovered, 1);
    EXPECT_GT(rank.counters().planes.back().bytes_received, 0);
  });
}

}  // namespace
}  // namespace metaroce::gloo_test
