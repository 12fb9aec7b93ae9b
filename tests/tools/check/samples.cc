#include "samples.h"

#include <array>
#include <chrono>
#include <filesystem>

#include "base/crypto/psp_packet.h"
#include "lib/config/key_file.h"

namespace metaroce::cli {

wire::DataPacket PartOfWrite(uint16_t posn) {
  static constexpr std::array<std::byte, 256> kPayload = {};
  return {.base = {wire::Opcode::kWrite, 0, 11, 10},
          .meth = {.fsn = wire::Fsn(posn),
                   .posn = posn,
                   .rate_hint_gbps = 100,
                   .timestamp = wire::Timestamp(posn + 1U)},
          .reth = {.length = 1000},
          .payload = {kPayload.data(), posn < 3 ? 256U : 232U}};
}

std::string Flipped(std::string pdu, size_t offset, uint8_t bits) {
  pdu[offset] = static_cast<char>(pdu[offset] ^ bits);
  wire::AppendMcrc(std::as_writable_bytes(std::span(pdu).first(pdu.size() - wire::kMcrcBytes)));
  return pdu;
}

crypto::MasterKey FixedKey(uint8_t number, uint32_t selector) {
  for (uint8_t attempt = 0;; ++attempt) {
    crypto::MasterKey key =
        crypto::MasterKey::FromSecret({std::byte{number}, std::byte{attempt}}).value();
    if (key.selector() == selector) return key;
  }
}

std::string Sealed(const std::string& payload, const PspHeader& header,
                   const crypto::MasterKey& key) {
  std::string packet(payload.size() + kPspOverheadBytes, '\0');
  crypto::SealPsp(*crypto::AesGcm::Make(key.ForSpi(header.spi)), header,
                  std::as_bytes(std::span(payload)), reinterpret_cast<std::byte*>(packet.data()));
  return packet;
}

void DoEverything(test::SimPair& pair) {
  constexpr size_t kRounds = 6;
  constexpr size_t kBytes = 9001;
  const test::Memory local(pair.a.domain, test::Pattern(kBytes, 1));
  const test::Memory remote(pair.b.domain, kBytes);
  const RemoteBuffer target = remote.region.remote();
  QueuePair& qp = pair.a.qp;
  ASSERT_OK(qp.Connect(pair.b.qp.address()));
  for (size_t round = 0; round < kRounds; ++round) {
    ASSERT_OK(qp.Write(local.region, target));
    ASSERT_OK(qp.Write(local.region, target, {.immediate = 7}));
    ASSERT_OK(qp.Send(local.region));
    ASSERT_OK(qp.Read(local.region, target));
    ASSERT_OK(qp.FetchAdd(local.region.Slice(0, 8), target.Slice(0, 8), 1));
  }
  pair.network.RunFor(std::chrono::microseconds(50));
  ASSERT_OK(pair.b.qp.Connect(qp.address()));
  pair.network.RunFor(std::chrono::milliseconds(3));
  for (size_t i = 0; i < 2 * kRounds; ++i) ASSERT_OK(pair.b.qp.Receive(remote.region));
  ASSERT_TRUE(pair.Finish(5 * kRounds, 2 * kRounds));
  EXPECT_THAT(pair.a.done, testing::Each(test::Succeeded(0)));
  ASSERT_OK(qp.Ping({.bytes = 40}));
  ASSERT_TRUE(pair.Finish(5 * kRounds + 1));
}

Output RunProgram(const std::vector<std::string>& words) {
  return Command(words, {.program = "/usr/bin/env"}).Finish();
}

std::string CheckCommand::WriteKeys(const crypto::Keys& keys, const std::string& name) const {
  frames::WriteFile(PathOf(name), KeyFileText(keys));
  std::filesystem::permissions(PathOf(name), std::filesystem::perms{0600});
  return PathOf(name);
}

Output CheckCommand::Check(const std::string& file_bytes, const std::string& flags) const {
  frames::WriteFile(PathOf("checked"), file_bytes);
  return Command(Words("check " + flags, {PathOf("checked")})).Finish();
}

nlohmann::json CheckCommand::Report(const std::string& file_bytes, const std::string& flags) const {
  const Output output = Check(file_bytes, "--json " + flags);
  nlohmann::json report = nlohmann::json::parse(output.out);
  report["status"] = output.status;
  return report;
}

}  // namespace metaroce::cli
