// The Wireshark dissector, run by tshark. That is slow to start, so each test runs it once.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "samples.h"
#include "transport/wire/datagram.h"
#include "transport/wire/hello.h"

namespace metaroce::cli {
namespace {

using wire::Opcode;

constexpr wire::Framing kDirect = {.has_mcrc = false, .min_bytes = 46};

// Releases of tshark differ in how they write truth, and in the width of hexadecimal numbers.
std::string Canonical(const std::string& value) {
  if (value == "True" || value == "False") return value == "True" ? "1" : "0";
  if (!value.starts_with("0x") || value.find(',') != std::string::npos) return value;
  return std::to_string(std::stoull(value, nullptr, 16));
}

class Dissector : public CheckCommand {
 protected:
  void SetUp() override {
    if (RunProgram({"sh", "-c", "command -v tshark"}).status != 0)
      GTEST_SKIP() << "tshark is missing";
  }

  // `fields` are like "flow=3;meth.fsn=9", after "metaroce." unless they start with a dot. A value
  // of * stands for any but none.
  void Expect(const std::string& fields) {
    std::map<std::string, std::string>& values = expected_.emplace_back();
    for (const auto& [name, value] :
         std::map<std::string, std::string>(absl::StrSplit(fields, absl::ByAnyChar(";=")))) {
      values[name.starts_with('.') ? name.substr(1) : "metaroce." + name] = value;
    }
    for (const char* problem :
         {"metaroce.bad_mcrc", "metaroce.too_short", "metaroce.unknown", "_ws.lua.error"}) {
      values.emplace(problem, "");
    }
  }
  void Add(const std::string& frame, const std::string& fields, size_t missing_bytes = 0) {
    records_.push_back({frame, {}, missing_bytes});
    Expect(fields);
  }
  template <typename Packet>
  void AddPacket(const Packet& packet, const std::string& fields) {
    Add(frames::OverUdp(Encoded(packet)), fields);
  }

  void Verify() { Verify(frames::Pcap(records_)); }
  void Verify(const std::string& capture) {
    std::set<std::string> names;
    for (const auto& values : expected_) {
      for (const auto& [name, value] : values) names.insert(name);
    }
    const std::vector<std::string> lines =
        absl::StrSplit(Dissect(capture, names), '\n', absl::SkipEmpty());
    ASSERT_EQ(lines.size(), expected_.size());
    for (size_t i = 0; i < lines.size(); ++i) {
      const std::vector<std::string> cells = absl::StrSplit(lines[i], '\t');
      ASSERT_EQ(cells.size(), names.size());
      for (const auto& [name, value] : expected_[i]) {
        const std::string& cell = cells[std::distance(names.begin(), names.find(name))];
        EXPECT_EQ(value == "*" && !cell.empty() ? "*" : Canonical(cell), Canonical(value))
            << name << " of frame " << i + 1;
      }
    }
  }

 private:
  std::string Dissect(const std::string& capture, const std::set<std::string>& names) const {
    namespace fs = std::filesystem;
    frames::WriteFile(PathOf("dissected.pcap"), capture);
    fs::copy_file(METAROCE_DISSECTOR, PathOf("metaroce.lua"));
    for (const char* name : {"", "dissected.pcap", "metaroce.lua"})
      fs::permissions(PathOf(name), fs::perms{0755});
    // Some builds of tshark load no Lua for root.
    const std::string as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups ";
    const bool leave_root =
        geteuid() == 0 &&
        RunProgram(Words(as_nobody, {"test", "-r", PathOf("metaroce.lua")})).status == 0;
    std::vector<std::string> words =
        Words((leave_root ? as_nobody : "") + "env -u XDG_CONFIG_HOME",
              {"HOME=" + PathOf(""), "tshark", "-n", "-X", "lua_script:" + PathOf("metaroce.lua"),
               "-r", PathOf("dissected.pcap"), "-o", "udp.check_checksum:TRUE", "-T", "fields"});
    for (const std::string& name : names) words.insert(words.end(), {"-e", name});
    const Output output = RunProgram(words);
    EXPECT_EQ(output.status, 0) << output.err;
    return output.out;
  }

  Records records_;
  std::vector<std::map<std::string, std::string>> expected_;
};

class DissectorByHand : public Dissector {
 protected:
  void AddData() {
    static constexpr std::array<std::byte, 5> kPayload = {std::byte{0xab}, std::byte{0xcd}};
    wire::DataPacket packet = {
        .base = {Opcode::kWriteImmediatePresent, 0x123, 0x01020304, 99},
        .meth = {wire::Fsn(60001), wire::Fsn(60000), 200, true, false, true, 0, 7, wire::Csn(8),
                 wire::Msn(9), 400, wire::Timestamp(4000000000)},
        .reth = {0xfedcba9876543210, 0xa1a2a3a4, 28677},
        .immediate = 0xb1b2b3b4,
        .invalidate_key = 0xc1c2c3c4,
        .atomic = {0x1122334455667788, 0xd1d2d3d4, 1ULL << 63, 1ULL << 40},
        .original_data = (1ULL << 60) + 1,
        .control = {wire::ControlType{9}, 77, wire::Timestamp(78)},
        .payload = kPayload};
    const std::string pdu = Encoded(packet);
    const uint32_t mcrc = wire::Mcrc(std::as_bytes(std::span(pdu).first(pdu.size() - 4)));
    AddPacket(
        packet,
        absl::StrCat(
            "opcode=0xc2;version=0;flow=291;dst_qp=0x01020304;src_qp=99;meth.fsn=60001;"
            "meth.una=60000;meth.tag=200;meth.ack_request=1;meth.retransmission=0;meth.timeout=1;"
            "meth.padding=3;meth.posn=7;meth.csn=8;meth.msn=9;meth.rate_gbps=400;"
            "meth.timestamp=4000000000;reth.address=0xfedcba9876543210;reth.key=0xa1a2a3a4;"
            "reth.length=28677;immdt.value=0xb1b2b3b4;payload_length=5;payload=abcd000000;"
            "padding=000000;._ws.col.Info=Write with Immediate Present QP 99>16909060 flow 291 "
            "FSN 60001 tag 200 MSN 9 POSN 7 A T, 5 bytes;mcrc=",
            mcrc));
    // Whatever the codec puts behind each opcode.
    const std::map<wire::Header, std::string> headers = {
        {wire::kReth, ";reth.length=28677"},
        {wire::kImmediate, ";immdt.value=0xb1b2b3b4"},
        {wire::kIeth, ";ieth.key=0xc1c2c3c4"},
        {wire::kAtomicEth,
         ";atomic.address=0x1122334455667788;atomic.key=0xd1d2d3d4;"
         "atomic.swap_or_add=0x8000000000000000;atomic.compare=0x10000000000"},
        {wire::kAtomicAckEth, ";atomic_ack.original=0x1000000000000001"},
        {wire::kControl, ";control.type=9;control.id=77;control.timestamp=78"}};
    packet.meth.retransmission = true;
    for (int code = 0xc0; code <= 0xdf; ++code) {
      packet.base.opcode = static_cast<Opcode>(code);
      const wire::Layout layout = wire::LayoutOf(packet.base.opcode);
      if (layout.headers == 0) AddPacket(packet, "unknown=*;meth.fsn=");
      if (!layout.Has(wire::kMeth)) continue;
      std::string fields = absl::StrCat("meth.retransmission=1;payload=abcd000000;opcode=", code);
      for (const auto& [header, values] : headers) fields += layout.Has(header) ? values : "";
      AddPacket(packet, fields);
    }
  }

  void AddAcks() {
    wire::AckPacket ack = {.ce_count = 13,
                           .tag = 3,
                           .cumulative_fsn = wire::Fsn(65533),
                           .max_fsn = wire::Fsn(253),
                           .backoff = std::chrono::microseconds(640),
                           .cdmsn = wire::Msn(500),
                           .active_ports = 0x8005,
                           .rate_hint_gbps = 800,
                           .echo = wire::Timestamp(123456)};
    for (const size_t bit : {1, 34, 255}) ack.delivered.Set(bit);
    ack.refused.Set(0);
    AddPacket(ack,
              "ack.ce_count=13;ack.tag=3;ack.cumulative_fsn=65533;ack.max_fsn=253;ack.status=0;"
              "ack.cdmsn=500;ack.active_ports=0x8005;ack.rate_gbps=800;ack.timestamp=123456;ack."
              "fsn_vector=");
    ack.status = wire::AckStatus::kOutOfOrder;
    AddPacket(ack, "ack.status=1;ack.delivered=65535,32,253;ack.rnr_vector=");
    Add(frames::OverUdp(Flipped(Encoded(ack).substr(0, 40), 0, 0)),
        "ack.fsn_vector=00000002;ack.delivered=65535");
    ack.status = wire::AckStatus::kBrnr;
    AddPacket(ack,
              "ack.status=0x47;ack.backoff_us=640;ack.delivered=65535,32,253;ack.refused=65534");
    ack.status = wire::AckStatus::kHrnr;
    AddPacket(ack, "ack.backoff_us=640;._ws.col.Info=HRNR QP 0>0 flow 0 cumulative 65533 max 253");
    ack.status = wire::AckStatus::kAddressInvalid;
    AddPacket(ack, "ack.status=0x62;ack.backoff_us=");
    Add(frames::OverUdp(Flipped(Encoded(ack), 18, 0x04)),
        "._ws.col.Info=Reserved NAK QP 0>0 flow 0 cumulative 65533 max 253");
    AddPacket(
        wire::RnrCancelPacket{
            .flows_available = 32, .tag = 4, .posted_csn = wire::Csn(300), .rate_hint_gbps = 25},
        "cancel.flows=32;cancel.tag=4;cancel.posted_csn=300;cancel.rate_gbps=25");
  }

  void AddControl() {
    const std::vector<std::byte> hello = wire::EncodeHello({.connected = true,
                                                            .wants_answer = true,
                                                            .holds_writes = true,
                                                            .about_mtu = true,
                                                            .device = 1,
                                                            .challenge = 2,
                                                            .response = 3,
                                                            .wire_number = 4,
                                                            .peer_wire_number = 5,
                                                            .expected_msn = 6,
                                                            .expected_csn = 7,
                                                            .mtu = 4096,
                                                            .max_responses = 16,
                                                            .receive_capacity = 212992,
                                                            .hosts = {{0xfd, 1}, {0xfd, 2}},
                                                            .max_payload = 4200});
    wire::ControlPacket packet = {
        .control = {wire::ControlType::kEchoResponse, 41, wire::Timestamp(42)},
        .echo = {5, wire::EchoError::kUnknownTag, 64, 0xf},
        .payload = hello};
    AddPacket(packet,
              "control.type=1;control.id=41;control.timestamp=42;echo.tag=5;echo.error=3;"
              "echo.flows=64;echo.active_ports=15;payload_length=84");
    packet.control.type = wire::ControlType::kHello;
    AddPacket(
        packet,
        "hello.version=2;hello.connected=1;hello.gone=0;hello.wants_answer=1;"
        "hello.declares_padding=0;hello.holds_writes=1;hello.marks_solicited=0;hello.planes=2;"
        "hello.about_mtu=1;hello.device=1;hello.challenge=2;hello.response=3;hello.wire_number=4;"
        "hello.peer_wire_number=5;hello.expected_msn=6;hello.expected_csn=7;"
        "hello.mtu=4096;hello.max_responses=16;hello.receive_capacity=212992;hello.host=fd01::,"
        "fd02::;hello.max_payload=4200");
  }

  void AddDatagrams() {
    std::array<std::byte, wire::kDatagramHeaderBytes + 3> bytes = {};
    bytes.back() = std::byte{0xab};
    wire::DatagramHeader header = {.stream = 1,
                                   .sequence = 0xfffffffe,
                                   .q_key = 3,
                                   .immediate = 4,
                                   .length = 3,
                                   .behind = 5,
                                   .wants_receipt = true};
    const auto add = [&](const std::string& fields) {
      wire::EncodeDatagramHeader(header, std::span(bytes).first<wire::kDatagramHeaderBytes>());
      AddPacket(wire::ControlPacket{.control = {wire::ControlType::kDatagram}, .payload = bytes},
                fields);
    };
    add("datagram.stream=1;datagram.sequence=4294967294;datagram.q_key=3;datagram.immediate=4;"
        "datagram.length=3;datagram.behind=5;datagram.has_immediate=1;datagram.solicited=0;"
        "datagram.wants_receipt=1;payload=0000ab;padding=00;"
        "._ws.col.Info=Datagram QP 0>0 flow 0 sequence 4294967294, 3 bytes");
    header = {.length = 5, .solicited = true};
    add("datagram.has_immediate=0;datagram.solicited=1;datagram.wants_receipt=0;too_short=*");

    const auto receipt = wire::EncodeReceipt({.stream = 6, .next = 7, .capacity = 8, .gap = true});
    AddPacket(wire::ControlPacket{.control = {wire::ControlType::kReceipt}, .payload = receipt},
              "receipt.stream=6;receipt.next=7;receipt.capacity=8;receipt.gap=1;"
              "._ws.col.Info=Receipt QP 0>0 flow 0 next 7");
  }

  void AddFramings() {
    using frames::Ethernet;
    using frames::OverUdp;
    const std::string first = Encoded(PartOfWrite(0));
    const std::string batch = first + Encoded(PartOfWrite(1)) + Encoded(PartOfWrite(3));
    Add(Ethernet(0x88b6, Encoded(PartOfWrite(3), kDirect)), "payload_length=232;mcrc=");
    Add(Ethernet(0x88b6, Encoded(wire::AckPacket{.tag = 6}, kDirect)), "ack.tag=6;padding=*");
    Add(Ethernet(0xfc0e, frames::Hex("ae1234f0") + first),
        "payload_length=256;.metaroce_esun.revision=2;.metaroce_esun.label_valid=1;.metaroce_esun."
        "class=3;"
        ".metaroce_esun.ecn=2;.metaroce_esun.label=0x1234;.metaroce_esun.ttl=15;.metaroce_esun."
        "user=0");
    Add(OverUdp(first, 2767), "payload_length=256");
    Add(OverUdp(first, 40000), "payload_length=256");
    Add(OverUdp("some other protocol", 2767), "opcode=");
    Add(OverUdp(batch), "meth.posn=0,1,3;payload_length=256,256,232");
    Add(OverUdp(std::string(batch).replace(100, 1, "!")), "meth.posn=0,1,3;bad_mcrc=*");
    Add(OverUdp(std::string(batch).replace(400, 1, "!")), "meth.posn=0,1,3;bad_mcrc=*");
    Add(OverUdp(first).substr(0, 100), "reth.length=1000;payload_length=256;mcrc=", 250);
    Add(OverUdp(first).substr(0, 60), "src_qp=10;meth.fsn=", 290);
    Add(OverUdp(Flipped(first.substr(0, 40), 0, 0)), "meth.fsn=0;reth.length=;too_short=*");
    Add(OverUdp("abc"), "too_short=*;bad_mcrc=*");
    Add(OverUdp(Flipped(first, 2, 0x10)), "version=1;unknown=*");
  }

  void AddPsp() {
    using frames::Hex;
    using frames::OverUdp;
    const auto packet = [](const std::string& header, size_t encrypted) {
      return Hex(header) + std::string(encrypted, 'x') + Hex("000102030405060708090a0b0c0d0e0f");
    };
    const std::string first = packet("fd010001 8badf00d fedcba98 76543210", 100);
    const std::string second = packet("fd010001 8badf00d fedcba98 76543211", 100);
    const std::string handshake = packet("fe010001 00000007 00000001 00000002", 76);
    for (const uint16_t port : {2766, 2767, 1000, 1001, 40000}) {
      Add(OverUdp(first, port),
          "psp.next_header=253;psp.header_length=1;psp.crypt_offset=0;psp.version=0;"
          "psp.spi=0x8badf00d;psp.iv=0xfedcba9876543210;psp.encrypted_length=100;"
          "psp.icv=000102030405060708090a0b0c0d0e0f;opcode=;mcrc=;._ws.malformed=;"
          "._ws.col.Info=PSP PDU SPI 0x8badf00d, 100 bytes encrypted");
    }
    Add(OverUdp(first + second + handshake, 1000),
        "psp.next_header=253,253,254;psp.encrypted_length=100,100,76;"
        "._ws.col.Info=PSP PDU SPI 0x8badf00d, 100 bytes encrypted (first of 3)");
    Add(OverUdp(first + handshake), "psp.encrypted_length=100,76");
    Add(OverUdp(first + "!" + second.substr(1) + first), "psp.next_header=253,33,253");
    Add(OverUdp(std::string(first).replace(40, 4, Hex("fd010001"))), "psp.encrypted_length=100");
    Add(OverUdp(first + second + "tail"), "psp.encrypted_length=100,100;too_short=*");
    Add(OverUdp(first).substr(0, 70), "psp.encrypted_length=100;psp.icv=", 104);
    Add(OverUdp(first).substr(0, 50), "psp.spi=;._ws.col.Info=PSP", 124);
    // What is not ours stays with the protocols that Wireshark has on those ports.
    Add(OverUdp("some other protocol", 1000), "psp.spi=;opcode=");
    Add(OverUdp(Hex("38 0102030405060708 00 00000000"), 1194), ".openvpn.opcode=7");
    Add(OverUdp(Encoded(PartOfWrite(0)), 1000), "payload_length=256");
  }
};

TEST_F(DissectorByHand, ShowsEveryFieldOfEveryHeaderInEveryFraming) {
  AddData();
  AddAcks();
  AddControl();
  AddDatagrams();
  AddFramings();
  AddPsp();
  Verify();
}

TEST_F(Dissector, AgreesWithTheCodecOnOurOwnCapture) {
  test::SimPair pair({.network = {.planes = 2},
                      .config = {.capture = PathOf("a.pcap"), .faults = {.loss = 0.05}},
                      .connect = false});
  DoEverything(pair);
  constexpr size_t kOuterBytes = 14 + 40 + 8;
  for (frames::Record& record : frames::ReadPcap(PathOf("a.pcap"))) {
    const test::Seen seen =
        test::Decode({}, 0, {std::as_writable_bytes(std::span(record.bytes).subspan(kOuterBytes))});
    std::string fields =
        absl::StrCat(".udp.checksum.status=1;opcode=", static_cast<int>(seen.opcode));
    if (seen.is_data()) {
      absl::StrAppend(&fields, ";flow=", seen.data.base.flow,
                      ";meth.fsn=", seen.data.meth.fsn.value(),
                      ";meth.msn=", seen.data.meth.msn.value(),
                      ";payload_length=", seen.payload_bytes, ";.ipv6.tclass.ecn=2");
    } else if (seen.is_ack()) {
      absl::StrAppend(&fields, ";ack.max_fsn=", seen.ack.max_fsn.value(),
                      ";ack.timestamp=", seen.ack.echo.value());
    }
    Expect(fields);
  }
  Verify(frames::ReadFile(PathOf("a.pcap")));
}

}  // namespace
}  // namespace metaroce::cli
