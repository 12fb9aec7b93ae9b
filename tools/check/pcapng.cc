#include "tools/check/pcapng.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace metaroce::check {
namespace {

constexpr uint32_t kSectionBlock = 0x0a0d0d0a;
constexpr uint32_t kInterfaceBlock = 1;
constexpr uint32_t kObsoletePacketBlock = 2;
constexpr uint32_t kSimplePacketBlock = 3;
constexpr uint32_t kEnhancedPacketBlock = 6;

constexpr uint32_t kByteOrderMagic = 0x1a2b3c4d;
constexpr uint16_t kResolutionOption = 9;
constexpr uint16_t kOffsetOption = 14;

// A block has its type and length before its body, and its length again behind.
constexpr size_t kLeastBlockBytes = 12;
constexpr size_t kMostBlockBytes = size_t{1} << 27;

struct CapturedInterface {
  int link_type = 0;
  uint32_t snap_length = 0;
  long double ticks_per_second = 1e6;
  int64_t offset_seconds = 0;

  // A damaged file may hold any date, and the difference of two must not overflow.
  Time TimeAt(uint64_t ticks) const {
    const long double nanoseconds = ticks * (1e9L / ticks_per_second) + offset_seconds * 1e9L;
    return Time(Duration(std::llround(std::clamp(nanoseconds, 0.0L, 0x1p62L))));
  }
};

class PcapngReader {
 public:
  PcapngReader(FILE* file, absl::FunctionRef<void(int, Frame)> on_frame)
      : file_(file), on_frame_(on_frame) {}

  absl::Status Run() {
    while (true) {
      block_.resize(kLeastBlockBytes);
      const size_t size = std::fread(block_.data(), 1, block_.size(), file_);
      if (size == 0) return absl::OkStatus();
      if (size < block_.size()) return Truncated();
      METAROCE_RETURN_IF_ERROR(ReadRestOfBlock());
      METAROCE_RETURN_IF_ERROR(HandleBlock());
      started_ = true;
    }
  }

 private:
  absl::Status Flaw(absl::string_view what) const {
    return started_ ? absl::DataLossError(what) : absl::InvalidArgumentError(what);
  }

  absl::Status Truncated() const {
    return started_ ? absl::OutOfRangeError("truncated") : Flaw("truncated");
  }

  // In the section's byte order.
  template <typename T>
  T Get(Bytes bytes, size_t at) const {
    uint64_t value = 0;
    for (size_t i = 0; i < sizeof(T); ++i) {
      value = value << 8 | static_cast<uint8_t>(bytes[at + (big_endian_ ? i : sizeof(T) - 1 - i)]);
    }
    return static_cast<T>(value);
  }

  absl::Status ReadRestOfBlock() {
    if (Get<uint32_t>(block_, 0) == kSectionBlock) {
      big_endian_ = block_[8] == std::byte{kByteOrderMagic >> 24};
      if (Get<uint32_t>(block_, 8) != kByteOrderMagic) return Flaw("unknown byte order");
    } else if (!started_) {
      return Flaw("unknown file format");
    }
    const size_t length = Get<uint32_t>(block_, 4);
    if (length < kLeastBlockBytes || length > kMostBlockBytes || length % 4 != 0) {
      return Flaw(absl::StrCat("a block has the length ", length));
    }
    block_.resize(length);
    const size_t rest = length - kLeastBlockBytes;
    if (std::fread(block_.data() + kLeastBlockBytes, 1, rest, file_) != rest) {
      return Truncated();
    }
    return Get<uint32_t>(block_, length - 4) == length ? absl::OkStatus()
                                                       : Flaw("a block's two lengths differ");
  }

  absl::Status HandleBlock() {
    const Bytes body = Bytes(block_).subspan(8, block_.size() - kLeastBlockBytes);
    switch (const auto type = Get<uint32_t>(block_, 0)) {
      case kSectionBlock:
        interfaces_.clear();
        return body.size() >= 16 && Get<uint16_t>(body, 4) == 1 ? absl::OkStatus()
                                                                : Flaw("unknown pcapng version");
      case kInterfaceBlock:
        return AddInterface(body);
      case kSimplePacketBlock:
        return HandleSimplePacket(body);
      case kObsoletePacketBlock:
      case kEnhancedPacketBlock:
        return HandlePacket(body, type);
      default:
        return absl::OkStatus();
    }
  }

  absl::Status AddInterface(Bytes body) {
    if (body.size() < 8) return Flaw("an interface's block is too short");
    CapturedInterface& interface = interfaces_.emplace_back();
    interface.link_type = Get<uint16_t>(body, 0);
    interface.snap_length = Get<uint32_t>(body, 4);
    for (Bytes options = body.subspan(8); !options.empty() && Get<uint16_t>(options, 0) != 0;) {
      const auto code = Get<uint16_t>(options, 0);
      const size_t size = Get<uint16_t>(options, 2);
      if (4 + size > options.size()) return Flaw("an interface's option is too long");
      if (code == kResolutionOption && size == 1) {
        const auto exponent = Get<uint8_t>(options, 4);
        interface.ticks_per_second = std::pow(exponent >= 0x80 ? 2.0L : 10.0L, exponent & 0x7f);
      }
      if (code == kOffsetOption && size == 8) interface.offset_seconds = Get<int64_t>(options, 4);
      options = options.subspan(4 + (size + 3) / 4 * 4);
    }
    return absl::OkStatus();
  }

  absl::Status HandlePacket(Bytes body, uint32_t type) {
    constexpr size_t kHeaderBytes = 20;
    if (body.size() < kHeaderBytes) return Flaw("a packet's block is too short");
    const size_t id =
        type == kEnhancedPacketBlock ? Get<uint32_t>(body, 0) : Get<uint16_t>(body, 0);
    if (id >= interfaces_.size()) return Flaw("a packet is of an unknown interface");
    time_ = interfaces_[id].TimeAt(uint64_t{Get<uint32_t>(body, 4)} << 32 | Get<uint32_t>(body, 8));
    return Deliver(interfaces_[id], body.subspan(kHeaderBytes), Get<uint32_t>(body, 12),
                   Get<uint32_t>(body, 16));
  }

  // It has no time of its own.
  absl::Status HandleSimplePacket(Bytes body) {
    if (body.empty()) return Flaw("a packet's block is too short");
    if (interfaces_.empty()) return Flaw("a packet is of an unknown interface");
    const auto length = Get<uint32_t>(body, 0);
    const uint32_t snap_length = interfaces_[0].snap_length;
    return Deliver(interfaces_[0], body.subspan(4),
                   snap_length == 0 ? length : std::min(length, snap_length), length);
  }

  absl::Status Deliver(const CapturedInterface& interface, Bytes data, size_t captured,
                       size_t length) const {
    if (captured > data.size()) return Flaw("a packet is longer than its block");
    on_frame_(interface.link_type, {.time = time_,
                                    .bytes = data.first(captured),
                                    .missing_bytes = length - std::min(length, captured)});
    return absl::OkStatus();
  }

  FILE* file_;
  absl::FunctionRef<void(int, Frame)> on_frame_;
  bool started_ = false;
  bool big_endian_ = false;
  std::vector<std::byte> block_;
  std::vector<CapturedInterface> interfaces_;  // Of this section.
  Time time_ = {};
};

}  // namespace

absl::Status ReadPcapng(FILE* file, absl::FunctionRef<void(int, Frame)> on_frame) {
  return PcapngReader(file, on_frame).Run();
}

}  // namespace metaroce::check
