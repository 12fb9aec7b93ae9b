// Captures that are put together by hand: their forms, their flaws, and planted violations.

#include <chrono>
#include <functional>
#include <utility>

#include "base/random.h"
#include "samples.h"

namespace metaroce::cli {
namespace {

using frames::Ethernet;
using frames::Hex;
using frames::Ipv4;
using frames::Ipv6;
using frames::OverUdp;
using frames::Pcap;
using frames::Udp;
using testing::HasSubstr;
using CheckFiles = CheckCommand;
using Wrap = std::function<std::string(const std::string&)>;

std::string Part(uint16_t posn) { return Encoded(PartOfWrite(posn)); }

// A second apart, which must excuse nothing.
Records Framed(
    const std::vector<std::string>& pdus,
    const Wrap& wrap = [](const std::string& pdu) { return OverUdp(pdu); }) {
  Records records;
  records.reserve(pdus.size());
  for (const std::string& pdu : pdus) {
    records.push_back({wrap(pdu), std::chrono::seconds(records.size())});
  }
  return records;
}

// The third has another key.
std::vector<std::string> FlawedWrite() {
  return {Part(0), Part(1), Flipped(Part(2), 43, 1), Part(3)};
}

void ExpectOnly(const nlohmann::json& report, const std::string& rule, int frame) {
  ASSERT_EQ(report["violations"], 1) << report;
  EXPECT_EQ(report["status"], 1);
  EXPECT_EQ(report["verdict"], "failed");
  EXPECT_EQ(report["rules"][0]["rule"], rule);
  EXPECT_EQ(report["rules"][0]["first"][0]["frame"], frame);
}

TEST_F(CheckFiles, FindsThePacketsUnderEveryKindOfHeader) {
  const auto ip = [](const std::string& pdu) { return Ipv4(Udp(pdu)); };
  const std::vector<std::pair<uint32_t, Wrap>> kinds = {
      {1, [&](auto& pdu) { return Ethernet(0x0800, ip(pdu)) + Hex("0badf00d"); }},
      {1, [&](auto& pdu) { return Ethernet(0x8100, Hex("0064 0800") + ip(pdu)); }},
      {1, [&](auto& pdu) { return Ethernet(0x88a8, Hex("0064 8100 0065 0800") + ip(pdu)); }},
      {1, [](auto& pdu) { return Ethernet(0x86dd, Ipv6(Udp(pdu))); }},
      {1, [](auto& pdu) { return OverUdp(pdu, 40000); }},
      {1, [](auto& pdu) { return Ethernet(0x88b6, pdu.substr(0, pdu.size() - 4)); }},
      {1, [](auto& pdu) { return Ethernet(0xfc0e, Hex("a00005f0") + pdu); }},
      {113, [&](auto& pdu) { return Hex("0000 0001 0006 0200000000010000 0800") + ip(pdu); }},
      {276,
       [&](auto& pdu) { return Hex("0800 0000 00000002 0001 00 06 0200000000010000") + ip(pdu); }},
      {101, ip},
      {0, [&](auto& pdu) { return Hex("02000000") + ip(pdu); }},
  };
  for (size_t i = 0; i < kinds.size(); ++i) {
    SCOPED_TRACE(i);
    const nlohmann::json report =
        Report(Pcap(Framed(FlawedWrite(), kinds[i].second), kinds[i].first));
    EXPECT_EQ(report["packets"], 4);
    ExpectOnly(report, "same_reth", 3);
  }
  ExpectOnly(Report(frames::Pcapng(Framed(FlawedWrite()))), "same_reth", 3);
}

TEST_F(CheckFiles, NamesTheFrameTheRuleAndThePacket) {
  const Output output = Check(Pcap(Framed(FlawedWrite())));
  EXPECT_EQ(output.status, 1);
  EXPECT_EQ(output.out,
            "frame 3: broken rule: the packets of a write have one RETH (§8.3)\n"
            "    QP 10>11 flow 0 opcode 0xc6 FSN 2 UNA 0 tag 0 MSN 0 CSN 0 POSN 2, 256 bytes\n\n"
            "         4  frames read\n"
            "         4  MetaRoCE packets checked\n"
            "Failed: 1 packet breaks a rule.\n"
            "         1  same_reth\n");
}

TEST_F(CheckFiles, CatchesPlantedViolations) {
  wire::DataPacket again = PartOfWrite(0);
  again.meth.retransmission = true;
  const wire::AckPacket backward = {.base = {wire::Opcode::kAck, 0, 10, 11},
                                    .cumulative_fsn = wire::Fsn(1)};
  const std::vector<std::pair<std::string, std::string>> planted = {
      {"mcrc", Part(1).replace(100, 1, "!")},
      {"version", Flipped(Part(1), 2, 0x10)},
      {"reserved_zero", Flipped(Part(1), 1, 1)},
      {"una", Flipped(Part(1), 15, 2)},
      {"timeout_implies_retransmission", Flipped(Part(1), 17, 0x20)},
      {"retransmission_time", Encoded(again)},
      {"fsn_binding", Flipped(Encoded(again), 19, 1)},
      {"message_length", Flipped(Part(3), 17, 4)},
      {"desired_rate", Flipped(Part(1), 26, 1)},
      {"max_fsn", Encoded(backward)},
  };
  for (const auto& [rule, pdu] : planted) {
    SCOPED_TRACE(rule);
    ExpectOnly(Report(Pcap(Framed({Part(0), pdu})), "--link-gbps 100G"), rule, 2);
  }
}

TEST_F(CheckFiles, JudgesTheUdpChecksumUnlessItWasLeftToTheNic) {
  // The first has the sum of the pseudo-header.
  const Records records = {{Ethernet(0x0800, Ipv4(Udp(Part(0), 2766, 0x1550)))},
                           {Ethernet(0x0800, Ipv4(Udp(Part(1), 2766, 0x1234)))}};
  ExpectOnly(Report(Pcap(records)), "udp_checksum", 2);
}

TEST_F(CheckFiles, TakesAHighHopLimitForAMarkOnlyBesideAUsualOne) {
  const auto frame = [](const std::string& pdu, uint8_t hop_limit) {
    return frames::Record{Ethernet(0x86dd, Ipv6(Udp(pdu), 1, 2, hop_limit))};
  };
  EXPECT_EQ(Check(Pcap({frame(Part(0), 255), frame(Part(1), 255)})).status, 0);
  ExpectOnly(Report(Pcap({frame(Part(0), 64), frame(Flipped(Part(0), 17, 0x40), 192),
                          frame(Part(1), 192)})),
             "hop_limit", 3);
}

TEST_F(CheckFiles, SplitsABatchEvenIfItsFirstPacketIsDamaged) {
  for (const size_t damaged : {0, 2}) {
    std::string batch = Part(0) + Part(1) + Part(2) + Part(3);
    batch[damaged * Part(0).size() + 100] = '!';
    const nlohmann::json report = Report(Pcap(Framed({batch})), "--strict");
    ExpectOnly(report, "mcrc", 1);
    EXPECT_EQ(report["rules"][0]["first"][0]["segment"], damaged + 1);
    EXPECT_EQ(report["packets"], 4);
    EXPECT_EQ(report["batches"], 1);
  }
}

TEST_F(CheckFiles, HoldsAGapAgainstTheSenderOnlyIfStrict) {
  const std::string file = Pcap(Framed({Part(0), Part(0), Part(2)}));
  const nlohmann::json report = Report(file);
  EXPECT_EQ(report["verdict"], "passed");
  EXPECT_EQ(report["duplicates"], 1);
  ExpectOnly(Report(file, "--strict"), "fsn_sequence", 3);
}

TEST_F(CheckFiles, TellsApartHostsThatUseTheSameQpNumbers) {
  Records records;
  for (uint16_t posn = 0; posn < 4; ++posn) {
    wire::DataPacket other = PartOfWrite(posn);
    other.reth.key = 1;
    other.meth.timestamp = wire::Timestamp(2'000'000'000);
    records.push_back({OverUdp(Part(posn))});
    records.push_back({Ethernet(0x0800, Ipv4(Udp(Encoded(other)), 3, 4))});
  }
  for (const char* flags : {"", "--strict"})
    EXPECT_EQ(Check(Pcap(records), flags).status, 0) << flags;
}

TEST_F(CheckFiles, CountsWhatItIsToldToIgnore) {
  const nlohmann::json report = Report(Pcap(Framed(FlawedWrite())), "--ignore mcrc,Same-RETH");
  EXPECT_EQ(report["status"], 0);
  EXPECT_EQ(report["ignored"], 1);
}

TEST_F(CheckFiles, LeavesOtherTrafficAloneUnlessItsPortIsNamed) {
  const std::string file =
      Pcap({{OverUdp(Part(0))}, {OverUdp("a name to look up", 53)}, {Ethernet(0x0806, "arp")}});
  const nlohmann::json report = Report(file);
  EXPECT_EQ(report["status"], 0);
  EXPECT_EQ(report["other_frames"], 2);
  ExpectOnly(Report(file, "--port 53"), "mcrc", 2);
}

TEST_F(CheckFiles, DoesNotPassWhatItCouldCheckOnlyInPart) {
  const std::string file = Pcap(Framed({Part(0), Part(1)}));
  const Output cut = Check(file.substr(0, file.size() - 9));
  EXPECT_EQ(cut.status, 3);
  EXPECT_THAT(cut.err, HasSubstr("is cut short in frame 2"));
  EXPECT_THAT(cut.out, HasSubstr("Incomplete"));

  const Output damaged = Check(file + std::string(99, '\x7f'));
  EXPECT_EQ(damaged.status, 3);
  EXPECT_THAT(damaged.err, HasSubstr("from frame 3: "));

  Records records = Framed({Part(0), Part(1), Part(2), Part(3)});
  records[1] = {records[1].bytes.substr(0, 96), {}, 254};
  records[2].bytes[20] = 0x20;  // More fragments.
  const nlohmann::json report = Report(Pcap(records), "--strict");
  EXPECT_EQ(report["status"], 3);
  EXPECT_EQ(report["verdict"], "incomplete");
  EXPECT_EQ(report["truncated_frames"], 1);
  EXPECT_EQ(report["fragmented_frames"], 1);
}

TEST_F(CheckFiles, SaysWhenItCouldNotStayStrict) {
  const std::string file = Pcap(Framed({Part(0), Part(1).replace(100, 1, "!"), Part(3)}));
  const nlohmann::json report = Report(file, "--strict --ignore mcrc");
  EXPECT_EQ(report["verdict"], "incomplete");
  EXPECT_EQ(report["not_strict"], 1);
  EXPECT_EQ(Report(file, "--ignore mcrc")["verdict"], "passed");
}

TEST_F(CheckFiles, SaysWhyItCheckedNothing) {
  const std::string good = Pcap(Framed({Part(0)}));
  const std::vector<std::pair<Output, std::string>> refusals = {
      {Check("This is a letter, and no capture at all."), "as pcap or pcapng: unknown file format"},
      {Check(""), "as pcap or pcapng: truncated"},
      {Check(good.substr(0, 50)), "is cut short in frame 1"},
      {Check(Pcap({}, 105)), "its link type is 105"},
      {Check(Pcap({{Ethernet(0x0806, "arp")}})), "holds no whole MetaRoCE packet"},
      {Command(Words("check", {PathOf("absent")})).Finish(), "No such file"},
      {RunCommand("check"), "name a capture"},
      {Check(good, "--port 65536"), "--port takes a whole number from 1 to 65535"},
      {Check(good, "--link-gbps 100GB"), "B may mean bytes"},
      {Check(good, "--ignore crc"), "did you mean mcrc?"},
      {Check(good, "--ignore banana"), "the rules are whole_headers, "},
  };
  for (const auto& [output, text] : refusals) {
    EXPECT_EQ(output.status, 2) << text;
    ExpectOneLineError(output, text);
  }
}

TEST_F(CheckFiles, SurvivesGarbledFrames) {
  Random random(1);
  const std::vector<std::string> sound = {
      OverUdp(Part(0) + Part(1)), Ethernet(0x86dd, Ipv6(Udp(Part(2)))), Ethernet(0x88b6, Part(3)),
      Ethernet(0x8100, Hex("0001 fc0e a0000000") + Part(0))};
  Records records(4000);
  for (frames::Record& record : records) {
    record.bytes = sound[random.Below(sound.size())];
    for (int i = 0; i < 3; ++i) {
      const size_t at = 12 + random.Below(64);
      record.bytes[at] = static_cast<char>(random.Next());
    }
    if (random.Below(2) == 0) record.bytes.resize(random.Below(100));
    record.time = Duration(random.Next() >> 3);
  }
  for (const char* flags : {"", "--strict"}) {
    const nlohmann::json report = Report(Pcap(records), flags);
    EXPECT_EQ(report["frames"], records.size());
    EXPECT_EQ(report["status"], 1);
  }
}

}  // namespace
}  // namespace metaroce::cli
