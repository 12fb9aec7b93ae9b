#ifndef METAROCE_PROVIDERS_WRAPPERS_CAPTURE_PCAP_FILE_H_
#define METAROCE_PROVIDERS_WRAPPERS_CAPTURE_PCAP_FILE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "metaroce/time.h"

namespace metaroce::capture {

// Frames in the form that a pcap file has them in, so that one write appends them all.
class PcapRecords {
 public:
  void Add(Duration since_epoch, std::span<const std::byte> headers,
           std::span<const std::byte> pdu);
  void Clear();

 private:
  friend class PcapFile;

  std::vector<std::byte> bytes_;
  std::vector<size_t> ends_;  // Of each record in `bytes_`.
};

// A pcap file of Ethernet frames, which any thread may write. It ends, at a whole frame, on
// reaching its limit or on any error.
class PcapFile {
 public:
  // In `pattern`, %p is the process id. An earlier capture is replaced. While another device has
  // a.pcap open, this is the first free one of a.1.pcap, a.2.pcap and so on.
  static absl::StatusOr<std::shared_ptr<PcapFile>> Create(const std::string& pattern,
                                                          uint64_t limit_bytes);

  PcapFile(UniqueFd fd, uint64_t limit_bytes) : fd_(std::move(fd)), limit_bytes_(limit_bytes) {}

  bool ended() const { return ended_; }

  // Hands the records to the kernel, where they outlive the process. Returns how many of them.
  size_t Write(const PcapRecords& records);

 private:
  // Returns 0 or an errno.
  int WriteBytes(std::span<const std::byte> bytes);

  const UniqueFd fd_;
  const uint64_t limit_bytes_;
  std::mutex mutex_;
  uint64_t written_bytes_ = 0;
  std::atomic<bool> ended_ = false;
};

}  // namespace metaroce::capture

#endif  // METAROCE_PROVIDERS_WRAPPERS_CAPTURE_PCAP_FILE_H_
