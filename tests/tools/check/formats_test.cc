// The containers that a capture comes in: gzip, and all that pcapng allows.

#include <algorithm>
#include <filesystem>
#include <string>
#include <tuple>
#include <vector>

#include "base/random.h"
#include "samples.h"
#include "tools/check/capture_reader.h"

namespace metaroce::cli {
namespace {

using check::Link;
using testing::ElementsAre;
using testing::HasSubstr;

// Writes blocks in either byte order.
struct PcapngWriter {
  std::string Number(uint64_t value, size_t bytes = 4) const {
    std::string out;
    for (size_t i = 0; i < bytes; ++i) out += static_cast<char>(value >> (8 * i));
    if (big_endian) std::ranges::reverse(out);
    return out;
  }
  static std::string Padded(std::string bytes) {
    bytes.resize((bytes.size() + 3) / 4 * 4);
    return bytes;
  }
  std::string Block(uint32_t type, const std::string& body) const {
    const std::string length = Number(Padded(body).size() + 12);
    return Number(type) + length + Padded(body) + length;
  }
  std::string Option(uint16_t code, const std::string& value) const {
    return Number(code, 2) + Number(value.size(), 2) + Padded(value);
  }
  std::string Section() const {
    return Block(0x0a0d0d0a, Number(0x1a2b3c4d) + Number(1, 2) + Number(0, 2) + Number(~0ULL, 8));
  }
  std::string Interface(uint16_t link, uint32_t snap, const std::string& options = "") const {
    return Block(1, Number(link, 2) + Number(0, 2) + Number(snap) + options);
  }
  std::string Stamped(uint64_t ticks, const std::string& bytes, size_t missing = 0) const {
    return Number(ticks >> 32) + Number(ticks) + Number(bytes.size()) +
           Number(bytes.size() + missing) + Padded(bytes);
  }

  bool big_endian = false;
};

std::string MixedPcapng() {
  const PcapngWriter little;
  const PcapngWriter big = {.big_endian = true};
  return little.Section() + little.Interface(1, 262144) +
         little.Interface(276, 65535, little.Option(2, "any") + little.Option(9, "\x09")) +
         little.Interface(105, 0) + little.Block(4, "names") +
         little.Block(6, little.Number(1) + little.Stamped(1'700'000'000'123'456'789, "a", 5)) +
         little.Block(6, little.Number(0) + little.Stamped(7, "bb") + little.Option(1, "note")) +
         little.Block(6, little.Number(2) + little.Stamped(8, "c")) + little.Block(0xbad, "") +
         big.Section() +
         big.Interface(101, 3, big.Option(9, "\x82") + big.Option(14, big.Number(10, 8))) +
         big.Block(2, big.Number(0, 2) + big.Number(9, 2) + big.Stamped(1, "d")) +
         big.Block(3, big.Number(6) + "eee") + big.Block(5, "statistics");
}

class CheckFormats : public CheckCommand {
 protected:
  using Seen = std::tuple<Link, int64_t, std::string, size_t>;

  absl::Status Read(const std::string& file) {
    // Some file systems flush a file that is overwritten.
    std::filesystem::remove(PathOf("read"));
    frames::WriteFile(PathOf("read"), file);
    seen.clear();
    return check::ReadCapture(PathOf("read"), [&](const check::Frame& frame) {
      seen.emplace_back(
          frame.link, frame.time.time_since_epoch().count(),
          std::string(reinterpret_cast<const char*>(frame.bytes.data()), frame.bytes.size()),
          frame.missing_bytes);
    });
  }

  std::string Gzipped(const std::string& bytes) const {
    frames::WriteFile(PathOf("plain"), bytes);
    EXPECT_EQ(RunProgram({"gzip", "-f", PathOf("plain")}).status, 0);
    return frames::ReadFile(PathOf("plain.gz"));
  }

  static std::string TwoPackets() {
    return frames::Pcap(
        {{frames::OverUdp(Encoded(PartOfWrite(0)))}, {frames::OverUdp(Encoded(PartOfWrite(1)))}});
  }

  std::vector<Seen> seen;
};

TEST_F(CheckFormats, ReadsEveryInterfaceAndSectionOfPcapng) {
  EXPECT_EQ(Read(MixedPcapng()), absl::OkStatus());
  EXPECT_THAT(seen,
              ElementsAre(Seen(Link::kCooked2, 1'700'000'000'123'456'789, "a", 5),
                          Seen(Link::kEthernet, 7000, "bb", 0), Seen(Link::kOther, 8000, "c", 0),
                          Seen(Link::kRawIp, 10'250'000'000, "d", 0),
                          Seen(Link::kRawIp, 10'250'000'000, "eee", 3)));
}

TEST_F(CheckFormats, ReadsGzipOfAnyNumberOfStreams) {
  Random random(1);
  Records records(200);
  for (frames::Record& record : records) {
    while (record.bytes.size() < 1000) record.bytes += static_cast<char>(random.Next());
  }
  for (const std::string& file : {frames::Pcap(records), MixedPcapng()}) {
    ASSERT_EQ(Read(file), absl::OkStatus());
    const std::vector<Seen> plain = seen;
    const std::string padding(512, '\0');
    EXPECT_EQ(Read(Gzipped(file.substr(0, 99)) + Gzipped(file.substr(99)) + padding),
              absl::OkStatus());
    EXPECT_TRUE(seen == plain);
  }
}

TEST_F(CheckFormats, NeverTakesAPartOfAGzipFileForTheWhole) {
  const std::string file = Gzipped(MixedPcapng());
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_FALSE(Read(file.substr(0, size)).ok()) << size;
  }
  std::string wrong_crc = file;
  wrong_crc[file.size() - 6] ^= 1;
  EXPECT_THAT(Read(wrong_crc).ToString(), HasSubstr("its gzip stream is damaged"));
}

TEST_F(CheckFormats, ADamagedPcapngFileGivesAnErrorOrFramesFromWithinIt) {
  const std::string file = MixedPcapng();
  for (size_t at = 0; at < file.size(); ++at) {
    std::string damaged = file;
    damaged[at] ^= '\xf4';
    const absl::Status status = Read(damaged);
    EXPECT_TRUE(status.ok() || absl::IsDataLoss(status) || absl::IsInvalidArgument(status)) << at;
    for (const Seen& frame : seen) EXPECT_LE(std::get<std::string>(frame).size(), 16) << at;
  }
}

TEST_F(CheckFormats, AGzipFileThatIsCutShortIsIncomplete) {
  const std::string file = Gzipped(TwoPackets());
  EXPECT_EQ(Report(file)["verdict"], "passed");
  const Output cut = Check(file.substr(0, file.size() - 4));
  EXPECT_EQ(cut.status, 3);
  EXPECT_THAT(cut.err, HasSubstr("is cut short"));
}

TEST_F(CheckFormats, NamesOtherCompressionsAndLinks) {
  ExpectOneLineError(Check(frames::Hex("28b52ffd 0000")), "compressed with zstd; run zstd -dc");
  ExpectOneLineError(Check(frames::Hex("04224d18 0000")), "compressed with lz4; run lz4 -dc");
  const PcapngWriter out;
  EXPECT_THAT(
      Read(out.Section() + out.Interface(105, 0) + out.Block(3, out.Number(1) + "a")).ToString(),
      HasSubstr("its link type is 105"));
}

}  // namespace
}  // namespace metaroce::cli
