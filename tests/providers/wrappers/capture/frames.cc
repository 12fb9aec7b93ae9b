#include "tests/providers/wrappers/capture/frames.h"

#include <chrono>
#include <cstring>
#include <fstream>
#include <initializer_list>
#include <sstream>

#include "tests/support/hex.h"

namespace metaroce::frames {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr uint32_t kSnapLength = 1 << 18;

std::string Native(std::initializer_list<uint64_t> values, size_t bytes = 4) {
  std::string out;
  for (const uint64_t value : values) {
    const auto word = static_cast<uint32_t>(value);
    const auto half = static_cast<uint16_t>(value);
    out.append(
        bytes == 4 ? reinterpret_cast<const char*>(&word) : reinterpret_cast<const char*>(&half),
        bytes);
  }
  return out;
}

std::string Block(uint32_t type, std::string body) {
  body.resize((body.size() + 3) / 4 * 4);
  return Native({type, body.size() + 12}) + body + Native({body.size() + 12});
}

}  // namespace

std::string Hex(const std::string& digits) { return test::HexString(digits); }

std::string Big16(size_t value) {
  return {static_cast<char>(value >> 8), static_cast<char>(value)};
}

std::string Udp(const std::string& payload, uint16_t port, uint16_t checksum) {
  return Big16(50000) + Big16(port) + Big16(8 + payload.size()) + Big16(checksum) + payload;
}

std::string Ipv4(const std::string& udp, char from, char to) {
  return Hex("4500") + Big16(20 + udp.size()) + Hex("0000 4000 40 11 0000 0a0000") + from +
         Hex("0a0000") + to + udp;
}

std::string Ipv6(const std::string& udp, char from, char to, uint8_t hop_limit) {
  const std::string prefix = Hex("fd00") + std::string(13, '\0');
  return Hex("60000000") + Big16(udp.size()) + Big16(0x1100 + hop_limit) + prefix + from + prefix +
         to + udp;
}

std::string Ethernet(uint16_t type, const std::string& payload, char from, char to) {
  return Hex("0200000000") + to + Hex("0200000000") + from + Big16(type) + payload;
}

std::string Pcap(const std::vector<Record>& records, uint32_t link_type) {
  std::string file =
      Native({0xa1b23c4d}) + Native({2, 4}, 2) + Native({0, 0, kSnapLength, link_type});
  for (const Record& record : records) {
    const uint64_t time = record.time.count();
    const size_t size = record.bytes.size();
    file += Native({time / kSecond, time % kSecond, size, size + record.missing_bytes});
    file += record.bytes;
  }
  return file;
}

std::string Pcapng(const std::vector<Record>& records) {
  std::string file =
      Block(0x0a0d0d0a, Native({0x1a2b3c4d}) + Native({1, 0}, 2) + Hex("ffffffffffffffff"));
  file += Block(1, Native({kEthernetLink, 0}, 2) + Native({kSnapLength}));
  for (const Record& record : records) {
    const uint64_t micros = record.time.count() / 1000;
    const size_t size = record.bytes.size();
    file += Block(6, Native({0, micros >> 32, micros, size, size}) + record.bytes);
  }
  return file;
}

std::vector<Record> ReadPcap(const std::string& path) {
  const std::string file = ReadFile(path);
  const auto word = [&](size_t at) {
    uint32_t value = 0;
    std::memcpy(&value, &file.at(at + 3) - 3, 4);
    return value;
  };
  std::vector<Record> records;
  for (size_t at = 24; at != file.size(); at += 16 + word(at + 8)) {
    records.push_back(
        {file.substr(at + 16, word(at + 8)), Duration(word(at) * kSecond + word(at + 4))});
  }
  return records;
}

std::string ReadFile(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void WriteFile(const std::string& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

}  // namespace metaroce::frames
