// Adds our entries to the listings of directories. glob(), scandir() and ftw() read theirs within
// the C library, where we cannot come between, so each is led to our calls or to our tree.

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <sys/stat.h>

#include <bit>
#include <cstdlib>
#include <utility>

#include "lib/adapters/sysfs/interpose.h"

namespace metaroce::sysfs {
namespace {

// A bit for each of kAdditions.
using Additions = uint32_t;

// A stream in which entries of ours come next.
struct Insertion {
  std::atomic<DIR*> stream = nullptr;
  Additions left = 0;
};

constinit std::array<Insertion, 256> insertions;
std::atomic<int> insertion_count = 0;

constexpr std::string_view NameOf(const Addition& addition) {
  const std::string_view path = addition.path;
  return path.substr(path.rfind('/') + 1);
}

constinit std::array<dirent, kAdditions.size()> our_entries = [] {
  std::array<dirent, kAdditions.size()> entries = {};
  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i].d_ino = i + 1;  // 0 would mean a deleted file.
    entries[i].d_reclen = sizeof(dirent);
    entries[i].d_type = kAdditions[i].type;
    std::ranges::copy(NameOf(kAdditions[i]), entries[i].d_name);
  }
  return entries;
}();

// Those that belong in a directory, and that it lacks.
[[gnu::noinline]] Additions MissingFrom(int directory, const char* path) {
  const Location location = Locate(directory, path);
  // Our own trees of /sys have all their entries.
  if (location.kind == Location::Kind::kOurs && location.seen.view().starts_with("/sys/")) return 0;
  Additions missing = 0;
  for (size_t i = 0; i < kAdditions.size(); ++i) {
    std::string_view parent = kAdditions[i].path;
    parent.remove_suffix(NameOf(kAdditions[i]).size() + 1);
    if (parent == location.seen.view() && !Exists(kAdditions[i].path)) missing |= 1U << i;
  }
  return missing != 0 && Exists(Run().Devices().c_str()) ? missing : 0;
}

// Asking every directory for its path would slow a walk of the disk, so only these entries make us.
void InsertAfter(const dirent& entry, DIR* stream) {
  const std::string_view name = entry.d_name;
  if (name != "net" && name != "null" && (name != "." || !has_entered)) return;
  const Additions missing = MissingFrom(dirfd(stream), ".");
  if (missing == 0 || name != kAdditions[std::countr_zero(missing)].after) return;
  for (Insertion& insertion : insertions) {
    if (DIR* none = nullptr; insertion.stream.compare_exchange_strong(none, stream)) {
      insertion.left = missing;
      ++insertion_count;
      return;
    }
  }
}

Insertion* InsertionIn(DIR* stream) {
  if (insertion_count.load(std::memory_order_relaxed) == 0 || stream == nullptr) return nullptr;
  const auto found = std::ranges::find_if(
      insertions, [&](const Insertion& insertion) { return insertion.stream == stream; });
  return found == insertions.end() ? nullptr : &*found;
}

void EndInsertion(DIR* stream) {
  if (Insertion* const insertion = InsertionIn(stream)) {
    insertion->stream = nullptr;
    --insertion_count;
  }
}

dirent* ReadEntry(DIR* stream, dirent* (*next)(DIR*)) {
  if (Insertion* const insertion = InsertionIn(stream)) {
    // Some bit is set. With std::countr_zero(), GCC 14 warns of the index that none would give.
    dirent* const entry = &our_entries[__builtin_ctz(insertion->left)];
    insertion->left &= insertion->left - 1;
    if (insertion->left == 0) EndInsertion(stream);
    return entry;
  }
  dirent* const entry = next(stream);
  if (entry != nullptr) InsertAfter(*entry, stream);
  return entry;
}

using ReadInto = int(DIR*, dirent*, dirent**);

int ReadEntryInto(DIR* stream, dirent* room, dirent** result, ReadInto* next) {
  if (InsertionIn(stream) != nullptr) {
    const dirent* const entry = ReadEntry(stream, nullptr);
    std::memcpy(room, entry, offsetof(dirent, d_name) + std::strlen(entry->d_name) + 1);
    *result = room;
    return 0;
  }
  const int error = next(stream, room, result);
  if (error == 0 && *result != nullptr) InsertAfter(**result, stream);
  return error;
}

using Filter = int(const dirent*);
using Order = int(const dirent**, const dirent**);

// Gives -1, having freed the list, if memory runs out.
int AppendEntry(dirent**& list, int count, const dirent& entry) {
  void* const copy = std::malloc(sizeof(dirent));
  void* const longer = copy == nullptr ? nullptr : reallocarray(list, count + 1, sizeof(dirent*));
  if (longer == nullptr) {
    std::free(copy);
    std::for_each_n(list, count, std::free);
    std::free(list);
    return -1;
  }
  list = static_cast<dirent**>(longer);
  list[count] = static_cast<dirent*>(std::memcpy(copy, &entry, sizeof(dirent)));
  return count + 1;
}

// `scan` is the C library's, given a path.
template <typename Scan>
int ScanEntries(int directory, const char* path, dirent**& list, Filter* filter, Order* order,
                Scan scan) {
  int count = Redirect(directory, path, Use::kRead, scan);
  const Additions missing = count < 0 ? 0 : MissingFrom(directory, path);
  if (missing == 0) return count;
  for (size_t i = 0; i < our_entries.size() && count >= 0; ++i) {
    if ((missing >> i & 1) == 0 || (filter != nullptr && filter(&our_entries[i]) == 0)) continue;
    count = AppendEntry(list, count, our_entries[i]);
  }
  if (order != nullptr && count > 0) {
    std::stable_sort(list, list + count,
                     [&](const dirent* a, const dirent* b) { return order(&a, &b) < 0; });
  }
  return count;
}

// The program's function, while this thread walks a tree of ours.
using Visit = int(const char*, const struct stat*, int, FTW*);
using OldVisit = int(const char*, const struct stat*, int);
thread_local Visit* visit_of_walk = nullptr;
thread_local OldVisit* old_visit_of_walk = nullptr;

int VisitAsSeen(const char* path, const struct stat* status, int type, FTW* place) {
  const char* const seen = Run().AsSeen(path).data();
  FTW moved = {.base = place->base - static_cast<int>(seen - path), .level = place->level};
  return visit_of_walk(seen, status, type, &moved);
}

int OldVisitAsSeen(const char* path, const struct stat* status, int type) {
  const char* const seen = Run().AsSeen(path).data();
  return old_visit_of_walk(seen, status, type);
}

// `walk` is the C library's, given a path and a function.
template <typename Function, typename Walk>
int WalkTree(const char* path, Function* theirs, Function*& of_walk, Function* ours, Walk walk) {
  return Redirect(AT_FDCWD, path, Use::kRead, [&](const char* real) {
    if (real == path) return walk(path, theirs);
    Function* const outer = std::exchange(of_walk, theirs);
    const int result = walk(real, ours);
    of_walk = outer;
    return result;
  });
}

}  // namespace

METAROCE_INTERPOSE(dirent*, readdir, (DIR * stream)) {
  return ReadEntry(stream, METAROCE_NEXT(readdir));
}

METAROCE_INTERPOSE(dirent*, readdir64, (DIR * stream)) {
  return ReadEntry(stream, METAROCE_NEXT(readdir64));
}

METAROCE_INTERPOSE(int, readdir_r, (DIR * stream, dirent* room, dirent** result)) {
  return ReadEntryInto(stream, room, result, METAROCE_NEXT(readdir_r));
}

METAROCE_INTERPOSE(int, readdir64_r, (DIR * stream, dirent* room, dirent** result)) {
  return ReadEntryInto(stream, room, result, METAROCE_NEXT(readdir64_r));
}

METAROCE_INTERPOSE(int, closedir, (DIR * stream)) {
  EndInsertion(stream);
  return METAROCE_NEXT(closedir)(stream);
}

METAROCE_INTERPOSE(void, rewinddir, (DIR * stream)) {
  EndInsertion(stream);
  METAROCE_NEXT(rewinddir)(stream);
}

METAROCE_INTERPOSE(void, seekdir, (DIR * stream, int64_t place)) {
  EndInsertion(stream);
  METAROCE_NEXT(seekdir)(stream, place);
}

METAROCE_INTERPOSE(int, scandir, (const char* path, dirent*** list, Filter* filter, Order* order)) {
  return ScanEntries(AT_FDCWD, path, *list, filter, order, [&](const char* real) {
    return METAROCE_NEXT(scandir)(real, list, filter, order);
  });
}

METAROCE_INTERPOSE(int, scandir64,
                   (const char* path, dirent*** list, Filter* filter, Order* order)) {
  return Interposed_scandir(path, list, filter, order);
}

METAROCE_INTERPOSE(int, scandirat,
                   (int at, const char* path, dirent*** list, Filter* filter, Order* order)) {
  return ScanEntries(at, path, *list, filter, order, [&](const char* real) {
    return METAROCE_NEXT(scandirat)(at, real, list, filter, order);
  });
}

METAROCE_INTERPOSE(int, scandirat64,
                   (int at, const char* path, dirent*** list, Filter* filter, Order* order)) {
  return Interposed_scandirat(at, path, list, filter, order);
}

METAROCE_INTERPOSE(int, nftw, (const char* path, Visit* visit, int descriptors, int flags)) {
  return WalkTree(path, visit, visit_of_walk, VisitAsSeen, [&](const char* real, Visit* each) {
    return METAROCE_NEXT(nftw)(real, each, descriptors, flags);
  });
}

METAROCE_INTERPOSE(int, nftw64, (const char* path, Visit* visit, int descriptors, int flags)) {
  return Interposed_nftw(path, visit, descriptors, flags);
}

METAROCE_INTERPOSE(int, ftw, (const char* path, OldVisit* visit, int descriptors)) {
  return WalkTree(path, visit, old_visit_of_walk, OldVisitAsSeen,
                  [&](const char* real, OldVisit* each) {
                    return METAROCE_NEXT(ftw)(real, each, descriptors);
                  });
}

METAROCE_INTERPOSE(int, ftw64, (const char* path, OldVisit* visit, int descriptors)) {
  return Interposed_ftw(path, visit, descriptors);
}

METAROCE_INTERPOSE(int, glob,
                   (const char* pattern, int flags, int (*on_error)(const char*, int),
                    glob_t* found)) {
  const auto next = METAROCE_NEXT(glob);
  if ((flags & GLOB_ALTDIRFUNC) != 0 || found == nullptr) {
    return next(pattern, flags, on_error, found);
  }
  found->gl_opendir = [](const char* path) -> void* { return opendir(path); };
  found->gl_readdir = [](void* stream) { return Interposed_readdir(static_cast<DIR*>(stream)); };
  found->gl_closedir = [](void* stream) { Interposed_closedir(static_cast<DIR*>(stream)); };
  found->gl_stat = [](const char* path, struct stat* status) { return stat(path, status); };
  found->gl_lstat = [](const char* path, struct stat* status) { return lstat(path, status); };
  const int result = next(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
  found->gl_flags &= ~GLOB_ALTDIRFUNC;
  return result;
}

METAROCE_INTERPOSE(int, glob64,
                   (const char* pattern, int flags, int (*on_error)(const char*, int),
                    glob_t* found)) {
  return Interposed_glob(pattern, flags, on_error, found);
}

}  // namespace metaroce::sysfs
