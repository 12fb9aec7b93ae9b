#include "tools/check/input.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <functional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/process/errors.h"

namespace metaroce::check {
namespace {

// It holds any gzip header, which ISA-L must be given in one piece.
constexpr size_t kInputBytes = 1 << 17;

struct Compression {
  std::string_view magic;
  const char* program;
};
constexpr std::array<Compression, 4> kOtherCompressions = {{{"\x28\xb5\x2f\xfd", "zstd"},
                                                            {"\x04\x22\x4d\x18", "lz4"},
                                                            {"\xfd\x37\x7a\x58", "xz"},
                                                            {"BZh", "bzip2"}}};

}  // namespace

absl::StatusOr<std::unique_ptr<Input>> Input::Open(const std::string& path) {
  UniqueFd fd(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                          : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid()) return SystemError("read " + path);
  auto input = std::make_unique<Input>(std::move(fd));
  input->Fill();
  const std::string_view start(reinterpret_cast<const char*>(input->unread_.data()),
                               input->unread_.size());
  for (const auto& [magic, program] : kOtherCompressions) {
    if (!start.starts_with(magic)) continue;
    return absl::InvalidArgumentError(absl::StrCat(path, " is compressed with ", program, "; run ",
                                                   program, " -dc ", path, " | metaroce check -"));
  }
  if (start.starts_with("\x1f\x8b")) input->gzip_ = std::make_unique<inflate_state>();
  return input;
}

Input::Input(UniqueFd fd) : fd_(std::move(fd)), buffer_(kInputBytes), unread_(buffer_.data(), 0) {}

void Input::Fill() {
  size_t size = unread_.size();
  std::memmove(buffer_.data(), unread_.data(), size);
  while (size < buffer_.size() && fd_.valid()) {
    const ssize_t count = read(fd_.get(), &buffer_[size], buffer_.size() - size);
    if (count > 0) {
      size += count;
    } else if (count == 0 || errno != EINTR) {
      if (count < 0) damage_ = DescribeErrno(errno);
      fd_ = UniqueFd();
    }
  }
  unread_ = std::span(buffer_).first(size);
}

size_t Input::Read(std::span<uint8_t> out) {
  if (gzip_ != nullptr) return Inflate(out);
  if (unread_.empty()) Fill();
  const size_t size = std::min(out.size(), unread_.size());
  std::ranges::copy(unread_.first(size), out.begin());
  unread_ = unread_.subspan(size);
  return size;
}

bool Input::StartStream() {
  // Zeros may pad the file to a block.
  do {
    unread_ = {std::ranges::find_if(unread_, std::identity()), unread_.end()};
    Fill();
  } while (!unread_.empty() && unread_[0] == 0);
  if (unread_.empty()) return false;
  isal_inflate_init(gzip_.get());
  gzip_->crc_flag = ISAL_GZIP;
  return in_stream_ = true;
}

size_t Input::Inflate(std::span<uint8_t> out) {
  while (damage_.empty() && !cut_short_ && (in_stream_ || StartStream())) {
    if (unread_.empty()) Fill();
    const bool starved = unread_.empty();
    gzip_->next_in = unread_.data();
    gzip_->avail_in = static_cast<uint32_t>(unread_.size());
    gzip_->next_out = out.data();
    gzip_->avail_out = static_cast<uint32_t>(out.size());
    if (isal_inflate(gzip_.get()) != ISAL_DECOMP_OK) damage_ = "its gzip stream is damaged";
    unread_ = unread_.last(gzip_->avail_in);
    in_stream_ = gzip_->block_state != ISAL_BLOCK_FINISH;
    if (gzip_->avail_out < out.size()) return out.size() - gzip_->avail_out;
    cut_short_ = starved && in_stream_;
  }
  return 0;
}

}  // namespace metaroce::check
