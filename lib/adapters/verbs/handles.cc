#include "lib/adapters/verbs/handles.h"

#include <cstring>
#include <unordered_map>

#include "base/process/process_lock.h"
#include "lib/adapters/verbs/context.h"

namespace metaroce::verbs {
namespace {

// Needs the ProcessLock. A forked child keeps the entries, to tell inherited objects from foreign
// ones. It is never destroyed, since static destructors make calls.
std::unordered_map<const void*, const Registration*>& Registrations() {
  static auto* registrations = new std::unordered_map<const void*, const Registration*>;
  return *registrations;
}

}  // namespace

Registration::Registration(Context& context)
    : owner_(context), object_(HandleOf(&context.context)) {
  Enter();
}

Registration::Registration(Handle object, ibv_context** context, const uint32_t* handle)
    : owner_(ContextOf(*context)),
      object_(object),
      context_(context),
      handle_(handle),
      given_handle_(handle != nullptr ? *handle : 0) {
  Enter();
}

void Registration::Enter() const {
  const ProcessLock hold;
  Registrations().emplace(object_.address, this);
}

Registration::~Registration() {
  const ProcessLock hold;
  Registrations().erase(object_.address);
  if (context_ != nullptr && *context_ != &owner_.context) *context_ = &owner_.context;
}

int Registration::Find(Handle object, Context*& owner) {
  if (object.address == nullptr) return Refuse(EINVAL, "the %s is null", object.kind);
  int error = ENOENT;
  const char* fault = "was destroyed, or is not one that this library made";
  {
    const ProcessLock hold;
    const auto found = Registrations().find(object.address);
    const Registration* const entry = found != Registrations().end() ? found->second : nullptr;
    if (entry != nullptr && std::strcmp(entry->object_.kind, object.kind) == 0) {
      if (entry->context_ != nullptr && *entry->context_ != &entry->owner_.context) {
        error = EINVAL;
        fault = "has a `context` that is not its own";
      } else if (entry->handle_ != nullptr && *entry->handle_ != entry->given_handle_) {
        fault = "has a `handle` that is not its own";
      } else {
        owner = &entry->owner_;
        return 0;
      }
    }
  }
  // Logging may block, so it comes after the lock.
  return Refuse(error, "the %s at %p %s", object.kind, object.address, fault);
}

Context* OwnerOf(const char* name, Handle object) {
  Context* owner = nullptr;
  Shielded(name, [&] { return Registration::Find(object, owner); });
  return owner;
}

int CheckOwn(const Context& context, Handle object) {
  Context* owner = nullptr;
  if (const int error = Registration::Find(object, owner)) return error;
  return owner == &context ? 0 : Refuse(EINVAL, "the %s is of another context", object.kind);
}

}  // namespace metaroce::verbs
