// Finds the copy of this library that was loaded first. Each marks its file with an ELF note, since
// a symbol may be hidden by whoever links us.

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <string>

#include "lib/core/memory/device_memory.h"

namespace metaroce::internal {
namespace {

using Factory = DeviceMemory* (*)();

// The note's type is kDeviceMemoryVersion, and it holds the distance from itself to the factory.
static_assert(kDeviceMemoryVersion == 3);
asm(R"(
  .pushsection .note.metaroce, "a", %note
  .balign 4
  .long 9, 4, 3
  .asciz "metaroce"
  .balign 4
  .long MetaroceNewDeviceMemory - .
  .popsection
)");
constexpr char kNoteName[] = "metaroce";

struct LibraryCopy {
  Factory factory = MetaroceNewDeviceMemory;
  std::string file;  // Empty for the program itself.
};

Factory FactoryIn(uintptr_t notes, size_t size) {
  const auto padded = [](size_t bytes) { return (bytes + 3) & ~size_t{3}; };
  for (uintptr_t at = notes; at + sizeof(ElfW(Nhdr)) <= notes + size;) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(at);
    const uintptr_t name = at + sizeof(note);
    const uintptr_t content = name + padded(note.n_namesz);
    at = content + padded(note.n_descsz);
    if (at <= notes + size && note.n_type == kDeviceMemoryVersion &&
        note.n_namesz == sizeof(kNoteName) && note.n_descsz == sizeof(int32_t) &&
        std::memcmp(reinterpret_cast<const char*>(name), kNoteName, sizeof(kNoteName)) == 0) {
      return reinterpret_cast<Factory>(content + *reinterpret_cast<const int32_t*>(content));
    }
  }
  return nullptr;
}

int LookInFile(dl_phdr_info* file, size_t /*size*/, void* found) {
  for (size_t i = 0; i < file->dlpi_phnum; ++i) {
    const ElfW(Phdr) & segment = file->dlpi_phdr[i];
    if (segment.p_type != PT_NOTE || segment.p_align != 4) continue;
    if (const Factory factory = FactoryIn(file->dlpi_addr + segment.p_vaddr, segment.p_memsz)) {
      *static_cast<LibraryCopy*>(found) = {factory, file->dlpi_name};
      return 1;
    }
  }
  return 0;
}

LibraryCopy FindFirstCopy() {
  LibraryCopy copy;
  dl_iterate_phdr(LookInFile, &copy);
  return copy;
}

// Its fault handler stays installed, or another handler chains to it, so it must never be unloaded.
Factory KeepFirstCopy() {
  for (LibraryCopy copy = FindFirstCopy();;) {
    if (!copy.file.empty()) dlopen(copy.file.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    // It may have been unloaded just before.
    LibraryCopy again = FindFirstCopy();
    if (again.factory == copy.factory) return copy.factory;
    copy = std::move(again);
  }
}

constinit std::atomic<Factory> first_factory = nullptr;

}  // namespace

std::unique_ptr<DeviceMemory> DeviceMemory::Make() {
  if (first_factory == nullptr) first_factory = KeepFirstCopy();
  return std::unique_ptr<DeviceMemory>(first_factory.load()());
}

}  // namespace metaroce::internal
