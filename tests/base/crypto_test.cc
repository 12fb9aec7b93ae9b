#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/crypto/psp_packet.h"
#include "base/crypto/sealed_datagram.h"
#include "base/random.h"
#include "tests/support/hex.h"

namespace metaroce::crypto {
namespace {

using test::Hex;
using Bytes = std::vector<std::byte>;
using Library = AesGcm::Library;

template <size_t kSize>
std::array<std::byte, kSize> Fixed(const std::string& digits) {
  std::array<std::byte, kSize> bytes = {};
  std::ranges::copy(Hex(digits), bytes.begin());
  return bytes;
}

// The two master keys of the examples that Google publishes with PSP.
MasterKey PublishedKey(bool second) {
  return MasterKey::FromSecret(
             Fixed<32>(second ? "563952565d3a78ae773ec1b779f2f2d99f4a7f53a6fbb9b07d5b71f39364d739"
                              : "34448a064292601b11a0978f56a2d34cf3fc35ede1a6bc04f8db3e5243a2b0ca"))
      .value();
}

TEST(MasterKey, DerivesPspsPublishedKeys) {
  EXPECT_EQ(PublishedKey(false).ForSpi(0x12345678), Fixed<16>("96c22dc799198090b74b70ae468e4e30"));
  EXPECT_EQ(PublishedKey(true).ForSpi(0x9a345678), Fixed<16>("3946da2554eae46ad1ef77a64372edc4"));
}

// Ends of different releases compare ids. These are from `openssl mac`.
TEST(MasterKey, HasAnIdThatNeverChanges) {
  EXPECT_EQ(PublishedKey(false).id(), 0x5823e70fU);
  EXPECT_EQ(PublishedKey(true).id(), 0x5bed62eaU);
}

class EachLibrary : public testing::TestWithParam<Library> {};
INSTANTIATE_TEST_SUITE_P(AesGcm, EachLibrary, testing::Values(Library::kFastest, Library::kOpenSsl),
                         [](const auto& library) {
                           return library.param == Library::kFastest ? "Fastest" : "OpenSsl";
                         });

// Test case 4 of McGrew and Viega's specification of GCM.
TEST_P(EachLibrary, GivesGcmsPublishedBytes) {
  ASSERT_TRUE(MasterKey::Generate().ok());
  const auto cipher = AesGcm::Make(Fixed<16>("feffe9928665731c6d6a8f9467308308"), GetParam());
  const Bytes text =
      Hex("d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
          "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39");
  Bytes sealed(text.size() + AesGcm::kTagBytes);
  cipher->Seal(Fixed<12>("cafebabefacedbaddecaf888"),
               Hex("feedfacedeadbeeffeedfacedeadbeefabaddad2"), text, sealed.data());
  EXPECT_EQ(sealed, Hex("42831ec2217774244b7221b784d0d49ce3aa212f2c02a4e035c17e2329aca12e"
                        "21d514b25466931c7d8f6a5aac84aa051ba30b396a0aac973d58e091"
                        "5bc94fbc3221a5db94fae95ae7121a47"));
}

// The packet was made with Python's `cryptography`, from the published key for its SPI.
TEST_P(EachLibrary, FramesAPacketAsPspDoes) {
  const auto cipher = AesGcm::Make(PublishedKey(true).ForSpi(0x9a345678), GetParam());
  const Bytes payload = Hex("000102030405060708090a0b0c0d0e0f10111213");
  Bytes packet(payload.size() + kPspOverheadBytes);
  SealPsp(*cipher, {PspContent::kPdu, 0x9a345678, 1}, payload, packet.data());
  EXPECT_EQ(packet,
            Hex("fd 01 00 01 9a345678 0000000000000001"
                "69fa2a60946b6a912c08def9c123affedc56ba2b3913eb1854aadb95c0253726d7cb16f5"));
  const auto opened = OpenPsp(*cipher, packet);
  ASSERT_TRUE(opened);
  EXPECT_TRUE(std::ranges::equal(*opened, payload));
}

TEST_P(EachLibrary, RefusesAPacketWithAnyBitChanged) {
  const auto cipher = AesGcm::Make(PublishedKey(false).ForSpi(7), GetParam());
  Bytes packet(20 + kPspOverheadBytes);
  SealPsp(*cipher, {PspContent::kPdu, 7, 9}, Bytes(20), packet.data());
  for (size_t bit = 0; bit < 8 * packet.size(); ++bit) {
    Bytes changed = packet;
    changed[bit / 8] ^= std::byte{1} << bit % 8;
    EXPECT_FALSE(OpenPsp(*cipher, changed)) << bit;
  }
  EXPECT_TRUE(OpenPsp(*cipher, packet));
}

TEST(AesGcm, TheLibrariesOpenEachOthersPacketsOfEverySize) {
  const AesKey key = PublishedKey(false).ForSpi(1);
  const std::array ciphers = {AesGcm::Make(key), AesGcm::Make(key, Library::kOpenSsl)};
  Random random(1);
  for (size_t size = 0; size < 9000; size += 1 + size / 64) {
    Bytes payload(size);
    for (std::byte& byte : payload) byte = static_cast<std::byte>(random.Next());
    Bytes packet(size + kPspOverheadBytes);
    const size_t sealer = random.Below(2);
    SealPsp(*ciphers[sealer], {PspContent::kPdu, 1, random.Next()}, payload, packet.data());
    const auto opened = OpenPsp(*ciphers[1 - sealer], packet);
    ASSERT_TRUE(opened && std::ranges::equal(*opened, payload)) << size;
  }
}

TEST(SealedDatagram, OpensOnlyUnchangedAndWithItsKey) {
  const Bytes text = Hex("0102030405");
  Bytes datagram = SealDatagram(PublishedKey(false), text);
  EXPECT_NE(datagram, SealDatagram(PublishedKey(false), text));
  EXPECT_FALSE(OpenDatagram({PublishedKey(true)}, datagram));
  const Keys both = {PublishedKey(true), PublishedKey(false)};
  for (size_t i = 0; i < datagram.size(); ++i) {
    Bytes changed = datagram;
    changed[i] ^= std::byte{1};
    EXPECT_FALSE(OpenDatagram(both, changed)) << i;
    changed.assign(datagram.begin(), datagram.begin() + static_cast<ptrdiff_t>(i));
    EXPECT_FALSE(OpenDatagram(both, changed)) << i;
  }
  const auto opened = OpenDatagram(both, datagram);
  ASSERT_TRUE(opened);
  EXPECT_TRUE(std::ranges::equal(*opened, text));
}

}  // namespace
}  // namespace metaroce::crypto
