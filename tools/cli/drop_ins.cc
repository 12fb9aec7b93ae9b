#include "tools/cli/drop_ins.h"

#include <array>
#include <cstdlib>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace metaroce::cli {
namespace {

constexpr std::array kLibraries = {"libibverbs.so.1", "librdmacm.so.1"};

std::string Current(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

// An empty entry of LD_LIBRARY_PATH would mean the working directory.
std::string List(std::vector<std::string> entries) {
  std::erase(entries, "");
  return absl::StrJoin(entries, ":");
}

}  // namespace

absl::StatusOr<std::filesystem::path> FindDropIns() {
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read /proc/self/exe");
  std::filesystem::path directory = self.parent_path().parent_path() / "lib" / "metaroce";
  for (const char* library : kLibraries) {
    if (std::filesystem::exists(directory / library, error)) continue;
    return absl::NotFoundError(
        absl::StrCat("there is no ", (directory / library).string(),
                     "; install libibverbs-dev and librdmacm-dev, and then do ./run build"));
  }
  return directory;
}

bool LoaderTakes(const std::filesystem::path& path) {
  return path.native().find_first_of(" :;$") == std::string::npos;
}

NamedValues LoaderVariables(const std::filesystem::path& directory, bool preload) {
  NamedValues variables = {{"LD_LIBRARY_PATH", List({directory, Current("LD_LIBRARY_PATH")})}};
  if (!preload) return variables;
  // What the user preloads stays ahead of ours: it may be an allocator, or wrap the verbs calls.
  std::vector<std::string> libraries = {Current("LD_PRELOAD")};
  for (const char* library : kLibraries) libraries.push_back(directory / library);
  variables.emplace_back("LD_PRELOAD", List(libraries));
  // A program built with GCC's AddressSanitizer refuses to start behind any preloaded library,
  // lest that replace malloc(). Ours do not.
  variables.emplace_back("ASAN_OPTIONS",
                         List({"verify_asan_link_order=0", Current("ASAN_OPTIONS")}));
  return variables;
}

}  // namespace metaroce::cli
