#ifndef METAROCE_BASE_PROCESS_SYMBOLS_H_
#define METAROCE_BASE_PROCESS_SYMBOLS_H_

#include <dlfcn.h>

namespace metaroce {

// Looks a function up in a library from dlopen(). Returns whether it is there.
template <typename Function>
bool FindSymbol(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace metaroce

#endif  // METAROCE_BASE_PROCESS_SYMBOLS_H_
