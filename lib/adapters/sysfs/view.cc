#include "lib/adapters/sysfs/view.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace metaroce::sysfs {
namespace {

constinit ShortPath first_run_directory;

bool IsAtOrUnder(std::string_view path, std::string_view top) {
  return path.starts_with(top) && (path.size() == top.size() || path[top.size()] == '/');
}

// The deepest addition that holds `seen` and that the host lacks, or null.
const Addition* AdditionOf(std::string_view seen) {
  const Addition* found = nullptr;
  for (const Addition& addition : kAdditions) {
    if (IsAtOrUnder(seen, addition.path) && !Exists(addition.path)) found = &addition;
  }
  return found;
}

// False if the directory's path is unknown or too long.
bool AppendDirectory(int directory, ShortPath& seen) {
  const KeepErrno keep;
  std::array<char, ShortPath::kCapacity> text = {};
  const int64_t size =
      directory == AT_FDCWD
          ? syscall(SYS_getcwd, text.data(), text.size() - 1)
          : syscall(SYS_readlinkat, AT_FDCWD, ShortPath("/proc/thread-self/fd/", directory).c_str(),
                    text.data(), text.size() - 1);
  if (size <= 0 || static_cast<size_t>(size) >= text.size() - 1 || text[0] != '/') return false;
  if (text[1] != '\0') seen.Append(Run().AsSeen(text.data()));
  return true;
}

// A program may later clear its environment, or overwrite it with a title.
[[gnu::constructor]] void Start() {
  first_run_directory.Append(RunDirectory::FromEnvironment().root());
  if (Locate(AT_FDCWD, ".").seen.view().find(kInEveryAddition) != std::string_view::npos) {
    has_entered = true;
  }
}

}  // namespace

RunDirectory Run() {
  // Another library's constructor may come before ours.
  const std::string_view root = first_run_directory.view();
  return root.empty() ? RunDirectory::FromEnvironment() : RunDirectory(root);
}

// We have no symbolic links, so the text alone says where a path leads.
Location Locate(int directory, const char* path) {
  Location location;
  ShortPath& seen = location.seen;
  if (path[0] == '\0' || Run().root().empty()) return location;
  if (path[0] != '/' && !AppendDirectory(directory, seen)) return location;
  for (std::string_view rest = path; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
    if (name == "..") {
      if (AdditionOf(seen.view()) != nullptr) location.kind = Location::Kind::kBeyond;
      seen.Ascend();
    } else if (!name.empty() && name != ".") {
      seen.Append("/");
      seen.Append(name);
    }
  }
  if (seen.overflowed()) {
    location.kind = Location::Kind::kElsewhere;
  } else if (AdditionOf(seen.view()) != nullptr) {
    location.kind = Location::Kind::kOurs;
  }
  if (location.kind != Location::Kind::kElsewhere && !Run().IsOurs()) {
    location.kind = Location::Kind::kElsewhere;
  }
  return location;
}

Location Reach(int directory, const char* path, Use use) {
  Location location = Locate(directory, path);
  const std::string_view seen = location.seen.view();
  if (use == Use::kRead && std::ranges::any_of(kAdditions, [&](const Addition& addition) {
        return seen.starts_with(addition.path);
      })) {
    has_entered = true;
  }
  if (location.kind == Location::Kind::kElsewhere) return location;

  ShortPath& real = location.real;
  const Addition* const addition = AdditionOf(seen);
  if (addition == nullptr) {
    real.Append(seen.empty() ? "/" : seen);
  } else if (addition->type == DT_CHR) {
    real.Append("/dev/null");
    real.Append(seen.data() + std::strlen(addition->path));
  } else if (use == Use::kWrite) {
    location.kind = Location::Kind::kReadOnly;
  } else if (seen.starts_with("/dev/")) {
    real.Append(Run().CommonTree().view());
    real.Append(seen);
  } else {
    const uint64_t tree = TreeNumber();
    real.Append(Run().Tree(tree).view());
    real.Append(seen);
    Refresh(tree, real, use);
  }
  const std::string_view text = path;
  if (text.ends_with('/') || text.ends_with("/.")) real.Append("/");
  if (addition != nullptr) Run().Leave(Mark::kLooked);
  return location;
}

}  // namespace metaroce::sysfs
