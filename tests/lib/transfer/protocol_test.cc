#include "lib/transfer/protocol.h"

#include "base/random.h"
#include "fixture.h"
#include "tests/support/hex.h"

namespace metaroce::transfer::internal {
namespace {

TEST(TransferProtocol, EncodesAsFixedBytes) {
  const std::string bytes = test::HexString(
      "4d525401"
      "000000000000000c0000000000000001"
      "00000000000000026b76"
      "00000000000010000000000000000001");
  const std::vector<BufferInfo> buffers = {{"kv", 4096, true}};
  EXPECT_EQ(Encode(Listing{buffers}), bytes);
  EXPECT_EQ(std::get<Listing>(Decode(bytes).value()).buffers, buffers);
}

TEST(TransferProtocol, RefusesWhatIsCutShortAndSurvivesDamage) {
  const Address address = {.provider = "udp", .planes = {{}, {}}, .mtu = 4096};
  Random random(3);
  for (const Control& message :
       std::vector<Control>{PublicAddress{"name", 1, 2, address, 3}, OpenQp{1, address},
                            Listing{{{"a", 1, false}, {"b", 2, true}}}, Goodbye{"why", 4}}) {
    const std::string bytes = Encode(message);
    EXPECT_EQ(Encode(Decode(bytes).value()), bytes);
    for (size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_FALSE(Decode(bytes.substr(0, size)).ok()) << size;
    }
    for (int round = 0; round < 2000; ++round) {
      std::string damaged = bytes;
      damaged[random.Below(bytes.size())] = static_cast<char>(random.Next());
      const absl::StatusOr<Control> decoded = Decode(damaged);
      EXPECT_LE(decoded.ok() ? Encode(*decoded).size() : 0, bytes.size());
    }
  }
}

TEST(TransferProtocol, NamesAnotherVersion) {
  EXPECT_THAT(Decode("MRT\x02 and more").status(),
              IsError(StatusCode::kInvalidArgument, "another version"));
}

}  // namespace
}  // namespace metaroce::transfer::internal
