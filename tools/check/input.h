#ifndef METAROCE_TOOLS_CHECK_INPUT_H_
#define METAROCE_TOOLS_CHECK_INPUT_H_

#include <isa-l/igzip_lib.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace metaroce::check {

// The bytes of a file or a pipe, decompressed if they are gzipped. It never seeks.
class Input {
 public:
  // "-" is standard input. Other compressions are refused by name.
  static absl::StatusOr<std::unique_ptr<Input>> Open(const std::string& path);

  explicit Input(UniqueFd fd);

  // Returns how many bytes it wrote, which is 0 only at the end.
  size_t Read(std::span<uint8_t> out);

  // Whether the end came within a gzip stream.
  bool cut_short() const { return cut_short_; }
  // What else ended it early, if anything.
  const std::string& damage() const { return damage_; }

 private:
  // Moves what is unread to the front of the buffer, and reads until that is full or the file ends.
  void Fill();
  size_t Inflate(std::span<uint8_t> out);
  // A gzip file is any number of streams. Returns whether there is another.
  bool StartStream();

  UniqueFd fd_;
  std::vector<uint8_t> buffer_;
  std::span<uint8_t> unread_;
  std::unique_ptr<inflate_state> gzip_;
  bool in_stream_ = false;
  bool cut_short_ = false;
  std::string damage_;
};

}  // namespace metaroce::check

#endif  // METAROCE_TOOLS_CHECK_INPUT_H_
