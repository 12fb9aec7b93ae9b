#include "metaroce/address.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "tests/support/hex.h"

namespace metaroce {
namespace {

using ::testing::HasSubstr;

Address Sample() {
  return {
      .provider = "udp",
      .planes = {{.host = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}, .port = 2766}},
      .qp_number = 0xabcdef,
      .mtu = 4096,
      .first_msn = 0x1122,
      .first_csn = 0x3344,
      .receive_capacity = 0x55667788,
      .max_responses = 0x99aa,
      .declares_padding = true,
      .holds_writes = true,
      .wire_number = 0x12ab3456,
      .device = 0x0102030405060708};
}

std::string ErrorOf(const std::string& bytes) {
  return std::string(Address::Parse(bytes).status().message());
}

TEST(Address, HasAFixedBinaryForm) {
  const std::string bytes = test::HexString(
      "4d41010301"
      "00abcdef00001000112233445566778899aa0b"
      "756470"
      "00000000000000000000ffff7f00000100000ace"
      "12ab34560102030405060708");
  EXPECT_EQ(Sample().Serialize(), bytes);
  EXPECT_EQ(Address::Parse(bytes).value(), Sample());
}

TEST(Address, AppendsItsMaxPayloadToWhatEarlierReleasesRead) {
  Address address = Sample();
  address.max_payload = 0x1588;
  std::string bytes = Sample().Serialize() + "\x15\x88";
  bytes[23] |= 0x10;
  EXPECT_EQ(address.Serialize(), bytes);
  EXPECT_EQ(Address::Parse(bytes).value(), address);
  bytes.pop_back();
  EXPECT_THAT(ErrorOf(bytes), HasSubstr("cut short"));
}

TEST(Address, NeedNotHaveAWireNumber) {
  const std::string bytes = test::HexString(
      "4d41010301"
      "00abcdef00001000112233445566778899aa03"
      "756470"
      "00000000000000000000ffff7f00000100000ace");
  Address plain = Sample();
  plain.device = plain.wire_number = 0;
  EXPECT_EQ(plain.Serialize(), bytes);
  EXPECT_EQ(Address::Parse(bytes).value(), plain);
}

TEST(Address, CarriesSixteenPlanesInOrder) {
  Address address = Sample();
  address.planes.resize(kMaxPlanes);
  for (size_t i = 0; i < kMaxPlanes; ++i) address.planes[i].port = 70'000 + i;
  EXPECT_EQ(Address::Parse(address.Serialize()).value(), address);
}

TEST(Address, IgnoresFieldsThatALaterReleaseAppends) {
  EXPECT_EQ(Address::Parse(Sample().Serialize() + "more").value(), Sample());
}

TEST(Address, RefusesEveryTruncation) {
  const std::string bytes = Sample().Serialize();
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(Address::Parse(bytes.substr(0, size)).ok()) << size;
  }
}

TEST(Address, RefusesOtherDataAndOtherVersions) {
  EXPECT_THAT(ErrorOf(std::string(64, 'x')), HasSubstr("not a valid metaroce address"));
  std::string bytes = Sample().Serialize();
  bytes[2] = 2;
  EXPECT_THAT(ErrorOf(bytes), HasSubstr("version 2"));
}

TEST(Address, RefusesImpossibleFields) {
  const auto error_with = [](auto member, const auto& value) {
    Address address = Sample();
    address.*member = value;
    return ErrorOf(address.Serialize());
  };
  for (const std::string& name : {std::string(), std::string("a\nb"), std::string(259, 'a')}) {
    EXPECT_THAT(error_with(&Address::provider, name), HasSubstr("provider"));
  }
  for (const size_t count : {0, 17, 257}) {
    EXPECT_THAT(error_with(&Address::planes, std::vector<Endpoint>(count)), HasSubstr("planes"));
  }
  for (const uint32_t mtu : {0, 128, 1500, 16384}) {
    EXPECT_THAT(error_with(&Address::mtu, mtu), HasSubstr("MTU"));
  }
  EXPECT_THAT(error_with(&Address::qp_number, 1U << 24), HasSubstr("QP number"));
}

}  // namespace
}  // namespace metaroce
