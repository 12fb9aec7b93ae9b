#ifndef METAROCE_LIB_ADAPTERS_SYSFS_SHORT_PATH_H_
#define METAROCE_LIB_ADAPTERS_SYSFS_SHORT_PATH_H_

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace metaroce::sysfs {

// A path that a signal handler can build on its stack. One that has outgrown it reads as empty,
// which names no file.
class ShortPath {
 public:
  static constexpr size_t kCapacity = 512;

  // Each part is text or a number.
  template <typename... Parts>
  constexpr explicit ShortPath(const Parts&... parts) {
    (Append(parts), ...);
  }

  void Append(std::string_view text) {
    overflowed_ = overflowed_ || text.size() >= kCapacity - size_;
    if (overflowed_) return;
    size_ += text.copy(&text_[size_], text.size());
    text_[size_] = '\0';
  }
  void Append(uint64_t number) {
    std::array<char, 20> digits = {};
    Append(
        {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr});
  }

  // Removes the last slash and what follows it.
  void Ascend() {
    const size_t slash = view().rfind('/');
    size_ = slash == std::string_view::npos ? 0 : slash;
    text_[size_] = '\0';
  }

  bool overflowed() const { return overflowed_; }
  std::string_view view() const { return {c_str(), overflowed_ ? 0 : size_}; }
  const char* c_str() const { return overflowed_ ? "" : text_.data(); }

 private:
  std::array<char, kCapacity> text_ = {};
  size_t size_ = 0;
  bool overflowed_ = false;
};

}  // namespace metaroce::sysfs

#endif  // METAROCE_LIB_ADAPTERS_SYSFS_SHORT_PATH_H_
