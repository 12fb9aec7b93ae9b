#include "bench/limit/burst_sender.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>

#include "base/process/errors.h"
#include "base/unique_fd.h"

namespace metaroce::bench {
namespace {

// Whole pages, since the kernel splices them one by one.
using BurstBuffer = std::array<std::byte, 64 << 10>;
using BurstVector = std::array<iovec, kBurstsPerSend>;

BurstVector BuildBursts(WorkingSet& memory, BurstBuffer* buffers) {
  BurstVector bursts = {};
  for (size_t i = 0; i < kBurstsPerSend; ++i) {
    for (size_t at = 0; at < kBurstBytes; at += kLimitPacketBytes)
      memory.BuildPacket(&buffers[i][at]);
    bursts[i] = {buffers[i].data(), kBurstBytes};
  }
  return bursts;
}

class CopyingSender final : public BurstSender {
 public:
  absl::Status Send(WorkingSet& memory, int socket) override {
    BurstVector bursts = BuildBursts(memory, buffers_.data());
    std::array<mmsghdr, kBurstsPerSend> messages = {};
    for (size_t i = 0; i < kBurstsPerSend; ++i) {
      messages[i].msg_hdr.msg_iov = &bursts[i];
      messages[i].msg_hdr.msg_iovlen = 1;
    }
    for (size_t done = 0; done < kBurstsPerSend;) {
      const int sent = sendmmsg(socket, &messages[done], kBurstsPerSend - done, 0);
      if (sent < 0) return ErrnoStatus(errno, "cannot send on 127.0.0.1");
      done += sent;
    }
    return absl::OkStatus();
  }

 private:
  alignas(64) std::array<BurstBuffer, kBurstsPerSend> buffers_ = {};
};

class SplicingSender final : public BurstSender {
 public:
  SplicingSender(int pipe_out, int pipe_in) : pipe_out_(pipe_out), pipe_in_(pipe_in) {
    madvise(ring_.get(), sizeof(Ring), MADV_HUGEPAGE);  // It is a little faster with one.
    for (BurstBuffer& buffer : ring_->buffers) buffer.fill(std::byte{0});
  }

  absl::Status Send(WorkingSet& memory, int socket) override {
    const BurstVector bursts = BuildBursts(memory, &ring_->buffers[next_]);
    next_ = (next_ + kBurstsPerSend) % kMostBurstsUnread;
    bool sent = vmsplice(pipe_in_.get(), bursts.data(), bursts.size(), SPLICE_F_NONBLOCK) ==
                kBurstsPerSend * kBurstBytes;
    for (size_t i = 0; sent && i < kBurstsPerSend; ++i) {
      sent = splice(pipe_out_.get(), nullptr, socket, nullptr, kBurstBytes, 0) == kBurstBytes;
    }
    return sent ? absl::OkStatus() : absl::UnimplementedError("the kernel refuses to splice");
  }

 private:
  struct alignas(2 << 20) Ring {
    std::array<BurstBuffer, kMostBurstsUnread> buffers;
  };

  UniqueFd pipe_out_;
  UniqueFd pipe_in_;
  std::unique_ptr<Ring> ring_ = std::make_unique_for_overwrite<Ring>();
  size_t next_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<BurstSender>> BurstSender::Copying() {
  return std::make_unique<CopyingSender>();
}

absl::StatusOr<std::unique_ptr<BurstSender>> BurstSender::Splicing() {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return ErrnoStatus(errno, "cannot open a pipe");
  auto sender = std::make_unique<SplicingSender>(ends[0], ends[1]);
  if (fcntl(ends[0], F_SETPIPE_SZ, static_cast<int>(kBurstsPerSend * sizeof(BurstBuffer))) < 0) {
    return absl::UnimplementedError("the kernel refuses a larger pipe");
  }
  return sender;
}

}  // namespace metaroce::bench
