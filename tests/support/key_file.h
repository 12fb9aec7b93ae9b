#ifndef METAROCE_TESTS_SUPPORT_KEY_FILE_H_
#define METAROCE_TESTS_SUPPORT_KEY_FILE_H_

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

namespace metaroce::test {

// A key file that lasts as long as this object, and that child processes can read too.
class KeyFile {
 public:
  // Each key is one hexadecimal digit, 64 times over.
  explicit KeyFile(char key = 'a', char old_key = 0)
      : KeyFile("version = 1\n" + Line("key", key) + (old_key != 0 ? Line("old_key", old_key) : ""),
                S_IRUSR) {}
  KeyFile(const std::string& text, mode_t mode) : fd_(memfd_create("key", MFD_CLOEXEC)) {
    if (write(fd_, text.data(), text.size()) < 0 || fchmod(fd_, mode) != 0) std::abort();
  }
  KeyFile(const KeyFile&) = delete;
  KeyFile& operator=(const KeyFile&) = delete;
  ~KeyFile() { close(fd_); }

  const std::string& path() const { return path_; }

 private:
  static std::string Line(const std::string& name, char digit) {
    return name + " = \"" + std::string(64, digit) + "\"\n";
  }

  int fd_;
  std::string path_ = "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(fd_);
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_KEY_FILE_H_
