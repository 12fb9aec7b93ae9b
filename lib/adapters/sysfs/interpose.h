// How we stand between a program and the C library.

#ifndef METAROCE_LIB_ADAPTERS_SYSFS_INTERPOSE_H_
#define METAROCE_LIB_ADAPTERS_SYSFS_INTERPOSE_H_

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <type_traits>

#include "lib/adapters/sysfs/view.h"

// Begins the definition of the C library's function `name`. In C++ it has another name, since the
// headers promise that no path is null, and turn some functions into others.
#define METAROCE_INTERPOSE(Result, name, parameters)                             \
  [[gnu::visibility("default")]] Result Interposed_##name parameters asm(#name); \
  Result Interposed_##name parameters

// The function that the program would have called without us.
#define METAROCE_NEXT(name) NextFunction<#name, decltype(Interposed_##name)>::Get()

namespace metaroce::sysfs {

// Each *64 function then is its plain one under another name.
static_assert(sizeof(void*) == 8 && sizeof(dirent) == sizeof(dirent64));

struct SymbolName {
  template <size_t Size>
  constexpr SymbolName(const char (&name)[Size]) {  // NOLINT(google-explicit-constructor)
    std::copy_n(name, Size, text);
  }

  char text[40] = {};
};

template <SymbolName Name, typename Function>
class NextFunction {
 public:
  // Null if the C library has none.
  static Function* Get() {
    if (!found_at_load_ && !found_.load(std::memory_order_acquire)) Find();
    return reinterpret_cast<Function*>(address_.load(std::memory_order_relaxed));
  }

 private:
  static bool Find() {
    const KeepErrno keep;
    address_ = dlsym(RTLD_NEXT, Name.text);
    if (address_ == nullptr) dlerror();  // The program must not find our error.
    found_ = true;
    return true;
  }

  static inline std::atomic<void*> address_ = nullptr;
  static inline std::atomic<bool> found_ = false;
  // A signal handler cannot call dlsym(). Only other libraries' constructors come sooner than this.
  static inline bool found_at_load_ = Find();
};

// Apart, so that other paths need no room on the stack.
template <typename Call>
[[gnu::noinline]] auto CallWithRealPath(int directory, const char* path, Use use, Call call) {
  using Result = decltype(call(path));
  const Location location = Reach(directory, path, use);
  if (location.kind == Location::Kind::kElsewhere) return call(path);
  if (location.kind != Location::Kind::kReadOnly) return call(location.real.c_str());
  errno = EACCES;
  if constexpr (std::is_pointer_v<Result>) {
    return Result{nullptr};
  } else {
    return Result{-1};
  }
}

// Gives `call` the path that stands for `path`, which starts at `directory`.
template <typename Call>
auto Redirect(int directory, const char* path, Use use, Call call) {
  return MayBeOurs(path) ? CallWithRealPath(directory, path, use, call) : call(path);
}

}  // namespace metaroce::sysfs

#endif  // METAROCE_LIB_ADAPTERS_SYSFS_INTERPOSE_H_
