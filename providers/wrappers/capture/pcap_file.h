#ifndef METAROCE_PROVIDERS_WRAPPERS_CAPTURE_PCAP_FILE_H_
#define METAROCE_PROVIDERS_WRAPPERS_CAPTURE_PCAP_FILE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "metaroce/time.h"

namespace metaroce::capture {

// A pcap file of Ethernet frames. It ends, at a whole frame, on reaching its limit or on any error.
class PcapFile {
 public:
  // In `pattern`, %p is the process id. An earlier capture is replaced. While another device has
  // a.pcap open, this is the first free one of a.1.pcap, a.2.pcap and so on.
  static absl::StatusOr<PcapFile> Create(const std::string& pattern, uint64_t limit_bytes);

  bool ended() const { return ended_; }
  // How many the file holds.
  uint64_t frames() const { return written_frames_; }

  void Add(Duration since_epoch, std::span<const std::byte> headers,
           std::span<const std::byte> pdu);
  // Hands what was added to the kernel, where it outlives the process.
  void Flush();

 private:
  PcapFile(UniqueFd fd, uint64_t limit_bytes) : fd_(std::move(fd)), limit_bytes_(limit_bytes) {}

  // Returns 0 or an errno.
  int WritePending();

  UniqueFd fd_;
  uint64_t limit_bytes_;
  uint64_t written_bytes_ = 0;
  uint64_t written_frames_ = 0;
  std::vector<std::byte> pending_;
  uint64_t pending_frames_ = 0;
  bool ended_ = false;
};

}  // namespace metaroce::capture

#endif  // METAROCE_PROVIDERS_WRAPPERS_CAPTURE_PCAP_FILE_H_
