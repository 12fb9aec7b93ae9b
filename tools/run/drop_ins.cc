#include "tools/run/drop_ins.h"

#include <array>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "providers/module/loader.h"

namespace metaroce::run {
namespace {

constexpr std::array kLibraries = {"libibverbs.so.1", "librdmacm.so.1", "libsysfs-view.so"};

// An empty entry of LD_LIBRARY_PATH would mean the working directory.
std::string List(std::vector<std::string> entries) {
  std::erase(entries, "");
  return absl::StrJoin(entries, ":");
}

}  // namespace

std::string Current(const char* variable) {
  return std::string(absl::NullSafeStringView(std::getenv(variable)));
}

absl::StatusOr<std::filesystem::path> FindDropIns() {
  METAROCE_ASSIGN_OR_RETURN(std::filesystem::path directory, internal::PrivateDirectory());
  for (const char* library : kLibraries) {
    if (std::error_code error; std::filesystem::exists(directory / library, error)) continue;
    return absl::NotFoundError(absl::StrCat(
        "there is no ", (directory / library).string(),
        "; do ./run build, which makes it if you have libibverbs-dev and librdmacm-dev"));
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

}  // namespace metaroce::run
