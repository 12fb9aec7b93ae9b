// Captures of PSP that are put together by hand, checked with the right key, another, or none.

#include <filesystem>

#include "base/random.h"
#include "samples.h"

namespace metaroce::cli {
namespace {

constexpr uint32_t kSpi = 0x1234abcd;

std::string BarePart(uint16_t posn) { return Encoded(PartOfWrite(posn), {.has_mcrc = false}); }

std::string SealedPart(uint16_t posn) {
  return Sealed(BarePart(posn), {PspContent::kPdu, kSpi, posn});
}

std::string SealedHandshake() {
  return Sealed(std::string(76, 'h'), {PspContent::kHandshake, 7, uint64_t{1} << 32});
}

std::string Damaged(std::string packet, size_t offset) {
  packet[offset] = static_cast<char>(packet[offset] ^ 0x20);
  return packet;
}

std::string CaptureOf(const std::vector<std::string>& datagrams, uint16_t port = 2766) {
  Records records;
  records.reserve(datagrams.size());
  for (const std::string& datagram : datagrams)
    records.push_back({frames::OverUdp(datagram, port)});
  return frames::Pcap(records);
}

class CheckPsp : public CheckCommand {
 protected:
  std::string WithKey() const { return "--key " + WriteKeys({FixedKey(1)}); }
};

TEST_F(CheckPsp, CountsEachSpiWithoutAKeyAndDoesNotPass) {
  const std::string file =
      CaptureOf({SealedHandshake(), SealedPart(0), SealedPart(0), Damaged(SealedPart(1), 0)});
  const Output output = Check(file);
  EXPECT_EQ(output.status, 2);
  EXPECT_EQ(output.out,
            "         4  frames read\n"
            "         3  PSP packets\n"
            "         1  of them handshakes, of the metaroce library\n"
            "         3  of them not decrypted, and so not checked\n"
            "         2  with SPI 0x1234abcd, 0 of them handshakes\n"
            "         1  with SPI 0x00000007, 1 of them handshakes\n"
            "         1  exact copies skipped\n");
  ExpectOneLineError(output, "not checked: PSP encrypts them; give the key file with --key FILE");

  const nlohmann::json report = Report(file);
  EXPECT_EQ(report["verdict"], "nothing_checked");
  EXPECT_EQ(report["violations"], 0);
  EXPECT_EQ(report["spis"], nlohmann::json::parse(R"([
      {"spi": "0x00000007", "packets": 1, "handshakes": 1, "decrypted": 0},
      {"spi": "0x1234abcd", "packets": 2, "handshakes": 0, "decrypted": 0}])"));
}

TEST_F(CheckPsp, AppliesTheRulesToWhatItDecryptsOnAnyPort) {
  // It has another R_Key.
  const std::string flawed = Sealed(Damaged(BarePart(1), 43), {PspContent::kPdu, kSpi, 1});
  for (const uint16_t port : {2766, 2767, 1000, 1255, 40000}) {
    const nlohmann::json report =
        Report(CaptureOf({SealedHandshake(), SealedPart(0), flawed}, port), WithKey());
    EXPECT_EQ(report["packets"], 2) << port;
    ASSERT_EQ(report["violations"], 1) << report;
    EXPECT_EQ(report["rules"][0]["rule"], "same_reth");
  }
}

TEST_F(CheckPsp, ReportsAWrongIcvAsAWrongMcrcEvenBeforeTheKeyIsProven) {
  const std::string file =
      CaptureOf({Damaged(SealedPart(0), 100), Damaged(Encoded(PartOfWrite(0)), 100), SealedPart(1),
                 Damaged(SealedPart(2), 7)});
  const nlohmann::json report = Report(file, WithKey());
  EXPECT_EQ(report["status"], 1);
  EXPECT_EQ(report["packets"], 4);
  ASSERT_EQ(report["rules"].size(), 1) << report;
  EXPECT_EQ(report["rules"][0]["rule"], "mcrc");
  std::vector<int> numbers;
  for (const nlohmann::json& found : report["rules"][0]["first"]) {
    numbers.push_back(found["frame"].get<int>());
  }
  EXPECT_THAT(numbers, testing::ElementsAre(1, 2, 4));
  EXPECT_THAT(
      Check(file, WithKey()).out,
      testing::AllOf(testing::HasSubstr("ICV"),
                     testing::HasSubstr("0x1234abed, 0 of them handshakes; none decrypts")));
  EXPECT_EQ(Check(file, WithKey() + " --ignore mcrc").status, 0);
}

TEST_F(CheckPsp, BlamesTheKeyIfNothingDecrypts) {
  const Output output =
      Check(CaptureOf({SealedPart(0), SealedPart(1)}), "--key " + WriteKeys({FixedKey(2)}));
  EXPECT_EQ(output.status, 2);
  EXPECT_THAT(output.out, testing::Not(testing::HasSubstr("rule")));
  ExpectOneLineError(output, "the key is likely another");
}

TEST_F(CheckPsp, DecryptsWithTheNewKeyAndTheOld) {
  for (const uint32_t selector : {crypto::MasterKey::kSelector, 0U}) {
    const crypto::MasterKey next = FixedKey(2, selector);
    const std::string file = CaptureOf(
        {SealedPart(0), Sealed(BarePart(1), {PspContent::kPdu, kSpi | selector, 1}, next)});
    const nlohmann::json report = Report(file, "--key " + WriteKeys({next, FixedKey(1)}));
    EXPECT_EQ(report["status"], 0) << report;
    EXPECT_EQ(report["psp_decrypted"], 2);
  }
}

TEST_F(CheckPsp, BlamesNoPacketThatIsUnderTheOtherOfTheTwo) {
  constexpr uint32_t kSelector = crypto::MasterKey::kSelector;
  const std::string other =
      Sealed(BarePart(1), {PspContent::kPdu, kSpi | kSelector, 1}, FixedKey(2, kSelector));
  const Output output = Check(CaptureOf({SealedPart(0), other, SealedPart(2)}), WithKey());
  EXPECT_EQ(output.status, 3);
  EXPECT_THAT(output.out, testing::HasSubstr("they are under another key"));
}

TEST_F(CheckPsp, TakesTheKeyOfTheSettingsUnlessGivenOne) {
  frames::WriteFile(PathOf("a.pcap"), CaptureOf({SealedPart(0)}));
  const Launch launch = {.variables = {"METAROCE_PSP_KEY_FILE=" + WriteKeys({FixedKey(1)})}};
  EXPECT_EQ(Command(Words("check", {PathOf("a.pcap")}), launch).Finish().status, 0);
  const std::string other = WriteKeys({FixedKey(2)}, "other");
  ExpectOneLineError(Command(Words("check --key", {other, PathOf("a.pcap")}), launch).Finish(),
                     "the key is likely another");
}

TEST_F(CheckPsp, RefusesABadKeyFile) {
  const std::string flags = WithKey();
  std::filesystem::permissions(PathOf("key"), std::filesystem::perms{0644});
  const Output output = Check(CaptureOf({SealedPart(0)}), flags);
  EXPECT_EQ(output.status, 2);
  ExpectOneLineError(output, "other users can read the key");
}

TEST_F(CheckPsp, SplitsBatchesWithAndWithoutTheKey) {
  const std::string file =
      CaptureOf({SealedPart(0) + SealedHandshake(), SealedPart(1) + SealedPart(2) + SealedPart(3)});
  const nlohmann::json keyless = Report(file);
  EXPECT_EQ(keyless["batches"], 2);
  EXPECT_EQ(keyless["psp_packets"], 5);
  EXPECT_EQ(keyless["psp_handshakes"], 1);
  const nlohmann::json report = Report(file, WithKey() + " --strict");
  EXPECT_EQ(report["status"], 0) << report;
  EXPECT_EQ(report["packets"], 4);
}

TEST_F(CheckPsp, SplitsABatchWhoseHeadersAreDamaged) {
  const size_t size = SealedPart(0).size();
  const std::string batch = SealedPart(0) + SealedPart(1) + SealedPart(2);
  for (const size_t offset : {size_t{5}, size, size + 5, size + 9}) {
    const nlohmann::json report = Report(CaptureOf({Damaged(batch, offset)}), WithKey());
    EXPECT_EQ(report["psp_decrypted"], 2) << offset;
    ASSERT_EQ(report["violations"], 1) << report;
    EXPECT_EQ(report["rules"][0]["first"][0]["segment"], offset / size + 1);
  }
}

TEST_F(CheckPsp, DoesNotSplitAPacketWhoseCiphertextLooksLikeAHeader) {
  // The payload is zeros, so there the ciphertext is the key stream.
  constexpr size_t kAt = 200;
  std::string pdu = BarePart(0);
  const std::string packet = SealedPart(0);
  for (size_t i = 0; i < 4; ++i) {
    pdu[kAt + i] = static_cast<char>(packet[kPspHeaderBytes + kAt + i] ^ packet[i]);
  }
  const std::string file = CaptureOf({Sealed(pdu, {PspContent::kPdu, kSpi, 0})});
  ASSERT_EQ(Report(file)["batches"], 1);
  EXPECT_EQ(Report(file, WithKey())["verdict"], "passed");
}

TEST_F(CheckPsp, PassesAMixWithClearPacketsOnlyWithTheKey) {
  const std::string file =
      CaptureOf({Encoded(PartOfWrite(0)), SealedPart(1), Encoded(PartOfWrite(2))});
  const Output keyless = Check(file);
  EXPECT_EQ(keyless.status, 3);
  EXPECT_THAT(keyless.out, testing::HasSubstr("Some PDUs were not checked: PSP encrypts them"));
  const nlohmann::json report = Report(file, WithKey());
  EXPECT_EQ(report["status"], 0) << report;
  EXPECT_EQ(report["packets"], 3);
  EXPECT_EQ(report["clear_packets"], 2);
}

TEST_F(CheckPsp, CountsTruncatedPacketsAndBlamesNone) {
  Records records = {{frames::OverUdp(SealedPart(0), 1000)}};
  const std::string frame = frames::OverUdp(SealedPart(1), 1001);
  for (const size_t kept : {46, 60, 200}) {
    records.push_back({frame.substr(0, kept), {}, frame.size() - kept});
  }
  const nlohmann::json report = Report(frames::Pcap(records), WithKey());
  EXPECT_EQ(report["verdict"], "incomplete");
  EXPECT_EQ(report["truncated_frames"], 3);
}

TEST_F(CheckPsp, DecryptsMoreSpisThanItKeepsCiphersFor) {
  const crypto::MasterKey key = FixedKey(1);
  std::vector<std::string> packets;
  packets.reserve(5000);
  for (uint32_t i = 0; i < 5000; ++i) {
    packets.push_back(Sealed("", {PspContent::kHandshake, 1 + i % 4500, i}, key));
  }
  EXPECT_THAT(Check(CaptureOf(packets), WithKey()).out,
              testing::AllOf(testing::HasSubstr("5000  of them decrypted"),
                             testing::HasSubstr("4484  more SPIs")));
}

TEST_F(CheckPsp, SurvivesGarbledBatches) {
  Random random(1);
  const std::string batch = SealedPart(0) + SealedPart(1) + SealedHandshake();
  std::vector<std::string> datagrams(1000);
  for (std::string& datagram : datagrams) {
    datagram = Damaged(batch, random.Below(batch.size()));
    datagram.resize(random.Below(batch.size()));
  }
  const nlohmann::json report = Report(CaptureOf(datagrams, 1000), WithKey());
  EXPECT_EQ(report["frames"], datagrams.size());
  ASSERT_EQ(report["rules"].size(), 1) << report;
  EXPECT_EQ(report["rules"][0]["first"].size(), 10);
}

}  // namespace
}  // namespace metaroce::cli
