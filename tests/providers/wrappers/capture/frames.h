// Frames and capture files, made and read without the code under test.

#ifndef METAROCE_TESTS_PROVIDERS_WRAPPERS_CAPTURE_FRAMES_H_
#define METAROCE_TESTS_PROVIDERS_WRAPPERS_CAPTURE_FRAMES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "metaroce/time.h"

namespace metaroce::frames {

// Bytes are kept in strings, which join with + and print well.
std::string Hex(const std::string& digits);
std::string Big16(size_t value);

// Each puts its header in front. Hosts are 10.0.0.N, fd00::N and 02:00:00:00:00:N.
std::string Udp(const std::string& payload, uint16_t port = 2766, uint16_t checksum = 0);
std::string Ipv4(const std::string& udp, char from = 1, char to = 2);
std::string Ipv6(const std::string& udp, char from = 1, char to = 2, uint8_t hop_limit = 64);
std::string Ethernet(uint16_t type, const std::string& payload, char from = 1, char to = 2);

inline std::string OverUdp(const std::string& payload, uint16_t port = 2766) {
  return Ethernet(0x0800, Ipv4(Udp(payload, port)));
}

struct Record {
  std::string bytes = {};
  Duration time = {};
  size_t missing_bytes = 0;
};

inline constexpr uint32_t kEthernetLink = 1;

std::string Pcap(const std::vector<Record>& records, uint32_t link_type = kEthernetLink);
std::string Pcapng(const std::vector<Record>& records);
// For a file in nanoseconds and this machine's byte order. It throws if the last frame is cut.
std::vector<Record> ReadPcap(const std::string& path);

std::string ReadFile(const std::string& path);
void WriteFile(const std::string& path, const std::string& bytes);

}  // namespace metaroce::frames

#endif  // METAROCE_TESTS_PROVIDERS_WRAPPERS_CAPTURE_FRAMES_H_
